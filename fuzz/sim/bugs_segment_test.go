//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		// Peers, the heap and the directory.
		{
			name: "slot-emptied-early", file: "internal/segment/peer/liveness.go",
			old: "releasePages(slot.touched.Load())",
			new: "touched := slot.touched.Load(); slot.vacate(); releasePages(touched)",
			pkg: "internal/segment/heap", test: "KillRecoverer/heap/small",
		},
		{
			name: "ticks-miss-deaths", file: "internal/object/maintenance.go",
			old: "deaths == m.deaths && l != full",
			new: "l != full",
			pkg: "internal/structures/domain", test: "Kill/domain/swap/ticks",
		},
		{
			name: "half-built-run-kept", file: "internal/segment/heap/pages.go",
			old: "d.role() == building || ",
			new: "",
			pkg: "internal/segment/heap", test: "Kill/heap/runs",
		},
		{
			name: "page-taken-without-cas", file: "internal/segment/heap/pages.go",
			old: "word.CompareAndSwap(d, d.next(r, arg))",
			new: "word.Swap(d.next(r, arg)) != 1",
			pkg: "internal/segment/heap", test: "Preempt/heap/runs",
		},
		{
			name: "released-slab-still-used", file: "internal/segment/heap/slab.go",
			old: "s.owned, s.free = false, 0",
			new: "s.owned = false",
			pkg: "internal/segment/heap", test: "Stop/heap/released",
		},
		{
			name: "fast-allocation-not-zeroed", file: "internal/segment/heap/loose.go",
			old: "clear(h.mem.Bytes(block, size))",
			new: "",
			pkg: "internal/segment/heap", test: "Stop/heap/reuse",
		},
		{
			name: "remover-misses-opener", file: "internal/object/directory.go",
			old: "CompareAndSwap(state, removed)",
			new: "Swap(removed) != removed",
			pkg: "internal/structures/domain", test: "Preempt/domain/open-remove",
		},

		// Giving memory back.
		{
			name: "punched-while-building", file: "internal/segment/heap/hollow.go",
			old: "h.describe(p, punching, 0)",
			new: "defer h.describe(p, punching, 0)",
			pkg: "internal/segment/heap", test: "Kill/heap/trim",
		},
		{
			name: "punched-after-release", file: "internal/segment/heap/hollow.go",
			old: "return h.file.Punch(",
			new: "h.release(p); defer h.acquire(p); return h.file.Punch(",
			pkg: "internal/segment/heap", test: "Stop/heap/trim",
		},
		{
			name: "freed-before-refilled", file: "internal/segment/heap/hollow.go",
			old: "if err := h.file.Commit(",
			new: "h.descriptorOf(first).CompareAndSwap(seen[0], seen[0].next(free, 0)); if err := h.file.Commit(",
			pkg: "internal/segment/heap", test: "Kill/heap/refill",
		},
		{
			name: "refill-ignores-generation", file: "internal/segment/heap/hollow.go",
			old: "h.descriptorOf(p).CompareAndSwap(d, d.next(free, 0))",
			new: "if d = h.descriptorOf(p).Load(); d.role() == hollow { h.descriptorOf(p).CompareAndSwap(d, d.next(free, 0)) }",
			pkg: "internal/segment/heap", test: "Preempt/heap/refill-twice",
		},
		{
			name: "reaper-keeps-to-first-group", file: "internal/segment/heap/recover.go",
			old: "touched&groupBit(first) == 0",
			new: "first > 0",
			pkg: "internal/segment/heap", test: "Kill/heap/two-groups",
		},

		// The liveness scan in a crowd.
		{
			name: "scan-never-moves-on", file: "internal/segment/peer/scan.go",
			old: "(first + n) % used",
			new: "first",
			pkg: "internal/segment/peer", test: "Kill/crowd/legs",
		},
		{
			name: "scan-awaits-scanner", file: "internal/segment/peer/scan.go",
			old: "slots := r.usedSlots()",
			new: "if r.header.lastLeg.Swap(1) == 1 { return }; defer r.header.lastLeg.Store(0); slots := r.usedSlots()",
			pkg: "internal/segment/peer", test: "Kill/crowd/legs",
		},
	}...)
}
