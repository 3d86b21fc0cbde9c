package sync_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

func ExampleMutex() {
	type accounts struct {
		Mutex             sync.Mutex
		Checking, Savings int // they add up to 100
	}
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()

	// Another attachment leaves in the middle of a transfer, as if it were killed.
	other, err := s.Reopen()
	check(err)
	p, err := offptr.Named(other, "accounts", func(a *accounts) error {
		a.Checking = 100
		return nil
	})
	check(err)
	_, err = p.Deref(other).Mutex.Lock(context.Background(), other)
	check(err)
	p.Deref(other).Checking -= 30
	check(other.Close())

	a := p.Deref(s)
	ownerDied, err := a.Mutex.Lock(context.Background(), s)
	check(err)
	if ownerDied {
		a.Savings = 100 - a.Checking
	}
	fmt.Println(ownerDied, a.Checking, a.Savings)
	check(a.Mutex.Unlock(s))
	// Output: true 70 30
}

func ExampleMutex_TryLock() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	p, err := offptr.Named[sync.Mutex](s, "cleaner", nil)
	check(err)
	cleaner := p.Deref(s)

	// Of all the processes that try, one gets the job. If it dies, the next to try does.
	for range 2 {
		locked, ownerDied, err := cleaner.TryLock(s)
		check(err)
		fmt.Println(locked, ownerDied)
	}
	check(cleaner.Unlock(s))
	// Output:
	// true false
	// false false
}

func ExampleSemaphore() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	gpus, err := sync.OpenSemaphore(s, "gpus", 2) // in each process
	check(err)
	defer gpus.Close()

	first, err := gpus.Acquire(context.Background())
	check(err)
	for range 2 {
		permit, err := gpus.TryAcquire()
		check(err)
		fmt.Println(permit != nil)
	}
	check(first.Release()) // as a death would
	// Output:
	// true
	// false
}

func ExampleEvent() {
	type gate struct {
		Changed sync.Event
		Open    atomic.Bool
	}
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	p, err := offptr.Named[gate](s, "gate", nil)
	check(err)
	g := p.Deref(s)

	passed := make(chan error)
	go func() { passed <- g.Changed.Wait(context.Background(), s, g.Open.Load) }() // in any process

	g.Open.Store(true)
	g.Changed.Notify(s)
	fmt.Println(<-passed)
	// Output: <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
