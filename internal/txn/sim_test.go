//go:build sim

package txn_test

import (
	"testing"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
)

// A transaction verifies two reads, and holds them from the third on. There are two shared statuses.
func TestSim(t *testing.T) {
	simtest.Run(t, smallEntries(), largeEntries(), spares(), oneMap(), withTopic(), withQueue(), records())
}

var (
	hashedInts  = simkeyed.Numbers(simkeyed.HashedInt)
	orderedInts = simkeyed.Numbers(func(k int) int { return k })

	trim, adopt op = (*client).Trim, (*client).Recover
)

var onBothMaps = ops{
	get(h+1, o+1), get(o+4, h+4), put(h + 1), put(h + 4), put(o + 1), put(o+2, o+4, o+6), take(h + 1), take(o + 1), take(o+4, o+2),
	do(load(h+1), store(o+1)),
	do(load(o+1), store(h+1)),
	do(load(h+4), load(o+4), store(h+4), store(o+4)),
	do(load(h+1), load(o+1), load(h+4), load(o+4)),
	do(load(h+1), load(h+4), load(o+1), del(h+1), del(o+4)),
	do(store(h+0), store(h+2), store(h+3), store(h+8), store(o+3)),
	do(store(o+7), store(o+5), store(o+3), store(o+8), store(o+9)),
	do(del(h+0), del(h+2), del(h+3), del(o+3), del(o+5), del(o+7)),
	do(walk(fromEnd, up, all), store(h+4)),
	do(del(o+2), store(o+5), walk(6, down, 2), load(h+1)),
	do(walk(3, up, 1), walk(fromEnd, down, 3), store(o+0), giveUp),
}

func smallEntries() subject {
	return newSubject("maps", []object{hashMap(hashedInts, false), orderedMap(orderedInts, false)}, onBothMaps, []scenario{
		{Name: "one-map", Before: ops{do(store(h+1), store(h+4))}, Patrolled: true, Long: true,
			Race: ops{do(load(h+1), store(h+1), store(h+4)), seq(get(h+1, h+4), put(h+1))}},
		{Name: "joint", Before: ops{do(store(h+1), store(o+1))}, Patrolled: true, Long: true,
			Race: ops{do(store(h+1), store(o+1)), seq(get(h+1, o+1), take(o+1), get(h+1))}},
		{Name: "write-skew", Before: ops{put(h+1, o+1)}, Long: true,
			Race: ops{do(load(h+1), store(o+1)), do(load(o+1), store(h+1))}},
		// If a word that was only read were not staged, the plain calls could prove the commit both earlier and later than themselves.
		{Name: "read-only-word", Before: ops{put(h+1, o+1)}, Long: true,
			Race: ops{do(load(h+1), store(o+1)), seq(put(h+1), get(o+1))}},
		{Name: "verify", Before: ops{put(h+1, o+1)}, Long: true,
			Race: ops{do(load(h+1), load(o+1), giveUp), put(h+1, h+1, o+1)}},
		{Name: "hold", Before: ops{do(store(h+1), store(h+4), store(o+1))}, Patrolled: true, Long: true,
			Race: ops{do(load(h+1), load(h+4), load(o+1), store(o+1)), put(h+1, o+1)}},
		{Name: "phantom", Before: ops{put(o+2, o+4, o+6)}, Long: true,
			Race: ops{do(walk(fromEnd, up, all), store(h+1)), seq(put(o+3), get(h+1))}},
		{Name: "reverse", Before: ops{put(o+2, o+4, o+6)}, Long: true,
			Race: ops{do(walk(7, down, 2), del(o+2)), seq(take(o+6), put(o+5), get(o+2))}},
		// A key outside the range splits its first cell in two.
		{Name: "split-range", Before: ops{put(o+2, o+4, o+6, o+7, o+8)}, Long: true,
			Race: ops{do(walk(3, up, all)), do(store(o + 1))}},
		{Name: "splits", Before: ops{do(store(o + 2))}, Patrolled: true, Long: true,
			Race: ops{do(store(o+1), store(o+3), store(o+4)), seq(take(o+2), get(o+1, o+4))}},
		{Name: "hash-splits", Before: ops{put(h + 1)}, Long: true,
			Race: ops{do(store(h+0), store(h+2), store(h+3)), seq(take(h+1), get(h+0, h+3))}},
		// The transaction's cells lie in two nodes, and the plain call replaces the first, which no hazard protects.
		{Name: "pins", Before: ops{put(o+9, o+8, o+7, o+6, o+5, o+4)}, Long: true,
			Race: ops{do(load(o+6), store(o+9)), put(o + 3)}},
		{Name: "merge", Before: ops{put(o+1, o+2, o+3)}, Long: true,
			Race: ops{do(load(o+3), del(o+3), store(h+1)), take(o + 1)}},
		{Name: "compact", Before: ops{simtest.Scattered(put(h+1, o+1, o+2, o+3), 48, 64)}, Long: true,
			Race: ops{do(load(o+3), store(o+1), store(h+1)), trim}},
		{Name: "statuses", Before: ops{put(h+1, o+1)}, Long: true, Dying: dieOnceDecided(do(store(h+1), store(o+1))),
			Race: ops{do(store(h+4), store(o+2)), seq(do(store(h+5), del(o+2)), get(o+1, h+1))}},
		// The dead peer's status is freed and taken again, while one of its parts still names it.
		{Name: "status-reused", Before: ops{put(h+1, o+1)}, Long: true, Dying: dieUndecided(do(store(h+1), store(o+1))),
			Race: ops{seq(take(h+1), do(store(h+4), load(h+5), load(h+6), load(h+7))), get(o + 1)}},
		{Name: "full", Before: ops{put(h+1, h+2, o+1, o+2)}, Full: true, Long: true,
			Race: ops{do(load(h+1), load(o+1), load(o+2), del(h+1), del(o+1)), seq(do(store(h+4), del(o+2)), take(h+1))}},
	})
}

