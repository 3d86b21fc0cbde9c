// Package mailer is a small program's worker. Its tests, which docs/testing.md explains, run on any
// laptop, stand in for deaths, and skip hours of waiting.
package mailer

import (
	"context"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// Outbox opens the queue of addresses that are owed a mail.
func Outbox(s *segment.Segment) (*queue.Queue[string], error) {
	return queue.Open[string](s, "outbox", queue.WithDeadLetter("undeliverable", 3),
		queue.WithBackoff(func(int) time.Duration { return time.Hour }))
}

// Run sends mail until ctx ends, or the segment is closed. It tries an address three times, an hour apart.
func Run(ctx context.Context, s *segment.Segment, send func(address string) error) error {
	outbox, err := Outbox(s)
	if err != nil {
		return err
	}
	defer outbox.Close()
	return outbox.Consume(ctx, 4, func(_ context.Context, d *queue.Delivery[string]) error { return send(d.Value()) })
}
