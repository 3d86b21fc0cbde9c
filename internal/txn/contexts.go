package txn

// A transaction keeps per-call contexts while its function runs, which may take long. So that this holds up no
// backup, they are stepped out between the function's calls. One context that is in keeps a backup away, so a call
// steps in with only the first.

import isync "github.com/casement/casement/internal/sync"

// contexts is those that a run has taken, until it ends.
type contexts struct {
	lent  []*isync.Lending
	calls int // that are in progress
}

func (c *contexts) keep(l *isync.Lending) {
	c.lent = append(c.lent, l)
	if len(c.lent) > 1 || c.calls == 0 {
		l.StepOut()
	}
}

// BeginCall precedes each call of the function's that may write to the segment. tx may be nil.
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

// stepIn follows the function, since the parts release their contexts in any order.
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
