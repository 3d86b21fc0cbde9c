package cache

// LowerBound is a SetMaxBytes whose caller has stopped before its first eviction.
func (h *Handle) LowerBound(maxBytes int64) error {
	return h.handle.Do(func(*call) error {
		h.root.maxBytes.Store(uint64(maxBytes))
		return nil
	})
}

// SeenToMakeRoom makes room for so many bytes, and returns how many items it has come to, and how many it has evicted.
func (h *Handle) SeenToMakeRoom(size int64) (seen, victims int, err error) {
	err = h.handle.Do(func(c *call) error {
		h.makeRoom(c, size, size)
		seen, victims = c.Local.work.seen, c.Local.work.victims
		return nil
	})
	return seen, victims, err
}

// These bound the work of a call.
const MostSpared, VictimsAtATime = mostSpared, victimsAtATime
