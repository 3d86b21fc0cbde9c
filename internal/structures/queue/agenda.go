package queue

import (
	"container/heap"
	"sync"
	"time"

	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// agenda is a handle's set of things that fall due, each at a time on the wall clock. It is
// local to the process. While it is not empty a timer runs, for at most a tick at a time,
// since the wall clock may jump. Under the scheduler there is no timer, and the test calls attend.
type agenda[K comparable] struct {
	// attend runs in the background, and removes what is due.
	attend func() error

	mu       sync.Mutex
	items    earliestFirst[K]
	byKey    map[K]*agendaItem[K]
	timer    *time.Timer
	firesAt  shm.Instant // zero unless the timer is running
	isClosed bool
}

type agendaItem[K comparable] struct {
	key   K
	due   shm.Instant
	index int // in the heap
}

// earliestFirst is a binary heap whose items know their places.
type earliestFirst[K comparable] []*agendaItem[K]

func (h *earliestFirst[K]) Len() int           { return len(*h) }
func (h *earliestFirst[K]) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *earliestFirst[K]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *earliestFirst[K]) Push(item any) { *h = append(*h, item.(*agendaItem[K])) }

// Pop returns nothing: callers have the item beforehand.
func (h *earliestFirst[K]) Pop() any {
	last := len(*h) - 1
	(*h)[last] = nil
	*h = (*h)[:last]
	return nil
}

// add makes key fall due no later than at this time.
func (a *agenda[K]) add(key K, due shm.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.isClosed {
		return
	}
	if item := a.byKey[key]; item != nil {
		a.move(item, min(item.due, due))
		return
	}
	if a.byKey == nil {
		a.byKey = map[K]*agendaItem[K]{}
	}
	item := &agendaItem[K]{key, due, len(a.items)}
	a.byKey[key] = item
	heap.Push(&a.items, item)
	a.fireBy(due)
}

// reschedule makes key fall due at this time, and reports false if it is not there.
func (a *agenda[K]) reschedule(key K, due shm.Instant) bool {
	return a.withItem(key, func(item *agendaItem[K]) { a.move(item, due) })
}

// remove reports whether key was there.
func (a *agenda[K]) remove(key K) bool { return a.withItem(key, a.drop) }

func (a *agenda[K]) withItem(key K, f func(*agendaItem[K])) (found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	item := a.byKey[key]
	if item != nil {
		f(item)
	}
	return item != nil
}

func (a *agenda[K]) move(item *agendaItem[K], due shm.Instant) {
	item.due = due
	heap.Fix(&a.items, item.index)
	a.fireBy(due)
}

func (a *agenda[K]) drop(item *agendaItem[K]) {
	heap.Remove(&a.items, item.index)
	delete(a.byKey, item.key)
}

// takeDue removes the earliest key, if it is due at this time.
func (a *agenda[K]) takeDue(now shm.Instant) (key K, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.items) == 0 || a.items[0].due > now {
		return key, false
	}
	key = a.items[0].key
	a.drop(a.items[0])
	return key, true
}

// eachDue removes each key that is due, and then shows it to f.
func (a *agenda[K]) eachDue(f func(K)) {
	now := shm.Now()
	for key, found := a.takeDue(now); found; key, found = a.takeDue(now) {
		f(key)
	}
}

// close forgets everything, for good.
func (a *agenda[K]) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.items, a.byKey, a.isClosed = nil, nil, true
	if a.timer != nil {
		a.timer.Stop()
	}
}

// fireBy makes the timer fire no later than at this time. The caller holds mu.
func (a *agenda[K]) fireBy(due shm.Instant) {
	if shm.Simulated || a.firesAt != 0 && a.firesAt <= due {
		return
	}
	now := shm.Now()
	wait := min(due.Sub(now), isync.UntilTick())
	a.firesAt = now.Add(wait)
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.fire)
		return
	}
	a.timer.Reset(wait)
}

func (a *agenda[K]) fire() {
	var notBefore shm.Instant
	if a.isDue() && a.attend() != nil { // the calls that meet the same error report it
		notBefore = shm.Now().Add(isync.MaxSleep)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.firesAt = 0
	if len(a.items) > 0 {
		a.fireBy(max(a.items[0].due, notBefore))
	}
}

func (a *agenda[K]) isDue() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.items) > 0 && a.items[0].due <= shm.Now()
}
