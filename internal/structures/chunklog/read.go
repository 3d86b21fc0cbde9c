package chunklog

// What the readers of a log have in common: reserved records, and keeping up with a stream.

import (
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// CancelIfInTheWay deals with the reserved record at c. If nothing follows the record, it is in
// nobody's way, and the result is false. Otherwise the record is published or cancelled by the time
// that the call returns.
func (o *OpenChunk) CancelIfInTheWay(c Cursor, h Header) (wasInTheWay bool) {
	if o.Header(c.PastRecord(h).Position()).Load() == VacantHeader {
		return false
	}
	Cancel(o.Header(c.Position()), h)
	return true
}

// Cancel cancels a reserved record, unless its appender publishes it within a few microseconds.
func Cancel(word *shm.Word[Header], h Header) {
	const looks = 64 * shm.Normal
	for i := 0; i < looks && word.Load() == h; i++ {
		shm.Spin(4)
	}
	word.CompareAndSwap(h, h.In(Cancelled))
}

// Streak is the number of records that a reader has read since it last found none.
type Streak int

// A locked instruction does not overlap with a cache miss. So a reader whose streak is over
// StreamingAfter prefetches the records that lie PrefetchAhead bytes on, a PrefetchUnit at a time.
const (
	StreamingAfter = 16
	PrefetchAhead  = 1024
	PrefetchUnit   = 2 * shm.CacheLine
	LongMessage    = PrefetchAhead / 2
)

// Prefetch follows the reading of the record at pos, whose payload has this size. For a long
// message it fetches that payload, and otherwise the records ahead.
func (o *OpenChunk) Prefetch(pos Position, size shm.Size, s Streak) {
	if size >= LongMessage {
		o.Records.Prefetch(shm.Offset(pos.Payload()), min(size, 4*PrefetchAhead))
	} else if s > StreamingAfter {
		o.Records.Prefetch(shm.Offset(pos+PrefetchAhead), max(size, PrefetchUnit))
	}
}

// StayAway ends a streak, tells the waiters for arrivals how long the streak was, and reports
// whether it has spun.
//
// A reader that has caught up with a stream would take each cache line from
// under the appender. So it stays away in proportion to its streak; after a
// single message, as in request and reply, not at all.
func (s *Streak) StayAway(arrivals *isync.WaitQueue) (hasSpun bool) {
	const awayPerRecord, maxAway = 4, 512 // units of shm.Spin
	records := int(*s)
	*s = 0
	if records > 0 {
		arrivals.NoteRun(records)
	}
	if records <= 1 || shm.Simulated {
		return false
	}
	shm.Spin(min(awayPerRecord*records, maxAway))
	return true
}
