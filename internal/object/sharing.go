package object

// Each open handle needs a guard, and every scan reads every guard. So that thousands of handles on one object cost no
// more than a few, only the most recently woken handles keep their guards. The other handles are dormant, and take a
// guard again at their next call. One shared guard, which belongs to no handle, keeps the object open for them.

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/offptr"
)

// maxAwake is how many of an attachment's handles on one object have guards, if they are idle.
const maxAwake = 128

// openObject is what an attachment's handles on one object share.
type openObject struct {
	entry   Entry
	handles int // how many handles have not finished; openObjects.mu guards it

	unclosed   atomic.Int32 // how many handles have not been closed
	compacting sync.Mutex   // held while a compaction uses the object, and to lower unclosed

	// Maintenance.mu guards the rest, for as long as there are handles.
	maintained  handleList   // while the list has any handle, the object is open
	awake       []openHandle // the longest awake first
	sharedGuard *offptr.Guard
	visitedIn   uint64   // the last run of maintenance that has seen it
	movable     *movable // made when first needed
}

// openObjects finds the openObject of an entry.
type openObjects struct {
	mu      sync.Mutex
	byEntry map[entryPtr]*openObject
}

// join counts one more handle, which owns one of the object's guards.
func (os *openObjects) join(e Entry) *openObject {
	os.mu.Lock()
	defer os.mu.Unlock()
	if os.byEntry == nil {
		os.byEntry = map[entryPtr]*openObject{}
	}
	if os.byEntry[e.At] == nil {
		os.byEntry[e.At] = &openObject{entry: e}
	}
	o := os.byEntry[e.At]
	o.handles++
	o.unclosed.Add(1)
	return o
}

func (os *openObjects) find(entry entryPtr) *openObject {
	os.mu.Lock()
	defer os.mu.Unlock()
	return os.byEntry[entry]
}

// leave undoes join, before the handle releases its guards. For the last handle it returns the shared guard, which
// the caller must release too.
func (os *openObjects) leave(o *openObject) (sharedGuard *offptr.Guard) {
	os.mu.Lock()
	defer os.mu.Unlock()
	o.handles--
	if o.handles > 0 {
		return nil
	}
	delete(os.byEntry, o.entry.At)
	return o.sharedGuard
}

// whileOpen runs a compaction's work on the object, unless all its handles have been closed.
func (o *openObject) whileOpen(work func()) {
	o.compacting.Lock()
	defer o.compacting.Unlock()
	if o.unclosed.Load() > 0 {
		work()
	}
}

// noteClosed counts a closed handle. It waits for any work in whileOpen, which has a guard. So once the last handle's
// Close has returned, no compaction keeps the object from being removed.
func (o *openObject) noteClosed() {
	o.compacting.Lock()
	defer o.compacting.Unlock()
	o.unclosed.Add(-1)
}

// noteAwake adds a handle that has just taken a guard. If too many handles are then awake, it makes the oldest dormant.
func (o *openObject) noteAwake(h openHandle) {
	if h.listed().isAwake {
		return
	}
	h.listed().isAwake = true
	o.awake = append(o.awake, h)
	const tries = 2 // more than one, to catch up on handles that were busy at their turn
	for i := 0; i < tries && len(o.awake) > maxAwake; i++ {
		oldest := o.awake[0]
		o.awake = o.awake[1:]
		oldest.listed().isAwake = !oldest.makeDormant(o.takeOver)
		if oldest.listed().isAwake {
			o.awake = append(o.awake, oldest)
		}
	}
}

func (o *openObject) forget(h openHandle) {
	o.maintained.remove(h, inObject)
	if h.listed().isAwake {
		o.awake = slices.DeleteFunc(o.awake, func(other openHandle) bool { return other == h })
	}
}

// takeOver disposes of the guard of a context that is becoming dormant.
func (o *openObject) takeOver(g *offptr.Guard) {
	if o.sharedGuard != nil {
		g.Release()
		return
	}
	o.sharedGuard = g
	g.Finish()
	g.OrphanProtected()
}
