//go:build !sim

package sync_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestOldShortageRefusesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p isync.Pool[int]
		var attempts atomic.Int32
		var second func() error
		p.Init(new(segment.Gate), new(isync.Call[int]), func(*isync.Call[int]) error {
			switch attempts.Add(1) {
			case 1:
				return fault.ErrNoSpace
			case 2:
				second = env.Go(func() error { return env.Err(p.AcquireAtOnce()) })
				watch := shm.StartStopwatch()
				watch.Sleep(time.Millisecond)
			}
			return nil
		}, nil)
		env.Must(p.Acquire())
		env.Is(t, env.Err(p.AcquireAtOnce()), fault.ErrNoSpace)
		time.Sleep(time.Hour)
		env.Must(p.AcquireAtOnce())
		env.OK(t, second())
	})
}

func TestCloseEndsABackgroundWaitOnAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(1)
		lent := env.Must(p.Acquire())
		defer lent.Release()
		waited := env.Go(func() (err error) {
			p.InBackground(func() { err = p.use() })
			return err
		})
		synctest.Wait()
		p.Close()
		env.Is(t, waited(), fault.ErrClosed)
	})
}
