// Package sync lets goroutines wait for what other processes do, and lends each call
// the state that it needs. The containers and the public package sync are both built on it.
//
//	eventcount.go  the shared word on which waiters sleep
//	waiter.go      how one call waits, with the argument and a diagram of its states
//	yield.go       yielding the thread or the core
//	backoff.go     suspending yields on a busy machine
//	waitqueue.go   a handle's waiters
//	line.go        how all of an attachment's waiters on one eventcount share a leader
//	park.go        how a leader sleeps
//	watch.go       how many leaders share a thread
//	inprocess.go   what stands in for futexes if the segment is in this process's memory
//	contender.go   waiting for a mutex or a semaphore without starving
//
//	pool.go        the pool of per-call contexts
//	lending.go     who has one context
//	shortage.go    how a call waits when the pool has no context for it
//	gated.go       a process-local lock that a backup can stop, as it stops a pool
//
//	local.go       an attachment's state for the calls that use no named object
//	mutex.go       the public Mutex
//	event.go       the public Event
package sync
