//go:build sim

package sim_test

func init() {
	const pkg = "internal/segment"
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "pause-not-proved", file: pkg + "/pause.go",
			old: "if ended := l.move(none); err == nil && ended != nil {",
			new: "if ended := l.move(none); false {",
			pkg: pkg, test: "Stop/pause/update",
		},
		{
			name: "joiner-ignores-pause", file: pkg + "/pause.go",
			old: "f.request, f.peers, f.gate = requestIn(s.Mem), s.Peers, &s.Gate",
			new: "f.request, f.peers, f.gate = requestIn(s.Mem), s.Peers, &s.Gate; return",
			pkg: pkg, test: "Preempt/pause/joiner",
		},
		{
			name: "callback-returns-into-pause", file: "internal/sync/lending.go",
			old: "l.stepInAtGate(true)",
			new: "_ = l",
			pkg: pkg, test: "Kill/pause/in-place",
		},
		{
			name: "stale-request-stands", file: pkg + "/pause.go",
			old: "if r.stage() == none || !f.unchanged.hasReached(staleAfter) {",
			new: "if true {",
			pkg: pkg, test: "Kill/pause/update",
		},
		{
			name: "semaphore-passes-gate", file: "internal/structures/semaphore/semaphore.go",
			old: "s.mu.Init(&s.handle.Attachment().Segment.Gate)",
			new: "_ = s",
			pkg: "internal/structures/semaphore", test: "Kill",
		},
	}...)
}
