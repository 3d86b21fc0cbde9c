package cache_test

import (
	"errors"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

func TestDeleteFuncSeesEachKeyOnce(t *testing.T) {
	const keys = 2000
	for name, isFull := range map[string]bool{"roomy": false, "full": true} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 2*env.MiB)
			c := open(s, env.GiB)
			for k := range keys {
				env.OK(t, c.Store(k, zeroes[:k%300], 0))
			}
			env.OK(t, c.Store(keys, nil, time.Nanosecond))
			env.Eventually(t, "a key has expired", func() bool { return env.Must(c.Len()) == keys })
			if isFull {
				testseg.Fill(t, s)
			}
			had, seen := map[int]int{}, map[int]int{}
			env.OK(t, c.Range(func(k int, _ []byte) bool {
				had[k]++
				return true
			}))
			env.OK(t, c.DeleteFunc(func(k int) bool {
				seen[k]++
				return has(c, k) && k%10 != 0
			}))
			env.Same(t, "how often each key was seen", seen, had)
			for k := range had {
				env.Equal(t, "it is left", has(c, k), k%10 == 0)
			}
			testseg.Rest(t, s)
		})
	}
}

func TestDeleteFuncOvertakesAComputation(t *testing.T) {
	for _, deletes := range []bool{true, false} {
		s := testseg.New(t, 2*env.MiB)
		c, other := open(s, env.MiB, patient), open(testseg.Attach(t, s), env.MiB)
		end := hold(t, c)
		var seen []int
		env.OK(t, other.DeleteFunc(func(k int) bool {
			seen = append(seen, k)
			return deletes
		}))
		env.Same(t, "keys", seen, []int{1})
		env.Equal(t, "result", env.Must(end(giving("first", 0))), "first")
		env.Equal(t, "it is stored", has(c, 1), !deletes)
	}
}

func TestDeleteFuncWakesThoseWhoWait(t *testing.T) {
	c := open(testseg.New(t, 2*env.MiB), env.MiB, patient)
	end, result := hold(t, c), follow(t, c)
	env.OK(t, c.DeleteFunc(func(int) bool { return true }))
	env.Equal(t, "the waiter's result", result(), "second")
	env.Must(end(giving("first", 0)))
	value, _, _ := c.Load(1)
	env.Equal(t, "value", string(value), "second")
}

func TestDeleteFuncWhoseCallbackPanicsOrCloses(t *testing.T) {
	c := open(testseg.New(t, 2*env.MiB), env.MiB)
	env.OK(t, errors.Join(c.Store(1, nil, 0), c.Store(2, nil, 0)))
	env.Equal[any](t, "panic", env.Panics(t, "f", func() { _ = c.DeleteFunc(func(int) bool { panic("mine") }) }), "mine")
	env.Equal(t, "Len", env.Must(c.Len()), 2)
	env.Is(t, c.DeleteFunc(func(int) bool { return c.Close() == nil }), segment.ErrClosed)
}
