//go:build sim

package sim_test

func init() {
	plantedBugs = append(plantedBugs, []plantedBug{
		// The queue's slow paths.
		{
			name: "published-before-written", file: "internal/structures/chunklog/append.go",
			old: "shm.Copy(r.Payload().All(), payload[:r.Payload().Size()])\n\t\tif a.Publish(r) {",
			new: "if a.Publish(r) { shm.Copy(r.Payload().All(), payload[:r.Payload().Size()])",
			pkg: "internal/structures/queue", test: "Kill/queue/first",
		},
		{
			name: "consumer-awaits-producer", file: "internal/structures/chunklog/read.go",
			old: "word.CompareAndSwap(h, h.In(Cancelled))",
			new: "",
			pkg: "internal/structures/queue", test: "Stop/queue/cancel",
		},
		{
			name: "tail-left-behind", file: "internal/structures/chunklog/log.go",
			old: "l.ends.Tail.CompareAndSwap(at, next)",
			new: "",
			pkg: "internal/structures/queue", test: "Kill/queue/turnover",
		},
		{
			name: "pending-lease-dropped", file: "internal/structures/lease/pool.go",
			old: "p.Front(&o)",
			new: "_ = o",
			pkg: "internal/structures/queue", test: "Kill/queue/receive",
		},
		{
			name: "lease-pins-nothing", file: "internal/structures/queue/view.go",
			old: "Pinned: v.leases.Pinned",
			new: "Pinned: nil",
			pkg: "internal/structures/queue", test: "Preempt/queue/pinned",
		},

		// The queue when it is full, crowded or idle.
		{
			name: "grown-chunk-overruns", file: "internal/structures/chunklog/tail.go",
			old: "a.InitChunk(at, size-ChunkHeaderSize)",
			new: "a.InitChunk(at, size-ChunkHeaderSize+size/minChunk*shm.CacheLine)",
			pkg: "internal/structures/queue", test: "Kill/queue/grow",
		},
		{
			name: "unlinked-resting-chunk-leaks", file: "internal/structures/queue/call.go",
			old: "defer c.guard.Discard()",
			new: "defer c.guard.Link(func() bool { return true })",
			pkg: "internal/structures/queue", test: "Preempt/queue/shrink",
		},
		{
			name: "ack-names-no-lease", file: "internal/structures/lease/tally.go",
			old: "t.set(messages|name, units|name, size)\n\tl.state.Store(0)",
			new: "t.set(messages, units, size); _ = name; l.state.Store(0)",
			pkg: "internal/structures/queue", test: "Kill/queue/eof",
		},
		{
			name: "receive-names-no-lease", file: "internal/structures/lease/tally.go",
			old: "t.set(messages|name, units|name, size)\n\tif !head",
			new: "_ = name; if !head",
			pkg: "internal/structures/queue", test: "Kill/queue/receive",
		},
		{
			name: "adopter-leaves-the-name", file: "internal/structures/lease/pool.go",
			old: "t.dropName(l)",
			new: "_ = t",
			pkg: "internal/structures/queue", test: "Kill/queue/receive",
		},
		{
			name: "table-hides-a-return", file: "internal/structures/lease/pool.go",
			old: "l.owner.Store(Returned)\n\t\tp.tableAt(l.table.Load()).returns.Add(1)",
			new: "l.owner.Store(Returned)",
			pkg: "internal/structures/queue", test: "Preempt/queue/baton-return",
		},
		{
			name: "guard-keeps-a-dead-name", file: "internal/structures/lease/pool.go",
			old: "t.dropName(p.ref(at))",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/queue/heir",
		},
		{
			name: "staged-lease-adopted", file: "internal/structures/lease/pool.go",
			old: "if offptr.IsStaged(l.state.Load()) {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/delay/staged",
		},
		{
			name: "receive-fails-without-lease", file: "internal/structures/queue/consumer.go",
			old: "return errNoLease",
			new: "return noMemory",
			pkg: "internal/structures/queue", test: "Preempt/queue/no-lease",
		},

		// What the queue has for a pool of workers.
		{
			name: "returned-lease-not-rechecked", file: "internal/structures/queue/returned.go",
			old: "if s != q.leases.Snapshot(s.At) {\n\t\tq.owned",
			new: "if false { q.owned",
			pkg: "internal/structures/queue", test: "Preempt/delay-bytes/again",
		},
		{
			name: "earliest-not-lowered", file: "internal/structures/delayed/commit.go",
			old: "b.earliest < earliest && !offptr",
			new: "false && !offptr",
			pkg: "internal/structures/queue", test: "Preempt/delay/due",
		},
		{
			name: "earliest-raised-unguarded", file: "internal/structures/delayed/commit.go",
			old: "offptr.Stage(commit, &a.root.entered, a.entered, a.entered) && ",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/delay/earliest",
		},
		{
			name: "entry-unannounced", file: "internal/structures/queue/change.go",
			old: "&& ch.isFirst {",
			new: "&& false {",
			pkg: "internal/structures/queue", test: "Preempt/delay/wake",
		},
		{
			name: "map-entered-after-close", file: "internal/structures/queue/change.go",
			old: "err != nil || ch.isRefusedByClose()",
			new: "err != nil",
			pkg: "internal/structures/queue", test: "Preempt/delay/closing",
		},
		{
			name: "eof-misses-a-move", file: "internal/structures/queue/count.go",
			old: "n, _ = c.leases.Held(c.guard)\n\t}\n\treturn n + c.root.delayed.Entered(c.guard) - left",
			new: "}; entered := c.root.delayed.Entered(c.guard); if readsTallies { n, _ = c.leases.Held(c.guard) }; return n + entered - left",
			pkg: "internal/structures/queue", test: "Preempt/delay/eof",
		},
		{
			name: "budget-outlives-a-delayed-push", file: "internal/structures/queue/change.go",
			old: "ch.root.revision.Add(1)",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/delay/budget",
		},
		{
			name: "error-text-not-pinned", file: "internal/structures/lease/pool.go",
			old: "text != 0 {",
			new: "false {",
			pkg: "internal/structures/queue", test: "Preempt/delay-bytes/error",
		},
		{
			name: "lease-cleared-outside-the-move", file: "internal/structures/lease/tally.go",
			old: "if !offptr.Stage(commit, &l.state, l.state.Load(), 0) {",
			new: "if l.state.Store(0); false {",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/forward",
		},
		{
			name: "hazards-not-read-again", file: "internal/structures/lease/pool.go",
			old: "return p.domain.AppendHazards(blocks), leases",
			new: "return blocks, leases",
			pkg: "internal/structures/queue", test: "Preempt/bytes/return-inplace",
		},
		{
			name: "expired-delivery-settled", file: "internal/structures/queue/owned.go",
			old: "l.ticket.CompareAndSwap(l.timed, l.timed|hasExpired)",
			new: "l.ticket.Load() == l.timed",
			pkg: "internal/structures/queue", test: "Preempt/deadline/same-lease",
		},
		{
			name: "extension-ignored", file: "internal/structures/queue/delivery.go",
			old: "l.timed, l.deadline = d.ticket, o.deadlineFrom(o.now())",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/deadline/extend",
		},
		{
			name: "death-on-trial-not-counted", file: "internal/structures/lease/history.go",
			old: "h&IsAlone != 0",
			new: "false",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/trial",
		},
		{
			name: "every-death-counted", file: "internal/structures/lease/history.go",
			old: "h&IsAlone != 0",
			new: "true",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/trial",
		},
		{
			name: "close-taken-for-a-death", file: "internal/structures/queue/owned.go",
			old: "case isDeath:",
			new: "case true:",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/close",
		},
		{
			name: "unused-wake-up-kept", file: "internal/structures/queue/any.go",
			old: "c.root.arrivals.NotifyOne()",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/any/baton",
		},
		{
			name: "death-starts-no-patrol", file: "internal/object/patrol.go",
			old: "asked + d.env.Peers.Deaths()",
			new: "asked",
			pkg: "internal/structures/queue", test: "Kill/auto-remove/create",
		},
		{
			name: "abandoned-queue-left-open", file: "internal/object/ephemeral.go",
			old: "cmp.Or(e.windUp(), err)",
			new: "cmp.Or(err)",
			pkg: "internal/structures/queue", test: "Kill/auto-remove/last-out",
		},
		{
			name: "detach-asks-for-no-patrol", file: "internal/object/patrol.go",
			old: "{ d.patrols.asked.Add(1) }",
			new: "{}",
			pkg: "internal/structures/queue", test: "Preempt/auto-remove/detach",
		},
		{
			name: "unannounced-return-not-recovered", file: "internal/structures/lease/pool.go",
			old: "case owner == Returned && isNewDeath:",
			new: "case false:",
			pkg: "internal/structures/queue", test: "Kill/queue/nack",
		},

		// The queue's fast paths.
		{
			name: "fast-push-published-before-written", file: "internal/structures/queue/push.go",
			old: "shm.Copy(r.Payload().All(), payload)\n\t\t\tpushed = p.publish(r)",
			new: "pushed = p.publish(r); shm.Copy(r.Payload().All(), payload)",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-push-batch",
		},
		{
			name: "reserved-without-cas", file: "internal/structures/queue/typed.go",
			old: "r.Word.CompareAndSwap(chunklog.VacantHeader, r.Header)",
			new: "r.Word.Swap(r.Header) != 1",
			pkg: "internal/structures/queue", test: "Preempt/queue/cancel",
		},
		{
			name: "pair-set-without-cas", file: "internal/shm/word.go",
			old: "return setPair(&w.v, uint64(first), second)",
			new: "*(*[2]uint64)(unsafe.Pointer(w)) = [2]uint64{uint64(first), second}; return true",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-pair",
		},
		{
			name: "cancelled-record-published", file: "internal/structures/chunklog/append.go",
			old: "r.Word.CompareAndSwap(r.Header, r.Header.In(Published))",
			new: "r.Word.Swap(r.Header.In(Published)) != 1",
			pkg: "internal/structures/queue", test: "Preempt/queue/cancel",
		},
		{
			name: "value-popped-without-cas", file: "internal/structures/queue/typed.go",
			old: "c.head.HeadCursor.CompareAndSwap(from, to)",
			new: "c.head.HeadCursor.Swap(to) != 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-pop",
		},
		{
			name: "bytes-popped-without-cas", file: "internal/structures/queue/consumer.go",
			old: "!head.HeadCursor.CompareAndSwap(from, to)",
			new: "head.HeadCursor.Swap(to) == 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/bytes/fast-pop",
		},
		{
			name: "value-published-before-written", file: "internal/structures/queue/typed.go",
			old: "shm.Step(shm.Plain)\n\t\t\t*(*T)(r.Payload().Base()) = *v\n\t\t\tpushed = p.Publish(r)",
			new: "pushed = p.Publish(r); shm.Step(shm.Plain); *(*T)(r.Payload().Base()) = *v",
			pkg: "internal/structures/queue", test: "Kill/queue/cancel",
		},
		{
			name: "fast-pop-takes-reserved", file: "internal/structures/queue/consumer.go",
			old: "|| h.Phase() != chunklog.Published {",
			new: "|| h.Phase() == chunklog.Vacant || h.Phase() > chunklog.Published {",
			pkg: "internal/structures/queue", test: "Preempt/queue/cancel",
		},
		{
			name: "fast-pop-ignores-returns", file: "internal/structures/queue/typed.go",
			old: "r.Header || q.Untyped.mayHaveRetry()",
			new: "r.Header",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-return",
		},
		{
			name: "bytes-pop-ignores-returns", file: "internal/structures/queue/consumer.go",
			old: "if c.mayHaveRetry() {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/bytes/fast-return",
		},
		{
			name: "slow-pop-without-cas", file: "internal/structures/queue/consumer.go",
			old: "!c.head.HeadCursor.CompareAndSwap(from, to)",
			new: "c.head.HeadCursor.Swap(to) == 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/queue/unlink",
		},
		{
			name: "batch-reserved-without-cas", file: "internal/structures/chunklog/append.go",
			old: "!r.Word.CompareAndSwap(VacantHeader, r.Header)",
			new: "r.Word.Swap(r.Header) == 1",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-push-batch",
		},
		{
			name: "value-push-ignores-limit", file: "internal/structures/queue/typed.go",
			old: " && p.Tail.Sequence(from) < p.budgetEnd()",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/limit/wait",
		},
		{
			name: "value-pop-confirms-nothing", file: "internal/structures/queue/typed.go",
			old: "from == c.ownCursor",
			new: "true",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "fast-ack-settles-nothing", file: "internal/structures/queue/delivery.go",
			old: "size := c.tally.Clear(l.Ref)",
			new: "size := l.MessageSize()",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "fast-receive-confirms-nothing", file: "internal/structures/queue/consumer.go",
			old: "\t\tc.leases.Confirm(&c.head, from)",
			new: "",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "leased-without-cas", file: "internal/structures/lease/tally.go",
			old: "!head.HeadCursor.CompareAndSwap(from, l.Tag(to))",
			new: "head.HeadCursor.Swap(l.Tag(to)) == 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/queue/receive",
		},
	}...)
}
