package collective

import (
	"errors"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
)

// For each step of a call, every leader writes one letter to every other: its
// node's data, or why there is none. A letter about a death is the last, and
// stands for all later steps. Letters keep their order, so a rank that finishes
// a step and then leaves does not fail that step for anybody.

// letters is a leader's correspondence.
type letters struct {
	step    int64
	unread  map[int][]letter // by writer
	retired bool             // the last letter has been written
}

type letter struct {
	step int64
	tag  node.Tag
	err  error
	data [][]byte
}

func (t *Team) leads() bool { return t.link.Rank == t.members[0] }

// bereave makes all calls across nodes fail from now on.
func (t *Team) bereave(death error) {
	if t.jobErr == nil {
		t.jobErr = death
	}
	if t.leads() && !t.retired {
		t.retired = true
		_ = t.write(Call{}, nil, t.jobErr)
	}
}

func (t *Team) write(call Call, data [][]byte, failure error) error {
	t.step++
	w := message.Writer(nil).Int(t.step)
	for _, v := range call.tag() {
		w = w.Int(int64(v))
	}
	w = appendData(w, data, failure)
	for _, ranks := range t.nodes {
		if ranks[0] == t.link.Rank {
			continue
		}
		if err := t.link.Post(ranks[0], w); err != nil {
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
	var news message.Writer
	if t.leads() {
		all, err := t.trade(call, local)
		if t.life.Err() != nil {
			return nil, fault.ErrClosed
		}
		news = appendData(nil, all, err)
	}
	shown, err := t.gatherNode(Call{Kind: summary}, news)
	if err != nil {
		return nil, err
	}
	all, err := readData(message.Read(shown[0]))
	if errors.Is(err, message.ErrRankDied) {
		t.bereave(err)
	}
	return all, err
}

// trade swaps this node's data for that of all the ranks.
func (t *Team) trade(call Call, local [][]byte) ([][]byte, error) {
	if err := t.write(call, local, nil); err != nil {
		return nil, err
	}
	all := make([][]byte, t.link.Size)
	for missing := slices.Clone(t.nodes); ; {
		var failure error
		missing = slices.DeleteFunc(missing, func(ranks []int) bool {
			l, ok := letter{tag: call.tag(), data: local}, true
			if ranks[0] != t.link.Rank {
				l, ok = t.current(ranks[0])
			}
			switch {
			case !ok || failure != nil:
			case l.err != nil:
				failure = l.err
			case l.tag != call.tag():
				failure = disagreement(t.link.Rank, call, ranks[0], callOf(l.tag))
			case len(l.data) != len(ranks):
				failure = message.ErrMalformed
			default:
				for i, rank := range ranks {
					all[rank] = l.data[i]
				}
			}
			return ok
		})
		if failure != nil {
			return nil, failure
		}
		if len(missing) == 0 {
			return all, nil
		}
		if err := t.collect(); err != nil {
			return nil, err
		}
	}
}

// current takes a leader's letter for this step, passing over those for steps
// that failed without them.
func (t *Team) current(leader int) (letter, bool) {
	for len(t.unread[leader]) > 0 {
		l := t.unread[leader][0]
		if errors.Is(l.err, message.ErrRankDied) {
			return l, true
		}
		t.unread[leader] = slices.Delete(t.unread[leader], 0, 1)
		if l.step >= t.step {
			return l, true
		}
	}
	return letter{}, false
}

func (t *Team) collect() error {
	frames, err := t.link.Collect(t.life)
	if t.unread == nil {
		t.unread = map[int][]letter{}
	}
	for _, f := range frames {
		r := message.Read(f.Body)
		l := letter{step: r.Int()}
		for k := range l.tag {
			l.tag[k] = uint64(r.Int())
		}
		l.data, l.err = readData(r)
		t.unread[f.Peer] = append(t.unread[f.Peer], l)
	}
	return err
}
