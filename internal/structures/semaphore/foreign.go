package semaphore

// A wait that takes nothing, for the C library, whose callers wait in event loops of their own.

import (
	"context"

	isync "github.com/casement/casement/internal/sync"
)

// Wait is one caller's wait for a permit, over any number of tries. All the tries count towards the
// time after which the caller is starving.
type Wait struct {
	semaphore *Semaphore
	contender isync.Contender // as it was at the start
}

// NewWait follows a try that has failed.
func (s *Semaphore) NewWait() *Wait { return &Wait{s, isync.NewContender(s.released, 0)} }

// AwaitVacancy returns when it is the caller's turn to try. If the caller is starving, its hint still stands.
func (w *Wait) AwaitVacancy(ctx context.Context) error {
	s, c := w.semaphore, w.contender
	defer c.Done()
	c.SkipSpin()
	for {
		if err := c.Wait(ctx, isync.ContenderGap); err != nil {
			_ = s.do(c.GiveUp) // a closed handle leaves its hint, as a death does
			return s.handle.Wrap(err)
		}
		var found bool
		err := s.do(func() {
			if c.MayTry(s.row.hasVacancy) {
				_, found = s.row.findVacancy(true)
			}
			if found { // the caller may never try
				s.row.root.released.NotifyOne()
			}
		})
		if found || err != nil {
			return err
		}
	}
}

// Try is TryAcquire after AwaitVacancy. It gives way to no hint, since the hint may be the caller's
// own.
func (w *Wait) Try() (p *Permit, err error) {
	s := w.semaphore
	err = s.do(func() {
		p = s.take(true)
		if p != nil {
			s.row.root.released.DropHint(s.row.root.released.Hint())
		}
	})
	return p, err
}
