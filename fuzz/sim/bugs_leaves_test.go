//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		// Leaves.
		{
			name: "leaf-not-rechecked", file: "internal/structures/leaves/cell.go",
			old: "if cell.Load() == w || offptr.Read(g, cell) == w {",
			new: "if true {",
			pkg: "internal/structures/skiplist", test: "Stop/skiplist/pop",
		},
		{
			name: "large-entry-not-rechecked", file: "internal/structures/leaves/large.go",
			old: "p.hasChanged(g)",
			new: "false",
			pkg: "internal/structures/hashmap", test: "Stop/large/replace",
		},
		{
			name: "large-entry-not-unlinked", file: "internal/structures/leaves/delete.go",
			old: "c.exchange(g, to, 0, c.Leaf.link(e))",
			new: "c.exchange(g, to, 0, 0)",
			pkg: "internal/structures/hashmap", test: "Kill/large/clear/ticks",
		},
		{
			name: "update-asks-again-for-a-neighbour", file: "internal/structures/leaves/cursor.go",
			old: "return isSame",
			new: "return isSame && false",
			pkg: "internal/structures/hashmap", test: "Preempt/map/replace",
		},
		{
			name: "store-ignores-a-change", file: "internal/structures/leaves/cursor.go",
			old: "isSame = c.found == wasFound && (",
			new: "isSame = c.found == wasFound && (true || ",
			pkg: "internal/structures/hashmap", test: "Preempt/map/dead-entry",
		},
		{
			name: "leaf-found-by-its-first-key-only", file: "internal/structures/leaves/recover.go",
			old: "(i == 0 || kind == leafBlock)",
			new: "i == 0",
			pkg: "internal/structures/hashmap", test: "Kill/large/dead-key/recover",
		},
		{
			name: "ends-not-confirmed", file: "internal/structures/skiplist/ends.go",
			old: "first, ok := inFirstNode()",
			new: "first, ok := inFirstNode(); if ok { return first.empty }",
			pkg: "internal/structures/skiplist", test: "Preempt/skiplist/empty-cells",
		},

		// Commits.
		{
			name: "aborted-commit-takes-effect", file: "internal/offptr/commit.go",
			old: "c.record.status.CompareAndSwap(undecided, committed)",
			new: "c.record.status.Swap(committed) != committed",
			pkg: "internal/structures/hashmap", test: "Preempt/map/split",
		},
		{
			name: "record-not-rechecked", file: "internal/offptr/settle.go",
			old: "at.Block())\n\tif word.Load() == seen {",
			new: "at.Block())\n\tif true {",
			pkg: "internal/txn", test: "Stop/records/reuse",
		},
		{
			name: "dead-commit-left", file: "internal/offptr/recover.go",
			old: "g.adoptCommit()",
			new: "",
			pkg: "internal/structures/hashmap", test: "Kill/map/split/ticks",
		},
		{
			name: "commit-not-tallied", file: "internal/offptr/commit.go",
			old: "if outcome == committed {\n\t\tg.Tally",
			new: "if false {\n\t\tg.Tally",
			pkg: "internal/structures/hashmap", test: "Kill/map/split/ticks",
		},
		{
			name: "stale-block-left-off-the-list", file: "internal/offptr/commit.go",
			old: "g.relist(block)",
			new: "",
			pkg: "internal/structures/hashmap", test: "Kill/map/split/ticks",
		},
		{
			name: "record-freed-by-its-intent", file: "internal/offptr/recover.go",
			old: " && !g.isCommitRecord(block)",
			new: "",
			pkg: "internal/structures/hashmap", test: "Kill/map/split/ticks",
		},
		{
			name: "stale-block-retired-by-an-adopter", file: "internal/offptr/recover.go",
			old: " && !d.isLeftToCommit(reader, block)",
			new: "",
			pkg: "internal/structures/hashmap", test: "Preempt/map/stale-intent",
		},
	}...)
}
