//go:build !sim

package compat_test

// What the stored samples have in common.

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"os"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
)

var newSample = flag.String("write-sample", "", "make the one test of a sample that runs store its segment in this new file")

// imageOf returns the bytes of a segment that is in use. A copy has no locks, so there the user is dead.
func imageOf(s *segment.Segment, path string) []byte {
	env.Check(s.Recover()) // which leaves the background nothing to change
	return stableImage(path)
}

func stableImage(path string) []byte {
	return env.StableImage(func() ([]byte, error) { return os.ReadFile(path) })
}

func readSample(path string) []byte {
	packed := bytes.NewReader(env.Must(os.ReadFile(path)))
	return env.Must(io.ReadAll(env.Must(gzip.NewReader(packed))))
}

func storeSample(t *testing.T, image []byte) {
	if *newSample == "" {
		return
	}
	f := env.Must(os.OpenFile(*newSample, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)) // never over a stored sample
	w := env.Must(gzip.NewWriterLevel(f, gzip.BestCompression))
	env.Must(w.Write(image))
	env.OK(t, errors.Join(w.Close(), f.Close()))
}

// requireRemovable removes each object, which must free all that is in use.
func requireRemovable(t *testing.T, path string) {
	s := testseg.Keep(t, env.Must(segment.Open(path)))
	remove := map[string]func(*segment.Segment, string) error{
		"value": offptr.RemoveNamed, "domain": offptr.RemoveDomain, "queue": queue.Remove, "list": list.Remove, "map": hashmap.Remove,
		"topic": topic.Remove, "skiplist": skiplist.Remove, "cache": cache.Remove, "semaphore": sync.RemoveSemaphore,
	}
	for _, object := range env.Must(s.Stats()).Objects {
		env.OK(t, remove[object.Kind](s, object.Name))
	}
	env.OK(t, s.Check())
	env.Equal(t, "bytes in use at the end", env.Must(s.Stats()).Used, 0)
}
