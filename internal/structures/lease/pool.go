package lease

import (
	"slices"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// Pool is a structure's leases, as any process can use them.
type Pool struct {
	root     *Root
	mem      shm.Memory
	domain   *offptr.Domain
	log      *chunklog.Log
	arrivals *isync.EventCount // on which receivers sleep
}

// NewPool returns the pool with this root, for the messages of a log.
func NewPool(root *Root, domain *offptr.Domain, log *chunklog.Log, arrivals *isync.EventCount) Pool {
	return Pool{root, domain.Mem, domain, log, arrivals}
}

// Init makes an empty pool in zeroed memory.
func (p *Pool) Init() { p.initTable(p.firstTable(), len(p.root.firstLeases)) }

// TallyOf returns the tally of a guard that has just become ours, and protects nothing.
func (p *Pool) TallyOf(g *offptr.Guard) *Tally {
	t := tallyIn(g.Tally)
	if at := t.named(); at != 0 { // the guard's last owner has died
		p.confirmLast(g)
		t.dropName(p.ref(at))
	}
	return t
}

func (p *Pool) ref(at offptr.Ptr[Lease]) Ref { return Ref{at.Deref(p.mem), at} }

// Held returns the number of the messages on leases, and about their size. It counts every lease that was confirmed before
// the call and is still held. But for each message that is both received and cleared meanwhile, the count may be one too
// low.
func (p *Pool) Held(g *offptr.Guard) (messages int, bytes int64) {
	if p.root.tables.Load() == 0 {
		return 0, 0
	}
	var allMessages, allUnits countAndLease
	for counts := range p.domain.Tallies {
		t := tallyIn(counts)
		allMessages += t.read(g, &t.messages)
		allUnits += t.read(g, &t.units)
	}
	return int(max(countIn(allMessages), 0)), max(countIn(allUnits), 0) * sizeUnit
}

// Confirm completes the step that moved a head cursor to c, if a receiver took it.
func (p *Pool) Confirm(o *chunklog.OpenChunk, c chunklog.Cursor) {
	if Of(c) == 0 {
		return
	}
	l, won := Of(c).Deref(p.mem), o.Sequence(c)-1
	if l.state.Load() == logState(pending, won) {
		l.state.CompareAndSwap(logState(pending, won), logState(held, won))
	}
}

// Front returns the cursor of a head chunk, after Confirm.
func (p *Pool) Front(o *chunklog.OpenChunk) chunklog.Cursor {
	front := o.HeadCursor.Load()
	p.Confirm(o, front)
	return front
}

func (p *Pool) confirmLast(g *offptr.Guard) {
	p.log.Walk(g, chunklog.FrontSlot, p.Front, func(*chunklog.OpenChunk, chunklog.Cursor, chunklog.Header) bool { return false })
}

// Own takes a lease for this peer, if the lease's owner is from.
func (p *Pool) Own(at offptr.Ptr[Lease], from peer.ID) (_ Ref, ok bool) {
	l := p.ref(at)
	return l, l.owner.Load() == from && l.owner.CompareAndSwap(from, p.domain.Peers.Self())
}

// Protect protects in a slot the message of a held lease that is ours.
func (p *Pool) Protect(g *offptr.Guard, slot int, l Ref) { g.SetHazard(slot, l.block.Load()) }

// Envelope returns, in place, the message of a held lease that is ours.
func (p *Pool) Envelope(l Ref) Envelope {
	e := Envelope{History: l.History.Load(), Message: p.messageAt(l.block.Load(), l.message.Load())}
	if e.History.Get(Cause) == ErrorWithText {
		e.ErrorText = l.errorText.Load().in(p.mem)
	}
	return e
}

func (p *Pool) messageAt(block offptr.Ptr[offptr.Block], message Extent) []byte {
	if !p.log.Holds(message.size(), 1) {
		fault.Corrupt("a delivery claims a message of %d bytes", message.size())
	}
	p.domain.Heap.RequireSize(block.Offset(), message.distance()+message.size())
	return p.mem.Bytes(block.Offset().Plus(message.distance()), message.size())
}

// FillIn prepares a spare lease for Tally.Decide. The envelope's encoding lies in a protected block.
func (p *Pool) FillIn(l Ref, block offptr.Ptr[offptr.Block], encoding []byte, e Envelope) {
	if l.state.Load() != 0 {
		fault.Corrupt("the free lease at %#x has a message", l.At)
	}
	start := p.mem.OffsetOf(unsafe.Pointer(unsafe.SliceData(encoding))).Minus(block.Offset())
	l.block.StoreRelease(block)
	l.message.StoreRelease(MakeExtent(start+shm.Size(len(encoding)-len(e.Message)), shm.Size(len(e.Message))))
	l.errorText.StoreRelease(makeTextRef(block, start+shm.WordSize, len(e.ErrorText)))
	l.Record(e.History, 0)
}

// AttachErrorText gives a held lease a copy of an error's text, and reports whether there was room. The copy's
// block is unlinked as soon as it is linked, and so is freed once the lease no longer pins it.
func (p *Pool) AttachErrorText(g *offptr.Guard, l Ref, text []byte) bool {
	const header = 2 * shm.WordSize // the offptr.Block, and a zero for its kind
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
	shm.Clear(p.mem.Bytes(block.Offset(), header))
	shm.Copy(ref.in(p.mem), text)
	g.SetHazard(chunklog.FrontSlot, block)
	defer g.ClearHazard(chunklog.FrontSlot)
	commit.Unlink(block)
	commit.Decide() // nobody can abort the commit, since it stages nothing
	l.errorText.StoreRelease(ref)
	return true
}

// IsWanted reports whether a receiver waits for somebody to give up a spare lease.
func (p *Pool) IsWanted() bool { return p.root.isWanted.Load() != 0 }

// GiveUp lets go of a lease that is ours, and reports whether the lease has a message. If so, the caller must call Announce.
func (p *Pool) GiveUp(l Ref) (isReturned bool) {
	if l.state.Load()&held != 0 {
		l.owner.Store(Returned)
		p.tableAt(l.table.Load()).returns.Add(1)
		return true
	}
	l.state.StoreRelease(0)
	l.owner.Store(0)
	if p.IsWanted() {
		p.root.isWanted.Store(0)
		p.arrivals.NotifyOne()
	}
	return false
}

// Announce has every consumer look at a lease that has been returned, or at all leases if at is zero.
func (p *Pool) Announce(at offptr.Ptr[Lease]) {
	p.log.RaceRelease()
	p.root.lastReturned.Store(pack(int64(p.root.Announced.Add(1)), at))
	p.arrivals.NotifyOne()
}

// Recover takes back the leases of dead peers. A peer may also have died between returning a lease and announcing it, so
// Recover announces all returned leases again. That makes every consumer scan the leases, so it happens only once for each
// count of deaths. afterDeath runs just as often.
func (p *Pool) Recover(afterDeath func()) {
	deaths := p.domain.Peers.Deaths()
	isNewDeath, hasReturned := p.root.recovered.Load() != deaths, false
	gone := map[peer.ID]bool{}
	var tallies []*Tally // the tallies that name a lease, read after the peers in gone had gone
	for l := range p.all {
		switch owner := l.owner.Load(); {
		case owner == Returned && isNewDeath:
			p.tableAt(l.table.Load()).returns.Add(1)
			hasReturned = true
		case owner > Returned && p.domain.Peers.Gone(owner):
			if !gone[owner] {
				gone[owner], tallies = true, p.talliesWithNames()
			}
			hasReturned = p.adopt(l, owner, tallies) || hasReturned
		}
	}
	if hasReturned {
		p.Announce(0)
	}
	if isNewDeath {
		afterDeath()
		p.root.recovered.Store(deaths)
	}
}

func (p *Pool) talliesWithNames() (found []*Tally) {
	for counts := range p.domain.Tallies {
		if t := tallyIn(counts); t.named() != 0 {
			found = append(found, t)
		}
	}
	return found
}

// adopt takes over a dead owner's lease, which one of the tallies may name, and then gives the lease up.
func (p *Pool) adopt(l Ref, owner peer.ID, tallies []*Tally) (isReturned bool) {
	if offptr.IsStaged(l.state.Load()) {
		err := p.domain.ReadOnly.TryWith(func(reader *offptr.Guard) error {
			offptr.Settle(reader, &l.state)
			return nil
		})
		if err != nil {
			p.domain.Peers.RequestRecovery() // the next tick tries again
			return false
		}
	}
	if _, ok := p.Own(l.At, owner); !ok {
		return false
	}
	if l.state.Load()&pending != 0 {
		o := p.log.OpenChunk(offptr.Ptr[chunklog.Chunk](l.block.Load()))
		p.Front(&o)
	}
	for _, t := range tallies {
		t.dropName(l)
	}
	l.RecordDeath()
	return p.GiveUp(l)
}

// Pinned is offptr.Hooks.Pinned. A consumer protects a lease's block by a hazard before it frees the lease, though the block
// may be retired by then. So the hazards are read once more, after the leases.
func (p *Pool) Pinned(blocks []offptr.Ptr[offptr.Block]) (_ []offptr.Ptr[offptr.Block], leases int) {
	if p.root.tables.Load() == 0 {
		return blocks, 0
	}
	for l := range p.all {
		leases++
		if l.state.Load() == 0 {
			continue
		}
		if block := l.block.Load(); len(blocks) == 0 || blocks[len(blocks)-1] != block {
			blocks = append(blocks, block)
		}
		if text := l.errorText.Load(); text != 0 {
			blocks = append(blocks, text.block())
		}
	}
	return p.domain.AppendHazards(blocks), leases
}

// Holders yields the owner and the due time of each held lease, but leaves out the messages that were still in the log when
// its front was front.
func (p *Pool) Holders(g *offptr.Guard, front chunklog.Sequence, yield func(peer.ID, shm.Instant)) {
	for l := range p.all {
		if owner, s := l.owner.Load(), offptr.Read(g, &l.state); s&held != 0 && s < logState(0, front) {
			yield(owner, l.due.Load())
		}
	}
}

// Sighting is a message as an onlooker has found it.
type Sighting struct {
	Envelope
	Holder           peer.ID     // zero unless a peer, which may have died, owns its lease
	Due, DeliveredAt shm.Instant // Due is zero if there is no delay, and DeliveredAt if no delivery is out
}

// Each shows the held leases' messages by age, protected in a slot, until visit returns false.
func (p *Pool) Each(g *offptr.Guard, slot int, visit func(Sighting) bool) (goOn bool) {
	p.confirmLast(g)
	defer g.ClearHazard(chunklog.FrontSlot)
	var found []Snapshot
	for l := range p.all {
		if s := offptr.Read(g, &l.state); s&held != 0 {
			found = append(found, Snapshot{At: l.At, state: s})
		}
	}
	slices.SortFunc(found, Snapshot.Compare)
	for _, s := range found {
		if m, isThere := p.sight(g, slot, p.ref(s.At), s.state); isThere && !visit(m) {
			return false
		}
	}
	return true
}

// sight reads a lease, unless the lease has left the state s. A state never comes back, so a lease that still has s after
// the hazards have been set has pinned their blocks until then. The loop repeats only if the message has failed again.
func (p *Pool) sight(g *offptr.Guard, slot int, l Ref, s state) (m Sighting, isThere bool) {
	for {
		owner, block, message := l.owner.Load(), l.block.Load(), l.message.Load()
		h, when, text := l.History.Load(), l.due.Load(), l.errorText.Load()
		g.SetHazard(slot, block)
		g.SetHazard(chunklog.FrontSlot, text.block())
		isSameText := l.errorText.Load() == text
		if offptr.Read(g, &l.state) != s {
			return m, false
		}
		if !isSameText {
			continue
		}
		m.History, m.Message = h, p.messageAt(block, message)
		if h.Get(Cause) == ErrorWithText {
			m.ErrorText = text.in(p.mem)
		}
		if owner != Returned {
			m.Holder = owner
		}
		if h&IsDelivered != 0 {
			m.DeliveredAt = when
		} else {
			m.Due = when
		}
		return m, true
	}
}

// Audit claims the tables, and verifies the deliveries.
func (p *Pool) Audit(a *object.Audit) {
	for t := range p.tables {
		if t.at != p.firstTable() {
			a.NoteLinked(t.at.Block(), Size*(1+shm.Size(len(t.leases))))
		}
		if p.countFrom(t.at) != len(t.leases)+p.countFrom(t.next.Load()) {
			fault.Corrupt("the table of leases at %#x has the wrong total", t.at)
		}
	}
	for l := range p.all {
		s := l.state.Load()
		if s&held == 0 || offptr.IsStaged(s) {
			continue
		}
		hasMessage, owner := a.InUse(l.block.Load()), l.owner.Load()
		if (!hasMessage || owner == 0) && l.state.Load() == s {
			fault.Corrupt("the delivery at %#x has lost its message or its owner", l.At)
		}
	}
}
