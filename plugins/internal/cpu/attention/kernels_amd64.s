#include "textflag.h"

// The terms of 2^f's series, ln(2)^k / k!, from k = 6 down; then the exponent below which a weight is 0.
DATA terms<>+0(SB)/4, $0x39218489
DATA terms<>+4(SB)/4, $0x3aaec3ff
DATA terms<>+8(SB)/4, $0x3c1d955b
DATA terms<>+12(SB)/4, $0x3d635847
DATA terms<>+16(SB)/4, $0x3e75fdf0
DATA terms<>+20(SB)/4, $0x3f317218
DATA terms<>+24(SB)/4, $0x3f800000
DATA terms<>+28(SB)/4, $0xc2700000
GLOBL terms<>(SB), RODATA|NOPTR, $32

// func scanMask(set *uint64, mask *uint16, words int)
TEXT ·scanMask(SB), NOSPLIT, $0-24
	MOVQ set+0(FP), DI
	MOVQ mask+8(FP), SI
	MOVQ words+16(FP), CX
	SHLQ $1, CX
	MOVL $0xfc00, AX
	VMOVD AX, X2
	VPBROADCASTW X2, Y2

half:
	VPCMPEQW (SI), Y2, Y0
	VPCMPEQW 32(SI), Y2, Y1
	VPACKSSWB Y1, Y0, Y0
	VPERMQ $0xd8, Y0, Y0
	VPMOVMSKB Y0, AX
	NOTL AX
	MOVL AX, (DI)
	ADDQ $64, SI
	ADDQ $4, DI
	DECQ CX
	JNZ half
	VZEROUPPER
	RET

// func gather(dst *float32, src *uint16, cells *int32, n, width, stride int)
TEXT ·gather(SB), NOSPLIT, $0-48
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ cells+16(FP), BX
	MOVQ n+24(FP), CX
	MOVQ width+32(FP), R8
	MOVQ stride+40(FP), R9

cell:
	MOVL (BX), AX
	IMULQ R9, AX
	LEAQ (SI)(AX*2), R10

	// Cells lie too far apart for the hardware to prefetch.
	MOVL 64(BX), AX
	IMULQ R9, AX
	LEAQ (SI)(AX*2), R11
	XORL AX, AX

convert:
	PREFETCHT1 (R11)(AX*2)
	VCVTPH2PS (R10)(AX*2), Y0
	VCVTPH2PS 16(R10)(AX*2), Y1
	VMOVUPS Y0, (DI)
	VMOVUPS Y1, 32(DI)
	ADDQ $64, DI
	ADDQ $16, AX
	CMPQ AX, R8
	JB convert
	ADDQ $4, BX
	DECQ CX
	JNZ cell
	VZEROUPPER
	RET

#define DOT(query, first, second) \
	VMOVUPS query, Y10; \
	VFMADD231PS Y10, Y8, first; \
	VFMADD231PS Y10, Y9, second

