package topic_test

import (
	"context"
	"fmt"
	"log"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
)

// The publisher and each subscriber could be different programs.
func Example() {
	s, err := segment.Anonymous(1 << 20)
	check(err)
	defer s.Close()
	news, err := topic.Open[string](s, "news")
	check(err)
	check(news.Publish("rain"))
	check(news.Publish("sun"))

	for _, from := range []topic.Start{topic.Oldest, topic.Latest} {
		sub, err := news.Subscribe(from)
		check(err)
		item, missed, err := sub.Next(context.Background())
		check(err)
		fmt.Println(item, missed)
	}
	// Output:
	// rain 0
	// sun 0
}

// A message is done when the next is asked for, so a restart repeats the one in hand.
func ExampleTopic_Resume() {
	s, err := segment.Anonymous(1 << 20)
	check(err)
	defer s.Close()
	orders, err := topic.Open[int](s, "orders")
	check(err)
	for id := range 5 {
		check(orders.Publish(id))
	}

	for run := range 2 {
		sub, err := orders.Resume("billing", topic.Oldest)
		check(err)
		for range 3 {
			id, _, err := sub.TryNext()
			check(err)
			fmt.Println("run", run, "order", id)
		}
		check(sub.Close())
	}
	// Output:
	// run 0 order 0
	// run 0 order 1
	// run 0 order 2
	// run 1 order 2
	// run 1 order 3
	// run 1 order 4
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
