package queue

// Bounds are a queue's limit in messages and its bound in bytes. A nil one stays as it is, and zero is none.
type Bounds struct{ Limit, MaxBytes *int64 }

// SetBounds changes the bounds for every process. A lower one drops no message.
func (r *Raw) SetBounds(b Bounds) error {
	return r.Wrap(r.do(func(*call) error {
		if b.Limit != nil {
			r.root.limit.Store(uint64(*b.Limit))
		}
		if b.MaxBytes != nil {
			r.root.maxBytes.Store(uint64(*b.MaxBytes))
		}
		r.root.revision.Add(1)
		r.root.departures.NotifyOne()
		return nil
	}))
}
