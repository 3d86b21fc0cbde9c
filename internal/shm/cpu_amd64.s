#include "textflag.h"

TEXT ·fence(SB), NOSPLIT, $0-0
	MFENCE
	RET

TEXT ·spin(SB), NOSPLIT, $0-8
	MOVQ n+0(FP), AX
again:
	PAUSE
	DECQ AX
	JNZ  again
	RET

TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), BX
again:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, BX
	JGT        again
	RET

TEXT ·prefetchToWrite(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), BX
again:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	ADDQ $64, AX
	SUBQ $64, BX
	JGT  again
	RET

TEXT ·setPair(SB), NOSPLIT, $0-25
	MOVQ pair+0(FP), DI
	MOVQ first+8(FP), BX
	MOVQ second+16(FP), CX
	XORL AX, AX
	XORL DX, DX
	LOCK
	CMPXCHG16B (DI)
	SETEQ ret+24(FP)
	RET
