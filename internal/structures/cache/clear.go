package cache

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// Clear deletes each item that was there when it began. It moves through the keys in one direction,
// so it ends however fast other calls write.
func (h *Handle) Clear() (err error) {
	var from keyed.Key
	for more := true; more && err == nil; {
		err = h.handle.Do(func(c *call) error {
			shm.RaceRelease(h.Root)
			first := stretchOf(from.Order)
			more = keyed.ClearSlice(c.Local.cursor, c.Guard, &from)
			for stretch := first; stretch <= stretchOf(from.Order-1); stretch++ { // any claim there may have gone
				h.root.resolved[stretch].Notify()
			}
			if !more {
				h.measure(c)
				h.shrinkHistory(c)
			}
			return nil
		})
	}
	return err
}
