package binding

import (
	"cmp"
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
	last      []byte // room for from's bytes
	batchSize int    // of the next. It grows, since many callers want only the first few keys
	lastBytes int    // what the last batch took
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

// advance returns copies of the next entries, end to end, with their sizes; or io.EOF. It needs the lock.
func (c *cursor) advance(most int, withValues bool) (data []byte, entries []Entry, err error) {
	data, entries = make([]byte, 0, min(c.lastBytes*2, batchBytes*5/4)), make([]Entry, 0, most)
	var damage error
	var last keyed.Key
	err = c.of.Range(c.from, func(k keyed.Key, stored []byte) bool {
		var key, value []byte
		key, damage = c.of.key.decodeKey(k.Bytes)
		if withValues && damage == nil {
			value, damage = c.of.value.decode(stored)
		}
		data = append(append(data, key...), value...)
		entries = append(entries, Entry{span{size: uintptr(len(key))}, span{size: uintptr(len(value))}})
		c.last = append(c.last[:0], k.Bytes...)
		last = keyed.Key{Order: k.Order, Bytes: c.last}
		return damage == nil && len(entries) < most && len(data) < batchBytes
	})
	if err == nil && len(entries) == 0 {
		return nil, nil, io.EOF
	}
	if len(entries) > 0 {
		last.Bytes = append([]byte(nil), last.Bytes...)
		c.from, c.lastBytes = last.After(), len(data)
	}
	if damage != nil {
		err = cmp.Or(err, c.of.Wrap(damage))
	}
	return data, entries, err
}

// receive gets one key.
func (c *cursor) receive(timeout Milliseconds, buffer []byte) (Message, error) {
	if err := timeout.validTimeout(); err != nil {
		return Message{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key, _, err := c.advance(1, false)
	if err != nil {
		return Message{}, err
	}
	return copyOf(key, buffer).asMessage(), nil
}

// NextBatch returns a cursor's next entries, which are valid until the handle is closed.
func NextBatch(h Handle) (Handle, []Entry, error) {
	c, err := find[*cursor](h, "a cursor")
	if err != nil {
		return 0, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	data, entries, err := c.advance(c.batchSize, c.withValues)
	if err != nil {
		return 0, nil, err
	}
	c.batchSize = min(4*c.batchSize, largestBatch)

	batch := new(message)
	first := &append(data, 0)[0] // so that there is an address, also for an empty last value
	batch.pinner.Pin(first)
	batch.pinner.Pin(&entries[0])
	at := uintptr(unsafe.Pointer(first))
	for i := range entries {
		e := &entries[i]
		e.key.address, e.value.address = at, at+e.key.size
		at += e.key.size + e.value.size
	}
	return add(batch), entries, nil
}
