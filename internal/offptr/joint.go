package offptr

// A joint commit changes several objects in one step. It has a part in each object, which is a commit as commit.go
// describes, with a record and a guard of that object. So each part is recovered separately. The parts name one of the
// segment's shared statuses, and the joint commit takes effect at the CAS of that status from undecided to committed.
//
//	        Begin, with the next serial number               Decide
//	free ------------------------------------> undecided -----------> committed
//	 ^                                             |                      |
//	 '---------------------------------------------' abort                |
//	 '--------------------------------------------------------------------' once every part has the decision
//
// Invariant: a status leaves committed only after the decision has been copied into each part's record. So a part that
// is undecided, and whose status has moved on, was aborted (presumed abort).
//
// A status is one word whose memory is never freed, and whose serial number is never used again, so nobody need protect
// it. Nor has it an owner. If a stopped peer leaves a status undecided, any call that finds no free status takes it. If
// a dead peer leaves a status taken, the patrol that follows the death visits every object, and then frees the status.

import (
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// jointStatus is a shared status. From the high bits to the low:
//
//	| serial number (54) | its index among the statuses (8) | phase (2) |
type jointStatus uint64

const (
	jointFree jointStatus = iota
	jointUndecided
	jointCommitted

	phaseBits   = 2
	serialShift = phaseBits + 8
)

func (s jointStatus) phase() jointStatus               { return s & (1<<phaseBits - 1) }
func (s jointStatus) in(phase jointStatus) jointStatus { return s - s.phase() + phase }
func (s jointStatus) index() int                       { return int(uint8(s >> phaseBits)) }

// next returns the value of the status with this index, once another commit has taken it.
func (s jointStatus) next(index int) jointStatus {
	return (s>>serialShift+1)<<serialShift | jointStatus(index)<<phaseBits | jointUndecided
}

func (e *Env) status(index int) *shm.Word[jointStatus] {
	if index >= segment.Statuses {
		fault.Corrupt("a commit names status %d, and there are %d", index, segment.Statuses)
	}
	return shm.At[shm.Word[jointStatus]](e.Mem, segment.StatusesAt+shm.Offset(index*shm.CacheLine))
}

// outcomeOf returns the outcome of a joint commit, for a part whose record does not have the outcome yet.
func (e *Env) outcomeOf(joint jointStatus) status {
	if joint.phase() != jointUndecided {
		fault.Corrupt("a commit names the impossible status %#x", uint64(joint))
	}
	switch e.status(joint.index()).Load() {
	case joint:
		return undecided
	case joint.in(jointCommitted):
		return committed
	}
	return aborted
}

func (e *Env) abort(joint jointStatus) {
	e.status(joint.index()).CompareAndSwap(joint, joint.in(jointFree))
}

// Patroller visits every object of a segment.
type Patroller interface {
	// WantPatrols sees to it that a patrol follows each death from now on.
	WantPatrols()
	// Patrol makes a patrol now. The patrol runs inside FreeStatuses, and calls each object's SpreadDecisions.
	Patrol() error
}

// FreeStatuses runs a patrol, and frees the statuses that have not changed during it. It frees a committed status only
// if the patrol was complete, and so has given every part its decision. It always frees an undecided status, since a
// dead peer may have left no part that leads to it. If the status's owner is alive, its commit begins again.
func (e *Env) FreeStatuses(patrol func() (isComplete bool)) {
	var before [segment.Statuses]jointStatus
	for i := range before {
		before[i] = e.status(i).Load()
	}
	isComplete := patrol()
	for i, s := range before {
		if s.phase() == jointUndecided || s.phase() != jointFree && isComplete { // damage may have made any phase
			e.status(i).CompareAndSwap(s, s.in(jointFree))
		}
	}
}

// SpreadDecisions copies the decision of each joint commit into the commit's part in this object.
func (d *Domain) SpreadDecisions(reader *Guard) {
	d.commits(reader, func(v *commitView) { v.outcome() })
}

// Joint is a joint commit. It can be used again after End. Without Begin it can have only one part,
// whose own status then decides.
type Joint struct {
	env    *Env
	status jointStatus // zero unless the commit has begun
	index  int         // of the last status that it had, whose cache line this core may still have
	parts  []*Commit
}

// Begin takes a status. It waits only if all statuses are taken, and then for as long as a writer waits for a commit.
func (j *Joint) Begin(env *Env) error {
	env.Patroller.WantPatrols()
	j.env = env
	if j.take(jointFree) {
		return nil
	}
	waitUntil(longestPatience, func() bool { return j.take(jointFree) })
	for range 4 { // a patrol frees all statuses, so the loop repeats only if other calls take them first
		if j.status != 0 || j.take(jointFree) || j.take(jointUndecided) {
			return nil
		}
		if err := env.Patroller.Patrol(); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: all %d statuses of transactions stay committed", fault.ErrBusy, segment.Statuses)
}

// take takes a status that is in some phase.
func (j *Joint) take(phase jointStatus) (taken bool) {
	for range segment.Statuses {
		word := j.env.status(j.index)
		if old := word.Load(); old.phase() == phase && word.CompareAndSwap(old, old.next(j.index)) {
			j.status = old.next(j.index)
			return true
		}
		j.index = (j.index + 1) % segment.Statuses
	}
	return false
}

// Add adds a part that has staged nothing yet.
func (j *Joint) Add(c *Commit) {
	if j.status != 0 {
		c.record.joint.StoreRelease(j.status)
	} else if len(j.parts) > 0 {
		panic("offptr: a joint commit has a second part, and no status")
	}
	j.parts = append(j.parts, c)
}

// IsOpen reports whether the commit has begun and has yet to end.
func (j *Joint) IsOpen() bool { return j.status != 0 || len(j.parts) > 0 }

// IsAborted is Commit.IsAborted for all the parts.
func (j *Joint) IsAborted() bool {
	if j.status == 0 {
		return j.parts[0].IsAborted()
	}
	return j.env.status(j.index).Load() != j.status
}

// Decide is Commit.Decide for all the parts.
func (j *Joint) Decide() (isCommitted bool) {
	isCommitted = j.TakeEffect()
	j.End()
	return isCommitted
}

// TakeEffect is Decide without End, for a caller that must know the outcome even if End then meets damage.
func (j *Joint) TakeEffect() (isCommitted bool) {
	if j.status == 0 {
		return j.parts[0].takeEffect()
	}
	for _, c := range j.parts {
		c.recordTotals()
	}
	word, decided := j.env.status(j.index), j.status.in(jointCommitted)
	isCommitted = word.CompareAndSwap(j.status, decided)
	if isCommitted {
		for _, c := range j.parts {
			c.record.status.StoreRelease(committed)
		}
		word.CompareAndSwap(decided, decided.in(jointFree))
	}
	j.status = 0
	return isCommitted
}

// End is Commit.End for all the parts.
func (j *Joint) End() {
	if j.status != 0 {
		j.env.abort(j.status)
		j.status = 0
	}
	parts := j.parts
	j.parts = j.parts[:0]
	for _, c := range parts {
		c.End()
	}
}
