//go:build sim

package sim_test

func init() {
	const pkg = "internal/txn"
	plantedBugs = append(plantedBugs, []plantedBug{
		// Reads.
		{
			name: "reads-not-verified", file: "internal/txn/reads.go",
			old: "tx.reads == 1 || tx.verify(true)",
			new: "true",
			pkg: pkg, test: "Preempt/maps/verify",
		},
		{
			name: "version-without-stamp", file: "internal/structures/leaves/batch.go",
			old: "now == *seen",
			new: "now.word == seen.word",
			pkg: pkg, test: "Preempt/spares/verify",
		},
		{
			name: "range-not-verified", file: "internal/structures/leaves/batch.go",
			old: "!isSame(Key{Bytes: r.low}, &r.version)",
			new: "r == nil",
			pkg: pkg, test: "Preempt/maps/reverse",
		},
		{
			name: "aborted-hold-trusted", file: "internal/txn/reads.go",
			old: "tx.isHolding && !tx.joint.IsAborted()",
			new: "tx.isHolding",
			pkg: pkg, test: "Preempt/maps/hold",
		},
		{
			name: "full-record-not-enlarged", file: "internal/txn/reads.go",
			old: "max(now.Words, m.held)",
			new: "now.Words + 0",
			pkg: pkg, test: "Preempt/maps/split-range",
		},

		// Staging.
		{
			name: "read-key-not-staged", file: "internal/structures/leaves/batch_commit.go",
			old: "b.stageCell(commit) {",
			new: "b.changes == 0 || b.stageCell(commit) {",
			pkg: pkg, test: "Preempt/maps/read-only-word",
		},
		{
			name: "read-key-not-compared", file: "internal/structures/leaves/batch_commit.go",
			old: "a.isRead && (c.found != a.wasFound",
			new: "false && (c.found != a.wasFound",
			pkg: pkg, test: "Preempt/maps/write-skew",
		},
		{
			name: "large-value-not-compared", file: "internal/structures/leaves/batch.go",
			old: "ok && stamp == e.largeStamp",
			new: "ok && stamp != 0",
			pkg: pkg, test: "Preempt/large/replace",
		},
		{
			name: "phantom-ignored", file: "internal/structures/leaves/batch_range.go",
			old: "isSame = len(expected) > 0 &&",
			new: "if len(expected) == 0 || !bytes.Equal(key, expected[0].key) { return true }; isSame = ",
			pkg: pkg, test: "Preempt/maps/phantom",
		},
		{
			name: "staged-cell-not-pinned", file: "internal/offptr/scan.go",
			old: "v.appendPins(blocks)",
			new: "append(blocks, 0)",
			pkg: pkg, test: "Preempt/maps/pins",
		},
		{
			name: "full-leaf-never-split", file: "internal/structures/leaves/batch_commit.go",
			old: "b.needsSplits = true",
			new: "",
			pkg: pkg, test: "Preempt/maps/split-range",
		},
		{
			name: "replaced-large-entry-kept", file: "internal/structures/leaves/batch_commit.go",
			old: "commit.Unlink(c.large)",
			new: "",
			pkg: pkg, test: "Kill/large/replace/ticks",
		},
		{
			name: "reader-takes-undecided-value", file: "internal/offptr/settle.go",
			old: "v.placeOf(seen).old.Load()",
			new: "v.placeOf(seen).new.Load()",
			pkg: pkg, test: "Preempt/maps/joint",
		},

		// Records that are used again.
		{
			name: "met-record-used-again", file: "internal/offptr/commit.go",
			old: "record.isMet.Load() != 0",
			new: "false",
			pkg: pkg, test: "Preempt/records/reuse",
		},
		{
			name: "mark-not-rechecked", file: "internal/offptr/settle.go",
			old: "isMet.Store(1)\n\t\tif word.Load() == seen {",
			new: "isMet.Store(1)\n\t\tif true {",
			pkg: pkg, test: "Preempt/records/reuse",
		},

		// Shared statuses.
		{
			name: "parts-decide-apart", file: "internal/offptr/joint.go",
			old: "c.record.joint.StoreRelease(j.status)",
			new: "",
			pkg: pkg, test: "Kill/maps/joint/ticks",
		},
		{
			name: "aborted-joint-takes-effect", file: "internal/offptr/joint.go",
			old: "word.CompareAndSwap(j.status, decided)",
			new: "word.Swap(decided) != decided",
			pkg: pkg, test: "Preempt/maps/joint",
		},
		{
			name: "status-freed-before-the-parts-know", file: "internal/offptr/joint.go",
			old: "for _, c := range j.parts {\n\t\t\tc.record.status",
			new: "word.CompareAndSwap(decided, decided.in(jointFree))\nfor _, c := range j.parts {\n\t\t\tc.record.status",
			pkg: pkg, test: "Kill/maps/joint/ticks",
		},
		{
			name: "serial-number-used-again", file: "internal/offptr/joint.go",
			old: "(s>>serialShift+1)",
			new: "(s >> serialShift)",
			pkg: pkg, test: "Preempt/maps/status-reused",
		},
		{
			name: "committed-status-taken", file: "internal/offptr/joint.go",
			old: "j.take(jointUndecided)",
			new: "j.take(jointCommitted) || j.take(jointUndecided)",
			pkg: pkg, test: "Preempt/maps/statuses",
		},

		// Check.
		{
			name: "unweighed-block-missed", file: "internal/object/audit.go",
			old: "a.hasUnweighed = true",
			new: "",
			pkg: pkg, test: "Preempt/large/check",
		},

		// The patrol.
		{
			name: "decision-not-spread", file: "internal/object/patrol.go",
			old: "e.Domain().SpreadDecisions(lister)",
			new: "",
			pkg: pkg, test: "Preempt/maps/statuses",
		},
		{
			name: "undecided-status-left", file: "internal/offptr/joint.go",
			old: "s.phase() == jointUndecided || s.phase() != jointFree",
			new: "s.phase() == jointCommitted",
			pkg: pkg, test: "Kill/maps/joint/ticks",
		},
		{
			name: "unopened-object-not-recovered", file: "internal/object/patrol.go",
			old: "\t\te.adoptDead()",
			new: "",
			pkg: pkg, test: "Kill/maps/joint/patrol",
		},
		{
			name: "transaction-asks-for-no-patrol", file: "internal/txn/commit.go",
			old: "tx.attachment.Directory.WantPatrols()",
			new: "",
			pkg: pkg, test: "Kill/maps/one-map/patrol",
		},
		{
			name: "patroller-counts-as-an-opener", file: "internal/object/patrol.go",
			old: "kind.Hooks(e), true",
			new: "kind.Hooks(e), false",
			pkg: pkg, test: "Preempt/one/remove",
		},
	}...)
}
