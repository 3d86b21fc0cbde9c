package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// call sends each word to a queue, and prints the replies as they come.
func call(s *segment.Segment, to string, words []string) error {
	ctx := context.Background()
	requests, err := queue.Open[request](s, to)
	if err != nil {
		return err
	}
	replyTo := "replies " + rand.Text()
	replies, err := queue.Open[reply](s, replyTo, queue.WithAutoRemove())
	if err != nil {
		return err
	}
	defer replies.Close()

	unanswered := map[int]string{}
	for id, word := range words {
		unanswered[id] = word
		if err := requests.Push(ctx, request{id, word, replyTo}); err != nil {
			return err
		}
	}
	for len(unanswered) > 0 {
		r, err := replies.Pop(ctx)
		if err != nil {
			return err
		}
		if word, ok := unanswered[r.ID]; ok { // a worker's death can repeat a reply
			delete(unanswered, r.ID)
			fmt.Printf("%s: %s\n", word, r.Text)
		}
	}
	return nil
}
