package cache_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

type computer = func(context.Context) ([]byte, time.Duration, error)

func giving(value string, ttl time.Duration) computer {
	return func(context.Context) ([]byte, time.Duration, error) { return []byte(value), ttl, nil }
}

// patient keeps a timeout from doing what a test expects of something else.
var patient = cache.WithComputeTimeout(time.Hour)

// hold begins a computation of key 1. The function returned ends it as then says, and gives LoadOrCompute's results.
func hold(t *testing.T, c *blobs) (end func(then computer) (string, error)) {
	begun, next := make(chan struct{}), make(chan computer, 1)
	var value []byte
	wait := env.Go(func() (err error) {
		defer func() {
			if failure := recover(); failure != nil {
				err = failure.(error)
			}
		}()
		value, err = c.LoadOrCompute(t.Context(), 1, func(ctx context.Context) ([]byte, time.Duration, error) {
			close(begun)
			return (<-next)(ctx)
		})
		return err
	})
	<-begun
	return func(then computer) (string, error) {
		next <- then
		err := wait()
		return string(value), err
	}
}

// follow begins a LoadOrCompute of key 1, and returns once that is waiting.
func follow(t *testing.T, c *blobs) (result func() string) {
	var value []byte
	wait := env.Go(func() (err error) {
		value, err = c.LoadOrCompute(t.Context(), 1, giving("second", 0))
		return err
	})
	env.AwaitSleepers(t, 1)
	return func() string {
		env.OK(t, wait())
		return string(value)
	}
}

func valueOf(c *blobs, k int) string {
	v, _, err := c.Load(k)
	env.Check(err)
	return string(v)
}

func TestOneOfManyComputes(t *testing.T) {
	const goroutines, keys = 400, 8
	s := testseg.New(t, 4*env.MiB)
	caches := [...]*blobs{open(s, env.MiB, patient), open(testseg.Attach(t, s), env.MiB, patient)}
	var computations atomic.Int64
	missed := func() bool { return env.Must(caches[0].Stats()).Misses == goroutines }
	env.OK(t, env.Together(goroutines, func(i int) error {
		k := i / 2 % keys
		v, err := caches[i%2].LoadOrCompute(t.Context(), k, func(context.Context) ([]byte, time.Duration, error) {
			computations.Add(1)
			env.Eventually(env.Panicking{}, "all have missed", missed)
			return []byte{byte(k)}, time.Hour, nil
		})
		env.Require(err == nil && len(v) == 1 && v[0] == byte(k), "key %d has %v: %v", k, v, err)
		return nil
	})())
	env.Equal(t, "computations", computations.Load(), keys)
	env.Equal(t, "it expires", left(caches[0], 1) > 0, true)
}

func TestTheNextComputes(t *testing.T) {
	for name, c := range map[string]struct {
		then      computer
		wantValue string
		wantErr   error
	}{
		"after an error":       {failing, "", errFailure},
		"after a panic":        {func(context.Context) ([]byte, time.Duration, error) { panic(errFailure) }, "", errFailure},
		"after a negative ttl": {giving("first", -1), "first", nil},
		"after too much":       {giving(string(zeroes), 0), string(zeroes), cache.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 4*env.MiB)
			end := hold(t, open(s, env.MiB, patient))
			result := follow(t, open(testseg.Attach(t, s), env.MiB))
			value, err := end(c.then)
			env.Is(t, err, c.wantErr)
			env.Equal(t, "the first's value is right", value == c.wantValue, true)
			env.Equal(t, "the second's value", result(), "second")
		})
	}
}

