package chunklog

// How messages are appended in an offptr.Commit, all or none. They take effect at the CAS of the
// commit's status.
//
// Few and short messages get records in the last chunk, whose headers are staged from vacant. An
// abort cancels those records rather than vacating them, since their appender may yet write their
// payloads. Any other batch is first put in chunks that nobody else can see. Then the last chunk is
// sealed, and its link to the new chunks is staged.
//
// Invariant: while a commit is undecided, nothing follows its staged word in the log except that
// commit's own records. An appender settles such a word before it passes, and so a reader may take
// the word for the end of the log. Otherwise a push that has returned could be overtaken by a push
// that takes effect later.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Batch is messages that are to be appended together. The zero value is empty.
type Batch struct {
	bytes []byte
	ends  []int // of each message, in bytes
	size  shm.Size

	// These are for one attempt to commit.
	chunks   []offptr.Ptr[Chunk] // new chunks that nobody else can see, in order
	staged   int                 // how many records are staged
	stagedIn uint64              // the serial number of those records' chunk
	end      Cursor              // after the last staged record
}

// Add copies a message.
func (b *Batch) Add(message []byte) {
	b.bytes = append(b.bytes, message...)
	b.ends = append(b.ends, len(b.bytes))
	b.size += RecordSize(len(message))
}

// RecordSize returns how much of a chunk a message of this length takes in a record of its own.
func RecordSize(message int) shm.Size { return shm.Size(Position(0).After(shm.Size(message))) }

// Len returns the number of messages.
func (b *Batch) Len() int { return len(b.ends) }

// Size returns how many bytes the messages' records take.
func (b *Batch) Size() shm.Size { return b.size }

func (b *Batch) message(i int) []byte {
	if i == 0 {
		return b.bytes[:b.ends[0]]
	}
	return b.bytes[b.ends[i-1]:b.ends[i]]
}

// Reset empties the batch, and drops its buffers if they have grown large.
func (b *Batch) Reset() {
	const kept = 64 << 10
	if cap(b.bytes)+cap(b.ends) > kept {
		*b = Batch{}
	}
	b.bytes, b.ends, b.size = b.bytes[:0], b.ends[:0], 0
}

// mostStaged is the most records that a commit stages one by one.
const mostStaged = 32*shm.Normal + 2*shm.Tiny

// Room returns what the batch needs of a commit's record.
func (b *Batch) Room() offptr.Room {
	const sparePins = 1
	return offptr.Room{Words: min(b.Len(), mostStaged) + sparePins, Blocks: b.Len()}
}

func (b *Batch) words() int {
	if len(b.chunks) > 0 {
		return 1
	}
	return b.Len()
}

// Build puts the messages in chunks of their own, unless they are few and short.
func (a *Appender) Build(c *offptr.Commit, b *Batch) error {
	b.chunks, b.staged = b.chunks[:0], 0
	if b.Len() <= mostStaged && b.size <= a.log.MaxInline {
		return nil
	}
	for next, left := 0, b.size; next < b.Len(); {
		at, filled, err := a.buildChunk(b, next, left)
		if err != nil {
			return err
		}
		c.Link(at.Block())
		b.chunks = append(b.chunks, at)
		for end := next + filled; next < end; next++ {
			left -= RecordSize(len(b.message(next)))
		}
	}
	return nil
}

