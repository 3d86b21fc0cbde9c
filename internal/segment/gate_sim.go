//go:build sim

package segment

import "unsafe"

// IsUngated reports whether a backup could miss a write to a word at this instant. It looks only at words
// outside the root and the peers' slots, and only while no backup is being made.
func (s *Segment) IsUngated(word *uint64) bool {
	at := s.Mem.OffsetOf(unsafe.Pointer(word))
	if at < rootSize || s.Geometry.SlotsAt <= at && at < s.Geometry.slotsEnd() || at >= s.Mem.End() {
		return false
	}
	s.Gate.shut()
	defer s.Gate.open()
	return s.Gate.trySeal()
}
