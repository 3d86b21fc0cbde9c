//go:build sim

package sim_test

var plantedBugs = []plantedBug{
	{
		name: "hazard-not-rechecked", file: "internal/hazard/guard.go",
		old: "link.Load() == block {",
		new: "true {",
		pkg: "internal/structures/queue", test: "Stop/queue/first",
	},
	{
		name: "search-not-rechecked", file: "internal/chain/chain.go",
		old: "now != cur {",
		new: "false {",
		pkg: "internal/structures/list", test: "Stop/list/search",
	},
	{
		name: "dead-unlinker-ignored", file: "internal/hazard/domain.go",
		old: "!d.Linked(eye, block, false)",
		new: "false",
		pkg: "fuzz/sim", test: "Kill/stack/push-pop",
	},
	{
		name: "linked-node-discarded", file: "internal/hazard/domain.go",
		old: "value&offered == 0",
		new: "true",
		pkg: "internal/structures/list", test: "Kill/list/insert",
	},
	{
		name: "intent-cleared-early", file: "internal/hazard/domain.go",
		old: "block := value &^ offered",
		new: "block := value &^ offered; if intent == &g.leaving { g.done(intent) }",
		pkg: "fuzz/sim", test: "KillRecoverer/stack/push-pop",
	},
	{
		name: "teardown-misses-fresh", file: "internal/hazard/domain.go",
		old: "fresh != 0 {",
		new: "false {",
		pkg: "internal/structures/queue", test: "Kill/queue/first/remove",
	},
	{
		name: "slot-emptied-early", file: "internal/peer/peer.go",
		old: "clearUp(slot.touched.Load())",
		new: "touched := slot.touched.Load(); slot.vacate(); clearUp(touched)",
		pkg: "internal/segment/heap", test: "KillRecoverer/heap/small",
	},
	{
		name: "ticks-miss-deaths", file: "internal/core/tend.go",
		old: " || deaths != s.deaths",
		new: "",
		pkg: "internal/structures/domain", test: "Kill/domain/swap/ticks",
	},
	{
		name: "half-built-run-kept", file: "internal/heap/pages.go",
		old: "s.kind() == building || ",
		new: "",
		pkg: "internal/segment/heap", test: "Kill/heap/runs",
	},
	{
		name: "page-taken-without-cas", file: "internal/heap/pages.go",
		old: "word.CompareAndSwap(s, s.next(kind, arg))",
		new: "word.Swap(s.next(kind, arg)) != 1",
		pkg: "internal/segment/heap", test: "Preempt/heap/runs",
	},
	{
		name: "remover-misses-opener", file: "internal/names/names.go",
		old: "CompareAndSwap(state, removed)",
		new: "Swap(removed) != removed",
		pkg: "internal/structures/domain", test: "Preempt/domain/open-remove",
	},
	{
		name: "published-before-written", file: "internal/fifo/produce.go",
		old: "shm.Copy(room, payload[:len(room)]); w.publish() {",
		new: "w.publish() { shm.Copy(room, payload[:len(room)])",
		pkg: "internal/structures/queue", test: "Kill/queue/first",
	},
	{
		name: "consumer-awaits-producer", file: "internal/fifo/consume.go",
		old: "word.CompareAndSwap(h, h.as(cancelled))",
		new: "",
		pkg: "internal/structures/queue", test: "Stop/queue/cancel",
	},
	{
		name: "tail-left-behind", file: "internal/fifo/consume.go",
		old: "w.root.tail.CompareAndSwap(at, next)",
		new: "",
		pkg: "internal/structures/queue", test: "Kill/queue/turnover",
	},
	{
		name: "pending-lease-dropped", file: "internal/fifo/lease.go",
		old: "v.confirm(&s, s.head.Load())",
		new: "_ = s",
		pkg: "internal/structures/queue", test: "Kill/queue/receive",
	},
	{
		name: "lease-pins-nothing", file: "internal/fifo/queue.go",
		old: "Pins: q.pins",
		new: "Pins: nil",
		pkg: "internal/structures/queue", test: "Preempt/queue/pinned",
	},
	{
		name: "bucket-claim-stolen", file: "internal/table/buckets.go",
		old: "claimant != 0 && !peers.Gone(claimant) || ",
		new: "",
		pkg: "internal/structures/hashmap", test: "Stop/map/split",
	},
	{
		name: "bucket-linked-twice", file: "internal/chain/chain.go",
		old: "if p.Found {\n\t\t\treturn\n",
		new: "if false {\n",
		pkg: "internal/structures/hashmap", test: "Kill/map/split",
	},
	{
		name: "mutex-taken-without-cas", file: "sync/mutex.go",
		old: "CompareAndSwap(owner, c.Self())",
		new: "Swap(c.Self()) != 1",
		pkg: "internal/sync", test: "Preempt/sync/mutex-orphan",
	},
	{
		name: "armed-after-looking", file: "sync/event.go",
		old: "w.Arm()",
		new: "defer w.Arm()",
		pkg: "internal/sync", test: "Preempt/sync/event",
	},
}
