#include "textflag.h"

TEXT ·readAVX(SB), NOSPLIT, $0-32
	MOVQ first+0(FP), SI
	MOVQ streams+8(FP), BX
	MOVQ length+16(FP), DX
	MOVQ ahead+24(FP), R9
	LEAQ (SI)(DX*1), R8

line:
	MOVQ SI, DI
	MOVQ BX, CX

stream:
	PREFETCHT0 (DI)(R9*1)
	VMOVDQU    (DI), Y0
	VMOVDQU    32(DI), Y1
	ADDQ       DX, DI
	DECQ       CX
	JNZ        stream
	ADDQ       $64, SI
	CMPQ       SI, R8
	JB         line
	VZEROUPPER
	RET
