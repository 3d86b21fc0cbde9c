package main

import (
	"context"
	"errors"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

type order struct {
	Customer, Product string
	Count, Price      int
}

var (
	customers = []string{"Ada", "Ben", "Cy"}
	products  = []string{"bolts", "nuts"}
)

// stages says from which queue each stage takes orders, and what it adds to which total.
var stages = [...]struct {
	input string
	count func(order) (total string, amount int)
}{
	{"placed", func(order) (string, int) { return "accepted", 1 }},
	{"accepted", func(o order) (string, int) { return "billed/" + o.Customer, o.Count * o.Price }},
	{"billed", func(o order) (string, int) { return "shipped/" + o.Product, o.Count }},
}

// interrupted is the total of the deliveries whose stage was killed before its transaction.
const interrupted = "interrupted"

func openQueue(seg *segment.Segment, stage int) *queue.Queue[order] {
	return must(queue.Open[order](seg, stages[stage].input, queue.WithLimit(100)))
}

func openTotals(seg *segment.Segment) *hashmap.Map[string, int] {
	return must(hashmap.Open[string, int](seg, "totals"))
}

// runStage returns when its input has ended. It knows nothing of kills.
func runStage(seg *segment.Segment, number int) {
	totals := openTotals(seg)
	var output *queue.Queue[order]
	if number+1 < len(stages) {
		output = openQueue(seg, number+1)
	}
	check(openQueue(seg, number).Consume(context.Background(), 4, func(ctx context.Context, d *queue.Delivery[order]) error {
		total, amount := stages[number].count(d.Value())
		return txn.Do(ctx, seg, func(tx *txn.Tx) error {
			err := errors.Join(add(totals.In(tx), total, amount), add(totals.In(tx), interrupted, d.Attempts()-1), d.AckIn(tx))
			if output == nil {
				return err
			}
			return errors.Join(err, output.In(tx).Push(d.Value()))
		})
	}))
	if output != nil {
		check(output.CloseSend())
	}
}

func add(totals hashmap.TxMap[string, int], name string, amount int) error {
	if amount == 0 {
		return nil
	}
	total, _, err := totals.Load(name)
	return errors.Join(err, totals.Store(name, total+amount))
}
