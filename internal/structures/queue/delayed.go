package queue

// How messages enter and leave the map. Each such commit stages the root's count of entries first, so they
// take effect one after another, and each can keep the root's counts and its earliest time true.

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/structures/skiplist"
)

// moves is how many messages have entered the map, and left it.
type moves struct{ entered, left uint64 }

func (m moves) inMap() int { return int(m.entered - m.left) }

// readMoves returns counts whose difference is at least the number of entries at some time during the call.
func (v *view) readMoves(g *offptr.Guard) (m moves) {
	m.left = offptr.Read(g, &v.root.left)
	m.entered = offptr.Read(g, &v.root.entered)
	return m
}

// change is one queue's part of a commit: messages for its log and its map, and leases to clear.
type change struct {
	*call
	pushes  chunklog.Batch
	cleared []*holding

	entries  *leaves.Batch // nil until it is first needed
	value    []byte        // room for making one
	added    int
	bytes    shm.Size
	earliest shm.Instant
	isNew    bool // the entries come from outside the queue
	lowers   bool // it has staged an earliest time that is no later than the last

	part // of a transaction, if it is one
}

// newChange returns the context's change, which is empty. The caller must reset it.
func (c *call) newChange() *change {
	if c.change == nil {
		c.change = &change{call: c, earliest: never}
	}
	return c.change
}

func (ch *change) reset() {
	const kept = 64 << 10
	if ch.added > 0 {
		ch.entries.Reset()
	}
	if cap(ch.value) > kept {
		ch.value = nil
	}
	ch.pushes.Reset()
	clear(ch.cleared)
	ch.cleared, ch.added, ch.bytes, ch.earliest, ch.isNew = ch.cleared[:0], 0, 0, never, false
}

// addEntry copies a message for the map.
func (ch *change) addEntry(e envelope, due shm.Instant) error {
	q := ch.consumer.Queue
	if ch.entries == nil {
		ch.entries = q.delayedMap().NewBatch(ch.Guard())
	}
	var key [keySize]byte
	binary.BigEndian.PutUint64(key[:], uint64(due))
	binary.BigEndian.PutUint64(key[shm.WordSize:], q.root.serial.Add(1))
	shm.Step(shm.Plain)
	ch.value = e.appendTo(ch.value[:0])
	err := ch.entries.Store(key[:], ch.value)
	if err == nil {
		ch.added, ch.bytes, ch.earliest = ch.added+1, ch.bytes+storedSize(e), min(ch.earliest, due)
	}
	return err
}

func storedSize(e envelope) shm.Size { return leaves.StoredSize(keySize, int(e.size())) }

// Guard, Room and the steps that follow are those of a txn.Part.
func (ch *change) Guard() *offptr.Guard { return ch.consumer.guard }

func (ch *change) Room() offptr.Room {
	room := offptr.Room{Words: len(ch.cleared)}
	if ch.pushes.Len() > 0 {
		room = room.Plus(ch.pushes.Room())
	}
	if ch.added > 0 {
		room = room.Plus(ch.entries.Room()).Plus(offptr.Room{Words: 2})
	}
	return room
}

// withMap runs a step of the entries, if there are any.
func (ch *change) withMap(step func() error) error {
	if ch.added == 0 {
		return nil
	}
	return ch.inMap(step)
}

func (ch *change) inMap(step func() error) error {
	ch.leaveLog()
	defer clearHazards(ch.Guard())
	return step()
}

func (ch *change) prepare() error { return ch.withMap(ch.entries.Prepare) }

func (ch *change) build(commit *offptr.Commit) error {
	if err := ch.withMap(func() error { return ch.entries.Build(commit) }); err != nil {
		return err
	}
	return ch.producer.Build(commit, &ch.pushes)
}

