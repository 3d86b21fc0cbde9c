package offptr_test

import (
	"errors"
	"io/fs"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

func TestMain(m *testing.M) { env.Main(m) }

func never[N any](*offptr.Guard[N], offptr.Ptr[N]) bool { return false }

type guard = offptr.Guard[node]

// cell is the least structure: one root, whose node is replaced whole.
type cell struct{ *offptr.Domain[node] }

func openCell(s *segment.Segment) cell {
	return cell{env.Must(offptr.OpenDomain(s, "cell", func(g *guard, p offptr.Ptr[node]) bool { return g.Root(0).Load() == p }))}
}

func (c cell) increment() error {
	return c.Do(func(g *guard) error {
		created, err := g.New()
		for done := false; err == nil && !done; {
			old, _ := g.Protect(0, g.Root(0))
			g.Deref(created).value = 1
			if old.IsNil() {
				done = g.Link(g.Root(0), old, created)
			} else {
				g.Deref(created).value += g.Deref(old).value
				done = g.Unlink(g.Root(0), old, created)
			}
		}
		return err
	})
}

func (c cell) load() (value int64) {
	env.Check(c.Do(func(g *guard) error {
		p, _ := g.Protect(0, g.Root(0))
		value = g.Deref(p).value
		return nil
	}))
	return value
}

func nodes(t *testing.T, attachments ...*segment.Segment) int {
	return testseg.Rest(t, attachments...).Objects[0].Len
}

func TestDomainReusesNodesButLosesNoUpdate(t *testing.T) {
	s, each := testseg.New(t, env.MiB), env.Scale(50_000, 5000)
	other := testseg.Attach(t, s)
	cells := []cell{openCell(s), openCell(other)}
	env.OK(t, env.Together(4, func(i int) (err error) {
		for n := 0; n < each && err == nil; n++ {
			err = cells[i%2].increment()
		}
		return err
	})())
	env.Equal(t, "count", cells[0].load(), int64(4*each))
	env.OK(t, cells[1].increment())              // so that the node lies where cells[1] allocates
	env.OK(t, cells[0].Do(func(g *guard) error { // the race above is seldom lost, so stage it
		old, _ := g.Protect(0, g.Root(0))
		for range each {
			env.Check(cells[1].increment())
			env.Equal(t, "a stale Unlink would succeed", g.Root(0).Load() == old, false)
		}
		return nil
	}))
	env.Equal(t, "nodes", nodes(t, s, other), 1)

	env.OK(t, cells[0].Close())
	env.Is(t, cells[0].increment(), segment.ErrClosed, `"cell"`)
	env.Is(t, offptr.RemoveDomain(s, "cell"), segment.ErrBusy)
	env.OK(t, errors.Join(cells[1].Close(), offptr.RemoveDomain(s, "cell")))
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

func TestProtectedNodeStaysEvenThroughClose(t *testing.T) {
	s := testseg.New(t, env.MiB)
	reader, writer := openCell(s), openCell(testseg.Attach(t, s))
	env.OK(t, writer.increment())
	env.OK(t, reader.Do(func(g *guard) error {
		p, _ := g.Protect(offptr.Slots-1, g.Root(0))
		env.OK(t, s.Close())
		for range 40_000 {
			env.Check(writer.increment())
		}
		env.Equal(t, "value", g.Deref(p).value, 1)
		return nil
	}))
	env.Eventually(t, "it is unmapped", func() bool { return s.Base() == nil })
}

func TestUnlinkedNewNodeIsFreed(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := openCell(s)
	dirty := func(g *guard) {
		n := g.Deref(env.Must(g.New()))
		env.Equal(t, "a new node", n.value, 0)
		n.value = 7
	}
	for range 1000 {
		env.Equal(t, "error", c.Do(func(g *guard) error {
			dirty(g)
			return errMine
		}), errMine)
		env.Equal[any](t, "panic", env.Panics(t, "f", func() {
			_ = c.Do(func(g *guard) error {
				dirty(g)
				panic(errMine)
			})
		}), errMine)
	}
	env.Equal(t, "nodes", nodes(t, s), 0)
}

func TestGuardRefusesMisuse(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.Is(t, env.Err(offptr.OpenDomain[node](s, "cell", nil)), fs.ErrInvalid, "reachable")
	c := openCell(s)
	env.Is(t, env.Err(offptr.OpenDomain[int](s, "cell", never)), segment.ErrTypeMismatch)
	env.OK(t, c.increment())
	env.OK(t, c.Do(func(g *guard) error {
		root, none := g.Root(0), offptr.Ptr[node]{}
		env.Panics(t, "linking an old node", func() { g.Link(g.Root(1), none, root.Load()) })
		env.Panics(t, "unlinking an unprotected node", func() { g.Unlink(root, root.Load(), none) })
		env.Panics(t, "a root out of range", func() { g.Root(offptr.Roots) })
		env.Panics(t, "a slot out of range", func() { g.Protect(offptr.Slots, root) })
		env.Is(t, offptr.Free(s, root.Load()), fs.ErrInvalid)
		env.Must(g.New())
		env.Equal(t, "a second new node is refused", env.Err(g.New()) != nil, true)
		return nil
	}))
	env.Equal(t, "nodes", nodes(t, s), 1)
}

func TestCheckFindsANodeThatWasDropped(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := openCell(s)
	env.OK(t, errors.Join(c.increment(), c.Do(func(g *guard) error {
		g.Root(0).Store(offptr.Ptr[node]{})
		return nil
	})))
	env.Is(t, s.Check(), segment.ErrCorrupt, `domain "cell"`, "lost")
}

func TestCheckOutlastsAnUnlinkJustAfterReachable(t *testing.T) {
	s := testseg.New(t, env.MiB)
	other, unlinks := openCell(testseg.Attach(t, s)), 0
	env.OK(t, other.increment())
	env.Must(offptr.OpenDomain(s, "cell", func(g *guard, p offptr.Ptr[node]) bool {
		linked := g.Root(0).Load() == p
		if linked && unlinks == 0 { // as another process may, at this instant
			unlinks++
			env.Check(other.increment())
		}
		return linked
	}))
	env.OK(t, s.Check())
	env.Equal(t, "unlinks", unlinks, 1)
}

var incrementer = env.NewRole("incrementer", func([]string) {
	c := openCell(testseg.Inherited(0))
	env.Check(c.increment())
	env.Say("working")
	for {
		env.Check(c.increment())
	}
})

func TestNodesOfTheKilledAreFreed(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := openCell(s)
	for i := range int64(env.Scale(30, 5)) {
		incrementer.Start(t, s).Expect("working").Kill()
		stats := testseg.Rest(t, s)
		env.Equal(t, "nodes", stats.Objects[0].Len, 1)
		env.Equal(t, "the count has grown", c.load() > i, true)
	}
}
