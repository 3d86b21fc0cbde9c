package collective

// The steps of a call among the ranks of one node, in rounds through its arena.

import (
	"context"
	"encoding/binary"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
)

func (t *Team) gatherNode(call Call, mine []byte) ([][]byte, error) {
	all := make([][]byte, len(t.members))
	for from, more := 0, true; more; from += node.BufferSize {
		t.arena.Contribute(call.tag(), len(mine), pieceAt(mine, from, node.BufferSize))
		if err := t.await(context.Background()); err != nil {
			return nil, err
		}
		more = false
		for i := range all {
			total, buffer := t.arena.Total(i), t.arena.Buffer(i)
			left := total - uint64(len(all[i]))
			if from == 0 {
				all[i] = make([]byte, 0, min(left, maxTrusted))
			}
			all[i] = append(all[i], buffer[:min(left, node.BufferSize)]...)
			more = more || left > node.BufferSize
		}
	}
	return all, nil
}

// maxTrusted is the most that is allocated on another member's word alone.
const maxTrusted = 1 << 30

// pieceAt returns up to n bytes of data, from an offset that may lie beyond it.
func pieceAt(data []byte, from, n int) []byte {
	return data[min(from, len(data)):min(from+n, len(data))]
}

// broadcastNode returns the buf of the member root. The result lies in this member's buf if that
// has the right length. It is nil if root is negative.
//
// Each round makes every member look at every other. So after the first round, the root fills all
// the members' buffers, and the number of rounds falls as the members grow.
func (t *Team) broadcastNode(call Call, root int, buf []byte) ([]byte, error) {
	var mine []byte
	isRoot := root == t.arena.Self()
	if isRoot {
		mine = buf
	}
	for done, width := 0, 1; ; width = t.arena.Members() {
		t.arena.Contribute(call.tag(), len(mine), pieceAt(mine, done, width*node.BufferSize))
		if err := t.await(context.Background()); err != nil || root < 0 {
			return nil, err
		}
		total := t.arena.Total(root)
		if done == 0 && uint64(len(buf)) != total {
			buf = make([]byte, 0, min(total, maxTrusted))
		}
		for k := 0; k < width && uint64(done) < total; k++ {
			n := int(min(total-uint64(done), node.BufferSize))
			if !isRoot {
				buf = append(buf[:done], t.arena.Buffer((root + k) % len(t.members))[:n]...)
			}
			done += n
		}
		if uint64(done) >= total || len(t.members) == 1 {
			return buf, nil
		}
	}
}

// reduceNode combines the members' values in their order, so that all get the same bits.
func (t *Team) reduceNode(call Call, values []byte) error {
	switch {
	case len(values) == rma.WordSize:
		return t.reduceWord(call, values)
	case len(values) == 0 || len(t.members) == 1:
		t.arena.Contribute(call.tag(), 0, nil)
		return t.await(context.Background())
	}
	for from := 0; from < len(values); from += node.BufferSize {
		if err := t.reducePiece(call, pieceAt(values, from, node.BufferSize)); err != nil {
			return err
		}
	}
	return nil
}

// reduceWord passes the value in the slot, and so saves fetching a second cache line.
func (t *Team) reduceWord(call Call, value []byte) error {
	t.arena.ContributeWord(call.tag(), binary.NativeEndian.Uint64(value))
	if err := t.await(context.Background()); err != nil {
		return err
	}
	result := int64(t.arena.Word(0))
	for i := 1; i < len(t.members); i++ {
		result = call.reduction().CombineWords(result, int64(t.arena.Word(i)))
	}
	binary.NativeEndian.PutUint64(value, uint64(result))
	return nil
}

// reducePiece combines one piece of the members' values. Among a few members, each member combines
// the whole piece. Among more, each member combines a slice of the piece, and they gather the
// slices in a second round.
func (t *Team) reducePiece(call Call, piece []byte) error {
	const few, little = 4, 4 << 10 // members, and bytes read by each
	n := len(t.members)
	t.arena.Contribute(call.tag(), len(piece), piece)
	if err := t.await(context.Background()); err != nil {
		return err
	}
	if n <= few || n*len(piece) <= little {
		t.combineBuffers(call, piece, 0)
		return nil
	}
	size := rma.WordSize * ((len(piece)/rma.WordSize + n - 1) / n)
	own := pieceAt(piece, t.arena.Self()*size, size)
	t.combineBuffers(call, own, t.arena.Self()*size)
	t.arena.Contribute(call.tag(), len(own), own)
	if err := t.await(context.Background()); err != nil {
		return err
	}
	for i := range n {
		copy(pieceAt(piece, i*size, size), t.arena.Buffer(i))
	}
	return nil
}

// combineBuffers replaces this member's values, dst, by the combination of the values at an offset
// in all the members' buffers. There must be at least two members.
func (t *Team) combineBuffers(call Call, dst []byte, from int) {
	valuesOf := func(i int) []byte {
		if i == t.arena.Self() && i <= 1 { // dst still has this member's values, and no other core is reading dst
			return dst
		}
		return pieceAt(t.arena.Buffer(i), from, len(dst))
	}
	soFar := valuesOf(0)
	for i := 1; i < len(t.members); i++ {
		call.reduction().Combine(dst, soFar, valuesOf(i))
		soFar = dst
	}
}

// await completes a round in the arena.
func (t *Team) await(ctx context.Context) error {
	absent, err := t.arena.Await(ctx)
	if err != nil {
		return err
	}
	if absent >= 0 {
		t.nodeErr = message.Died(t.members[absent])
		t.peerDied(t.nodeErr)
		return t.nodeErr
	}
	if dissenter := t.arena.Dissenter(); dissenter >= 0 {
		return t.mismatch(dissenter)
	}
	return nil
}

// mismatch returns the error of a round in which a member has made another call than member 0.
func (t *Team) mismatch(dissenter int) error {
	err := disagreement(t.members[0], callOf(t.arena.Tag(0)), t.members[dissenter], callOf(t.arena.Tag(dissenter)))
	acrossNodes := false
	for i := range t.members {
		acrossNodes = acrossNodes || !t.onNode(callOf(t.arena.Tag(i)))
	}
	if acrossNodes && t.isLeader() { // the other nodes wait to hear from this node
		t.exchange.begin(share{err: err})
	}
	return err
}
