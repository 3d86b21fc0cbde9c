package skiplist_test

import (
	"fmt"
	"log"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

// An order book's offers are sorted by price, and at one price by time.
func Example() {
	type offer struct {
		Price  float64
		Placed time.Time
	}
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	book, err := skiplist.Open[offer, string](s, "offers")
	check(err)
	defer book.Close()

	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	check(book.Store(offer{10.5, noon}, "Ada"))
	check(book.Store(offer{9.75, noon.Add(time.Minute)}, "Ben"))
	check(book.Store(offer{9.75, noon}, "Cy"))

	best, seller, _, err := book.PopMin() // no other process gets this one
	check(err)
	fmt.Println("bought from", seller, "at", best.Price)
	check(book.ReverseRange(func(o offer, seller string) bool {
		fmt.Println(seller, "asks", o.Price)
		return true
	}))
	// Output:
	// bought from Cy at 9.75
	// Ada asks 10.5
	// Ben asks 9.75
}

// A runner's place is one more than the number of quicker times.
func ExampleMap_Rank() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	finishers, err := skiplist.Open[time.Duration, string](s, "finishers")
	check(err)
	defer finishers.Close()

	check(finishers.Store(31*time.Minute, "Ada"))
	check(finishers.Store(28*time.Minute, "Ben"))
	check(finishers.Store(35*time.Minute, "Cy"))
	quicker, err := finishers.Rank(31 * time.Minute)
	check(err)
	fmt.Println("Ada's place is", quicker+1)
	// Output: Ada's place is 2
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