func (ch *change) stage(commit *offptr.Commit) error {
	for _, h := range ch.cleared {
		if !offptr.Stage(commit, &h.state, h.state.Load(), 0) {
			return offptr.ErrAborted
		}
	}
	if err := ch.withMap(func() error { return ch.stageEntries(commit) }); err != nil {
		return err
	}
	return ch.producer.Stage(commit, &ch.pushes)
}

// stageEntries reads closing after it has staged the count, and closeSend settles the count after it has set
// closing. So no new message enters the map of a queue that has been closed.
func (ch *change) stageEntries(commit *offptr.Commit) error {
	g, q := ch.Guard(), ch.consumer.Queue
	entered := offptr.Settle(g, &q.root.entered)
	if offptr.IsStaged(entered) || !offptr.Stage(commit, &q.root.entered, entered, entered+uint64(ch.added)) {
		return offptr.ErrAborted
	}
	if ch.isNew && q.root.closing.Load() != 0 {
		return fault.ErrSendClosed
	}
	earliest := offptr.Settle(g, &q.root.earliest)
	ch.lowers = ch.earliest <= earliest
	if offptr.IsStaged(earliest) || ch.earliest < earliest && !offptr.Stage(commit, &q.root.earliest, earliest, ch.earliest) {
		return offptr.ErrAborted
	}
	q.RaceRelease()
	if ch.earliest < earliest { // before the decision, since we may be stopped after it; no consumer is quiet meanwhile
		q.root.news.Add(1)
	}
	return ch.entries.Stage(commit)
}

func (ch *change) ended(committed bool) {
	q := ch.consumer.Queue
	if ch.producer.Ended(&ch.pushes, committed) {
		q.root.aborts.Add(1)
		q.root.departures.NotifyOne()
	}
	if committed && ch.pushes.Len() > 0 {
		q.root.arrivals.NotifyOne()
	}
	if committed && ch.added > 0 {
		ch.noteEntered()
	}
	ch.consumer.noteCommit()
}

func (ch *change) noteEntered() {
	q := ch.consumer.Queue
	if ch.isNew {
		q.root.pushedToMap.Add(uint64(ch.added))
	}
	if ch.isNew && q.root.limit.Load() != 0 {
		q.root.revision.Add(1)
	}
	if ch.lowers {
		q.root.arrivals.NotifyOne()
	}
	ch.entries.Ended(true) // which after insertions does not search
}

// recordSource is where a commit's record comes from. A small one may come from the reserve, so that a full segment can drain.
func recordSource(room offptr.Room) offptr.Source {
	if room.RecordSize() <= heap.ReserveSize {
		return offptr.Source{Effort: offptr.Reserve}
	}
	return offptr.Source{Effort: offptr.Reclaim}
}

// commit makes the changes of one queue or two in one step, and resets them. It repeats only when
// it has had to split a leaf, or another call has got in its way.
func commit(changes ...*change) (err error) {
	joint := &changes[0].joint
	defer func() {
		joint.End()
		for _, ch := range changes {
			ch.reset()
		}
	}()
	for failures := 0; ; failures++ {
		err = tryCommit(joint, changes, failures)
		joint.End()
		for _, ch := range changes {
			ch.ended(err == nil)
		}
		if !offptr.MustBeginAgain(err) {
			return err
		}
		backOff(failures)
	}
}

// retiredPerCommit is about what a commit leaves to be freed.
const retiredPerCommit = 256

// noteCommit follows the end of a commit, and now and then frees what commits have retired.
func (c *consumer) noteCommit() {
	const together = 8*shm.Normal + 1*shm.Tiny
	c.unscanned += retiredPerCommit
	if c.unscanned >= together*retiredPerCommit {
		c.scanAfter(0)
	}
}

// backOff follows a commit that has failed, so that of two which abort each other one gets through.
func backOff(failures int) {
	if failures > 0 && !shm.Simulated {
		shm.Pause(rand.N(8 << min(failures, 7)))
	}
}

