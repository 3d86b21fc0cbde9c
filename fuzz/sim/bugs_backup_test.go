//go:build sim

package sim_test

func init() {
	const pkg = "internal/segment"
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "pause-not-proved", file: pkg + "/pause.go",
			old: "if ended := c.move(none); err == nil && ended != nil {",
			new: "if ended := c.move(none); false {",
			pkg: pkg, test: "Stop/pause/update",
		},
		{
			name: "joiner-ignores-pause", file: pkg + "/pause.go",
			old: "p.request, p.peers, p.gate = requestIn(s.Mem), s.Peers, &s.Gate",
			new: "p.request, p.peers, p.gate = requestIn(s.Mem), s.Peers, &s.Gate; return",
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
			old: "if r.stage() == none || !p.unchanged.hasReached(staleAfter) {",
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
