//go:build !sim

package upgrade

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
)

// Otherwise a mutex that an old process died with could seem to belong to a new one.
func TestPeerIDsAreNotGivenAgain(t *testing.T) {
	const last = 1000
	f := Small.open(t)
	poke(f, serialAt, last)
	s := env.Must(FromFile(f, segment.Config{}))
	defer s.Release()
	env.Equal(t, fmt.Sprintf("the ID %#x is new", s.Peers.Self()), s.Peers.Self()/firstPeerID > last, true)
}

func TestUpgradeIsLoggedOnce(t *testing.T) {
	var logged env.Log
	f := Small.open(t)
	for range 2 {
		env.Must(FromFile(f, segment.Config{Logger: logged.Logger()})).Release()
	}
	env.Equal(t, "lines", logged.Count("has been upgraded"), 1)
}

func TestUnknownFeatureIsRefused(t *testing.T) {
	f := Small.open(t)
	poke(f, requiredAt, 4)
	h := env.Must(readHeader(reopen(t, f), 0))
	poke(f, checksumAt-4, uint64(crc32.ChecksumIEEE(h[:checksumAt]))<<32)
	before := fingerprint(f)
	env.Is(t, env.Err(upgraded(f)), fault.ErrVersion, "features 0x4")
	env.Equal(t, "the file", fingerprint(f), before)
}

// These states last for one step of an old process.
func TestStatesInMidCall(t *testing.T) {
	pend := func(p patient) { p.flip(p.lease("queue")+leaseStateAt, heldLease^pendingLease) }
	for name, c := range map[string]struct {
		change func(p patient)
		text   string
		isKept bool
	}{
		"a pending lease that has won": {pend, "held", true},
		"a pending lease that has lost to a Pop": {func(p patient) {
			pend(p)
			cursor := p.head("queue") + chunkHeadCursorAt
			p.poke(cursor, p.word(cursor)&(1<<29-1))
		}, "held", false},
		"an entry that is removed and still linked": {func(p patient) { p.poke(p.header("list")+entryStateAt, removedState) }, "list", false},
	} {
		contents, err := upgraded(Small.damaged(t, c.change))
		env.OK(t, err)
		env.Equal(t, name+" is kept", strings.Contains(contents, c.text), c.isKept)
	}
}

func TestHistoryOfALease(t *testing.T) {
	const sequence, attempts, failures, due = 1<<30 + 9, 1<<16 + 5, 3, 77
	outcome := func(sequence, attempts, ending uint64) uint64 {
		return sequence<<34 | failures<<18 | attempts&0xffff<<2 | ending
	}
	for word, want := range map[uint64]queue.History{
		outcome(sequence, attempts, givenBack):   {Failures: failures},
		outcome(sequence, attempts, delayed):     {Failures: failures, Due: due},
		outcome(sequence, attempts, unexplained): {Failures: failures, Deaths: 1},
		outcome(sequence, attempts, onTrial):     {Failures: failures + 1, Deaths: 2},
		outcome(sequence, attempts-1, delayed):   {Failures: failures, Deaths: 1}, // of an earlier delivery
		outcome(sequence-1, attempts, delayed):   {Deaths: 1},                     // of an earlier message
	} {
		l, _ := binary.Append(nil, binary.LittleEndian, []uint64{0, sequence<<2 | heldLease, 0, 0, attempts, word, due, 0})
		want.Attempts = attempts
		env.Equal(t, fmt.Sprintf("the history for %#x", word), lease(l).history(), want)
	}
}
