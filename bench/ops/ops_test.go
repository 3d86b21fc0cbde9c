// Package ops times every operation of the hash map, the skip list and the cache, so that two
// revisions can be compared. It needs nothing else in bench, and can be copied into an older tree.
package ops

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
)

// BenchmarkOps has the names STRUCTURE/VALUE/KEYS/OPERATION.
func BenchmarkOps(b *testing.B) {
	for _, structure := range structures {
		b.Run(structure, func(b *testing.B) {
			for _, s := range shapes {
				s.run(b, structure)
			}
		})
	}
}

// BenchmarkOpen times a handle's life: on a container that has 100 keys, and on one that it makes and removes.
func BenchmarkOpen(b *testing.B) {
	for _, structure := range structures {
		b.Run(structure+"/existing", func(b *testing.B) {
			s := newSegment(b)
			c := openTyped[uint64, uint64](s, structure, nil)
			for i := range 100 {
				must(c.Store(numberKey(i), 1))
			}
			must(c.Close())
			for b.Loop() {
				must(openTyped[uint64, uint64](s, structure, nil).Close())
			}
		})
		b.Run(structure+"/new", func(b *testing.B) {
			s := newSegment(b)
			for b.Loop() {
				c := openTyped[uint64, uint64](s, structure, nil)
				must(c.Store(1, 1))
				must(c.Close())
				remove(s, structure)
			}
		})
	}
}

func (s shape[K, V]) run(b *testing.B, structure string) {
	b.Run(s.name, func(b *testing.B) {
		for i, keys := range s.keys {
			if i > 0 && testing.Short() {
				break
			}
			b.Run(shortCount(keys), func(b *testing.B) {
				f := &fixture[K, V]{container: s.open(newSegment(b), structure), value: s.value}
				// Filling waits for an operation that matches the pattern.
				prepare := sync.OnceFunc(func() { f.prepare(keys, s.key) })
				for _, op := range f.operations() {
					b.Run(op.name, func(b *testing.B) {
						prepare()
						op.time(b)
					})
				}
			})
		}
	})
}

func shortCount(n int) string {
	if n%1000 == 0 {
		return fmt.Sprint(n/1000, "k")
	}
	return strconv.Itoa(n)
}

// An operation is timed in passes. undo, if any, then puts the contents back as they were.
type operation struct {
	name string
	pass func() (calls int)
	undo func()
}

// time keeps its own clock, since b.StopTimer stops the world and takes longer than a pass.
func (op operation) time(b *testing.B) {
	var elapsed time.Duration
	calls := 0
	for b.Loop() {
		begin := time.Now()
		calls += op.pass()
		elapsed += time.Since(begin)
		if op.undo != nil {
			op.undo()
		}
	}
	b.ReportMetric(float64(elapsed)/float64(calls), "ns/op")
}

// A fixture is a container in which each key has the same value.
type fixture[K, V any] struct {
	container[K, V]
	value           V
	filling         []K // the keys, in the order of their insertion
	present, absent []K // in another order, so that a key's neighbours in memory do not come next
}

func (f *fixture[K, V]) prepare(keys int, keyOf func(int) K) {
	order := rand.New(rand.NewPCG(1, 2)).Perm(keys)
	for i := range keys {
		f.filling = append(f.filling, keyOf(i))
	}
	for _, i := range order {
		f.present, f.absent = append(f.present, keyOf(i)), append(f.absent, keyOf(keys+i))
	}
	f.fill()
	runtime.GC()
}

func (f *fixture[K, V]) fill() {
	for _, k := range f.filling {
		f.store(k)
	}
}

func (f *fixture[K, V]) store(k K)  { must(f.Store(k, f.value)) }
func (f *fixture[K, V]) delete(k K) { must(f.Delete(k)) }

// perKey makes an operation whose passes take the keys in turn, at most a quarter of them at once.
// keys is a pointer, since they are drawn after the operations are listed.
func perKey[K any](name string, keys *[]K, do, undo func(K)) operation {
	var batch, rest []K
	op := operation{name: name, pass: func() int {
		if len(rest) == 0 {
			rest = *keys
		}
		n := min(len(*keys)/4, 1000, len(rest))
		batch, rest = rest[:n], rest[n:]
		for _, k := range batch {
			do(k)
		}
		return n
	}}
	if undo != nil {
		op.undo = func() {
			for _, k := range batch {
				undo(k)
			}
		}
	}
	return op
}

func (f *fixture[K, V]) onPresent(name string, do func(K)) operation {
	return perKey(name, &f.present, do, nil)
}

func (f *fixture[K, V]) inserting(name string, do func(K)) operation {
	return perKey(name, &f.absent, do, f.delete)
}

func (f *fixture[K, V]) deleting(name string, do func(K)) operation {
	return perKey(name, &f.present, do, f.store)
}

// walk makes an operation that counts each key as a call.
func (f *fixture[K, V]) walk(name string, walk func(func(K, V) bool) error) operation {
	return operation{name: name, pass: func() (seen int) {
		must(walk(func(K, V) bool { seen++; return true }))
		expect(seen == len(f.present), nil)
		return seen
	}}
}

