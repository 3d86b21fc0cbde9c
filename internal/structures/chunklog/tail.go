package chunklog

// How an appender finds the end of the log, and extends or closes it. Each loop here
// repeats only when another appender has made progress.

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// LogEnd is where the log ended, when last seen.
type LogEnd struct {
	Tail OpenChunk
	End  Cursor // in Tail
}

// Seek moves e to the end of the log, and reports whether the header there is vacant rather
// than a seal. It fails if the log is closed. It stops at an undecided commit's word. The chunk is protected in a slot of g.
func (e *LogEnd) Seek(l *Log, g *offptr.Guard, slot int) (isOpen bool, err error) {
	if e.Tail.At == 0 {
		e.followTail(l, g, slot)
	}
	for {
		switch h := e.Tail.ReadHeader(g, e.End.Position()); h {
		case VacantHeader:
			return true, nil
		case SealHeader:
			next := e.Tail.Successor(g)
			if next == Closed {
				return false, fault.ErrSendClosed
			}
			if next == NoSuccessor {
				return false, nil
			}
			l.ends.Tail.CompareAndSwap(e.Tail.At, next.Chunk())
			e.followTail(l, g, slot)
		default:
			e.End = e.End.PastRecord(h)
			if hint := e.Tail.TailHint.Load(); hint.Position() > e.End.Position() {
				e.End = hint
			}
		}
	}
}

func (e *LogEnd) followTail(l *Log, g *offptr.Guard, slot int) {
	l.Follow(&e.Tail, g, slot, &l.ends.Tail)
	e.End = e.Tail.TailHint.Load()
}

// SeekEnd is Seek with the appender's guard, and settles the word at the end. It fails with
// offptr.ErrAborted if the guard is making a commit, and that is aborted while it waits.
func (a *Appender) SeekEnd() (isOpen bool, err error) {
	for hasWaited := false; ; hasWaited = true {
		isOpen, err = a.Seek(a.log, a.guard, TailSlot)
		if err != nil {
			return false, err
		}
		header := a.Tail.Header(a.End.Position())
		if isOpen && !offptr.IsStaged(header.Load()) || !isOpen && !offptr.IsStaged(a.Tail.Next.Load()) {
			return isOpen, nil
		}
		if !hasWaited {
			a.guard.RenewPatience()
		}
		if offptr.IsStaged(offptr.Settle(a.guard, header)) || !isOpen && offptr.IsStaged(offptr.Settle(a.guard, &a.Tail.Next)) {
			return false, offptr.ErrAborted
		}
	}
}

// ForgetTail lets go of the last chunk.
func (a *Appender) ForgetTail() {
	a.Tail, a.End = OpenChunk{}, 0
	a.guard.ClearHazard(TailSlot)
}

// seal ends the last chunk at a.End, and reports false if another appender has reserved a record
// there.
func (a *Appender) seal(isOpen bool) bool {
	word := a.Tail.Header(a.End.Position())
	return !isOpen || word.CompareAndSwap(VacantHeader, SealHeader) || word.Load() == SealHeader
}

// link appends the guard's new chunk at a.End, and reports false if the log has grown.
func (a *Appender) link(at offptr.Ptr[Chunk], isOpen bool) bool {
	if !a.seal(isOpen) {
		return false
	}
	a.placeAfter(&a.LogEnd, at)
	if !a.guard.Link(func() bool { return a.Tail.Next.CompareAndSwap(NoSuccessor, Successor(at)) }) {
		return false
	}
	a.log.ends.Tail.CompareAndSwap(a.Tail.At, at)
	return true
}

// placeAfter completes a new chunk that is to follow a sealed chunk.
func (a *Appender) placeAfter(sealed *LogEnd, at offptr.Ptr[Chunk]) {
	c := at.Deref(a.log.mem)
	c.prev.StoreRelease(sealed.Tail.At)
	c.Serial.StoreRelease(sealed.Tail.Serial.Load() + 1)
	c.Base.StoreRelease(sealed.Tail.Sequence(sealed.End))
	a.policy.BeforeLink(&sealed.Tail, c)
}

// InitChunk makes an empty chunk of a new block.
func (a *Appender) InitChunk(at offptr.Ptr[Chunk], recordsSize shm.Size) {
	shm.Clear(a.log.mem.Bytes(at.Offset(), ChunkHeaderSize+recordsSize))
	at.Deref(a.log.mem).RecordsSize.StoreRelease(recordsSize)
}

