// Stack kills processes while they push and pop on a shared stack, then shows that no memory was lost.
//
//	go run ./examples/stack
//
// The stack itself is in the folder treiber.
package main

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/casement/casement/examples/stack/treiber"
	"github.com/casement/casement/segment"
)

const (
	childVariable = "STACK_CHILD"
	kills         = 20
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("stack: ")
	run := parent
	if os.Getenv(childVariable) != "" {
		run = child
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func parent() error {
	seg, err := segment.Anonymous(1 << 24)
	if err != nil {
		return err
	}
	defer seg.Close()
	stack, err := treiber.Open[int](seg, "numbers")
	if err != nil {
		return err
	}
	if err := errors.Join(stack.Push(1), stack.Push(2), stack.Push(3)); err != nil {
		return err
	}
	fmt.Println("pushed 1 2 3")

	for range kills {
		if err := startAndKill(seg); err != nil {
			return err
		}
	}
	fmt.Printf("killed %d processes that were pushing and popping zeros\n", kills)
	if err := errors.Join(seg.Recover(), seg.Check()); err != nil {
		return err
	}
	fmt.Println("every block is accounted for")

	fmt.Print("popped")
	for {
		v, ok, err := stack.Pop()
		if !ok {
			fmt.Println()
			return err
		}
		fmt.Print(" ", v)
	}
}

func startAndKill(seg *segment.Segment) error {
	file, err := seg.File()
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.ExtraFiles = []*os.File{file} // descriptor 3
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, _ = out.Read(make([]byte, 1)) // it has begun, or failed, which Wait will show
	time.Sleep(rand.N(2 * time.Millisecond))
	_ = cmd.Process.Kill()
	err = cmd.Wait()
	if cmd.ProcessState.ExitCode() != -1 {
		return fmt.Errorf("a child ended by itself: %w", err)
	}
	return nil
}

func child() error {
	seg, err := segment.FromFile(os.NewFile(3, "segment"))
	if err != nil {
		return err
	}
	stack, err := treiber.Open[int](seg, "numbers")
	if err != nil {
		return err
	}
	fmt.Println()
	for {
		if err := stack.Push(0); err != nil {
			return err
		}
		if _, _, err := stack.Pop(); err != nil {
			return err
		}
	}
}
