package hashmap_test

// What the hash map shares with the list is tested in fuzz/model and the internal packages.

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// distinct returns how many keys a map makes of these.
func distinct[K comparable](t *testing.T, keys ...K) int {
	m := env.Must(hashmap.Open[K, struct{}](testseg.New(t, env.MiB), "m"))
	for _, k := range keys {
		env.OK(t, m.Store(k, struct{}{}))
	}
	env.OK(t, m.Range(func(k K, _ struct{}) bool {
		_, ok, _ := m.Load(k)
		env.Equal(t, "a key from Range is found", ok, true)
		return true
	}))
	return env.Must(m.Len())
}

func TestKeysAreEqualByValue(t *testing.T) {
	type padded struct {
		Small int8
		Large int64
	}
	keys := []padded{{1, 2}, {1, 2}}
	(*[16]byte)(unsafe.Pointer(&keys[1]))[3] = 0xff
	now, minus := time.Now(), math.Copysign(0, -1)
	env.Equal(t, "padding", distinct(t, keys...), 1)
	env.Equal(t, "zeros", distinct(t, [1]complex128{0}, [1]complex128{complex(minus, minus)}), 1)
	env.Equal(t, "instants", distinct(t, now, now.UTC(), now.Round(0), now.Add(1)), 2)
	env.Equal(t, "strings", distinct(t, [2]string{"ab", "c"}, [2]string{"a", "bc"}, [2]string{strings.Clone("ab"), "c"}), 2)
	env.Equal(t, "empty keys", distinct(t, struct{}{}, struct{}{}), 1)
}

func TestUnsupportedKeys(t *testing.T) {
	s := testseg.New(t, env.MiB)
	nested := env.Must(hashmap.Open[struct{ Weight [2]float32 }, int](s, "nested"))
	for mention, err := range map[string]error{
		"Owner": env.Err(hashmap.Open[struct{ Owner *int }, int](s, "m")),
		"Any":   env.Err(hashmap.Open[struct{ Any any }, int](s, "m")),
		"Done":  env.Err(hashmap.Open[int, struct{ Done chan int }](s, "m")),
		"NaN":   nested.Store(struct{ Weight [2]float32 }{[2]float32{1: float32(math.NaN())}}, 0),
	} {
		if err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("the error for %s is %v", mention, err)
		}
	}
}

func TestKeysStayWhileItGrows(t *testing.T) {
	const workers = 4
	s, each := testseg.New(t, env.GiB), env.Scale(25_000, 3000)
	maps := []*hashmap.Map[int, int]{env.Must(hashmap.Open[int, int](s, "m")), env.Must(hashmap.Open[int, int](testseg.Attach(t, s), "m"))}
	env.OK(t, env.Together(workers, func(i int) error {
		for n := range each {
			env.Check(maps[i%2].Store(n*workers+i, n))
			if v, ok, err := maps[1-i%2].Load(n/2*workers + i); v != n/2 || !ok {
				return errors.Join(errors.New("a key has gone"), err)
			}
		}
		return nil
	})())
	env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, workers*each)
}

const bytesPerEntry = 80 // of 16 bytes

func TestPointerFreeEntriesAllocateNothing(t *testing.T) {
	m := env.Must(hashmap.Open[int, int](testseg.New(t, 16*env.MiB), "m"))
	// A run goes through many scans, so that an allocation for each would show.
	env.AllocatesNothing(t, "stores and loads", func() {
		for k := range 2000 {
			env.Check(m.Store(k, k))
			_, _, err := m.Load(k + k%2*2000) // half of them miss
			env.Check(err)
		}
	})
}

// The reader's handle has seen none of the growth, and its values lie on both sides of each limit of the fast path.
func TestLoadThroughAnotherHandleWhileTheMapGrows(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	writer := env.Must(hashmap.Open[string, string](s, "m"))
	reader := env.Must(hashmap.Open[string, string](testseg.Attach(t, s), "m"))
	keyOf := func(i int) string { return strings.Repeat("k", i%41) + strconv.Itoa(i) }
	requireLoad := func(key, want string, wantOK bool) {
		t.Helper()
		got, ok, err := reader.Load(key)
		if got != want || ok != wantOK || err != nil {
			t.Fatalf("a key of %d bytes, %.50q, gives %d bytes, %v, %v", len(key), key, len(got), ok, err)
		}
	}
	for i := range env.Scale(20_000, 3000) {
		requireLoad(keyOf(i), "", false)
		env.Check(writer.Store(keyOf(i), strconv.Itoa(i)))
		requireLoad(keyOf(i), strconv.Itoa(i), true)
		requireLoad(keyOf(i/2), strconv.Itoa(i/2), true)
	}
	for _, keySize := range []int{0, 8, 4095, 4096, 20_000} {
		for _, valueSize := range []int{0, 8, 8191, 8192, 20_000} {
			key, value := strings.Repeat("x", keySize), string(env.Pattern(1, valueSize))
			env.Check(writer.Store(key, value))
			requireLoad(key, value, true)
		}
	}
}

func TestBytesPerEntry(t *testing.T) {
	s := testseg.New(t, env.GiB)
	m := env.Must(hashmap.Open[uint64, uint64](s, "m"))
	n, before := uint64(0), testseg.Rest(t, s).Committed
	// The leaves are fuller at some sizes than at others, so look at many.
	for goal := uint64(50_000); goal < uint64(env.Scale(300_000, 70_000)); goal += goal / 16 {
		for ; n < goal; n++ {
			env.Check(m.Store(n, n))
		}
		if each := float64(testseg.Committed(s)-before) / float64(n); each > bytesPerEntry {
			t.Errorf("each of %d entries commits %.1f bytes", n, each)
		}
	}
}

func TestMemoryFollowsThePeakNotTheChurn(t *testing.T) {
	s, peak := testseg.New(t, env.GiB), uint64(env.Scale(50_000, 20_000))
	m, before := env.Must(hashmap.Open[uint64, uint64](s, "m")), testseg.Rest(t, s).Committed
	for n := range uint64(env.Scale(12, 3)) * peak {
		if n%(peak/2) == 0 { // handles come and go too
			env.Check(m.Close())
			m = env.Must(hashmap.Open[uint64, uint64](s, "m"))
		}
		_, _, err := m.LoadAndDelete(n - peak)
		env.Check(errors.Join(err, m.Store(n, 0), m.Store(n, 1)))
	}
	each := float64(testseg.Rest(t, s).Committed-before) / float64(peak)
	if each > bytesPerEntry {
		t.Errorf("each entry of the peak commits %.1f bytes", each)
	}
}

func TestEntriesFillASegmentThatHasNoRoomForCells(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m, n := env.Must(hashmap.Open[int, int](s, "m")), 0
	refusal := m.Store(n, n)
	for ; refusal == nil; refusal = m.Store(n, n) {
		n++
	}
	env.Is(t, refusal, segment.ErrNoSpace)
	env.Equal(t, "it holds many", n > 3*env.MiB/4/bytesPerEntry, true)
	for key := range n {
		v, _, _ := m.Load(key)
		env.Equal(t, "value", v, key)
	}
	testseg.Rest(t, s)
}
