package fifo

import (
	"math"

	"github.com/casement/casement/internal/shm"
)

// credit returns how many more messages the limit admits at the worker's place.
// Room only grows, so it looks at the consumers' end only when it has less than wanted.
func (w *worker) credit(wanted int) int {
	end := w.tail.sequence(w.place)
	if w.bound < end+sequence(wanted) {
		c, h := w.peek()
		w.confirm(&w.head, c)
		front := w.head.sequence(c)
		w.bound = front + sequence(w.limit-w.held(front))
		if h.phase() == reserved { // a stopped producer must not hold up the others
			w.bound += sequence(h.count())
		}
		if int64(w.bound-end) <= 0 {
			w.bound += w.ghostsAfter(front)
		}
		if int64(w.bound) < 0 {
			w.bound = 0
		}
		w.tight = w.bound < end+sequence(w.limit/2)
	}
	return int(min(w.bound-min(end, w.bound), math.MaxInt32))
}

// pace keeps a producer that has used up a nearly full queue's room from taking the
// consumers' cache line after every few messages. The wait is too short to drain the queue.
func (w *worker) pace() {
	const most = 512 // units of shm.Pause, each about the time of one message
	if w.tight && !shm.Simulated && w.bound <= w.tail.sequence(w.place)+most/8 {
		w.tight = false
		shm.Pause(min(w.limit/16, most))
	}
}

// ghost is a record that will never be delivered, and that consumers have yet to pass.
type ghost struct {
	first sequence
	count int
}

// ghostsAfter counts the sequence numbers after front that hold no message. It
// walks the log only after a death or an abort.
func (w *worker) ghostsAfter(front sequence) (n sequence) {
	if epoch := w.domain.Peers.Deaths() + w.root.aborts.Load(); epoch != w.ghostEpoch {
		w.ghostEpoch, w.ghosts = epoch, w.ghosts[:0]
		w.walk(w.guard, func(s *side, c cursor, h header) bool {
			if h.phase() == reserved || h.phase() == cancelled {
				w.ghosts = append(w.ghosts, ghost{s.sequence(c), h.count()})
			}
			return true
		})
	}
	for _, g := range w.ghosts {
		if g.first > front {
			n += sequence(g.count)
		}
	}
	return n
}
