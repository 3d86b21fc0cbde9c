// Package testenv holds what the tests of several packages share: child processes,
// checks of results, and deadlines for hangs.
package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits before it calls something a hang.
const Patience = 30 * time.Second

// Scale returns normal, or small under -short or -race.
func Scale(normal, small int) int {
	if Race || testing.Short() {
		return small
	}
	return normal
}

// SkipUnderRace skips a slow test that calls the library from one goroutine, and so has little to show the race detector.
func SkipUnderRace(t testing.TB) {
	if Race {
		t.Skip("it has one goroutine, and is slow under the race detector")
	}
}

// InMemory reports whether testseg's segments come from segment.InMemory: where no others work, and
// wherever CASEMENT_TEST_IN_MEMORY is set. Tests that need a second process are then skipped.
var InMemory = runtime.GOOS != "linux" || os.Getenv("CASEMENT_TEST_IN_MEMORY") != ""

// Lacks skips a test that needs what this machine or user doesn't have. In CI, whose machine is meant
// to have everything, it fails the test.
func Lacks(t testing.TB, what string, cause error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("needs %s: %v", what, cause)
	}
	t.Skipf("needs %s: %v", what, cause)
}

// Must returns v, and panics if a step that only prepares a test has failed.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Check is Must for a call with no result.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Require panics unless ok. It is for roles, and goroutines that may not fail the test.
func Require(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

// Err returns the error of a call, and drops its result.
func Err[T any](_ T, err error) error { return err }

// Reporter is what the checks need of a test or a property.
type Reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Is fails unless err is target, which may be nil, and its text has each of the mentions.
func Is(t Reporter, err, target error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Fatalf("error %q does not mention %q", err, mention)
		}
	}
}

// OK fails if there is an error.
func OK(t Reporter, err error) {
	t.Helper()
	Is(t, err, nil)
}

// Equal fails unless got is want.
func Equal[T comparable](t Reporter, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Panics fails unless f panics, and returns the value.
func Panics(t Reporter, what string, f func()) (value any) {
	t.Helper()
	func() {
		defer func() { value = recover() }()
		f()
	}()
	if value == nil {
		t.Fatalf("%s did not panic", what)
	}
	return value
}

// AllocatesNothing fails unless the median run of f allocates no Go memory. The mean would not do: Go counts the
// whole process, in which a segment that grows reads its cgroup's limits now and then, with a hundred allocations.
func AllocatesNothing(t testing.TB, what string, f func()) {
	t.Helper()
	if Race {
		t.Skip("the race detector allocates")
	}
	counts := make([]float64, 15)
	for i := range counts {
		counts[i] = testing.AllocsPerRun(1, f)
	}
	slices.Sort(counts)
	Equal(t, "allocations of "+what, counts[len(counts)/2], 0)
}

// Context returns a context that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until done returns true.
func Eventually(t Reporter, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Go runs f on a goroutine. The function returned waits for its error.
func Go(f func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return func() error {
		select {
		case err := <-result:
			return err
		case <-time.After(Patience):
			return errors.New("a call hangs:\n" + stacks())
		}
	}
}

// Together runs f on n goroutines. The function returned waits for their errors.
func Together(n int, f func(i int) error) (wait func() error) {
	results := make(chan error, n)
	for i := range n {
		go func() { results <- f(i) }()
	}
	return Go(func() (err error) {
		for range n {
			err = errors.Join(err, <-results)
		}
		return err
	})
}

// AwaitSleepers waits until n goroutines of this process are in the library's
// waiting code, so that what a test does next has to wake them.
func AwaitSleepers(t Reporter, n int) {
	t.Helper()
	Eventually(t, "the waiters sleep", func() bool {
		all := stacks()
		hasLeader := strings.Contains(all, "sync.(*WaitQueue).futexWait(") || strings.Contains(all, "sync.(*Waiter).sleepWatched(") ||
			strings.Contains(all, "sync.(*Waiter).sleepInProcess(")
		return hasLeader && strings.Count(all, "sync.(*Waiter).Wait(") >= n
	})
}

// AwaitCall waits until a goroutine of this process is in a function, named as in a stack trace.
func AwaitCall(t Reporter, function string) {
	t.Helper()
	Eventually(t, "a goroutine is in "+function, func() bool { return strings.Contains(stacks(), function+"(") })
}

func stacks() string {
	for size := 1 << 16; ; size *= 8 {
		b := make([]byte, size)
		if n := runtime.Stack(b, true); n < size {
			return string(b[:n])
		}
	}
}

// StableImage returns a segment's bytes as they were at one instant. A tick could tear a single
// copy, so it calls read until it has got the same bytes twice.
func StableImage(read func() ([]byte, error)) (image []byte) {
	for last := []byte(nil); image == nil || !bytes.Equal(image, last); {
		last, image = image, Must(read())
	}
	return image
}
