// Package sync lets goroutines wait for what other processes do, and lends each call
// the state that it needs. The containers and the public package sync are both built on it.
//
//	eventcount.go  the shared word on which waiters sleep
//	waiter.go      how one call waits, with the argument and a diagram of its states
//	yield.go       yielding the thread or the core, and yieldBackoff.go not doing so on a busy machine
//	waitqueue.go   a handle's waiters, and line.go how all on one eventcount share a leader
//	park.go        how a leader sleeps, and watch.go how many leaders share a thread
//	inprocess.go   how a waiter yields and sleeps if the segment is in this process's memory
//	pool.go        per-call contexts
//	mutex.go       the public Mutex, and event.go the public Event
//	contender.go   waiting for a mutex or a semaphore without starving
package sync
