#include "textflag.h"

// void bind(g), which makes the thread call unbind as it ends.
TEXT bind<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ DI, SI
	MOVL ·threadKey(SB), DI
	MOVQ ·setSpecific(SB), AX
	JMP AX

// void unbind(g). To the runtime, a callback of no function is the end of the thread.
TEXT unbind<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ DI, SI
	XORL DI, DI
	XORL CX, CX
	JMP crosscall2(SB)

DATA ·bindC(SB)/8, $bind<>(SB)
GLOBL ·bindC(SB), NOPTR, $8
DATA ·unbindC(SB)/8, $unbind<>(SB)
GLOBL ·unbindC(SB), NOPTR, $8
