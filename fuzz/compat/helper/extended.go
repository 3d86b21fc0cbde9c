package main

// Objects with an extended type or a codec.

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

type extendedJob struct {
	Jobs map[string]*job
}

func encodeExtended(id uint64) extendedJob {
	return extendedJob{map[string]*job{"first": new(encodeJob(id)), "none": nil}}
}

func (m extendedJob) decode() uint64 { return m.Jobs["first"].decode() }

func init() {
	workloads["queue-extended"] = func() workload { return openQueue("extended", 50, encodeExtended, extendedJob.decode) }
	workloads["map-codec"] = func() workload {
		m := must(hashmap.Open[string, entry](seg, "coded", hashmap.WithCodec(codec.JSON)))
		return openKeyed("coded", m, hashmap.Set, hashmap.Remove, maxKeys)
	}

	command("store-extended", func([]string) { openExtended().store() })
	command("verify-extended", func([]string) { openExtended().verifyAndClose() })
}

const extendedCount = 100

var longText = strings.Repeat("x", 1000)

type extendedObjects struct {
	jobs  *queue.Queue[extendedJob]
	texts *queue.Queue[string]
	list  *list.List[int, []string]
	peers *hashmap.Map[netip.Addr, int]
}

func openExtended() extendedObjects {
	return extendedObjects{
		must(queue.Open[extendedJob](seg, "queue of jobs")),
		must(queue.Open[string](seg, "queue of JSON", queue.WithCodec(codec.JSON))),
		must(list.Open[int, []string](seg, "list of slices")),
		must(hashmap.Open[netip.Addr, int](seg, "map by address")),
	}
}

func addrOf(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}) }

// store leaves the objects open, and a message of each queue unacknowledged.
func (o extendedObjects) store() {
	for i := range extendedCount {
		check(errors.Join(
			o.jobs.TryPush(encodeExtended(uint64(i))), o.texts.TryPush(longText),
			o.list.Store(i, []string{longText}), o.peers.Store(addrOf(i), i),
		))
	}
	must(o.jobs.TryReceive())
	must(o.texts.TryReceive())
}

func (o extendedObjects) verifyAndClose() {
	for i := range extendedCount {
		same(must(o.jobs.TryReceive()).Value().decode(), uint64(i))
		same(must(o.texts.TryReceive()).Value(), longText)
		texts, _, err := o.list.Load(i)
		same(must(texts, err), []string{longText})
		n, _, err := o.peers.Load(addrOf(i))
		same(must(n, err), i)
	}
	check(errors.Join(o.jobs.Close(), o.texts.Close(), o.list.Close(), o.peers.Close()))
}
