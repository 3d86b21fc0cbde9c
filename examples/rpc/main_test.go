package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

// rpc returns a command that is killed when ctx ends.
func rpc(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := env.Self(ctx, append([]string{"-segment", path}, args...)...)
	cmd.Stderr = os.Stderr
	return cmd
}

func waitUntil(t *testing.T, s *segment.Segment, what string, holds func([]segment.ObjectStats) bool) {
	t.Helper()
	env.Eventually(t, what, func() bool { return holds(env.Must(s.Stats()).Objects) })
}

func TestEachCallIsAnsweredThroughKills(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rpc")
	s := testseg.Keep(t, env.Must(segment.Create(path, 64*env.MiB)))
	ctx, stop := context.WithCancel(env.Context(t))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	// This client dies with its request unanswered, and a worker is killed with it in hand.
	doomed, kill := context.WithCancel(ctx)
	defer kill()
	var victims sync.WaitGroup
	victims.Go(func() { _ = rpc(doomed, path, "call", "hang").Run() })
	victims.Go(func() { _ = rpc(doomed, path, "serve").Run() })
	waitUntil(t, s, "the worker has the request", func(objects []segment.ObjectStats) bool {
		return slices.ContainsFunc(objects, func(o segment.ObjectStats) bool { return o.Unacked > 0 || o.Added > 0 && o.Len == 0 })
	})
	kill()
	victims.Wait()

	for range 2 {
		running.Go(func() {
			for ctx.Err() == nil {
				_ = rpc(ctx, path, "serve").Run()
				time.Sleep(time.Millisecond)
			}
		})
	}
	words := []string{"poison"}
	want := []string{"poison: failed: the process that held the message died"}
	for i := range 200 {
		words, want = append(words, fmt.Sprint("w", i)), append(want, fmt.Sprintf("w%d: W%[1]d", i))
	}
	expectReplies(t, rpc(ctx, path, append([]string{"call"}, words...)...), want...)
	expectReplies(t, rpc(ctx, path, "-urgent", "call", "hang", "busy"), "hang: HANG", "busy: BUSY")

	waitUntil(t, s, "only the workers' queues are left, and empty", func(objects []segment.ObjectStats) bool {
		return len(objects) == 3 && !slices.ContainsFunc(objects, func(o segment.ObjectStats) bool { return o.Len > 0 })
	})
}

func expectReplies(t *testing.T, client *exec.Cmd, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSpace(string(env.Must(client.Output()))), "\n")
	env.Same(t, "replies", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}
