#include "go_asm.h"
#include "textflag.h"

// bool filter(struct ggml_tensor *node, bool ask, void *), in the System V convention.
TEXT filter<>(SB), NOSPLIT|NOFRAME, $0
	MOVL tensor_op(DI), AX
	CMPL AX, ·opAttention(SB)
	JEQ claim
	CMPL AX, ·opProduct(SB)
	JEQ claim
	CMPL AX, ·opExperts(SB)
	JEQ claim
	CMPL AX, ·opDelta(SB)
	JEQ claim
	CMPL AX, ·opCopy(SB)
	JEQ claim
	CMPL AX, ·opWrite(SB)
	JNE skip
	CMPL (tensor_params+4*const_mark)(DI), $const_ignored
	JNE claim

skip:
	XORL AX, AX
	RET

claim:
	MOVQ ·claimC(SB), AX
	JMP AX

DATA ·filterC(SB)/8, $filter<>(SB)
GLOBL ·filterC(SB), NOPTR, $8
