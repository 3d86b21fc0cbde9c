package txn_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// An order is counted, passed on and acknowledged in one step. So each counts once, whoever is killed.
func Example() {
	ctx := context.Background()
	s := must(segment.InMemory(1 << 20))
	defer s.Close()
	orders, invoices := must(queue.Open[int](s, "orders")), must(queue.Open[int](s, "invoices"))
	totals := must(hashmap.Open[string, int](s, "totals"))
	must(orders.PushBatch(ctx, []int{30, 12}))
	check(orders.CloseSend())

	check(orders.Consume(ctx, 4, func(ctx context.Context, d *queue.Delivery[int]) error {
		return txn.Do(ctx, s, func(tx *txn.Tx) error {
			total, _, err := totals.In(tx).Load("today")
			return errors.Join(err, totals.In(tx).Store("today", total+d.Value()), invoices.In(tx).Push(d.Value()), d.AckIn(tx))
		})
	}))

	total, _, err := totals.Load("today")
	check(err)
	fmt.Println(total, "in", must(invoices.Len()), "invoices")
	// Output: 42 in 2 invoices
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
