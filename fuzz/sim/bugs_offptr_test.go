//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		// Guards.
		{
			name: "hazard-not-rechecked", file: "internal/offptr/guard.go",
			old: "link.Load() == p {",
			new: "true {",
			pkg: "internal/structures/queue", test: "Stop/queue/first",
		},
		{
			name: "search-not-rechecked", file: "internal/offptr/chain/find.go",
			old: "now != cur {",
			new: "false {",
			pkg: "internal/structures/list", test: "Stop/list/search",
		},
		{
			name: "dead-unlinker-ignored", file: "internal/offptr/recover.go",
			old: "!d.Linked(reader, block, false)",
			new: "false",
			pkg: "fuzz/sim", test: "Kill/stack/push-pop",
		},
		{
			name: "linked-node-discarded", file: "internal/offptr/recover.go",
			old: "value&linking == 0",
			new: "true",
			pkg: "internal/structures/list", test: "Kill/list/insert",
		},
		{
			name: "intent-cleared-early", file: "internal/offptr/recover.go",
			old: "d, block := g.domain, blockOf(value)",
			new: "d, block := g.domain, blockOf(value); if i == &g.unlinking { g.complete(i) }",
			pkg: "fuzz/sim", test: "KillRecoverer/stack/push-pop",
		},
		{
			name: "teardown-misses-allocated", file: "internal/offptr/recover.go",
			old: "block != 0 { // its owner",
			new: "false { //",
			pkg: "internal/structures/queue", test: "Kill/queue/first/remove",
		},

		// Compaction.
		{
			name: "moved-without-cas", file: "internal/offptr/chain/move.go",
			old: "n.next.CompareAndSwap(succ, Ref(moved.At)|mark)",
			new: "n.next.Swap(Ref(moved.At)|mark) != 1",
			pkg: "internal/structures/list", test: "Preempt/list/compact",
		},
		{
			name: "moved-without-intent", file: "internal/offptr/guard.go",
			old: "State: g.state(heap.Live), Intent: &g.allocating})",
			new: "State: g.state(heap.Live)}); g.allocating.StoreRelease(heap.Intent(block))",
			pkg: "internal/structures/hashmap", test: "Kill/map/compact",
		},
	}...)
}