// newSolo allocates a chunk for one message, which the caller is to fill in.
func (a *Appender) newSolo(size shm.Size) (offptr.Ptr[Chunk], error) {
	whole := shm.Align(ChunkHeaderSize+SoloRecordsSize+size, shm.CacheLine)
	at, _, err := a.policy.AllocChunk(size, whole, whole)
	if err != nil {
		return 0, err
	}
	a.InitChunk(at, SoloRecordsSize)
	o := a.log.OpenChunk(at)
	o.SoloSize.StoreRelease(size)
	o.Header(0).StoreRelease(MakeHeader(Published, 0, 1, 0))
	o.Header(shm.WordSize).StoreRelease(SealHeader)
	return at, nil
}

// AppendSolo links a chunk that already holds one message, unless fill returns false.
func (a *Appender) AppendSolo(size shm.Size, fill func(room []byte) bool) error {
	at, err := a.newSolo(size)
	if err != nil {
		return err
	}
	defer a.guard.Discard()
	if !fill(a.log.soloMessage(at, SoloRecordsSize, size).All()) {
		return nil
	}
	a.log.RaceRelease()
	for {
		isOpen, err := a.SeekEnd()
		if err != nil {
			return err
		}
		if a.link(at, isOpen) {
			return nil
		}
	}
}

// extend appends an empty chunk with room for a message of this size. Each new chunk is four times
// the size of the last chunk, up to the usual size, so that a quiet log takes little memory.
func (a *Appender) extend(message shm.Size) error {
	const growth, messagesPerChunk = 4, 4
	const overhead = ChunkHeaderSize + shm.CacheLine // the heap's own header takes a line of a run
	last := overhead + a.Tail.Records.Size()
	needed := overhead + messagesPerChunk*(shm.WordSize+message)
	size := shm.Size(minChunk)
	for usual := a.usualChunk(); size < a.log.MaxChunk && (size <= last && size < usual || size < needed); {
		size *= growth
	}
	size = min(size, a.log.MaxChunk) - shm.CacheLine
	least := shm.Align(ChunkHeaderSize+2*shm.WordSize+message, shm.CacheLine)
	at, size, err := a.policy.AllocChunk(message, size, least)
	if err == nil {
		defer a.guard.Discard()
		a.InitChunk(at, size-ChunkHeaderSize)
	}
	return a.AppendEmpty(at, err)
}

// usualChunk returns the size to which chunks grow. Each guard may protect two chunks, so chunks
// are smaller when there are many guards. Otherwise every process would have tens of megabytes to
// fault in and to keep in the processor's cache.
func (a *Appender) usualChunk() shm.Size {
	const crowd, crowdedChunk, recountEvery = 16, 32 << 10, 64
	if a.log.MaxChunk <= crowdedChunk {
		return a.log.MaxChunk
	}
	if a.extensions%recountEvery == 0 {
		a.isCrowded = a.guard.CountOwnedGuards() > crowd
	}
	a.extensions++
	if a.isCrowded {
		return crowdedChunk
	}
	return a.log.MaxChunk
}

// AppendEmpty appends the guard's new chunk to a.Tail. If allocErr says that there is no new chunk,
// it returns that error. It does neither if another appender appends a chunk first.
func (a *Appender) AppendEmpty(at offptr.Ptr[Chunk], allocErr error) error {
	lastSerial := a.Tail.Serial.Load()
	for {
		isOpen, err := a.SeekEnd()
		if err != nil || a.Tail.Serial.Load() != lastSerial {
			return err
		}
		if allocErr != nil || a.link(at, isOpen) {
			return allocErr
		}
	}
}

// AllocUpTo allocates a block of about size bytes. When memory is short it allocates a smaller
// block, of least bytes or more. It returns the block and its true size.
func AllocUpTo[T any](g *offptr.Guard, zone heap.Zone, size, least shm.Size, effort offptr.Effort) (offptr.Ptr[T], shm.Size, error) {
	source := offptr.Source{Zone: zone, IsFixed: true}
	for ; size > least; size = size / 2 &^ (shm.CacheLine - 1) {
		at, err := g.AllocFrom(source, size)
		if !errors.Is(err, fault.ErrNoSpace) {
			return offptr.Ptr[T](at), heap.RoundUp(size), err
		}
	}
	source.Effort = effort
	at, err := g.AllocFrom(source, least)
	return offptr.Ptr[T](at), heap.RoundUp(least), err
}

// CloseLog ends the log for all appenders.
func (a *Appender) CloseLog() {
	a.log.RaceRelease()
	for {
		isOpen, err := a.SeekEnd()
		if err != nil {
			return // it is closed already
		}
		if a.seal(isOpen) && a.Tail.Next.CompareAndSwap(NoSuccessor, Closed) {
			return
		}
	}
}
