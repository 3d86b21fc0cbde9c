//go:build !sim

package inmemory_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"golang.org/x/sys/cpu"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

func TestLocksAreSharedOut(t *testing.T) {
	const goroutines, rounds, hold = 100, 3, time.Hour
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		attachments := []*segment.Segment{s, other, testseg.Attach(t, s)}
		m := sharedMutex(s)
		for name, hold := range map[string]func(*segment.Segment) error{
			"mutex": func(s *segment.Segment) error {
				env.Must(m.Lock(background, s))
				time.Sleep(hold)
				return m.Unlock(s)
			},
			"semaphore": func(s *segment.Segment) error {
				permits := env.Must(sync.OpenSemaphore(s, "permits", 1))
				env.Must(permits.Acquire(background))
				time.Sleep(hold)
				return permits.Close()
			},
		} {
			start, results := time.Now(), make(chan error)
			for i := range goroutines {
				go func() {
					for range rounds {
						results <- hold(attachments[i%len(attachments)])
					}
				}()
			}
			for range goroutines * rounds {
				env.OK(t, <-results)
			}
			env.Equal(t, name+": hours", time.Since(start).Round(time.Second).Hours(), goroutines*rounds)
		}
	})
}

// Transactions that conflict wait for each other, and back off, while the clock stands still. Some sleep with their reads staged.
func TestTransactionsConflict(t *testing.T) {
	const goroutines, accounts = 16, 24
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		rounds, results := env.Scale(100, 20), make(chan error)
		for i := range goroutines {
			go func() {
				s, err := []*segment.Segment{s, other}[i%2], error(nil)
				m, sleeps := env.Must(hashmap.Open[int, int](s, "m")), i%4 == 0
				for range rounds {
					err = errors.Join(err, txn.Do(background, s, func(tx *txn.Tx) (err error) {
						for k := 0; k < accounts && err == nil; k++ {
							n, _, loading := m.In(tx).Load(k)
							err = errors.Join(loading, m.In(tx).Store(k, n+1))
						}
						if sleeps {
							time.Sleep(time.Second)
							sleeps = false
						}
						return err
					}))
				}
				results <- err
			}()
		}
		for range goroutines {
			env.OK(t, <-results)
		}
		env.OK(t, env.Must(hashmap.Open[int, int](s, "m")).Range(func(_, n int) bool {
			env.Equal(t, "a count", n, goroutines*rounds)
			return true
		}))
		testseg.Rest(t, s, other)
	})
}

// A pause lasts for some fake time, during which no goroutine may wait for a lock that a paused one holds.
func TestBackupsAmongWorkers(t *testing.T) {
	if cpu.IsBigEndian {
		env.Is(t, inMemory(t, env.MiB).Backup(background, io.Discard), errors.ErrUnsupported, "little-endian")
		return
	}
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		ctx, stop := context.WithCancel(background)
		work := func(s *segment.Segment, i int) error {
			q, c := ints(s, "q", queue.WithAckDeadline(time.Millisecond)), env.Must(cache.Open[int, int](s, "c", env.MiB))
			permits := env.Must(sync.OpenSemaphore(s, "permits", 2))
			env.Must(permits.Acquire(background))
			env.Check(errors.Join(q.TryPush(i), c.Store(i, i, time.Millisecond)))
			env.Must(q.Receive(background))
			time.Sleep(time.Duration(i) * 300 * time.Microsecond)
			return errors.Join(q.Close(), c.Close(), permits.Close())
		}
		results := make(chan error)
		const workers = 8
		for i := range workers {
			go func() {
				var err error
				for err == nil && ctx.Err() == nil {
					if i%4 != 0 {
						err = work([]*segment.Segment{s, other}[i%2], i)
						continue
					}
					mortal := env.Must(s.Reopen())
					err = errors.Join(work(mortal, i+1), mortal.Close())
				}
				results <- err
			}()
		}
		for range 5 {
			env.OK(t, s.Backup(background, io.Discard))
		}
		stop()
		for range workers {
			env.OK(t, <-results)
		}
	})
}
