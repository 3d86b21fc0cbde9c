//go:build capi

package main_test

// Workers in C and in Python, from testdata, beside workers in Go. The tests of Python need
// python3 to have the package.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
)

// A job is its producer's number, its own, and a body that follows from that.
func makeJob(producer, number uint64) []byte {
	header := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, producer), number)
	size := [...]int{0, 100, 5000, 200000}[number%4]
	return append(header, bytes.Repeat([]byte{byte(number % 251)}, size)...)
}

// receipt says that a job has been consumed whole.
type receipt struct {
	Producer, Number uint64
	By               string
}

type objects struct {
	jobs   *queue.Queue[[]byte]
	done   *queue.Queue[receipt]
	pushed *hashmap.Map[string, uint64] // by producer: how many of its pushes have returned
}

func openObjects(s *segment.Segment) objects {
	return objects{
		env.Must(queue.Open[[]byte](s, "jobs", queue.WithLimit(64))),
		env.Must(queue.Open[receipt](s, "done")),
		env.Must(hashmap.Open[string, uint64](s, "pushed")),
	}
}

var goWorker = env.NewRole("worker", func(args []string) {
	o := openObjects(testseg.Inherited(0))
	env.Say("ready")
	if args[0] == "produce" {
		o.produce(args[1])
	}
	o.consume()
})

func (o objects) produce(name string) {
	for number := uint64(0); ; number++ {
		env.Check(o.jobs.Push(context.Background(), makeJob(uint64(env.Must(strconv.Atoi(name))), number)))
		env.Check(o.pushed.Store(name, number+1))
	}
}

func (o objects) consume() {
	for {
		d, err := o.jobs.Receive(context.Background())
		if errors.Is(err, io.EOF) {
			return
		}
		env.Check(err)
		r := receipt{binary.LittleEndian.Uint64(d.Value()), binary.LittleEndian.Uint64(d.Value()[8:]), "Go"}
		env.Require(bytes.Equal(d.Value(), makeJob(r.Producer, r.Number)), "the job %v is torn", r)
		env.Check(o.done.Push(context.Background(), r))
		env.Check(d.Ack())
	}
}

// start starts a worker, and waits until it has opened its objects.
func start(t *testing.T, s *segment.Segment, language, role string, id int) *env.Child {
	var c *env.Child
	switch language {
	case "Go":
		return goWorker.Start(t, s, role, strconv.Itoa(id)).Expect("ready")
	case "C":
		c = env.Program(t, cWorker(), role, strconv.Itoa(id))
	default:
		c = env.Program(t, "python3", "-W", "ignore::DeprecationWarning", "testdata/worker.py", role, strconv.Itoa(id))
	}
	c.Cmd.ExtraFiles = []*os.File{env.Must(s.File())}
	return c.Start().Expect("ready")
}

func inEachLanguage(t *testing.T, test func(t *testing.T, language string)) {
	for _, language := range []string{"C", "Python"} {
		t.Run(language, func(t *testing.T) { test(t, language) })
	}
}

func TestKillsLoseNothing(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		const kills = 60
		s := testseg.New(t, 1<<28)
		o, random := openObjects(s), rand.New(rand.NewPCG(1, 2))
		crew := []struct {
			language, role string
			*env.Child
		}{{language, "produce", nil}, {"Go", "produce", nil}, {language, "consume", nil}, {"Go", "consume", nil}}
		for id := range len(crew) + kills {
			w := &crew[id%len(crew)]
			if w.Child != nil {
				time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
				w.Kill()
			}
			w.Child = start(t, s, w.language, w.role, id)
		}
		crew[0].Kill()
		crew[1].Kill()
		env.OK(t, o.jobs.CloseSend())
		crew[2].Wait()
		crew[3].Wait()

		consumed, repeats, by := o.tally(t)
		ofLanguage := uint64(0)
		for id := range len(crew) + kills {
			pushed, _, err := o.pushed.Load(strconv.Itoa(id))
			env.OK(t, err)
			numbers := consumed[uint64(id)]
			for number := range max(pushed, uint64(len(numbers))) {
				if !numbers[number] {
					t.Fatalf("job %d of producer %d is lost, of %d", number, id, pushed)
				}
			}
			if id%len(crew) == 0 {
				ofLanguage += pushed
			}
		}
		if repeats > kills/2 || ofLanguage == 0 || by[language] == 0 || by["Go"] == 0 {
			t.Errorf("%d repeats after %d kills of consumers; %s pushed %d; consumed: %v", repeats, kills/2, language, ofLanguage, by)
		}
		testseg.Rest(t, s)
	})
}

// tally returns the numbers that were consumed of each producer, and how many jobs each language did.
func (o objects) tally(t *testing.T) (consumed map[uint64]map[uint64]bool, repeats int, by map[string]int) {
	consumed, by = map[uint64]map[uint64]bool{}, map[string]int{}
	for {
		r, err := o.done.TryPop()
		if err != nil {
			env.Is(t, err, queue.ErrEmpty)
			return consumed, repeats, by
		}
		if consumed[r.Producer] == nil {
			consumed[r.Producer] = map[uint64]bool{}
		}
		if consumed[r.Producer][r.Number] {
			repeats++
		}
		consumed[r.Producer][r.Number] = true
		by[r.By]++
	}
}

func TestForkedChildKeepsNoDeadParentAlive(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		s := testseg.New(t, 1<<24)
		jobs := openObjects(s).jobs
		env.OK(t, jobs.TryPush(makeJob(0, 2)))
		parent := start(t, s, language, "hold_and_fork", 0)
		env.Is(t, env.Err(jobs.TryReceive()), queue.ErrEmpty)
		parent.Zombify()
		d, err := jobs.Receive(env.Context(t))
		parent.Tell("are you there?").Expect("alive") // the child answers, and ends
		env.OK(t, err)
		env.Equal(t, "attempts", d.Attempts(), 2)
	})
}
