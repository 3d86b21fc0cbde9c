package collective

import (
	"errors"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
)

// For each step of a call, every leader sends one message to every other: its
// node's data, or why there is none. A message about a death is the last, and
// stands for all later steps. Messages keep their order, so a rank that finishes
// a step and then leaves does not fail that step for anybody.

// exchangeState is what a leader keeps between exchanges with the other leaders.
type exchangeState struct {
	step     int64                   // how many messages it has sent to each
	unread   map[int][]leaderMessage // by sender, oldest first
	sentLast bool                    // it has reported a death, and sends no more
}

type leaderMessage struct {
	step int64
	tag  node.Tag
	err  error
	data [][]byte // by member of the sender's node
}

func (t *Team) isLeader() bool { return t.endpoint.Rank == t.members[0] }

// peerDied makes all calls across nodes fail from now on.
func (t *Team) peerDied(death error) {
	if t.jobErr == nil {
		t.jobErr = death
	}
	if t.isLeader() && !t.sentLast {
		t.sentLast = true
		_ = t.sendToLeaders(Call{}, nil, t.jobErr)
	}
}

func (t *Team) sendToLeaders(call Call, data [][]byte, failure error) error {
	t.step++
	w := message.Writer(nil).Int(t.step)
	for _, v := range call.tag() {
		w = w.Int(int64(v))
	}
	w = appendData(w, data, failure)
	for _, ranks := range t.nodes {
		if ranks[0] == t.endpoint.Rank {
			continue
		}
		if err := t.endpoint.Send(ranks[0], w); err != nil {
			return err
		}
	}
	return nil
}

func appendData(w message.Writer, data [][]byte, failure error) message.Writer {
	w = w.Error(failure)
	for _, b := range data {
		w = w.Bytes(b)
	}
	return w
}

func readData(r *message.Reader) ([][]byte, error) {
	failure, data := r.Failure(), r.Rest()
	if err := r.End(); err != nil {
		return nil, err
	}
	return data, failure
}

func (t *Team) gatherJob(call Call, mine []byte) ([][]byte, error) {
	if t.jobErr != nil {
		return nil, t.jobErr
	}
	local, err := t.gatherNode(call, mine)
	if err != nil {
		return nil, err
	}
	var result message.Writer
	if t.isLeader() {
		all, err := t.exchange(call, local)
		if t.life.Err() != nil {
			return nil, fault.ErrClosed
		}
		result = appendData(nil, all, err)
	}
	fromLeader, err := t.gatherNode(Call{Kind: summary}, result)
	if err != nil {
		return nil, err
	}
	all, err := readData(message.Read(fromLeader[0]))
	if errors.Is(err, message.ErrRankDied) {
		t.peerDied(err)
	}
	return all, err
}

// exchange swaps this node's data for that of all the ranks.
func (t *Team) exchange(call Call, local [][]byte) ([][]byte, error) {
	if err := t.sendToLeaders(call, local, nil); err != nil {
		return nil, err
	}
	all := make([][]byte, t.endpoint.Size)
	missing := slices.Clone(t.nodes)
	for {
		var failure error
		missing = slices.DeleteFunc(missing, func(ranks []int) bool {
			m, ok := leaderMessage{tag: call.tag(), data: local}, true
			if ranks[0] != t.endpoint.Rank {
				m, ok = t.takeMessage(ranks[0])
			}
			if ok && failure == nil {
				failure = t.merge(all, call, ranks, m)
			}
			return ok
		})
		if failure != nil {
			return nil, failure
		}
		if len(missing) == 0 {
			return all, nil
		}
		if err := t.receive(); err != nil {
			return nil, err
		}
	}
}

// merge puts the data of one node's ranks into all, if their message fits the call.
func (t *Team) merge(all [][]byte, call Call, ranks []int, m leaderMessage) error {
	switch {
	case m.err != nil:
		return m.err
	case m.tag != call.tag():
		return disagreement(t.endpoint.Rank, call, ranks[0], callOf(m.tag))
	case len(m.data) != len(ranks):
		return message.ErrMalformed
	}
	for i, rank := range ranks {
		all[rank] = m.data[i]
	}
	return nil
}

// takeMessage takes a leader's message for this step, passing over those for steps
// that failed without them.
func (t *Team) takeMessage(leader int) (leaderMessage, bool) {
	for len(t.unread[leader]) > 0 {
		m := t.unread[leader][0]
		if errors.Is(m.err, message.ErrRankDied) {
			return m, true
		}
		t.unread[leader] = slices.Delete(t.unread[leader], 0, 1)
		if m.step >= t.step {
			return m, true
		}
	}
	return leaderMessage{}, false
}

func (t *Team) receive() error {
	frames, err := t.endpoint.Receive(t.life)
	if t.unread == nil {
		t.unread = map[int][]leaderMessage{}
	}
	for _, f := range frames {
		r := message.Read(f.Body)
		m := leaderMessage{step: r.Int()}
		for k := range m.tag {
			m.tag[k] = uint64(r.Int())
		}
		m.data, m.err = readData(r)
		t.unread[f.Peer] = append(t.unread[f.Peer], m)
	}
	return err
}