func largeEntries() subject {
	hashed, ordered := simkeyed.Bytes(simkeyed.HashedString, simkeyed.LargeSize), simkeyed.Bytes(simkeyed.SortedString, simkeyed.LargeSize)
	return newSubject("large", []object{hashMap(hashed, false), orderedMap(ordered, false)}, onBothMaps, []scenario{
		{Name: "replace", Before: ops{do(store(h+1), store(o+1))}, Patrolled: true, Long: true,
			Race: ops{do(load(h+1), store(h+1), del(o+1)), seq(put(h+1, h+1), get(o+1))}},
		// The ordered map takes a block that the hash map has freed, while an intent of the hash map's still names it.
		{Name: "check", Before: ops{1: put(h + 1)}, Long: true, Race: ops{take(h + 1), seq(put(o+1, o+3, o+5, o+7), (*client).Audit)}},
		{Name: "walk", Before: ops{put(o+1, o+2)}, Long: true,
			Race: ops{do(walk(fromEnd, up, all), store(o+2)), put(o+1, o+2)}},
	})
}

// Each commit leaves its record and its old leaves as spares, so the same addresses soon come again.
func spares() subject {
	sub := newSubject("spares", []object{hashMap(hashedInts, true), orderedMap(orderedInts, true)}, onBothMaps, []scenario{
		{Name: "verify", Before: ops{put(h+1, h+4)}, Long: true, Race: ops{do(load(h+1), load(h+4)), put(h+1, h+1, h+4)}},
		{Name: "reuse", Before: ops{do(store(h+1), store(o+1)), put(h + 1)}, Long: true,
			Race: ops{do(load(h+1), load(o+1), store(h+1), store(o+1)), put(h+1, h+1, o+1)}},
	})
	sub.Churn = seq(sub.Churn, adopt) // which frees the spares, and only that counts as reuse
	return sub
}

