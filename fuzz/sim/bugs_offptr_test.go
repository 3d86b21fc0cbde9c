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
			old: "!d.Linked(reader, block, isNew)",
			new: "isNew && !d.Linked(reader, block, isNew)",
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
			old: "effect = effect.minus(g.retireIfUnlinked(reader, block, false))",
			new: "g.unlinking[i].StoreRelease(0); effect = effect.minus(g.retireIfUnlinked(reader, block, false))",
			pkg: "fuzz/sim", test: "KillRecoverer/stack/push-pop",
		},
		{
			name: "teardown-misses-allocated", file: "internal/offptr/teardown.go",
			old: "block != 0 { // its owner",
			new: "false { //",
			pkg: "internal/structures/queue", test: "Kill/queue/first/remove",
		},
		{
			name: "unlisted-blocks-not-torn-down", file: "internal/offptr/teardown.go",
			old: "return left.Bytes == 0",
			new: "return true",
			pkg: "internal/structures/domain", test: "Kill/domain/open-remove",
		},
		{
			name: "orphan-freed-while-protected", file: "internal/offptr/orphan.go",
			old: "return reader.isHazardous(Ptr[Block](b.At))",
			new: "return false",
			pkg: "internal/structures/domain", test: "Kill/domain/orphan",
		},
		{
			name: "orphan-loses-its-hint", file: "internal/offptr/recover.go",
			old: "case state.Status() == heap.Orphaned:",
			new: "case false:",
			pkg: "internal/structures/domain", test: "Kill/domain/orphan",
		},
		{
			name: "step-tallied-twice", file: "internal/offptr/recover.go",
			old: "g.Tally.before().Plus(effect)",
			new: "g.Tally.Totals().Plus(effect)",
			pkg: "internal/structures/list", test: "Kill/list/insert",
		},
		{
			name: "dead-step-not-tallied", file: "internal/offptr/recover.go",
			old: "if g.Tally != nil {",
			new: "if false {",
			pkg: "internal/structures/list", test: "Kill/list/insert",
		},

		// Compaction.
		{
			name: "moved-without-cas", file: "internal/offptr/chain/move.go",
			old: "n.next.CompareAndSwap(succ, Ref(moved.At)|mark)",
			new: "n.next.Swap(Ref(moved.At)|mark) != 1",
			pkg: "internal/structures/list", test: "Preempt/list/compact",
		},
		{
			name: "moved-without-intent", file: "internal/offptr/alloc.go",
			old: "return source.Outside.Alloc(r)",
			new: "i := r.Intent; r.Intent = nil; block, err := source.Outside.Alloc(r); i.StoreRelease(heap.Intent(block)); return block, err",
			pkg: "internal/structures/hashmap", test: "Kill/map/compact",
		},
	}...)
}
