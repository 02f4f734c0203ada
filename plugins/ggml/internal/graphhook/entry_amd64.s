#include "textflag.h"

// A C function of up to four integer arguments that passes them to a Go function, and returns 0.
#define ENTER(function) \
	ADJSP $40; \
	MOVQ DI, 0(SP); \
	MOVQ SI, 8(SP); \
	MOVQ DX, 16(SP); \
	MOVQ CX, 24(SP); \
	MOVQ function(SB), DI; \
	MOVQ (DI), DI; \
	MOVQ SP, SI; \
	XORL CX, CX; \
	CALL crosscall2(SB); \
	ADJSP $-40; \
	XORL AX, AX; \
	RET

TEXT claim<>(SB), NOSPLIT|NOFRAME, $0
	ENTER(·claimGo)

TEXT compute<>(SB), NOSPLIT|NOFRAME, $0
	ENTER(·computeGo)

DATA ·claimC(SB)/8, $claim<>(SB)
GLOBL ·claimC(SB), NOPTR, $8
DATA ·computeC(SB)/8, $compute<>(SB)
GLOBL ·computeC(SB), NOPTR, $8
