package object

// An ephemeral object names its creator's peer, from before the object is linked. The object is abandoned once that
// peer is gone, or has recorded that the creating handle is closed. Neither event is ever undone.
//
// Whoever finds an abandoned object disposes of it: removes it, or if somebody has it open, winds
// it up. Both are ordinary steps that can be repeated, so anybody may die in them.
//
// Invariant: somebody has yet to try to dispose of each abandoned object that nobody has open.
//
//   - Each handle on the object tries after releasing its guards, so the last handle succeeds.
//   - A handle that cannot try, because its segment is closed, or whose try fails, asks for a patrol.
//     So does an opener that fails, since a guard that it held may have kept a patrol from succeeding.
//   - After a death or a request, the next tick of any peer patrols the directory (patrol.go).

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
	// Creator returns the word in an object that names its creator. The word is zero unless the object is ephemeral.
	Creator(e Entry) *shm.Word[peer.ID]
	// WindUp tells the peers that have an abandoned object open that the object has ended. It must not allocate.
	WindUp(e Entry, reader *offptr.Guard)
}

// creatorLeft says that the creating handle is closed. It is no peer's ID, and so is gone.
const creatorLeft = peer.Vacant

// creator returns nil unless the object is ephemeral.
func (e Entry) creator() *shm.Word[peer.ID] {
	if e.dir.patrols.asked.Load() == 0 {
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
	e.dir.WantPatrols()
	kind.Creator(e).StoreRelease(e.Env().Peers.Self())
}

// windUp runs the kind's WindUp on an ephemeral object that the caller keeps from being freed.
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

// disposeIfAbandoned disposes of the object with this name, if it is abandoned. An error means that an
// abandoned object may be left.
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
