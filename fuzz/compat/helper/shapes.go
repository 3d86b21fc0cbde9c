package main

// Segments of particular shapes. The old side makes each, and the new side has a command that judges it.

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
)

func init() {
	command("fill", func(args []string) { fill(args[0], number(args[1])) }) // WITH SIZE
	command("drain", func([]string) { drain() })
	command("scatter", func([]string) { scatter() })
	command("gather", func([]string) { gather() })
	command("point", func([]string) { *selfPointer() = uintptr(unsafe.Pointer(selfPointer())) })
	command("follow", func([]string) {
		require(seg.Symmetric() && *selfPointer() == uintptr(unsafe.Pointer(selfPointer())), "the address has changed")
	})
	command("fail-jobs", func([]string) { failJobs() })
	command("try-jobs", func([]string) { tryJobs() })
	command("finish-jobs", func([]string) { finishJobs() })
	command("overfill-cache", func([]string) { overfillCache() })
	commands["cache-stats"] = func([]string) string {
		s := must(openSmallCache().Stats())
		require(s.Bytes <= smallCache, "the cache is over its bound: %+v", s)
		return fmt.Sprint(s.Entries, s.Hits, s.Misses, s.Evictions)
	}
	command("store-keys", func(args []string) { storeKeys(number(args[0]), number(args[1])) }) // FROM TO
	command("load-keys", func(args []string) { loadKeys(number(args[0])) })
	command("small", func([]string) { small() })
}

// fill makes some objects, and then adds things of one sort and about one size until the segment is full.
func fill(with string, size int) {
	const others = 300 // whose guards are larger in format 2
	for i := range others {
		q := must(queue.Open[int](seg, strconv.Itoa(i)))
		check(errors.Join(q.TryPush(i), q.Close()))
	}
	var add func(i int, b []byte) error
	switch with {
	case "blocks":
		add = func(_ int, b []byte) error {
			_, err := offptr.MakeSlice[byte](seg, len(b))
			return err
		}
	case "messages":
		q := must(queue.Open[[]byte](seg, with))
		add = func(_ int, b []byte) error { return q.TryPush(b) }
	case "keys":
		add = must(hashmap.Open[int, []byte](seg, with)).Store
	case "ranks":
		add = must(skiplist.Open[int, []byte](seg, with)).Store
	case "posts": // which push older ones out
		t := must(topic.Open[[]byte](seg, with, topic.WithRetention(1<<30)))
		add = forTwiceTheCeiling(size, func(_ int, b []byte) error { return t.Publish(b) })
	case "pages": // likewise
		c := must(cache.Open[int, []byte](seg, with, 1<<30))
		add = forTwiceTheCeiling(size, func(i int, b []byte) error { return c.Store(i, b, 0) })
	}
	for i := 0; succeeded(add(i, pattern(uint64(i), size+i%16)), segment.ErrNoSpace); {
		i++
	}
	for size := 16 << 10; size > 0; size /= 2 { // and take what is left
		for _, err := offptr.MakeSlice[byte](seg, size); succeeded(err, segment.ErrNoSpace); {
			_, err = offptr.MakeSlice[byte](seg, size)
		}
	}
}

func forTwiceTheCeiling(size int, add func(int, []byte) error) func(int, []byte) error {
	last := 2 * int(must(seg.Stats()).Size) / size
	return func(i int, b []byte) error {
		if i > last {
			return segment.ErrNoSpace
		}
		return add(i, b)
	}
}

// drain shows that a full segment can still be emptied.
func drain() {
	require(object.Of(seg).Segment.Heap.ReserveIsAmple(), "the upgrade has used up the reserve")
	q := must(queue.Lookup[int](seg, "0"))
	check(must(q.TryReceive()).Ack())
}

type scattered [8]offptr.Slice[byte]

// scatter leaves a few blocks and keys among many megabytes that have gone back to the system.
func scatter() {
	kept := must(offptr.Named[scattered](seg, "scattered", nil)).Deref(seg)
	m := must(hashmap.Open[int, []byte](seg, "among"))
	var gaps []offptr.Slice[byte]
	for i := range kept {
		gaps = append(gaps, must(offptr.MakeSlice[byte](seg, 4<<20)))
		kept[i] = must(offptr.MakeSlice[byte](seg, 20<<(2*i)))
		copy(kept[i].Deref(seg), pattern(uint64(i), 20<<(2*i)))
		check(m.Store(i, pattern(uint64(i), 20_000)))
	}
	for _, gap := range gaps {
		check(offptr.FreeSlice(seg, gap))
	}
	check(seg.Trim())
}

