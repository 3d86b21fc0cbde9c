package offptr_test

import (
	"fmt"
	"log"
	"sync/atomic"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// A linked list that any process can follow, wherever it maps the segment.
func Example() {
	type item struct {
		Value int
		Next  offptr.Ptr[item]
	}
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()

	root, err := offptr.Named[offptr.Ptr[item]](s, "head", nil)
	check(err)
	head := root.Deref(s)
	for value := range 3 {
		p, err := offptr.New[item](s)
		check(err)
		*p.Deref(s) = item{value, *head}
		*head = p
	}
	for p := *head; !p.IsNil(); p = p.Deref(s).Next {
		fmt.Println(p.Deref(s).Value)
	}
	// Output:
	// 2
	// 1
	// 0
}

func ExampleNamed() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()

	for range 2 { // the second time, it is found
		tickets, err := offptr.Named(s, "tickets", func(next *atomic.Int64) error {
			next.Store(100)
			return nil
		})
		check(err)
		fmt.Println(tickets.Deref(s).Add(1))
	}
	// Output:
	// 101
	// 102
}

func ExampleMakeSlice() {
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()

	samples, err := offptr.MakeSlice[float64](s, 4)
	check(err)
	copy(samples.Deref(s), []float64{1.5, 2.5})
	fmt.Println(samples.Deref(s))
	check(offptr.FreeSlice(s, samples))
	// Output: [1.5 2.5 0 0]
}

// Settings that are replaced whole, while other processes may be reading them.
func ExampleDomain() {
	type settings struct{ Width, Height int }
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()

	d, err := offptr.OpenDomain(s, "settings", func(g *offptr.Guard[settings], p offptr.Ptr[settings]) bool {
		return g.Root(0).Load() == p
	})
	check(err)
	defer d.Close()

	for _, next := range []settings{{640, 480}, {800, 600}} {
		check(d.Do(func(g *offptr.Guard[settings]) error {
			fresh, err := g.New()
			if err != nil {
				return err
			}
			*g.Deref(fresh) = next
			for root := g.Root(0); ; {
				old, _ := g.Protect(0, root)
				if old.IsNil() && g.Link(root, old, fresh) || !old.IsNil() && g.Unlink(root, old, fresh) {
					return nil
				}
			}
		}))
	}
	check(d.Do(func(g *offptr.Guard[settings]) error {
		current, _ := g.Protect(0, g.Root(0))
		fmt.Println(*g.Deref(current))
		return nil
	}))
	// Output: {800 600}
}

// A node's tail holds what has no fixed size.
func ExampleGuard_NewWithTail() {
	type note struct{ Len int }
	s, err := segment.InMemory(1 << 20)
	check(err)
	defer s.Close()
	notes, err := offptr.OpenDomain(s, "note", func(g *offptr.Guard[note], p offptr.Ptr[note]) bool { return g.Root(0).Load() == p })
	check(err)
	defer notes.Close()

	const text = "of any length"
	check(notes.Do(func(g *offptr.Guard[note]) error {
		p, err := g.NewWithTail(len(text))
		if err != nil {
			return err
		}
		g.Deref(p).Len = copy(g.Tail(p), text)
		g.Link(g.Root(0), offptr.Ptr[note]{}, p)
		return nil
	}))
	check(notes.Do(func(g *offptr.Guard[note]) error {
		p, _ := g.Protect(0, g.Root(0))
		fmt.Printf("%s\n", g.Tail(p)[:g.Deref(p).Len])
		return nil
	}))
	// Output: of any length
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
