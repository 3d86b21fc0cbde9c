package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

type process struct {
	pid, port int
	kill      func()
}

func start(t *testing.T, path string, port int, flags ...string) process {
	cmd := env.Self(t.Context(), append([]string{"-segment", path, "-port", strconv.Itoa(port)}, flags...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	env.OK(t, err)
	env.OK(t, cmd.Start())
	s := process{kill: func() { _, _ = cmd.Process.Kill(), cmd.Wait() }}
	t.Cleanup(s.kill)
	_, err = fmt.Fscanf(out, "process %d serves http://127.0.0.1:%d\n", &s.pid, &s.port)
	env.OK(t, err)
	return s
}

// request uses a new connection each time, which the kernel may give to any server on the port.
func request(t *testing.T, port int, method, target, body string) (reply string, pid int) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, fmt.Sprintf("http://127.0.0.1:%d%s", port, target), strings.NewReader(body))
	env.OK(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	env.OK(t, err)
	defer resp.Body.Close()
	b, err := io.ReadAll(resp.Body)
	env.OK(t, err)
	pid, err = strconv.Atoi(resp.Header.Get("X-Served-By"))
	env.OK(t, err)
	return string(b), pid
}

func TestCacheOutlivesItsServers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache")
	first := start(t, path, 0)
	second := start(t, path, first.port)
	request(t, first.port, "PUT", "/a/key", "warm")
	expectFrom := func(s process) {
		t.Helper()
		for range 100 {
			reply, pid := request(t, s.port, "GET", "/a/key", "")
			if reply != "warm" {
				t.Fatalf("process %d replied %q", pid, reply)
			}
			if pid == s.pid {
				return
			}
		}
		t.Fatalf("process %d got none of 100 connections", s.pid)
	}
	expectFrom(first)
	expectFrom(second)
	first.kill()
	expectFrom(second)
	second.kill()
	expectFrom(start(t, path, 0))

	env.OK(t, env.Self(t.Context(), "-segment", path, "-remove").Run())
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after -remove: %v", err)
	}
}

func TestServersShareOneRateLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache")
	servers := [...]process{start(t, path, 0, "-rate", "5"), start(t, path, 0, "-rate", "5")}
	request(t, servers[0].port, "PUT", "/key", "warm")
	for i := 2; i <= 8; i++ {
		if reply, _ := request(t, servers[i%2].port, "GET", "/key", ""); (reply == "warm") != (i <= 5) {
			t.Errorf("request %d got %q", i, reply)
		}
	}
}

func newServer(t *testing.T, maxBytes int64) server {
	seg, err := segment.Anonymous(4 << 20)
	env.OK(t, err)
	t.Cleanup(func() { env.OK(t, seg.Close()) })
	bodies, err := cache.Open[string, []byte](seg, "bodies", maxBytes)
	env.OK(t, err)
	clients, err := hashmap.Open[string, minute](seg, "clients")
	env.OK(t, err)
	return server{bodies, limiter{clients}}
}

func (c server) status(method, target string, size int) int {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, httptest.NewRequest(method, target, strings.NewReader(strings.Repeat("x", size))))
	return w.Code
}

func TestStatuses(t *testing.T) {
	c := newServer(t, 1<<20)
	for _, step := range []struct {
		method, target string
		size, want     int
	}{
		{"GET", "/k", 0, 404},
		{"PUT", "/k?ttl=1h", 0, 204},
		{"PUT", "/k?ttl=soon", 1, 400},
		{"PUT", "/k?ttl=-1s", 1, 400},
		{"PUT", "/k", maxBody + 1, 413},
		{"PUT", "/large", maxBody, 413},
		{"POST", "/k", 1, 405},
		{"GET", "/k", 0, 200},
		{"DELETE", "/k", 0, 204},
		{"GET", "/k", 0, 404},
		{"PUT", "/k?ttl=1ns", 1, 204},
		{"GET", "/k", 0, 404},
	} {
		if got := c.status(step.method, step.target, step.size); got != step.want {
			t.Errorf("%+v: got %d", step, got)
		}
	}
}

func TestAFullCacheEvicts(t *testing.T) {
	c := newServer(t, 1<<30)
	for i := range 10 {
		target := fmt.Sprint("/", i)
		if put, get := c.status("PUT", target, maxBody), c.status("GET", target, 0); put != 204 || get != 200 {
			t.Fatalf("%s: PUT gave %d, and GET %d", target, put, get)
		}
	}
}

// There are more clients than the segment has room for.
func TestNoClientExceedsItsLimit(t *testing.T) {
	env.SkipUnderRace(t)
	const clients = 70_000
	limits, now := newServer(t, 1<<20).limits, time.Now()
	counted, refusals := make([]int, clients), 0
	for range 2 {
		for i := range counted {
			n, err := limits.count(fmt.Sprintf("2001:db8:0:0:0:0:0:%020x", i), now)
			if errors.Is(err, segment.ErrNoSpace) {
				refusals++
				continue
			}
			env.OK(t, err)
			counted[i]++
			env.Equal(t, "the count", n, counted[i])
		}
	}
	if refusals == 0 || refusals > clients {
		t.Errorf("%d requests were refused", refusals)
	}

	env.OK(t, limits.forget(now.Add(time.Minute-1)))
	env.Equal(t, "clients are remembered", env.Must(limits.clients.Len()) > 15_000, true)
	env.OK(t, limits.forget(now.Add(time.Minute)))
	env.Equal(t, "clients after a minute", env.Must(limits.clients.Len()), 0)
}

func TestAMinuteEnds(t *testing.T) {
	limits, now := newServer(t, 1<<20).limits, time.Now()
	for _, step := range []struct{ second, want int }{{0, 1}, {59, 2}, {60, 1}, {119, 2}} {
		env.Equal(t, "the count", env.Must(limits.count("client", now.Add(time.Duration(step.second)*time.Second))), step.want)
	}
}
