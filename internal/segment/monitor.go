package segment

import (
	"log/slog"
	"time"
)

// monitor is what Tick remembers of the file. Only the goroutine that ticks uses it.
type monitor struct {
	hasName  bool
	lookedAt time.Time
}

// ExpectRemoval keeps the removal of the segment's name out of the log.
func (s *Segment) ExpectRemoval() { s.expectsRemoval.Store(true) }

// Tick is the segment's part of each tick. It shows that this peer is running, looks for a backup's request, and logs
// any harm that has been done to the file.
func (s *Segment) Tick() {
	const lookEvery = 500 * time.Millisecond
	if !s.Retain() {
		return
	}
	defer s.Release()
	s.Peers.Pulse()
	s.participant.poll()
	if time.Since(s.monitor.lookedAt) < lookEvery {
		return
	}
	s.monitor.lookedAt = time.Now()
	if err := s.file.Verify(); err != nil {
		s.Log.Background(slog.LevelError, "the segment can no longer grow, shrink or notice a death in this process", "descriptor", "error", err)
	}
	if s.Peers.Gone(s.Peers.Self()) {
		s.Log.Background(slog.LevelError, "a process that cannot see this one's file lock has taken it for dead, so the segment may be damaged", "lock")
	}
	if names, ok := s.file.Names(); ok && names == 0 && s.monitor.hasName && !s.expectsRemoval.Load() {
		s.monitor.hasName = false
		s.Log.Background(slog.LevelWarn, "the segment's name has been removed, so processes that start from now on will not share this segment", "")
	}
}
