package window

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	ihashmap "github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/agent"
)

// ShardedMap is one map whose keys are spread over all the nodes of a group by their hash,
// so that it can outgrow any one node. Each node's share is a hashmap.Map of the same name
// in its segment.
//
// The map is used in batches, of at most 1,048,576 keys and 256 MiB. A batch makes one
// round trip to each node that has some of its keys, all at once. Each key's change is
// atomic, and the changes of one key happen in the batch's order. A batch that is refused
// as invalid changes nothing. After any other error, or if ctx ends, some of its changes
// may have been made, or may yet be. The handle's next batch waits for those changes, so
// they never undo its own.
type ShardedMap[K comparable, V any] struct {
	g      *Group
	name   string
	keys   keyed.Keys[K]
	values *layout.Encoder[V]

	local    *keyed.Raw
	remote   []*agent.Handle // by node; nil for this one
	late     agent.LateBatches
	isClosed atomic.Bool
	spares   sync.Pool // of *parts
}

// parts is a batch that has been split among the nodes.
type parts struct {
	batches  []agent.Batch // by node
	combiner agent.Combiner
}

const (
	maxBatchKeys  = 1 << 20
	maxBatchBytes = 256 << 20
)

// OpenShardedMap finds or constructs a map on every node of the group, with the type check of
// hashmap.Open. It is not collective, and waits for a round trip to each other node.
func OpenShardedMap[K comparable, V any](ctx context.Context, g *Group, name string) (*ShardedMap[K, V], error) {
	m := &ShardedMap[K, V]{g: g, name: name}
	m.spares.New = func() any { return &parts{batches: make([]agent.Batch, len(m.remote))} }
	if err := m.open(ctx); err != nil {
		_ = m.closeShards()
		return nil, m.wrap("OpenShardedMap", err)
	}
	return m, nil
}

func (m *ShardedMap[K, V]) open(ctx context.Context) error {
	var keyErr, valueErr error
	m.keys, keyErr = keyed.UnorderedKeys[K]()
	m.values, valueErr = layout.NewEncoder[V](nil, maxBatchBytes)
	if err := cmp.Or(keyErr, valueErr, ctx.Err()); err != nil {
		return err
	}
	types := []*layout.Type{m.keys.Type(), m.values.Type()}
	local, err := ihashmap.Kind.Open(object.Of(m.g.Segment()), m.name, object.Options{Types: types})
	if err != nil {
		return err
	}
	m.local = local.(*keyed.Raw)
	for rank, place := range m.g.places {
		var shard *agent.Handle
		if place.Index != 0 {
			continue
		}
		if !m.g.job.OnNode(place.Leader) {
			shard, err = m.g.open(ctx, rank, ihashmap.Kind, m.name, 0, types...)
		}
		if err != nil {
			return err
		}
		m.remote = append(m.remote, shard)
	}
	return nil
}

func (m *ShardedMap[K, V]) wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("window: %s of %.300q: %w", call, m.name, err)
}

// StoreBatch sets each key to its value.
func (m *ShardedMap[K, V]) StoreBatch(ctx context.Context, keys []K, values []V) error {
	return m.wrap("StoreBatch", m.change(ctx, agent.Store, keys, values))
}

// AddBatch adds each delta to the value of its key, or stores it if the key has none.
// Integer deltas for one key may be added up first, and applied as one change.
func AddBatch[K comparable, V int64 | float64](ctx context.Context, m *ShardedMap[K, V], keys []K, deltas []V) error {
	action := agent.AddInt
	if reductionOf[V](Sum).Float {
		action = agent.AddFloat
	}
	return m.wrap("AddBatch", m.change(ctx, action, keys, deltas))
}

// DeleteBatch deletes each of the keys that is there.
func (m *ShardedMap[K, V]) DeleteBatch(ctx context.Context, keys []K) error {
	return m.wrap("DeleteBatch", m.run(ctx, agent.Delete, keys, nil, nil))
}

func (m *ShardedMap[K, V]) change(ctx context.Context, action agent.Action, keys []K, values []V) error {
	if len(values) != len(keys) {
		return fmt.Errorf("%w: there are %d keys and %d values", fs.ErrInvalid, len(keys), len(values))
	}
	return m.run(ctx, action, keys, values, nil)
}

// LoadBatch sets found and values for each key. The value of a key that is missing is zero.
func (m *ShardedMap[K, V]) LoadBatch(ctx context.Context, keys []K, values []V, found []bool) error {
	return m.wrap("LoadBatch", m.load(ctx, keys, values, found))
}

func (m *ShardedMap[K, V]) load(ctx context.Context, keys []K, values []V, found []bool) error {
	if len(values) != len(keys) || len(found) != len(keys) {
		return fmt.Errorf("%w: there are %d keys, and room for %d values and %d flags", fs.ErrInvalid, len(keys), len(values), len(found))
	}
	return m.run(ctx, agent.Load, keys, nil, func(batches []agent.Batch) (err error) {
		clear(values)
		clear(found)
		for _, b := range batches {
			err = cmp.Or(err, b.EachFound(func(i int, value []byte) error {
				err := agent.DecodeFailure(m.values.Decode(value, &values[i]))
				found[i] = err == nil
				return err
			}))
		}
		return err
	})
}

