//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "mutex-taken-without-cas", file: "internal/sync/mutex.go",
			old: "CompareAndSwap(owner, l.self)",
			new: "Swap(l.self) != 1",
			pkg: "internal/sync", test: "Preempt/sync/mutex-orphan",
		},
		{
			name: "fast-lock-without-cas", file: "internal/sync/mutex.go",
			old: "m.owner.CompareAndSwap(0, l.self)",
			new: "m.owner.Swap(l.self) == 0",
			pkg: "internal/sync", test: "Preempt/sync/mutex",
		},
		{
			name: "armed-after-looking", file: "internal/sync/event.go",
			old: "w.Arm()",
			new: "defer w.Arm()",
			pkg: "internal/sync", test: "Preempt/sync/event",
		},
		{
			name: "hint-obeyed-for-ever", file: "internal/sync/contender.go",
			old: "case untilStarving <= 0:",
			new: "case untilStarving <= 0 && (c.Queue.count.Hint() == 0 || !isFree()):",
			pkg: "internal/sync", test: "Kill/sync/mutex-starving",
		},
		{
			name: "hint-clears-sleepers-bit", file: "internal/sync/eventcount.go",
			old: "|uint64(uint32(v))",
			new: "|uint64(uint32(v))&^mayHaveSleepers",
			pkg: "internal/sync", test: "Preempt/sync/mutex-starving-queue",
		},
		{
			name: "trylock-misses-death", file: "internal/sync/mutex.go",
			old: "l.tryLock(m, true)",
			new: "l.tryLock(m, false)",
			pkg: "internal/sync", test: "Kill/sync/take-over",
		},
	}...)
}
