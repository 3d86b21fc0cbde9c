//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "value-read-unprotected", file: "internal/structures/keyed/inplace.go",
			old: "KeepOnly(place.At.Block())",
			new: "KeepOnly(0)",
			pkg: "internal/structures/hashmap", test: "Stop/in-place/replace",
		},
		{
			name: "filled-node-forgotten", file: "internal/structures/keyed/inplace.go",
			old: "shm.RaceRelease(h.Root)",
			new: "c.Guard.Link(func() bool { return true })",
			pkg: "internal/structures/hashmap", test: "Kill/in-place/replace",
		},
		{
			name: "clear-ends-early", file: "internal/structures/keyed/clear.go",
			old: "return batch, more",
			new: "return batch, false",
			pkg: "internal/structures/hashmap", test: "Preempt/map/clear",
		},
		{
			name: "fast-find-not-rechecked", file: "internal/offptr/chain/find_fast.go",
			old: "if prev.Load() != cur {",
			new: "if false {",
			pkg: "internal/structures/hashmap", test: "Stop/map/load",
		},
		{
			name: "fast-find-trusts-a-marked-node", file: "internal/offptr/chain/find_fast.go",
			old: "n.header.next.Load().marked() || ",
			new: "",
			pkg: "internal/structures/hashmap", test: "Stop/map/load-replaced",
		},
		{
			name: "fast-find-ends-at-any-sentinel", file: "internal/offptr/chain/find_fast.go",
			old: " && cur.sentinelOrder() > order",
			new: "",
			pkg: "internal/structures/hashmap", test: "Stop/map/load-grown",
		},
		{
			name: "fast-find-from-an-unready-bucket", file: "internal/structures/hashmap/snapshot.go",
			old: " || b.state.Load() != ready",
			new: "",
			pkg: "internal/structures/hashmap", test: "Stop/map/load-splitting",
		},
		{
			name: "value-copied-unprotected", file: "internal/structures/hashmap/load_fast.go",
			old: "shm.Step(shm.Plain)",
			new: "chain.EndTryFind(g); shm.Step(shm.Plain)",
			pkg: "internal/structures/hashmap", test: "Stop/map/load",
		},
		{
			name: "bucket-claim-stolen", file: "internal/structures/hashmap/buckets.go",
			old: " || claimant != 0 && !peers.Gone(claimant)",
			new: "",
			pkg: "internal/structures/hashmap", test: "Stop/map/split",
		},
		{
			name: "bucket-linked-twice", file: "internal/offptr/chain/change.go",
			old: "if p.Found {\n\t\t\treturn\n",
			new: "if false {\n",
			pkg: "internal/structures/hashmap", test: "Kill/map/split",
		},
		{
			name: "deepest-pages-mixed-up", file: "internal/structures/hashmap/pages.go",
			old: "descend(mem, &t.double, n/linksPerPage)",
			new: "descend(mem, &t.single, n/linksPerPage)",
			pkg: "internal/structures/hashmap", test: "Kill/map/deepest-page",
		},
	}...)
}
