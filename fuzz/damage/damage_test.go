//go:build !sim

package damage_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/object"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

var flips = flag.Int("flips", 0, "how many damaged segments TestDamageSweep tries (default: a few seconds' worth)")

// briefly is long enough for a wait to reach the kernel.
const briefly = 100 * time.Microsecond

// endure attaches to the file and uses it. Any call may fail, and any data may come back.
func endure(f *os.File, uses ...func(objects)) error {
	defer f.Close()
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	err := env.Go(func() (err error) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if failure := recover(); failure != nil {
				err = fmt.Errorf("panic: %v\n%s", failure, debug.Stack())
			}
		}()
		s, err := segment.FromFile(f, segment.WithLogger(slog.New(slog.DiscardHandler)))
		if err == nil {
			defer s.Close()
			o, _ := openObjects(s)
			for _, use := range uses {
				use(o)
				tick(s)
			}
		}
		return nil
	})()
	if n := allocated() - before; err == nil && n > hugeBytes {
		return fmt.Errorf("it allocated %d bytes", n)
	}
	return err
}

// tick does what two ticks would, for which a case is too brief. The second meets what damage has cut short in the first.
func tick(s *segment.Segment) {
	for range 2 {
		_ = object.Of(s).Maintenance.Tick()
	}
}

func inspectAll(o objects) {
	_ = o.s.Check()
	_, _ = o.s.Stats()
	_, _ = o.s.QuickStats()
	_ = o.s.Recover()
}

// spoil does the damage under open handles that have found their places, and so take their fast paths.
func spoil(damage []flip) func(objects) {
	return func(o objects) {
		env.Check(errors.Join(o.ticks.TryPush(1), o.jobs.TryPush(env.Record{}), env.Err(o.ticks.TryPop())))
		for range 4 {
			env.Check(env.Must(o.jobs.TryReceive()).Ack())
		}
		for _, d := range damage {
			(*atomic.Uint64)(unsafe.Add(o.s.Base(), d.At)).Store(d.Value)
		}
	}
}

// endless is far more than the specimen holds.
const endless = 1 << 18

func drain[T any](q *queue.Queue[T]) {
	if q == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	_, _ = q.Pop(ctx)
	_, _ = q.PopBatch(ctx, make([]T, 2))
	_, _ = q.Len()
	for n := 0; ; n++ {
		env.Require(n < endless, "a queue never ends")
		d, err := q.TryReceive()
		if err == nil && n%2 == 0 {
			_ = d.Nack()
		} else if err == nil {
			_ = d.Ack()
		}
		_, err = q.TryPop()
		if err != nil {
			return
		}
	}
}

// failSome moves messages to the delayed map, and on to a dead-letter queue.
func failSome(s *segment.Segment) {
	q, err := queue.Lookup[string](s, "texts", queue.WithDeadLetter("dead texts", 2))
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	_ = q.PushAfter(ctx, "soon", 1)
	for range 6 {
		if d, err := q.TryReceive(); err == nil {
			_ = d.Fail(errors.New(d.LastError() + "!"))
		}
	}
	_, _ = q.Close(), queue.Remove(s, "dead texts")
}

func follow(subscription *topic.Subscription[string], err error) {
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	if err != nil {
		return
	}
	for n := 0; err == nil; n++ {
		env.Require(n < endless, "a topic never ends")
		_, _, err = subscription.TryNext()
	}
	_, _, _ = subscription.Next(ctx)
	_ = subscription.Close()
}

func browse[K comparable, V any, Op ~int](keyed env.Keyed[K, V, Op], absent K) {
	_, _ = keyed.Len()
	_, _, _ = keyed.Load(absent)
	n := 0
	_ = keyed.Range(func(k K, _ V) bool {
		n++
		env.Require(n < endless, "a range never ends")
		_, _, _ = keyed.Load(k)
		return true
	})
}

func readAll(o objects) {
	drain(o.ticks)
	drain(o.jobs)
	drain(o.texts)
	if o.news != nil {
		follow(o.news.Subscribe(topic.Oldest))
		follow(o.news.Resume("killed", topic.Latest))
		_ = o.news.Forget("gone")
	}
	drain(o.trees)
	if o.list != nil {
		browse(o.list, "z")
	}
	if o.ranks != nil {
		browse(o.ranks, rankOf(100))
		_, _, _, _ = o.ranks.Min()
		_, _ = o.ranks.Rank(rankOf(20))
		n := 0
		_ = o.ranks.ReverseRange(func(rank, string) bool {
			n++
			env.Require(n < endless, "a range never ends")
			return true
		})
	}
	readCache(o.cache)
	readLarge(o)
	if o.hash != nil {
		browse(o.hash, -1)
		for k := range 30 {
			_, _ = hashmap.LoadInPlace(o.hash, k, func(b []byte) error {
				_ = bytes.Count(b, []byte{1})
				return nil
			})
		}
	}
}

