// Package node is what the ranks of one node share: a sparse file, the arena,
// that holds a record of each member, their all-gather slots, and their windows.
//
// Invariant: a member's state only moves forward, and becomes gone only when the member has left or
// its byte of the file is no longer locked. A launched member inherits the lock on byte 2i, and
// takes the lock on byte 2i+1 before it joins. So its death is noticed even before its first
// instruction, and once it has joined, a shell that outlives it does not make it seem alive.
package node

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/sys"
)

// MaxMembers is the most ranks that one node can have.
const MaxMembers = 1024

// Version is the version of the arena's format.
const Version = 2

const magic = 0x4e49_574d_4553_4143 // "CASEMWIN"

// header is written once, before anybody else has the file.
type header struct {
	magic, version, members, job uint64
	_                            [4]uint64
}

type state uint64

const (
	expected state = iota
	joined
	leaving // takes part in no more rounds, but still serves other nodes
	gone
)

// record is the shared state of one member. Each group of fields has a cache line to itself.
type record struct {
	state     shm.Word[state]  // advanced by the member, or by whoever finds it dead
	arrived   isync.EventCount // notified when any member leaves; member 0's is also notified when a round is complete
	lingering shm.Counter      // how many freed regions it may have mapped; only the member writes it: see plan.go
	_         [5]uint64
	doorbell  shm.Counter // set by the member's poller before it sleeps, and cleared by a sender
	_         [7]uint64
	slots     [2]slot // for even and odd rounds; only the member writes them
}

// Arena is one process's view of the arena.
type Arena struct {
	mapping *mapping
	records []record        // by member
	buffers []buffer        // two for each member, as it has two slots
	self    int             // this process's member index, or -1 before Join
	life    context.Context // ends with StopWaiting
	end     context.CancelFunc

	lingering atomic.Int64 // how many regions have been released while a goroutine still has them mapped

	mu   sync.RWMutex // read-locked while file is in use, so that Close waits
	file *sys.File    // nil once closed

	// Only the one goroutine that is in a collective call uses these.
	round       uint64 // the last round that this member entered
	waitQueue   *isync.WaitQueue
	firstRegion shm.Offset
	inUse       []extent   // the ranges of the plans that have not been retired, in order
	next        shm.Offset // no plan has ever reached beyond this
}

const recordsAt = shm.Offset(unsafe.Sizeof(header{}))

func layOut(members int) (buffersAt shm.Offset, size shm.Size) {
	buffersAt = recordsAt.Plus(shm.Size(members) * shm.SizeOf[record]())
	return buffersAt, buffersAt.Plus(2 * shm.Size(members) * shm.SizeOf[buffer]()).Minus(0)
}

// Format makes an arena of an empty file, which it takes over. job is a random
// number by which the members know it.
func Format(file *sys.File, members int, job uint64) (*Arena, error) {
	_, size := layOut(members)
	if err := file.Commit(0, size); err != nil {
		_ = file.Close()
		return nil, err
	}
	a, err := attach(file, members)
	if err == nil {
		*shm.At[header](a.mapping.Memory, 0) = header{magic: magic, version: Version, members: uint64(members), job: job}
	}
	return a, err
}

// Attach maps the arena of a job, and takes over its file.
func Attach(file *sys.File, job uint64) (*Arena, error) {
	var h header
	_, err := file.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&h)), unsafe.Sizeof(h)), 0)
	length, _, _ := file.Size()
	_, size := layOut(int(h.members))
	switch {
	case err != nil:
	case h.magic != magic || h.job != job:
		err = fmt.Errorf("the file is not this job's: %w", fs.ErrInvalid)
	case h.version != Version:
		err = fmt.Errorf("%w: the job has version %d, and this program %d", fault.ErrVersion, h.version, Version)
	case h.members < 1 || h.members > MaxMembers || length < int64(size):
		err = fault.Damage("the job's header is out of range")
	default:
		return attach(file, int(h.members))
	}
	_ = file.Close()
	return nil, err
}

func attach(file *sys.File, members int) (*Arena, error) {
	buffersAt, size := layOut(members)
	m, err := mapRange(file, 0, 0, size, new(atomic.Int64))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	end := shm.Offset(shm.Align(size, granule))
	a := &Arena{
		mapping: m, file: file, self: -1, firstRegion: end, next: end,
		records: shm.Array[record](m.Memory, recordsAt, members),
		buffers: shm.Array[buffer](m.Memory, buffersAt, 2*members),
	}
	a.life, a.end = context.WithCancel(context.Background())
	a.waitQueue = m.newWaitQueue(a.life, &a.records[0].arrived)
	return a, nil
}

func (a *Arena) withFile(f func(*sys.File) error) error {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if a.file == nil {
		return fault.ErrClosed
	}
	return f(a.file)
}

// Members returns the number of ranks on the node.
func (a *Arena) Members() int { return len(a.records) }

// Self returns the index under which this process joined.
func (a *Arena) Self() int { return a.self }

// Doorbell returns the word on which member i's endpoint sleeps between polls.
func (a *Arena) Doorbell(i int) *shm.Counter { return &a.records[i].doorbell }

// MemberFile returns the descriptor for member i to inherit. The member counts as
// alive until it joins or every copy is closed.
func (a *Arena) MemberFile(i int) (file *os.File, err error) {
	err = a.withFile(func(f *sys.File) error {
		file, err = f.ShareLocked("casement-job", uint64(2*i))
		return err
	})
	return file, err
}

// Join makes this process member i. Only one process can ever be that member.
func (a *Arena) Join(i int) error {
	if i < 0 || i >= len(a.records) {
		return fmt.Errorf("there is no rank %d among %d: %w", i, len(a.records), fs.ErrInvalid)
	}
	err := a.withFile(func(f *sys.File) error { return f.SetLock(uint64(2*i+1), true) })
	if err != nil || !a.records[i].state.CompareAndSwap(expected, joined) {
		return fmt.Errorf("%w: rank %d has joined already", fault.ErrBusy, i)
	}
	a.self = i
	return nil
}

// Gone reports whether member i has died or closed. It may ask the kernel.
func (a *Arena) Gone(i int) bool {
	for i != a.self {
		s := a.records[i].state.Load()
		if s >= gone {
			return true
		}
		alive := true
		_ = a.withFile(func(f *sys.File) error {
			alive = f.Locked(uint64(2*i) + uint64(min(s, joined)))
			return nil
		})
		if alive {
			break
		}
		a.setState(i, s, gone)
	}
	return false
}

// Exited is told by the launcher that the process it started for member i has ended.
func (a *Arena) Exited(i int) {
	a.setState(i, expected, gone)
	a.Gone(i)
}

// setState changes member i's state from one state to another, unless it has changed. It then wakes
// everyone who waits in a round, since they may be waiting for that member.
func (a *Arena) setState(i int, from, to state) {
	if a.records[i].state.CompareAndSwap(from, to) {
		for k := range a.records {
			a.records[k].arrived.Notify()
		}
	}
}

// StopWaiting ends this process's wait for a round, and all its later waits.
func (a *Arena) StopWaiting() { a.end() }

// Leave withdraws from all rounds to come. This process must enter no round afterwards.
func (a *Arena) Leave() {
	a.StopWaiting()
	if a.self >= 0 {
		a.setState(a.self, joined, leaving)
	}
}

// Close is, to the other members, a death.
func (a *Arena) Close() error {
	a.Leave()
	if a.self >= 0 {
		a.setState(a.self, leaving, gone)
	}
	a.mapping.disown()
	a.mu.Lock()
	defer a.mu.Unlock()
	file := a.file
	a.file = nil
	return file.Close()
}