// func score(dst, queries, keys *float32, pairs, width int)
TEXT ·score(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DX
	MOVQ keys+16(FP), DI
	MOVQ pairs+24(FP), CX
	MOVQ width+32(FP), R8
	SHLQ $2, R8
	LEAQ (R8)(R8*2), R9

pair:
	MOVQ queries+8(FP), SI
	LEAQ (DI)(R8*1), R10
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3
	VXORPS Y4, Y4, Y4
	VXORPS Y5, Y5, Y5
	VXORPS Y6, Y6, Y6
	VXORPS Y7, Y7, Y7

multiply:
	VMOVUPS (DI), Y8
	VMOVUPS (DI)(R8*1), Y9
	DOT((SI), Y0, Y4)
	DOT((SI)(R8*1), Y1, Y5)
	DOT((SI)(R8*2), Y2, Y6)
	DOT((SI)(R9*1), Y3, Y7)
	ADDQ $32, SI
	ADDQ $32, DI
	CMPQ DI, R10
	JB multiply

	VHADDPS Y1, Y0, Y0
	VHADDPS Y3, Y2, Y2
	VHADDPS Y5, Y4, Y4
	VHADDPS Y7, Y6, Y6
	VHADDPS Y2, Y0, Y0
	VHADDPS Y6, Y4, Y4
	VPERM2F128 $0x21, Y4, Y0, Y1
	VBLENDPS $0xf0, Y4, Y0, Y0
	VADDPS Y1, Y0, Y0
	VMOVUPS Y0, (DX)
	ADDQ $32, DX
	ADDQ R8, DI
	DECQ CX
	JNZ pair
	VZEROUPPER
	RET

// EXP2 sets Y0 to 2^Y0, from the terms in Y7 to Y14. It uses Y1 to Y3.
#define EXP2 \
	VCMPPS $0x1e, Y14, Y0, Y3; \
	VMAXPS Y14, Y0, Y0; \
	VCVTPS2DQ Y0, Y2; \
	VCVTDQ2PS Y2, Y1; \
	VSUBPS Y1, Y0, Y1; \
	VMOVAPS Y7, Y0; \
	VFMADD213PS Y8, Y1, Y0; \
	VFMADD213PS Y9, Y1, Y0; \
	VFMADD213PS Y10, Y1, Y0; \
	VFMADD213PS Y11, Y1, Y0; \
	VFMADD213PS Y12, Y1, Y0; \
	VFMADD213PS Y13, Y1, Y0; \
	VPSLLD $23, Y2, Y2; \
	VPADDD Y2, Y0, Y0; \
	VANDPS Y3, Y0, Y0

// func weigh(scores *float32, pairs int, s *state)
TEXT ·weigh(SB), NOSPLIT, $0-24
	MOVQ scores+0(FP), SI
	MOVQ pairs+8(FP), CX
	MOVQ s+16(FP), DI
	SHLQ $5, CX
	VBROADCASTSS terms<>+0(SB), Y7
	VBROADCASTSS terms<>+4(SB), Y8
	VBROADCASTSS terms<>+8(SB), Y9
	VBROADCASTSS terms<>+12(SB), Y10
	VBROADCASTSS terms<>+16(SB), Y11
	VBROADCASTSS terms<>+20(SB), Y12
	VBROADCASTSS terms<>+24(SB), Y13
	VBROADCASTSS terms<>+28(SB), Y14
	VBROADCASTF128 (DI), Y0
	VMOVAPS Y0, Y4
	XORL AX, AX

greatest:
	VMAXPS (SI)(AX*1), Y4, Y4
	ADDQ $32, AX
	CMPQ AX, CX
	JB greatest
	VPERM2F128 $1, Y4, Y4, Y1
	VMAXPS Y1, Y4, Y4
	VMOVUPS X4, (DI)
	VSUBPS Y4, Y0, Y0
	EXP2
	VMOVUPS X0, 32(DI)
	VMULPS 16(DI), X0, X5
	XORL AX, AX

exponentiate:
	VMOVUPS (SI)(AX*1), Y0
	VSUBPS Y4, Y0, Y0
	EXP2
	VMOVUPS Y0, (SI)(AX*1)
	VADDPS Y0, Y5, Y5
	ADDQ $32, AX
	CMPQ AX, CX
	JB exponentiate
	VEXTRACTF128 $1, Y5, X1
	VADDPS X1, X5, X5
	VMOVUPS X5, 16(DI)
	VZEROUPPER
	RET

#define RESCALE(lane, sums, low, high) \
	VBROADCASTSS lane(DX), Y10; \
	VMULPS (sums), Y10, low; \
	VMULPS 32(sums), Y10, high

#define ADD(lane, low, high) \
	VBROADCASTSS lane(BX), Y10; \
	VFMADD231PS Y10, Y8, low; \
	VFMADD231PS Y10, Y9, high

#define STORE(sums, low, high) \
	VMOVUPS low, (sums); \
	VMOVUPS high, 32(sums); \
	ADDQ $64, sums

// func accumulate(sums, weights, values *float32, n, width int, rescale *[4]float32)
TEXT ·accumulate(SB), NOSPLIT, $0-48
	MOVQ sums+0(FP), R9
	MOVQ values+16(FP), DI
	MOVQ width+32(FP), R8
	MOVQ rescale+40(FP), DX
	SHLQ $2, R8
	LEAQ (R9)(R8*1), R10
	LEAQ (R10)(R8*1), R11
	LEAQ (R11)(R8*1), R12
	MOVQ R10, R13

	// Sixteen columns of the four sums stay in registers.
columns:
	RESCALE(0, R9, Y0, Y1)
	RESCALE(4, R10, Y2, Y3)
	RESCALE(8, R11, Y4, Y5)
	RESCALE(12, R12, Y6, Y7)
	MOVQ weights+8(FP), BX
	MOVQ n+24(FP), CX
	MOVQ DI, SI

value:
	VMOVUPS (SI), Y8
	VMOVUPS 32(SI), Y9
	ADD(0, Y0, Y1)
	ADD(4, Y2, Y3)
	ADD(8, Y4, Y5)
	ADD(12, Y6, Y7)
	ADDQ $16, BX
	ADDQ R8, SI
	DECQ CX
	JNZ value
	STORE(R9, Y0, Y1)
	STORE(R10, Y2, Y3)
	STORE(R11, Y4, Y5)
	STORE(R12, Y6, Y7)
	ADDQ $64, DI
	CMPQ R9, R13
	JB columns
	VZEROUPPER
	RET