func tryCommit(joint *offptr.Joint, changes []*change, failures int) (err error) {
	var commits [2]*offptr.Commit
	for i := 0; i < len(changes) && err == nil; i++ {
		err = changes[i].prepare()
	}
	if err == nil && len(changes) > 1 {
		err = joint.Begin(changes[0].Guard().Env())
	}
	for i := 0; i < len(changes) && err == nil; i++ {
		room := changes[i].Room()
		if commits[i], err = changes[i].Guard().BeginCommit(recordSource(room), room, failures); err == nil {
			joint.Add(commits[i])
			err = changes[i].build(commits[i])
		}
	}
	for i := 0; i < len(changes) && err == nil; i++ {
		err = changes[i].stage(commits[i])
	}
	if err == nil && !joint.Decide() {
		return offptr.ErrAborted
	}
	return err
}

// refusal is a move that has found no memory.
type refusal struct {
	size int
	at   time.Duration
}

// moveToMap moves a held message to the map of the queue of a context, which may be c itself, and reports whether it could.
//
// A failure is slow, since it looks everywhere for memory, so it stands for a while for messages that are no shorter.
// Otherwise thousands would fall due again before a consumer had tried them all, and it would never get past them.
func (c *call) moveToMap(h *holding, to *call, e envelope, due shm.Instant) bool {
	const refusalStands = moveAgainAfter / 10
	q := h.queue
	if last := q.refused.Load(); last != nil && len(e.message) >= last.size && monotonicNow()-last.at < refusalStands && !shm.Simulated {
		return false
	}
	source, target := c.newChange(), to.newChange()
	err := target.addEntry(e, due)
	if err == nil {
		source.cleared, target.isNew = append(source.cleared, h), to != c
		if to == c {
			err = commit(source)
		} else {
			err = commit(source, target)
		}
	}
	if err == nil {
		c.consumer.release(h)
	} else if errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits) {
		q.refused.Store(&refusal{len(e.message), monotonicNow()})
		q.holdOffAllProducers(shm.Size(len(e.message)))
	}
	return err == nil
}

func (q *Queue) isDeadLetter(h history) bool { return q.attempts > 0 && h.failures >= q.attempts }

// moveToDeadLetters reports whether the dead-letter queue has taken a held message. There that is due at
// once, whatever the clock says, and has only its last error for a history.
func (c *call) moveToDeadLetters(h *holding, e envelope) (moved bool) {
	q := h.queue
	e.history = history{cause: e.cause}
	err := q.deadLetters.do(func(to *call) error {
		moved = c.moveToMap(h, to, e, 0)
		return nil
	})
	if errors.Is(err, fault.ErrCorrupt) && !moved {
		panic(err) // nobody knows whether it has moved
	}
	return moved
}

// attachErrorText gives a held lease a copy of an error's text, and reports whether there was room. The copy's
// block is linked and unlinked by one commit, and so is freed as soon as the lease no longer pins it.
func (c *call) attachErrorText(h *holding, text []byte) bool {
	const header = 2 * shm.WordSize // the offptr.Block, and a zero for its kind
	g := c.consumer.guard
	commit, err := g.BeginCommit(offptr.Source{}, offptr.Room{Blocks: 2}, 0)
	if err != nil {
		return false
	}
	defer commit.End()
	block, err := commit.Alloc(offptr.Source{}, header+shm.Size(len(text)))
	if err != nil {
		return false
	}
	ref := makeTextRef(block, header, len(text))
	shm.Clear(g.Env().Mem.Bytes(block.Offset(), header))
	shm.Copy(ref.in(g.Env().Mem), text)
	g.SetHazard(chunklog.FrontSlot, block)
	defer g.ClearHazard(chunklog.FrontSlot)
	commit.Unlink(block)
	commit.Decide() // which nobody can abort, since it stages nothing
	h.errorText.StoreRelease(ref)
	return true
}

