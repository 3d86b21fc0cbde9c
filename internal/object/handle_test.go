//go:build !sim

package object_test

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	env "github.com/casement/casement/internal/testing/testenv"
)

func nothing(*call) error { return nil }

func TestOpenerStartsAgainIfTheObjectIsRemovedMeanwhile(t *testing.T) {
	a := newAttachment(t)
	other := attach(t, a, cellV1)
	var h object.Handle[struct{}]
	var bound []block
	env.OK(t, h.Open(a, cellSpec(cellV1, "cell"), func(e object.Entry) hooks {
		bound = append(bound, e.At.Block())
		if len(bound) == 1 {
			env.OK(t, other.Remove(cellV1, "cell"))
		}
		return hooks{}
	}))
	env.Equal(t, "entries bound", len(bound), 2)
	env.Is(t, other.Remove(cellV1, "cell"), fault.ErrBusy)
	env.OK(t, a.Check())
}

func TestNestedCallsHaveContextsOfTheirOwn(t *testing.T) {
	inits := 0
	c := env.Must(tryOpen(newAttachment(t), cellSpec(cellV1, "cell"), hooks{InitCall: func(*call) { inits++ }}))
	env.OK(t, c.Do(func(outer *call) error {
		return c.Do(func(inner *call) error {
			env.Equal(t, "they share a guard", inner.Guard.Record == outer.Guard.Record, false)
			return nil
		})
	}))
	env.Equal(t, "a context was prepared for each guard", len(c.Domain.GuardSet()), inits)
}

func TestDoCleansUpHoweverItEnds(t *testing.T) {
	a := newAttachment(t)
	c := open(a, "cell")
	var b block
	do := func(end func() error) error {
		return c.Do(func(call *call) error {
			b = env.Must(offptr.Alloc[offptr.Block](call.Guard, cellSize, offptr.Try))
			return end()
		})
	}
	env.Equal(t, "the caller's error", do(func() error { return fault.ErrBusy }), fault.ErrBusy)
	env.Equal(t, "in use after an error", inUse(a, b), false)
	env.Is(t, do(func() error { panic(fault.Damage("found")) }), fault.ErrCorrupt, `segment: cell "cell"`, "found")
	env.Equal(t, "in use after damage", inUse(a, b), false)
	env.Equal[any](t, "the caller's panic", env.Panics(t, "f", func() { _ = do(func() error { panic(io.EOF) }) }), io.EOF)
	env.Equal(t, "in use after a panic", inUse(a, b), false)
	env.OK(t, errors.Join(c.Close(), a.Remove(cellV1, "cell"))) // so no context is still lent
}

func TestCloseIsCompletedByTheLastCall(t *testing.T) {
	a := newAttachment(t)
	other, closes := attach(t, a, cellV1), 0
	c := env.Must(tryOpen(a, cellSpec(cellV1, "cell"), hooks{Close: func() { closes++ }}))
	env.OK(t, c.Do(func(*call) error {
		env.OK(t, a.Close())
		env.Is(t, c.Do(nothing), fault.ErrClosed, `cell "cell"`)
		env.Is(t, c.Close(), fault.ErrClosed)
		env.Is(t, other.Remove(cellV1, "cell"), fault.ErrBusy)
		env.Equal(t, "closes", closes, 0)
		env.Equal(t, "unmapped", a.Segment.Unmapped(), false)
		return nil
	}))
	env.Equal(t, "closes", closes, 1)
	env.Equal(t, "unmapped", a.Segment.Unmapped(), true)
	env.OK(t, other.Remove(cellV1, "cell"))
	for _, err := range []error{a.Close(), a.Check(), a.Maintenance.Tick(), env.Err(tryOpen(a, cellSpec(cellV1, "cell"), hooks{}))} {
		env.Is(t, err, fault.ErrClosed)
	}
}

func TestEachHandleClosesOnce(t *testing.T) {
	a := newAttachment(t)
	first, second, third := open(a, "cell"), open(a, "cell"), open(a, "cell")
	env.OK(t, first.Close())
	env.Is(t, first.Close(), fault.ErrClosed) // though another has its place in the list
	env.OK(t, errors.Join(third.Do(nothing), third.Close(), second.Do(nothing), second.Close()))
}

func TestOpeningRecoversWhatTheDeadLeft(t *testing.T) {
	a := newAttachment(t)
	b := abandon(t, a, "cell")
	env.OK(t, a.Check())
	env.Equal(t, "in use while nobody has it open", inUse(a, b), true)
	open(a, "cell")
	env.Equal(t, "in use", inUse(a, b), false)
}

