package segment_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// Each process opens the segment by name, and whichever comes first creates it.
func Example() {
	name := fmt.Sprint("example-", os.Getpid())
	defer segment.Remove(name) //nolint:errcheck // nothing could be done

	first, err := segment.OpenOrCreate(name, 1<<30)
	check(err)
	answer, err := offptr.Named[int](first, "answer", nil)
	check(err)
	*answer.Deref(first) = 42
	check(first.Close())

	second, err := segment.OpenOrCreate(name, 1<<30)
	check(err)
	defer second.Close()
	answer, err = offptr.Lookup[int](second, "answer")
	check(err)
	fmt.Println(*answer.Deref(second))
	// Output: 42
}

// A segment with no name is passed on as a descriptor. A child that gets it through
// exec.Cmd.ExtraFiles calls FromFile(os.NewFile(3, "segment")).
func ExampleFromFile() {
	parent, err := segment.Anonymous(1 << 20)
	check(err)
	defer parent.Close()
	f, err := parent.File()
	check(err)
	defer f.Close()

	child, err := segment.FromFile(f)
	check(err)
	defer child.Close()
	stats, err := child.Stats()
	check(err)
	fmt.Println(len(stats.Peers), "attachments")
	// Output: 2 attachments
}

func ExampleWithPlacement() {
	s, err := segment.Anonymous(1<<20, segment.WithPlacement(segment.RequireSymmetric))
	check(err)
	defer s.Close()
	fmt.Println(s.Symmetric())

	// Another process would get the same address. In this one, it is taken.
	f, err := s.File()
	check(err)
	defer f.Close()
	_, err = segment.FromFile(f)
	fmt.Println(errors.Is(err, segment.ErrNotSymmetric))
	// Output:
	// true
	// true
}

func ExampleSegment_Stats() {
	s, err := segment.Anonymous(1 << 20)
	check(err)
	defer s.Close()
	jobs, err := queue.Open[string](s, "jobs")
	check(err)
	check(jobs.TryPush("resize"))

	stats, err := s.Stats()
	check(err)
	for _, o := range stats.Objects {
		fmt.Printf("%s %q holds %d\n", o.Kind, o.Name, o.Len)
	}
	// Output: queue "jobs" holds 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
