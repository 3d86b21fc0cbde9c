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

const (
	goroutines = 8
	deadline   = 500 * time.Millisecond
	attempts   = 3
)

// serve runs a pool until one of its goroutines fails.
func serve(s *segment.Segment) error {
	opts := []queue.Option{queue.WithAckDeadline(deadline), queue.WithDeadLetter("failed", attempts)}
	failed, err1 := queue.Open[request](s, "failed")
	urgent, err2 := queue.Open[request](s, "urgent", opts...)
	requests, err3 := queue.Open[request](s, "requests", opts...)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	errs := make(chan error, goroutines)
	for range goroutines {
		go func() { errs <- work(s, failed, urgent, requests) }()
	}
	return <-errs
}

// work answers requests. Those in the first queue are dead letters, and get an apology.
func work(s *segment.Segment, queues ...*queue.Queue[request]) error {
	for {
		from, d, err := queue.ReceiveAny(context.Background(), queues...)
		if err != nil {
			return err
		}
		if from == 0 {
			err = answer(s, d, "failed too often")
		} else {
			err = handle(s, d)
		}
		if err != nil && !errors.Is(err, queue.ErrExpired) { // an expired request is another's by now
			return err
		}
	}
}

func handle(s *segment.Segment, d *queue.Delivery[request]) error {
	word, isFirst := d.Value().Word, d.Attempts() == 1
	switch {
	case word == "poison":
		os.Exit(2) // with nothing closed, as in a crash
	case word == "hang" && isFirst:
		time.Sleep(time.Minute)
	case word == "busy" && isFirst:
		return d.NackAfter(100 * time.Millisecond)
	}
	return answer(s, d, strings.ToUpper(word))
}

// answer replies before it acks, so a death in between repeats the reply, and cannot lose it.
func answer(s *segment.Segment, d *queue.Delivery[request], text string) error {
	replies, err := queue.Lookup[reply](s, d.Value().ReplyTo)
	if err == nil {
		err = errors.Join(replies.TryPush(reply{d.Value().ID, text}), replies.Close())
	}
	clientHasGone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, queue.ErrSendClosed)
	if err != nil && !clientHasGone {
		return d.NackAfter(time.Second) // the segment may have room by then
	}
	return d.Ack()
}
