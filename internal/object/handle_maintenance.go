package object

// What Maintenance needs of a handle: the methods of openHandle.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
)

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
