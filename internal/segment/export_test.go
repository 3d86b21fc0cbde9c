package segment

import (
	"context"
	"io"
	"slices"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Nap is how the pause waits between polls.
func Nap() { nap(0) }

// WhilePaused runs work during a pause. See whilePaused.
func (s *Segment) WhilePaused(ctx context.Context, work func(renew func() error) error) error {
	return s.whilePaused(ctx, work)
}

// TakePart does on the caller's goroutine what a tick starts on another.
func (s *Segment) TakePart() {
	if s.participant.begin() {
		s.participant.takePart()
	}
}

// IsRequested reports whether a backup's request stands.
func (s *Segment) IsRequested() bool { return requestIn(s.Mem).Load().stage() != none }

// mayChangeInPause reports whether an offset lies in the words that a restore sets anew.
func (s *Segment) mayChangeInPause(at shm.Offset) bool {
	const serialAt, usedAt = 144, 152
	return s.Geometry.SlotsAt <= at && at < s.Geometry.slotsEnd() || slices.Contains([]shm.Offset{serialAt, usedAt, usageAt, requestAt}, at&^7)
}

// Image returns what a backup would hold, without the words that may change in a pause.
func (s *Segment) Image() (image []byte) {
	for e := range contents(s.Geometry, s.Heap) {
		image = append(image, s.Mem.Bytes(e.At, e.Size)...)
	}
	clear(image[s.Geometry.SlotsAt:s.Geometry.slotsEnd()])
	for at := range shm.Offset(rootSize / 8) {
		if s.mayChangeInPause(at * 8) {
			clear(image[at*8:][:8])
		}
	}
	return image
}

// IsRestoredAsInUse reports whether a restored file is marked as in use before anybody has joined it.
func IsRestoredAsInUse(backup io.Reader) (bool, error) {
	file, err := sys.CreateAnonymous()
	if err != nil {
		return false, err
	}
	defer file.Close()
	if err := restoreFile(file, 0, backup, 0o600); err != nil {
		return false, err
	}
	mem, err := file.Map(0, rootSize)
	if err != nil {
		return false, err
	}
	u := shm.At[usage](mem, usageAt)
	isInUse := u.state.Load() == inUse && !u.isFromAnotherBoot()
	return isInUse, sys.Unmap(mem)
}
