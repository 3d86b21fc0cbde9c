// Fanout publishes a feed of numbers to two processes: a slow reader, which is told what it
// misses, and a reader that keeps being killed, and goes on from where it was.
//
//	go run ./examples/fanout | less
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
)

const (
	roleVariable = "FANOUT_ROLE"
	rounds       = 20
	perRound     = 500
	retained     = 2 * perRound // messages, of 8 bytes
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("fanout: ")
	if name := os.Getenv(roleVariable); name != "" {
		read(name)
	} else {
		publish()
	}
}

func publish() {
	seg := must(segment.Anonymous(1 << 24))
	feed := must(topic.Open[int](seg, "feed", topic.WithRetention(8*retained)))
	check(must(feed.Resume("slow", topic.Upcoming)).Close()) // so that it counts from the first message
	slow := startReader(seg, "slow")
	for round := range rounds {
		restarted := startReader(seg, "restarted")
		for i := range perRound {
			check(feed.Publish(round*perRound + i)) // it waits for no reader
		}
		for lag(seg, "restarted") > perRound/2 { // so that it is killed with work to do, but not far behind
			time.Sleep(100 * time.Microsecond)
		}
		check(restarted.Process.Kill())
		_ = restarted.Wait()
	}
	check(feed.CloseSend())
	check(startReader(seg, "restarted").Wait())
	check(slow.Wait())
}

func read(name string) {
	seg := must(segment.FromFile(os.NewFile(3, "segment")))
	feed := must(topic.Lookup[int](seg, "feed"))
	sub := must(feed.Resume(name, topic.Oldest))
	for {
		n, missed, err := sub.Next(context.Background()) // this marks the last message done
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
		if missed > 0 {
			fmt.Println(name, "missed", missed)
		}
		fmt.Println(name, "got", n)
		if name == "slow" && n < rounds*perRound-retained {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// lag returns how many messages a named reader has yet to do, as casement stat shows it.
func lag(seg *segment.Segment, name string) int64 {
	for _, s := range must(seg.QuickStats()).Subscribers {
		if s.Name == name {
			return s.Lag
		}
	}
	return rounds * perRound // it has not come yet
}

func startReader(seg *segment.Segment, name string) *exec.Cmd {
	file := must(seg.File())
	defer file.Close()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), roleVariable+"="+name)
	cmd.ExtraFiles = []*os.File{file} // descriptor 3
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	return cmd
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
