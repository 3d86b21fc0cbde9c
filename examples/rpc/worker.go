package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

type delivery = *queue.Delivery[request]

// serve runs a pool on each queue, until one of them fails.
func serve(s *segment.Segment) error {
	errs := make(chan error, 3)
	pool := func(name string, answer func(context.Context, delivery) (string, error), opts ...queue.Option) {
		q, err := queue.Open[request](s, name, opts...)
		if err == nil {
			err = q.Consume(context.Background(), 8, func(ctx context.Context, d delivery) error {
				text, err := answer(ctx, d)
				if err != nil {
					return err
				}
				return send(s, d.Value(), text)
			})
		}
		errs <- err
	}
	for _, name := range []string{"urgent", "requests"} {
		go pool(name, capitalize, queue.WithAckDeadline(500*time.Millisecond), queue.WithDeadLetter("failed", 3))
	}
	go pool("failed", func(_ context.Context, d delivery) (string, error) { return "failed: " + d.LastError(), nil })
	return <-errs
}

func capitalize(ctx context.Context, d delivery) (string, error) {
	switch word, isFirst := d.Value().Word, d.Attempts() == 1; {
	case word == "poison":
		os.Exit(2) // with nothing closed, as in a crash
	case word == "hang" && isFirst:
		<-ctx.Done()
		return "", ctx.Err()
	case word == "busy" && isFirst:
		return "", errors.New("busy")
	}
	return strings.ToUpper(d.Value().Word), nil
}

// send replies before Consume acks, so a death in between repeats the reply, and cannot lose it.
func send(s *segment.Segment, r request, text string) error {
	replies, err := queue.Lookup[reply](s, r.ReplyTo)
	if err == nil {
		err = errors.Join(replies.TryPush(reply{r.ID, text}), replies.Close())
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, queue.ErrSendClosed) {
		return nil // the client has gone
	}
	return err
}
