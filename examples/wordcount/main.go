// Wordcount counts the words in the files of a directory. Each rank reads some of the files,
// and adds to a map that is spread over all the nodes. The ranks then check that map against a
// serial count, and rank 0 prints the commonest words.
//
//	go run ./examples/wordcount -n 4 docs
//	go build -tags mpi ./examples/wordcount && mpiexec -n 4 ./wordcount -mpi docs
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"unicode"

	"github.com/casement/casement/window"
	"github.com/casement/casement/window/mpi"
)

var (
	ranks  = flag.Int("n", 0, "start this many ranks on this machine; 0 is to be one rank")
	useMPI = flag.Bool("mpi", false, "be one rank of a job that mpiexec has started")
)

const batchSize, shown = 4096, 10

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := start(context.Background()); err != nil {
		log.Fatal("wordcount: ", err)
	}
}

func start(ctx context.Context) error {
	if flag.NArg() != 1 || *useMPI && *ranks != 0 {
		return errors.New("give at most one of -n and -mpi, and then a directory that every rank can read")
	}
	if *ranks != 0 {
		return window.Launch(ctx, *ranks, func(int) *exec.Cmd {
			cmd := exec.Command(os.Args[0], "--", flag.Arg(0))
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd
		})
	}
	join := window.Join
	if *useMPI {
		join = mpi.Join
	}
	g, err := join(ctx)
	if err != nil {
		return err
	}
	return errors.Join(run(ctx, g, flag.Arg(0)), g.Close())
}

func run(ctx context.Context, g *window.Group, dir string) error {
	counts, err := window.OpenShardedMap[string, int64](ctx, g, "counts")
	if err != nil {
		return err
	}
	ones := slices.Repeat([]int64{1}, batchSize)
	err = eachBatch(dir, g.Rank(), g.Size(), func(words []string) error {
		return window.AddBatch(ctx, counts, words, ones[:len(words)])
	})
	if err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}

	// Each rank has a share of the words. Together they have each once.
	totals := make([]int64, 2)
	err = counts.RangeLocal(func(_ string, n int64) bool {
		totals[0], totals[1] = totals[0]+1, totals[1]+n
		return true
	})
	if err := errors.Join(err, window.AllReduce(ctx, g, totals, window.Sum)); err != nil || g.Rank() != 0 {
		return err
	}
	fmt.Printf("%d words, %d of them different, on %d ranks\n", totals[1], totals[0], g.Size())
	return report(ctx, counts, dir, int(totals[0]))
}

// eachBatch shows f the words of every stride-th file, from the first on.
func eachBatch(dir string, first, stride int, f func(words []string) error) error {
	root, number := os.DirFS(dir), -1
	return fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("in %q: %w", dir, err)
		}
		number++
		if !entry.Type().IsRegular() || number%stride != first {
			return nil
		}
		text, err := fs.ReadFile(root, path)
		words := strings.FieldsFunc(strings.ToLower(string(text)), func(r rune) bool { return !unicode.IsLetter(r) })
		for batch := range slices.Chunk(words, batchSize) {
			err = cmp.Or(err, f(batch))
		}
		return err
	})
}

// report checks the map against a serial count, and prints the commonest words.
func report(ctx context.Context, counts *window.ShardedMap[string, int64], dir string, different int) error {
	serial := map[string]int64{}
	err := eachBatch(dir, 0, 1, func(words []string) error {
		for _, word := range words {
			serial[word]++
		}
		return nil
	})
	if err != nil {
		return err
	}
	words := slices.SortedFunc(maps.Keys(serial), func(a, b string) int {
		return cmp.Or(cmp.Compare(serial[b], serial[a]), cmp.Compare(a, b))
	})
	isSame := different == len(words)
	for batch := range slices.Chunk(words, batchSize) {
		got := make([]int64, len(batch))
		if err := counts.LoadBatch(ctx, batch, got, make([]bool, len(batch))); err != nil {
			return err
		}
		isSame = isSame && slices.EqualFunc(batch, got, func(word string, n int64) bool { return serial[word] == n })
	}
	if !isSame {
		return errors.New("the result differs from that of a serial count")
	}
	fmt.Println("the same as a serial count")
	for _, word := range words[:min(shown, len(words))] {
		fmt.Println(serial[word], word)
	}
	return nil
}
