package hashmap_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/layout"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

func TestMain(m *testing.M) { env.Main(m) }

type tables = hashmap.Map[string, []byte]

var errMine = errors.New("the caller's own")

func openTables(s *segment.Segment) *tables { return env.Must(hashmap.Open[string, []byte](s, "m")) }

func storeTable(m *tables, key string, size int, each byte) error {
	return hashmap.StoreInPlace(m, key, size, func(b []byte) error {
		for i := 0; i < len(b); i += env.KiB {
			b[i] = each
		}
		return nil
	})
}

func isWhole(table []byte) bool {
	for i := 0; i < len(table); i += env.KiB {
		if table[i] != table[0] {
			return false
		}
	}
	return table[0] != 0
}

func TestInPlaceSlicesAreSharedAndAligned(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	m := openTables(s)
	inspect := func(b []byte, n int) {
		at := uintptr(unsafe.Pointer(unsafe.SliceData(b))) - uintptr(s.Base())
		env.Equal(t, "length and capacity", [2]int{len(b), cap(b)}, [2]int{n, n})
		env.Equal(t, "aligned, in the segment", at%8 == 0 && at < 4*env.MiB, true)
	}
	for keySize := range 20 {
		key := strings.Repeat("k", keySize)
		for _, n := range []int{0, 1, 100, 5000, 300_000} {
			want, fills := env.Pattern(1, n), 0
			read := func(b []byte) error {
				inspect(b, n)
				env.Same(t, "value", b, want)
				return errMine
			}
			env.OK(t, hashmap.StoreInPlace(m, key, n, func(b []byte) error {
				inspect(b, n)
				env.Equal(t, "zeroes", bytes.Count(b, []byte{0}), n)
				fills++
				copy(b, want)
				return m.Store(key, []byte("a rival")) // which must not make it run again
			}))
			ok, err := hashmap.LoadInPlace(m, key, read)
			env.Equal(t, "fills, found and error", [3]any{fills, ok, err}, [3]any{1, true, errMine})
			env.OK(t, m.Store(key, want))
			env.Equal(t, "error", env.Err(hashmap.LoadInPlace(m, key, read)), errMine)
		}
		env.OK(t, m.Delete(key))
		env.Equal(t, "found", env.Must(hashmap.LoadInPlace(m, key, nil)), false)
	}
}

func TestInPlaceRefusals(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m, floats := openTables(s), env.Must(hashmap.Open[float64, []byte](s, "floats"))
	env.Is(t, hashmap.StoreInPlace(m, "k", -1, nil), fs.ErrInvalid, "-1")
	env.Is(t, hashmap.StoreInPlace(m, "k", math.MaxInt, nil), segment.ErrNoSpace, "never fit")
	env.Is(t, hashmap.StoreInPlace(floats, math.NaN(), 1, nil), layout.ErrNaN)
	env.Is(t, env.Err(hashmap.LoadInPlace(floats, math.NaN(), nil)), layout.ErrNaN)
	env.OK(t, m.Close())
	env.Is(t, hashmap.StoreInPlace(m, "k", 1, nil), segment.ErrClosed)
	env.Is(t, env.Err(hashmap.LoadInPlace(m, "k", nil)), segment.ErrClosed)
}

func TestFailedCallbacksLeakNothing(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m, panics := openTables(s), func([]byte) error { panic(errMine) }
	empty := testseg.Rest(t, s).Used
	env.OK(t, storeTable(m, "k", 300_000, 1))
	for range 5 {
		env.Equal(t, "error", hashmap.StoreInPlace(m, "k", 300_000, func([]byte) error { return errMine }), errMine)
		env.Equal[any](t, "panic", env.Panics(t, "fill", func() { _ = hashmap.StoreInPlace(m, "k", 300_000, panics) }), errMine)
		env.Equal[any](t, "panic", env.Panics(t, "read", func() { _, _ = hashmap.LoadInPlace(m, "k", panics) }), errMine)
		exited := make(chan struct{})
		go func() {
			defer close(exited)
			_ = hashmap.StoreInPlace(m, "k", 300_000, func([]byte) error {
				runtime.Goexit()
				return nil
			})
		}()
		<-exited
	}
	v, _, _ := m.LoadAndDelete("k")
	env.Equal(t, "the first value has stayed", isWhole(v), true)
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, empty)
}

const tableSize = 20 * env.MiB

func tablesInUse(s *segment.Segment) int64 { return env.Must(s.Stats()).Used / tableSize }

// There is room for one table for each reader, the current one and the next.
func TestTableIsReplacedUnderItsReaders(t *testing.T) {
	const readers = 2
	s := testseg.New(t, (readers+2)*tableSize+tableSize/2)
	writer, reader := openTables(s), openTables(testseg.Attach(t, s))
	env.OK(t, storeTable(writer, "k", tableSize, 1))
	var stop atomic.Bool
	defer stop.Store(true)
	reading := env.Together(readers, func(int) (err error) {
		for err == nil && !stop.Load() {
			var ok bool
			ok, err = hashmap.LoadInPlace(reader, "k", func(b []byte) error {
				env.Require(isWhole(b), "the table is torn")
				return nil
			})
			env.Require(ok, "the table is missing")
		}
		return err
	})
	for version := range env.Scale(40, 8) {
		env.OK(t, storeTable(writer, "k", tableSize, byte(version+2)))
	}
	stop.Store(true)
	env.OK(t, reading())
	env.Eventually(t, "one table is left", func() bool { return tablesInUse(s) == 1 })
}

