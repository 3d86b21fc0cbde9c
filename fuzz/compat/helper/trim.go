package main

func init() {
	command("trim", func([]string) { check(seg.Trim()) })
	workloads["compaction"] = func() workload { return compaction{} }
}

// compaction moves the nodes of the other workloads, whose audits judge it.
type compaction struct{}

func (compaction) step(w *worker) {
	if w.IntN(4) == 0 {
		check(seg.Trim())
	}
}

func (compaction) audit()       {}
func (compaction) Close() error { return nil }
func (compaction) remove()      {}
