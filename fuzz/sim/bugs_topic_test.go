//go:build sim

package sim_test

func init() {
	const pkg = "internal/structures/topic"
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "counted-before-settled", file: pkg + "/publish.go",
			old: "totalsThrough(c.guard, sealed, cancelReserved)",
			new: "totalsThrough(c.guard, sealed, skipReserved)",
			pkg: pkg, test: "Preempt/topic/count",
		},
		{
			name: "subscriber-passes-reserved", file: pkg + "/read.go",
			old: "case h.Phase() == chunklog.Reserved:",
			new: "case false:",
			pkg: pkg, test: "Preempt/topic/cancel",
		},
		{
			name: "start-counts-unsettled", file: pkg + "/subscription.go",
			old: "c.end(c.guard, cancelReserved)\n\t\treturn end, nil",
			new: "c.end(c.guard, skipReserved)\n\t\treturn end, nil",
			pkg: pkg, test: "Preempt/topic/start",
		},
		{
			name: "dropped-chunk-read", file: "internal/structures/chunklog/walk.go",
			old: ".Serial.Load() <= serial",
			new: ".Serial.Load() <= serial+2",
			pkg: pkg, test: "Kill/topic/miss",
		},
		{
			name: "dropper-trusts-the-successor", file: pkg + "/retain.go",
			old: "c.root.Head.Load() != head.At",
			new: "false",
			pkg: pkg, test: "Stop/topic/drop",
		},
		{
			name: "latest-dropped-for-room", file: pkg + "/retain.go",
			old: "next.messages < end }",
			new: "next.messages <= end }",
			pkg: pkg, test: "Kill/topic/latest",
		},
		{
			name: "one-subscriber-woken", file: pkg + "/publish.go",
			old: "t.root.arrivals.Notify()\n\t\t\tlent.Release()",
			new: "t.root.arrivals.NotifyOne()\n\t\t\tlent.Release()",
			pkg: pkg, test: "Preempt/topic/wake",
		},
		{
			name: "done-before-handled", file: pkg + "/read.go",
			old: "s.streak++",
			new: "s.streak++; _ = s.begin(context.Background())",
			pkg: pkg, test: "Kill/topic/position",
		},
		{
			name: "name-taken-without-cas", file: pkg + "/position.go",
			old: "word.CompareAndSwap(owner, newOwner)",
			new: "word.Swap(newOwner) != 2",
			pkg: pkg, test: "Preempt/topic/forget",
		},
		{
			name: "heir-reads-a-staged-position", file: pkg + "/position.go",
			old: "offptr.Settle(c.guard, &c.positionOf(place.Node).next)",
			new: "",
			pkg: pkg, test: "Kill/topic/tx-heir",
		},
		{
			name: "position-stored-before-the-commit", file: pkg + "/tx.go",
			old: "!offptr.Stage(commit, &s.position.next, s.done, s.wanted)",
			new: "s.position.next.Swap(s.wanted) > s.wanted",
			pkg: pkg, test: "Kill/topic/tx-heir",
		},
		{
			name: "commit-wakes-no-subscriber", file: pkg + "/tx.go",
			old: "p.call.root.arrivals.Notify()",
			new: "",
			pkg: pkg, test: "Preempt/topic/tx-wake",
		},
	}...)
}
