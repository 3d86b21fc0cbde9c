package topic_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

// The publisher and each subscriber could be different programs.
func Example() {
	s, err := segment.InMemory(1 << 20)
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
	s, err := segment.InMemory(1 << 20)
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

func ExampleSubscription_CommitIn() {
	ctx := context.Background()
	s, err := segment.InMemory(16 << 20)
	check(err)
	defer s.Close()
	prices, err := topic.Open[int](s, "prices")
	check(err)
	doubled, err := topic.Open[int](s, "doubled")
	check(err)
	check(errors.Join(prices.Publish(10), prices.Publish(20)))

	for range 2 { // each pass is a process that is killed after one message
		sub, err := prices.Resume("doubler", topic.Oldest)
		check(err)
		price, _, err := sub.Next(ctx)
		check(err)
		check(txn.Do(ctx, s, func(tx *txn.Tx) error {
			return errors.Join(sub.CommitIn(tx), doubled.In(tx).Publish(2*price))
		}))
		fmt.Println(price)
		check(sub.Close())
	}
	fmt.Println(doubled.Len())
	// Output:
	// 10
	// 20
	// 2 <nil>
}
