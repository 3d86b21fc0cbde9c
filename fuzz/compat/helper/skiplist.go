//go:build !firstrelease

package main

import (
	"math/rand/v2"

	"github.com/casement/casement/structures/skiplist"
)

func init() {
	workloads["skiplist"] = func() workload {
		return openKeyed("skiplist", must(skiplist.Open[string, entry](seg, "skiplist")), skiplist.Set, skiplist.Remove, maxKeys)
	}

	const keys = 2 * extendedCount
	open := func() *skiplist.Map[int, string] { return must(skiplist.Open[int, string](seg, "ranks")) }
	command("churn-skiplist", func([]string) { // until it is killed
		m := open()
		for k := range keys {
			check(m.Store(k, longText))
		}
		go func() {
			for {
				check(m.Store(rand.N(keys), longText))
			}
		}()
	})
	command("verify-skiplist", func([]string) {
		m, want := open(), keys
		check(m.ReverseRange(func(k int, text string) bool {
			want--
			require(k == want && text == longText, "key %d is not %d, or has changed", k, want)
			return true
		}))
		same(want, 0)
		check(m.Close())
	})
}
