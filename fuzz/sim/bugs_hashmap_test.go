//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "value-read-unprotected", file: "internal/structures/hashmap/inplace.go",
			old: "KeepOnly(cursor.Block())",
			new: "KeepOnly(0)",
			pkg: "internal/structures/hashmap", test: "Stop/in-place/replace",
		},
		{
			name: "fast-find-not-rechecked", file: "internal/structures/leaves/find_fast.go",
			old: "g.SetHazard(FastLeafSlot, w.Block())",
			new: "w = cell.Load(); g.SetHazard(FastLeafSlot, w.Block())",
			pkg: "internal/structures/hashmap", test: "Stop/map/load",
		},
		{
			name: "fast-find-trusts-the-hint", file: "internal/structures/hashmap/load_fast.go",
			old: "w.Depth() != depth",
			new: "w.IsStaged() || depth == 0",
			pkg: "internal/structures/hashmap", test: "Preempt/map/split",
		},
		{
			name: "value-copied-unprotected", file: "internal/structures/hashmap/load_fast.go",
			old: "shm.Step(shm.Plain)",
			new: "leaves.EndTryFind(g); shm.Step(shm.Plain)",
			pkg: "internal/structures/hashmap", test: "Stop/map/load",
		},
		{
			name: "spare-taken-without-intent", file: "internal/offptr/spare.go",
			old: "announcement.StoreRelease(heap.Intent(taken.block))",
			new: "defer announcement.StoreRelease(heap.Intent(taken.block))",
			pkg: "internal/structures/hashmap", test: "Kill/spares/reuse/ticks",
		},
		{
			name: "protected-block-made-a-spare", file: "internal/offptr/spare.go",
			old: "!g.isHazardous(s.row[i].block)",
			new: "true",
			pkg: "internal/structures/hashmap", test: "Preempt/spares/reuse",
		},
		{
			name: "moved-cells-stay-open", file: "internal/structures/leaves/cell.go",
			old: "&from[i], w, Gone)",
			new: "&from[i], w, w)",
			pkg: "internal/structures/hashmap", test: "Preempt/map/outgrow",
		},
		{
			name: "merged-keys-counted-twice", file: "internal/structures/hashmap/cells.go",
			old: "from&lastBits(w.Depth()) != 0",
			new: "false",
			pkg: "internal/structures/hashmap", test: "Preempt/map/merge",
		},
		{
			name: "dead-peers-page-retired", file: "internal/structures/hashmap/pagetable.go",
			old: ".Block() == page",
			new: ".Block() == 0",
			pkg: "internal/structures/hashmap", test: "Kill/map/add-page/ticks",
		},
		{
			name: "clear-ends-early", file: "internal/structures/keyed/keyed.go",
			old: "g.Finish()",
			new: "g.Finish(); more = false",
			pkg: "internal/structures/hashmap", test: "Kill/large/clear/ticks",
		},
	}...)
}
