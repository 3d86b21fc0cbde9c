package txn

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// The limits of a transaction.
const (
	maxItems   = 1 << 16 // keys and messages
	maxObjects = 256
)

// ErrTooLarge is exported and documented by the public package.
var ErrTooLarge = errors.New("the transaction is too large")

var (
	errEnded    = fmt.Errorf("%w: the transaction is nil, or its function has returned", fs.ErrInvalid)
	errForeign  = fmt.Errorf("%w: the handle was opened through another Segment than the transaction's", fs.ErrInvalid)
	errConflict = errors.New("what the transaction has read has changed, and its function will run again")
)

// Part is what one run of a transaction's function does in one object. It keeps a per-call context until Release. The
// methods from Prepare to Ended make one attempt to commit, and may be repeated. Their errors carry the object's name,
// and may be offptr.ErrAborted, ErrOutgrown or ErrChanged.
type Part interface {
	// Guard returns the guard that makes the part's commit.
	Guard() *offptr.Guard
	// Prepare takes the steps that cannot be taken while the guard is making a commit.
	Prepare() error
	// Room returns what the part needs of its commit's record.
	Room() offptr.Room
	// Build makes the blocks that take long to fill in, before any part stages.
	Build(*offptr.Commit) error
	// Stage stages all that the part reads and changes.
	Stage(*offptr.Commit) error
	// Ended follows the end of each commit that the part has joined.
	Ended(committed bool)
	// Release gives the context back.
	Release()
}

// Reader is a Part that can read.
type Reader interface {
	Part
	HasChanges() bool
	// Verify and Hold are as in a leaves.Batch.
	Verify(skipLatest bool) bool
	Hold(*offptr.Commit) error
}

// Wait is the error of a part that has no room for its changes yet. Do calls the Wait once the
// transaction holds nothing.
type Wait func(context.Context) error

func (Wait) Error() string { return "the transaction must wait" }

// Tx is one call of Do. One goroutine uses it at a time.
type Tx struct {
	run
	ctx        context.Context
	attachment *object.Attachment
	members    []member
	joint      offptr.Joint
	joined     int // how many members have a commit
	onFailure  []func()
	contexts   // see contexts.go

	failures   int       // runs and commits that have come to nothing
	retriedAt  time.Time // when the latest attempt began, unless it is the first
	shortSince time.Time // when a run first found no per-call context
	holdsFirst bool      // the next run holds its reads from its first read on
	rooms      map[shm.Offset]offptr.Room

	// LastWait is what a part's Wait has left for a Wait of a later run, or nil.
	LastWait any

	refs []Ref // not yet handed out
}

// run is what is known of one run of the function.
type run struct {
	// Acked and Pushed are the bytes that the run's acks free and its pushes take, in all its queues. They decide
	// how much the transaction may take of the memory that producers leave.
	Acked, Pushed shm.Size
	HasAck        bool // which may free no bytes

	items, reads int
	isHolding    bool
	cannotHold   error // why there was no memory to hold the reads
	isDoomed     bool  // something that the run has read has changed
	failure      error // Do returns this error even if the function does not
}

// member is a part, with its place in the commit.
type member struct {
	object shm.Offset // the offset of the object's entry
	part   Part
	reader Reader         // the part, if it can read, or nil
	commit *offptr.Commit // nil unless the member has joined a commit
	held   int            // the room for words in the last record that the member has filled
}

// Check precedes each call in a transaction, on a handle of some attachment. tx may be nil.
func (tx *Tx) Check(a *object.Attachment) error {
	switch {
	case tx == nil:
		return errEnded
	case tx.attachment != a:
		return errForeign
	case tx.isDoomed:
		return errConflict
	}
	return tx.failure
}

// Objects returns how many objects the run has used.
func (tx *Tx) Objects() int { return len(tx.members) }

// Parts yields each object's part.
func (tx *Tx) Parts(yield func(Part) bool) {
	for i := range tx.members {
		if !yield(tx.members[i].part) {
			return
		}
	}
}

// Find returns an object's part, or nil.
func (tx *Tx) Find(e object.Entry) Part {
	for i := range tx.members {
		if m := &tx.members[i]; m.object == e.At.Offset() {
			return m.part
		}
	}
	return nil
}

// Acquire takes a per-call context for a part. A full segment has few contexts. If a run that has a context waited for
// another, it could deadlock with a second transaction. So such a run ends instead: pass the error to Fail.
func Acquire[T any](tx *Tx, pool *isync.Pool[T]) (*isync.Call[T], error) {
	lent, err := acquire(tx, pool)
	if err == nil {
		tx.keep(&lent.Lending)
	}
	return lent, err
}

func acquire[T any](tx *Tx, pool *isync.Pool[T]) (*isync.Call[T], error) {
	if lent := pool.TryAcquire(); lent != nil {
		return lent, nil
	}
	if len(tx.members) == 0 {
		return pool.Acquire()
	}
	lent, err := pool.AcquireAtOnce()
	if err != nil && tx.mayRunAgainAfter(err) {
		return nil, errConflict
	}
	return lent, err
}

func (tx *Tx) mayRunAgainAfter(err error) bool {
	if !isync.IsShortage(err) || shm.Simulated {
		return false
	}
	if tx.shortSince.IsZero() {
		tx.shortSince = time.Now()
	}
	return time.Since(tx.shortSince) < isync.ContextPatience
}

// Join adds the part of an object that has no part yet. The transaction releases the part, even if Join fails.
func (tx *Tx) Join(e object.Entry, p Part) error {
	tx.members = append(tx.members, member{})
	m := &tx.members[len(tx.members)-1] // filled in where it lies, since a copy would stall on the stores
	m.object, m.part = e.At.Offset(), p
	m.reader, _ = p.(Reader)
	if len(tx.members) > maxObjects {
		return tx.Fail(tooLarge(maxObjects, "objects"))
	}
	return nil
}

// CountChange counts a key, a message or an acknowledgement towards the limit.
func (tx *Tx) CountChange() error {
	tx.items++
	if tx.items > maxItems {
		return tx.Fail(tooLarge(maxItems, "keys and messages"))
	}
	return nil
}

func tooLarge(limit int, what string) error {
	return fmt.Errorf("%w: %w: it may have %d %s", fs.ErrInvalid, ErrTooLarge, limit, what)
}

// Fail makes the transaction fail, whatever its function does with the error that Fail returns. For offptr.ErrChanged
// it makes the function run again instead.
func (tx *Tx) Fail(err error) error {
	if errors.Is(err, offptr.ErrChanged) || errors.Is(err, errConflict) {
		tx.isDoomed = true
		return errConflict
	}
	if tx.failure == nil {
		tx.failure = err
	}
	return err
}

// OnFailure makes Do call undo if it ends without having committed, whichever run has asked.
func (tx *Tx) OnFailure(undo func()) { tx.onFailure = append(tx.onFailure, undo) }
