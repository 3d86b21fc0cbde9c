//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "dead-step-not-tallied", file: "internal/offptr/recover.go",
			old: "g.endAdoptedStep(i, value)",
			new: "",
			pkg: "internal/structures/cache", test: "Kill/cache/first",
		},
		{
			name: "step-tallied-twice", file: "internal/offptr/tally.go",
			old: "t.bytesBefore.Load() + ",
			new: "t.bytes.Load() + ",
			pkg: "internal/structures/cache", test: "Kill/cache/first",
		},
		{
			name: "entry-decoded-unprotected", file: "internal/structures/cache/typed.go",
			old: "if found {\n\t\tshm.Step(shm.Plain)",
			new: "if found { lent.State.Guard.Finish(); shm.Step(shm.Plain)",
			pkg: "internal/structures/cache", test: "Stop/cache/load",
		},
		{
			name: "expired-entry-revived", file: "internal/structures/cache/load_fast.go",
			old: "n.isCurrentNow() {",
			new: "n.isEntry() && !n.isCurrentNow() { return lent, nil, false } else if n.isEntry() {",
			pkg: "internal/structures/cache", test: "Preempt/cache/expire",
		},
		{
			name: "update-ignores-a-change", file: "internal/structures/cache/typed_update.go",
			old: " && n.expiry.Load() == s.expiry && bytes.Equal(n.payload, s.value.Bytes)",
			new: " || bytes.Equal(nil, nil) && n.isClaim()",
			pkg: "internal/structures/cache", test: "Preempt/cache/replace",
		},
		{
			name: "dead-sweeper-trusted", file: "internal/structures/cache/cache.go",
			old: "h.makeAllDue()",
			new: "",
			pkg: "internal/structures/cache", test: "Kill/cache/sweep",
		},
		{
			name: "late-sweeper-clears-due-time", file: "internal/structures/cache/expiry.go",
			old: "h.lowerDue(stretchOf(first), dueAtOnce)",
			new: "",
			pkg: "internal/structures/cache", test: "Preempt/cache/sweep",
		},
		{
			name: "overshoot-left", file: "internal/structures/cache/room.go",
			old: "h.makeRoom(c, 0) - ",
			new: "-",
			pkg: "internal/structures/cache", test: "Preempt/tight/overshoot",
		},
		{
			name: "result-stored-over-a-change", file: "internal/structures/cache/typed_compute.go",
			old: "expiryAfter(ttl), cl.is)",
			new: "expiryAfter(ttl), always)",
			pkg: "internal/structures/cache", test: "Preempt/cache/compute-overtaken",
		},
		{
			name: "dead-claimant-awaited", file: "internal/structures/cache/compute.go",
			old: "return v.domain.Peers.Gone(",
			new: "return false && v.domain.Peers.Gone(",
			pkg: "internal/structures/cache", test: "Kill/cache/compute/reopen",
		},
		{
			name: "claim-ended-in-silence", file: "internal/structures/cache/compute.go",
			old: "v.root.resolved[stretchOf(order)].Notify()",
			new: "",
			pkg: "internal/structures/cache", test: "Preempt/cache/compute",
		},
		{
			name: "live-claim-evicted", file: "internal/structures/cache/evict.go",
			old: "case h.isLiveClaim(n, now):",
			new: "case false:",
			pkg: "internal/structures/cache", test: "Preempt/tight/claim",
		},
	}...)
}
