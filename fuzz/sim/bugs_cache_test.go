//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "entry-decoded-unprotected", file: "internal/structures/cache/typed.go",
			old: "if found {\n\t\tshm.Step(shm.Plain)",
			new: "if found { lent.State.Guard.Finish(); shm.Step(shm.Plain)",
			pkg: "internal/structures/cache", test: "Stop/cache/load",
		},
		{
			name: "expired-entry-revived", file: "internal/structures/cache/load_fast.go",
			old: "it.isCurrentNow() {",
			new: "it.isEntry() && !it.isCurrentNow() { return lent, nil, false } else if it.isEntry() {",
			pkg: "internal/structures/cache", test: "Preempt/cache/expire",
		},
		{
			name: "update-ignores-a-change", file: "internal/structures/cache/typed_update.go",
			old: " && it.expiry.Load() == s.expiry && bytes.Equal(it.payload, s.value.Bytes)",
			new: " || bytes.Equal(nil, nil) && it.isClaim()",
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
			old: "h.makeRoom(c, 0, size) - ",
			new: "-",
			pkg: "internal/structures/cache", test: "Preempt/tight/overshoot",
		},
		{
			name: "result-stored-over-a-change", file: "internal/structures/cache/typed_compute.go",
			old: "expiryAfter(ttl), job.roundStands)",
			new: "expiryAfter(ttl), always)",
			pkg: "internal/structures/cache", test: "Preempt/cache/compute-overtaken",
		},
		{
			name: "dead-claimant-awaited", file: "internal/structures/cache/claim.go",
			old: "&& v.domain.Peers.Gone(",
			new: "&& false && v.domain.Peers.Gone(",
			pkg: "internal/structures/cache", test: "Kill/cache/compute/reopen",
		},
		{
			name: "takeover-begins-a-round", file: "internal/structures/cache/compute.go",
			old: "claim{round: old.round,",
			new: "claim{round: job.ticket,",
			pkg: "internal/structures/cache", test: "Preempt/cache/compute-overdue-fails",
		},
		{
			name: "claim-ended-in-silence", file: "internal/structures/cache/claim.go",
			old: "v.root.resolved[stretchOf(order)].Notify()",
			new: "",
			pkg: "internal/structures/cache", test: "Preempt/cache/compute",
		},
		{
			name: "live-claim-evicted", file: "internal/structures/cache/evict.go",
			old: "case v.isLiveClaim(it, now):",
			new: "case false:",
			pkg: "internal/structures/cache", test: "Preempt/tight/claim",
		},
		{
			name: "claim-evicted-by-place", file: "internal/structures/cache/shortage.go",
			old: "v.itemIf(value, true).isEntry()",
			new: "true",
			pkg: "internal/structures/cache", test: "Preempt/tight/by-place",
		},
		{
			name: "spare-history-left", file: "internal/structures/cache/cache.go",
			old: "h.freePagesBeyond(c, h.rows())",
			new: "",
			pkg: "internal/structures/cache", test: "Kill/tight/lower/ticks",
		},
		{
			name: "lower-bound-missed", file: "internal/structures/cache/room.go",
			old: "shm.Fence()",
			new: "",
			pkg: "internal/structures/cache", test: "Delay/tight/lower-beside-store",
		},
		{
			name: "claim-spared-by-delete-func", file: "internal/structures/cache/typed.go",
			old: "it.isEntry() && !it.isCurrentNow()\n",
			new: "false; if it.isClaim() { return false }\n",
			pkg: "internal/structures/cache", test: "Preempt/cache/compute-overtaken",
		},
		{
			name: "history-page-taken-for-a-cell-page", file: "internal/structures/cache/kind.go",
			old: "v.root.history.Has(reader, block)",
			new: "v.index.HasBlock(reader, block)",
			pkg: "internal/structures/cache", test: "Kill/cache/first/ticks",
		},
	}...)
}
