package object

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Call is the per-call context of a handle: one of the object's guards, and what the
// structure keeps from one call to the next.
type Call[S any] struct {
	Guard *offptr.Guard
	Local S
	// Lending is for stepping out to run a user's callback.
	Lending *isync.Lending
}

// Hooks is what a handle must know about its structure. All are optional but Linked.
type Hooks[S any] struct {
	offptr.Hooks
	// InitCall prepares a new per-call context, which has its guard and will not move.
	InitCall func(*Call[S])
	// Idle makes a context that no call is using forget the blocks that it protects.
	// It may allocate only with offptr.Try, which runs no maintenance, and in heap.PreferLow,
	// which starts no compaction.
	Idle func(*Call[S])
	// Recover takes back what the dead held, other than guards.
	Recover func()
	// Shrink lets go of blocks that cannot move and are not needed, when an allocation in any object has failed. It
	// does a slice of that work, and reports whether another slice follows. It must not wait, and may allocate only in
	// heap.PreferLow, with offptr.Try or offptr.Reserve.
	Shrink func(*Call[S]) (more bool)
	// Tick is the structure's own share of maintenance, for each awake handle that has an idle context.
	// Close waits for it, so it must be brief. It may allocate only as Idle may.
	Tick func(*Call[S])
	// Closing runs in the goroutine that closes the handle or its segment, perhaps long before Close.
	Closing func()
	// Close gives up what the handle holds, other than guards.
	Close func()
	// Audit notes the linked blocks of a structure whose layout only its openers know.
	Audit func(a *Audit, reader *offptr.Guard)
}

// Handle is an open object. It stays open for as long as it, or its attachment
// (sharing.go), owns one of the object's guards.
type Handle[S any] struct {
	Calls isync.Pool[Call[S]]
	// Domain is the object's guards.
	Domain *offptr.Domain

	attachment *Attachment
	name       string
	kind       Kind
	entry      Entry
	object     *openObject
	hooks      Hooks[S]
	life       context.Context // ends when the handle or its segment is closed
	endLife    context.CancelFunc
	guards     atomic.Int32 // how many guards the handle owns
	listing    listing
	firstCall  isync.Call[Call[S]] // here, to save an allocation

	creator   *shm.Word[peer.ID] // nil unless the object is ephemeral
	isCreator bool               // the handle has created an ephemeral object
	abandoned sync.Once
}

// Open finds or makes an object, and opens it. bind builds the structure's view of the object, and runs again if the
// object is removed meanwhile.
func (h *Handle[S]) Open(a *Attachment, spec Spec, bind func(Entry) Hooks[S]) error {
	h.attachment, h.name, h.kind = a, spec.Name, spec.Kind
	h.life, h.endLife = context.WithCancel(a.Segment.Life)
	a.Segment.Gate.GiveWay()
	err := a.Directory.use(&spec, func(directoryGuard *offptr.Guard, e Entry) (bool, error) {
		if e.isAbandoned() && a.Directory.dispose(directoryGuard, e) == nil {
			return false, nil
		}
		h.entry, h.Domain = e, e.Domain()
		h.creator = e.creator()
		h.isCreator = h.creator != nil && e.At == spec.made && h.creator.Load() == a.Segment.Peers.Self()
		h.hooks = bind(e)
		h.Domain.Hooks = h.hooks.Hooks
		isOpen, err := h.register(directoryGuard)
		if err != nil && h.creator != nil {
			h.abandon()
			a.Directory.askForPatrol()
		}
		return isOpen, err
	})
	if err != nil {
		h.endLife()
	}
	return h.Wrap(err)
}

// register opens the entry that has been found. It reports false if the object has been removed.
func (h *Handle[S]) register(directoryGuard *offptr.Guard) (bool, error) {
	s := h.attachment.Segment
	deaths := s.Deaths()
	h.recoverDead()
	first := &h.firstCall
	if err := h.initCall(first, directoryGuard); err != nil {
		return false, err
	}
	if !h.entry.register() {
		first.State.Guard.Release()
		return false, nil
	}
	s.RetainAgain()
	h.object = h.attachment.objects.join(h.entry)
	h.Calls.Init(&s.Gate, first, h.addCall, h.finish)
	return true, h.attachment.Maintenance.add(h, deaths)
}

// A handle may take guardsFromReserve guards from the reserve, which is enough for calls made in callbacks.
// It may take up to guardsFromLastPages from the heap's last free pages. In a full segment, any further
// goroutines must share those guards.
const guardsFromReserve, guardsFromLastPages = 3, 16

