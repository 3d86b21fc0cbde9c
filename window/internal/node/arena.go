// Package node is what the ranks of one node share: a sparse file, the arena,
// that holds their roll, the board on which they meet, and their windows.
//
// Invariant: a member's state only moves forward, and becomes gone only when the
// member has left or its byte of the file is no longer locked. A launched member
// inherits the lock on byte 2i, and takes that on byte 2i+1 before it joins. So
// it is covered from before its first instruction, and once it has joined, a
// shell that outlives it does not keep it alive.
package node

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/wait"
)

// MaxMembers is the most ranks that one node can have.
const MaxMembers = 1024

// Version covers the arena and the messages between ranks.
const Version = 1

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

// slot is one member's record. Each group of fields has a cache line to itself.
type slot struct {
	state   shm.Word[state]
	arrived wait.Signal // notified after each post, and when anybody leaves
	_       [6]uint64
	bell    shm.Counter // for package link
	_       [7]uint64
	posts   [2]post
}

// Arena is one process's view of the arena.
type Arena struct {
	mapping *mapping
	slots   []slot
	sheets  []sheet
	self    int
	life    context.Context
	end     context.CancelFunc

	mu   sync.RWMutex // held to use file, so that Close cannot pull it away
	file *sys.File    // nil once closed

	// For the one goroutine at a time that is in a collective call.
	round uint64
	gates []*wait.Gate
	next  shm.Offset // where the next region begins; every member counts alike
}

func layOut(members int) (sheetsAt, size shm.Offset) {
	sheetsAt = shm.SizeOf[header]() + shm.Offset(members)*shm.SizeOf[slot]()
	return sheetsAt, sheetsAt + 2*shm.Offset(members)*shm.SizeOf[sheet]()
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
	_, err := file.ReadStart(unsafe.Slice((*byte)(unsafe.Pointer(&h)), unsafe.Sizeof(h)))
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
	sheetsAt, size := layOut(members)
	m, err := mapRange(file, 0, 0, size)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	a := &Arena{
		mapping: m, file: file, self: -1, next: shm.Align(size, granule),
		slots:  shm.Array[slot](m.Memory, shm.SizeOf[header](), members),
		sheets: shm.Array[sheet](m.Memory, sheetsAt, 2*members),
		gates:  make([]*wait.Gate, members),
	}
	a.life, a.end = context.WithCancel(context.Background())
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
func (a *Arena) Members() int { return len(a.slots) }

// Self returns the index under which this process joined.
func (a *Arena) Self() int { return a.self }

// Bell returns the word on which member i's endpoint naps.
func (a *Arena) Bell(i int) *shm.Counter { return &a.slots[i].bell }

// Ticket returns the descriptor for member i to inherit. The member counts as
// alive until it joins or every copy is closed.
func (a *Arena) Ticket(i int) (ticket *os.File, err error) {
	err = a.withFile(func(f *sys.File) error {
		ticket, err = f.ShareLocked("casement-job", uint64(2*i))
		return err
	})
	return ticket, err
}

// Join makes this process member i, which only one process can ever be.
func (a *Arena) Join(i int) error {
	if i < 0 || i >= len(a.slots) {
		return fmt.Errorf("there is no rank %d among %d: %w", i, len(a.slots), fs.ErrInvalid)
	}
	err := a.withFile(func(f *sys.File) error { return f.SetLock(uint64(2*i+1), true) })
	if err != nil || !a.slots[i].state.CompareAndSwap(expected, joined) {
		return fmt.Errorf("%w: rank %d has joined already", fault.ErrBusy, i)
	}
	a.self = i
	return nil
}

// Gone reports whether member i has died or closed. It may ask the kernel.
func (a *Arena) Gone(i int) bool {
	for i != a.self {
		s := a.slots[i].state.Load()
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
		a.move(i, s, gone)
	}
	return false
}

// Exited is told by the launcher that the process it started for member i has ended.
func (a *Arena) Exited(i int) {
	a.move(i, expected, gone)
	a.Gone(i)
}

func (a *Arena) move(i int, from, to state) {
	if a.slots[i].state.CompareAndSwap(from, to) {
		for k := range a.slots {
			a.slots[k].arrived.Notify()
		}
	}
}

// Leave withdraws from all rounds to come, and ends this process's wait for one.
func (a *Arena) Leave() {
	a.end()
	if a.self >= 0 {
		a.move(a.self, joined, leaving)
	}
}

// Close is, to the other members, a death.
func (a *Arena) Close() error {
	a.Leave()
	if a.self >= 0 {
		a.move(a.self, leaving, gone)
	}
	a.mapping.Release()
	a.mu.Lock()
	defer a.mu.Unlock()
	file := a.file
	a.file = nil
	return file.Close()
}