// takeDue takes the map's first message, if that is due. It puts it on a lease, which it returns, if the mode asks
// for that or the message is a dead letter. The message stays protected. If the first one is not due, it corrects
// the root's earliest time. It repeats only when another call has got in its way.
func (c *consumer) takeDue(mode Mode, now shm.Instant) (e envelope, h *holding, found bool, err error) {
	g := c.guard
	if c.cursor == nil {
		c.cursor = c.delayedMap().NewCursor()
		c.cursor.IsDraining = true
	}
	for failures := 0; ; failures++ {
		c.call.leaveLog()
		before := moves{offptr.Settle(g, &c.root.entered), offptr.Settle(g, &c.root.left)}
		value, hasFirst := skiplist.First(c.cursor, g)
		due := never
		if hasFirst {
			due, e = dueOf(c.cursor.Key().Bytes), c.openEnvelope(value)
		}
		found, h = due <= now && hasFirst, nil
		if found && (mode&Lease != 0 || c.isDeadLetter(e.history)) {
			h, err = c.leaseFor(e, mode)
		}
		isDone := false
		if err == nil {
			isDone, err = c.commitTake(before, due, found, h, failures)
		}
		if isDone && found {
			c.keepOnlyMessage()
			return e, h, true, nil
		}
		clearHazards(g)
		if isDone || err != nil {
			return envelope{}, nil, false, err
		}
		backOff(failures)
	}
}

// leaseFor fills in the last spare lease, but for its state, for the message that the cursor is at.
func (c *consumer) leaseFor(e envelope, mode Mode) (*holding, error) {
	if err := c.findSpare(mode); err != nil {
		return nil, err
	}
	h, block := c.spares[len(c.spares)-1], c.cursor.Block()
	if h.state.Load() != 0 {
		fault.Corrupt("the free lease at %#x has a message", h.at)
	}
	value, _ := c.cursor.Current()
	start := c.mem.OffsetOf(unsafe.Pointer(unsafe.SliceData(value))).Minus(block.Offset())
	h.block.StoreRelease(block)
	h.message.StoreRelease(makeExtent(start+shm.Size(len(value)-len(e.message)), shm.Size(len(e.message))))
	h.errorText.StoreRelease(makeTextRef(block, start+valueHeader, len(e.errorText)))
	h.recordEnd(e.history, 0)
	return h, nil
}

// commitTake makes one attempt, for a map that had these counts before its first entry was found. Unless it
// takes that entry, it only makes the entry's time the earliest.
func (c *consumer) commitTake(before moves, due shm.Instant, takes bool, h *holding, failures int) (isDone bool, err error) {
	room := offptr.Room{Words: 5, Blocks: 2}
	commit, err := c.guard.BeginCommit(recordSource(room), room, failures)
	if err != nil {
		return false, err
	}
	defer commit.End()
	c.unscanned += retiredPerCommit
	left := before.left
	if takes {
		left++
		if next := c.cursor.NextKeyInLeaf(); next != nil {
			due = dueOf(next)
		} else if left == before.entered {
			due = never
		}
	}
	ok := offptr.Stage(commit, &c.root.entered, before.entered, before.entered) && offptr.Stage(commit, &c.root.left, before.left, left)
	if earliest := offptr.Settle(c.guard, &c.root.earliest); ok && earliest != due {
		ok = !offptr.IsStaged(earliest) && offptr.Stage(commit, &c.root.earliest, earliest, due)
	}
	ok = ok && (!takes || c.cursor.StageDeletion(commit))
	if ok && h != nil {
		ok = offptr.Stage(commit, &h.state, 0, mapState(before.left))
		c.forgetSummary(h.lease)
	}
	return ok && commit.Decide(), nil
}

// keepOnlyMessage follows the taking of the cursor's entry.
func (c *consumer) keepOnlyMessage() {
	c.guard.CopyHazard(messageSlot, c.cursor.Block())
	for slot := range messageSlot {
		c.guard.ClearHazard(slot)
	}
}
