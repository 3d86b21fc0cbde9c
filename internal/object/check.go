package object

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Check verifies the heap, the directory and every object of a known kind, and that
// every block is accounted for once.
//
// Check reads a changing segment, so it believes an audit only if no block was linked, unlinked or freed meanwhile and
// no page got a new role. It believes a finding only if two such audits in a row make that finding.
func (a *Attachment) Check() error {
	const attempts = 6 // the ticks of other peers can spoil a few
	if err := a.Maintenance.Recover(); errors.Is(err, fault.ErrClosed) {
		return err
	}
	return a.Segment.Do(func() error {
		lastFinding := ""
		for range attempts {
			audit := newAudit(a)
			before := a.activity(func(block blockPtr) { audit.inFlight[block] = true })
			var finding error
			completed := shm.Speculate(func() { finding = a.Segment.Do(audit.run) }) // the audit reads blocks that it does not protect
			after := a.activity(func(blockPtr) {})
			switch {
			case after != before || !completed:
				lastFinding = ""
			case finding == nil || finding.Error() == lastFinding:
				return finding
			default:
				lastFinding = finding.Error()
			}
		}
		return fmt.Errorf("%w: it kept changing during the check", fault.ErrBusy)
	})
}

// activity is offptr.Domain.Activity for the whole segment.
func (a *Attachment) activity(inFlight func(blockPtr)) (sum uint64) {
	add := func(e Entry) { sum += e.Domain().Activity(inFlight) }
	_ = a.Segment.Do(func() error { // damage ends the sum at the same place each time
		sum = a.Segment.Heap.Generation() + a.Segment.Deaths() + a.Directory.guards.Activity(inFlight)
		return a.Directory.each(func(e Entry, _ *offptr.Guard) { add(e) }, add)
	})
	return sum
}
