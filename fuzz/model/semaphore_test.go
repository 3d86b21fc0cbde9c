//go:build !sim

package model_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

// semaphoreMachine drives a semaphore beside its model: a number, and the permits of each side.
type semaphoreMachine struct {
	*mappings
	handles [2]*sync.Semaphore
	permits int
	held    [2][]*sync.Permit
}

var permitCounts = rapid.OneOf(rapid.IntRange(1, 8), rapid.IntRange(1, 300))

func TestSemaphoreMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &semaphoreMachine{mappings: newMappings(t, env.MiB), permits: permitCounts.Draw(t, "permits")}
		m.open(0, m.permits)
		m.open(1, 0)
		t.Repeat(map[string]func(*rapid.T){
			"take": m.take, "take again": m.take, "release": m.release, "release again": m.release,
			"resize": m.resize, "close": m.close, "": m.checkStats,
		})
		testseg.Rest(t, m.mappings[:]...)
		env.OK(t, errors.Join(m.handles[0].Close(), m.handles[1].Close(), sync.RemoveSemaphore(m.mappings[0], "s")))
		env.Equal(t, "bytes in use", testseg.Rest(t, m.mappings[:]...).Used, 0)
	})
}

func (m *semaphoreMachine) open(i, n int) {
	m.handles[i] = env.Must(sync.OpenSemaphore(m.mappings[i], "s", n))
}

func (m *semaphoreMachine) holders() int { return len(m.held[0]) + len(m.held[1]) }

func (m *semaphoreMachine) take(t *rapid.T) {
	i := side(t)
	for range permitCounts.Draw(t, "tries") {
		p := env.Must(m.handles[i].TryAcquire())
		env.Equal(t, "it has got a permit", p != nil, m.holders() < m.permits)
		if p != nil {
			m.held[i] = append(m.held[i], p)
		}
	}
}

func (m *semaphoreMachine) release(t *rapid.T) {
	i := side(t)
	for range min(permitCounts.Draw(t, "releases"), len(m.held[i])) {
		k := rapid.IntRange(0, len(m.held[i])-1).Draw(t, "which")
		env.OK(t, m.held[i][k].Release())
		m.held[i] = slices.Delete(m.held[i], k, k+1)
	}
}

func (m *semaphoreMachine) resize(t *rapid.T) {
	m.permits = permitCounts.Draw(t, "permits")
	env.OK(t, env.Must(sync.OpenSemaphore(m.mappings[side(t)], "s", m.permits)).Close())
}

func (m *semaphoreMachine) close(t *rapid.T) {
	i := side(t)
	if rapid.Bool().Draw(t, "the whole segment") {
		m.reattach(t, i)
	} else {
		env.OK(t, m.handles[i].Close())
	}
	m.open(i, 0)
	for _, p := range m.held[i] {
		env.Is(t, p.Release(), segment.ErrClosed)
	}
	m.held[i] = nil
}

func (m *semaphoreMachine) checkStats(t *rapid.T) {
	o := env.Must(m.mappings[1].QuickStats()).Objects[0]
	env.Equal(t, "holders and permits", [2]int{o.Len, o.Limit}, [2]int{m.holders(), m.permits})
}