func writeAll(o objects) {
	s := o.s
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	if g := o.root.Deref(s); g != nil {
		_, _ = g.mutex.Lock(ctx, s)
		_ = g.mutex.Unlock(s)
	}
	for i := range 80 {
		if o.ticks != nil && o.jobs != nil {
			_, _ = o.ticks.TryPush(1), o.jobs.TryPush(env.NewRecord(1, 8*i))
		}
		if o.list != nil && o.hash != nil {
			_, _ = o.list.Store(strconv.Itoa(i%10), "new"), o.hash.Store(i, nil)
			_, _, _ = o.list.LoadAndDelete(strconv.Itoa(i % 7))
			_, _, _ = o.hash.LoadAndDelete(i / 4)
			_ = hashmap.StoreInPlace(o.hash, i/2, i, func([]byte) error { return nil })
		}
		if o.news != nil {
			_ = o.news.Publish(strings.Repeat("x", 2*i))
		}
		if o.ranks != nil && i%2 == 0 {
			_, _ = o.ranks.Store(rankOf(i*7%48), "new"), o.ranks.Delete(rankOf(i*5%48+1))
		}
		if o.cells != nil {
			_ = replaceCell(o.cells, i%cellRoots)
		}
	}
	if o.texts != nil {
		failSome(o.s)
		_, _ = o.texts.TryPush(strings.Repeat("x", 40_000)), o.texts.CloseSend()
	}
	takePermits(o)
	republish(o)
	writeCache(o.cache)
	writeLarge(o)
	for _, size := range []int{8, 2000, 100_000} {
		slice, _ := offptr.MakeSlice[byte](s, size)
		_ = offptr.FreeSlice(s, slice)
	}
	_ = s.Trim()
}

// republish commits some messages, each in a transaction that publishes more than the last.
func republish(o objects) {
	if o.news == nil {
		return
	}
	subscription, err := o.news.Resume("killed", topic.Oldest)
	if err != nil {
		return
	}
	defer subscription.Close()
	for size := 1; size < 1000; size *= 10 {
		_, _, _ = subscription.TryNext()
		_ = txn.Do(context.Background(), o.s, func(tx *txn.Tx) error {
			return errors.Join(subscription.CommitIn(tx), o.news.In(tx).Publish(strings.Repeat("x", size)), o.news.In(tx).Publish(""))
		})
	}
}

func takePermits(o objects) {
	if o.gpus == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	first, _ := o.gpus.TryAcquire()
	for _, n := range []int{1, 20} {
		if resized, err := sync.OpenSemaphore(o.s, "gpus", n); err == nil {
			_, _ = resized.TryAcquire()
			_, _ = resized.Acquire(ctx)
			_ = resized.Close()
		}
		_, _ = o.gpus.TryAcquire()
	}
	_ = first.Release()
}

func clearAll(o objects) {
	if o.ranks != nil {
		for range 8 {
			_, _, _, _ = o.ranks.PopMin()
		}
		_ = o.ranks.Clear()
	}
	if o.cache != nil {
		_ = o.cache.Clear()
	}
	if o.wide != nil && o.tall != nil {
		_, _ = o.wide.Clear(), o.tall.Clear()
	}
	if o.list != nil && o.hash != nil {
		_, _ = o.list.Clear(), o.hash.Clear()
	}
}

func removeAll(o objects) {
	closeAndRemove(o.s, o.ticks, queue.Remove, "ticks")
	closeAndRemove(o.s, o.jobs, queue.Remove, "jobs")
	closeAndRemove(o.s, o.trees, queue.Remove, "trees")
	closeAndRemove(o.s, o.list, list.Remove, "list")
	closeAndRemove(o.s, o.hash, hashmap.Remove, "map")
	closeAndRemove(o.s, o.ranks, skiplist.Remove, "ranks")
	closeAndRemove(o.s, o.wide, hashmap.Remove, "wide")
	closeAndRemove(o.s, o.tall, skiplist.Remove, "tall")
	closeAndRemove(o.s, o.cache, cache.Remove, "cache")
	closeAndRemove(o.s, o.news, topic.Remove, "news")
	closeAndRemove(o.s, o.cells, offptr.RemoveDomain, "cells")
	closeAndRemove(o.s, o.gpus, sync.RemoveSemaphore, "gpus")
	_ = offptr.RemoveNamed(o.s, "root")
	inspectAll(o)
}

