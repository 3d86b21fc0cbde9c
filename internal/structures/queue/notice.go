package queue

// In a full segment, short messages take each chunk as soon as it is freed, and room for a
// long one never gathers. So a producer that has waited while consumers made progress posts
// a notice of its message's size. Those with shorter messages then allocate nothing, as if the
// segment were still full, for as long as the log has messages to drain.
//
// Invariant: a notice delays pushes and does nothing else, and it lapses noticeLife after it was
// last posted. So a poster that is killed or stopped holds the others up for that long at most.
// A live one posts again at each look, unless consumers have stalled: they may be waiting to push
// too. If draining the log has not made room, something else has the memory, and the poster rests
// before it tries again.

import (
	"fmt"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// notice is zero, or a message's size in units of noticeUnit above the low bits of the
// Unix time, in milliseconds, at which it was posted.
type notice uint64

const (
	noticeUnit     = 1 << 10
	noticeTimeBits = 38
	noticeTimeMask = 1<<noticeTimeBits - 1

	noticeLife = 3 * isync.MaxSleep // its poster looks at least once in each MaxSleep
	// stallTime is after how long without taking a message consumers are taken to have stalled.
	stallTime = time.Second
)

var errGivingWay = fmt.Errorf("%w: what is free is being kept for a longer message", fault.ErrNoSpace)

func noticeUnits(message shm.Size) uint64 {
	return min(uint64(message/noticeUnit), 1<<(64-noticeTimeBits)-1)
}

func makeNotice(message shm.Size, now uint64) notice {
	return notice(noticeUnits(message)<<noticeTimeBits | now&noticeTimeMask)
}

// noticeClock returns the time for notices, in milliseconds.
func noticeClock() uint64 { return uint64(shm.Now()) / uint64(time.Millisecond) }

// outranks reports whether n is in force, and for a longer message. One from the future,
// after the clock has been set back, has lapsed.
func (n notice) outranks(message shm.Size) bool {
	if uint64(n>>noticeTimeBits) <= noticeUnits(message) {
		return false
	}
	age := (noticeClock() - uint64(n)) & noticeTimeMask
	return age <= uint64(noticeLife.Milliseconds())
}

// mustGiveWay reports whether p must allocate nothing for a message of this size.
func (p *producer) mustGiveWay(message shm.Size) bool {
	if !p.root.notice.Load().outranks(message) {
		return false
	}
	_, h := p.consumer.seekFront()
	return h.Phase() == chunklog.Published
}

// progress is how far the two ends of the log have come.
type progress struct {
	front                  chunklog.Sequence
	headSerial, tailSerial uint64
}

// starvation is what a push has seen while it waited for memory.
type starvation struct {
	postFrom time.Time // it posts no notice before this
	front    chunklog.Sequence
	movedAt  time.Time // when it last saw the front move

	backlogEnd uint64        // the serial of the last chunk when it began to post
	backlogAt  time.Time     // when it last saw a chunk of that backlog
	grace      time.Duration // how long it goes on posting after that, for deliveries to be acked

	posted notice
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

// postIfStarving follows an attempt that has found no memory, and has both ends of the log open.
func (p *producer) postIfStarving(s *starvation, message shm.Size, front chunklog.Cursor) {
	if message < noticeUnit {
		return
	}
	head := &p.consumer.head
	log := progress{head.Sequence(front), head.Serial.Load(), p.Tail.Serial.Load()}
	if !shm.Simulated && !s.isStarving(time.Now(), log) {
		return
	}
	old, ours := p.root.notice.Load(), makeNotice(message, noticeClock())
	if !old.outranks(message) && p.root.notice.CompareAndSwap(old, ours) {
		s.posted = ours
	}
}

// withdrawNotice ends a push. If the handle has been closed, the notice is left to lapse.
func (q *Queue) withdrawNotice(s *starvation) {
	if s.posted == 0 {
		return
	}
	_ = q.do(func(*call) error {
		if q.root.notice.CompareAndSwap(s.posted, 0) {
			q.root.departures.NotifyOne()
		}
		return nil
	})
}
