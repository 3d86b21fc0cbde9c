//go:build sim

package sim_test

// These bugs let a load pass a store, so only a schedule that delays stores can catch them.
func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "hazard-set-by-release-store", file: "internal/offptr/record.go",
			old: "r.hazards[slot].Store(block)",
			new: "r.hazards[slot].StoreRelease(block)",
			pkg: "fuzz/sim", test: "Delay/stack",
			missedBy: []string{"Kill/stack", "Stop/stack", "Preempt/stack"},
		},
		{
			name: "ack-by-release-store", file: "internal/structures/lease/tally.go",
			old: "l.state.Store(0)",
			new: "l.state.StoreRelease(0)",
			pkg: "internal/structures/queue", test: "Delay/queue/baton-eof",
			missedBy: []string{"Stop/queue/baton-eof", "Preempt/queue/baton-eof"},
		},
	}...)
}
