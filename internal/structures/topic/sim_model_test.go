//go:build sim

package topic_test

import (
	"context"
	"io"
	"io/fs"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
)

// simModel is the model of a topic. It keeps every message, and says only how much may be missed.
type simModel struct {
	log      string // two bytes for each message: its value, and its size in words
	isClosed bool
	cleared  int // the length at the last Clear
	// wanted has the number that each client's subscription will read next.
	wanted [16]int

	// The topic has at most one named position.
	isNamed  bool
	owner    int // its client's index plus one, or zero
	position int
}

type simTransitions = []simtest.Transition[simModel]

// simRetention is a little more than a chunk holds.
const simRetention = 32

func (m simModel) length() int { return len(m.log) / 2 }

// mayStartAt reports whether the messages before this one may have been dropped.
func (m simModel) mayStartAt(number int, heapFull bool) bool {
	bytes := 0
	for i := number; i < m.length(); i++ {
		bytes += 8 * int(m.log[2*i+1])
	}
	return number <= m.cleared || bytes >= simRetention || heapFull && bytes > 0
}

// starts returns the numbers at which a subscription may begin.
func (m simModel) starts(from topic.Start, heapFull bool) (numbers []int) {
	switch from {
	case topic.Upcoming:
		return []int{m.length()}
	case topic.Latest:
		return []int{max(m.length()-1, m.cleared)}
	}
	for number := m.cleared; number <= m.length() && m.mayStartAt(number, heapFull); number++ {
		numbers = append(numbers, number)
	}
	return numbers
}

func simSubscribed(r simtest.Result, client int, from topic.Start) simTransitions {
	return simTransitions{func(m simModel) (next []simModel) {
		for _, number := range m.starts(from, r.HeapFull) {
			m.wanted[client] = number
			next = append(next, m)
		}
		return next
	}}
}

// simResumed finds the start first, and takes the name in a second transition.
func simResumed(r simtest.Result, client int, from topic.Start) simTransitions {
	if r.Is(segment.ErrNoSpace) {
		return nil
	}
	return append(simSubscribed(r, client, from), simtest.Atomic(r, func(m simModel) (simModel, bool) {
		if m.owner != 0 {
			return m, r.Is(segment.ErrBusy)
		}
		if !m.isNamed {
			m.isNamed, m.position = true, m.wanted[client]
		}
		m.owner, m.wanted[client] = client+1, m.position
		return m, r.Err == nil
	})...)
}

// simChanged is the model of Publish, of Commit, and of a transaction that does either or both.
func simChanged(r simtest.Result, client int, commits bool, values, sizes []int) simTransitions {
	return simtest.AtomicUnlessFull(r, func(m simModel) (simModel, bool) {
		if m.isClosed && len(values) > 0 {
			return m, r.Is(topic.ErrSendClosed)
		}
		for i, value := range values {
			m.log += string([]byte{byte(value), byte(min(sizes[i]/8, 255))})
		}
		if commits && m.owner == client+1 {
			m.position = m.wanted[client]
		}
		return m, r.Err == nil
	})
}

// simRead is the model of Next. Its result has the message in N, and what it missed in Values.
func simRead(r simtest.Result, client int, repeats bool) simTransitions {
	done := simtest.Atomic(r, func(m simModel) (simModel, bool) {
		if repeats {
			m.wanted[client] = m.position
		}
		if m.owner == client+1 {
			m.position = m.wanted[client]
		}
		return m, true
	})
	if r.Killed {
		return done
	}
	return append(done, simtest.Atomic(r, func(m simModel) (simModel, bool) {
		hasNone := max(m.wanted[client], m.cleared) >= m.length()
		switch {
		case r.Is(io.EOF):
			return m, hasNone && m.isClosed
		case r.Is(topic.ErrEmpty) || r.Is(context.Canceled):
			return m, hasNone && !m.isClosed
		}
		missed := r.Values[0]
		number := m.wanted[client] + missed
		m.wanted[client] = number + 1
		return m, missed >= 0 && number < m.length() && int(m.log[2*number]) == r.N && (missed == 0 || m.mayStartAt(number, r.HeapFull))
	})...)
}

func simForgotten(r simtest.Result) simTransitions {
	return simtest.Atomic(r, func(m simModel) (simModel, bool) {
		switch {
		case !m.isNamed:
			return m, r.Is(fs.ErrNotExist)
		case m.owner != 0:
			return m, r.Is(segment.ErrBusy)
		}
		m.isNamed, m.position = false, 0
		return m, r.Err == nil
	})
}

func simRelease(m simModel, client int) []simModel {
	if m.owner == client+1 {
		m.owner = 0
	}
	return []simModel{m}
}
