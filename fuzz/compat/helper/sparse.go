package main

import (
	"bytes"
	"strconv"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// These commands leave a map's values thinly spread over the whole segment, and try what fits then.
func init() {
	var sparse *hashmap.Map[int, []byte]
	const size, oneIn = 100, 5
	fill := func(first, size int) (n int) {
		for succeeded(sparse.Store(first+n, pattern(uint64(first+n), size)), segment.ErrNoSpace) {
			n++
		}
		return n
	}
	remove := func(key int) {
		_, found, err := sparse.LoadAndDelete(key)
		require(found, "key %d is missing: %v", key, err)
	}
	command("open-sparse", func([]string) { sparse = must(hashmap.Open[int, []byte](seg, "sparse")) })
	command("scatter", func([]string) {
		for key := range fill(0, size) {
			if key%oneIn != 0 {
				remove(key)
			}
		}
	})
	commands["count-sparse"] = func([]string) string {
		n := 0
		check(sparse.Range(func(key int, value []byte) bool {
			require(key%oneIn == 0 && bytes.Equal(value, pattern(uint64(key), size)), "key %d has changed", key)
			n++
			return true
		}))
		return strconv.Itoa(n)
	}
	commands["room-for"] = func(args []string) string { // SIZE: answers how many bytes of such values fit
		const first = 1 << 40
		n := fill(first, number(args[0]))
		for i := range n {
			remove(first + i)
		}
		return strconv.Itoa(n * number(args[0]))
	}
	commands["committed"] = func([]string) string { return strconv.FormatInt(must(seg.Stats()).Committed, 10) }
}
