//go:build sim

package fuzz_test

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/casement/casement/structures/queue"
)

// line is the model of a queue. A message is a byte.
type line struct {
	waiting string // never delivered, oldest first
	loans   string // three bytes each, in order of the first: message, holder, attempts
	closed  bool
}

type loan struct{ message, holder, attempts byte }

// nobody holds a message that has come back.
const nobody = 0xff

// maxBatch is the most messages that one call moves.
const maxBatch = 4

func (l line) length() int { return len(l.waiting) + len(l.loans)/3 }

func (l line) heldBy(holder int) (found []loan) {
	for b := range slices.Chunk([]byte(l.loans), 3) {
		if int(b[1]) == holder {
			found = append(found, loan{b[0], b[1], b[2]})
		}
	}
	return found
}

// lend replaces a message's loan by n, or by none if n has no attempts.
func (l line) lend(n loan) line {
	i := 0
	for i < len(l.loans) && l.loans[i] < n.message {
		i += 3
	}
	before, after := l.loans[:i], l.loans[i:]
	if after != "" && after[0] == n.message {
		after = after[3:]
	}
	if n.attempts != 0 {
		before += string([]byte{n.message, n.holder, n.attempts})
	}
	l.loans = before + after
	return l
}

// offers returns what may be delivered next: any message that has come back, or else the oldest.
func (l line) offers() []loan {
	if back := l.heldBy(nobody); back != nil || l.waiting == "" {
		return back
	}
	return []loan{{message: l.waiting[0]}}
}

func (l line) take(offer loan) line {
	if offer.attempts == 0 {
		l.waiting = l.waiting[1:]
	}
	return l.lend(loan{message: offer.message})
}

func (l line) abandon(peer int) (next []line) {
	for _, n := range l.heldBy(peer) {
		next = append(next, l.lend(loan{n.message, nobody, n.attempts}))
	}
	if next == nil {
		return []line{l}
	}
	return next
}

// notAhead returns the messages that cannot have been waiting ahead of m, since no
// call had begun to take them when m came out. The model would find that too, but
// only after trying every order of the pushes in between.
func notAhead(h *history[line], m int) (behind [256]bool) {
	out := slices.IndexFunc(h.entries, func(e *entry[line]) bool { return slices.Contains(e.values, m) })
	if out < 0 || m >= firstReused {
		return behind
	}
	for other := range behind {
		behind[other] = true
	}
	for _, e := range h.entries {
		if e.begin > h.entries[out].end {
			break
		}
		if e.cut && (strings.Contains(e.what, "Pop") || strings.Contains(e.what, "Receive")) {
			return [256]bool{}
		}
		for _, other := range e.values {
			behind[byte(other)] = false
		}
	}
	return behind
}

// pushed is the model of a call that has pushed r.n of the messages.
func pushed(h *history[line], r result, limit int, messages ...int) (parts []part[line]) {
	// A push that has been cut short may count until its death is noticed.
	unsure := maxBatch * (r.rivals + r.unnoticed)
	for i, m := range messages {
		if i == r.n && !r.cut {
			return append(parts, unlessFull(r, func(l line) (line, bool) {
				if r.is(queue.ErrSendClosed) {
					return l, l.closed
				}
				atLimit := limit > 0 && l.length()+unsure >= limit
				return l, r.is(queue.ErrFull) && atLimit || r.is(context.Canceled) && (atLimit || r.ok && l.length() > 0) && !l.closed
			})...)
		}
		var behind [256]bool
		if r.rivals > 0 {
			behind = notAhead(h, m)
		}
		parts = append(parts, func(l line) []line {
			if slices.ContainsFunc([]byte(l.waiting), func(other byte) bool { return behind[other] }) {
				return nil
			}
			overshoot := 0
			if r.contended {
				overshoot = maxBatch
			}
			if l.closed || limit > 0 && l.length() >= limit+overshoot {
				return nil
			}
			l.waiting += string([]byte{byte(m)})
			return []line{l}
		})
	}
	return parts
}

// foundNothing is the model of a consumer that has come back with an error.
func foundNothing(r result) []part[line] {
	return atomic(r, func(l line) (line, bool) {
		ended := l.closed && l.length() == 0
		if r.is(io.EOF) {
			return l, ended
		}
		// A rival's Pop of a message that has come back is a Receive and an Ack.
		empty := r.is(queue.ErrEmpty) && (!ended || r.rivals > 0) || r.is(context.Canceled) && !ended
		return l, empty && l.offers() == nil
	})
}

// popped is the model of a call that has popped r.values, and could have popped most.
func popped(r result, peer, most int) (parts []part[line]) {
	if r.err != nil {
		return foundNothing(r)
	}
	for i := 0; i < len(r.values) || r.cut && i < most; i++ {
		parts = append(parts, func(l line) (next []line) {
			for _, offer := range l.offers() {
				if r.cut || int(offer.message) == r.values[i] {
					next = append(next, l.take(offer))
				}
				if r.cut && offer.attempts > 0 { // it comes back once more
					next = append(next, l.lend(loan{offer.message, byte(peer), offer.attempts}))
				}
			}
			return next
		})
	}
	if len(parts) < most {
		parts = append(parts, atomic(r, func(l line) (line, bool) { return l, l.offers() == nil })...)
	}
	return parts
}

// received is the model of a call that has received r.values[0] for the r.nth time.
func received(r result, peer int) []part[line] {
	if r.err != nil {
		return foundNothing(r)
	}
	return []part[line]{func(l line) (next []line) {
		for _, offer := range l.offers() {
			if r.cut || int(offer.message) == r.values[0] && int(offer.attempts)+1 == r.n {
				next = append(next, l.take(offer).lend(loan{offer.message, byte(peer), offer.attempts + 1}))
			}
			if r.cut && offer.attempts > 0 { // an attempt that nobody saw need not count
				next = append(next, l.lend(loan{offer.message, byte(peer), offer.attempts}))
			}
		}
		return next
	}}
}
