//go:build !sim

package upgrade

import (
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

var flips = flag.Int("flips", 0, "how many damaged copies of each sample to upgrade (default: some hundreds)")

// patient is a sample that is about to be damaged.
type patient struct {
	*oldFile
	objects map[string]*oldObject
	f       *os.File
}

func (p patient) poke(at shm.Offset, word uint64) { poke(p.f, at, word) }
func (p patient) flip(at shm.Offset, bits uint64) { p.poke(at, p.word(at)^bits) }
func (p patient) body(name string) shm.Offset     { return p.objects[name].body }
func (p patient) head(name string) shm.Offset     { return p.link(p.body(name) + headAt) }

func (p patient) header(name string) shm.Offset {
	n, _ := p.nodeIn(p.objects[name].entry)
	return n.At.Plus(n.valueAt)
}

// node returns a map's first node.
func (p patient) node(name string) (first node) {
	p.objects[name].walkMap(func(n node) {
		if first.At == 0 {
			first = n
		}
	})
	return first
}

// lease returns the place of a queue's oldest lease that holds a message.
func (p patient) lease(name string) shm.Offset {
	for at := p.link(p.body(name)+queueLeasesAt) + leaseSize; ; at += leaseSize {
		if p.word(at+leaseStateAt)&3 == heldLease {
			return at
		}
	}
}

func (p patient) pageOf(at shm.Offset) uint64 { return uint64(at-p.pagesAt) / pageSize }

func (s Sample) damaged(t *testing.T, damage func(patient)) *os.File {
	f := s.open(t)
	file := reopen(t, f)
	env.OK(t, withOld(file, env.Must(readHeader(file, 0)), func(old *oldFile) error {
		env.Check(old.findData())
		p := patient{old, map[string]*oldObject{}, f}
		for _, o := range old.readDirectory() {
			p.objects[o.name] = o
		}
		damage(p)
		return nil
	}))
	return f
}

// Most of these would otherwise lose something without a word.
func TestDamageIsRefused(t *testing.T) {
	for _, c := range []struct {
		mention string
		sample  Sample
		damage  func(p patient)
	}{
		{"checksum", First, func(p patient) { p.flip(addressAt, 1<<30) }},
		{"cut short", First, func(p patient) { env.Check(p.f.Truncate(1<<20 - 1)) }},
		{"peer counter", First, func(p patient) { p.poke(serialAt, 1<<55) }},
		{"claims to have committed", First, func(p patient) { p.poke(committedAt, 1<<26) }},
		{"not committed", First, func(p patient) { p.poke(committedAt, reservePages) }},
		{"reserve", First, func(p patient) { p.poke(p.descriptorAt(1), 0) }},
		{"unknown descriptor", First, func(p patient) { p.poke(p.descriptorAt(2), 7) }},
		{"has no owner", First, func(p patient) { p.poke(p.descriptorAt(2), buildingPage); p.poke(p.descriptorAt(2)+ownersAt, 0) }},
		{"continues no run", Second, func(p patient) { p.poke(p.descriptorAt(p.pageOf(p.node("snapshots").At)), 0) }},
		{"wrong length", Second, func(p patient) { p.poke(p.descriptorAt(p.pageOf(p.node("snapshots").At)+1), 0) }},
		{"impossible state", First, func(p patient) { p.poke(p.pageAt(2), 1) }},
		{"none of its size can", First, func(p patient) { p.poke(p.pageAt(1), uint64(looseState)) }},
		{"belong to nothing", First, func(p patient) { p.poke(p.pageAt(1), 1<<19|liveStatus) }},
		{"lost an entry", First, func(p patient) {
			n, _ := p.nodeIn(p.objects["root"].entry)
			p.poke(p.bucketsAt+shm.Offset(n.order>>1%p.buckets*shm.WordSize), 0)
		}},
		{"has not been removed", First, func(p patient) { p.flip(p.objects["root"].entry.At+nodeNextAt, markBit) }},
		{"unknown kind", First, func(p patient) { p.flip(p.header("root")+entryTagAt, 64) }},
		{"recorded type", First, func(p patient) { p.flip(p.header("root")+entryHeaderSize, 0xff<<32) }},
		{"too small for its kind", First, func(p patient) { p.poke(p.header("root")+entryBodySizeAt, 8) }},
		{`list "words": it has lost 6`, First, func(p patient) { p.poke(p.body("words"), 0) }},
		{"out of order", First, func(p patient) { p.poke(p.link(p.body("unsigned"))+nodeOrderAt, ^uint64(0)) }},
		{"the key at", First, func(p patient) { p.poke(p.link(p.body("signed"))+nodeOrderAt, 0) }},
		{"returns to offset", First, func(p patient) { p.poke(p.link(p.body("words"))+nodeNextAt, p.word(p.body("words"))|markBit) }},
		{"not one of its live blocks", First, func(p patient) { p.poke(p.body("words"), p.word(p.body("signed"))) }},
		{"does not match its hash", First, func(p patient) { p.flip(p.node("squares").At+nodeHeaderSize, 1) }},
		{"malformed", First, func(p patient) { p.flip(p.node("squares").At+nodeSizesAt, 8^4) }},
		{"and claims", First, func(p patient) { p.flip(p.node("squares").At+nodeSizesAt, 1<<39) }},
		{"has no page", First, func(p patient) { p.poke(p.body("squares")+mapPagesAt, 0) }},
		{"impossible height", Second, func(p patient) {
			n, _ := p.nodeIn(p.blockAt(p.link(p.body("scores") + skipListHeadAt)))
			p.poke(n.At.Plus(n.valueAt), 17)
		}},
		{"its bound", Second, func(p patient) { p.poke(p.body("pages")+cacheMaxBytesAt, 1) }},
		{"its limit", First, func(p patient) { p.poke(p.body("numbers")+queueLimitAt, 1<<63) }},
		{`queue "blobs": it has lost`, First, func(p patient) { p.poke(p.head("blobs")+chunkNextAt, 0) }},
		{"does not follow on", First, func(p patient) { p.flip(p.link(p.head("blobs")+chunkNextAt)+chunkBaseAt, 64) }},
		{"no seal", Second, func(p patient) { p.poke(p.head("news")+chunkRecordsAt, 0) }},
		{"in the queue twice", First, func(p patient) { p.flip(p.lease("elements")+leaseStateAt, 1<<20) }},
		{"points to another", First, func(p patient) { p.flip(p.lease("elements")+leasePlaceAt, 4) }},
		{"0 attempts", First, func(p patient) { p.poke(p.lease("elements")+leaseAttemptsAt, 0) }},
		{"wrong totals", Second, func(p patient) { p.flip(p.head("news")+chunkMessagesBeforeAt, 1) }},
		{"cleared up to", Second, func(p patient) { p.poke(p.body("news")+topicClearedAt, 1<<20) }},
		{"a position at", Second, func(p patient) {
			n, _ := p.nodeIn(p.blockAt(p.link(p.body("news") + topicPositionsAt)))
			p.poke(n.At.Plus(n.valueAt)+positionNextAt, 1<<20)
		}},
	} {
		t.Run(c.mention, func(t *testing.T) {
			f := c.sample.damaged(t, c.damage)
			before := fingerprint(f)
			env.Is(t, env.Err(upgraded(f)), fault.ErrCorrupt, c.mention)
			env.Is(t, env.Err(lookedAt(f)), fault.ErrCorrupt, c.mention)
			env.Equal(t, "the file", fingerprint(f), before)
		})
	}
}

func TestDamageInMidUpgradeIsRefused(t *testing.T) {
	planAt := func(f *os.File) shm.Offset { return shm.Offset(stage(peek(f, versionAt)).argument() * minAlignment) }
	for name, c := range map[string]struct {
		stages int
		damage func(f *os.File)
	}{
		"image cut off":    {1, func(f *os.File) { env.Check(f.Truncate(int64(len(First())))) }},
		"count of extents": {1, func(f *os.File) { poke(f, planAt(f)+shm.WordSize, 1<<60) }},
		"extent":           {1, func(f *os.File) { poke(f, planAt(f)+planHeaderSize+shm.WordSize, 4096) }},
		"image's size":     {1, func(f *os.File) { poke(f, shm.Offset(peek(f, planAt(f)))+sizeAt, 1<<20+1) }},
		"final size":       {2, func(f *os.File) { poke(f, sizeAt, 1<<20+1) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := First.open(t)
			Advance(f, c.stages)
			c.damage(f)
			before := fingerprint(f)
			env.Is(t, env.Err(upgraded(f)), fault.ErrCorrupt)
			env.Is(t, env.Err(lookedAt(f)), fault.ErrCorrupt)
			env.Equal(t, "the file", fingerprint(f), before)
		})
	}
}

var fuzzed = [...]Sample{First, Second}

// wordsInUse has for each of those the words that are not zero, and those next to them.
var wordsInUse = sync.OnceValue(func() (words [len(fuzzed)][]shm.Offset) {
	for i, s := range fuzzed {
		for at := shm.WordSize; at < len(s())-shm.WordSize; at += shm.WordSize {
			if wordIn(s(), at-shm.WordSize)|wordIn(s(), at)|wordIn(s(), at+shm.WordSize) != 0 {
				words[i] = append(words[i], shm.Offset(at))
			}
		}
	}
	return words
})

// flipSize is the bytes that describe one change: which word in use, and which of its bits.
const flipSize = 4 + 8

// requireUpgradedOrRefused reports whether a damaged sample is refused. If not, it must become a sound segment.
func requireUpgradedOrRefused(t *testing.T, sample int, changes []byte) (isRefused bool) {
	f, words := fuzzed[sample].InMemory(), wordsInUse()[sample]
	defer f.Close()
	for ; len(changes) >= flipSize; changes = changes[flipSize:] {
		at := words[int(binary.LittleEndian.Uint32(changes))%len(words)]
		poke(f, at, peek(f, at)^wordIn(changes, 4))
	}
	before := fingerprint(f)
	_, err := upgraded(f)
	if err == nil {
		return false
	}
	if !errors.Is(err, fault.ErrVersion) {
		env.Is(t, err, fault.ErrCorrupt)
	}
	env.Equal(t, "the file", fingerprint(f), before)
	return true
}

func flipOf(word uint32, bits uint64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(nil, word), bits)
}

func FuzzUpgrade(f *testing.F) {
	for sample := range uint8(len(fuzzed)) {
		f.Add(sample, flipOf(1000, 1))
		f.Add(sample, append(flipOf(100, 1<<63), flipOf(2000, 0xff)...))
	}
	f.Fuzz(func(t *testing.T, sample uint8, changes []byte) {
		requireUpgradedOrRefused(t, int(sample)%len(fuzzed), changes)
	})
}

func TestDamageSweep(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for sample, count := range []int{env.Scale(400, 40), env.Scale(60, 20)} {
		refused := 0
		for range max(count, *flips) {
			if requireUpgradedOrRefused(t, sample, flipOf(random.Uint32(), 1<<random.IntN(64))) {
				refused++
			}
		}
		env.Equal(t, "some are refused", refused > 0, true)
	}
}
