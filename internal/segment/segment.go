// Package segment is a mapped file with a header, a registry of peers and a heap.
// It keeps the mapping for as long as any call needs it.
package segment

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Segment is one mapping of the file, and one peer. Its exported fields never change. The memory behind them may be
// used only by a caller that holds a reference.
type Segment struct {
	Mem      shm.Memory
	Heap     *heap.Heap
	Peers    *peer.Registry
	Geometry Geometry
	Log      *Log
	Pace     *Pace // nil unless the segment is in memory
	// Life ends when the segment is closed.
	Life context.Context
	// Gate keeps this peer from writing during a backup.
	Gate Gate

	unmapped atomic.Bool
	endLife  context.CancelFunc
	refs     atomic.Int64 // the mapping lasts until this is zero
	name     string       // empty if the segment is anonymous
	file     sys.Backing
	header   header

	isTrusted      bool // see usage.go
	monitor        monitor
	participant    participant // see pause.go
	expectsRemoval atomic.Bool

	beforeClose func() // nil, or as KeepFromForks has set it
}

// join makes the caller a peer of a mapped file, and runs setUp on the new segment. If the caller has taken a dead
// peer's slot, setUp gets that peer's touched bits. After a failure the file is unmapped.
func join(name string, file sys.Backing, mem shm.Memory, h header, c Config, setUp func(*Segment, uint64) error) (_ *Segment, err error) {
	defer func() {
		if err != nil {
			_ = file.Unmap(mem) // to the other peers, this is a death
		}
	}()
	defer fault.Catch(&err)
	g := h.geometry()
	r := shm.At[root](mem, 0)
	skipLostSerials(mem)
	peers, inherited, err := peer.Join(&r.peers, shm.Array[peer.Slot](mem, g.SlotsAt, g.Slots), file, c.program())
	if err != nil {
		return nil, err
	}
	s := &Segment{Mem: mem, Peers: peers, Geometry: g, Log: c.NewLog(name), name: name, file: file, header: h}
	s.joinBackups()
	names, _ := file.Names()
	s.monitor.hasName = names > 0
	s.noteJoined()
	s.Heap = heap.Attach(mem, &r.heap, g.Heap, g.fixedEnd().Minus(0), file, peers)
	if err := setUp(s, inherited); err != nil {
		return nil, err
	}
	if c.activity != nil {
		s.Pace = c.activity.join()
	}
	s.refs.Store(1)
	s.Life, s.endLife = context.WithCancel(context.Background())
	s.participant.poll()
	return s, nil
}

// Retain takes a reference, unless the segment is closed.
func (s *Segment) Retain() bool {
	for {
		n := s.refs.Load()
		if n == 0 || s.Closed() {
			return false
		}
		if s.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// RetainAgain takes a second reference for a caller that holds a reference. It cannot fail.
func (s *Segment) RetainAgain() { s.refs.Add(1) }

// Release gives back a retained reference, or the reference with which a new Segment comes. The last Release gives up
// the peer's slot and unmaps the file.
func (s *Segment) Release() {
	if s.refs.Add(-1) == 0 {
		s.participant.dismiss()
		s.Peers.Leave()
		s.noteLeft()
		if s.Pace != nil {
			s.Peers.RequestRecovery() // so that every waiter looks, and not only some at each tick
			s.Pace.leave()
		}
		if s.beforeClose != nil {
			s.beforeClose()
		}
		s.unmapped.Store(true)
		_ = s.file.Unmap(s.Mem)
		_ = s.file.Close()
	}
}

// KeepFromForks is for a process whose C code may fork. A child that had the mapping or the
// descriptor would keep this peer's lock, and so make it look alive after its death.
//
// The mapping is left out of children from now on. Each child must close the descriptor that is returned, until
// beforeClose is called with it. The caller must hold a reference.
func (s *Segment) KeepFromForks(beforeClose func(descriptor int)) (descriptor int, err error) {
	file, err := s.realFile()
	if err != nil {
		return 0, err
	}
	if err := sys.DontFork(s.Mem); err != nil {
		return 0, err
	}
	s.beforeClose = func() { beforeClose(file.Descriptor()) }
	return file.Descriptor(), nil
}

// MapReadOnly returns a second mapping, in which a write faults. The caller must hold a reference, and may keep the
// mapping after releasing it.
func (s *Segment) MapReadOnly() (shm.Memory, error) {
	file, err := s.realFile()
	if err != nil {
		return shm.Memory{}, err
	}
	return file.MapReadOnly(s.Mem.Size())
}

// Do runs f with a reference and in a section of the gate, and turns damage into an error.
func (s *Segment) Do(f func() error) (err error) {
	if !s.Retain() {
		return fault.ErrClosed
	}
	defer s.Release()
	s.Gate.Enter()
	defer s.Gate.Leave()
	defer fault.Catch(&err)
	s.Pace.NoteUse()
	return f()
}

// Close ends Life, after which no new reference can be taken. References that are held stay valid.
func (s *Segment) Close() { s.endLife() }

// Closed reports whether Close has been called.
func (s *Segment) Closed() bool { return s.Life.Err() != nil }

// Unmapped reports whether addresses in the segment have become invalid.
func (s *Segment) Unmapped() bool { return s.unmapped.Load() }

// Deaths is Peers.Deaths, for a wait queue's host.
func (s *Segment) Deaths() uint64 { return s.Peers.Deaths() }

// Symmetric reports whether the mapping is at the address agreed at creation.
func (s *Segment) Symmetric() bool { return uint64(uintptr(s.Mem.Base())) == s.header.Address }

var errNoFile = fmt.Errorf("%w: it has no file, and no other process can reach it (Reopen gives another attachment here)", errors.ErrUnsupported)

// realFile returns the file, for a call that a segment in memory cannot serve.
func (s *Segment) realFile() (*sys.File, error) {
	file, ok := s.file.(*sys.File)
	if !ok {
		return nil, errNoFile
	}
	return file, nil
}

// File returns a new descriptor for the segment.
func (s *Segment) File() (f *os.File, err error) {
	err = s.Do(func() error {
		file, err := s.realFile()
		if err == nil {
			f, err = file.Share(s.name)
		}
		return err
	})
	return f, err
}

// Committed returns how many bytes of storage the file takes.
func (s *Segment) Committed() (int64, error) {
	_, committed, err := s.file.Size()
	return committed, err
}

// Wrap adds the segment's name to an error, unless callers compare it with ==.
func (s *Segment) Wrap(err error) error {
	if fault.IsBare(err) {
		return err
	}
	if s.Pace != nil {
		return WrapInMemory(err)
	}
	return WrapName(s.name, err)
}

// WrapName is Wrap for a segment that need not be open. An anonymous segment has an empty name.
func WrapName(name string, err error) error {
	if name == "" {
		return wrapAs("anonymous segment", err)
	}
	return wrapAs(fmt.Sprintf("segment %.300q", name), err)
}

// WrapInMemory is WrapName for a segment in memory.
func WrapInMemory(err error) error { return wrapAs("in-memory segment", err) }

func wrapAs(subject string, err error) error {
	if fault.IsBare(err) {
		return err
	}
	return fmt.Errorf("%s: %w", subject, err)
}