// firstTen makes a walk that stops soon, so that its start counts most.
func (f *fixture[K, V]) firstTen(name string, walk func(K, func(K, V) bool) error) operation {
	return f.onPresent(name, func(k K) {
		seen := 0
		must(walk(k, func(K, V) bool { seen++; return seen < 10 }))
	})
}

// operations returns all that the container has.
func (f *fixture[K, V]) operations() []operation {
	ops := []operation{
		f.onPresent("LoadHit", func(k K) { _, ok, err := f.Load(k); expect(ok, err) }),
		perKey("LoadMiss", &f.absent, func(k K) { _, ok, err := f.Load(k); expect(!ok, err) }, nil),
		{name: "Len", pass: func() int { n, err := f.Len(); expect(n == len(f.present), err); return 1 }},
	}
	if c, ok := f.container.(walker[K, V]); ok {
		ops = append(ops, f.walk("Range", c.Range),
			f.firstTen("RangeTen", func(_ K, visit func(K, V) bool) error { return c.Range(visit) }))
	}
	ops = append(ops, f.onPresent("StoreOver", f.store), f.inserting("StoreNew", f.store), f.deleting("Delete", f.delete))
	if c, ok := f.container.(exchanger[K, V]); ok {
		ops = append(ops,
			f.onPresent("LoadOrStoreHit", func(k K) { _, ok, err := c.LoadOrStore(k, f.value); expect(ok, err) }),
			f.inserting("LoadOrStoreNew", func(k K) { _, ok, err := c.LoadOrStore(k, f.value); expect(!ok, err) }),
			f.deleting("LoadAndDelete", func(k K) { _, ok, err := c.LoadAndDelete(k); expect(ok, err) }))
	}
	switch c := any(f.container).(type) {
	case *hashmap.Map[uint64, []byte]:
		ops = append(ops, inPlaceOperations(any(f).(*fixture[uint64, []byte]), c)...)
	case ordered[K, V]:
		ops = append(ops, f.orderedOperations(c)...)
	case expiring[K, V]:
		ops = append(ops, f.cacheOperations(c)...)
	}
	if c, ok := f.container.(updater[K, V, hashmap.Op]); ok {
		ops = append(ops, update(f, c, hashmap.Set))
	} else if c, ok := f.container.(updater[K, V, skiplist.Op]); ok {
		ops = append(ops, update(f, c, skiplist.Set))
	}
	return append(ops, operation{name: "Clear", undo: f.fill, pass: func() int {
		must(f.Clear())
		return len(f.present)
	}})
}

func update[K, V, Op any](f *fixture[K, V], c updater[K, V, Op], set Op) operation {
	same := func(old V, _ bool) (V, Op) { return old, set }
	return f.onPresent("Update", func(k K) { _, err := c.Update(k, same); must(err) })
}

func inPlaceOperations(f *fixture[uint64, []byte], m *hashmap.Map[uint64, []byte]) []operation {
	read := func([]byte) error { return nil }
	fill := func(b []byte) error { copy(b, f.value); return nil }
	return []operation{
		f.onPresent("LoadInPlace", func(k uint64) { expect(hashmap.LoadInPlace(m, k, read)) }),
		f.onPresent("StoreInPlace", func(k uint64) { must(hashmap.StoreInPlace(m, k, len(f.value), fill)) }),
	}
}

func (f *fixture[K, V]) orderedOperations(c ordered[K, V]) []operation {
	var popped []K
	pop := func(K) {
		k, _, ok, err := c.PopMin()
		expect(ok, err)
		popped = append(popped, k)
	}
	putBack := func(K) {
		f.store(popped[len(popped)-1])
		popped = popped[:len(popped)-1]
	}
	return []operation{
		f.walk("ReverseRange", c.ReverseRange),
		f.firstTen("RangeFromTen", c.RangeFrom),
		f.firstTen("ReverseRangeFromTen", c.ReverseRangeFrom),
		f.onPresent("Min", func(K) { _, _, ok, err := c.Min(); expect(ok, err) }),
		f.onPresent("Max", func(K) { _, _, ok, err := c.Max(); expect(ok, err) }),
		perKey("PopMin", &f.present, pop, putBack),
	}
}

func (f *fixture[K, V]) cacheOperations(c expiring[K, V]) []operation {
	same := func(old V, left time.Duration, _ bool) (V, time.Duration, cache.Op) { return old, left, cache.Set }
	compute := func(context.Context) (V, time.Duration, error) { return f.value, 0, nil }
	loadOrCompute := func(k K) { _, err := c.LoadOrCompute(context.Background(), k, compute); must(err) }
	return []operation{
		f.onPresent("Update", func(k K) { _, err := c.Update(k, same); must(err) }),
		f.onPresent("LoadOrComputeHit", loadOrCompute),
		f.inserting("LoadOrComputeNew", loadOrCompute),
		f.inserting("StoreExpiring", func(k K) { must(c.StoreFor(k, f.value, time.Hour)) }),
		f.onPresent("Stats", func(K) { _, err := c.Stats(); must(err) }),
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(ok bool, err error) {
	must(err)
	if !ok {
		panic("wrong result")
	}
}
