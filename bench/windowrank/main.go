// Command windowrank is Casement's side of the window rows, as peers/mpi.c is Open MPI's. It is a program of its own
// because the rows across nodes need cgo.
//
//	windowrank launch|mpi WORKLOAD SECONDS
//
// Of two ranks, rank 0 works on rank 1's part and prints a figure.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/window"
	"github.com/casement/casement/window/mpi"
)

const mebibyte = 1 << 20

var ctx = context.Background()

// check and expect are small enough to be inlined, as the peer's are.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect(got, want int64) {
	if got != want {
		panic("wrong result")
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: windowrank launch|mpi WORKLOAD SECONDS")
	}
	var g *window.Group
	switch os.Args[1] {
	case "launch":
		check(window.Launch(ctx, 2, func(int) *exec.Cmd {
			cmd := exec.Command(os.Args[0], "rank", os.Args[2], os.Args[3])
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd
		}))
		return
	case "rank":
		g = must(window.Join(ctx))
		pin(g.Rank())
	default:
		g = must(mpi.Join(ctx))
		expect(int64(g.Node().Size()), 1)
	}
	limit := time.Duration(must(strconv.ParseFloat(os.Args[3], 64)) * float64(time.Second))
	w := must(window.Allocate(ctx, g, mebibyte))
	switch workload := os.Args[2]; {
	case workload == "barrier":
		together(g, limit, func(n int64) {
			for range n {
				check(g.Barrier(ctx))
			}
		})
	case workload == "reduce1":
		together(g, limit, reductions(g, 1))
	case workload == "reduce100k":
		together(g, limit, reductions(g, 100_000))
	case workload == "add-batch" && g.Rank() == 0:
		fmt.Println(timed(limit, addBatches(g, func() int64 { return rand.Int64N(distinctKeys) })) / batchKeys)
	case workload == "add-words" && g.Rank() == 0:
		fmt.Println(timed(limit, addBatches(g, likeWords())) / batchKeys)
	case workload == "idle":
		idle(g, w, limit)
	case g.Rank() == 0:
		fmt.Println(timed(limit, operation(g, w, workload)))
	}
	check(g.Barrier(ctx))
	check(g.Close())
}

// pin binds this goroutine to a core, as mpiexec does the peer.
func pin(rank int) {
	var allowed, one unix.CPUSet
	check(unix.SchedGetaffinity(0, &allowed))
	for cpu, skip := 0, rank%allowed.Count(); one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			skip--
			if skip < 0 {
				one.Set(cpu)
			}
		}
	}
	runtime.LockOSThread()
	check(unix.SchedSetaffinity(0, &one))
}

// timed returns the nanoseconds an operation. It doubles the batch, which warms up, until one takes half of limit.
func timed(limit time.Duration, batch func(n int64)) float64 {
	for n := int64(16); ; n *= 2 {
		begin := time.Now()
		batch(n)
		if time.Since(begin) >= limit/2 {
			return float64(time.Since(begin)) / float64(n)
		}
	}
}

// put is kept out of its closures, in whose inlined copies the compiler would inline no call.
//
//go:noinline
func put(w *window.Window, words []int64, src []byte, n int64) {
	for i := range n {
		words[0] = i
		check(w.Put(ctx, 1, 0, src))
		check(w.Flush(ctx, 1))
	}
	expect(must(w.FetchAdd(ctx, 1, 0, 0)), n-1)
}

func operation(g *window.Group, w *window.Window, workload string) func(n int64) {
	words := make([]int64, mebibyte/8)
	large := must(window.Bytes(words))
	switch workload {
	case "put8":
		return func(n int64) { put(w, words, large[:8], n) }
	case "put1m":
		for i := range words {
			words[i] = 1
		}
		return func(n int64) { put(w, words, large, n) }
	case "get8":
		return func(n int64) {
			must(w.Swap(ctx, 1, 0, n))
			for range n {
				words[0] = 0
				check(w.Get(ctx, 1, 0, large[:8]))
				expect(words[0], n)
			}
		}
	case "fetch-add":
		return func(n int64) {
			must(w.Swap(ctx, 1, 0, 0))
			for i := range n {
				expect(must(w.FetchAdd(ctx, 1, 0, 1)), i)
			}
		}
	case "cas":
		return func(n int64) {
			must(w.Swap(ctx, 1, 0, 0))
			for i := range n {
				expect(must(w.CompareAndSwap(ctx, 1, 0, i, i+1)), i)
			}
		}
	case "push":
		q, pushed := must(window.OpenQueue[int64](ctx, g, 1, "numbers")), int64(0)
		return func(n int64) {
			for i := range n {
				check(q.Push(ctx, i))
			}
			pushed += n
			expect(int64(must(q.Len())), pushed)
		}
	}
	log.Fatalf("there is no workload %q", workload)
	return nil
}

func reductions(g *window.Group, count int) func(n int64) {
	values := make([]float64, count)
	return func(n int64) {
		for i := range n {
			values[0], values[count-1] = float64(i), float64(i)
			check(window.AllReduce(ctx, g, values, window.Sum))
			expect(int64(values[0]+values[count-1]), 4*i)
		}
	}
}

const batchKeys, distinctKeys = 1000, 1 << 16

// likeWords returns keys whose frequencies follow Zipf's law. They are drawn beforehand, since that is slow.
func likeWords() (next func() int64) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, distinctKeys-1)
	var text [1 << 18]int32
	for i := range text {
		text[i] = int32(zipf.Uint64())
	}
	read := 0
	return func() int64 {
		read++
		return int64(text[read%len(text)])
	}
}

// addBatches adds to the keys that next draws, half of which lie on the other node.
func addBatches(g *window.Group, next func() int64) func(n int64) {
	m, added := must(window.OpenShardedMap[int64, int64](ctx, g, "counts")), int64(0)
	keys, ones := make([]int64, batchKeys), slices.Repeat([]int64{1}, batchKeys)
	return func(n int64) {
		for range n {
			for i := 1; i < len(keys); i++ {
				keys[i] = 1 + next()
			}
			check(window.AddBatch(ctx, m, keys, ones))
		}
		added += n
		var count [1]int64
		check(m.LoadBatch(ctx, keys[:1], count[:], make([]bool, 1)))
		expect(count[0], added)
	}
}

// together times collective calls, of which rank 0 chooses the number.
func together(g *window.Group, limit time.Duration, calls func(n int64)) {
	count := []int64{0}
	batch := func(n int64) (more bool) {
		count[0] = n
		check(g.Broadcast(ctx, 0, must(window.Bytes(count))))
		calls(count[0])
		return count[0] > 0
	}
	if g.Rank() == 0 {
		fmt.Println(timed(limit, func(n int64) { batch(n) }))
	}
	for more := true; more; {
		more = batch(0)
	}
}

// idle prints the percentage of a core that rank 1, an agent, uses while nobody calls it.
func idle(g *window.Group, w *window.Window, limit time.Duration) {
	const quietTime = 100 * time.Millisecond
	used := func() time.Duration {
		var t unix.Timespec
		check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t))
		return time.Duration(t.Nano())
	}
	if g.Rank() == 0 {
		time.Sleep(2*quietTime + limit)
		expect(must(w.FetchAdd(ctx, 1, 0, 1)), 0) // it still answers
		return
	}
	time.Sleep(quietTime)
	begin, before := time.Now(), used()
	time.Sleep(limit)
	fmt.Println(100 * float64(used()-before) / float64(time.Since(begin)))
}
