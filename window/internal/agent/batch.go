package agent

// Batches of operations on a hash map. The same code carries out one that has come from
// another node and one for the caller's own.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"sync"

	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/rma"
	"github.com/casement/casement/window/internal/transport"
)

// Action is what a batch does to each of its keys.
type Action int

// The actions. Their numbers are part of the protocol.
const (
	Load Action = iota
	Store
	Delete
	AddInt
	AddFloat
)

// Batch is one node's part of a batch.
type Batch struct {
	shard   *Handle // nil for the caller's own node
	request message.Writer
	entries []batchEntry
	pending transport.Pending
	reply   []byte
}

// batchEntry says where one key of a Batch lies.
type batchEntry struct {
	index int // in the whole batch
	start int // in the request
}

// Reset makes b an empty batch for another node's map, or with nil for one of this node's. It keeps b's memory.
func (b *Batch) Reset(shard *Handle, a Action) {
	*b = Batch{shard: shard, request: b.request[:0], entries: b.entries[:0]}
	if shard != nil {
		b.request = opBatch.begin(b.request).Int(shard.id)
	}
	b.request = b.request.Int(int64(a))
}

// Add adds the key that has this index in the whole batch.
func (b *Batch) Add(index int, key, value []byte) error {
	if len(key) > chain.MaxKey {
		return fmt.Errorf("%w: a key of %d bytes is over the limit of %d", fs.ErrInvalid, len(key), chain.MaxKey)
	}
	b.entries = append(b.entries, batchEntry{index, len(b.request)})
	b.request = b.request.Bytes(key).Bytes(value)
	return nil
}

func (b *Batch) isRemote() bool { return b.shard != nil && len(b.entries) > 0 }

// Send starts a batch for another node. Await must follow.
func (b *Batch) Send() {
	if b.isRemote() {
		b.pending = b.shard.client.endpoint.Begin(b.shard.server, b.request)
	}
}

// RunIfLocal carries out a batch for this node.
func (b *Batch) RunIfLocal(m *keyed.Raw) (err error) {
	if b.shard == nil {
		b.reply, err = runBatch(m, message.Read(b.request))
	}
	return err
}

// Await waits for the outcome of Send. If ctx ends first, it adds the batch to late.
func (b *Batch) Await(ctx context.Context, late *LateBatches) (err error) {
	if !b.isRemote() {
		return nil
	}
	var over <-chan struct{}
	b.reply, over, err = b.pending.AwaitOrDetach(ctx)
	if over != nil {
		late.mu.Lock()
		defer late.mu.Unlock()
		late.over = append(late.over, over)
	}
	return b.shard.Wrap(err)
}

// LateBatches is the batches that may still be running, though their callers have given up.
type LateBatches struct {
	mu   sync.Mutex
	over []<-chan struct{}
}

// Await returns when all are over, so that none can undo a later batch.
func (l *LateBatches) Await(ctx context.Context) error {
	for over := l.after(nil); over != nil; over = l.after(over) {
		select {
		case <-over:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// after forgets a batch that is over, and returns the oldest of the others, or nil.
func (l *LateBatches) after(over <-chan struct{}) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.over) > 0 && l.over[0] == over {
		l.over = l.over[1:]
	}
	if len(l.over) == 0 {
		return nil
	}
	return l.over[0]
}

// EachFound shows f the values that a Load has found, each with its index, and returns the first error.
func (b *Batch) EachFound(f func(index int, value []byte) error) (err error) {
	r := message.Read(b.reply)
	for _, asked := range b.entries {
		if e := readEntry(r); e.found {
			err = cmp.Or(err, f(asked.index, e.value))
		}
	}
	return cmp.Or(r.End(), err)
}

// serveBatch hands a long batch to a goroutine, so that it holds up no other request.
func (t servedKeyed) serveBatch(req transport.Request, c *caller, r *message.Reader) ([]byte, error) {
	const long = 32 << 10
	if len(req.Body) < long {
		return runBatch(t.Raw, r)
	}
	r = message.Read(bytes.Clone(r.Remainder()))
	return c.replyLater(req, func(context.Context) ([]byte, error) { return runBatch(t.Raw, r) })
}

// runBatch stops at the first failure.
func runBatch(m *keyed.Raw, r *message.Reader) (reply message.Writer, err error) {
	action := Action(r.Upto(int(AddFloat)))
	if err := checkBatch(m, action, *r); err != nil {
		return nil, err
	}
	var keys, values [hashmap.PrefetchGroup][]byte
	var sum [rma.WordSize]byte
	decide := func(i int, old []byte, found bool) ([]byte, keyed.Op) {
		switch {
		case action == Delete:
			return nil, keyed.Delete
		case action == Store || !found || len(old) != len(sum):
			return values[i], keyed.Set
		}
		a, b := binary.NativeEndian.Uint64(old), binary.NativeEndian.Uint64(values[i])
		total := rma.Reduction{Op: rma.Sum, Float: action == AddFloat}.CombineWords(int64(a), int64(b))
		return binary.NativeEndian.AppendUint64(sum[:0], uint64(total)), keyed.Set
	}
	for err == nil && r.More() {
		n := 0
		for ; n < len(keys) && r.More(); n++ {
			keys[n], values[n] = r.Bytes(), r.Bytes()
		}
		hashmap.Prefetch(m.Handle, keys[:n])
		if action == Load {
			reply, err = appendEntries(reply, m, keys[:n])
		} else {
			err = m.UpdateEach(keys[:n], decide)
		}
	}
	return reply, malformed(err)
}

// appendEntries adds each key's entry to a reply.
func appendEntries(reply message.Writer, m *keyed.Raw, keys [][]byte) (message.Writer, error) {
	for _, key := range keys {
		found, err := m.LoadKey(keyed.Key{Bytes: key}, func(value []byte) { reply = entry{true, value}.write(reply) })
		if err != nil {
			return nil, err
		}
		if !found {
			reply = entry{}.write(reply)
		}
	}
	return reply, nil
}

// checkBatch reads a request beforehand, so that one which is cut short changes nothing.
func checkBatch(m *keyed.Raw, action Action, r message.Reader) error {
	for r.More() {
		_, value := r.Bytes(), r.Bytes()
		if action >= AddInt && (len(value) != rma.WordSize || m.ValueType.Width() != rma.WordSize) {
			return message.ErrMalformed
		}
	}
	return r.End()
}
