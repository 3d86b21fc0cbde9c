//go:build !sim

package damage_test

import (
	"fmt"
	"strings"

	env "github.com/casement/casement/internal/testing/testenv"
)

// Both large maps have dead entries, large entries and keys that lie outside their leaves.
const (
	wideKeys = 2200 // which need a second page of cells
	tallKeys = 400  // which need a tree of height 3, with values of tallValue
)

var tallValue = strings.Repeat("\x00", 140)

func largeKey(i int) string {
	if i%40 == 0 {
		return fmt.Sprintf("%04d%s", i, strings.Repeat("k", 170))
	}
	return fmt.Sprintf("%04d", i)
}

func fillLarge(o objects) {
	for i := range wideKeys {
		env.Check(o.wide.Store(largeKey(i), strings.Repeat("\x00", i%50/49*300)))
	}
	for i := range tallKeys {
		env.Check(o.tall.Store("a common prefix "[:i/(tallKeys/2)*10]+largeKey(i), tallValue))
	}
	for i := 1; i < tallKeys/2; i += 7 {
		env.Check(o.wide.Delete(largeKey(i)))
		env.Check(o.tall.Delete(largeKey(i)))
	}
}

func readLarge(o objects) {
	if o.wide == nil || o.tall == nil {
		return
	}
	n := 0
	visit := func(string, string) bool {
		n++
		env.Require(n < endless, "a range never ends")
		return true
	}
	_, _ = o.wide.Len()
	_, _ = o.wide.Range(visit), o.tall.ReverseRange(visit)
	browse(o.tall, "z")
	_, _, _, _ = o.tall.Max()
	for i := 0; i < wideKeys; i += 20 {
		_, _, _ = o.wide.Load(largeKey(i))
	}
	_, _ = o.tall.Rank("a common p0300")
}

// writeLarge splits and merges.
func writeLarge(o objects) {
	if o.wide == nil || o.tall == nil {
		return
	}
	for i := range 100 {
		_, _ = o.wide.Store(largeKey(wideKeys+i), ""), o.tall.Store(largeKey(100+i)+"+", tallValue)
		_, _ = o.wide.Delete(largeKey(10*i)), o.tall.Delete(largeKey(i))
	}
}
