//go:build sim

package segment

// The scheduler runs no background goroutine, so its peers take these parts of a pause themselves.

// Nap is how a pause waits between polls.
func Nap() { nap(0) }

// TakePart does on the caller's goroutine what a tick starts on another.
func (s *Segment) TakePart() {
	if s.participant.begin() {
		s.participant.takePart()
	}
}
