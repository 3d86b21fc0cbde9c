//go:build sim

package txn_test

// The objects under test, and their model.

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/txn"
)

// key names a key of one of the two maps: h+k is the key k of the hash map, and o+k that of the ordered map.
type key int

const (
	keysPerMap     = 10
	h          key = 0
	o          key = keysPerMap
)

func (k key) object() int { return int(k) / keysPerMap }
func (k key) number() int { return int(k) % keysPerMap }

func (k key) String() string { return string([]byte{"ho"[k.object()], '0' + byte(k.number())}) }

// state is the model.
type state struct {
	values [2 * keysPerMap]byte // zero if the key is absent
	topic  topicState
	queue  queueState
}

type (
	client   = simtest.Client[*handles, state]
	op       = simtest.Op[*handles, state]
	ops      = []op
	scenario = simtest.Scenario[*handles, state]
	subject  = simtest.Subject[*handles, state]
)

// handles is the objects as one client has them open. Those that its subject lacks are nil.
type handles struct {
	maps    [2]*anyMap
	topic   *topicHandle
	queue   *queueHandle
	words   words
	closers []func() error
}

func (hs *handles) close() (err error) {
	for _, close := range hs.closers {
		err = errors.Join(err, close())
	}
	return err
}

// object is one of a subject's objects.
type object struct {
	open   func(*segment.Segment, *handles) error
	remove func(*segment.Segment) error
}

func newSubject(name string, objects []object, random ops, scenarios []scenario) subject {
	return subject{
		Name:      name,
		Open:      func(s *segment.Segment) (*handles, error) { return openAll(s, objects) },
		Close:     (*handles).close,
		Remove:    func(s *segment.Segment) error { return removeAll(s, objects) },
		IsSeveral: len(objects) > 1,
		Refusals:  []error{errOwn},
		Inspect:   inspectMaps,
		Drain:     clearMaps,
		Churn:     churn,
		Random:    random,
		Scenarios: scenarios,
	}
}

func openAll(s *segment.Segment, objects []object) (*handles, error) {
	hs := new(handles)
	for _, object := range objects {
		if err := object.open(s, hs); err != nil {
			return nil, cmp.Or(hs.close(), err)
		}
	}
	return hs, nil
}

// removeAll gives fs.ErrNotExist only if none of the objects exists.
func removeAll(s *segment.Segment, objects []object) error {
	result := fs.ErrNotExist
	for _, object := range objects {
		switch err := object.remove(s); {
		case err == nil:
			result = nil
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return result
}

// anyMap is a map of either kind, on the model's keys and values.
type anyMap struct {
	simkeyed.Handle
	in func(*txn.Tx) txMap
}

type txMap struct {
	load   func(k int) (int, bool, error)
	store  func(k, v int) error
	delete func(k int) error
	walk   func(from int, isUp bool, visit func(k, v int) bool) error // from an end if that is negative
}

type typedTxMap[K, V any] interface {
	Load(K) (V, bool, error)
	Store(K, V) error
	Delete(K) error
}

func codedTxMap[K comparable, V any](m typedTxMap[K, V], c *simkeyed.Coding[K, V]) txMap {
	return txMap{
		load: func(k int) (int, bool, error) {
			v, ok, err := m.Load(c.Keys[k])
			return c.Decode(v), ok, err
		},
		store:  func(k, v int) error { return m.Store(c.Keys[k], c.Encode(v)) },
		delete: func(k int) error { return m.Delete(c.Keys[k]) },
	}
}

// hashMap has the cells that the hash map's own scenarios describe.
func hashMap[K comparable, V any](c *simkeyed.Coding[K, V], recycles bool) object {
	const name = "hash"
	open := func(s *segment.Segment, hs *handles) error {
		leaves.Recycles = recycles
		m, err := hashmap.Open[K, V](s, name)
		if err != nil {
			return err
		}
		in := func(tx *txn.Tx) txMap { return codedTxMap(m.In(tx), c) }
		hs.maps[h.object()] = &anyMap{simkeyed.Coded(m, c, hashmap.Set, hashmap.Delete), in}
		hs.closers = append(hs.closers, m.Close)
		return nil
	}
	return object{open, func(s *segment.Segment) error { return hashmap.Remove(s, name) }}
}

// orderedMap has leaves of two keys, and nodes of four children.
func orderedMap[K comparable, V any](c *simkeyed.Coding[K, V], recycles bool) object {
	const name = "ordered"
	open := func(s *segment.Segment, hs *handles) error {
		leaves.Recycles = recycles
		m, err := skiplist.Open[K, V](s, name)
		if err != nil {
			return err
		}
		in := func(tx *txn.Tx) txMap {
			coded := codedTxMap(m.In(tx), c)
			coded.walk = codedWalk(m.In(tx), c)
			return coded
		}
		hs.maps[o.object()] = &anyMap{simkeyed.Coded(m, c, skiplist.Set, skiplist.Delete), in}
		hs.closers = append(hs.closers, m.Close)
		return nil
	}
	return object{open, func(s *segment.Segment) error { return skiplist.Remove(s, name) }}
}

func codedWalk[K comparable, V any](m skiplist.TxMap[K, V], c *simkeyed.Coding[K, V]) func(int, bool, func(k, v int) bool) error {
	return func(from int, isUp bool, visit func(k, v int) bool) error {
		switch {
		case from < 0 && isUp:
			return m.Range(c.Visitor(visit))
		case from < 0:
			return m.ReverseRange(c.Visitor(visit))
		case isUp:
			return m.RangeFrom(c.Keys[from], c.Visitor(visit))
		}
		return m.ReverseRangeFrom(c.Keys[from], c.Visitor(visit))
	}
}

// inspectMaps reads all keys, by plain calls. Nothing may overlap it.
func inspectMaps(c *client) {
	c.Call("inspect", func(hs *handles) simtest.Result {
		r := simtest.Result{Values: make([]int, 2*keysPerMap)}
		for i, m := range hs.maps {
			if m == nil {
				continue
			}
			n, err := m.Len()
			r.N += n
			r.Err = errors.Join(r.Err, err, m.Range(func(k, v int) bool {
				r.Values[i*keysPerMap+k] = v
				r.N--
				return true
			}))
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[state] {
		return simtest.Atomic(r, func(s state) (state, bool) {
			return s, r.N == 0 && slices.EqualFunc(s.values[:], r.Values, func(a byte, b int) bool { return int(a) == b })
		})
	})
}

// clearMaps deletes all keys. Nothing may overlap it.
func clearMaps(c *client) {
	c.Call("clear", func(hs *handles) (r simtest.Result) {
		for _, m := range hs.maps {
			if m != nil {
				r.Err = errors.Join(r.Err, m.Clear())
			}
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[state] {
		return simtest.Atomic(r, func(s state) (state, bool) {
			clear(s.values[:])
			return s, r.Err == nil
		})
	})
}

// churn replaces a leaf of each map, in one transaction.
func churn(c *client) {
	do(store(h + 1))(c)
	if c.IsOpen && c.Handle.maps[o.object()] != nil {
		do(store(h+1), store(o+1))(c)
	}
}
