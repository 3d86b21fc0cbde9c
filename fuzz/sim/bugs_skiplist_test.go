//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "level-not-rechecked", file: "internal/structures/skiplist/search.go",
			old: "now != cur {",
			new: "false {",
			pkg: "internal/structures/skiplist", test: "Stop/skiplist/search",
		},
		{
			name: "deleted-tower-left-linked", file: "internal/structures/skiplist/change.go",
			old: "if isTall {",
			new: "if isTall && false {",
			pkg: "internal/structures/skiplist", test: "Kill/skiplist/pop",
		},
		{
			name: "late-link-left", file: "internal/structures/skiplist/change.go",
			old: "x.Chain.UnlinkTarget(g) // the deleter's",
			new: "// the deleter's",
			pkg: "internal/structures/skiplist", test: "Stop/skiplist/build-delete",
		},
		{
			name: "maker-holds-no-target", file: "internal/structures/skiplist/change.go",
			old: "g.CopyHazard(chain.TargetSlot, n.At.Block())",
			new: "",
			pkg: "internal/structures/skiplist", test: "Stop/skiplist/build-delete",
		},
		{
			name: "mark-overwritten", file: "internal/structures/skiplist/change.go",
			old: "succ.marked() || !next",
			new: "!next",
			pkg: "internal/structures/skiplist", test: "Stop/skiplist/build-delete",
		},
		{
			name: "hazards-read-once", file: "internal/offptr/scan.go",
			old: "if d.RetiresEarly {",
			new: "if false {",
			pkg: "internal/structures/skiplist", test: "Preempt/skiplist/retired-early",
		},
		{
			name: "popped-by-two", file: "internal/structures/keyed/ends.go",
			old: "if t.Nodes.Delete(c.Guard, place) {",
			new: "if t.Nodes.Delete(c.Guard, place) || true {",
			pkg: "internal/structures/skiplist", test: "Preempt/skiplist/pop",
		},
	}...)
}
