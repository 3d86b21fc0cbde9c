package cache

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// Clear deletes each node that was there when it began. Its place only rises.
func (h *Handle) Clear() (err error) {
	const perCall = 128*shm.Normal + 2*shm.Tiny // so that Close need not wait for all
	var from keyed.Key
	for more := true; more && err == nil; {
		err = h.handle.Do(func(c *call) error {
			for i := 0; more && i < perCall; i++ {
				more = h.deleteNext(c, &from)
			}
			return nil
		})
	}
	return err
}

// deleteNext deletes the first node from *from on, if there is one, and moves *from past it.
func (h *Handle) deleteNext(c *call, from *keyed.Key) (found bool) {
	h.walk(c.Guard, *from, func(k keyed.Key, _ node) bool {
		*from, found = successor(k, from.Bytes), true
		return false
	})
	if found {
		h.delete(c, keyed.Key{Order: from.Order, Bytes: from.Bytes[:len(from.Bytes)-1]}, always)
	}
	return found
}