func (h *Handle[S]) initCall(lent *isync.Call[Call[S]], directoryGuard *offptr.Guard) error {
	zone, effort := heap.PreferLow, offptr.Gather
	switch guards := h.guards.Load(); {
	case guards < guardsFromReserve:
		effort = offptr.Reserve
	case guards >= guardsFromLastPages:
		zone = heap.SparingLow
	}
	g, err := h.entry.takeGuard(h.Domain, directoryGuard, zone, effort)
	if err != nil {
		return err
	}
	c := &lent.State
	c.Guard, c.Lending = g, &lent.Lending
	h.guards.Add(1)
	if h.hooks.InitCall != nil {
		h.hooks.InitCall(c)
	}
	return nil
}

func (h *Handle[S]) addCall(c *isync.Call[Call[S]]) error {
	err := h.attachment.Directory.guards.With(func(directoryGuard *offptr.Guard) error {
		// Should we die, whoever adopts that guard will read the entry.
		directoryGuard.SetHazard(chain.TargetSlot, h.entry.At.Block())
		return h.initCall(c, directoryGuard)
	})
	if err == nil {
		h.attachment.Maintenance.noteAwake(h)
	}
	return err
}

// Do runs f with a per-call context, whose guard protects nothing afterwards. It adds the names of the segment and the
// object to its own errors, and returns f's errors unchanged.
func (h *Handle[S]) Do(f func(*Call[S]) error) (err error) {
	call, err := h.Calls.Acquire()
	if err != nil {
		return h.Wrap(err)
	}
	finished := false
	defer func() {
		if !finished {
			_ = fault.Try(call.State.Guard.Finish)
		}
		call.Release()
		if !finished {
			err = h.Wrap(fault.Caught(recover()))
		}
	}()
	err = f(&call.State)
	call.State.Guard.Finish()
	finished = true
	return err
}

// DoWithOffer is Do for an f that offers its context to other calls while it runs a user's callback. If the context has
// been taken away meanwhile, f must return without touching the context.
func (h *Handle[S]) DoWithOffer(f func(*Call[S], isync.Offer) error) (err error) {
	call, err := h.Calls.Acquire()
	if err != nil {
		return h.Wrap(err)
	}
	offer := call.NewOffer()
	defer func() {
		if offer.Resume() {
			if damage := fault.Try(call.State.Guard.Finish); damage != nil && err == nil {
				err = h.Wrap(damage)
			}
			call.Release()
		}
		if damage := fault.Caught(recover()); damage != nil {
			err = h.Wrap(damage)
		}
	}()
	return f(&call.State, offer)
}

// Attachment returns the attachment through which the handle was opened.
func (h *Handle[S]) Attachment() *Attachment { return h.attachment }

// Name returns the object's name.
func (h *Handle[S]) Name() string { return h.name }

// Entry returns the object.
func (h *Handle[S]) Entry() Entry { return h.entry }

// IsClosed reports whether the handle or its segment has been closed.
func (h *Handle[S]) IsClosed() bool { return h.life.Err() != nil }

// NewWaitQueue returns a wait queue whose waits end when the handle is closed.
func (h *Handle[S]) NewWaitQueue(count *isync.EventCount) *isync.WaitQueue {
	return isync.NewWaitQueue(h.life, h.attachment.Segment, count)
}

// Wrap adds the names of the segment and the object to an error, unless callers compare it with ==.
func (h *Handle[S]) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return h.attachment.Wrap(h.kind, h.name, err)
}

// Close closes the handle. Its guards are released when the last call has left.
func (h *Handle[S]) Close() error {
	gate := &h.attachment.Segment.Gate
	gate.GiveWay()
	gate.Enter()
	defer gate.Leave()
	h.abandon()
	if !h.attachment.Maintenance.remove(h) {
		return h.Wrap(fault.ErrClosed)
	}
	h.object.noteClosed()
	h.shutDown()
	if h.hooks.Tick != nil {
		h.attachment.Maintenance.keepOneAwake(h.object)
	}
	return nil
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
			_ = h.entry.windUp() // if this fails, a patrol winds the object up
		})
	})
}

func (h *Handle[S]) shutDown() {
	if h.hooks.Closing != nil {
		h.hooks.Closing()
	}
	h.endLife()
	h.Calls.Close()
}

