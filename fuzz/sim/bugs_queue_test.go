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
			name: "lease-pins-nothing", file: "internal/structures/queue/queue.go",
			old: "Pinned: q.pinnedChunks",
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
			name: "receive-fails-without-lease", file: "internal/structures/queue/lease_pool.go",
			old: "err = errNoLease",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/queue/no-lease",
		},
		{
			name: "ring-gap-ignored", file: "internal/structures/queue/ring.go",
			old: "if !entry.bears(count) || !isLease {",
			new: "if !isLease { continue }; if false {",
			pkg: "internal/structures/queue", test: "Preempt/queue/ring",
		},
		{
			name: "ack-not-noted", file: "internal/structures/queue/delivery.go",
			old: "asked&watched != 0 {",
			new: "false {",
			pkg: "internal/structures/queue", test: "Preempt/limit/census-ack",
		},
		{
			name: "claim-not-noted", file: "internal/structures/queue/lease.go",
			old: "if c.isWatched() {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/limit/census-receive",
		},
		{
			name: "confirmation-not-noted", file: "internal/structures/queue/lease.go",
			old: "if v.isWatched() {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/limit/census-receive",
		},
		{
			name: "census-outlives-a-death", file: "internal/structures/queue/census.go",
			old: "q.handle.Domain.Peers.Deaths()",
			new: "0",
			pkg: "internal/structures/queue", test: "Kill/limit/census-ack",
		},

		// What the queue has for a pool of workers.
		{
			name: "delay-not-rechecked", file: "internal/structures/queue/returns.go",
			old: "if c.deferIfDelayed(at) {",
			new: "if false {",
			pkg: "internal/structures/queue", test: "Preempt/delay/again",
		},
		{
			name: "delay-in-force-before-its-time", file: "internal/structures/queue/outcome.go",
			old: "l.due.StoreRelease(due)",
			new: "defer l.due.StoreRelease(due)",
			pkg: "internal/structures/queue", test: "Kill/delay/clock-back",
		},
		{
			name: "delay-never-ends", file: "internal/structures/queue/delay.go",
			old: "q.delays.add(at, due)",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/delay/due",
		},
		{
			name: "expired-delivery-settled", file: "internal/structures/queue/deadline.go",
			old: "!q.deadlines.remove(r) {",
			new: "!q.deadlines.remove(r) && false {",
			pkg: "internal/structures/queue", test: "Preempt/deadline/same-lease",
		},
		{
			name: "extension-ignored", file: "internal/structures/queue/agenda.go",
			old: "{ a.move(item, due) }",
			new: "{}",
			pkg: "internal/structures/queue", test: "Preempt/deadline/extend",
		},
		{
			name: "acked-before-forwarded", file: "internal/structures/queue/deadletter.go",
			old: "if c.dead.push(",
			new: "l.state.Store(0); if c.dead.push(",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/forward",
		},
		{
			name: "death-on-trial-not-counted", file: "internal/structures/queue/trial.go",
			old: "l.record(unexplained, 1)",
			new: "l.record(unexplained, 0)",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/trial",
		},
		{
			name: "every-death-counted", file: "internal/structures/queue/trial.go",
			old: "if e == onTrial {",
			new: "if e == onTrial || e == unexplained {",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/trial",
		},
		{
			name: "end-of-trial-unannounced", file: "internal/structures/queue/trial.go",
			old: "w.queue.announceReturn(w.suspect)",
			new: "_ = w",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/close",
		},
		{
			name: "close-taken-for-a-death", file: "internal/structures/queue/lease_pool.go",
			old: "l.record(givenBack, 0)",
			new: "",
			pkg: "internal/structures/queue", test: "Kill/dead-letter/close",
		},
		{
			name: "second-pin-out-of-order", file: "internal/structures/queue/receive_inplace.go",
			old: "c.leasesAfter(first)",
			new: "c.leases",
			pkg: "internal/structures/queue", test: "Preempt/bytes/return-inplace",
		},
		{
			name: "unused-wake-up-kept", file: "internal/structures/queue/relay.go",
			old: "q.root.arrivals.NotifyOne()",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/any/baton",
		},
		{
			name: "death-starts-no-sweep", file: "internal/object/ephemeral.go",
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
			name: "detach-asks-for-no-sweep", file: "internal/object/ephemeral.go",
			old: "{ d.sweeps.asked.Add(1) }",
			new: "{}",
			pkg: "internal/structures/queue", test: "Preempt/auto-remove/detach",
		},
		{
			name: "unannounced-return-not-recovered", file: "internal/structures/queue/lease.go",
			old: "q.root.recovered.Load() != deaths",
			new: "false",
			pkg: "internal/structures/queue", test: "Kill/delay/due",
		},

		// The queue's fast paths.
		{
			name: "fast-push-published-before-written", file: "internal/structures/queue/push.go",
			old: "shm.Copy(r.Payload().All(), payload)\n\t\t\tpushed = p.publish(r)",
			new: "pushed = p.publish(r); shm.Copy(r.Payload().All(), payload)",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-push-batch",
		},
		{
			name: "reserved-without-cas", file: "internal/structures/queue/typed_push.go",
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
			name: "value-popped-without-cas", file: "internal/structures/queue/typed_take.go",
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
			name: "value-published-before-written", file: "internal/structures/queue/typed_push.go",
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
			name: "fast-pop-ignores-returns", file: "internal/structures/queue/typed_take.go",
			old: "r.Header || q.root.returns.Load() != c.returnsSeen",
			new: "r.Header",
			pkg: "internal/structures/queue", test: "Preempt/queue/fast-return",
		},
		{
			name: "bytes-pop-ignores-returns", file: "internal/structures/queue/take_fast.go",
			old: "c.root.returns.Load() != c.returnsSeen || ",
			new: "",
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
			name: "value-push-ignores-limit", file: "internal/structures/queue/typed_push.go",
			old: " && p.Tail.Sequence(from) < p.budget.end",
			new: "",
			pkg: "internal/structures/queue", test: "Preempt/limit/wait",
		},
		{
			name: "value-pop-confirms-nothing", file: "internal/structures/queue/typed_take.go",
			old: "from == c.ownClaim",
			new: "true",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "fast-ack-settles-nothing", file: "internal/structures/queue/delivery.go",
			old: "c.settle(d.receipt)\n\t\t\tlent.Release()",
			new: "_ = c; lent.Release()",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "fast-receive-confirms-nothing", file: "internal/structures/queue/take_fast.go",
			old: "c.confirm(&c.head, from)",
			new: "",
			pkg: "internal/structures/queue", test: "Kill/queue/fast-receive",
		},
		{
			name: "leased-without-cas", file: "internal/structures/queue/lease.go",
			old: "!c.head.HeadCursor.CompareAndSwap(from, withLease(to, at))",
			new: "c.head.HeadCursor.Swap(withLease(to, at)) == 1<<63",
			pkg: "internal/structures/queue", test: "Preempt/queue/receive",
		},
	}...)
}
