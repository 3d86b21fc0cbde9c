package main

// These commands work a queue with more deliveries than today's code cares to scan.

import (
	"errors"
	"strconv"

	"github.com/casement/casement/structures/queue"
)

func init() {
	var q *queue.Queue[int]
	var held []*queue.Delivery[int]
	// counted adds a command that repeats a call up to N times, and answers how often it succeeded.
	counted := func(name string, call func() error) {
		commands[name] = func(args []string) string {
			n := 0
			for n < number(args[0]) && succeeded(call(), queue.ErrFull, queue.ErrEmpty) {
				n++
			}
			return strconv.Itoa(n)
		}
	}
	oldest := func() *queue.Delivery[int] {
		d := held[0]
		held = held[1:]
		return d
	}
	command("crowd-open", func(args []string) { q = must(queue.Open[int](seg, "crowd", queue.WithLimit(number(args[0])))) })
	command("crowd-leave", func([]string) { check(errors.Join(q.Close(), seg.Close())) })
	commands["crowd-ended"] = func([]string) string { return strconv.FormatBool(!succeeded(q.TryPush(0), queue.ErrSendClosed)) }
	commands["crowd-len"] = func([]string) string { return strconv.Itoa(must(q.Len())) }
	counted("crowd-push", func() error { return q.TryPush(0) })
	counted("crowd-ack", func() error { return oldest().Ack() })
	counted("crowd-nack", func() error { return oldest().Nack() })
	counted("crowd-receive", func() error {
		d, err := q.TryReceive()
		if err == nil {
			held = append(held, d)
		}
		return err
	})
}

func init() {
	var blobs *queue.Queue[[]byte]
	churn := func() {
		for range passes {
			check(blobs.TryPush(pattern(0, 500)))
			must(blobs.TryPop())
		}
	}
	command("return-blob", func([]string) { // from a chunk that this process has retired
		blobs = must(queue.Open[[]byte](seg, "blobs"))
		check(blobs.TryPush(encodeBytes(1)))
		d := must(blobs.TryReceive())
		churn()
		check(d.Nack())
	})
	command("finish-blob", func([]string) { // and reuse all the memory that is free
		check(must(blobs.Receive(forever)).Ack())
		check(seg.Recover())
		for blobs.TryPush(pattern(0, 100)) == nil {
		}
	})
}
