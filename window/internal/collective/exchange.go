package collective

// For each step of a call, the leaders combine their nodes' shares by recursive doubling. In round
// k, each leader swaps what it has so far with the leader whose index differs in bit k. Both merge
// the two shares alike, the lower leader's share first. So all leaders end with the same bits, or
// the same error. Leaders beyond the last power of two hand their share to a partner first, and get
// the result from that partner.
//
//	0 --- 1      0     1       4 ---> 0 before, and 0 ---> 4 after
//	             |     |
//	2 --- 3      2     3
//
// The rounds are the same for every call, so leaders that make different calls still meet. A step
// that a leader has begun goes on whenever a message comes, whether or not anybody waits for it. So
// a leader that has begun a step does not make that step fail for another leader by leaving.
//
// News of a death names the first step that will never complete. The news floods along the same
// links, and fails that step and the later ones.

import (
	"bytes"
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/rma"
	"github.com/casement/casement/window/internal/transport"
)

// exchange is a leader's side of the steps between nodes.
type exchange struct {
	endpoint *transport.Endpoint
	moves    []move // of each step

	mu        sync.Mutex
	begun     int64           // the number of the last step that this leader has begun
	steps     map[int64]*step // the steps that are under way, here or only at a partner
	death     error
	firstLost int64 // the first step that fails with death

	// These are reused, since a reduction would otherwise spend most of its time on fresh memory.
	buffer      message.Writer // for the heads of messages
	sparePieces [][]byte       // for the pieces that are received
	spareSteps  []*step
	firstPiece  []byte // for reduce, which needs no lock for it
}

// move is one thing that a leader does in a step.
type move struct {
	action  action
	partner int // a rank
}

type action uint8

const (
	send    action = iota // send the share that the leader has so far
	combine               // combine the partner's share with that share
	accept                // take the partner's share as the result
)

// step is the progress of one step.
type step struct {
	share    share
	isBegun  bool
	moved    int           // how many moves it has made
	received map[int]share // by sender
	done     chan struct{} // gets a token when share is the result
}

func newExchange(e *transport.Endpoint, leaders []int) *exchange {
	x := &exchange{endpoint: e, moves: schedule(leaders, slices.Index(leaders, e.Rank)), steps: map[int64]*step{}, firstLost: math.MaxInt64}
	e.Listen(x.receive)
	return x
}

// schedule returns the moves of the leader with index i.
func schedule(leaders []int, i int) (moves []move) {
	cube := 1 << (bits.Len(uint(len(leaders))) - 1)
	if i >= cube {
		return []move{{send, leaders[i-cube]}, {accept, leaders[i-cube]}}
	}
	hasExtra := i+cube < len(leaders)
	if hasExtra {
		moves = append(moves, move{combine, leaders[i+cube]})
	}
	for bit := 1; bit < cube; bit *= 2 {
		moves = append(moves, move{send, leaders[i^bit]}, move{combine, leaders[i^bit]})
	}
	if hasExtra {
		moves = append(moves, move{send, leaders[i+cube]})
	}
	return moves
}

// run makes the next step, and returns all the nodes' data, combined.
func (x *exchange) run(life context.Context, call Call, data []byte) ([]byte, error) {
	s := x.begin(share{call: call, data: data})
	if err := x.await(life, []*step{s}); err != nil {
		return nil, err
	}
	result := x.end(s)
	return result.data, result.err
}

// end returns the result of a step that has been awaited.
func (x *exchange) end(s *step) share {
	x.mu.Lock()
	defer x.mu.Unlock()
	result := s.share
	clear(s.received)
	*s = step{received: s.received, done: s.done}
	x.spareSteps = append(x.spareSteps, s)
	return result
}

// await waits for the first of some steps. If the wait fails, the steps go on with copies of the
// caller's data.
func (x *exchange) await(life context.Context, steps []*step) error {
	err := x.endpoint.Await(life, steps[0].done)
	if err == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, s := range steps {
		s.share.data = bytes.Clone(s.share.data)
	}
	return err
}

