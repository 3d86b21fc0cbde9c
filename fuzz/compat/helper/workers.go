//go:build !firstrelease

package main

// What a pool of workers uses of a queue, and the first release lacks.

import (
	"time"

	"github.com/casement/casement/structures/queue"
)

func init() {
	command("crowd-delay", func([]string) { // of the next message, by an hour
		q := must(queue.Open[int](seg, "crowd"))
		check(must(q.TryReceive()).NackAfter(time.Hour))
		check(q.Close())
	})
}