func closeAndRemove[T any, H interface {
	*T
	Close() error
}](s *segment.Segment, handle H, remove func(*segment.Segment, string) error, name string) {
	if handle != nil {
		_ = handle.Close()
	}
	_ = remove(s, name)
}

// The damage tests would pass in vain on a specimen that does not open.
func TestUndamagedSpecimenIsSound(t *testing.T) {
	env.OK(t, endure(largeSpecimen().file(nil), func(o objects) {
		env.Require(env.Must(o.wide.Len()) > wideKeys*9/10 && env.Must(o.tall.Len()) > tallKeys*9/10, "the large specimen has lost its contents")
		writeAll(o)
		env.Check(o.s.Check())
	}))
	env.OK(t, endure(theSpecimen().file(nil), func(o objects) {
		env.Must(openObjects(o.s))
		env.Require(env.Must(o.jobs.Len()) == 8 && env.Must(o.hash.Len()) == 30, "the specimen has lost its contents")
		writeAll(o)
		readAll(o)
		env.Check(o.s.Check())
	}))
}

// try does the damage before the segment is opened, or late.
func (sp specimen) try(damage []flip, late bool, uses ...func(objects)) error {
	if late {
		return endure(sp.file(nil), append([]func(objects){spoil(damage)}, uses...)...)
	}
	return endure(sp.file(damage), uses...)
}

func TestDamageSweep(t *testing.T) {
	t.Run("small", func(t *testing.T) { sweep(t, theSpecimen(), cmp.Or(*flips, env.Scale(1500, 100))) })
	t.Run("large", func(t *testing.T) { sweep(t, largeSpecimen(), cmp.Or(*flips, env.Scale(100, 10))) })
}

func sweep(t *testing.T, sp specimen, n int) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range n {
		damage := make([]flip, 1+i%3)
		for k := range damage {
			damage[k] = sp.flip(random.Uint32(), uint8(random.Uint32()), random.Uint64())
		}
		uses := []func(objects){inspectAll, readAll, writeAll, readAll, clearAll, removeAll}
		if err := sp.try(damage, i/2%2 == 0, uses[i%2*2:]...); err != nil {
			t.Fatalf("case %d, with %v: %v", i, damage, err)
		}
	}
}

// A queue's first table has three leases. A search among none of them must end.
func TestCountOfLeasesThatIsZeroed(t *testing.T) {
	const firstLeases = 3
	sp, tried := theSpecimen(), 0
	for _, at := range sp.words {
		if sp.word(at) == firstLeases && sp.word(at-8) == firstLeases {
			env.OK(t, sp.try([]flip{{At: at, Old: firstLeases}}, false, readAll))
			tried++
		}
	}
	env.Require(tried > 0, "the specimen has no such table")
}

func fuzzDamage(f *testing.F, uses ...func(objects)) {
	for how := range uint8(12) {
		f.Add(uint32(how)*97, how*23, uint64(27), uint32(how)*131, how, uint64(how))
	}
	f.Fuzz(func(t *testing.T, where uint32, how uint8, n uint64, where2 uint32, how2 uint8, n2 uint64) {
		sp := theSpecimen()
		if n2%4 == 3 {
			sp = largeSpecimen()
		}
		damage := []flip{sp.flip(where, how, n), sp.flip(where2, how2, n2)}
		if err := sp.try(damage, how >= 128, uses...); err != nil {
			t.Fatalf("with %v: %v", damage, err)
		}
	})
}

func FuzzCheck(f *testing.F) { fuzzDamage(f, inspectAll) }
func FuzzRead(f *testing.F)  { fuzzDamage(f, readAll) }
func FuzzWrite(f *testing.F) { fuzzDamage(f, writeAll, readAll, clearAll, removeAll) }

// FuzzOpen overwrites any bytes of the header and the roots behind it, and may cut the file short.
func FuzzOpen(f *testing.F) {
	f.Add(uint16(0), []byte("CASEMENT\x02"), uint32(0))
	f.Add(uint16(128), env.Pattern(0, 256), uint32(0))
	f.Add(uint16(4096), env.Pattern(0, 256), uint32(0))
	f.Add(uint16(0), []byte{}, uint32(specimenSize-100))
	f.Fuzz(func(t *testing.T, at uint16, garbage []byte, cut uint32) {
		file := theSpecimen().file(nil)
		env.Must(file.WriteAt(garbage, int64(at)))
		env.Check(file.Truncate(specimenSize - int64(cut%(specimenSize+1))))
		env.OK(t, endure(file))
	})
}
