//go:build !sim

package hashmap

import "github.com/casement/casement/internal/object"

// InlineBuckets is how many buckets need no page.
const InlineBuckets = inlineBuckets

// Buckets returns how many buckets a map has, and how many of them are ready.
func Buckets(e object.Entry) (all, areReady int) {
	x := indexOf(e)
	all = 1 << x.root.bits.Load()
	for b := range uint64(all) {
		if found := x.bucket(b); found != nil && found.state.Load() == ready {
			areReady++
		}
	}
	return all, areReady
}

// SetBuckets gives a map 1<<bits buckets, as if it had grown.
func SetBuckets(e object.Entry, bits uint64) { indexOf(e).root.bits.Store(bits) }
