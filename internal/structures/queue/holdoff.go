package queue

// At a bound, or in a full segment, small pushes take all room as soon as it is freed, and room for a long message or a
// transaction never gathers. So a producer that has waited while consumers made progress posts a hold-off with its demand.
// Producers that demand fewer bytes then allocate nothing, for as long as the log has messages to drain. Producers that
// demand fewer messages leave room under the limit for the posted number. A consumer that has no memory to move a message
// holds off all producers.
//
// Invariant: a hold-off delays pushes and does nothing else, and it lapses by itself. So a poster that is killed or stopped
// holds the others up for a second or so at most. A live producer posts again at each look. But if consumers stall, they may
// be waiting to push too, and if draining the log has not made room, other objects have the memory. In both cases the poster
// rests before it posts again.

import (
	"math"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// holdOff lies in the root. It is a hint, which anyone writes.
type holdOff struct {
	demand shm.Word[demand]
	until  shm.Word[shm.Instant]
}

// demand is the room that a push needs all at once: whole KiB in the high bits, and a number of messages in the low bits.
type demand uint64

const (
	kibShift = 20
	// pinsChunks, the greatest demand, stands for short messages that keep their chunks until they are moved. It holds
	// while memory is short, even if the log is empty. Otherwise new failures would pin each chunk that a move frees.
	pinsChunks demand = math.MaxInt64 >> kibShift << kibShift

	producersHoldOff = 3 * isync.MaxSleep // its poster looks at least once in each MaxSleep
	consumersHoldOff = moveAgainAfter + producersHoldOff
)

func demandOf(bytes shm.Size, messages int) demand {
	return demand(bytes>>10)<<kibShift | demand(max(messages, 0))
}

func (d demand) kib() uint64   { return uint64(d >> kibShift) }
func (d demand) messages() int { return int(d & (1<<kibShift - 1)) }

// inForce returns the demand that is posted, or zero. A hold-off that ends too far ahead, because the clock has been set
// back, has lapsed.
func (h *holdOff) inForce() demand {
	d := h.demand.Load()
	if d == 0 {
		return 0
	}
	if left := h.until.Load().Sub(shm.Now()); left < 0 || left > consumersHoldOff {
		return 0
	}
	return d
}

// isForMoves reports whether short messages are waiting for memory to be moved.
func (h *holdOff) isForMoves() bool { return h.inForce() == pinsChunks }

// post posts a demand, unless a greater demand is in force.
func (h *holdOff) post(d demand, lasts time.Duration) {
	if h.inForce() <= d {
		h.until.Store(shm.Now().Add(lasts))
		h.demand.Store(d)
	}
}

// postForMove posts a hold-off that lasts until the move of a message is tried again. A large message may never find room,
// and so must not stop an empty log.
func (h *holdOff) postForMove(isLarge bool) {
	if isLarge {
		h.post(pinsChunks-1<<kibShift, consumersHoldOff)
	} else {
		h.post(pinsChunks, consumersHoldOff)
	}
}

// withdrawHoldOff is for the end of a push that may have posted this demand.
func (r *root) withdrawHoldOff(d demand) {
	if r.holdOff.demand.CompareAndSwap(d, 0) {
		r.departures.NotifyOne()
	}
}

// starvation is what a push has seen while it waited for room.
type starvation struct {
	postFrom   time.Time // the push posts no hold-off before this time
	front      chunklog.Sequence
	backlogEnd chunklog.Sequence // the end of the log when the push began to post
	movedAt    time.Time         // when the front last moved through that backlog; zero unless the push is posting
	grace      time.Duration     // how long the push goes on posting after movedAt, for deliveries to be acked
}

// isStarving notes a look at the log's two ends, and reports whether to post.
func (s *starvation) isStarving(now time.Time, front, end chunklog.Sequence) bool {
	const restPerGrace = 4
	if s.postFrom.IsZero() {
		s.postFrom, s.front, s.grace = now.Add(isync.MaxSleep), front, time.Second
	}
	if now.Before(s.postFrom) || s.movedAt.IsZero() && front == s.front {
		return false
	}
	if s.movedAt.IsZero() {
		s.backlogEnd = end
	}
	if front != s.front && front <= s.backlogEnd {
		s.movedAt = now
	}
	s.front = front
	if now.Sub(s.movedAt) <= s.grace {
		return true
	}
	s.postFrom, s.movedAt, s.grace = now.Add(restPerGrace*s.grace), time.Time{}, 2*s.grace
	return false
}
