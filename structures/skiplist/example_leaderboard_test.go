package skiplist_test

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
)

// standing is a player's score after some number of changes. Standings sort by score.
type standing struct {
	Score   int
	Player  string
	Changes int
}

// board keeps each player's current standing in a hash map. The skip list has every current
// standing, and perhaps others, which readers pass over.
type board struct {
	current *hashmap.Map[string, standing]
	ranked  *skiplist.Map[standing, struct{}]
}

func openBoard(s *segment.Segment) (board, error) {
	current, currentErr := hashmap.Open[string, standing](s, "current")
	ranked, rankedErr := skiplist.Open[standing, struct{}](s, "ranked")
	return board{current, ranked}, errors.Join(currentErr, rankedErr)
}

func (b board) add(player string, points int) error {
	for {
		old, _, err := b.current.Load(player)
		if err != nil {
			return err
		}
		next := standing{old.Score + points, player, old.Changes + 1}
		if err := b.ranked.Store(next, struct{}{}); err != nil { // step 1
			return err
		}
		won := false
		_, err = b.current.Update(player, func(now standing, _ bool) (standing, hashmap.Op) { // step 2
			won = now == old
			if !won {
				return now, hashmap.Keep
			}
			return next, hashmap.Set
		})
		if err != nil {
			return err
		}
		if won {
			return b.ranked.Delete(old) // step 3
		}
		if _, err := b.verify(next); err != nil { // another writer came first
			return err
		}
	}
}

// verify reports whether a standing is current, and deletes it if it never can be again.
// One with more changes than the current one stays: its writer may be about to take step 2.
func (b board) verify(s standing) (isCurrent bool, err error) {
	now, _, err := b.current.Load(s.Player)
	if err == nil && s != now && s.Changes <= now.Changes {
		err = b.ranked.Delete(s)
	}
	return s == now, err
}

func (b board) top(n int) (best []standing, err error) {
	seen := map[string]bool{} // a player whose score falls meanwhile could come twice
	rangeErr := b.ranked.ReverseRange(func(s standing, _ struct{}) bool {
		var isCurrent bool
		isCurrent, err = b.verify(s)
		if isCurrent && !seen[s.Player] {
			best, seen[s.Player] = append(best, s), true
		}
		return err == nil && len(best) < n
	})
	return best, cmp.Or(rangeErr, err)
}

// Changing a score takes three atomic steps. Any number of processes may take them at once,
// and be killed between any two.
func Example_leaderboard() {
	s, err := segment.Anonymous(1 << 20)
	check(err)
	defer s.Close()
	b, err := openBoard(s)
	check(err)

	check(b.add("Ada", 30))
	check(b.add("Ben", 50))
	check(b.add("Cy", 10))
	check(b.add("Ada", 25))
	best, err := b.top(2)
	check(err)
	for _, s := range best {
		fmt.Println(s.Player, s.Score)
	}
	// Output:
	// Ada 55
	// Ben 50
}
