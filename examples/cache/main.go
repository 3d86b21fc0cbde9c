// Cache is an HTTP cache with expiry whose contents outlive its servers. Start it several times: the processes share
// one port, among which the kernel spreads connections, and one hash map.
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
	"github.com/casement/casement/structures/hashmap"
)

const (
	maxBody    = 1 << 20
	defaultTTL = time.Hour
	sweepEvery = 10 * time.Second
)

type entry struct {
	Body    []byte
	Expires time.Time
}

func (e entry) expired() bool { return !time.Now().Before(e.Expires) }

type cache struct{ entries *hashmap.Map[string, entry] }

func main() {
	log.SetFlags(0)
	log.SetPrefix("cache: ")
	port := flag.Int("port", 8080, "the loopback port; 0 picks a free one")
	name := flag.String("segment", "casement-cache", "the segment's `name`")
	size := flag.Int64("size", 256<<20, "the segment's ceiling in `bytes`, if this process creates it")
	remove := flag.Bool("remove", false, "remove the segment and exit")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case !*remove:
		log.Fatal(serve(*port, *name, *size))
	}
	if err := segment.Remove(*name); err != nil {
		log.Fatal(err)
	}
}

// serve returns only if it fails. It has no shutdown code, because being killed does the cache no harm.
func serve(port int, name string, size int64) error {
	config := net.ListenConfig{Control: sharePort}
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	seg, err := segment.OpenOrCreate(name, size)
	if err != nil {
		return err
	}
	entries, err := hashmap.Open[string, entry](seg, "entries")
	if err != nil {
		return err
	}
	c := cache{entries}
	go func() {
		for range time.Tick(sweepEvery) {
			if err := c.sweep(); err != nil {
				log.Print(err)
			}
		}
	}()
	fmt.Printf("process %d serves http://%s\n", os.Getpid(), listener.Addr())
	server := http.Server{Handler: c.handler(), ReadTimeout: time.Minute}
	return server.Serve(listener)
}

func sharePort(_, _ string, conn syscall.RawConn) error {
	var setErr error
	err := conn.Control(func(fd uintptr) { setErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return errors.Join(err, setErr)
}

func (c cache) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{key...}", c.get)
	mux.HandleFunc("PUT /{key...}", c.put)
	mux.HandleFunc("DELETE /{key...}", c.delete)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Served-By", strconv.Itoa(os.Getpid()))
		mux.ServeHTTP(w, r)
	})
}

func (c cache) get(w http.ResponseWriter, r *http.Request) {
	switch e, ok, err := c.entries.Load(r.PathValue("key")); {
	case err != nil:
		respond(w, err)
	case !ok || e.expired():
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(e.Body) // if the client has gone, there is nobody to tell
	}
}

func (c cache) put(w http.ResponseWriter, r *http.Request) {
	ttl := defaultTTL
	if query := r.URL.Query(); query.Has("ttl") {
		var err error
		ttl, err = time.ParseDuration(query.Get("ttl"))
		if err != nil || ttl <= 0 {
			http.Error(w, "ttl must be a positive duration, such as 90s", http.StatusBadRequest)
			return
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err == nil {
		err = c.entries.Store(r.PathValue("key"), entry{body, time.Now().Add(ttl)})
	}
	respond(w, err)
}

func (c cache) delete(w http.ResponseWriter, r *http.Request) {
	_, _, err := c.entries.LoadAndDelete(r.PathValue("key"))
	respond(w, err)
}

func respond(w http.ResponseWriter, err error) {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case tooLarge:
		http.Error(w, fmt.Sprintf("a body may have at most %d bytes", maxBody), http.StatusRequestEntityTooLarge)
	case errors.Is(err, segment.ErrNoSpace):
		http.Error(w, err.Error(), http.StatusInsufficientStorage)
	default:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// sweep frees expired entries. Every server sweeps, so none is special.
func (c cache) sweep() error {
	var updateErr error
	err := c.entries.Range(func(key string, e entry) bool {
		if e.expired() {
			_, updateErr = c.entries.Update(key, deleteIfExpired)
		}
		return updateErr == nil
	})
	return errors.Join(err, updateErr)
}

// deleteIfExpired looks again, atomically with the deletion: another server may just have stored a fresh entry.
func deleteIfExpired(e entry, found bool) (entry, hashmap.Op) {
	if found && e.expired() {
		return e, hashmap.Delete
	}
	return e, hashmap.Keep
}
