package main

import (
	"github.com/casement/casement/codec"
	"github.com/casement/casement/structures/queue"
)

// A task is the sort of struct that programs queue.
type task struct {
	Path   string
	Tags   []string
	Limits map[string]int
}

// structRow compares a type's layout with codec.JSON. One process pushes and pops, so both halves count.
func structRow() row {
	withJSON := side{name: "Casement with codec.JSON", measure: pushAndPopTasks(codec.JSON).cost}
	return row{
		name: "struct", unit: nanoseconds, ours: casement(pushAndPopTasks(nil).cost),
		rivals: []rival{{sides: []side{withJSON}, must: 3}},
	}.local()
}

func pushAndPopTasks(c codec.Codec) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		q, err := queue.Open[task](w.attach(), "tasks", queue.WithLimit(queueLimit), queue.WithCodec(c))
		must(err)
		sent := task{
			Path:   "photos/2026/0001.jpg",
			Tags:   []string{"resize", "urgent", "eu-west", "v2"},
			Limits: map[string]int{"width": 1280, "height": 720, "quality": 85},
		}
		w.pin()
		w.start()
		var n uint64
		for ; w.more(); n++ {
			must(q.Push(ctx, sent))
			got, err := q.Pop(ctx)
			must(err)
			check(got.Path == sent.Path && got.Tags[3] == "v2" && got.Limits["quality"] == 85, "the task has changed")
		}
		w.finish(totals{ops: n})
	})
}
