package treiber

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open[T any](t *testing.T, size int64) (*segment.Segment, *Stack[T]) {
	seg, err := segment.Anonymous(size)
	check(t, err)
	t.Cleanup(func() { check(t, seg.Close()) })
	s, err := Open[T](seg, "stack")
	check(t, err)
	return seg, s
}

func TestFillAndDrain(t *testing.T) {
	seg, s := open[[128]int](t, 1<<20)
	for range 3 {
		n := 0
		for ; ; n++ {
			err := s.Push([128]int{n})
			if errors.Is(err, segment.ErrNoSpace) && n > 100 {
				break
			}
			check(t, err)
		}
		check(t, seg.Check())
		for want := n - 1; want >= -1; want-- {
			if v, ok, err := s.Pop(); err != nil || ok != (want >= 0) || ok && v[0] != want {
				t.Fatalf("got %d, %t, %v; want %d", v[0], ok, err, want)
			}
		}
	}
	check(t, s.Close())
	if err := s.Push([128]int{}); !errors.Is(err, segment.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestEachValueComesOutOnce(t *testing.T) {
	const goroutines, each = 4, 5000
	seg, s := open[int](t, 1<<24)
	popped := make([]int, goroutines*each)
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			for i := g * each; i < (g+1)*each; i++ {
				pushErr := s.Push(i)
				v, ok, err := s.Pop()
				popped[i] = v
				if pushErr != nil || err != nil || !ok {
					t.Errorf("%v, %v, %t", pushErr, err, ok)
					return
				}
			}
		})
	}
	wg.Wait()
	slices.Sort(popped)
	if len(slices.Compact(popped)) != goroutines*each {
		t.Error("a value came out twice")
	}
	check(t, seg.Check())
}

// A walk that began again whenever the top changed would hardly ever reach the bottom here.
func TestReachableOnADeepBusyStack(t *testing.T) {
	_, s := open[int](t, 1<<26)
	check(t, s.Push(0))
	var done atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer done.Store(true)
	check(t, s.nodes.Do(func(g *offptr.Guard[node[int]]) error {
		bottom := g.Root(0).Load()
		for i := range 20000 {
			check(t, s.Push(i))
		}
		for range 2 {
			wg.Go(func() {
				for !done.Load() {
					pushErr := s.Push(1)
					if _, _, err := s.Pop(); pushErr != nil || err != nil {
						t.Error(pushErr, err)
						return
					}
				}
			})
		}
		outside, err := g.New()
		for range 5 {
			if !reachable(g, bottom) || reachable(g, outside) {
				t.Error("wrong answer")
			}
		}
		return err
	}))
}
