package keyed_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

// A deletion in a full segment may only clear a bit, and its room must still come back.
func TestAFullMapTakesAsManyAsWereDeleted(t *testing.T) {
	for _, size := range []int{0, 100, 1000}[env.Scale(0, 1):] {
		t.Run(fmt.Sprint("map/", size), func(t *testing.T) { mapKind.refill(t, size) })
		t.Run(fmt.Sprint("skiplist/", size), func(t *testing.T) { skipListKind.refill(t, size) })
	}
}

func (k kind[Op]) refill(t *testing.T, size int) {
	const ceiling = 2 * env.MiB
	s, value, random := testseg.New(t, ceiling), strings.Repeat("v", size), rand.New(rand.NewPCG(1, 1))
	var keys []string
	with := func(use func(env.Keyed[string, string, Op])) {
		attached := testseg.Attach(t, s)
		use(env.Must(k.strings(attached, "t")))
		env.OK(t, attached.Close())
	}
	storeUntilFull := func(h env.Keyed[string, string, Op]) {
		for {
			key := fmt.Sprintf("%016x", random.Uint64())
			err := h.Store(key, value)
			if errors.Is(err, segment.ErrNoSpace) {
				return
			}
			env.OK(t, err)
			keys = append(keys, key)
		}
	}
	// An attachment rations its compactions by the clock. So the segment is full when a new one gets next to nothing in.
	fill := func() {
		for before := -100; len(keys) >= before+100; with(storeUntilFull) {
			before = len(keys)
		}
	}
	requireKeys := func(when string, least int) {
		t.Helper()
		env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, len(keys))
		if len(keys) < least {
			t.Fatalf("%s it takes %d keys, not %d", when, len(keys), least)
		}
	}
	fill()
	requireKeys("at first", ceiling*6/10/(size+32))
	full := len(keys)

	with(func(h env.Keyed[string, string, Op]) {
		for _, key := range keys[:full/2] {
			env.OK(t, h.Delete(key))
		}
		keys = keys[full/2:]
		for _, key := range keys[:full/10] {
			env.OK(t, h.Store(key, value))
		}
	})
	fill()
	requireKeys("after half were deleted", full*85/100)

	with(func(h env.Keyed[string, string, Op]) { env.OK(t, h.Clear()) })
	keys = nil
	fill()
	requireKeys("after Clear", full*85/100)
}
