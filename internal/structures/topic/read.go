package topic

import (
	"context"
	"io"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// Message is a message that has just been read, in place. It is valid until Done.
type Message struct {
	lent    *lentCall
	payload shm.Memory
	// Missed is how many messages before it were dropped unread.
	Missed int
}

// Bytes returns the message.
func (m Message) Bytes() []byte { return m.payload.All() }

// StepOut is for a caller that keeps the message while a user's code runs. The user's code then
// holds up no backup.
func (m Message) StepOut() { m.lent.StepOut() }

// StepIn must follow StepOut, before Done.
func (m Message) StepIn() { m.lent.StepIn() }

// Done must follow each Next that succeeds.
func (m Message) Done() { m.lent.Release() }

// Next returns the next message. If there is none it waits, or gives fault.ErrEmpty.
func (s *Subscription) Next(ctx context.Context, wait bool) (Message, error) {
	lent := s.topic.handle.Calls.TryAcquire()
	if lent == nil {
		return s.nextSlow(ctx, wait)
	}
	if s.begin(ctx) == nil {
		c := &lent.State.Local
		payload, ok := s.tryRead(c)
		if !ok && wait && s.spinForRecord(c) {
			payload, ok = s.tryRead(c)
		}
		if ok {
			return Message{lent: lent, payload: payload}, nil
		}
	}
	lent.Release()
	return s.nextSlow(ctx, wait)
}

// begin marks the message in hand done, unless ctx has ended, since an ended context may have cut
// the message's handling short. If a transaction has failed to commit the message, it becomes the
// next message again. The caller must have a per-call context.
func (s *Subscription) begin(ctx context.Context) error {
	if s.isClosed.Load() {
		return fault.ErrClosed
	}
	if err := ctx.Err(); err != nil || s.position == nil {
		return err
	}
	// A handler that has given the deadline to a socket can see it pass before ctx says so.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	if s.mustRepeat && s.committer == nil {
		s.rewind()
	}
	return s.storePosition()
}

// fastHeader returns the header at s's place, or nil if that place is not in the chunk that c has
// open.
func (s *Subscription) fastHeader(c *call) *shm.Word[chunklog.Header] {
	pos := s.place.cursor.Position()
	if pos >= c.reading.FastEnd || c.readingSerial != s.place.serial {
		return nil
	}
	return c.reading.Header(pos)
}

// tryRead is the fast path. It recovers from no panic, so it checks each bound itself, and leaves
// damage and anything else unusual to the slow path.
func (s *Subscription) tryRead(c *call) (shm.Memory, bool) {
	p := &s.place
	r := chunklog.Record{Word: s.fastHeader(c)}
	if r.Word == nil || p.number != s.wanted {
		return shm.Memory{}, false
	}
	r.Header = r.Word.Load()
	pos, index := p.cursor.Position(), p.cursor.Index()
	end := pos.After(r.Header.Size())
	if r.Header&^chunklog.SizeMask != chunklog.MakeHeader(chunklog.Published, index, 1, 0) || end >= c.reading.FastEnd {
		return shm.Memory{}, false
	}
	p.cursor = chunklog.MakeCursor(end, index+1)
	p.number++
	s.wanted++
	s.streak++
	c.RaceAcquire()
	if pos^end >= chunklog.PrefetchUnit { // the record crosses a multiple of PrefetchUnit
		c.reading.Prefetch(pos, r.Header.Size(), s.streak)
	}
	return r.Payload(), true
}

// spinForRecord spins briefly until the next record is neither vacant nor reserved, and reports whether to look again.
func (s *Subscription) spinForRecord(c *call) bool {
	word := s.fastHeader(c)
	if word == nil || shm.Simulated {
		return false
	}
	isSettled := func() bool { return word.Load().Phase() > chunklog.Reserved }
	return isSettled() || s.streak.StayAway(c.arrivals) || c.arrivals.Spin(isSettled)
}

