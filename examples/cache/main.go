// Cache is an HTTP cache, with expiry and a rate limiter, whose contents outlive its servers. Start it several times:
// the processes share one port, among which the kernel spreads connections, and one segment.
//
//	go run ./examples/cache &
//	go run ./examples/cache &
//	curl -X PUT -d hello 'localhost:8080/greeting?ttl=10m'
//	curl -i localhost:8080/greeting
//
// The X-Served-By header holds the server's process id. Kill that process, or all of them and start another: the cache
// is still warm. It stays in memory until "go run ./examples/cache -remove".
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
)

const maxBody = 1 << 20

var (
	port   = flag.Int("port", 8080, "the loopback port; 0 picks a free one")
	name   = flag.String("segment", "casement-cache", "the segment's `name`")
	size   = flag.Int64("size", 256<<20, "the segment's ceiling in `bytes`, if this process creates it")
	rate   = flag.Int("rate", 6000, "how many `requests` a client may make in a minute, of all the servers together")
	remove = flag.Bool("remove", false, "remove the segment and exit")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("cache: ")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case !*remove:
		log.Fatal(serve())
	}
	if err := segment.Remove(*name); err != nil {
		log.Fatal(err)
	}
}

// serve returns only if it fails. It has no shutdown code, because being killed does the cache no harm.
func serve() error {
	config := net.ListenConfig{Control: sharePort}
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:"+strconv.Itoa(*port))
	if err != nil {
		return err
	}
	seg, err := segment.OpenOrCreate(*name, *size)
	if err != nil {
		return err
	}
	bodies, bodiesErr := cache.Open[string, []byte](seg, "bodies", *size*3/4)
	clients, clientsErr := hashmap.Open[string, minute](seg, "clients")
	if err := errors.Join(bodiesErr, clientsErr); err != nil {
		return err
	}
	limits := limiter{clients}
	go limits.forgetEachMinute()
	fmt.Printf("process %d serves http://%s\n", os.Getpid(), listener.Addr())
	return (&http.Server{Handler: server{bodies, limits}, ReadTimeout: time.Minute}).Serve(listener)
}

func sharePort(_, _ string, conn syscall.RawConn) error {
	var setErr error
	err := conn.Control(func(fd uintptr) { setErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return errors.Join(err, setErr)
}

type server struct {
	bodies *cache.Cache[string, []byte] // by path
	limits limiter
}

func (s server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Served-By", strconv.Itoa(os.Getpid()))
	w.Header().Set("Content-Type", "application/octet-stream")
	status, body, err := s.answer(r)
	switch {
	case errors.Is(err, cache.ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, segment.ErrNoSpace):
		status = http.StatusServiceUnavailable
	case err != nil:
		status, body = http.StatusInternalServerError, []byte(err.Error())
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // if the client has gone, there is nobody to tell
}

func (s server) answer(r *http.Request) (status int, body []byte, err error) {
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	if n, err := s.limits.count(client, time.Now()); err != nil || n > *rate {
		return http.StatusTooManyRequests, nil, err
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		body, found, err := s.bodies.Load(r.URL.Path)
		if !found {
			return http.StatusNotFound, nil, err
		}
		return http.StatusOK, body, nil
	case http.MethodPut:
		ttl, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("ttl"), "1h"))
		if err != nil || ttl <= 0 {
			return http.StatusBadRequest, []byte("ttl must be a positive duration, such as 90s\n"), nil
		}
		body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
		if err != nil || len(body) > maxBody {
			return http.StatusRequestEntityTooLarge, nil, err
		}
		return http.StatusNoContent, nil, s.bodies.Store(r.URL.Path, body, ttl)
	case http.MethodDelete:
		return http.StatusNoContent, nil, s.bodies.Delete(r.URL.Path)
	}
	return http.StatusMethodNotAllowed, nil, nil
}