// buildChunk makes a chunk with the messages from the index first on. The records of all those
// messages take left bytes. It returns how many messages the chunk holds, which is at least one. It
// seals the chunk unless that holds the batch's last message.
func (a *Appender) buildChunk(b *Batch, first int, left shm.Size) (at offptr.Ptr[Chunk], filled int, err error) {
	message := b.message(first)
	if size := shm.Size(len(message)); size > a.log.MaxInline {
		at, err = a.newSolo(size)
		if err == nil {
			shm.Copy(a.log.soloMessage(at, SoloRecordsSize, size).All(), message)
		}
		return at, 1, err
	}
	whole := func(records shm.Size) shm.Size { return shm.Align(ChunkHeaderSize+records+shm.WordSize, shm.CacheLine) }
	least := whole(RecordSize(len(message)))
	at, size, err := a.policy.AllocChunk(shm.Size(len(message)), max(min(whole(left), a.log.MaxChunk-shm.CacheLine), least), least)
	if err != nil {
		return 0, 0, err
	}
	a.InitChunk(at, min(size-ChunkHeaderSize, MaxRecordsSize))
	o, pos := a.log.OpenChunk(at), Position(0)
	for ; first+filled < b.Len() && filled < MaxIndex; filled++ {
		message := b.message(first + filled)
		size := shm.Size(len(message))
		if pos.After(size) >= o.FastEnd {
			break
		}
		r := Record{o.HeaderOf(pos, pos.After(size)-pos), MakeHeader(Published, filled, 1, size)}
		shm.Copy(r.Payload().All(), message)
		r.Word.StoreRelease(r.Header)
		pos = pos.After(size)
	}
	o.TailHint.StoreRelease(MakeCursor(pos, filled))
	if first+filled < b.Len() {
		o.Header(pos).StoreRelease(SealHeader)
	}
	return at, filled, nil
}

// Stage follows Build. It does not ask the policy's Admit. It repeats only when another appender has made progress.
func (a *Appender) Stage(c *offptr.Commit, b *Batch) error {
	if b.Len() == 0 {
		return nil
	}
	a.log.RaceRelease()
	for {
		isOpen, err := a.SeekEnd()
		switch {
		case err != nil:
			return err
		case !c.HasRoom(offptr.Room{Words: b.words()}): // each chunk that Stage has tried has taken a pin
			return offptr.ErrAborted
		case len(b.chunks) > 0:
			if a.stageChunks(c, b, isOpen) {
				return nil
			}
		case isOpen && a.End.Position()+Position(b.size) < a.Tail.FastEnd && a.End.Index()+b.Len() <= MaxIndex:
			if a.stageRecords(c, b) {
				return nil
			}
			if b.staged > 0 { // whoever has passed the staged records has aborted the commit
				return offptr.ErrAborted
			}
		default:
			if err := a.extend(b.size - shm.WordSize); err != nil {
				return err
			}
		}
	}
}

func (a *Appender) stageRecords(c *offptr.Commit, b *Batch) (ok bool) {
	c.Pin(a.Tail.At.Block())
	for b.end = a.End; b.staged < b.Len(); b.staged++ {
		message, pos := b.message(b.staged), b.end.Position()
		size := shm.Size(len(message))
		r := Record{a.Tail.HeaderOf(pos, pos.After(size)-pos), MakeHeader(Published, b.end.Index(), 1, size)}
		if !offptr.StageForGood(c, r.Word, VacantHeader, r.Header.In(Cancelled), r.Header) {
			return false
		}
		if b.staged == 0 {
			b.stagedIn = a.Tail.Serial.Load()
		}
		shm.Copy(r.Payload().All(), message)
		b.end = MakeCursor(pos.After(size), b.end.Index()+1)
	}
	return true
}

func (a *Appender) stageChunks(c *offptr.Commit, b *Batch, isOpen bool) (ok bool) {
	if !a.seal(isOpen) {
		return false
	}
	last := LogEnd{a.Tail, a.End}
	for i, at := range b.chunks {
		a.placeAfter(&last, at)
		if i > 0 {
			last.Tail.Next.StoreRelease(Successor(at))
		}
		last.Tail = a.log.OpenChunk(at)
		last.End = last.Tail.TailHint.Load()
		if last.Tail.Solo != 0 {
			last.End = MakeCursor(shm.WordSize, 1)
		}
	}
	c.Pin(a.Tail.At.Block())
	return offptr.Stage(c, &a.Tail.Next, NoSuccessor, Successor(b.chunks[0]))
}

// Ended follows the end of each commit that the batch has joined. It reports whether the commit has
// left cancelled records.
func (a *Appender) Ended(b *Batch, committed bool) (hasCancelled bool) {
	staged := b.staged
	b.staged, b.chunks = 0, b.chunks[:0]
	if staged > 0 && a.Tail.At != 0 && a.Tail.Serial.Load() == b.stagedIn && a.End.Position() < b.end.Position() {
		a.MoveEnd(b.end)
	}
	return staged > 0 && !committed
}
