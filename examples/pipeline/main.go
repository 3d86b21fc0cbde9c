// Pipeline passes orders through three processes, which it keeps killing. Each process takes a message, adds
// to a total and passes the message on in one transaction. So the totals come out exact.
//
//	go run ./examples/pipeline -orders 100000 -kills 100
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"github.com/casement/casement/segment"
)

const stageVariable = "PIPELINE_STAGE"

func main() {
	log.SetFlags(0)
	log.SetPrefix("pipeline: ")
	if number := os.Getenv(stageVariable); number != "" {
		runStage(must(segment.FromFile(os.NewFile(3, "segment"))), must(strconv.Atoi(number)))
		return
	}
	orders := flag.Int("orders", 100_000, "how many orders to push")
	kills := flag.Int("kills", 100, "how many times to kill a stage")
	flag.Parse()
	if *orders < 1 || *kills < 0 || flag.NArg() > 0 {
		log.Fatal("want at least one order, no negative number of kills, and no other argument")
	}
	seg := must(segment.Anonymous(1 << 26))
	expected := feed(seg, *orders, *kills)
	if !report(seg, expected, *kills) {
		log.Fatal("the totals are wrong")
	}
}

// feed pushes the orders, kills the stages in turn meanwhile, and waits for them. It returns what the totals must be.
func feed(seg *segment.Segment, orders, kills int) (expected map[string]int) {
	var running [len(stages)]*exec.Cmd
	for number := range running {
		running[number] = startStage(seg, number)
	}
	input, killed := openQueue(seg, 0), 0
	expected = map[string]int{}
	for i := range orders {
		o := order{Customer: customers[rand.N(len(customers))], Product: products[rand.N(len(products))], Count: 1 + rand.N(9), Price: 1 + rand.N(99)}
		check(input.Push(context.Background(), o)) // the queues' limits keep every stage busy
		for _, stage := range stages {
			total, amount := stage.count(o)
			expected[total] += amount
		}
		for ; killed < (i+1)*kills/orders; killed++ {
			number := killed % len(stages)
			check(running[number].Process.Kill())
			_ = running[number].Wait()
			running[number] = startStage(seg, number)
		}
	}
	check(input.CloseSend())
	for _, stage := range running {
		check(stage.Wait())
	}
	return expected
}

func startStage(seg *segment.Segment, number int) *exec.Cmd {
	file := must(seg.File())
	defer file.Close()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), fmt.Sprint(stageVariable, "=", number))
	cmd.ExtraFiles, cmd.Stderr = []*os.File{file}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // it dies with us
	check(cmd.Start())
	return cmd
}

// report prints each total beside what it must be.
func report(seg *segment.Segment, expected map[string]int, kills int) (isExact bool) {
	totals := openTotals(seg)
	load := func(name string) int {
		total, _, err := totals.Load(name)
		check(err)
		return total
	}
	isExact = true
	fmt.Printf("%-16s %10s %10s\n", "total", "expected", "found")
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		found := load(name)
		fmt.Printf("%-16s %10d %10d\n", name, expected[name], found)
		isExact = isExact && found == expected[name]
	}
	fmt.Printf("%d kills interrupted %d deliveries. Exact: %t\n", kills, load(interrupted), isExact)
	return isExact
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
