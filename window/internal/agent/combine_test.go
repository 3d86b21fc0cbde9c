package agent

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window/internal/message"
)

// combined runs a batch through c, and returns each key's sum in the request, and the number of entries.
func combined(c *Combiner, keys []string, deltas []int64, hash func(string) uint64) (sums map[string]int64, entries int) {
	var b Batch
	b.Reset(nil, AddInt)
	for i, key := range keys {
		env.Check(c.Add(&b, i, hash(key), []byte(key), binary.NativeEndian.AppendUint64(nil, uint64(deltas[i]))))
	}
	sums = map[string]int64{}
	r := message.Read(b.request)
	for r.Int(); r.More(); entries++ {
		sums[r.Text()] += int64(binary.NativeEndian.Uint64(r.Bytes()))
	}
	return sums, entries
}

func TestRepeatsOfAKeyAreSentOnce(t *testing.T) {
	sums, entries := combined(new(Combiner), []string{"a", "b", "a", "a"}, []int64{1, 2, 4, -8}, func(key string) uint64 { return uint64(key[0]) << 56 })
	env.Equal(t, "entries", entries, 2)
	env.Equal(t, "sums", [2]int64{sums["a"], sums["b"]}, [2]int64{-3, 2})
}

func TestCombinerKeepsSumsDespiteCollisionsAndEarlierBatches(t *testing.T) {
	c, random := new(Combiner), rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var keys []string
		var deltas []int64
		want := map[string]int64{}
		for range random.IntN(30) {
			key, delta := strconv.Itoa(random.IntN(20)), int64(random.Uint64())
			keys, deltas = append(keys, key), append(deltas, delta)
			want[key] += delta
		}
		got, _ := combined(c, keys, deltas, func(key string) uint64 { return uint64(len(key)) << 62 })
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
