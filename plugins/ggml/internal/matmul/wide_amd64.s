#include "go_asm.h"
#include "textflag.h"

// These are the kernels of kernels_amd64.s for sixteen columns, on AVX-512 with VNNI.
// Z0 to Z7 each hold four unsigned weights of every column, and Z8 the columns' scales. DI walks the tile and BX the sums.

#define SPLAT(bits, z) \
	MOVL $bits, AX; \
	VPBROADCASTD AX, z

// ROW adds a row's products to Z10, scales that into the row's sums, and moves on to the next row.
#define ROW \
	VPDPBUSD.BCST (DI), Z0, Z10; \
	VPDPBUSD.BCST 4(DI), Z1, Z10; \
	VPDPBUSD.BCST 8(DI), Z2, Z10; \
	VPDPBUSD.BCST 12(DI), Z3, Z10; \
	VPDPBUSD.BCST 16(DI), Z4, Z10; \
	VPDPBUSD.BCST 20(DI), Z5, Z10; \
	VPDPBUSD.BCST 24(DI), Z6, Z10; \
	VPDPBUSD.BCST 28(DI), Z7, Z10; \
	VCVTDQ2PS Z10, Z10; \
	VMULPS.BCST activations_scale(DI), Z8, Z11; \
	VFMADD213PS (BX), Z11, Z10; \
	VMOVUPS Z10, (BX); \
	ADDQ $activations__size, DI; \
	ADDQ $64, BX

#define NIBBLES(low, high) \
	VPXORD Z13, low, low; \
	VPSRLW $4, low, high; \
	VPANDD Z14, low, low; \
	VPANDD Z14, high, high

// BOTH loads the same place of two groups of eight columns.
#define BOTH(at, y, z) \
	VMOVUPS at(SI), y; \
	VINSERTF64X4 $1, at(SI)(R9*1), z, z

// func multiplyQ4x8Wide(sums *float32, weights *byte, tile *activations, blocks, rows int)
TEXT ·multiplyQ4x8Wide(SB), NOSPLIT, $0-40
	MOVQ sums+0(FP), DX
	MOVQ weights+8(FP), SI
	MOVQ tile+16(FP), DI
	MOVQ blocks+24(FP), CX
	MOVQ rows+32(FP), R8
	SHLQ $6, R8
	ADDQ DX, R8
	IMUL3Q $144, CX, R9
	LEAQ (SI)(R9*2), R12
	SPLAT(0x88888888, Z13)
	SPLAT(0x0f0f0f0f, Z14)

block:
	PREFETCHT1 (R12)
	PREFETCHT1 64(R12)
	PREFETCHT1 128(R12)
	PREFETCHT1 192(R12)
	PREFETCHT1 256(R12)
	ADDQ $288, R12
	VMOVDQU (SI), X8
	VINSERTI128 $1, (SI)(R9*1), Y8, Y8
	VCVTPH2PS Y8, Z8
	VPERMQ $0xd8, Z8, Z8
	BOTH(16, Y1, Z1)
	BOTH(48, Y4, Z4)
	BOTH(80, Y3, Z3)
	BOTH(112, Y5, Z5)
	VSHUFPS $0x88, Z4, Z1, Z0
	VSHUFPS $0xdd, Z4, Z1, Z1
	VSHUFPS $0x88, Z5, Z3, Z2
	VSHUFPS $0xdd, Z5, Z3, Z3
	NIBBLES(Z0, Z4)
	NIBBLES(Z1, Z5)
	NIBBLES(Z2, Z6)
	NIBBLES(Z3, Z7)
	MOVQ DX, BX

row:
	VPBROADCASTD activations_offset(DI), Z10
	ROW
	CMPQ BX, R8
	JB row
	ADDQ $144, SI
	DECQ CX
	JNZ block

reorder:
	VPERMQ $0xd8, (DX), Z0
	VMOVUPS Z0, (DX)
	ADDQ $64, DX
	CMPQ DX, R8
	JB reorder
	VZEROUPPER
	RET

