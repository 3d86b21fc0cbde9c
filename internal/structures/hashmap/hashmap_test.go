//go:build !sim

package hashmap_test

// What the hash map shares with the list is tested in package keyed.

import (
	"errors"
	"testing"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

type intMap struct {
	*hashmap.Typed[int, int]
	t *testing.T
	s *segment.Segment
}

func open(t *testing.T, s *segment.Segment) intMap {
	return intMap{env.Must(hashmap.Open[int, int](object.Of(s), "m", keyed.Options{})), t, s}
}

func (m intMap) store(from, to int) {
	for k := from; k < to; k++ {
		env.OK(m.t, m.Keyed.Store(k, -k))
	}
}

// verify checks that the map has exactly the keys below n.
func (m intMap) verify(n int) {
	m.t.Helper()
	for k := range n + 1 {
		v, found, err := m.Load(k)
		env.OK(m.t, err)
		env.Equal(m.t, "found with its value", found && v == -k, k < n)
	}
	env.Equal(m.t, "length", env.Must(m.Keyed.Untyped.Len()), n)
	testseg.Rest(m.t, m.s)
}

func (m intMap) remove() {
	env.OK(m.t, errors.Join(m.Keyed.Untyped.Close(), object.Of(m.s).Remove(hashmap.Kind, "m")))
	env.Equal(m.t, "bytes in use", testseg.Rest(m.t, m.s).Used, 0)
}

func TestCheckFindsAKeyThatDoesNotMatchItsHash(t *testing.T) {
	m := open(t, testseg.New(t, env.MiB))
	m.store(0, 1)
	raw := env.Must(hashmap.Kind.Open(object.Of(m.s), "m", object.Options{})).(*keyed.Raw)
	env.OK(t, raw.Range(keyed.Key{}, func(k keyed.Key, _ []byte) bool {
		k.Bytes[0]++ // in place
		return true
	}))
	env.Is(t, m.s.Check(), fault.ErrCorrupt, `map "m"`, "hash")
}

// It is the race detector that judges this one.
func TestAnAbsentKeyIsOrderedAfterItsDeletion(t *testing.T) {
	s := testseg.New(t, env.MiB)
	writer, reader := open(t, s), open(t, testseg.Attach(t, s))
	writer.store(0, 1)
	written, done := false, make(chan error)
	go func() {
		written = true
		_, _, err := writer.Keyed.LoadAndDelete(0)
		done <- err
	}()
	time.Sleep(time.Millisecond) // a Load that overlaps the deletion takes the slow path
	for found := true; found; {
		var err error
		_, found, err = reader.Load(0)
		env.OK(t, err)
	}
	env.Equal(t, "written", written, true)
	env.OK(t, <-done)
}
