//go:build sim

package sim_test

func init() {
	const pkg = "internal/structures/semaphore"
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "permit-taken-without-cas", file: pkg + "/slots.go",
			old: "!r.at(v.index).CompareAndSwap(v.was, r.entry.Env().Peers.Self())",
			new: "r.at(v.index).Swap(r.entry.Env().Peers.Self()) == 1",
			pkg: pkg, test: "Preempt/semaphore/take",
		},
		{
			name: "search-misses-a-release", file: pkg + "/slots.go",
			old: "r.root.releases.Load() == releases",
			new: "r.root.releases.Load() >= releases",
			pkg: pkg, test: "Preempt/semaphore/exact",
		},
		{
			name: "permit-kept-under-old-limit", file: pkg + "/slots.go",
			old: "if r.isCurrent(v.under) {",
			new: "if r.isCurrent(v.under) || true {",
			pkg: pkg, test: "Preempt/semaphore/lower",
		},
		{
			name: "holders-beyond-not-counted", file: pkg + "/slots.go",
			old: "usable+heldBeyond > l.permits()",
			new: "usable > l.permits()",
			pkg: pkg, test: "Preempt/semaphore/lowered",
		},
		{
			name: "second-permit-wakes-nobody", file: pkg + "/semaphore.go",
			old: "if s.row.hasVacancy() { //",
			new: "if false { //",
			pkg: pkg, test: "Preempt/semaphore/wake",
		},
		{
			name: "more-permits-wake-nobody", file: pkg + "/slots.go",
			old: "r.root.released.Notify()",
			new: "",
			pkg: pkg, test: "Preempt/semaphore/raise",
		},
		{
			name: "linked-slots-freed-by-adopter", file: pkg + "/row.go",
			old: "if linked.Block() == block {",
			new: "if linked.Block() == block && false {",
			pkg: pkg, test: "Kill/semaphore/raise",
		},
	}...)
}
