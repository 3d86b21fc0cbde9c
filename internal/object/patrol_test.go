//go:build !sim

package object_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment"
	env "github.com/casement/casement/internal/testing/testenv"
)

// stallingKind holds up the next call that asks for its ID, as a patrol does while it protects an object's entry.
type stallingKind struct {
	cellKind
	isArmed         atomic.Bool
	stalled, resume chan struct{}
}

func (k *stallingKind) ID() uint32 {
	if k.isArmed.Swap(false) {
		close(k.stalled)
		<-k.resume
	}
	return k.id
}

// stallPatrol returns an attachment whose tick is held up while it protects the entry of "cell", until resume is called.
func stallPatrol(t *testing.T) (a *object.Attachment, resume func()) {
	kind := &stallingKind{cellKind: cellV1, stalled: make(chan struct{}), resume: make(chan struct{})}
	a = keep(t, env.Must(segment.Anonymous(env.MiB, segment.Config{})), object.Kinds{kind})
	env.OK(t, open(a, "cell").Close())
	kind.isArmed.Store(true)
	a.Directory.WantPatrols()
	<-kind.stalled
	resume = sync.OnceFunc(func() { close(kind.resume) })
	t.Cleanup(resume)
	return a, resume
}

func TestCloseWaitsForATick(t *testing.T) {
	a, resume := stallPatrol(t)
	closed := env.Go(a.Close)
	env.AwaitCall(t, "(*Maintenance).awaitEndOfTick")
	resume()
	env.OK(t, closed())
	env.Equal(t, "unmapped", a.Segment.Unmapped(), true)
}

func TestRecoverTakesBackFromTheDeadAndThenWaitsForATick(t *testing.T) {
	a, resume := stallPatrol(t)
	open(a, "other")
	left := abandon(t, a, "other")
	removed := open(a, "cell")
	linked := removed.fill()
	env.OK(t, errors.Join(removed.Close(), a.Remove(cellV1, "cell")))

	recovered := env.Go(a.Maintenance.Recover)
	env.AwaitCall(t, "(*Maintenance).awaitEndOfTick")
	env.Equal(t, "the dead peer's block is in use", inUse(a, left), false)
	env.Equal(t, "the removed object's block is in use", inUse(a, linked), true)
	resume()
	env.OK(t, recovered())
	env.Equal(t, "the removed object's block is in use after Recover", inUse(a, linked), false)
}
