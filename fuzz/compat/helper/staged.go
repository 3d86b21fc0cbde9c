package main

// These commands stage the moments that a kill or a stop at random seldom meets.

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/casement/casement/internal/testing/testenv/futex"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
)

type stage struct {
	*guarded
	jobs    *queue.Queue[int] // it has room for one
	blobs   *queue.Queue[[]byte]
	hash    *hashmap.Map[int, int]
	counter counter
	job     *queue.Delivery[int]

	proceed, returned chan struct{} // for the one call that runs in the background
}

func init() {
	s := &stage{proceed: make(chan struct{}), returned: make(chan struct{})}
	command("stage", func([]string) { s.open() })
	command("hold", func([]string) { s.hold() })
	command("pass", func([]string) { s.pass() })
	command("release", func([]string) {
		close(s.proceed)
		<-s.returned
	})
	command("follow", func(args []string) { s.follow(args[0] == "killed") })
	command("unstage", func([]string) {
		check(errors.Join(s.jobs.Close(), s.blobs.Close(), s.hash.Close(), s.counter.Close()))
		check(errors.Join(queue.Remove(seg, "jobs"), queue.Remove(seg, "blobs"), hashmap.Remove(seg, "hash"),
			offptr.RemoveDomain(seg, "counter"), offptr.RemoveNamed(seg, "guarded")))
	})

	command("call", func(names []string) {
		for _, name := range names {
			s.call(name)
		}
	})
	commands["sleep-in"] = func(args []string) string {
		if _, err := futex.Sleepers(); err != nil {
			return "unsupported: " + err.Error()
		}
		s.background(func() { s.call(args[0]) })
		for must(futex.Sleepers()) == 0 {
			time.Sleep(briefly)
		}
		return ""
	}
	commands["die-at-wake"] = func([]string) string {
		if err := futex.DieAtWake(); err != nil {
			return "unsupported: " + err.Error()
		}
		return ""
	}
	command("returned", func([]string) { <-s.returned })
}

func (s *stage) open() {
	s.guarded = must(offptr.Named[guarded](seg, "guarded", nil)).Deref(seg)
	s.jobs = must(queue.Open[int](seg, "jobs", queue.WithLimit(1)))
	s.blobs = must(queue.Open[[]byte](seg, "blobs"))
	s.hash = must(hashmap.Open[int, int](seg, "hash"))
	s.counter = openCounter("counter")
}

func (s *stage) background(f func()) {
	go func() {
		defer close(s.returned)
		f()
	}()
}

func (s *stage) call(name string) {
	switch name {
	case "push":
		check(s.jobs.Push(forever, 1))
	case "pop":
		must(s.jobs.Pop(forever))
	case "receive":
		s.job = must(s.jobs.Receive(forever))
	case "ack":
		check(s.job.Ack())
	case "nack":
		check(s.job.Nack())
	case "lock":
		must(s.Mutex.Lock(forever, seg))
	case "unlock":
		check(s.Mutex.Unlock(seg))
	case "wait":
		check(s.Changed.Wait(forever, seg, func() bool { return s.First.Load() != 0 }))
	case "notify":
		s.First.Store(1)
		s.Changed.Notify(seg)
	default:
		panic("there is no call " + name)
	}
}

// passes is enough for the memory of a small segment to be used several times over.
const passes = 10_000

// hold returns when this process has the mutex and a delivery, and is in the middle of a
// read in place, a write in place, an update, and a domain's operation.
func (s *stage) hold() {
	s.call("lock")
	s.call("push")
	s.call("receive")
	s.counter.increment()
	check(s.hash.Store(0, 0))
	check(s.blobs.TryPush(encodeBytes(1)))
	holding := make(chan struct{})
	inDomain := func(g *guard) error {
		must(g.New())
		p, _ := g.Protect(0, g.Root(0))
		close(holding)
		<-s.proceed
		require(g.Deref(p).decode() == 1, "a protected node was reused")
		return nil
	}
	inUpdate := func(old int, _ bool) (int, hashmap.Op) {
		if old == 0 {
			check(s.counter.Do(inDomain))
		}
		return old + 1, hashmap.Set
	}
	inWrite := func(room []byte) error {
		must(s.hash.Update(0, inUpdate))
		copy(room, encodeBytes(2))
		return nil
	}
	inRead := func(m []byte) error {
		check(queue.PushInPlace(forever, s.blobs, len(encodeBytes(2)), inWrite))
		require(decodeBytes(m) == 1, "a message was reused while it was read")
		return nil
	}
	s.background(func() {
		check(queue.PopInPlace(forever, s.blobs, inRead))
		s.call("ack")
		s.call("unlock")
	})
	<-holding
}

// pass works past a process that holds, and can take nothing from it.
func (s *stage) pass() {
	message := pattern(0, 500)
	for n := 1; n <= passes; n++ {
		s.counter.increment()
		check(s.hash.Store(0, n))
		check(s.blobs.TryPush(message))
		require(bytes.Equal(must(s.blobs.TryPop()), message), "a message is torn")
	}
	check(seg.Recover())
	_, err := s.jobs.TryReceive()
	require(errors.Is(err, queue.ErrEmpty), "receiving the holder's delivery gave %v", err)
	err = queue.Remove(seg, "jobs")
	require(errors.Is(err, segment.ErrBusy), "removing an open queue gave %v", err)

	ctx, cancel := context.WithCancel(forever)
	defer time.AfterFunc(20*time.Millisecond, cancel).Stop() // a waiter asks about the owner before it sleeps
	_, err = s.Mutex.Lock(ctx, seg)
	require(errors.Is(err, context.Canceled), "locking the holder's mutex gave %v", err)

	for _, p := range must(seg.Stats()).Peers {
		require(p.Self || p.Unacked == 1 && len(p.Open) == 4, "Stats describes the holder as %+v", p)
	}
}

// follow finds what the holder has left. The background must bring the delivery back.
func (s *stage) follow(killed bool) {
	count := passes
	if killed {
		s.call("receive")
		require(s.job.Attempts() == 2, "the delivery is attempt %d", s.job.Attempts())
		s.call("ack")
	} else {
		count++
		require(decodeBytes(must(s.blobs.TryPop())) == 2, "the message written in place is wrong")
	}
	ownerDied := must(s.Mutex.Lock(forever, seg))
	require(ownerDied == killed, "ownerDied is %v", ownerDied)
	v, _, err := s.hash.Load(0)
	require(err == nil && v == count, "the updated value is %d, not %d: %v", v, count, err)
	require(must(s.jobs.Len()) == 0 && must(s.blobs.Len()) == 0, "messages are left")
	check(seg.Recover())
	for _, o := range must(seg.Stats()).Objects {
		require(o.Kind != "domain" || o.Len == 1, "the domain has %d nodes, so the holder's new one was not freed", o.Len)
	}
}
