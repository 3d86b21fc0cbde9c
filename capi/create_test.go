//go:build capi

package main_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

var command = sync.OnceValue(func() string {
	program := filepath.Join(scratch, "casement")
	run(exec.Command("go", "build", "-o", program, "../cmd/casement"))
	return program
})

// shareWithTheCommand has the command make and fill each kind of object with each type, under a name such as "map-json".
// The program gets the segment as its last argument. It reads them all, and stores the same values under the key "out".
func shareWithTheCommand(t *testing.T, program string, args ...string) {
	name := filepath.Join(t.TempDir(), "segment")
	casement := func(input, verb string, args ...string) string {
		cmd := exec.Command(command(), append([]string{verb, name}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		return run(cmd)
	}
	values := map[string]string{"string": "é", "bytes": "\xff", "int64": "-7", "json": "[1]"}

	casement("", "create", "semaphore", "permits", "--limit=1", "--segment-size=64MiB")
	for typ, value := range values {
		casement("", "create", "queue", "queue-"+typ, "--type="+typ, "--limit=1")
		casement("", "create", "topic", "topic-"+typ, "--type="+typ)
		casement("", "create", "map", "map-"+typ, "--type="+typ)
		casement("", "create", "cache", "cache-"+typ, "--type="+typ, "--max-bytes=1MiB")
		for _, kind := range []string{"queue-", "topic-"} {
			if typ == "int64" {
				casement(value, "push", kind+typ, "--json")
			} else {
				casement(value, "push", kind+typ)
			}
		}
		casement(value, "set", "map-"+typ, "in")
		casement(value, "set", "cache-"+typ, "in")
	}

	env.Program(t, program, append(args, name)...).Start().Wait()

	for typ, value := range values {
		for _, object := range []string{"map-" + typ, "cache-" + typ} {
			env.Equal(t, object, casement("", "get", object, "out", "--no-newline"), value)
		}
	}
}

func TestCOpensWhatTheCommandCreates(t *testing.T) {
	shareWithTheCommand(t, compiled("testdata/created.c")())
}

func TestPythonOpensWhatTheCommandCreates(t *testing.T) {
	shareWithTheCommand(t, "python3", "testdata/created.py")
}