// begin starts the next step, and does not wait.
func (x *exchange) begin(own share) *step {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.begun++
	s := x.step(x.begun)
	own.rank = x.endpoint.Rank
	s.share, s.isBegun = own, true
	x.advance(x.begun, s)
	return s
}

func (x *exchange) step(number int64) *step {
	s := x.steps[number]
	if s != nil {
		return s
	}
	if last := len(x.spareSteps) - 1; last >= 0 {
		s, x.spareSteps = x.spareSteps[last], x.spareSteps[:last]
	} else {
		s = &step{received: map[int]share{}, done: make(chan struct{}, 1)}
	}
	x.steps[number] = s
	return s
}

// advance makes a step's moves, until it lacks a message or is done.
func (x *exchange) advance(number int64, s *step) {
	if !s.isBegun {
		return
	}
	if number >= x.firstLost {
		s.share, s.moved = share{err: x.death}, len(x.moves)
	}
	for ; s.moved < len(x.moves); s.moved++ {
		m := x.moves[s.moved]
		other, hasCome := s.received[m.partner]
		switch {
		case m.action == send:
			x.send(m.partner, number, false, s.share)
		case !hasCome:
			return
		default:
			s.take(m.action, other)
			x.recycle(other)
		}
	}
	delete(x.steps, number)
	s.done <- struct{}{}
}

// take makes a move that needs a partner's share.
func (s *step) take(a action, other share) {
	if a == accept {
		s.share = s.share.accept(other)
	} else {
		s.share = s.share.merge(other)
	}
}

// waitsFor reports whether a step's next move needs this partner's share. The next move is never a
// send, since a send waits for nothing.
func (x *exchange) waitsFor(s *step, partner int) bool {
	return s.isBegun && x.moves[s.moved].partner == partner
}

// send leaves a failure to the endpoint, which then ends every wait.
func (x *exchange) send(to int, number int64, isDeath bool, s share) {
	x.buffer = s.writeHead(x.buffer[:0].Int(number).Bool(isDeath))
	_ = x.endpoint.Send(to, x.buffer, s.data)
}

func (x *exchange) receive(f transport.Frame) {
	r := message.Read(f.Body)
	number, isDeath, other := r.Int(), r.Bool(), readShare(r)
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case isDeath:
		x.loseFrom(number, other.err)
	case number > x.begun || x.steps[number] != nil:
		s := x.step(number)
		if other.call.Kind == AllReduce && x.waitsFor(s, f.Peer) && rma.SuitsNumbers(other.data) { // the share is used in place, with no copy
			s.take(x.moves[s.moved].action, other)
			s.moved++
		} else {
			other.data = x.keep(other)
			s.received[f.Peer] = other
		}
		x.advance(number, s)
	}
}

// keep copies the data of a share out of its message, which also aligns it.
func (x *exchange) keep(s share) (data []byte) {
	if last := len(x.sparePieces) - 1; s.call.Kind == AllReduce && last >= 0 {
		data, x.sparePieces = x.sparePieces[last], x.sparePieces[:last]
	}
	return append(data, s.data...)
}

// recycle takes back what keep has returned for a reduction.
func (x *exchange) recycle(s share) {
	if s.call.Kind == AllReduce {
		x.sparePieces = append(x.sparePieces, s.data[:0])
	}
}

// announce says that this node will begin no more steps.
func (x *exchange) announce(death error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loseFrom(x.begun+1, death)
}

// loseFrom fails the steps from this number on, and tells the partners unless it has failed those
// steps already.
func (x *exchange) loseFrom(number int64, death error) {
	if number >= x.firstLost || death == nil {
		return
	}
	x.firstLost, x.death = number, death
	for _, m := range x.moves {
		if m.action == send {
			x.send(m.partner, number, true, share{err: death})
		}
	}
	for number, s := range x.steps {
		x.advance(number, s)
	}
}
