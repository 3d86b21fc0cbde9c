//go:build !firstrelease

package main

// What a pool of workers uses of a queue, and the first release lacks.

import (
	"errors"
	"strconv"
	"time"

	"github.com/casement/casement/structures/queue"
)

func init() {
	command("crowd-delay", func([]string) { // of the next message, by an hour
		q := must(queue.Open[int](seg, "crowd"))
		check(must(q.TryReceive()).NackAfter(time.Hour))
		check(q.Close())
	})

	var q *queue.Queue[int]
	command("worker-open", func([]string) { q = must(queue.Open[int](seg, "crowd", queue.WithDeadLetter("dead", 1))) })
	commands["worker-receive"] = func([]string) string { // all that it can
		n := 0
		for _, err := q.TryReceive(); succeeded(err, queue.ErrEmpty); _, err = q.TryReceive() {
			n++
		}
		return strconv.Itoa(n)
	}
	command("crowd-create", func([]string) { must(queue.Open[int](seg, "crowd", queue.WithAutoRemove())) })
	command("receive-any", func([]string) { // when the other side has pushed
		_, d, err := queue.ReceiveAny(forever, must(queue.Lookup[int](seg, "dead")), q)
		check(err)
		check(d.Ack())
	})
	commands["dead-letters"] = func([]string) string {
		return strconv.Itoa(must(must(queue.Lookup[int](seg, "dead")).Len()))
	}
}

func init() {
	expired, proceed, returned := make(chan struct{}), make(chan struct{}), make(chan error)
	handle := func(d *queue.Delivery[[]byte]) error {
		for succeeded(d.Extend(), queue.ErrExpired) {
			time.Sleep(100 * briefly)
		}
		close(expired)
		<-proceed
		require(decodeBytes(d.Value()) == 1, "a message was reused while it was read")
		return nil
	}
	command("expire-in-place", func([]string) { // its handler goes on at the next command
		blobs := must(queue.Open[[]byte](seg, "blobs", queue.WithAckDeadline(briefly)))
		go func() { returned <- queue.ReceiveInPlace(forever, blobs, handle) }()
		<-expired
	})
	command("read-in-place", func([]string) {
		close(proceed)
		require(errors.Is(<-returned, queue.ErrExpired), "the delivery has not expired")
	})
}
