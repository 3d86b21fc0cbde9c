package binding

import (
	"bytes"
	"io"
	"sync"
	"unsafe"

	"github.com/casement/casement/internal/structures/keyed"
)

// cursor goes through the keys in the order of their hashes. It holds nothing in the segment.
type cursor struct {
	of         *openedMap
	withValues bool

	mu        sync.Mutex
	from      keyed.Key
	hasEnded  bool
	batchSize int // of the next batch. It grows, since many callers want only the first few keys
}

// The bounds of a batch. It ends with the entry that passes batchBytes.
const (
	firstBatch, largestBatch = 4, 1024
	batchBytes               = 128 << 10
)

// Cursor returns a cursor at the first key.
func Cursor(h Handle, withValues bool) (Handle, error) {
	m, err := find[*openedMap](h, anyMap)
	if err != nil {
		return 0, err
	}
	return addChild(h, &cursor{of: m, withValues: withValues, batchSize: firstBatch})
}

func (*cursor) close() error { return nil }
func (*cursor) noun() string { return "cursor" }

// Entry is casement_entry. Its addresses are of pinned memory.
type Entry struct{ key, value span }

type span struct{ address, size uintptr }

// batch is copies of some entries, end to end, and their sizes.
type batch struct {
	data    []byte
	entries []Entry
}

// spareBatches saves a third of the time of iterating.
var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) recycle() {
	if cap(b.data) <= 4*batchBytes {
		spareBatches.Put(b)
	}
}

// advance returns the next entries, or io.EOF. It needs the lock.
func (c *cursor) advance(most int, withValues bool) (*batch, error) {
	if c.hasEnded {
		return nil, io.EOF
	}
	b := spareBatches.Get().(*batch)
	b.data, b.entries = b.data[:0], b.entries[:0]
	var damage error
	var next *keyed.Key
	err := c.of.Range(c.from, func(k keyed.Key, stored []byte) bool {
		if len(b.entries) == most || len(b.data) >= batchBytes || damage != nil {
			next = &keyed.Key{Order: k.Order, Bytes: bytes.Clone(k.Bytes)}
			return false
		}
		var key, value []byte
		key, damage = c.of.key.decodeKey(k.Bytes)
		if withValues && damage == nil {
			value, damage = c.of.value.decode(stored)
		}
		b.data = append(append(b.data, key...), value...)
		b.entries = append(b.entries, Entry{span{size: uintptr(len(key))}, span{size: uintptr(len(value))}})
		return true
	})
	if err != nil {
		return nil, err
	}
	c.hasEnded = next == nil
	if next != nil {
		c.from = *next
	}
	switch {
	case damage != nil:
		return nil, c.of.Wrap(damage)
	case len(b.entries) == 0:
		return nil, io.EOF
	}
	return b, nil
}

// receive gets one key.
func (c *cursor) receive(timeout Milliseconds, buffer []byte) (Message, error) {
	if err := timeout.validTimeout(); err != nil {
		return Message{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b, err := c.advance(1, false)
	if err != nil {
		return Message{}, err
	}
	defer b.recycle()
	return copyOf(b.data, buffer).asMessage(), nil
}

// NextBatch returns a cursor's next entries, which are valid until the handle is closed.
func NextBatch(h Handle) (Handle, []Entry, error) {
	c, err := find[*cursor](h, "a cursor")
	if err != nil {
		return 0, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b, err := c.advance(c.batchSize, c.withValues)
	if err != nil {
		return 0, nil, err
	}
	c.batchSize = min(4*c.batchSize, largestBatch)

	b.data = append(b.data, 0) // so that there is an address, also for an empty last value
	m := &message{release: b.recycle}
	m.pinner.Pin(&b.data[0])
	m.pinner.Pin(&b.entries[0])
	at := uintptr(unsafe.Pointer(&b.data[0]))
	for i := range b.entries {
		e := &b.entries[i]
		e.key.address, e.value.address = at, at+e.key.size
		at += e.key.size + e.value.size
	}
	return add(m), b.entries, nil
}
