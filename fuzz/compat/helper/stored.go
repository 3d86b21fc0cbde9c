package main

// The old side stores samples of many types, and the new side must find them.

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/sync"
)

type (
	padded struct {
		A uint8
		B int64
		C bool
	}
	compound struct {
		padded
		Name string
		When time.Time
		Pair [2]float32
	}
	nested struct {
		Key   compound
		Parts []padded
		Texts [2]string
		Raw   []byte
		Ptr   offptr.Ptr[padded]
		Slice offptr.Slice[uint16]
	}
	inPlace struct {
		Mutex sync.Mutex
		Event sync.Event
		Flag  atomic.Bool
		Count atomic.Int32
		Link  offptr.Atomic[inPlace]
		Slice offptr.Slice[uint16]
	}
)

// sample stores an object, or verifies and removes it.
type sample struct{ store, verify func(name string) }

func samples() []sample {
	when := time.Unix(1e9, 7).UTC()
	key := compound{padded{1, -2, true}, "é\xff", when, [2]float32{0.5, -1}}
	return slices.Concat(
		ordered[int8](math.MinInt8, -1, 0, 7),
		ordered[int16](math.MinInt16, 0, 256),
		ordered[int32](-1<<20, 0, 1),
		ordered(math.MinInt, -1, 0, math.MaxInt),
		ordered[uint8](0, 128, 255),
		ordered[uint32](0, 255, 256, math.MaxUint32),
		ordered[uint64](0, 1<<63, math.MaxUint64),
		ordered[uintptr](0, 1),
		ordered[float32](-2, 0, 1e-30),
		ordered(math.Inf(-1), -1.5, 0, 1e-300, math.Inf(1)),
		ordered("", "a", "a\x00", "eight bytes and more", "eight bytes and most", strings.Repeat("long", 5000), "é"),
		hashed(false, true),
		hashed(1+2i, -3i),
		hashed(struct{}{}),
		sorted([3]byte{}, [3]byte{1, 2, 3}),
		hashed(padded{}, key.padded),
		sorted(time.Time{}, when),
		hashed(compound{}, key),
		elements([]byte(nil), []byte{0}, pattern(1, 300_000)),
		elements([]int32(nil), []int32{1, -2}),
		elements([5000]byte(pattern(2, 5000))),
		elements(nested{}, nested{Key: key, Parts: []padded{{}, key.padded}, Texts: [2]string{"", "b"}, Raw: []byte{0, 1}}),
		[]sample{{storeInPlace, verifyInPlace}},
	)
}

func init() {
	each := func(do func(s sample, name string)) {
		for i, s := range samples() {
			do(s, strings.Repeat("n", 1+i*7/2)) // names of many lengths
		}
	}
	command("store", func([]string) { each(func(s sample, name string) { s.store(name) }) })
	command("verify", func([]string) { each(func(s sample, name string) { s.verify(name) }) })
}

func same[T any](got, want T) {
	require(reflect.DeepEqual(got, want), "a %T is %.100v, not %.100v", want, got, want)
}

// elements stores values as messages. The first is left unacknowledged.
func elements[T any](values ...T) []sample {
	store := func(name string) {
		q := must(queue.Open[T](seg, name))
		must(q.PushBatch(forever, values))
		must(q.TryReceive())
		check(errors.Join(q.CloseSend(), q.Close()))
	}
	verify := func(name string) {
		_, err := queue.Open[struct{ Other T }](seg, name)
		require(errors.Is(err, segment.ErrTypeMismatch), "opening with another type gave %v", err)
		q := must(queue.Open[T](seg, name))
		require(errors.Is(q.TryPush(values[0]), queue.ErrSendClosed), "CloseSend was forgotten")
		var got []T
		for v, err := range q.All(forever) {
			got = append(got, must(v, err))
		}
		same(got, values)
		check(errors.Join(q.Close(), queue.Remove(seg, name)))
	}
	return []sample{{store, verify}}
}

// hashed stores values as messages, and as the keys and values of a map.
func hashed[K comparable](keys ...K) []sample {
	open := func(name string) keyed[K, K, hashmap.Op] { return must(hashmap.Open[K, K](seg, name)) }
	return append(elements(keys...), keyedSample(keys, open, hashmap.Remove, false))
}

// sorted is hashed, and a skip list too. The keys must rise.
func sorted[K comparable](keys ...K) []sample {
	open := func(name string) keyed[K, K, skiplist.Op] { return must(skiplist.Open[K, K](seg, name)) }
	return append(hashed(keys...), keyedSample(keys, open, skiplist.Remove, true))
}

// ordered is sorted, and a list too. The keys must rise.
func ordered[K cmp.Ordered](keys ...K) []sample {
	open := func(name string) keyed[K, K, list.Op] { return must(list.Open[K, K](seg, name)) }
	return append(sorted(keys...), keyedSample(keys, open, list.Remove, true))
}

func keyedSample[K comparable, Op any](keys []K, open func(string) keyed[K, K, Op], remove func(*segment.Segment, string) error, rising bool) sample {
	store := func(name string) {
		k := open(name)
		for _, key := range slices.Backward(keys) {
			check(k.Store(key, key))
		}
		check(k.Close())
	}
	verify := func(name string) {
		k := open(name)
		var ranged []K
		check(k.Range(func(key, _ K) bool {
			ranged = append(ranged, key)
			return true
		}))
		same(len(ranged), len(keys))
		if rising {
			same(ranged, keys)
		}
		for _, key := range keys {
			v, found, err := k.Load(key)
			require(found && err == nil, "the %T key %.100v is missing: %v", key, key, err)
			same(v, key)
		}
		check(errors.Join(k.Close(), remove(seg, name)))
	}
	return sample{store, verify}
}

func storeInPlace(name string) {
	p := must(offptr.Named[inPlace](seg, name, nil))
	v := p.Deref(seg)
	v.Flag.Store(true)
	v.Count.Store(-1)
	v.Link.StoreMarked(p, true)
	v.Slice = must(offptr.MakeSlice[uint16](seg, 3))
	copy(v.Slice.Deref(seg), []uint16{1, 2, 3})
	must(v.Mutex.Lock(forever, seg))
}

func verifyInPlace(name string) {
	p := must(offptr.Lookup[inPlace](seg, name))
	v := p.Deref(seg)
	link, marked := v.Link.LoadMarked()
	same([]any{v.Flag.Load(), v.Count.Load(), link, marked, v.Slice.Deref(seg)}, []any{true, int32(-1), p, true, []uint16{1, 2, 3}})
	require(must(v.Mutex.Lock(forever, seg)), "the death of the mutex's owner was not reported")
	check(errors.Join(offptr.FreeSlice(seg, v.Slice), offptr.RemoveNamed(seg, name)))
}
