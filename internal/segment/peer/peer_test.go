//go:build !sim

package peer_test

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// world is a registry in Go memory, and a file for its locks.
type world struct {
	t      *testing.T
	header peer.Header
	slots  []peer.Slot
	file   *os.File
}

func newWorld(t *testing.T, slots int) *world {
	f := env.Must(sys.CreateAnonymous())
	defer f.Close()
	w := &world{t: t, slots: make([]peer.Slot, slots), file: env.Must(f.Share("locks"))}
	t.Cleanup(func() { _ = w.file.Close() })
	return w
}

type member struct {
	*peer.Registry
	file      *sys.File
	inherited uint64
}

func (w *world) tryJoin(program string) (m member, err error) {
	m.file = env.Must(sys.Reopen(w.file))
	w.t.Cleanup(m.die)
	m.Registry, m.inherited, err = peer.Join(&w.header, w.slots, m.file, program)
	return m, err
}

func (w *world) join() member { return env.Must(w.tryJoin("test")) }

// die drops the member's lock, which is all that others see of a death.
func (m member) die() { _ = m.file.Close() }

// reap returns the records of touched memory that a liveness scan gives it to release.
func (m member) reap() (released []uint64) {
	m.ReapDead(func(touched uint64) { released = append(released, touched) })
	return released
}

func TestSlotsAreReusedButIDsAreNot(t *testing.T) {
	w := newWorld(t, 4)
	observer, first := w.join(), w.join()
	first.Touch(1)
	first.Leave()
	second := w.join()
	env.Equal(t, "peak", observer.Peak(), 2)
	env.Equal(t, "the first is gone", observer.Gone(first.Self()), true)
	env.Equal(t, "the first is alive", observer.Alive(first.Self()), false)
	env.Equal(t, "the second is alive", observer.Alive(second.Self()), true)
	env.Equal(t, "inherited from one that left", second.inherited, 0)
}

// Owners are read from the segment, so damage can make an ID anything.
func TestImpossibleIDsAreGone(t *testing.T) {
	m := newWorld(t, 4).join()
	for _, id := range []peer.ID{0, 1, peer.MaxSlots + 4, m.Self() | 1<<63, math.MaxUint64} {
		if !m.Gone(id) || m.Alive(id) {
			t.Errorf("%#x is taken for a peer", id)
		}
	}
}

func TestDeadPeerIsReapedOnce(t *testing.T) {
	w := newWorld(t, 4)
	reaper, victim, bystander := w.join(), w.join(), w.join()
	victim.Touch(0b001)
	victim.Touch(0b100)
	deaths := bystander.Deaths()
	env.Same(t, "released of the living", reaper.reap(), nil)
	env.Equal(t, "deaths", bystander.Deaths(), deaths)

	victim.die()
	env.Equal(t, "alive", bystander.Alive(victim.Self()), false)
	env.Same(t, "released", reaper.reap(), []uint64{0b101})
	env.Equal(t, "gone", bystander.Gone(victim.Self()), true)
	env.Equal(t, "the count of deaths has changed", bystander.Deaths() != deaths, true)
	env.Equal(t, "reaping", bystander.Reaping(), false)
	env.Same(t, "released again", bystander.reap(), nil)
}

func TestReapingOutlivesItsReaper(t *testing.T) {
	w := newWorld(t, 4)
	victim, reaper, survivor := w.join(), w.join(), w.join()
	victim.Touch(0b01)
	reaper.Touch(0b10)
	victim.die()
	env.Equal[any](t, "panic", env.Panics(t, "the reaper", func() {
		reaper.ReapDead(func(uint64) { panic("stopped") })
	}), "stopped")
	env.Equal(t, "the victim is gone", survivor.Gone(victim.Self()), true)
	env.Equal(t, "reaping", survivor.Reaping(), true)
	env.Same(t, "released while the reaper lives", survivor.reap(), nil)

	reaper.die()
	env.Same(t, "released", survivor.reap(), []uint64{0b01, 0b10})
	env.Equal(t, "reaping", survivor.Reaping(), false)
}

func TestFullRegistryAdmitsOnlyInPlaceOfTheDead(t *testing.T) {
	w := newWorld(t, 2)
	survivor, victim := w.join(), w.join()
	env.Is(t, env.Err(w.tryJoin("third")), fault.ErrBusy, "all 2 places")

	victim.Touch(0b11)
	victim.die()
	deaths := survivor.Deaths()
	heir := w.join()
	env.Equal(t, "inherited", heir.inherited, 0b11)
	env.Equal(t, "the victim is gone", survivor.Gone(victim.Self()), true)
	env.Equal(t, "the count of deaths has changed", survivor.Deaths() != deaths, true)

	heir.die() // before it has released what it inherited
	env.Same(t, "released", survivor.reap(), []uint64{0b11})
}

func TestListHasTheLiving(t *testing.T) {
	w := newWorld(t, 4)
	long := strings.Repeat("0123456789", 3)
	first, victim, last := w.join(), w.join(), env.Must(w.tryJoin(long))
	victim.die()
	env.Same(t, "peers", first.List(), []peer.Info{
		{ID: first.Self(), PID: os.Getpid(), Program: "test"},
		{ID: last.Self(), PID: os.Getpid(), Program: long[:24]},
	})
}
