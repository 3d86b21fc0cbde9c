//go:build !sim

package upgrade

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestWaitOutlastsALongUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := Small.open(t)
		first, second := reopen(t, f), reopen(t, f)
		done := make(chan error)
		go func() {
			done <- inTurn(first, func(h header) error {
				time.Sleep(3 * patience * pollEvery)
				return replace(first, h)
			})
		}()
		synctest.Wait()
		env.Is(t, env.Err(Summarize(nameOf(f))), fault.ErrBusy, "upgrading")
		err := inTurn(second, func(header) error { return errors.New("it has not waited for the upgrade") })
		env.OK(t, errors.Join(err, <-done))
	})
}

func TestWaitEndsBesideAStoppedUpgrade(t *testing.T) {
	f := Small.open(t)
	stopped, before := reopen(t, f), fingerprint(f)
	env.Must(stopped.TryLock(sys.Extent{At: turnBytes.At, Size: 7}))
	synctest.Test(t, func(t *testing.T) {
		env.Is(t, env.Err(upgraded(f)), fault.ErrBusy, "no progress")
		env.Is(t, env.Err(lookedAt(f)), fault.ErrBusy, "no progress")
	})
	env.Equal(t, "the file", fingerprint(f), before)
	env.OK(t, stopped.Close())
	env.Equal(t, "the contents", env.Must(upgraded(f)), Small.contents())
}

func TestManyOpenAtOnce(t *testing.T) {
	f, want := First.open(t), First.contents()
	env.OK(t, env.Together(8, func(i int) error {
		s, _, err := Look(nameOf(f), segment.Config{})
		if err == nil && i%2 == 0 {
			s.Release()
			s, err = FromFile(f, segment.Config{})
		}
		if err == nil {
			s.Release()
		}
		return err
	})())
	env.Equal(t, "the contents", env.Must(upgraded(f)), want)
}
