package keyed

// Clear is a sequence of ordinary deletions. A walk and a deletion each need the guard's hazards,
// and a full segment may have no second guard. So it copies out a batch of keys, deletes those,
// and walks on from the last. Its place only rises, so it deletes a key once at most.

import (
	"bytes"

	"github.com/casement/casement/internal/shm"
)

// A batch ends at either limit.
const (
	batchKeys  = 128*shm.Normal + 2*shm.Tiny
	batchBytes = 64 << 10
)

// Clear deletes each key that was there when it began.
func (h *Handle) Clear() (err error) {
	var batch []Key
	for from, more := (Key{}), true; more && err == nil; {
		err = h.handle.Do(func(c *Call) error {
			batch, more = h.copyKeys(c, from, batch[:0])
			for _, k := range batch {
				if err := h.update(c, k, nil, alwaysDelete); err != nil {
					return err
				}
			}
			return nil
		})
		if len(batch) > 0 {
			from = batch[len(batch)-1].After()
		}
	}
	return err
}

// copyKeys appends a batch of the keys from the given one on, and reports whether more may follow.
func (h *Handle) copyKeys(c *Call, from Key, batch []Key) (_ []Key, more bool) {
	size := 0
	h.each(c.Guard, from, func(k Key, _ []byte) bool {
		batch = append(batch, Key{Order: k.Order, Bytes: bytes.Clone(k.Bytes)})
		size += len(k.Bytes)
		more = len(batch) >= batchKeys || size >= batchBytes
		return !more
	})
	return batch, more
}
