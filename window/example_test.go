package window_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"

	"github.com/casement/casement/window"
)

// Every rank adds to a counter in rank 0's part. Started by Launch, the same code
// runs on any number of ranks.
func Example() {
	ctx := context.Background()
	g, err := window.Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	w, err := window.Allocate(ctx, g, 8)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := w.FetchAdd(ctx, 0, 0, 42); err != nil {
		log.Fatal(err)
	}
	if err := w.Fence(ctx); err != nil {
		log.Fatal(err)
	}
	if g.Rank() == 0 {
		fmt.Println(window.View[int64](w.Local()))
	}
	// Output: [42] <nil>
}

func ExampleLaunch() {
	err := window.Launch(context.Background(), 2, func(rank int) *exec.Cmd {
		return exec.Command("sh", "-c", fmt.Sprint("exit ", 3*rank))
	})
	if failed, ok := errors.AsType[*window.LaunchError](err); ok {
		fmt.Println(failed.Failures[0].Rank, failed.Failures[0].Err)
	}
	// Output: 1 exit status 3
}

func ExampleWindow_GetStrided() {
	ctx := context.Background()
	g, err := window.Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	w, err := window.Create(ctx, g, []byte("abcd"+"efgh"+"ijkl"))
	if err != nil {
		log.Fatal(err)
	}
	columns := make([]byte, 6) // the middle two of three rows
	err = w.GetStrided(ctx, 0, 1, columns, 2, window.Stride{Count: 3, Local: 2, Remote: 4})
	fmt.Println(string(columns), err)
	// Output: bcfgjk <nil>
}

func ExampleOpenQueue() {
	ctx := context.Background()
	g, err := window.Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	jobs, err := window.OpenQueue[string](ctx, g, 0, "jobs") // on whichever node rank 0 is
	if err != nil {
		log.Fatal(err)
	}
	if err := jobs.Push(ctx, "resize"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(jobs.Pop(ctx))
	// Output: resize <nil>
}
