//go:build !sim

package main

import (
	"net/netip"
	"testing"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
)

func TestExtendedTypesAreShown(t *testing.T) {
	type job struct {
		Tags []string
		Size map[string]int
		Next *job
	}
	const shown = `{"Tags":["a"],"Size":{"h":2,"w":1},"Next":{"Tags":[],"Size":null,"Next":null}}`
	sent := job{[]string{"a"}, map[string]int{"w": 1, "h": 2}, &job{}}
	name, s := newSegment(t, 1<<20)
	env.OK(t, newQueue[job](t, s, "q").TryPush(sent))
	env.OK(t, env.Must(hashmap.Open[netip.Addr, job](s, "m")).Store(netip.IPv6Loopback(), sent))
	equal(t, casement(t, statusOK, "dump", name, "m").out, `{"key":"::1","value":`+shown+"}\n")
	contains(t, casement(t, statusOK, "stat", name).out, "struct{Tags []string; Size map[string]int; Next *...}")
	equal(t, casement(t, statusOK, "pop", "--json", "--no-wait", name, "q").out, shown+"\n")
	casement(t, statusOK, "check", name)
}

func TestQueueOfJSON(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := env.Must(queue.Open[map[string]int](s, "q", queue.WithCodec(codec.JSON)))
	feed(t, statusOK, `{"a": 1}`+"\n", "push", name, "q")
	feed(t, statusOK, `{"b": 2}`+"\n\n", "push", "--json", name, "q")
	feed(t, statusOK, "{\n\"c\": 3}\x00", "push", "-z", name, "q")
	contains(t, feed(t, statusFailed, "{\"d\":4}\nplain text\n{}", "push", name, "q").errors, "line 2 ", "holds JSON")
	env.OK(t, env.Must(queue.Open[[]byte](s, "q")).TryPush([]byte("{")))
	equal(t, casement(t, statusOK, "dump", name, "q").out, `{"attempts":0,"state":"ready","failures":0,"value":{"a":1}}
{"attempts":0,"state":"ready","failures":0,"value":{"b":2}}
{"attempts":0,"state":"ready","failures":0,"value":{"c":3}}
{"attempts":0,"state":"ready","failures":0,"value":{"d":4}}
{"attempts":0,"state":"ready","failures":0,"value":{"base64":"ew=="}}
`)
	equal(t, env.Must(q.TryPop()), map[string]int{"a": 1})
	equal(t, casement(t, statusOK, "pop", "-n1", name, "q").out, `{"b": 2}`+"\n")
	equal(t, casement(t, statusOK, "pop", "-n1", "--json", name, "q").out, `{"c":3}`+"\n")
}

type otherCodec struct{ codec.Codec }

func (otherCodec) Name() string { return "other" }

func TestQueueOfAnotherCodec(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	q := env.Must(queue.Open[int](s, "q", queue.WithCodec(otherCodec{codec.JSON})))
	env.OK(t, q.TryPush(7))
	popped := casement(t, statusOK, "pop", "-n1", "--json", name, "q").out
	equal(t, popped, `"Nw=="`+"\n")
	feed(t, statusOK, popped, "push", "--json", name, "q")
	feed(t, statusOK, "8\n", "push", name, "q")
	equal(t, drain(q), []int{7, 8})
}
