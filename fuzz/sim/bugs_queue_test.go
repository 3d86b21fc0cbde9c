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
			name: "pending-lease-dropped", file: "internal/structures/queue/lease.go",
			old: "v.confirm(&o, o.HeadCursor.Load())",
			new: "_ = o",
			pkg: "internal/structures/queue", test: "Kill/queue/receive",
		},
		{
			name: "lease-pins-nothing", file: "internal/structures/queue/view.go",
			old: "Pinned: v.pinnedBlocks",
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
			name: "unlinked-resting-chunk-leaks", file: "internal/structures/queue/shrink.go",
			old: "defer p.guard.Discard()",
			new: "defer p.guard.Link(func() bool { return true })",
			pkg: "internal/structures/queue", test: "Preempt/queue/shrink",
		},
		{
			name: "ack-leaves-the-summary", file: "internal/structures/queue/delivery.go",
			old: "c.forgetSummary(h.lease)",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/summary/ack",
		},
		{
			name: "claim-leaves-the-summary", file: "internal/structures/queue/take_fast.go",
			old: "c.forgetSummary(l)",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/summary/receive",
		},
		{
			name: "confirmation-leaves-the-summary", file: "internal/structures/queue/lease.go",
			old: "v.forgetSummary(l)\n\t\tl.state.CompareAndSwap",
			new: "l.state.CompareAndSwap",
			pkg: "internal/structures/queue", test: "Preempt/summary/receive",
		},
		{
			name: "return-leaves-the-summary", file: "internal/structures/queue/lease.go",
			old: "l.owner.Store(returned)\n\t\tv.forgetSummary(l)",
			new: "l.owner.Store(returned)",
			pkg: "internal/structures/queue", test: "Preempt/queue/summary",
		},
		{
			name: "summary-stored-without-cas", file: "internal/structures/queue/lease_table.go",
			old: "t.summary.CompareAndSwap(token, s)",
			new: "t.summary.Store(s)",
			pkg: "internal/structures/queue", test: "Preempt/summary/scan",
		},
		{
			name: "receive-fails-without-lease", file: "internal/structures/queue/holding.go",
			old: "err = errNoLease",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/queue/no-lease",
		},

		// What the queue has for a pool of workers.
		{
			name: "returned-lease-not-rechecked", file: "internal/structures/queue/take.go",
			old: "h != nil && entryOf(h.at, h.lease) != expected:",
			new: "false:",
			pkg: "internal/structures/queue", test: "Preempt/delay-bytes/again",
		},
		{
			name: "earliest-not-lowered", file: "internal/structures/queue/delayed.go",
			old: "ch.earliest < earliest && !offptr",
			new: "false && !offptr",
			pkg: "internal/structures/queue", test: "Preempt/delay/due",
		},
		{
			name: "earliest-raised-unguarded", file: "internal/structures/queue/delayed.go",
			old: "offptr.Stage(commit, &c.root.entered, before.entered, before.entered) && ",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/delay/earliest",
		},
		{
			name: "entry-unannounced", file: "internal/structures/queue/delayed.go",
			old: "if ch.lowers {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/delay/wake",
		},
		{
			name: "map-entered-after-close", file: "internal/structures/queue/delayed.go",
			old: "ch.isNew && q.root.closing.Load() != 0",
			new: "false",
			pkg: "internal/structures/queue", test: "Preempt/delay/closing",
		},
		{
			name: "eof-misses-a-move", file: "internal/structures/queue/room.go",
			old: "moves{offptr.Read(c.guard, &c.root.entered), before.left}.inMap()",
			new: "before.inMap()",
			pkg: "internal/structures/queue", test: "Preempt/delay/eof",
		},
		{
			name: "budget-outlives-a-delayed-push", file: "internal/structures/queue/delayed.go",
			old: "q.root.revision.Add(1)",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/delay/budget",
		},
		{
			name: "error-text-not-pinned", file: "internal/structures/queue/lease.go",
			old: "text != 0 {",
			new: "false {",
			pkg: "internal/structures/queue", test: "Preempt/delay-bytes/error",
		},
		{
			name: "lease-cleared-outside-the-move", file: "internal/structures/queue/delayed.go",
			old: "if !offptr.Stage(commit, &h.state, h.state.Load(), 0) {",
			new: "if h.state.Store(0); false {",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/forward",
		},
		{
			name: "hazards-not-read-again", file: "internal/structures/queue/lease.go",
			old: "return v.domain.AppendHazards(blocks)",
			new: "return blocks",
			pkg: "internal/structures/queue", test: "Preempt/bytes/return-inplace",
		},
		{
			name: "expired-delivery-settled", file: "internal/structures/queue/deadline.go",
			old: "h.ticket.CompareAndSwap(h.timed, h.timed|hasExpired)",
			new: "h.state.Load() != 0",
			pkg: "internal/structures/queue", test: "Preempt/deadline/same-lease",
		},
		{
			name: "extension-ignored", file: "internal/structures/queue/deadline.go",
			old: "h.timed, h.deadline = d.ticket, deadlineAfter(monotonicNow(), q.ackDeadline)",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/deadline/extend",
		},
		{
			name: "death-on-trial-not-counted", file: "internal/structures/queue/history.go",
			old: "if h.isAlone {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/trial",
		},
		{
			name: "every-death-counted", file: "internal/structures/queue/history.go",
			old: "if h.isAlone {",
			new: "if true {",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/trial",
		},
		{
			name: "close-taken-for-a-death", file: "internal/structures/queue/holding.go",
			old: "case q.isClosedByPanic.Load():",
			new: "case true:",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/close",
		},
		{
			name: "unused-wake-up-kept", file: "internal/structures/queue/any.go",
			old: "q.root.arrivals.NotifyOne()",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/any/baton",
		},
		{
			name: "death-starts-no-sweep", file: "internal/object/sweep.go",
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
			name: "detach-asks-for-no-sweep", file: "internal/object/sweep.go",
			old: "{ d.sweeps.asked.Add(1) }",
			new: "{}",
			pkg: "internal/structures/queue", test: "Preempt/auto-remove/detach",
		},
		{
			name: "unannounced-return-not-recovered", file: "internal/structures/queue/lease.go",
			old: "case owner == returned && isNewDeath:",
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
			name: "bytes-popped-without-cas", file: "internal/structures/queue/take_fast.go",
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
			name: "fast-pop-takes-reserved", file: "internal/structures/queue/take_fast.go",
			old: "h.Phase() != chunklog.Published || ",
			new: "h.Phase() == chunklog.Vacant || h.Phase() > chunklog.Published || ",
			pkg: "internal/structures/queue", test: "Preempt/queue/cancel",
		},
		{
			name: "fast-pop-ignores-returns", file: "internal/structures/queue/typed.go",
			old: "r.Header || q.hasNews()",
			new: "r.Header",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-return",
		},
		{
			name: "bytes-pop-ignores-returns", file: "internal/structures/queue/take_fast.go",
			old: "if c.hasNews() {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/bytes/fast-return",
		},
		{
			name: "batch-popped-without-cas", file: "internal/structures/queue/take_fast.go",
			old: "!c.head.HeadCursor.CompareAndSwap(from, to)",
			new: "c.head.HeadCursor.Swap(to) == 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-pop-batch",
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
			old: "from == c.ownClaim",
			new: "true",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "fast-ack-settles-nothing", file: "internal/structures/queue/delivery.go",
			old: "h.state.Store(0)\n\tlent.State.Local.consumer.noteCleared(h)",
			new: "",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "fast-receive-confirms-nothing", file: "internal/structures/queue/take_fast.go",
			old: "c.confirm(&c.head, from)",
			new: "",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "leased-without-cas", file: "internal/structures/queue/take_fast.go",
			old: "!c.head.HeadCursor.CompareAndSwap(from, withLease(to, h.at))",
			new: "c.head.HeadCursor.Swap(withLease(to, h.at)) == 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/queue/receive",
		},
	}...)
}
