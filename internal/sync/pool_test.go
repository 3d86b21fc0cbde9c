package sync_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	isync "github.com/casement/casement/internal/sync"
	env "github.com/casement/casement/internal/testing/testenv"
)

// pool has per-call contexts that count their uses, and room for a limited number of them.
type pool struct {
	isync.Pool[int]
	made, finishes, uses atomic.Int64
}

func newPool(most int64) *pool {
	p := new(pool)
	p.made.Store(1)
	p.Init(new(segment.Gate), new(isync.Call[int]), func(*isync.Call[int]) error {
		if p.made.Add(1) > most {
			p.made.Add(-1)
			return fault.ErrNoSpace
		}
		return nil
	}, func(calls []*isync.Call[int]) {
		for _, c := range calls {
			p.uses.Add(int64(c.State))
		}
		p.finishes.Add(1)
	})
	return p
}

func (p *pool) use() error {
	c, err := p.Acquire()
	if err == nil {
		n := c.State
		runtime.Gosched()
		c.State = n + 1
		c.Release()
	}
	return err
}

func TestGrowsOnlyWithCallsInFlight(t *testing.T) {
	p := newPool(100)
	for range 10 {
		env.OK(t, env.Go(p.use)())
	}
	env.Equal(t, "calls", p.made.Load(), 1)
	outer := env.Must(p.Acquire())
	env.OK(t, errors.Join(p.use(), p.use()))
	outer.Release()
	env.Equal(t, "calls", p.made.Load(), 2)
}

func TestCallsShareWhenNoMoreCanBeMade(t *testing.T) {
	const goroutines = 50
	p := newPool(2)
	env.OK(t, env.Together(goroutines, func(int) error { return errors.Join(p.use(), p.use()) })())
	p.Close()
	env.Equal(t, "uses", p.uses.Load(), 2*goroutines)
}

func TestOtherFailuresToGrowAreReported(t *testing.T) {
	var p isync.Pool[int]
	p.Init(new(segment.Gate), new(isync.Call[int]), func(*isync.Call[int]) error { return fault.ErrCorrupt }, nil)
	env.Must(p.Acquire())
	env.Is(t, env.Err(p.Acquire()), fault.ErrCorrupt)
}

func TestEachIdlePassesBusyLanes(t *testing.T) {
	p := newPool(2)
	busy := env.Must(p.Acquire())
	env.OK(t, p.use())
	p.EachIdle(func(n *int) { *n += 10 })
	env.Panics(t, "EachIdle", func() { p.EachIdle(func(*int) { panic("damage") }) })
	env.Equal(t, "the idle lane and the busy one", [2]int{env.Must(p.Acquire()).State, busy.State}, [2]int{11, 0})
}

func TestLastOneOutFinishes(t *testing.T) {
	p := newPool(2)
	first, second := env.Must(p.Acquire()), env.Must(p.Acquire())
	p.Close()
	first.Release()
	env.Is(t, p.use(), fault.ErrClosed)
	env.Equal(t, "finishes", p.finishes.Load(), 0)
	second.Release()
	env.Equal(t, "finishes", p.finishes.Load(), 1)
}

func TestCloseRacesWithCalls(t *testing.T) {
	for round := range int64(env.Scale(2000, 200)) {
		p := newPool(4)
		var uses atomic.Int64
		env.OK(t, env.Together(4, func(int) error {
			for p.use() == nil {
				if uses.Add(1) == 1+round%16 {
					p.Close()
				}
			}
			return nil
		})())
		env.Eventually(t, "it has finished", func() bool { return p.finishes.Load() != 0 })
		env.Equal(t, "finishes and uses", [2]int64{p.finishes.Load(), p.uses.Load()}, [2]int64{1, uses.Load()})
	}
}
