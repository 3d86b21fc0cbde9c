package codec_test

import (
	"context"
	"fmt"
	"log"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// Two versions of a job share a queue, as the old and the new program do during an upgrade.
func Example() {
	type oldJob struct{ Path string }
	type newJob struct {
		Path     string
		Priority int `json:",omitzero"`
	}
	ctx := context.Background()
	s, err := segment.Anonymous(1 << 20)
	check(err)
	defer s.Close()
	older, err := queue.Open[oldJob](s, "jobs", queue.WithCodec(codec.JSON))
	check(err)
	newer, err := queue.Open[newJob](s, "jobs", queue.WithCodec(codec.JSON))
	check(err)

	check(older.Push(ctx, oldJob{"cat.png"}))
	check(newer.Push(ctx, newJob{"dog.png", 2}))

	first, err := newer.Pop(ctx)
	check(err)
	second, err := older.Pop(ctx)
	check(err)
	fmt.Printf("%+v\n%+v\n", first, second)
	// Output:
	// {Path:cat.png Priority:0}
	// {Path:dog.png}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