// SI, R11, R13 and AX each point at four columns, which are R9 apart. R10 is three times that.

// QUARTERS loads 16 bytes of every fourth column, biased by 128.
#define QUARTERS(a, b, c, d, x, z) \
	VMOVDQU a, x; \
	VINSERTI32X4 $1, b, z, z; \
	VINSERTI32X4 $2, c, z, z; \
	VINSERTI32X4 $3, d, z, z; \
	VPXORD Z14, z, z

#define TRANSPOSE(at, a, b, c, d) \
	QUARTERS(at(SI), at(R11), at(R13), at(AX), X10, Z10); \
	QUARTERS(at(SI)(R9*1), at(R11)(R9*1), at(R13)(R9*1), at(AX)(R9*1), X11, Z11); \
	QUARTERS(at(SI)(R9*2), at(R11)(R9*2), at(R13)(R9*2), at(AX)(R9*2), X12, Z12); \
	QUARTERS(at(SI)(R10*1), at(R11)(R10*1), at(R13)(R10*1), at(AX)(R10*1), X13, Z13); \
	VPUNPCKLDQ Z11, Z10, b; \
	VPUNPCKHDQ Z11, Z10, d; \
	VPUNPCKLDQ Z13, Z12, Z10; \
	VPUNPCKHDQ Z13, Z12, Z11; \
	VPUNPCKLQDQ Z10, b, a; \
	VPUNPCKHQDQ Z10, b, b; \
	VPUNPCKLQDQ Z11, d, c; \
	VPUNPCKHQDQ Z11, d, d

#define SCALES(first, second, x) \
	VMOVD (first), x; \
	VPINSRW $1, (first)(R9*1), x, x; \
	VPINSRW $2, (first)(R9*2), x, x; \
	VPINSRW $3, (first)(R10*1), x, x; \
	VPINSRW $4, (second), x, x; \
	VPINSRW $5, (second)(R9*1), x, x; \
	VPINSRW $6, (second)(R9*2), x, x; \
	VPINSRW $7, (second)(R10*1), x, x

// func multiplyQ8Wide(sums *float32, weights *byte, tile *activations, blocks, rows int)
TEXT ·multiplyQ8Wide(SB), NOSPLIT, $0-40
	MOVQ sums+0(FP), DX
	MOVQ weights+8(FP), SI
	MOVQ tile+16(FP), DI
	MOVQ blocks+24(FP), CX
	MOVQ rows+32(FP), R8
	SHLQ $6, R8
	ADDQ DX, R8
	IMUL3Q $34, CX, R9
	LEAQ (R9)(R9*2), R10
	LEAQ (SI)(R9*8), R12
	LEAQ (R12)(R9*8), R12
	SPLAT(0x80808080, Z14)

block:
	PREFETCHT1 (R12)
	PREFETCHT1 64(R12)
	PREFETCHT1 128(R12)
	PREFETCHT1 192(R12)
	PREFETCHT1 256(R12)
	PREFETCHT1 320(R12)
	PREFETCHT1 384(R12)
	PREFETCHT1 448(R12)
	PREFETCHT1 512(R12)
	ADDQ $544, R12
	LEAQ (SI)(R9*4), R11
	LEAQ (SI)(R9*8), R13
	LEAQ (R11)(R9*8), AX
	SCALES(SI, R11, X8)
	SCALES(R13, AX, X9)
	VINSERTI128 $1, X9, Y8, Y8
	VCVTPH2PS Y8, Z8
	TRANSPOSE(2, Z0, Z1, Z2, Z3)
	TRANSPOSE(18, Z4, Z5, Z6, Z7)
	MOVQ DX, BX

row:
	VPSLLD.BCST $4, activations_offset(DI), Z10 // For a bias of 128, not 8.
	ROW
	CMPQ BX, R8
	JB row
	ADDQ $34, SI
	DECQ CX
	JNZ block
	VZEROUPPER
	RET
