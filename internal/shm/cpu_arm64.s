#include "textflag.h"

TEXT ·fence(SB), NOSPLIT, $0-0
	DMB $0xb // ISH
	RET

// YIELD takes no time on most cores; ISB does.
TEXT ·spin(SB), NOSPLIT, $0-8
	MOVD n+0(FP), R0
again:
	ISB  $15
	SUBS $1, R0
	BNE  again
	RET

TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD n+8(FP), R1
again:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  again
	RET

TEXT ·prefetchToWrite(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD n+8(FP), R1
again:
	PRFM (R0), PSTL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  again
	RET
