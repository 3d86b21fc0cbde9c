// Frames sends video frames of 3 MB to workers in Python, which read them as numpy arrays without
// a copy and send back their brightness. It keeps killing the workers, and checks that no frame is lost.
//
//	pip install ./python numpy
//	go run ./examples/frames -frames 2000 -workers 2 -kill 20
package main

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

//go:embed worker.py
var workerSource string

// A frame is its number in eight bytes, and then its rows of RGB pixels.
const (
	headerSize = 8
	height     = 1024
	rowSize    = 1024 * 3
)

// Result reaches Go as this struct, though Python pushes a dict.
type Result struct {
	Frame      int
	Brightness int // the sum of all its bytes
	Attempts   int
}

var (
	frameCount  = flag.Int("frames", 1000, "how many frames to send")
	workerCount = flag.Int("workers", 2, "how many workers to run")
	killCount   = flag.Int("kill", 10, "how many times to kill a worker")
	python      = flag.String("python", "python3", "an interpreter that has casement and numpy")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("frames: ")
	flag.Parse()
	if *frameCount < 1 || *workerCount < 1 || *killCount < 0 || *killCount >= *frameCount {
		log.Fatal("-frames and -workers must be positive, and -kill from 0 to less than -frames")
	}
	seg := must(segment.Anonymous(1 << 30))
	frames := must(queue.Open[[]byte](seg, "frames", queue.WithLimit(4**workerCount)))
	results := must(queue.Open[Result](seg, "results"))
	workers := make([]*worker, *workerCount)
	for i := range workers {
		workers[i] = startWorker(seg)
	}

	begin := time.Now()
	go produce(frames)
	isDone, kills, redelivered := make([]bool, *frameCount), 0, 0
	for done := 0; done < *frameCount; {
		r := must(results.Pop(context.Background()))
		if r.Brightness != brightness(r.Frame) {
			log.Fatalf("frame %d has brightness %d, and not %d", r.Frame, brightness(r.Frame), r.Brightness)
		}
		if isDone[r.Frame] { // its worker was killed between the result and the ack
			continue
		}
		isDone[r.Frame] = true
		done++
		if r.Attempts > 1 {
			redelivered++
		}
		if kills < *killCount && done*(*killCount+1) >= (kills+1)**frameCount {
			victim := kills % len(workers)
			workers[victim].kill()
			workers[victim] = startWorker(seg)
			kills++
		}
	}
	elapsed := time.Since(begin)
	for _, w := range workers {
		<-w.ended
	}
	fmt.Printf("%d frames, none lost in %d kills; %d were done at a later attempt; %.0f a second\n",
		*frameCount, kills, redelivered, float64(*frameCount)/elapsed.Seconds())
}

// produce draws each frame straight into shared memory: a grey row, which moves down, on black.
func produce(frames *queue.Queue[[]byte]) {
	for n := range *frameCount {
		check(queue.PushInPlace(context.Background(), frames, headerSize+height*rowSize, func(frame []byte) error {
			binary.LittleEndian.PutUint64(frame, uint64(n))
			row := frame[headerSize+n%height*rowSize:][:rowSize]
			for i := range row {
				row[i] = grey(n)
			}
			return nil
		}))
	}
	check(frames.CloseSend())
}

func grey(frame int) byte      { return byte(1 + frame%255) }
func brightness(frame int) int { return int(grey(frame)) * rowSize }

type worker struct {
	cmd   *exec.Cmd
	ended chan struct{}
}

func startWorker(seg *segment.Segment) *worker {
	file := must(seg.File())
	defer file.Close()
	w := &worker{exec.Command(*python, "-c", workerSource), make(chan struct{})}
	w.cmd.ExtraFiles = []*os.File{file} // descriptor 3
	w.cmd.Stderr = os.Stderr
	w.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(w.cmd.Start())
	go func() {
		var exit *exec.ExitError
		if errors.As(w.cmd.Wait(), &exit) && exit.Exited() {
			log.Fatalf("a worker has failed (%v): does %s have casement and numpy?", exit, *python)
		}
		close(w.ended)
	}()
	return w
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill() // it fails if the worker has just reached the end of the frames
	<-w.ended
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
