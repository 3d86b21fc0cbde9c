//go:build !sim

package object_test

import (
	"errors"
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

func TestRecoverAndCloseWaitForThePatrolOfATick(t *testing.T) {
	for name, call := range map[string]func(*object.Attachment) error{
		"Recover": func(a *object.Attachment) error { return a.Maintenance.Recover() },
		"Close":   (*object.Attachment).Close,
	} {
		t.Run(name, func(t *testing.T) {
			kind := &stallingKind{cellKind: cellV1, stalled: make(chan struct{}), resume: make(chan struct{})}
			a := object.AttachAlone(env.Must(segment.Anonymous(env.MiB, segment.Config{})), object.Kinds{kind})
			defer func() { _ = a.Close() }()
			env.OK(t, open(a, "cell").Close())
			a.Directory.WantPatrols()
			kind.isArmed.Store(true)
			ticked := env.Go(a.Maintenance.Tick)
			<-kind.stalled
			called := env.Go(func() error { return call(a) })
			func() {
				defer close(kind.resume)
				env.AwaitCall(t, "(*Maintenance).awaitPatrolOfTick")
			}()
			env.OK(t, errors.Join(ticked(), called()))
		})
	}
}
