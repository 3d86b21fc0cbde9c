package object

// An ephemeral object names its creator's peer, from before it is linked. It is abandoned once that
// peer is gone, or has stored that the creating handle is closed. Neither is ever undone.
//
// Whoever finds an abandoned object disposes of it: removes it, or if somebody has it open, winds
// it up. Both are ordinary steps that can be repeated, so anybody may die in them.
//
// Invariant: somebody has yet to try to dispose of each abandoned object that nobody has open.
//
//   - Each handle on it tries after releasing its guards, so the last of them succeeds.
//   - One that cannot try, because its segment is closed, or that fails, asks for a sweep.
//     So does an opener that fails, since a guard that it held may have kept a sweep from succeeding.
//   - After a death or a request, the next tick of any peer sweeps the directory. It records the
//     sweep only when that is complete.
//
// A segment that has never had an ephemeral object is never swept.

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// Ephemeral is a Kind whose objects can be made to end with the handle that creates them.
type Ephemeral interface {
	// Creator returns the word in an object that names its creator, and is zero if the object lasts.
	Creator(e Entry) *shm.Word[peer.ID]
	// WindUp tells those who have an abandoned object open that it has ended. It must not allocate.
	WindUp(e Entry, reader *offptr.Guard)
}

// creatorLeft is no peer's id, and so is gone.
const creatorLeft peer.ID = 1

// sweepCounts lies in the segment's root.
type sweepCounts struct {
	asked shm.Counter // a creator raises it to 1 beforehand, and each request adds one
	done  shm.Counter // the sum of asked and the deaths, as read before the last complete sweep
}

// creator returns nil unless the object is ephemeral.
func (e Entry) creator() *shm.Word[peer.ID] {
	if e.dir.sweeps.asked.Load() == 0 {
		return nil
	}
	kind, ok := e.Kind().(Ephemeral)
	if !ok || kind.Creator(e).Load() == 0 {
		return nil
	}
	return kind.Creator(e)
}

func (e Entry) isAbandoned() bool {
	creator := e.creator()
	return creator != nil && e.Env().Peers.Gone(creator.Load())
}

// makeEphemeral names this peer in an entry that nobody else can see yet.
func (e Entry) makeEphemeral(kind Ephemeral) {
	e.dir.sweeps.asked.Raise(1)
	kind.Creator(e).StoreRelease(e.Env().Peers.Self())
}

// windUp is for an ephemeral object that the caller keeps from being freed.
func (e Entry) windUp() error {
	kind, ok := e.Kind().(Ephemeral)
	if !ok {
		return fault.Damage("an object has changed its kind")
	}
	return e.Env().ReadOnly.With(func(reader *offptr.Guard) error {
		kind.WindUp(e, reader)
		return nil
	})
}

// dispose removes an abandoned object that g has found, or else winds it up and fails with errInUse.
func (d *Directory) dispose(g *offptr.Guard, e Entry) error {
	_, err := d.remove(g, e)
	if err != nil {
		return cmp.Or(e.windUp(), err)
	}
	return nil
}

// disposeIfAbandoned returns nil unless it leaves an abandoned object of this name, or may have.
func (d *Directory) disposeIfAbandoned(name string) error {
	err := d.use(&Spec{Name: name}, func(g *offptr.Guard, e Entry) (bool, error) {
		if !e.isAbandoned() {
			return true, nil
		}
		return true, d.dispose(g, e)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d *Directory) askForSweep() { d.sweeps.asked.Add(1) }

// sweepIfDue is maintenance's part. It takes guards, and so must not run under that lock.
func (d *Directory) sweepIfDue(always bool) error {
	asked := d.sweeps.asked.Load()
	if asked == 0 {
		return nil
	}
	epoch := asked + d.env.Peers.Deaths()
	if d.sweeps.done.Load() == epoch && !always {
		return nil
	}
	names, err := d.abandonedNames()
	for _, name := range names {
		if left := d.disposeIfAbandoned(name); !errors.Is(left, errInUse) {
			err = errors.Join(err, left)
		}
	}
	if !errors.Is(err, fault.ErrClosed) && !errors.Is(err, fault.ErrBusy) { // damage would stop the next sweep too
		d.sweeps.done.Store(epoch)
	}
	return err
}

func (d *Directory) abandonedNames() (names []string, err error) {
	list := func(e Entry) {
		if e.isAbandoned() {
			names = append(names, e.Name())
		}
	}
	err = d.env.ReadOnly.With(func(lister *offptr.Guard) (err error) {
		for i := range d.buckets {
			if bucket := &d.buckets[i]; bucket.Load() != 0 {
				err = errors.Join(err, fault.Try(func() { d.eachIn(bucket, lister, list, func(Entry) {}) }))
			}
		}
		return err
	})
	return names, err
}

// abandon ends the object, if this handle has created it. It runs before the handle's guards are
// released, and a second call waits for the first.
func (h *Handle[S]) abandon() {
	if !h.isCreator {
		return
	}
	h.abandoned.Do(func() {
		_ = fault.Try(func() {
			h.creator.Store(creatorLeft)
			_ = h.entry.windUp() // or else a sweep does that
		})
	})
}