func TestTheNextComputesWhileTheFirstIsStuck(t *testing.T) {
	for name, c := range map[string]struct {
		timeout time.Duration
		leave   func(*segment.Segment, *blobs) error
		wantErr error
	}{
		"past its timeout":   {300 * time.Millisecond, func(*segment.Segment, *blobs) error { return nil }, nil},
		"its handle closed":  {time.Hour, func(_ *segment.Segment, c *blobs) error { return c.Close() }, segment.ErrClosed},
		"its segment closed": {time.Hour, func(s *segment.Segment, _ *blobs) error { return s.Close() }, segment.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 4*env.MiB)
			first, second := open(s, env.MiB, cache.WithComputeTimeout(c.timeout)), open(testseg.Attach(t, s), env.MiB)
			end := hold(t, first)
			result := env.Go(func() error { return env.Err(second.LoadOrCompute(t.Context(), 1, giving("second", 0))) })
			env.OK(t, c.leave(s, first))
			env.OK(t, result())
			value, err := end(giving("first", 0))
			env.Is(t, err, c.wantErr)
			env.Equal(t, "the first's value", value, "first")
			env.Equal(t, "the value stored", valueOf(second, 1), "second")
		})
	}
}

// impatient has each computation taken over at once.
var impatient = cache.WithComputeTimeout(time.Nanosecond)

var errFailure = errors.New("failure")

func failing(context.Context) ([]byte, time.Duration, error) { return zeroes, 0, errFailure }

func TestTheFirstResultIsStoredAfterTakeovers(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*blobs)
		want      string
	}{
		"nothing":     {func(*blobs) {}, "first"},
		"others fail": {func(c *blobs) { env.Is(t, env.Err(c.LoadOrCompute(t.Context(), 1, failing)), errFailure) }, "first"},
		"others are big": {func(c *blobs) {
			env.Is(t, env.Err(c.LoadOrCompute(t.Context(), 1, giving(string(zeroes), 0))), cache.ErrTooLarge)
		}, "first"},
		"evictions": {func(c *blobs) {
			useAll(c, 2, 1500, 900)
			useAll(c, 2, 1500, 900)
			env.Check(c.DeleteFunc(func(k int) bool { return k != 1 })) // a full cache may evict the result, as it may any entry
		}, "first"},
		"a deletion": {func(c *blobs) { env.Check(c.Delete(1)) }, "last"},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 4*env.MiB)
			here, there := open(s, env.MiB, impatient), open(testseg.Attach(t, s), env.MiB, impatient)
			endFirst, endSecond := hold(t, here), hold(t, there)
			c.meanwhile(there)
			endLast := hold(t, there)
			env.Equal(t, "the first's value", env.Must(endFirst(giving("first", 0))), "first")
			env.Equal(t, "the second's value", env.Must(endSecond(giving("second", 0))), "second")
			env.Equal(t, "the last's value", env.Must(endLast(giving("last", 0))), "last")
			env.Equal(t, "the value stored", valueOf(here, 1), c.want)
		})
	}
}

func TestAfterTwoFailuresAllComputeSideBySide(t *testing.T) {
	const callers = 40
	for name, fail := range map[string]computer{"an error": failing, "a negative ttl": giving("", -1), "too much": giving(string(zeroes), 0)} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 4*env.MiB)
			caches := [...]*blobs{open(s, env.MiB, patient), open(testseg.Attach(t, s), env.MiB, patient)}
			var begun atomic.Int64
			call := func(c *blobs, before func()) error {
				_, _ = c.LoadOrCompute(t.Context(), 1, func(ctx context.Context) ([]byte, time.Duration, error) {
					begun.Add(1)
					before()
					return fail(ctx)
				})
				return nil
			}
			endFirst, endSecond := hold(t, caches[0]), make(chan struct{})
			second := env.Go(func() error { return call(caches[1], func() { <-endSecond }) })
			env.AwaitSleepers(t, 1)
			_, _ = endFirst(fail)
			env.Eventually(t, "the second computes", func() bool { return begun.Load() == 1 })

			rest := env.Together(callers, func(i int) error {
				return call(caches[i%2], func() {
					env.Eventually(env.Panicking{}, "all compute at once", func() bool { return begun.Load() == 1+callers })
				})
			})
			env.AwaitSleepers(t, callers)
			env.Equal(t, "computations after one failure", begun.Load(), 1)
			close(endSecond)
			env.OK(t, errors.Join(second(), rest()))
			env.OK(t, caches[0].DeleteFunc(func(int) bool { t.Error("a claim is left"); return true }))
		})
	}
}

