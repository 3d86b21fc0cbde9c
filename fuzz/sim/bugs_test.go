//go:build sim

package sim_test

var plantedBugs = []plantedBug{
	// Guards.
	{
		name: "hazard-not-rechecked", file: "internal/offptr/guard.go",
		old: "link.Load() == p {",
		new: "true {",
		pkg: "internal/structures/queue", test: "Stop/queue/first",
	},
	{
		name: "search-not-rechecked", file: "internal/offptr/chain/find.go",
		old: "now != cur {",
		new: "false {",
		pkg: "internal/structures/list", test: "Stop/list/search",
	},
	{
		name: "dead-unlinker-ignored", file: "internal/offptr/recover.go",
		old: "!d.Linked(reader, block, false)",
		new: "false",
		pkg: "fuzz/sim", test: "Kill/stack/push-pop",
	},
	{
		name: "linked-node-discarded", file: "internal/offptr/recover.go",
		old: "value&linking == 0",
		new: "true",
		pkg: "internal/structures/list", test: "Kill/list/insert",
	},
	{
		name: "intent-cleared-early", file: "internal/offptr/recover.go",
		old: "d, block := g.domain, blockOf(value)",
		new: "d, block := g.domain, blockOf(value); if i == &g.unlinking { g.complete(i) }",
		pkg: "fuzz/sim", test: "KillRecoverer/stack/push-pop",
	},
	{
		name: "teardown-misses-allocated", file: "internal/offptr/recover.go",
		old: "block != 0 { // its owner",
		new: "false { //",
		pkg: "internal/structures/queue", test: "Kill/queue/first/remove",
	},

	// Peers, the heap and the directory.
	{
		name: "slot-emptied-early", file: "internal/segment/peer/liveness.go",
		old: "releasePages(slot.touched.Load())",
		new: "touched := slot.touched.Load(); slot.vacate(); releasePages(touched)",
		pkg: "internal/segment/heap", test: "KillRecoverer/heap/small",
	},
	{
		name: "ticks-miss-deaths", file: "internal/object/maintenance.go",
		old: " || deaths != m.deaths",
		new: "",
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
		name: "remover-misses-opener", file: "internal/object/directory.go",
		old: "CompareAndSwap(state, removed)",
		new: "Swap(removed) != removed",
		pkg: "internal/structures/domain", test: "Preempt/domain/open-remove",
	},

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
		old: "peers.Deaths()",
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
		old: "errors.Join(err, e.windUp())",
		new: "err",
		pkg: "internal/structures/queue", test: "Kill/auto-remove/last-out",
	},
	{
		name: "detach-asks-for-no-sweep", file: "internal/object/ephemeral.go",
		old: "{ d.sweeper.asked.Add(1) }",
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

	// Compaction, and giving memory back.
	{
		name: "deepest-pages-mixed-up", file: "internal/structures/hashmap/pages.go",
		old: "descend(mem, &t.double, n/linksPerPage)",
		new: "descend(mem, &t.single, n/linksPerPage)",
		pkg: "internal/structures/hashmap", test: "Kill/map/deepest-page",
	},
	{
		name: "moved-without-cas", file: "internal/offptr/chain/move.go",
		old: "n.next.CompareAndSwap(succ, Ref(moved.At)|mark)",
		new: "n.next.Swap(Ref(moved.At)|mark) != 1",
		pkg: "internal/structures/list", test: "Preempt/list/compact",
	},
	{
		name: "moved-without-intent", file: "internal/offptr/guard.go",
		old: "State: g.state(heap.Live), Intent: &g.allocating})",
		new: "State: g.state(heap.Live)}); g.allocating.StoreRelease(heap.Intent(block))",
		pkg: "internal/structures/hashmap", test: "Kill/map/compact",
	},
	{
		name: "punched-before-tagged", file: "internal/segment/heap/hollow.go",
		old: "h.describe(p, run, uint64(n))",
		new: "defer h.describe(p, run, uint64(n))",
		pkg: "internal/segment/heap", test: "Kill/heap/trim",
	},
	{
		name: "punched-after-release", file: "internal/segment/heap/hollow.go",
		old: "err := h.file.Punch(",
		new: "h.release(p); defer h.acquire(p); err := h.file.Punch(",
		pkg: "internal/segment/heap", test: "Stop/heap/trim",
	},
	{
		name: "freed-before-refilled", file: "internal/segment/heap/hollow.go",
		old: "if err := h.file.Commit(",
		new: "h.stateOf(p, 0).Store(Free); if err := h.file.Commit(",
		pkg: "internal/segment/heap", test: "Kill/heap/refill",
	},
	{
		name: "reaper-keeps-to-first-group", file: "internal/segment/heap/recover.go",
		old: "touched&groupBit(first) == 0",
		new: "first > 0",
		pkg: "internal/segment/heap", test: "Kill/heap/two-groups",
	},

	// The map.
	{
		name: "value-read-unprotected", file: "internal/structures/keyed/inplace.go",
		old: "KeepOnly(place.At.Block())",
		new: "KeepOnly(0)",
		pkg: "internal/structures/hashmap", test: "Stop/in-place/replace",
	},
	{
		name: "filled-node-forgotten", file: "internal/structures/keyed/inplace.go",
		old: "shm.RaceRelease(h.Root)",
		new: "c.Guard.Link(func() bool { return true })",
		pkg: "internal/structures/hashmap", test: "Kill/in-place/replace",
	},
	{
		name: "clear-ends-early", file: "internal/structures/keyed/clear.go",
		old: "return batch, more",
		new: "return batch, false",
		pkg: "internal/structures/hashmap", test: "Preempt/map/clear",
	},
	{
		name: "fast-find-not-rechecked", file: "internal/offptr/chain/find_fast.go",
		old: "if prev.Load() != cur {",
		new: "if false {",
		pkg: "internal/structures/hashmap", test: "Stop/map/load",
	},
	{
		name: "fast-find-trusts-a-marked-node", file: "internal/offptr/chain/find_fast.go",
		old: "n.header.next.Load().marked() || ",
		new: "",
		pkg: "internal/structures/hashmap", test: "Stop/map/load-replaced",
	},
	{
		name: "fast-find-ends-at-any-sentinel", file: "internal/offptr/chain/find_fast.go",
		old: " && cur.sentinelOrder() > order",
		new: "",
		pkg: "internal/structures/hashmap", test: "Stop/map/load-grown",
	},
	{
		name: "fast-find-from-an-unready-bucket", file: "internal/structures/hashmap/snapshot.go",
		old: " || b.state.Load() != ready",
		new: "",
		pkg: "internal/structures/hashmap", test: "Stop/map/load-splitting",
	},
	{
		name: "value-copied-unprotected", file: "internal/structures/hashmap/typed.go",
		old: "shm.Step(shm.Plain)",
		new: "chain.EndTryFind(g); shm.Step(shm.Plain)",
		pkg: "internal/structures/hashmap", test: "Stop/map/load",
	},
	{
		name: "bucket-claim-stolen", file: "internal/structures/hashmap/buckets.go",
		old: " || claimant != 0 && !peers.Gone(claimant)",
		new: "",
		pkg: "internal/structures/hashmap", test: "Stop/map/split",
	},
	{
		name: "bucket-linked-twice", file: "internal/offptr/chain/change.go",
		old: "if p.Found {\n\t\t\treturn\n",
		new: "if false {\n",
		pkg: "internal/structures/hashmap", test: "Kill/map/split",
	},

	// The skip list.
	{
		name: "level-not-rechecked", file: "internal/structures/skiplist/search.go",
		old: "now != cur {",
		new: "false {",
		pkg: "internal/structures/skiplist", test: "Stop/skiplist/search",
	},
	{
		name: "deleted-tower-left-linked", file: "internal/structures/skiplist/change.go",
		old: "if isTall {",
		new: "if isTall && false {",
		pkg: "internal/structures/skiplist", test: "Kill/skiplist/pop",
	},
	{
		name: "late-link-left", file: "internal/structures/skiplist/change.go",
		old: "x.Chain.UnlinkTarget(g) // the deleter's",
		new: "// the deleter's",
		pkg: "internal/structures/skiplist", test: "Stop/skiplist/build-delete",
	},
	{
		name: "maker-holds-no-target", file: "internal/structures/skiplist/change.go",
		old: "g.CopyHazard(chain.TargetSlot, n.At.Block())",
		new: "",
		pkg: "internal/structures/skiplist", test: "Stop/skiplist/build-delete",
	},
	{
		name: "mark-overwritten", file: "internal/structures/skiplist/change.go",
		old: "succ.marked() || !next",
		new: "!next",
		pkg: "internal/structures/skiplist", test: "Stop/skiplist/build-delete",
	},
	{
		name: "hazards-read-once", file: "internal/offptr/scan.go",
		old: "if d.RetiresEarly {",
		new: "if false {",
		pkg: "internal/structures/skiplist", test: "Preempt/skiplist/retired-early",
	},
	{
		name: "popped-by-two", file: "internal/structures/keyed/ends.go",
		old: "if t.Nodes.Delete(c.Guard, place) {",
		new: "if t.Nodes.Delete(c.Guard, place) || true {",
		pkg: "internal/structures/skiplist", test: "Preempt/skiplist/pop",
	},

	// The cache, and the tallies that give its size.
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
		name: "update-ignores-a-change", file: "internal/structures/cache/typed.go",
		old: " && n.expiry.Load() == s.expiry && bytes.Equal(n.payload, s.value.Bytes)",
		new: " || bytes.Equal(nil, nil) && n.isClaim()",
		pkg: "internal/structures/cache", test: "Preempt/cache/replace",
	},
	{
		name: "dead-sweeper-trusted", file: "internal/structures/cache/cache.go",
		old: "h.doubtDueTimes()",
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
		name: "result-stored-over-a-change", file: "internal/structures/cache/typed.go",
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

	// Mutexes and events.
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
		name: "hint-obeyed-for-ever", file: "internal/sync/mutex_wait.go",
		old: "case untilStarving <= 0:",
		new: "case untilStarving <= 0 && (m.unlocked.hint() == 0 || m.owner.Load() != 0):",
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

	// The liveness scan in a crowd.
	{
		name: "scan-never-moves-on", file: "internal/segment/peer/scan.go",
		old: "(first + n) % used",
		new: "first",
		pkg: "internal/segment/peer", test: "Kill/crowd/shares",
	},
	{
		name: "scan-awaits-scanner", file: "internal/segment/peer/scan.go",
		old: "slots := r.usedSlots()",
		new: "if r.header.lastShare.Swap(1) == 1 { return }; defer r.header.lastShare.Store(0); slots := r.usedSlots()",
		pkg: "internal/segment/peer", test: "Kill/crowd/shares",
	},
}
