package core

import (
	"sync"

	"github.com/casement/casement/internal/wait"
)

// gates has a gate for each of the user's signals on which somebody waits now.
type gates struct {
	mu   sync.Mutex
	open map[*wait.Signal]*gate
}

type gate struct {
	*wait.Gate
	users int
}

// OpenGate returns the gate that all of this attachment's waiters for a signal
// share. Each call needs a CloseGate.
func (s *Segment) OpenGate(signal *wait.Signal) *wait.Gate {
	s.gates.mu.Lock()
	defer s.gates.mu.Unlock()
	g := s.gates.open[signal]
	if g == nil {
		if s.gates.open == nil {
			s.gates.open = map[*wait.Signal]*gate{}
		}
		g = &gate{Gate: wait.NewGate(s.life, s, signal)}
		s.gates.open[signal] = g
	}
	g.users++
	return g.Gate
}

// CloseGate undoes OpenGate.
func (s *Segment) CloseGate(signal *wait.Signal) {
	// A few idle gates are kept, with what they have learnt about spinning.
	const keep = 64
	s.gates.mu.Lock()
	defer s.gates.mu.Unlock()
	g := s.gates.open[signal]
	if g.users--; g.users == 0 && len(s.gates.open) > keep {
		delete(s.gates.open, signal)
	}
}
