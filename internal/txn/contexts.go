package txn

// A transaction keeps per-call contexts while its function runs, which may take long. So that the function holds up no
// backup, the contexts are stepped out between the function's calls. One context that has stepped in is enough to keep
// a backup away, so a call steps in with only the first context.

import isync "github.com/casement/casement/internal/sync"

// contexts is the per-call contexts that a run has taken, until the run ends.
type contexts struct {
	lent  []*isync.Lending
	calls int // how many calls are in progress
}

func (c *contexts) keep(l *isync.Lending) {
	c.lent = append(c.lent, l)
	if len(c.lent) > 1 || c.calls == 0 {
		l.StepOut()
	}
}

// BeginCall precedes each call that the function makes and that may write to the segment. tx may be nil.
func (tx *Tx) BeginCall() {
	if tx == nil {
		return
	}
	tx.calls++
	if tx.calls == 1 && len(tx.lent) > 0 {
		tx.lent[0].StepIn()
	}
}

// EndCall follows BeginCall.
func (tx *Tx) EndCall() {
	if tx == nil {
		return
	}
	tx.calls--
	if tx.calls == 0 && len(tx.lent) > 0 {
		tx.lent[0].StepOut()
	}
}

// stepIn steps in with every context after the function has returned, since the parts release
// their contexts in any order.
func (c *contexts) stepIn() {
	for i, l := range c.lent {
		if i == 0 {
			l.StepIn()
		} else {
			l.StepInWithin()
		}
		c.lent[i] = nil
	}
	c.lent = c.lent[:0]
}
