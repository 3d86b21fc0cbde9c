package skiplist_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/txn"
)

type standing struct {
	Score  int // first, so that standings sort by it
	Player string
}

type board struct {
	s      *segment.Segment
	scores *hashmap.Map[string, int]
	ranked *skiplist.Map[standing, struct{}]
}

func (b board) add(ctx context.Context, player string, points int) error {
	return txn.Do(ctx, b.s, func(tx *txn.Tx) error {
		scores, ranked := b.scores.In(tx), b.ranked.In(tx)
		score, _, err := scores.Load(player)
		return errors.Join(err, scores.Store(player, score+points),
			ranked.Delete(standing{score, player}), ranked.Store(standing{score + points, player}, struct{}{}))
	})
}

func (b board) top(ctx context.Context, n int) (best []standing, err error) {
	err = txn.Do(ctx, b.s, func(tx *txn.Tx) error {
		best = nil // an earlier run may have filled it
		return b.ranked.In(tx).ReverseRange(func(s standing, _ struct{}) bool {
			best = append(best, s)
			return len(best) < n
		})
	})
	return best, err
}

func openBoard(s *segment.Segment) (board, error) {
	scores, scoresErr := hashmap.Open[string, int](s, "scores")
	ranked, rankedErr := skiplist.Open[standing, struct{}](s, "ranked")
	return board{s, scores, ranked}, errors.Join(scoresErr, rankedErr)
}

// A score is part of a key, so a transaction changes it: by deleting one key and storing another.
func Example_leaderboard() {
	ctx := context.Background()
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	b, err := openBoard(s)
	check(err)

	check(b.add(ctx, "Ada", 30))
	check(b.add(ctx, "Ben", 50))
	check(b.add(ctx, "Cy", 10))
	check(b.add(ctx, "Ada", 25))
	best, err := b.top(ctx, 2)
	check(err)
	for _, s := range best {
		fmt.Println(s.Player, s.Score)
	}
	// Output:
	// Ada 55
	// Ben 50
}
