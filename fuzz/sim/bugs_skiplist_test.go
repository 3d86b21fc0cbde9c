//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "split-ignores-a-store", file: "internal/structures/skiplist/reshape.go",
			old: "&cells[i], w, leaves.Gone)",
			new: "&cells[i], cells[i].Load()|w&0, leaves.Gone)",
			pkg: "internal/structures/skiplist", test: "Preempt/skiplist/leaf-merge",
		},
		{
			name: "old-parent-not-unlinked", file: "internal/structures/skiplist/reshape.go",
			old: "c.Unlink(p.parent.block())",
			new: "",
			pkg: "internal/structures/skiplist", test: "Kill/skiplist/node-merge/ticks",
		},
		{
			name: "parent-not-protected", file: "internal/structures/skiplist/search.go",
			old: "return slot + 1",
			new: "return slot",
			pkg: "internal/structures/skiplist", test: "Stop/skiplist/leaf-merge",
		},
		{
			name: "gone-cells-counted", file: "internal/structures/skiplist/count.go",
			old: "if w.IsStaged() {",
			new: "if false {",
			pkg: "internal/structures/skiplist", test: "Preempt/skiplist/node-split",
		},
		{
			name: "popped-by-two", file: "internal/structures/skiplist/typed.go",
			old: ".Delete(c.Guard) {",
			new: ".Delete(c.Guard) || true {",
			pkg: "internal/structures/skiplist", test: "Preempt/skiplist/pop",
		},
	}...)
}