// run sends each other node its part of a batch, and carries out this node's part while the
// others are under way. If all parts succeed, run shows them to readReplies, unless
// readReplies is nil.
func (m *ShardedMap[K, V]) run(ctx context.Context, action agent.Action, keys []K, values []V, readReplies func([]agent.Batch) error) error {
	if err := cmp.Or(m.checkOpen(), ctx.Err()); err != nil {
		return err
	}
	if err := m.late.Await(ctx); err != nil {
		return err
	}
	spare := m.spares.Get().(*parts)
	defer m.spares.Put(spare)
	batches := spare.batches
	err := m.split(spare, action, keys, values)
	if err != nil {
		return err
	}
	for i := range batches {
		batches[i].Send()
	}
	for i := range batches {
		err = cmp.Or(err, batches[i].RunIfLocal(m.local))
	}
	for i := range batches {
		err = cmp.Or(err, batches[i].Await(ctx, &m.late))
	}
	if err != nil || readReplies == nil {
		return err
	}
	return readReplies(batches)
}

func (m *ShardedMap[K, V]) checkOpen() error {
	if m.isClosed.Load() {
		return segment.ErrClosed
	}
	return context.Cause(m.g.job.Life)
}

// split encodes a batch, as a part for each node. values is nil if the action takes no
// values.
func (m *ShardedMap[K, V]) split(p *parts, action agent.Action, keys []K, values []V) error {
	if len(keys) > maxBatchKeys {
		return fmt.Errorf("%w: a batch has at most %d keys, not %d", fs.ErrInvalid, maxBatchKeys, len(keys))
	}
	for node, shard := range m.remote {
		p.batches[node].Reset(shard, action)
	}
	var scratch []byte
	for i, size := 0, 0; i < len(keys); i++ {
		key, err := m.keys.Encode(&keys[i], &scratch)
		var value []byte
		var buffer *layout.Buffer
		if err == nil && values != nil {
			value, buffer, err = m.values.Encode(&values[i])
		}
		size += len(key.Bytes) + len(value)
		if size > maxBatchBytes || errors.Is(err, segment.ErrNoSpace) {
			err = fmt.Errorf("%w: a batch has at most %d bytes", fs.ErrInvalid, maxBatchBytes)
		}
		if err == nil {
			err = p.add(action, i, key.Bytes, value)
		}
		buffer.Recycle()
		if err != nil {
			return fmt.Errorf("key %d: %w", i, err)
		}
	}
	return nil
}

// add gives the key at an index of the batch to its node.
func (p *parts) add(action agent.Action, index int, key, value []byte) error {
	hash := xxhash.Sum64(key)
	b := &p.batches[hash%uint64(len(p.batches))]
	if action == agent.AddInt {
		return p.combiner.Add(b, index, hash, key, value)
	}
	return b.Add(index, key, value)
}

// RangeLocal calls f for this rank's share of the keys, which lie on its own node, until f
// returns false. If all ranks call it, each key that is there throughout is seen exactly
// once. RangeLocal waits for nobody, and f may use the map.
func (m *ShardedMap[K, V]) RangeLocal(f func(K, V) bool) error {
	// A map keeps its keys in the order of a hash, so a share is one stretch of the hashes.
	node := m.g.Node()
	stretch := math.MaxUint64 / uint64(node.Size())
	first, last := stretch*uint64(node.Rank()), stretch*uint64(node.Rank()+1)-1
	if node.Rank() == node.Size()-1 {
		last = math.MaxUint64
	}
	// f runs between the map's calls, since a full segment may have no guard for a call within a call.
	var failure error
	for from := (keyed.Key{Order: first}); ; from = from.After() {
		var k K
		var v V
		var found bool
		var refusal error
		err := m.local.Range(from, func(key keyed.Key, value []byte) bool {
			found = key.Order <= last
			if found {
				from = keyed.Key{Order: key.Order, Bytes: bytes.Clone(key.Bytes)}
				k, refusal = m.keys.Decode(key)
				refusal = agent.DecodeFailure(cmp.Or(refusal, m.values.Decode(value, &v)))
			}
			return false
		})
		failure = cmp.Or(failure, refusal)
		if err != nil || !found || refusal == nil && !f(k, v) {
			return m.wrap("RangeLocal", cmp.Or(err, failure))
		}
	}
}

// Close closes this handle, and leaves the contents. It waits for a round trip to each other node.
func (m *ShardedMap[K, V]) Close() error {
	if m.isClosed.Swap(true) {
		return m.wrap("Close", segment.ErrClosed)
	}
	return m.wrap("Close", m.closeShards())
}

func (m *ShardedMap[K, V]) closeShards() (err error) {
	if m.local != nil {
		err = m.local.Close()
	}
	for _, shard := range m.remote {
		if shard != nil {
			err = cmp.Or(err, shard.Close())
		}
	}
	return err
}