// oneMap is a subject that Remove can take away in one step.
func oneMap() subject {
	holding := do(store(h+1), store(h+5), load(h+2), load(h+4), load(h+6))
	return newSubject("one", []object{hashMap(hashedInts, false)}, ops{holding, do(store(h+1), del(h+4)), put(h+1, h+6), get(h+1, h+4)}, []scenario{
		{Name: "remove", Cold: true, Long: true, Dying: dieOnceDecided(holding), Race: ops{adopt, removeUnrefused}},
	})
}

func withTopic() subject {
	random := ops{
		post, follow, seq(follow, get(h+1)), seq(get(h+1), follow), put(h + 1),
		do(publish, store(h+1)), do(load(h+1), publish, publish), do(publish, publish, publish, del(h+1)),
		relay(load(h+1), store(h+1)), relay(load(h+1), load(h+2), load(h+4), publish), relay(store(h+4), giveUp),
	}
	sub := newSubject("topic", []object{hashMap(hashedInts, false), theTopic}, random, []scenario{
		{Name: "publish", Before: ops{do(store(h+1), publish), follow}, Patrolled: true, Long: true,
			Race: ops{do(store(h+1), publish), seq(post, get(h+1), follow, follow, get(h+1))}},
		{Name: "relay", Before: ops{seq(post, post)}, Long: true,
			Race: ops{relay(load(h+1), store(h+1)), seq(put(h+1), relay(load(h+1), store(h+4)))}},
	})
	sub.Refusals = append(sub.Refusals, topic.ErrEmpty)
	sub.Inspect = seq(sub.Inspect, inspectTopic)
	return sub
}

func withQueue() subject {
	random := ops{
		send, receive, anHourLater, seq(receive, get(h+1)), seq(get(h+1), receive), put(h + 1),
		do(push, store(h+1)), do(load(h+1), push, pushAfter), do(push, push, push, del(h+1)),
		consume(), consume(load(h+1), store(h+1), push), consume(load(h+1), load(h+2), load(h+4), pushAfter), consume(push, giveUp),
	}
	sub := newSubject("queue", []object{hashMap(hashedInts, false), theQueue}, random, []scenario{
		{Name: "push", Before: ops{seq(do(store(h+1), push), consume())}, Patrolled: true, Long: true,
			Race: ops{do(store(h+1), push, pushAfter), seq(send, get(h+1), receive, receive, get(h+1))}},
		{Name: "stage", Before: ops{seq(send, send, do(store(h+1)))}, Patrolled: true, Long: true,
			Race: ops{consume(load(h+1), store(h+1), push), seq(put(h+1), consume(load(h+1), store(h+1)))}},
	})
	sub.Refusals, sub.Release = append(sub.Refusals, queue.ErrEmpty), release
	sub.Drain = seq(sub.Drain, drainQueue)
	return sub
}

// dieUndecided and dieOnceDecided are for a scenario's Dying. The client dies just before the CAS
// of a shared status that would commit it, or just after.
func dieUndecided(transaction op) op   { return dieAtDecision(transaction, false) }
func dieOnceDecided(transaction op) op { return dieAtDecision(transaction, true) }

func dieAtDecision(transaction op, isAfter bool) op {
	return func(c *client) {
		hasDecided := false
		c.DieAt(func(step shm.Op, word *uint64) bool {
			if hasDecided {
				return true
			}
			hasDecided = step == shm.Write && c.IsUndecidedStatus(word)
			return hasDecided && !isAfter
		})
		transaction(c)
	}
}

// removeUnrefused is Remove, which only a living client's Open may make busy. One Open is the dying client's.
func removeUnrefused(c *client) {
	c.Remove()
	opens, isRefused := 0, false
	for _, e := range c.History() {
		if e.Name == "Open" {
			opens++
		}
		isRefused = isRefused || e.Name == "Remove" && e.Is(segment.ErrBusy)
	}
	if isRefused && opens == 1 {
		c.Failf("Remove is refused, though nobody has the map open")
	}
}
