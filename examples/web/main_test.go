//go:build capi

package main

// These tests need python3 to have casement and gunicorn.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

var program = env.NewRole("web", func([]string) { main() })

func TestMain(m *testing.M) { env.Main(m) }

// server is gunicorn, on a Unix socket.
type server struct {
	master  *exec.Cmd
	client  http.Client
	segment *segment.Segment
}

const workers = 3

func startServer(t *testing.T, requestsPerMinute int) *server {
	name, socket := testseg.Name(t), filepath.Join(t.TempDir(), "socket")
	t.Setenv("SEGMENT", name)
	t.Setenv("REQUESTS_PER_MINUTE", fmt.Sprint(requestsPerMinute))
	s := &server{segment: testseg.Keep(t, env.Must(segment.Create(name, 1<<30)))}
	s.client.Transport = &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) },
	}
	var logged bytes.Buffer
	s.master = exec.Command("python3", "-B", "-m", "gunicorn", "--preload", "--workers", fmt.Sprint(workers), "--bind", "unix:"+socket, "app")
	s.master.Stderr, s.master.SysProcAttr = &logged, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	env.OK(t, s.master.Start())
	t.Cleanup(func() {
		env.OK(t, syscall.Kill(-s.master.Process.Pid, syscall.SIGKILL))
		_ = s.master.Wait() // which says that it was killed
		if t.Failed() || strings.Contains(logged.String(), "Traceback") {
			t.Errorf("gunicorn logged:\n%s", &logged)
		}
	})
	return s
}

// request asks again until it has an answer, as a client must whose worker may be killed.
func (s *server) request(ctx context.Context, method, path, body string) (status int, text string) {
	for {
		response, err := s.client.Do(env.Must(http.NewRequestWithContext(ctx, method, "http://web"+path, strings.NewReader(body))))
		if err == nil {
			answer, err := io.ReadAll(response.Body)
			if response.Body.Close() == nil && err == nil {
				return response.StatusCode, strings.TrimSpace(string(answer))
			}
		}
		if ctx.Err() != nil {
			return 0, ctx.Err().Error()
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// killWorker kills one of the master's children, which the master replaces.
func (s *server) killWorker(t *testing.T, random *rand.Rand) {
	master := s.master.Process.Pid
	children := strings.Fields(string(env.Must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", master, master)))))
	if len(children) == 0 {
		return
	}
	var victim int
	env.Must(fmt.Sscan(children[random.IntN(len(children))], &victim))
	if err := syscall.Kill(victim, syscall.SIGKILL); err != nil {
		env.Is(t, err, syscall.ESRCH) // it had been killed before
	}
}

func longContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestPythonWorkersShareTheCacheAndTheLimit(t *testing.T) {
	const limit, clients, each = 50, 8, 10
	s, ctx := startServer(t, limit), longContext(t)
	var served atomic.Int64
	env.OK(t, env.Together(clients, func(int) error {
		for range each {
			switch status, text := s.request(ctx, "GET", "/page/home", ""); {
			case status == http.StatusOK && text == "home: rendering 1":
				served.Add(1)
			case status != http.StatusTooManyRequests:
				return fmt.Errorf("got %d, %q", status, text)
			}
		}
		return nil
	})())
	env.Equal(t, "pages served", served.Load(), limit)
}

func TestPythonJobsAreDoneOnceThroughKills(t *testing.T) {
	const kills, clients, jobsBetweenKills = 20, 4, 20
	s, ctx, random := startServer(t, 1<<40), longContext(t), rand.New(rand.NewPCG(1, 2))
	var last, accepted, words atomic.Int64
	var isOver atomic.Bool
	wait := env.Together(clients, func(int) error {
		for !isOver.Load() {
			id := last.Add(1)
			status, text := s.request(ctx, "POST", fmt.Sprint("/jobs/", id), strings.Repeat("word ", int(id%100)))
			if status != http.StatusAccepted {
				return fmt.Errorf("job %d got %d, %q", id, status, text)
			}
			words.Add(id % 100)
			accepted.Add(1)
		}
		return nil
	})
	worker := program.Start(t, nil)
	for range kills {
		for goal := accepted.Load() + jobsBetweenKills; accepted.Load() < goal && ctx.Err() == nil; {
			time.Sleep(30 * time.Millisecond)
		}
		s.killWorker(t, random)
		worker.Kill()
		worker = program.Start(t, nil)
	}
	isOver.Store(true)
	env.OK(t, wait())

	for id := int64(1); id <= last.Load(); {
		switch _, text := s.request(ctx, "GET", fmt.Sprint("/jobs/", id), ""); text {
		case fmt.Sprintf(`{"Done": true, "Words": %d}`, id%100):
			id++
		case `{"Done": false}`:
		default:
			t.Fatalf("job %d: %s", id, text)
		}
	}
	counted, _, err := env.Must(hashmap.Lookup[string, int64](s.segment, "totals")).Load("words")
	env.OK(t, err)
	env.Equal(t, "words counted", counted, words.Load())
	worker.Kill()
}