func (h *Handle[S]) finish(calls []*isync.Call[Call[S]]) {
	defer h.attachment.Segment.Release()
	h.abandon()
	// What damage keeps us from releasing is recovered when this peer has gone.
	if h.hooks.Close != nil {
		_ = fault.Try(h.hooks.Close)
	}
	var guards []*offptr.Guard
	for _, c := range calls {
		guards = append(guards, c.State.Guard)
	}
	guards = append(guards, h.attachment.objects.leave(h.object))
	guards = slices.DeleteFunc(guards, func(g *offptr.Guard) bool { return g == nil })
	for _, g := range guards {
		_ = fault.Try(g.Finish)
	}
	for _, g := range guards { // now that no guard protects what another has retired
		_ = fault.Try(g.OrphanProtected)
	}
	if len(guards) > 0 && h.Domain.MayHaveOrphans() {
		_ = fault.Try(h.freeOrphans)
	}
	for _, g := range guards {
		_ = fault.Try(g.Release)
	}
	if h.creator != nil && h.attachment.Directory.disposeIfAbandoned(h.name) != nil {
		h.attachment.Directory.askForPatrol()
	}
}

// freeOrphans is for a handle that is closing, since no tick frees the orphans of an object that nobody has open.
func (h *Handle[S]) freeOrphans() {
	h.attachment.Local.Calls.EachIdle(h.attachment.Segment.Heap.Flush) // the orphans may lie in those contexts' slabs
	h.Domain.FreeOrphans()
}

// The rest is what Maintenance needs of a handle: the methods of openHandle.

func (h *Handle[S]) listed() *listing { return &h.listing }

func (h *Handle[S]) opened() *openObject { return h.object }

func (h *Handle[S]) domain() *offptr.Domain { return h.Domain }

func (h *Handle[S]) auditor() (Entry, func(*Audit, *offptr.Guard)) { return h.entry, h.hooks.Audit }

func (h *Handle[S]) recoverDead() {
	h.Domain.AdoptDead()
	if h.hooks.Recover != nil {
		h.hooks.Recover()
	}
}

func (h *Handle[S]) unprotect(c *Call[S]) {
	if h.hooks.Idle != nil {
		h.hooks.Idle(c)
	}
	c.Guard.Finish()
}

func (h *Handle[S]) clearIdleHazards() { h.Calls.EachIdle(h.unprotect) }

func (h *Handle[S]) freeRetired() { h.Calls.EachIdle(func(c *Call[S]) { c.Guard.Scan() }) }

func (h *Handle[S]) makeQuiet() (wasQuiet bool) {
	return h.Calls.MakeQuiet(func() { h.attachment.Maintenance.noteUsed(h) })
}

// wake makes a dormant handle take a guard. If that fails, the handle's next call tries again.
func (h *Handle[S]) wake() {
	if call, err := h.Calls.AcquireWithin(); err == nil {
		call.Release()
	}
}

func (h *Handle[S]) makeDormant(takeOver func(*offptr.Guard)) (all bool) {
	return h.Calls.MakeDormant(func(c *Call[S]) {
		// What damage keeps us from releasing is recovered when this peer has gone.
		_ = fault.Try(func() { h.unprotect(c) })
		_ = fault.Try(func() { takeOver(c.Guard) })
		c.Guard = nil
		h.guards.Add(-1)
	})
}

// lendGuard runs f with the guard of an idle context, and then frees what f has retired.
func (h *Handle[S]) lendGuard(f func(*offptr.Guard)) (lent bool) {
	return h.runIfIdle(func(c *Call[S]) {
		h.unprotect(c)
		defer c.Guard.Scan()
		defer c.Guard.Finish()
		f(c.Guard)
	})
}

func (h *Handle[S]) shrink() (more bool) {
	if h.hooks.Shrink != nil {
		h.object.whileOpen(func() { h.runIfIdle(func(c *Call[S]) { more = h.hooks.Shrink(c) }) })
	}
	return more
}

func (h *Handle[S]) tick() { h.runIfIdle(h.hooks.Tick) }

// runIfIdle runs a hook with an idle context. It reports false if the hook is nil, or no context is idle.
func (h *Handle[S]) runIfIdle(hook func(*Call[S])) (ran bool) {
	if hook == nil {
		return false
	}
	return h.Calls.Borrow(func(c *Call[S]) {
		h.attachment.Maintenance.report(h.Wrap(fault.Try(func() { hook(c) })))
	})
}
