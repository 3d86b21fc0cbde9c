package chunklog

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Appender is what a per-call context remembers of the end at which messages are appended.
// It keeps the last chunk in TailSlot between calls.
type Appender struct {
	LogEnd
	log    *Log
	guard  *offptr.Guard
	policy Policy

	contention Contention
	extensions int // how often usualChunk has been called
	isCrowded  bool
}

// Policy is what a structure decides for an appender, outside the fast path.
type Policy interface {
	// Admit returns how many of the wanted messages may be appended now, or an error for none.
	Admit(wanted int) (int, error)
	// AllocChunk allocates, for a message, a block of about size bytes and at least least.
	// It returns the true size.
	AllocChunk(message, size, least shm.Size) (offptr.Ptr[Chunk], shm.Size, error)
	// BeforeLink completes a new chunk, which is to follow a sealed chunk.
	BeforeLink(sealed *OpenChunk, next *Chunk)
}

// NewAppender returns an appender that has yet to find the end.
func (l *Log) NewAppender(g *offptr.Guard, p Policy) Appender {
	return Appender{log: l, guard: g, policy: p}
}

const (
	// hintEvery is after how many bytes appenders tell each other where the log ends:
	// seldom enough to keep the hint's cache line quiet, and often enough to catch up
	// in a few hops.
	hintEvery = 512*shm.Normal + 16*shm.Tiny
	// NoLimit is TryReserve's limit for a log that has no limit.
	NoLimit = ^Sequence(0)
)

// TryReserve is the fast path. It reserves a record where the log last ended, if the record fits
// the chunk, its messages come before limit, and no other appender has got there first.
func (a *Appender) TryReserve(size shm.Size, count int, limit Sequence) (Record, bool) {
	pos, first := a.End.Position(), a.End.Index()
	end, endIndex := pos.After(size), first+count
	if end >= a.Tail.FastEnd || size > MaxRecordsSize || endIndex > MaxIndex {
		return Record{}, false
	}
	if a.Tail.FirstSeq+Sequence(endIndex) > limit {
		return Record{}, false
	}
	r := Record{a.Tail.HeaderOf(pos, end-pos), MakeHeader(Reserved, first, count, size)}
	if !r.Word.CompareAndSwap(VacantHeader, r.Header) {
		return Record{}, false
	}
	a.MoveEnd(MakeCursor(end, endIndex))
	return r, true
}

// MoveEnd moves a.End past a record that a has reserved.
func (a *Appender) MoveEnd(to Cursor) {
	if a.End^to >= MakeCursor(hintEvery, 0) { // the record crosses a multiple of hintEvery
		a.Tail.TailHint.StoreRelease(to)
	}
	a.End = to
}

// Publish completes an append, unless a reader has cancelled the record.
func (a *Appender) Publish(r Record) bool {
	a.log.RaceRelease()
	return r.Word.CompareAndSwap(r.Header, r.Header.In(Published))
}

// AppendSome appends up to count messages, of each bytes apiece. Unless it fails, it appends at
// least one message.
func (a *Appender) AppendSome(payload []byte, each shm.Size, count int) (int, error) {
	const cancellations = 3*shm.Normal + 1*shm.Tiny // after so many, it links a solo chunk, which cannot be cancelled
	for range cancellations {
		r, n, err := a.Reserve(each, count)
		if err != nil {
			return 0, err
		}
		if n == 0 {
			break
		}
		shm.Copy(r.Payload().All(), payload[:r.Payload().Size()])
		if a.Publish(r) {
			return n, nil
		}
	}
	err := a.AppendSolo(each, func(room []byte) bool {
		shm.Copy(room, payload[:each])
		return true
	})
	if err != nil {
		return 0, err
	}
	return 1, nil
}

// Reserve reserves a record for up to count messages, of each bytes apiece, and returns their
// number. The number is zero, with no error, if a message of that size should go in a chunk of its
// own. Reserve repeats only when another appender has made progress.
func (a *Appender) Reserve(each shm.Size, count int) (Record, int, error) {
	for {
		isOpen, err := a.SeekEnd()
		if err != nil {
			return Record{}, 0, err
		}
		n, err := a.policy.Admit(count)
		if err != nil {
			return Record{}, 0, err
		}
		n = min(n, a.roomFor(each))
		switch {
		case isOpen && n > 0:
			if r, ok := a.TryReserve(each*shm.Size(n), n, NoLimit); ok {
				return r, n, nil
			}
			a.contention.BackOff(a.Tail.Sequence(a.End))
		case each > a.log.MaxInline:
			return Record{}, 0, nil
		default:
			if err := a.extend(each); err != nil {
				return Record{}, 0, err
			}
		}
	}
}

// roomFor returns how many messages of each bytes fit in one more record of the last chunk.
func (a *Appender) roomFor(each shm.Size) int {
	indexesLeft := MaxIndex - a.End.Index()
	used := a.End.Position() + 2*shm.WordSize // with the record's header, and a seal
	switch {
	case used > a.Tail.FastEnd:
		return 0
	case each == 0:
		return indexesLeft
	}
	return min(indexesLeft, int(shm.Size(a.Tail.FastEnd-used)/each))
}
