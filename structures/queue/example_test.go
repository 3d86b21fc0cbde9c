package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// The producer and the consumer could be different programs.
func Example() {
	type job struct {
		Path  string
		Width int
	}
	ctx := context.Background()
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	jobs, err := queue.Open[job](s, "jobs")
	check(err)
	defer jobs.Close()

	check(jobs.Push(ctx, job{"cat.png", 640}))
	check(jobs.Push(ctx, job{"dog.png", 800}))
	check(jobs.CloseSend())

	for j, err := range jobs.All(ctx) {
		check(err)
		fmt.Println(j.Path, j.Width)
	}
	// Output:
	// cat.png 640
	// dog.png 800
}

// A message stays in the queue until it is acknowledged.
func ExampleQueue_Receive() {
	ctx := context.Background()
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	jobs, err := queue.Open[string](s, "jobs")
	check(err)
	defer jobs.Close()
	check(jobs.Push(ctx, "resize"))

	d, err := jobs.Receive(ctx)
	check(err)
	check(d.Nack()) // the receiver's death does the same

	d, err = jobs.Receive(ctx)
	check(err)
	fmt.Println(d.Value(), "attempt", d.Attempts())
	check(d.Ack())
	// Output: resize attempt 2
}

func ExampleWithLimit() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	q, err := queue.Open[int](s, "numbers", queue.WithLimit(1))
	check(err)
	defer q.Close()

	fmt.Println(q.TryPush(1))
	fmt.Println(q.TryPush(2))
	// Output:
	// <nil>
	// queue is full
}

func ExampleQueue_PopBatch() {
	ctx := context.Background()
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	q, err := queue.Open[int](s, "numbers")
	check(err)
	defer q.Close()

	_, err = q.PushBatch(ctx, []int{1, 2, 3})
	check(err)
	batch := make([]int, 64)
	n, err := q.PopBatch(ctx, batch)
	check(err)
	fmt.Println(batch[:n])
	// Output: [1 2 3]
}

func ExamplePushInPlace() {
	ctx := context.Background()
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	frames, err := queue.Open[[]byte](s, "frames")
	check(err)
	defer frames.Close()

	check(queue.PushInPlace(ctx, frames, 4, func(frame []byte) error {
		frame[0] = 255
		return nil
	}))
	check(queue.PopInPlace(ctx, frames, func(frame []byte) error {
		fmt.Printf("%v\n", frame)
		return nil
	}))
	// Output: [255 0 0 0]
}

// With Lookup, a mistyped name is an error, and not a wait on a new queue.
func ExampleLookup() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	_, err = queue.Lookup[string](s, "jbos")
	fmt.Println(errors.Is(err, fs.ErrNotExist))
	// Output: true
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
