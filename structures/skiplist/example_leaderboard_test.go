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
	Minus  int // the negative of the score, so that the best player has the least key
	Player string
}

type board struct {
	s      *segment.Segment
	scores *hashmap.Map[string, int]
	ranked *skiplist.Map[standing, struct{}]
}

func (b board) add(tx *txn.Tx, player string, points int) error {
	scores, ranked := b.scores.In(tx), b.ranked.In(tx)
	score, _, err := scores.Load(player)
	return errors.Join(err, scores.Store(player, score+points),
		ranked.Delete(standing{-score, player}), ranked.Store(standing{-score - points, player}, struct{}{}))
}

func (b board) top(ctx context.Context, n int) (best []standing, err error) {
	err = txn.Do(ctx, b.s, func(tx *txn.Tx) error {
		return b.ranked.In(tx).Range(collect(&best, n))
	})
	return best, err
}

// around returns up to n neighbours on each side of a player who has a score. Both lists begin with that player.
func (b board) around(ctx context.Context, player string, n int) (above, below []standing, err error) {
	err = txn.Do(ctx, b.s, func(tx *txn.Tx) error {
		score, _, err := b.scores.In(tx).Load(player)
		ranked, from := b.ranked.In(tx), standing{-score, player}
		return errors.Join(err, ranked.ReverseRangeFrom(from, collect(&above, n+1)), ranked.RangeFrom(from, collect(&below, n+1)))
	})
	return above, below, err
}

// collect makes a range put its first n keys in a list.
func collect(list *[]standing, n int) func(standing, struct{}) bool {
	*list = nil // an earlier run of the transaction may have filled it
	return func(s standing, _ struct{}) bool {
		*list = append(*list, s)
		return len(*list) < n
	}
}

// place is one more than the number of higher scores.
func (b board) place(score int) (int, error) {
	higher, err := b.ranked.Rank(standing{Minus: -score})
	return higher + 1, err
}

func (b board) award(ctx context.Context, player string, points int) error {
	return txn.Do(ctx, b.s, func(tx *txn.Tx) error { return b.add(tx, player, points) })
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

	check(b.award(ctx, "Ada", 30))
	check(b.award(ctx, "Ben", 50))
	check(b.award(ctx, "Cy", 10))
	check(b.award(ctx, "Ada", 25))
	best, err := b.top(ctx, 2)
	check(err)
	for _, s := range best {
		fmt.Println(s.Player, -s.Minus)
	}
	above, below, err := b.around(ctx, "Ben", 1)
	check(err)
	place, err := b.place(-above[0].Minus)
	check(err)
	fmt.Println("Ben is number", place, "between", above[1].Player, "and", below[1].Player)
	// Output:
	// Ada 55
	// Ben 50
	// Ben is number 2 between Ada and Cy
}