// read is the slow path. It moves s past the next message, and leaves its chunk open in c.
// It waits for another process only before it cancels a record, and only briefly.
func (s *Subscription) read(c *call) (payload shm.Memory, missed int, err error) {
	p, o := &s.place, &c.reading
	s.openPlace(c)
	first := max(s.wanted, c.root.cleared.Load())
	for {
		h := o.ReadHeader(c.guard, p.cursor.Position())
		switch {
		case h == chunklog.VacantHeader:
			return shm.Memory{}, 0, fault.ErrEmpty
		case h == chunklog.SealHeader:
			if err := s.leaveChunk(c); err != nil {
				return shm.Memory{}, 0, err
			}
		case h.Phase() == chunklog.Reserved:
			if !o.CancelIfInTheWay(p.cursor, h) {
				return shm.Memory{}, 0, fault.ErrEmpty
			}
		case h.Phase() != chunklog.Published:
			p.cursor = p.cursor.PastRecord(h)
		case p.number < first:
			p.cursor, p.number = p.cursor.PastRecord(h), p.number+1
		default:
			c.RaceAcquire()
			payload, missed = c.Messages(o, p.cursor, h, 1), int(p.number-s.wanted)
			p.cursor, p.number = p.cursor.PastRecord(h), p.number+1
			s.wanted = p.number
			return payload, missed, nil
		}
	}
}

// reach opens the chunk that had this place and serial number, or the head if that chunk has been
// dropped. It reports whether the chunk was kept.
func (c *call) reach(at offptr.Ptr[chunklog.Chunk], serial uint64) (isKept bool) {
	isKept = c.Reach(&c.reading, c.guard, readSlot, at, serial)
	c.readingSerial = c.reading.Serial.Load()
	return isKept
}

// openPlace opens the chunk of s's place in c, or moves s to the head if that chunk has been
// dropped.
func (s *Subscription) openPlace(c *call) {
	p := &s.place
	if p.chunk == 0 {
		*p = c.findChunkOf(s.wanted)
	}
	isOpen := c.reading.At != 0 && c.readingSerial == p.serial
	if !isOpen && !c.reach(p.chunk, p.serial) {
		*p = startOf(&c.reading)
	}
}

// findChunkOf returns the start of the chunk that has or will have the message with this number, or
// the start of the head if that message has been dropped. It leaves no chunk open.
func (c *call) findChunkOf(number uint64) place {
	c.forgetReading()
	defer c.forgetReading()
	c.Follow(&c.reading, c.guard, readSlot, &c.root.Head)
	for {
		found, next := startOf(&c.reading), c.reading.Successor(c.guard)
		if !next.IsChunk() {
			return found
		}
		c.reach(next.Chunk(), found.serial+1)
		if c.reading.MessagesBefore.Load() > number {
			return found
		}
	}
}

// leaveChunk moves s from a seal to the next chunk that is kept, or says why there is none.
func (s *Subscription) leaveChunk(c *call) error {
	next := c.reading.Successor(c.guard)
	switch next {
	case chunklog.NoSuccessor:
		return fault.ErrEmpty
	case chunklog.Closed:
		c.RaceAcquire()
		return io.EOF
	}
	isKept := c.reach(next.Chunk(), s.place.serial+1)
	start := startOf(&c.reading)
	if start.number < s.place.number || isKept && start.number != s.place.number {
		fault.Corrupt("the chunk at %#x begins with message %d, after %d", start.chunk, start.number, s.place.number)
	}
	s.place = start
	return nil
}

// nextSlow is the slow path of Next. It waits for publishers only if told to.
func (s *Subscription) nextSlow(ctx context.Context, wait bool) (Message, error) {
	waiter := isync.Waiter{Queue: s.topic.arrivals, OwnCondition: true, Spun: true}
	defer waiter.Done()
	for {
		m, err := s.attempt(ctx, &waiter)
		if err != fault.ErrEmpty || !wait { //nolint:errorlint // it comes bare
			return m, s.Wrap(err)
		}
		if err := s.wait(ctx, &waiter); err != nil {
			return Message{}, s.Wrap(err)
		}
	}
}

// attempt makes one attempt to read a message. If it succeeds, the Message keeps the per-call
// context until Done.
func (s *Subscription) attempt(ctx context.Context, waiter *isync.Waiter) (m Message, err error) {
	m.lent, err = s.topic.handle.Calls.Acquire()
	if err != nil {
		return Message{}, err
	}
	c := &m.lent.State.Local
	err = c.try(func() (err error) {
		if err := s.begin(ctx); err != nil {
			return err
		}
		waiter.Arm()
		m.payload, m.Missed, err = s.read(c)
		return err
	})
	if err != nil {
		m.lent.Release()
		return Message{}, err
	}
	return m, nil
}

// wait is Waiter.Wait that also ends when s is closed.
func (s *Subscription) wait(ctx context.Context, waiter *isync.Waiter) error {
	if !waiter.AboutToPark() {
		return waiter.Wait(ctx, 1)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err := waiter.Wait(ctx, 1)
	if s.isClosed.Load() {
		return fault.ErrClosed
	}
	return err
}