func TestCallbacksPinOnlyTheirOwnValue(t *testing.T) {
	s := testseg.New(t, 5*tableSize)
	m := openTables(s)
	for _, keys := range [][2]string{{"a", "b"}, {"b", "a"}} { // one of them comes first in the chain
		env.OK(t, errors.Join(storeTable(m, keys[0], tableSize, 1), storeTable(m, keys[1], tableSize, 1)))
		env.Must(hashmap.LoadInPlace(m, keys[0], func(b []byte) error {
			env.OK(t, m.Clear())
			env.Equal(t, "tables, and whether ours is whole", [2]any{tablesInUse(s), isWhole(b)}, [2]any{int64(1), true})
			return nil
		}))
		env.Eventually(t, "no table is left", func() bool { return tablesInUse(s) == 0 })
	}
}

// Maintenance cannot use the guard of a call that is in a callback.
func TestLongCallbackKeepsNoTableThatItHasReplaced(t *testing.T) {
	s := testseg.New(t, 5*tableSize)
	m, reader := openTables(s), openTables(s)
	env.OK(t, storeTable(m, "k", tableSize, 1))
	env.Must(hashmap.LoadInPlace(reader, "k", func([]byte) error { return storeTable(m, "k", tableSize, 2) }))
	env.Must(hashmap.LoadInPlace(m, "k", func([]byte) error {
		env.Eventually(t, "one table is left", func() bool { return tablesInUse(s) == 1 })
		return nil
	}))
}

// The guard that has retired a table goes into a callback while a reader still has that table.
func TestLongCallbackKeepsNoTableThatItsReadersHaveLeft(t *testing.T) {
	type callback = func([]byte) error
	load := func(m *tables, f callback) error { return env.Err(hashmap.LoadInPlace(m, "k", f)) }
	for name, call := range map[string]func(*segment.Segment, *tables, callback) error{
		"read": func(_ *segment.Segment, m *tables, f callback) error { return load(m, f) },
		"fill": func(_ *segment.Segment, m *tables, f callback) error { return hashmap.StoreInPlace(m, "other", 1, f) },
		"reopened": func(s *segment.Segment, m *tables, f callback) error {
			env.Check(m.Close())
			return load(openTables(s), f)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 3*tableSize) // room for two
			m, other := openTables(s), openTables(s)
			env.OK(t, storeTable(m, "k", tableSize, 1))
			reading, leave := make(chan struct{}), make(chan struct{})
			left := env.Go(func() error {
				return load(other, func([]byte) error {
					close(reading)
					<-leave
					return nil
				})
			})
			<-reading
			env.OK(t, storeTable(m, "k", tableSize, 2))
			env.OK(t, call(s, m, func([]byte) error {
				close(leave)
				env.OK(t, left())
				return storeTable(other, "k", tableSize, 3)
			}))
			env.OK(t, s.Check())
		})
	}
}

func TestReaderOutlastsCompactionAndClose(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	own := testseg.Attach(t, s)
	m, reader := openTables(s), openTables(own)
	const keys = 2000
	key := func(i int) string { return string(rune(i)) }
	for i := range keys {
		env.OK(t, m.Store(key(i), env.Pattern(uint64(i), 1000)))
	}
	env.Must(hashmap.LoadInPlace(reader, key(keys-1), func(b []byte) error {
		for i := range keys - 1 {
			if i%10 != 0 {
				env.OK(t, m.Delete(key(i)))
			}
		}
		env.OK(t, errors.Join(s.Trim(), m.Clear(), s.Trim(), own.Close()))
		testseg.Fill(t, s)
		env.Same(t, "value", b, env.Pattern(keys-1, 1000))
		return nil
	}))
}

var stuckInPlace = env.NewRole("stuck in place", func([]string) {
	m := openTables(testseg.Inherited(0))
	env.Must(hashmap.LoadInPlace(m, "k", func([]byte) error {
		return hashmap.StoreInPlace(m, "k", tableSize, func([]byte) error {
			env.Say("filling")
			env.Await()
			return nil
		})
	}))
})

func TestKilledWriterAndReaderLeakNothing(t *testing.T) {
	s := testseg.New(t, 4*tableSize)
	m := openTables(s)
	env.OK(t, storeTable(m, "k", tableSize, 1))
	child := stuckInPlace.Start(t, s).Expect("filling")
	env.OK(t, storeTable(m, "k", tableSize, 2))
	env.Equal(t, "tables", tablesInUse(s), 3)
	child.Kill()
	env.Eventually(t, "one table is left", func() bool { return tablesInUse(s) == 1 })
	v, _, _ := m.Load("k")
	env.Equal(t, "version", v[0], 2)
	testseg.Rest(t, s)
}
