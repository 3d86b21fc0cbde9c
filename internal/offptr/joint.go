package offptr

// A joint commit changes several objects in one step. It has a part in each, which is a commit as commit.go
// describes, with a record and a guard of that object. So each part is recovered by itself. The parts name one
// of the segment's shared statuses, and the whole takes effect at the CAS of that from undecided to committed.
//
//	        Begin, with the next serial number               Decide
//	free ------------------------------------> undecided -----------> committed
//	 ^                                             |                      |
//	 '---------------------------------------------' abort                |
//	 '--------------------------------------------------------------------' once every part has the decision
//
// Invariant: a status leaves committed only after that has been copied into each of its parts' records.
// So a part that is undecided, and whose status has moved on, was aborted (presumed abort).
//
// A status is one word that is never freed, and its serial number is never used again, so nobody need
// protect it. Nor has it an owner. One that a stopped peer leaves undecided is taken by whoever finds no
// other. One that a dead peer leaves is freed by the sweep that follows the death, which visits every object.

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

// next returns what the status of this index is when another commit has taken it.
func (s jointStatus) next(index int) jointStatus {
	return (s>>serialShift+1)<<serialShift | jointStatus(index)<<phaseBits | jointUndecided
}

func (e *Env) status(index int) *shm.Word[jointStatus] {
	if index >= segment.Statuses {
		fault.Corrupt("a commit names status %d, and there are %d", index, segment.Statuses)
	}
	return shm.At[shm.Word[jointStatus]](e.Mem, segment.StatusesAt+shm.Offset(index*shm.CacheLine))
}

// outcomeOf returns the outcome of a joint commit, for a part that does not have it yet.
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

// Sweeper visits every object of a segment.
type Sweeper interface {
	// WantSweeps sees to it that a sweep follows each death from now on.
	WantSweeps()
	// Sweep makes one now. It runs inside FreeStatuses, and calls each object's SpreadDecisions.
	Sweep() error
}

// FreeStatuses frees the statuses that stay as they are during a sweep: the committed if that has given every part
// its decision, and the undecided, since no part need lead to one that is a dead peer's. A living owner begins again.
func (e *Env) FreeStatuses(sweep func() (isComplete bool)) {
	var before [segment.Statuses]jointStatus
	for i := range before {
		before[i] = e.status(i).Load()
	}
	isComplete := sweep()
	for i, s := range before {
		if s.phase() == jointUndecided || s.phase() != jointFree && isComplete { // damage may have made any phase
			e.status(i).CompareAndSwap(s, s.in(jointFree))
		}
	}
}

// SpreadDecisions copies the decisions of joint commits into the object's parts of them.
func (d *Domain) SpreadDecisions(reader *Guard) {
	d.commits(reader, func(v *commitView) { v.outcome() })
}

// Joint is a joint commit. It can be used again after End. Without Begin it can have one part, which then decides.
type Joint struct {
	env    *Env
	status jointStatus // zero unless it has begun
	index  int         // of the status that it had last, whose cache line this core may still have
	parts  []*Commit
}

// Begin takes a status. It waits only if all are taken, and then as a writer does.
func (j *Joint) Begin(env *Env) error {
	env.Sweeper.WantSweeps()
	j.env = env
	if j.take(jointFree) {
		return nil
	}
	waitUntil(longestPatience, func() bool { return j.take(jointFree) })
	for range 4 { // a sweep frees them all, so only others who take them first make it repeat
		if j.status != 0 || j.take(jointFree) || j.take(jointUndecided) {
			return nil
		}
		if err := env.Sweeper.Sweep(); err != nil {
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

// IsOpen reports whether it has yet to end.
func (j *Joint) IsOpen() bool { return j.status != 0 || len(j.parts) > 0 }

// IsAborted is Commit's.
func (j *Joint) IsAborted() bool {
	if j.status == 0 {
		return j.parts[0].IsAborted()
	}
	return j.env.status(j.index).Load() != j.status
}

// Decide is Commit's.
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

// End is Commit's.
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
