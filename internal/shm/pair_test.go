//go:build !sim

package shm_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/casement/casement/internal/shm"
)

func TestEachPairIsSetOnceAndWhole(t *testing.T) {
	words := make([]shm.Counter, 1<<16)
	if !words[0].StartsPair() {
		t.Skip("this processor cannot change two words in one step")
	}
	if words[1].StartsPair() {
		t.Error("a misaligned word starts a pair")
	}
	words[3].Store(1) // a pair is set only if both of its words are zero
	var wins atomic.Int64
	var setters sync.WaitGroup
	for _, id := range []uint64{1, 2} {
		setters.Go(func() {
			for i := 0; i < len(words); i += 2 {
				if words[i].SetPair(id, ^id) {
					wins.Add(1)
				}
				if first, second := words[i].Load(), words[i+1].Load(); second != ^first && i != 2 {
					t.Errorf("the pair at %d is %#x, %#x", i, first, second)
					return
				}
			}
		})
	}
	setters.Wait()
	if got, want := int(wins.Load()), len(words)/2-1; got != want {
		t.Errorf("%d pairs were set, want %d", got, want)
	}
}
