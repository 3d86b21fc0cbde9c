package segment

// The kernel writes a file's pages back in any order, so after a power failure a file that was in use may
// mix old pages and new. The root therefore records whether the file is in use, and since which boot.
//
// Invariant: if the disk has the state "closed", it also has all that was written before that state. So the first peer
// syncs the state "in use" before it goes on, and the last peer syncs the file before it stores "closed".
//
//	closed --a peer joins--> opening --it has synced--> in use --a peer leaves--> that peer's ID
//	   ^                        ^                                                  |      |
//	   |                        '----------------a peer joins----------------------'      |
//	   '------------------------------it is alone, and has synced-------------------------'
//
// A joiner takes its slot and then reads the state. A leaver writes the state and then reads the slots.
// So either the leaver sees that it is not alone, or its last CAS fails. A death at any step leaves a state other than
// "closed", which costs one check after the next boot.

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// usage lies in the file's first sector, which a disk writes whole.
type usage struct {
	state shm.Word[peer.ID] // closed, opening, inUse, or the peer that is closing the file; changed by CAS
	boot  shm.Counter       // each peer that finds the file closed or sound stores its sys.Boot
}

const (
	closed peer.ID = iota
	opening
	inUse
)

const usageAt shm.Offset = 384

func (s *Segment) usage() *usage { return shm.At[usage](s.Mem, usageAt) }

// isUnclean reports whether the file was left in use during another boot. A container may have a boot number of its
// own, so a living peer that trusts the file overrules the number.
func (s *Segment) isUnclean() bool { return s.usage().isFromAnotherBoot() && !s.Peers.AnotherTrusts() }

func (u *usage) isFromAnotherBoot() bool {
	if shm.Simulated || u.state.Load() == closed {
		return false
	}
	theirs, ours := u.boot.Load(), sys.Boot()
	return theirs != ours && theirs != 0 && ours != 0
}

// skipLostSerials precedes joining. After a power failure the disk may have an old count of peers, and a newer page
// that names a later peer, as in a mutex. That peer's ID must not be given out again.
func skipLostSerials(mem shm.Memory) {
	if shm.At[usage](mem, usageAt).isFromAnotherBoot() {
		shm.At[root](mem, 0).peers.SkipLostSerials()
	}
}

// noteJoined marks the file as in use, unless it must first be checked.
func (s *Segment) noteJoined() {
	if !shm.Simulated && !s.isUnclean() {
		s.trust()
	}
}

func (s *Segment) trust() {
	u := s.usage()
	u.boot.Store(sys.Boot())
	s.Peers.Trust()
	s.isTrusted = true
	for state := u.state.Load(); state != inUse; state = u.state.Load() { // a round is lost only to a peer that joins or leaves
		if u.state.CompareAndSwap(state, opening) {
			s.sync()
			u.state.CompareAndSwap(opening, inUse)
		}
	}
}

// noteLeft runs after this peer has left its slot, and marks the file as closed if no other peer is alive.
func (s *Segment) noteLeft() {
	if !s.isTrusted || !s.Peers.IsAlone() {
		return
	}
	u, self := s.usage(), s.Peers.Self()
	u.state.Store(self)
	if s.Peers.IsAlone() && s.sync() {
		u.state.CompareAndSwap(self, closed)
	}
}

// sync writes the file to its disk, and reports whether that has succeeded. It only logs a failure, which must not keep
// a full disk's segment from being drained.
func (s *Segment) sync() bool {
	if names, ok := s.file.Names(); ok && names == 0 { // the file has no name, so no later boot will find it
		return true
	}
	err := s.file.Sync()
	if err != nil {
		s.Log.Background(slog.LevelError, "the segment's file cannot be synced", "", "error", err)
	}
	return err == nil
}

// CheckIfUnclean runs check if the file may have been in use at a power failure, and returns check's finding. Until a
// check passes, every later peer finds the file unclean too. CheckIfUnclean must precede all other use of s.
func (s *Segment) CheckIfUnclean(check func() error) error {
	const attempts = 20 // other processes that start with us disturb a check, until one of them has passed
	if s.isTrusted || shm.Simulated {
		return nil
	}
	err := fault.ErrBusy
	for i := 0; i < attempts && errors.Is(err, fault.ErrBusy) && s.isUnclean(); i++ {
		err = check()
	}
	if err != nil && s.isUnclean() {
		return fmt.Errorf("it was in use when the machine last stopped, and fails its check: %w", err)
	}
	if err == nil {
		s.Log.Report(slog.LevelWarn, "the segment was in use when the machine last stopped; its structure is sound, but it may lack the last changes", "")
	}
	s.trust()
	return nil
}
