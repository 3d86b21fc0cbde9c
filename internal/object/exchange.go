package object

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
)

// ExchangeGuard gives a context a guard with no retired blocks, and releases its own, whose blocks
// any peer's maintenance can then free. It does not wait or reclaim, and reports false if it can get
// no guard. The context's Local must not depend on its guard.
func (h *Handle[S]) ExchangeGuard(c *Call[S]) bool {
	next := h.Domain.TakeEmpty()
	for next == nil {
		err := h.attachment.Directory.guards.TryWith(func(directoryGuard *offptr.Guard) error {
			directoryGuard.SetHazard(chain.TargetSlot, h.entry.At.Block()) // as in addCall
			return h.Domain.AddGuard(directoryGuard, h.entry.At.Block(), offptr.Try)
		})
		if err != nil {
			return false
		}
		next = h.Domain.TakeEmpty()
	}
	old := c.Guard
	c.Guard = next
	h.entry.register() // a remover may read the next guard before we took it, and the old one after we release it
	old.Release()
	return true
}