func TestRecoverAdoptsInOpenObjectsDespiteDamageInOne(t *testing.T) {
	a := newAttachment(t)
	var damaged atomic.Bool
	env.Must(tryOpen(a, cellSpec(cellV1, "damaged"), hooks{Recover: func() {
		if damaged.Load() {
			fault.Corrupt("found")
		}
	}}))
	open(a, "cell")
	damaged.Store(true)
	b := abandon(t, a, "cell")
	env.Is(t, a.Maintenance.Recover(), fault.ErrCorrupt, "found")
	env.Equal(t, "in use", inUse(a, b), false)
}

func TestBackgroundFreesWhatAnIdleHandleRetired(t *testing.T) {
	a := newAttachment(t)
	c := open(a, "cell")
	b := c.fill()
	c.empty()
	env.Eventually(t, "the block is freed", func() bool { return !inUse(a, b) })
}

func TestIdleTickMakesNoGarbage(t *testing.T) {
	a := newAttachment(t)
	open(a, "cell")
	env.AllocatesNothing(t, "a tick", func() { env.Check(a.Maintenance.Tick()) })
}

func TestTicksComeToEveryHandle(t *testing.T) {
	const handles = 600 // more than two ticks' shares
	a := newAttachment(t)
	var visited, ticked [handles]atomic.Bool
	for i := range visited {
		env.Must(tryOpen(a, cellSpec(cellV1, "cell"), hooks{
			Idle: func(*call) { visited[i].Store(true) },
			Tick: func(*call) { ticked[i].Store(true) },
		}))
	}
	for range 3 {
		env.OK(t, a.Maintenance.Tick())
	}
	for i := range visited {
		env.Equal(t, "visited", visited[i].Load(), true)
	}
	env.Equal(t, "the newest, which is awake, has had its own tick", ticked[handles-1].Load(), true)
}

func TestAmongManyHandlesTicksGoToTheOneInUse(t *testing.T) {
	const handles = 2000
	a := object.AttachAlone(env.Must(segment.Anonymous(8*env.MiB, segment.Config{})), object.Kinds{cellV1})
	defer a.Close()
	var cells [handles]*cell
	visits, visited := 0, 0
	for i := range cells {
		cells[i] = env.Must(tryOpen(a, cellSpec(cellV1, fmt.Sprint(i)), hooks{Tick: func(*call) {
			visits++
			if i == handles/2 {
				visited++
			}
		}}))
	}
	tick := func() {
		visits, visited = 0, 0
		env.OK(t, a.Maintenance.Tick())
	}
	for range 16 {
		tick()
	}
	env.OK(t, cells[handles/2].Do(func(*call) error { return nil }))
	for range 4 {
		tick()
		env.Equal(t, "visits to that handle", visited, 1)
		env.Equal(t, "it has visited only a share of the rest", visits <= 257, true)
	}
}

func TestDamageThatATickMeetsIsLogged(t *testing.T) {
	for name, damaged := range map[string]hooks{
		"in a tick": {Tick: func(*call) { fault.Corrupt("it is bent") }},
		"when idle": {Idle: func(*call) { fault.Corrupt("it is bent") }},
	} {
		var logged env.Log
		a := keep(t, env.Must(segment.Anonymous(env.MiB, segment.Config{Logger: logged.Logger()})), object.Kinds{cellV1})
		env.Must(tryOpen(a, cellSpec(cellV1, name), damaged))
		logged.Await(t, "it is bent")
	}
}

func TestAllocationRunsMaintenanceBeforeItFails(t *testing.T) {
	const large = 600 * env.KiB // two do not fit
	a := newAttachment(t)
	c := open(a, "cell")
	env.OK(t, open(a, "cell").Close()) // which leaves a guard to take
	dead := attach(t, a, cellV1)
	env.OK(t, dead.Directory.Use(object.Spec{Name: "cell"}, func(e object.Entry) error {
		return env.Err(offptr.Alloc[offptr.Block](e.Domain().Take(), large, offptr.Try))
	}))
	env.Is(t, env.Err(a.Allocator.NewLoose(large)), fault.ErrNoSpace, "bytes needed")
	env.OK(t, dead.Close())
	env.OK(t, env.Err(a.Allocator.NewLoose(large)))
	env.Is(t, env.Err(a.Allocator.NewLoose(env.MiB)), fault.ErrNeverFits)
	env.OK(t, c.Close())
}
