package list_test

import (
	"fmt"
	"log"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
)

func Example() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	floors, err := list.Open[int, string](s, "floors")
	check(err)
	defer floors.Close()

	check(floors.Store(2, "offices"))
	check(floors.Store(-1, "garage"))
	check(floors.Store(0, "lobby"))
	check(floors.RangeFrom(0, func(floor int, use string) bool {
		fmt.Println(floor, use)
		return true
	}))
	// Output:
	// 0 lobby
	// 2 offices
}

// Update takes one item from the stock, and drops the entry with the last.
func ExampleList_Update() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	stock, err := list.Open[string, int](s, "stock")
	check(err)
	defer stock.Close()
	check(stock.Store("pears", 2))

	for range 2 {
		_, err := stock.Update("pears", func(n int, _ bool) (int, list.Op) {
			if n <= 1 {
				return 0, list.Delete
			}
			return n - 1, list.Set
		})
		check(err)
		fmt.Println(stock.Load("pears"))
	}
	// Output:
	// 1 true <nil>
	// 0 false <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
