#include "go_asm.h"
#include "textflag.h"

// What undoes the interleaving of two rounds of packing.
DATA unpack<>+0(SB)/8, $0x0703060205010400
GLOBL unpack<>(SB), RODATA|NOPTR, $8

#define SPLAT(bits, x, y) \
	MOVL $bits, AX; \
	VMOVD AX, x; \
	VPBROADCASTD x, y

// FOLD leaves in each lane of X4 the result of op over all lanes of Y4.
#define FOLD(op) \
	VEXTRACTF128 $1, Y4, X5; \
	op X5, X4, X4; \
	VPSHUFD $0x4e, X4, X5; \
	op X5, X4, X4; \
	VPSHUFD $0xb1, X4, X5; \
	op X5, X4, X4

#define ROUND(y) \
	VMULPS Y4, y, y; \
	VCVTPS2DQ y, y

// func quantize(dst *activations, src *float32, blocks, stride int)
TEXT ·quantize(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ blocks+16(FP), CX
	MOVQ stride+24(FP), R8
	IMULQ $activations__size, R8
	SPLAT(0x7fffffff, X8, Y8)   // All but the sign.
	SPLAT(0x42fe0000, X9, Y9)   // 127.
	SPLAT(0x0d800000, X10, Y10) // 2^-100, the least magnitude, so that zeros divide.
	VPMOVZXBD unpack<>(SB), Y11

block:
	VMOVUPS (SI), Y0
	VMOVUPS 32(SI), Y1
	VMOVUPS 64(SI), Y2
	VMOVUPS 96(SI), Y3
	VANDPS Y8, Y0, Y4
	VANDPS Y8, Y1, Y5
	VANDPS Y8, Y2, Y6
	VANDPS Y8, Y3, Y7

	// As integers, so that a NaN wins and reaches the output.
	VPMAXSD Y5, Y4, Y4
	VPMAXSD Y7, Y6, Y6
	VPMAXSD Y10, Y6, Y6
	VPMAXSD Y6, Y4, Y4
	FOLD(VPMAXSD)
	VDIVSS X9, X4, X5
	VMOVSS X5, activations_scale(DI)
	VDIVSS X4, X9, X4
	VBROADCASTSS X4, Y4
	ROUND(Y0)
	ROUND(Y1)
	ROUND(Y2)
	ROUND(Y3)
	VPADDD Y1, Y0, Y4
	VPADDD Y3, Y2, Y5
	VPADDD Y5, Y4, Y4
	FOLD(VPADDD)
	VMOVD X4, AX
	IMULL $-8, AX
	MOVL AX, activations_offset(DI)
	VPACKSSDW Y1, Y0, Y0
	VPACKSSDW Y3, Y2, Y2
	VPACKSSWB Y2, Y0, Y0
	VPERMD Y0, Y11, Y0
	VMOVDQU Y0, (DI)
	ADDQ $128, SI
	ADDQ R8, DI
	DECQ CX
	JNZ block
	VZEROUPPER
	RET

// In both kernels, Y0 to Y7 each hold four weights of every column, Y8 the columns' scales and Y9 ones.
// DI walks the tile and BX the sums.

// SCALE adds the integer products in Y10 to a row's sums, and moves on to the next row.
#define SCALE \
	VCVTDQ2PS Y10, Y10; \
	VBROADCASTSS activations_scale(DI), Y11; \
	VMULPS Y8, Y11, Y11; \
	VFMADD213PS (BX), Y11, Y10; \
	VMOVUPS Y10, (BX); \
	ADDQ $activations__size, DI; \
	ADDQ $32, BX

// NIBBLES splits bytes into their low and high halves, as weights biased by 8.
#define NIBBLES(low, high) \
	VPXOR Y13, low, low; \
	VPSRLW $4, low, high; \
	VPAND Y14, low, low; \
	VPAND Y14, high, high

// Sixteen products of 15 × 127 still fit in 16 bits.
#define PRODUCT4(at, weights) \
	VPBROADCASTD at(DI), Y11; \
	VPMADDUBSW Y11, weights, Y11; \
	VPADDW Y11, Y10, Y10

// func multiplyQ4x8(sums *float32, weights *byte, tile *activations, blocks, rows int)
TEXT ·multiplyQ4x8(SB), NOSPLIT, $0-40
	MOVQ sums+0(FP), DX
	MOVQ weights+8(FP), SI
	MOVQ tile+16(FP), DI
	MOVQ blocks+24(FP), CX
	MOVQ rows+32(FP), R8
	SHLQ $5, R8
	ADDQ DX, R8
	SPLAT(0x00010001, X9, Y9)
	SPLAT(0x88888888, X13, Y13)
	SPLAT(0x0f0f0f0f, X14, Y14)

block:
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	PREFETCHT0 2176(SI)

	// These shuffles leave the columns in the order 0 1 4 5 2 3 6 7, so the scales follow suit.
	VCVTPH2PS (SI), Y8
	VPERMQ $0xd8, Y8, Y8
	VMOVUPS 16(SI), Y1
	VMOVUPS 48(SI), Y4
	VMOVUPS 80(SI), Y3
	VMOVUPS 112(SI), Y5
	VSHUFPS $0x88, Y4, Y1, Y0
	VSHUFPS $0xdd, Y4, Y1, Y1
	VSHUFPS $0x88, Y5, Y3, Y2
	VSHUFPS $0xdd, Y5, Y3, Y3
	NIBBLES(Y0, Y4)
	NIBBLES(Y1, Y5)
	NIBBLES(Y2, Y6)
	NIBBLES(Y3, Y7)
	MOVQ DX, BX

row:
	VPBROADCASTD (DI), Y10
	VPMADDUBSW Y10, Y0, Y10
	PRODUCT4(4, Y1)
	PRODUCT4(8, Y2)
	PRODUCT4(12, Y3)
	PRODUCT4(16, Y4)
	PRODUCT4(20, Y5)
	PRODUCT4(24, Y6)
	PRODUCT4(28, Y7)
	VPMADDWD Y9, Y10, Y10
	VPBROADCASTD activations_offset(DI), Y11
	VPADDD Y11, Y10, Y10
	SCALE
	CMPQ BX, R8
	JB row
	ADDQ $144, SI
	DECQ CX
	JNZ block

reorder:
	VPERMQ $0xd8, (DX), Y0
	VMOVUPS Y0, (DX)
	ADDQ $32, DX
	CMPQ DX, R8
	JB reorder
	VZEROUPPER
	RET

// TRANSPOSE loads 16 bytes of each column, and gives each of four registers 4 bytes of every column.
#define TRANSPOSE(at, a, b, c, d) \
	VMOVDQU at(SI), X10; \
	VMOVDQU at(SI)(R9*1), X11; \
	VMOVDQU at(SI)(R9*2), X12; \
	VMOVDQU at(SI)(R10*1), X13; \
	VINSERTI128 $1, at(R11), Y10, Y10; \
	VINSERTI128 $1, at(R11)(R9*1), Y11, Y11; \
	VINSERTI128 $1, at(R11)(R9*2), Y12, Y12; \
	VINSERTI128 $1, at(R11)(R10*1), Y13, Y13; \
	VPUNPCKLDQ Y11, Y10, b; \
	VPUNPCKHDQ Y11, Y10, d; \
	VPUNPCKLDQ Y13, Y12, Y10; \
	VPUNPCKHDQ Y13, Y12, Y11; \
	VPUNPCKLQDQ Y10, b, a; \
	VPUNPCKHQDQ Y10, b, b; \
	VPUNPCKLQDQ Y11, d, c; \
	VPUNPCKHQDQ Y11, d, d

// The multiplication takes one unsigned side, so the activations' signs move to the weights.
#define PRODUCT8(at, weights) \
	VPBROADCASTD at(DI), Y11; \
	VPSIGNB Y11, weights, Y12; \
	VPABSB Y11, Y11; \
	VPMADDUBSW Y12, Y11, Y11; \
	VPMADDWD Y9, Y11, Y11; \
	VPADDD Y11, Y10, Y10

// func multiplyQ8(sums *float32, weights *byte, tile *activations, blocks, rows int)
TEXT ·multiplyQ8(SB), NOSPLIT, $0-40
	MOVQ sums+0(FP), DX
	MOVQ weights+8(FP), SI
	MOVQ tile+16(FP), DI
	MOVQ blocks+24(FP), CX
	MOVQ rows+32(FP), R8
	SHLQ $5, R8
	ADDQ DX, R8
	IMUL3Q $34, CX, R9
	LEAQ (R9)(R9*2), R10
	LEAQ (SI)(R9*8), R12
	SPLAT(0x00010001, X9, Y9)

block:
	// The next eight columns, in order, since eight short streams are hard to predict.
	PREFETCHT1 (R12)
	PREFETCHT1 64(R12)
	PREFETCHT1 128(R12)
	PREFETCHT1 192(R12)
	PREFETCHT1 256(R12)
	ADDQ $272, R12
	LEAQ (SI)(R9*4), R11
	VMOVD (SI), X8
	VPINSRW $1, (SI)(R9*1), X8, X8
	VPINSRW $2, (SI)(R9*2), X8, X8
	VPINSRW $3, (SI)(R10*1), X8, X8
	VPINSRW $4, (R11), X8, X8
	VPINSRW $5, (R11)(R9*1), X8, X8
	VPINSRW $6, (R11)(R9*2), X8, X8
	VPINSRW $7, (R11)(R10*1), X8, X8
	VCVTPH2PS X8, Y8
	TRANSPOSE(2, Y0, Y1, Y2, Y3)
	TRANSPOSE(18, Y4, Y5, Y6, Y7)
	MOVQ DX, BX

row:
	VPXOR Y10, Y10, Y10
	PRODUCT8(0, Y0)
	PRODUCT8(4, Y1)
	PRODUCT8(8, Y2)
	PRODUCT8(12, Y3)
	PRODUCT8(16, Y4)
	PRODUCT8(20, Y5)
	PRODUCT8(24, Y6)
	PRODUCT8(28, Y7)
	SCALE
	CMPQ BX, R8
	JB row
	ADDQ $34, SI
	DECQ CX
	JNZ block
	VZEROUPPER
	RET
