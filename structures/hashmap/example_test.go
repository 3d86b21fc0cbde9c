package hashmap_test

import (
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// Of the processes that claim a tile, the first gets it.
func Example() {
	type tile struct{ X, Y int }
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	owners, err := hashmap.Open[tile, string](s, "owners")
	check(err)
	defer owners.Close()

	for _, worker := range []string{"first", "second"} {
		owner, taken, err := owners.LoadOrStore(tile{3, 4}, worker)
		check(err)
		fmt.Println(owner, taken)
	}
	// Output:
	// first false
	// first true
}

func ExampleMap_Update() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	counts, err := hashmap.Open[string, int](s, "words")
	check(err)
	defer counts.Close()

	for word := range strings.FieldsSeq("to be or not to be") {
		_, err := counts.Update(word, func(n int, _ bool) (int, hashmap.Op) { return n + 1, hashmap.Set })
		check(err)
	}
	fmt.Println(counts.Load("be"))
	// Output: 2 true <nil>
}

// A table is replaced in one step, and a reader keeps the one that it began with.
func ExampleStoreInPlace() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	tables, err := hashmap.Open[string, []byte](s, "tables")
	check(err)
	defer tables.Close()

	publish := func(text string) error {
		return hashmap.StoreInPlace(tables, "routes", len(text), func(b []byte) error {
			_, err := io.ReadFull(strings.NewReader(text), b)
			return err
		})
	}
	check(publish("the first table"))
	for range 2 {
		_, err = hashmap.LoadInPlace(tables, "routes", func(b []byte) error {
			check(publish("the second table"))
			fmt.Printf("%s\n", b)
			return nil
		})
		check(err)
	}
	// Output:
	// the first table
	// the second table
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
