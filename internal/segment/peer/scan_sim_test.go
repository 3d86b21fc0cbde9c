//go:build sim

package peer_test

import (
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
)

// simLegs has two peers of a crowd make legs of the liveness scan. Whatever becomes of
// them, one more lap must reap all the dead, and nobody else.
func simLegs(w *sim.World) {
	const bystanders, legsPerLap = 16, 3
	must := func(err error) {
		if err != nil {
			w.Failf("%v", err)
		}
	}
	var first *segment.Segment
	verifier := w.Peer("verifier")
	verifier.Do(func() {
		var err error
		first, err = segment.Anonymous(4 * simtest.SegmentSize) // for its 24 slots
		must(err)
	})
	file, err := first.File()
	must(err)
	defer file.Close()

	processOf := map[peer.ID]*sim.Peer{}
	attach := func(p *sim.Peer) (a *object.Attachment) {
		p.Do(func() {
			s, err := segment.FromFile(file)
			must(err)
			a = object.Of(s)
		})
		processOf[a.Segment.Peers.Self()] = p
		return a
	}
	victim := w.Peer("victim")
	for _, name := range []string{"a", "b"} {
		p := w.Peer(name)
		a := attach(p)
		p.Go(sim.AtOnce, func() { must(a.Maintenance.Tick()) })
	}
	for i := range bystanders {
		if i%7 == 1 { // one in each leg
			attach(victim)
		}
		attach(verifier)
	}
	victim.Kill()
	w.Race()

	verifier.Do(func() {
		a := object.Of(first)
		for range legsPerLap {
			must(a.Maintenance.Tick())
		}
		for id, p := range processOf {
			if a.Segment.Peers.Gone(id) != p.Dead() {
				w.Failf("the peer %#x of %s: dead %t, gone %t", id, p.Name, p.Dead(), !p.Dead())
			}
		}
		if a.Segment.Peers.Reaping() {
			w.Failf("a slot is still being reaped")
		}
	})
}

func TestSim(t *testing.T) { simtest.Run(t, simtest.Custom{Name: "crowd/legs", Run: simLegs}) }
