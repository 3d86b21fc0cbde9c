#include "textflag.h"

// ADD_LINES adds n bytes, a multiple of 64 and not zero.
#define ADD_LINES(add)           \
	MOVQ dst+0(FP), DI           \
	MOVQ a+8(FP), SI             \
	MOVQ b+16(FP), DX            \
	MOVQ n+24(FP), CX            \
	XORL AX, AX                  \
again:                           \
	VMOVDQU (SI)(AX*1), Y0       \
	VMOVDQU 32(SI)(AX*1), Y1     \
	add     (DX)(AX*1), Y0, Y0   \
	add     32(DX)(AX*1), Y1, Y1 \
	VMOVDQU Y0, (DI)(AX*1)       \
	VMOVDQU Y1, 32(DI)(AX*1)     \
	ADDQ    $64, AX              \
	CMPQ    AX, CX               \
	JB      again                \
	VZEROUPPER                   \
	RET

TEXT ·addFloats(SB), NOSPLIT, $0-32
	ADD_LINES(VADDPD)

TEXT ·addInts(SB), NOSPLIT, $0-32
	ADD_LINES(VPADDQ)
