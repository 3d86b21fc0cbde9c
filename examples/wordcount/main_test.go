package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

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
		cmd := env.Self(t.Context(), "-n", n, dir)
		want := "5004 words, 4 of them different, on " + n + " ranks\nthe same as a serial count\n5000 née\n2 the\n1 cat\n1 hat\n"
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("got %v and %q, want %q", err, out, want)
		}
	}
}
