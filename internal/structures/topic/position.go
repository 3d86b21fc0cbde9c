package topic

// A named position is a node of a chain: an owner, and the number of a message.
//
// Invariant: only the peer that is the owner writes the number, and a node is deleted only
// once its owner is "forgotten". So an owner needs no hazard to use its node, which never moves.
//
//	Resume  takes effect at the CAS that links the node, or that takes its owner word.
//	Next    stores the number before it reads on. The number is one word, so a death cannot tear it.
//	Commit  is that store alone. tx.go has CommitIn.
//	Close   takes effect at the store of zero to the owner word.
//	Forget  takes effect at the CAS of the owner word to forgotten.
//
// An owner that dies leaves its ID, which the next Resume or Forget takes over once the kernel says
// that the owner is dead. A Forget that dies after its CAS has the node in its guard's
// chain.TargetSlot, so the adopter deletes the node. So does any call that meets the node first.

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// keyOf returns a key whose order is odd, which tells the node from a chunk.
func keyOf(name []byte) chain.Key { return chain.Key{Order: xxhash.Sum64(name) | 1, Bytes: name} }

func (v *view) positionOf(n chain.Node) *namedPosition {
	at, size := v.positions.ValueExtent(n)
	if size != shm.SizeOf[namedPosition]() {
		fault.Corrupt("the position at %#x has %d bytes", n.At, size)
	}
	return shm.At[namedPosition](v.positions.Mem, at)
}

// withName runs f on the key of a subscriber's name, and adds the name to its error.
func (t *Topic) withName(name string, f func(*call, chain.Key) error) error {
	return t.do(func(c *call) error {
		err := object.ValidName(name)
		if err == nil {
			err = f(c, keyOf([]byte(name)))
		}
		if err != nil {
			return fmt.Errorf("subscriber %.300q: %w", name, err)
		}
		return nil
	})
}

// Resume returns a subscription whose position is kept under a name.
func (t *Topic) Resume(name string, from Start) (s *Subscription, err error) {
	err = t.withName(name, func(c *call, k chain.Key) error {
		start, err := c.numberAt(from)
		if err != nil {
			return err
		}
		n, err := c.takeOrAdd(k, start)
		if err != nil {
			return err
		}
		t.RaceAcquire()
		p := c.positionOf(n)
		s = t.newSubscription(p.next.Load())
		s.position, s.node = p, n.At
		t.mu.Lock()
		t.named[s] = struct{}{}
		t.mu.Unlock()
		return nil
	})
	return s, err
}

// takeOrAdd makes this peer the owner of a position, adding the position if need be, and returns
// its node. It repeats only when another call has made progress.
func (c *call) takeOrAdd(k chain.Key, start uint64) (chain.Node, error) {
	for {
		place, err := c.take(k, c.peers.Self())
		if err != nil {
			return chain.Node{}, err
		}
		if place.Found {
			return place.Node, nil
		}
		n, err := c.positions.New(c.guard, k, shm.SizeOf[namedPosition]())
		if err != nil {
			return chain.Node{}, err
		}
		p := c.positionOf(n)
		p.owner.StoreRelease(c.peers.Self())
		p.next.StoreRelease(start)
		if c.positions.Put(c.guard, place, n) {
			return n, nil
		}
		c.guard.Discard()
	}
}

// take gives a position a new owner, and leaves its node in chain.TargetSlot. If there is no such
// position, it returns the place where its node belongs.
func (c *call) take(k chain.Key, newOwner peer.ID) (chain.Place, error) {
	for {
		place := c.positions.Find(c.guard, &c.root.positions, k)
		if !place.Found {
			return place, nil
		}
		c.guard.CopyHazard(chain.TargetSlot, place.At.Block())
		word := &c.positionOf(place.Node).owner
		switch owner := word.Load(); {
		case owner == forgotten:
			c.finishForgetting(c.guard)
		case c.peers.Alive(owner):
			return place, fmt.Errorf("%w: a subscription has that name", fault.ErrBusy)
		case word.CompareAndSwap(owner, newOwner):
			offptr.Settle(c.guard, &c.positionOf(place.Node).next) // the last owner's transaction may be unfinished
			return place, nil
		}
	}
}

// Forget deletes a named position.
func (t *Topic) Forget(name string) error {
	return t.withName(name, func(c *call, k chain.Key) error {
		place, err := c.take(k, forgotten)
		if err != nil {
			return err
		}
		if !place.Found {
			return fs.ErrNotExist
		}
		t.finishForgetting(c.guard)
		return nil
	})
}

// finishForgetting deletes and unlinks the node in chain.TargetSlot, if it is forgotten.
func (v *view) finishForgetting(g *offptr.Guard) {
	target := offptr.Ptr[chain.Header](g.Hazard(chain.TargetSlot))
	if target == 0 || v.positionOf(v.positions.Node(target)).owner.Load() != forgotten {
		return
	}
	for {
		place := v.positions.Find(g, &v.root.positions, v.positions.Key(v.positions.Node(target)))
		if !place.Found || place.At != target || v.positions.Delete(g, place) {
			return
		}
	}
}

// Commit marks the message in hand done.
func (s *Subscription) Commit() error {
	lent, err := s.topic.handle.Calls.Acquire()
	if err != nil {
		return s.Wrap(err)
	}
	defer lent.Release()
	switch {
	case s.isClosed.Load():
		err = fault.ErrClosed
	case s.position != nil:
		err = s.storePosition()
	}
	return s.Wrap(err)
}

// storePosition marks the message in hand done. It stores nothing if s is closed.
func (s *Subscription) storePosition() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed.Load() {
		return fault.ErrClosed
	}
	if s.committer != nil {
		return errInTransaction
	}
	s.position.next.StoreRelease(s.wanted)
	s.noteDone()
	return nil
}

func (s *Subscription) noteDone() { s.done, s.mustRepeat = s.wanted, false }

// rewind makes the message in hand the next message again. That message lies in the chunk of s's
// place.
func (s *Subscription) rewind() {
	s.wanted = s.done
	s.place.cursor, s.place.number = 0, s.place.first
}

// disown gives up the name of s. It frees the name before it forgets s, so that endNamed misses no
// subscription that still has a name.
func (t *Topic) disown(s *Subscription) {
	t.RaceRelease()
	s.position.owner.Store(0)
	t.mu.Lock()
	delete(t.named, s)
	t.mu.Unlock()
}

// endNamed ends the subscriptions that own a position. It needs no per-call context: the handle's
// hook runs endNamed too, before the handle lets go of the topic, and that run waits for each call
// of end that has begun.
func (t *Topic) endNamed() {
	t.mu.Lock()
	named := slices.Collect(maps.Keys(t.named))
	t.mu.Unlock()
	for _, s := range named {
		s.end()
	}
}
