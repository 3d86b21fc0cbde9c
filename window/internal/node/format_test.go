//go:build !sim

package node

import (
	"testing"
	"unsafe"
)

// These are the figures of docs/format-windows.md.
func TestFormat(t *testing.T) {
	var (
		s record
		p slot
		c control
	)
	for name, got := range map[string][2]uintptr{
		"header": {unsafe.Sizeof(header{}), 64},
		"record": {unsafe.Sizeof(s), 256}, "arrived": {unsafe.Offsetof(s.arrived), 8},
		"doorbell": {unsafe.Offsetof(s.doorbell), 64}, "slots": {unsafe.Offsetof(s.slots), 128},
		"lingering": {unsafe.Offsetof(s.lingering), 16}, "word": {unsafe.Offsetof(p.word), 40}, "starving": {unsafe.Offsetof(c.starving), 96},
		"slot": {unsafe.Sizeof(p), 64}, "total": {unsafe.Offsetof(p.total), 32},
		"control": {unsafe.Sizeof(c), 256}, "slowFlush": {unsafe.Offsetof(c.slowFlush), 88},
		"seen": {unsafe.Offsetof(c.seen), 16}, "writer": {unsafe.Offsetof(c.writer), 64},
		"released": {unsafe.Offsetof(c.released), 80}, "readers": {unsafe.Offsetof(c.readers), 128},
	} {
		if got[0] != got[1] {
			t.Errorf("%s: %d, want %d", name, got[0], got[1])
		}
	}
}

func TestEqualPartsNeedNoSpans(t *testing.T) {
	p := new(Arena).Plan([]int64{100, 100, 100}, 64)
	if p.spans != nil || p.span(2) != (span{256, 100}) || p.controlsAt != 512 || p.size != 512+3*256 {
		t.Errorf("%+v", p)
	}
}
