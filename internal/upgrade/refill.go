package upgrade

// What is carried over is what a process of format 1 would have found after recovering from the
// death of all the others. Left behind are retired blocks, deleted nodes, removed and abandoned objects,
// records that were never published, leases that hold nothing, a cache's claims, and all hints.

import (
	"errors"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/cache"
	"github.com/casement/casement/internal/structures/domain"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/list"
	"github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/structures/skiplist"
	"github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/internal/structures/value"
	"github.com/casement/casement/internal/sys"
)

// refiller carries the contents of the old segment over to an image.
type refiller struct {
	*oldFile
	target *object.Attachment
	backed []sys.Extent // the image's, at the end

	// After the first error it only reads, so as to learn how much more room it would need.
	err      error
	leftOver shm.Size
}

// About what the image takes for these, besides their keys and values.
const (
	objectOverhead  = 1024
	entryOverhead   = 16
	messageOverhead = 8
	leaseOverhead   = 64
)

// put runs store, which takes about so much room, unless there has been an error.
func (r *refiller) put(size int, store func() error) {
	if r.err == nil {
		r.err = store()
		if r.err == nil {
			return
		}
		if errors.Is(r.err, layout.ErrMalformed) || errors.Is(r.err, fs.ErrInvalid) {
			fault.Corrupt("it holds a name, key or value that is malformed")
		}
	}
	r.leftOver += shm.Size(size)
}

func (r *refiller) refill(objects []*oldObject) {
	inherited := r.pin(objects)
	for _, o := range objects {
		explain(o.String(), func() {
			if h := inherited[o.entry.At]; h != nil {
				r.put(objectOverhead, func() error { return r.target.Directory.Inherit(*h) })
			} else if !o.isAbandoned() {
				r.refillContainer(o)
			}
		})
	}
}

// pin copies the blocks that must keep their offsets: loose blocks, named values, and domains with
// their nodes. It returns those objects, by their entries.
func (r *refiller) pin(objects []*oldObject) map[shm.Offset]*object.InheritedObject {
	kinds := map[oldKind]object.Kind{valueKind: value.Kind, domainKind: domain.Kind}
	inherited, domains := map[shm.Offset]*object.InheritedObject{}, map[shm.Offset]*oldObject{} // the domains by their guards
	for _, o := range objects {
		if kind := kinds[o.kind]; kind != nil {
			inherited[o.entry.At] = &object.InheritedObject{Kind: kind, Entry: o.entry.At, Body: o.body}
			for guard := range o.guards {
				domains[guard] = o
			}
		}
	}
	for b := range r.blocks {
		if b.state == looseState || inherited[b.At] != nil {
			r.pinBlock(b)
		} else if o := domains[b.state.guard()]; o != nil && b.state.isLive() {
			r.pinNode(b, o, inherited[o.entry.At])
		}
	}
	return inherited
}

// pinNode leaves a node in doubt if a peer died while linking or unlinking it. Only the user's own code can tell more.
func (r *refiller) pinNode(b block, o *oldObject, h *object.InheritedObject) {
	switch mayBeLinked, isUnfinished := o.unfinished[b.At]; {
	case !isUnfinished:
		h.Linked = append(h.Linked, b.At)
	case mayBeLinked:
		h.InDoubt = append(h.InDoubt, b.At)
	default:
		return
	}
	r.pinBlock(b)
}

func (r *refiller) pinBlock(b block) {
	r.put(int(b.Size), func() error {
		err := r.target.Segment.Heap.AllocAt(b.At, b.Size)
		if err == nil {
			r.copyData(r.target.Segment.Mem.Bytes(b.At, b.Size), b.At)
		}
		return err
	})
}

func (r *refiller) refillContainer(o *oldObject) {
	var c object.Container
	switch o.kind {
	case queueKind:
		c = r.refillQueue(o.claimQueue())
	case topicKind:
		c = r.refillTopic(o.claimTopic())
	case cacheKind:
		c = r.refillCache(o)
	case listKind:
		c = r.refillKeyed(o, list.Kind)
	case skipListKind:
		c = r.refillKeyed(o, skiplist.Kind)
	default:
		c = r.refillKeyed(o, hashmap.Kind)
	}
	o.closeAccount()
	r.put(0, func() error { return c.Close() })
}

func (r *refiller) refillKeyed(o *oldObject, kind object.Kind) (c object.Container) {
	r.put(objectOverhead, func() (err error) {
		c, err = kind.Open(r.target, o.name, object.Options{Types: o.types})
		return err
	})
	keyed, _ := c.(object.Keyed)
	o.eachEntry(func(key, value []byte) {
		r.put(entryOverhead+len(key)+len(value), func() error { return keyed.Store(key, value, 0) })
	})
	return c
}

func (r *refiller) refillCache(o *oldObject) (c object.Container) {
	bound := o.cacheBound()
	r.put(objectOverhead, func() (err error) {
		c, err = cache.Kind.Open(r.target, o.name, object.Options{Types: o.types, Limit: bound})
		return err
	})
	raw, _ := c.(*cache.Raw)
	var counts cache.Stats
	counts.Hits, counts.Misses, counts.Evictions, counts.Expirations = o.cacheEvents()
	now := shm.Now()
	o.eachCached(func(key, value []byte, expiry shm.Instant) {
		if expiry != 0 && expiry <= now {
			counts.Expirations++
			return
		}
		r.put(entryOverhead+len(key)+len(value), func() error { return raw.Restore(key, value, expiry) })
	})
	r.put(0, func() error { return raw.RestoreCounts(counts) })
	return c
}

func (r *refiller) refillQueue(old *oldQueue) (q *queue.Raw) {
	length := len(old.leases)
	added := old.walkWaiting(func(messages run) { length += messages.count })
	r.put(objectOverhead, func() (err error) {
		q, err = queue.OpenToRestore(r.target, old.name, old.types[0], old.limit, added-uint64(length))
		return err
	})
	for _, l := range old.leases {
		message, history := old.messageOf(l), l.history()
		r.put(leaseOverhead+len(message), func() error { return q.Restore(message, 1, history) })
	}
	old.walkWaiting(func(messages run) {
		r.put(messageOverhead+len(messages.payload), func() error { return q.Restore(messages.payload, messages.count, queue.History{}) })
	})
	if old.isClosed {
		r.put(0, func() error { return q.CloseSend() })
	}
	return q
}

func (r *refiller) refillTopic(old oldTopic) (t *topic.Raw) {
	r.put(objectOverhead, func() (err error) {
		t, err = topic.OpenToRestore(r.target, old.name, old.types[0], int64(old.retention), old.oldest)
		return err
	})
	end := old.eachMessage(func(message []byte) {
		r.put(messageOverhead+len(message), func() error { return t.Restore(message) })
	})
	old.eachPosition(end, func(name string, next uint64) {
		r.put(entryOverhead+len(name), func() error { return t.RestorePosition(name, next) })
	})
	if old.isClosed {
		r.put(0, func() error { return t.CloseSend() })
	}
	return t
}
