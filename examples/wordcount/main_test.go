package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_EXAMPLE") == "" {
		os.Exit(m.Run())
	}
	main()
}

// .ci/mpi runs it on two nodes.
func TestWordcount(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"a.txt":     {Data: []byte("The cat, the hat.\r\n")},
		"sub/b.txt": {Data: []byte(strings.Repeat("née ", 5000))},
		"empty":     {},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range []string{"1", "5"} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-n", n, dir)
		cmd.Env = append(os.Environ(), "RUN_EXAMPLE=1", "GORACE=atexit_sleep_ms=0")
		want := "5004 words, 4 of them different, on " + n + " ranks\nthe same as a serial count\n5000 née\n2 the\n1 cat\n1 hat\n"
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("got %v and %q, want %q", err, out, want)
		}
	}
}