func TestADeletionOvertakesComputationsThatRunSideBySide(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	hasty, c := open(s, env.MiB, impatient), open(s, env.MiB, patient)
	endFirst := hold(t, hasty)
	for range 2 {
		env.Is(t, env.Err(hasty.LoadOrCompute(t.Context(), 1, failing)), errFailure)
	}
	ends := [...]func(computer) (string, error){endFirst, hold(t, c), hold(t, c)}
	env.OK(t, c.DeleteFunc(func(int) bool { return true }))
	for _, end := range ends {
		env.Must(end(giving("stale", 0)))
	}
	env.Equal(t, "the key is there", has(c, 1), false)
}

func TestAChangeMeanwhileWins(t *testing.T) {
	update := func(op cache.Op) func(*blobs) error {
		return func(c *blobs) error {
			return env.Err(c.Update(1, func(_ []byte, _ time.Duration, loaded bool) ([]byte, time.Duration, cache.Op) {
				env.Require(!loaded, "Update has seen a claim")
				return []byte("changed"), 0, op
			}))
		}
	}
	for name, c := range map[string]struct {
		change func(*blobs) error
		want   string
	}{
		"Store":         {func(c *blobs) error { return c.Store(1, []byte("changed"), 0) }, "changed"},
		"Delete":        {func(c *blobs) error { return c.Delete(1) }, ""},
		"Clear":         {(*blobs).Clear, ""},
		"Update set":    {update(cache.Set), "changed"},
		"Update delete": {update(cache.Delete), ""},
		"Update keep":   {update(cache.Keep), "computed"},
		"evictions": {func(c *blobs) error {
			for range 2 { // so that the hand comes round too
				useAll(c, 2, 1500, 900)
			}
			return nil
		}, "computed"},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 4*env.MiB)
			blobs := open(s, env.MiB, patient)
			end := hold(t, blobs)
			env.Equal(t, "entries", env.Must(blobs.Len())+int(env.Must(blobs.Stats()).Entries)+testseg.Rest(t, s).Objects[0].Len, 0)
			env.OK(t, c.change(blobs))
			value, err := end(giving("computed", 0))
			env.OK(t, err)
			env.Equal(t, "the value returned", value, "computed")
			env.Equal(t, "the value stored", valueOf(blobs, 1), c.want)
		})
	}
}

func TestAWaiterTakesAValueThatIsStored(t *testing.T) {
	c := open(testseg.New(t, 4*env.MiB), env.MiB, patient)
	end := hold(t, c)
	result := follow(t, c)
	env.OK(t, c.Store(1, []byte("stored"), 0))
	env.Equal(t, "the waiter's value", result(), "stored")
	env.Must(end(giving("first", 0)))
}

func TestAnOverdueResultIsStoredIfNobodyTookOver(t *testing.T) {
	c := open(testseg.New(t, 4*env.MiB), env.MiB, cache.WithComputeTimeout(time.Nanosecond))
	env.Must(hold(t, c)(func(ctx context.Context) ([]byte, time.Duration, error) { return []byte("late"), 0, ctx.Err() }))
	env.Equal(t, "the value stored", valueOf(c, 1), "late")
}

func TestNothingIsComputedWithoutRoomForAClaim(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := open(s, env.MiB)
	testseg.Fill(t, s)
	env.Is(t, env.Err(c.LoadOrCompute(t.Context(), 1, nil)), segment.ErrNoSpace)
}

func TestAWaitEndsWithItsContextOrHandle(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	end := hold(t, open(s, env.MiB, patient))
	c := open(s, env.MiB)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	env.Equal(t, "the error", env.Err(c.LoadOrCompute(ctx, 1, nil)), context.DeadlineExceeded)
	env.Equal(t, "the error of a later miss", env.Err(c.LoadOrCompute(ctx, 2, nil)), context.DeadlineExceeded)

	wait := env.Go(func() error { return env.Err(c.LoadOrCompute(t.Context(), 1, nil)) })
	env.AwaitSleepers(t, 1)
	env.OK(t, c.Close())
	env.Is(t, wait(), segment.ErrClosed)
	env.Must(end(giving("first", 0)))
}
