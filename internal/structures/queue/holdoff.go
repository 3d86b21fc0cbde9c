package queue

// In a full segment, short messages take each chunk as soon as it is freed, and room for a long one never
// gathers. So a producer that has waited while consumers made progress posts a hold-off with its message's
// size. Those with shorter messages then allocate nothing, as if the segment were still full, for as long as
// the log has messages to drain. A consumer that has no memory to move a message holds off all producers.
//
// Invariant: a hold-off delays pushes and does nothing else, and it lapses by itself. So a poster that is
// killed or stopped holds the others up for a second or so at most. A live producer posts again at each look,
// unless consumers have stalled: they may be waiting to push too. If draining the log has not made room,
// something else has the memory, and the poster rests before it tries again.

import (
	"fmt"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// holdOff is zero, or a message's size in units of holdOffUnit above the low bits of the
// Unix time, in milliseconds, at which it lapses.
type holdOff uint64

const (
	holdOffUnit     = 1 << 10
	holdOffTimeBits = 38
	holdOffTimeMask = 1<<holdOffTimeBits - 1
	// pinsChunks, the greatest size, stands for short messages that keep their chunks until they are moved. It holds
	// while memory is short, even if the log is empty. Otherwise new failures would pin each chunk that a move frees.
	pinsChunks = 1<<(64-holdOffTimeBits) - 1

	producersHoldOff = 3 * isync.MaxSleep // its poster looks at least once in each MaxSleep
	consumersHoldOff = moveAgainAfter + producersHoldOff
	// stallTime is after how long without taking a message consumers are taken to have stalled.
	stallTime = time.Second
)

// errHeldOff names what is short: the room under the queue's bound, or the segment's.
func (p *producer) errHeldOff(size shm.Size) error {
	if p.root.maxBytes.Load() != 0 && p.heap.LeavesShare(size) {
		return fault.ErrFull
	}
	return fmt.Errorf("%w: what is free is being kept for another message", fault.ErrNoSpace)
}

func holdOffUnits(message shm.Size) uint64 {
	return min(uint64(message/holdOffUnit), pinsChunks)
}

func milliseconds(t shm.Instant) uint64 { return uint64(t) / uint64(time.Millisecond) }

func makeHoldOff(message shm.Size, until shm.Instant) holdOff {
	return holdOff(holdOffUnits(message)<<holdOffTimeBits | milliseconds(until)&holdOffTimeMask)
}

// outranks reports whether h is in force, and for a longer message. One that ends too far
// ahead, after the clock has been set back, has lapsed.
func (h holdOff) outranks(message shm.Size) bool {
	if uint64(h>>holdOffTimeBits) <= holdOffUnits(message) {
		return false
	}
	left := (uint64(h) - milliseconds(shm.Now())) & holdOffTimeMask
	return left <= uint64(consumersHoldOff.Milliseconds())
}

// mustHoldOff reports whether p must allocate nothing for a message of this size.
func (p *producer) mustHoldOff(message shm.Size) bool {
	const ample = 4 // a quarter of the segment
	posted := p.root.holdOff.Load()
	if !posted.outranks(message) {
		return false
	}
	_, h := p.consumer.seekFront()
	return h.Phase() == chunklog.Published || posted>>holdOffTimeBits == pinsChunks && !p.heap.LeavesShare(p.mem.Size()/ample)
}

// holdOffAllProducers lasts until the move of a message is tried again. Under the scheduler no time passes, so it would never lapse.
func (v *view) holdOffAllProducers(message shm.Size) {
	units := shm.Size(pinsChunks)
	if message > v.MaxChunk { // it may never find room, and so must not stop an empty log
		units--
	}
	if !shm.Simulated {
		v.root.holdOff.Store(makeHoldOff(units*holdOffUnit, shm.Now().Add(consumersHoldOff)))
	}
}

// progress is how far the two ends of the log have come.
type progress struct {
	front                  chunklog.Sequence
	headSerial, tailSerial uint64
}

// starvation is what a push has seen while it waited for memory.
type starvation struct {
	postFrom time.Time // it posts no hold-off before this
	front    chunklog.Sequence
	movedAt  time.Time // when it last saw the front move

	backlogEnd uint64        // the serial of the last chunk when it began to post
	backlogAt  time.Time     // when it last saw a chunk of that backlog
	grace      time.Duration // how long it goes on posting after that, for deliveries to be acked

	posted holdOff
}

// isStarving notes a look at the log, and reports whether to post.
func (s *starvation) isStarving(now time.Time, log progress) bool {
	const restPerGrace = 4
	if s.postFrom.IsZero() {
		s.postFrom, s.front, s.grace = now.Add(isync.MaxSleep), log.front, stallTime
	}
	if log.front != s.front {
		s.front, s.movedAt = log.front, now
	}
	if now.Before(s.postFrom) || now.Sub(s.movedAt) >= stallTime {
		s.backlogEnd, s.backlogAt = log.tailSerial, now
		return false
	}
	if log.headSerial <= s.backlogEnd {
		s.backlogAt = now
	}
	if now.Sub(s.backlogAt) <= s.grace {
		return true
	}
	s.postFrom = now.Add(restPerGrace * s.grace)
	s.grace *= 2
	return false
}

// holdOffIfStarving follows an attempt that has found no memory.
func (p *producer) holdOffIfStarving(s *starvation, message shm.Size) {
	if message < holdOffUnit {
		return
	}
	_, _ = p.SeekEnd() // the next attempt meets the same error
	log := progress{p.consumer.front(), p.consumer.head.Serial.Load(), p.Tail.Serial.Load()}
	if !shm.Simulated && !s.isStarving(time.Now(), log) {
		return
	}
	old, ours := p.root.holdOff.Load(), makeHoldOff(message, shm.Now().Add(producersHoldOff))
	if !old.outranks(message) && p.root.holdOff.CompareAndSwap(old, ours) {
		s.posted = ours
	}
}

// withdrawHoldOff ends a push. If the handle has been closed, the hold-off is left to lapse.
func (q *Queue) withdrawHoldOff(s *starvation) {
	if s.posted == 0 {
		return
	}
	_ = q.do(func(*call) error {
		if q.root.holdOff.CompareAndSwap(s.posted, 0) {
			q.root.departures.NotifyOne()
		}
		return nil
	})
}