func gather() {
	for i, block := range must(offptr.Lookup[scattered](seg, "scattered")).Deref(seg) {
		require(bytes.Equal(block.Deref(seg), pattern(uint64(i), 20<<(2*i))), "block %d has changed", i)
		check(offptr.FreeSlice(seg, block))
	}
}

// selfPointer returns a word that is to hold its own address.
func selfPointer() *uintptr { return must(offptr.Named[uintptr](seg, "self", nil)).Deref(seg) }

const jobAttempts = 3

func openJobs() *queue.Queue[string] {
	return must(queue.Open[string](seg, "jobs", queue.WithLimit(5), queue.WithDeadLetter("dead", jobAttempts)))
}

// failJobs is followed by a kill, then tryJobs, and another kill.
func failJobs() {
	q := openJobs()
	must(q.PushBatch(forever, []string{"delayed", "failed twice", "on trial", "held", "new"}))
	check(must(q.TryReceive()).NackAfter(time.Hour))
	check(must(q.TryReceive()).Nack())
	failed := must(q.TryReceive())
	must(q.TryReceive())
	must(q.TryReceive())
	check(failed.Nack())
}

func tryJobs() {
	q := openJobs()
	must(q.TryReceive())
	must(q.TryReceive())
}

// finishJobs fails each job until it is a dead letter, which shows how often it had failed.
func finishJobs() {
	q := openJobs()
	require(errors.Is(q.TryPush("too many"), queue.ErrFull), "the limit does not hold")
	first, left := map[string]int{}, map[string]int{}
	for deadline := time.Now().Add(10 * time.Second); must(q.Len()) > 1 && time.Now().Before(deadline); {
		if d, err := q.TryReceive(); succeeded(err, queue.ErrEmpty) {
			if left[d.Value()]++; left[d.Value()] == 1 {
				first[d.Value()] = d.Attempts()
			}
			check(d.Nack())
		}
	}
	same(first, map[string]int{"failed twice": 4, "on trial": 3, "held": 2, "new": 1})
	same(left, map[string]int{"failed twice": 1, "on trial": 2, "held": 3, "new": 3})
}

const smallCache = 1 << 20

func openSmallCache() *cache.Cache[int, []byte] {
	return must(cache.Open[int, []byte](seg, "small", smallCache))
}

func overfillCache() {
	c := openSmallCache()
	for i := range 20_000 {
		check(c.Store(i, pattern(uint64(i), 100), time.Duration(i%2)*time.Hour))
		_, _, err := c.Load(i / 2)
		check(err)
	}
}

func storeKeys(from, to int) {
	m := must(hashmap.Open[int, int](seg, "keys"))
	for key := from; key < to; key++ {
		check(m.Store(key, -key))
	}
}

func loadKeys(n int) {
	m := must(hashmap.Lookup[int, int](seg, "keys"))
	same(must(m.Len()), n)
	for key := range n {
		v, found, err := m.Load(key)
		require(found && v == -key, "key %d is missing or has changed: %v", key, err)
	}
}

// small makes the sample for the scheduler, whose slabs differ. So each block that must keep its offset is a run.
func small() {
	const run = 9000
	root := must(offptr.Named[struct {
		Block offptr.Slice[byte]
		_     [run]byte
	}](seg, "root", nil)).Deref(seg)
	gap := must(offptr.MakeSlice[byte](seg, 3*run))
	root.Block = must(offptr.MakeSlice[byte](seg, run))
	copy(root.Block.Deref(seg), "loose")

	q := must(queue.Open[string](seg, "queue"))
	must(q.PushBatch(forever, []string{"held", "waiting"}))
	must(q.TryReceive())
	check(must(list.Open[int, string](seg, "list")).Store(1, "one"))
	check(errors.Join(offptr.FreeSlice(seg, gap), seg.Trim()))
}
