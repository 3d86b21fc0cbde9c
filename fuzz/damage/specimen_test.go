//go:build !sim

package damage_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	stdsync "sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
)

const (
	// The specimen is nearly empty, so a length that is believed because it lies
	// inside the segment shows as an allocation.
	specimenSize = 256 * env.MiB
	hugeBytes    = 32 * env.MiB
)

// specimen is the committed part of a segment whose only user was killed, with
// messages leased, retired blocks, and a mutex and permits held.
type specimen struct {
	image []byte
	words []int // the offsets of the words that are not zero, and of their neighbours
}

type guarded struct {
	mutex sync.Mutex
	_     [2]uint64
}

// tree is an extended type, for which decoding allocates what the counts say.
type tree struct {
	Children []tree
	Labels   map[string]*[4096]byte
}

// cell is the node of a domain whose roots each lead to one. A structure with a loop of its
// own would have to bound that itself.
type cell struct{ Value uint64 }

const cellRoots = 4

func isCell(g *offptr.Guard[cell], p offptr.Ptr[cell]) bool {
	for i := range cellRoots {
		if g.Root(i).Load() == p {
			return true
		}
	}
	return false
}

// replaceCell takes the cell from a root, and links a new one there.
func replaceCell(cells *offptr.Domain[cell], root int) error {
	return cells.Do(func(g *offptr.Guard[cell]) error {
		var none offptr.Ptr[cell]
		old, _ := g.Protect(0, g.Root(root))
		p, err := g.New()
		if err != nil {
			return err
		}
		if !old.IsNil() {
			g.Deref(p).Value = g.Deref(old).Value + 1
			g.Unlink(g.Root(root), old, none)
		}
		g.Link(g.Root(root), none, p)
		return nil
	})
}

// rank is a key whose order is often the same as its neighbour's.
type rank struct {
	Score int
	Name  string
}

func rankOf(i int) rank { return rank{i / 4, strconv.Itoa(i)} }

// objects are the specimen's. Those that could not be opened are nil.
type objects struct {
	s     *segment.Segment
	ticks *queue.Queue[uint64]
	jobs  *queue.Queue[env.Record]
	texts *queue.Queue[string]
	trees *queue.Queue[tree]
	list  *list.List[string, string]
	hash  *hashmap.Map[int, []byte]
	ranks *skiplist.Map[rank, string]
	cache *cache.Cache[int, []byte]
	root  offptr.Ptr[guarded]
	cells *offptr.Domain[cell]
	news  *topic.Topic[string]
	wide  *hashmap.Map[string, string]
	tall  *skiplist.Map[string, string]
	gpus  *sync.Semaphore
}

func openObjects(s *segment.Segment) (o objects, err error) {
	var errs [12]error
	o.s = s
	o.ticks, errs[0] = queue.Open[uint64](s, "ticks", queue.WithLimit(100))
	o.jobs, errs[1] = queue.Open[env.Record](s, "jobs")
	o.texts, errs[2] = queue.Open[string](s, "texts")
	o.list, errs[3] = list.Open[string, string](s, "list")
	o.hash, errs[4] = hashmap.Open[int, []byte](s, "map")
	o.root, errs[5] = offptr.Named[guarded](s, "root", nil)
	o.cells, errs[6] = offptr.OpenDomain(s, "cells", isCell)
	o.trees, errs[7] = queue.Open[tree](s, "trees")
	o.news, errs[8] = topic.Open[string](s, "news", topic.WithRetention(600))
	o.ranks, errs[9] = skiplist.Open[rank, string](s, "ranks")
	o.cache, errs[10] = cache.Open[int, []byte](s, "cache", env.MiB)
	o.gpus, errs[11] = sync.OpenSemaphore(s, "gpus", 0)
	o.wide, _ = hashmap.Lookup[string, string](s, "wide")
	o.tall, _ = skiplist.Lookup[string, string](s, "tall")
	return o, errors.Join(errs[:]...)
}

// The large specimen also has two maps of many leaves. It is apart, since those would draw nearly all the damage.
var (
	theSpecimen   = stdsync.OnceValue(func() specimen { return makeSpecimen(false) })
	largeSpecimen = stdsync.OnceValue(func() specimen { return makeSpecimen(true) })
)

func makeSpecimen(isLarge bool) specimen {
	s := env.Must(segment.Anonymous(specimenSize))
	defer s.Close()
	env.Check(env.Must(hashmap.Open[int, []byte](s, "map")).Close())
	env.Check(env.Must(cache.Open[int, []byte](s, "cache", env.MiB)).Close())
	env.Check(env.Must(skiplist.Open[rank, string](s, "ranks")).Close())
	if isLarge {
		env.Check(env.Must(hashmap.Open[string, string](s, "wide")).Close())
		env.Check(env.Must(skiplist.Open[string, string](s, "tall")).Close())
	}
	fixSeeds(s)
	for _, n := range []int{2, 4} { // so that it has two tables
		env.Check(env.Must(sync.OpenSemaphore(s, "gpus", n)).Close())
	}
	o := env.Must(openObjects(s))
	for range 4 {
		env.Must(o.gpus.TryAcquire())
	}
	env.Must(sync.OpenSemaphore(s, "gpus", 3))
	if isLarge {
		fillLarge(o)
	}
	for i := range 40 {
		env.Check(o.ticks.TryPush(uint64(i + 1)))
		env.Check(o.hash.Store(i%30, []byte{byte(i)}))
		env.Check(o.ranks.Store(rankOf(i%32), "value"))
		env.Check(o.list.Store(strconv.Itoa(i%8), "value"))
		env.Check(replaceCell(o.cells, i%cellRoots))
		env.Check(o.news.Publish(strings.Repeat("\x00", i*i%200)))
	}
	for i := range 8 {
		env.Check(o.jobs.TryPush(env.NewRecord(uint64(i), i)))
		env.Check(o.trees.TryPush(tree{make([]tree, i), map[string]*[4096]byte{"label": nil}}))
	}
	for _, text := range []string{"short", strings.Repeat("\x00", 20_000), ""} {
		env.Check(o.texts.TryPush(text))
	}
	env.Must(o.jobs.TryReceive())
	second := env.Must(o.jobs.TryReceive())
	env.Must(o.jobs.TryReceive())
	env.Check(second.Nack())
	for i, text := range []string{"due", strings.Repeat("\x00", 300), "late"} { // in a leaf, and in a block of its own
		env.Check(o.texts.PushAfter(context.Background(), text, 1+time.Duration(i/2)*1e6*time.Hour))
	}
	env.Check(env.Must(o.texts.TryReceive()).Fail(errors.New("an error")))
	env.Must(o.texts.TryReceive())
	env.Check(env.Must(o.news.Resume("gone", topic.Oldest)).Close())
	env.Must(o.news.Resume("killed", topic.Latest))
	env.Must(o.root.Deref(s).mutex.Lock(context.Background(), s))
	env.Must(offptr.New[[20_000]byte](s))
	defer fillCache(o.cache)()
	return snapshot(s)
}

// fixSeeds lets a case be repeated.
func fixSeeds(s *segment.Segment) {
	a := object.Of(s)
	env.Check(a.Directory.Each(func(e object.Entry, _ *ioffptr.Guard) { shm.At[shm.Counter](a.Segment.Mem, e.Body(8)).Store(1) }))
}

// snapshot returns a segment as it would be if this process were killed now.
func snapshot(s *segment.Segment) (sp specimen) {
	f := env.Must(s.File())
	defer f.Close()
	size := env.Must(s.QuickStats()).Committed + env.MiB // which has the holes before the heap too
	sp.image = env.StableImage(func() ([]byte, error) {
		image := make([]byte, size)
		return image, env.Err(f.ReadAt(image, 0))
	})
	for at := 0; at < len(sp.image); at += 8 {
		if sp.word(at) != 0 {
			sp.words = append(sp.words, max(at-8, 0), at, at+8)
		}
	}
	slices.Sort(sp.words)
	sp.words = slices.Compact(sp.words)
	return sp
}

func (sp specimen) word(at int) uint64 { return binary.LittleEndian.Uint64(sp.image[at:]) }

// flip is one word of damage.
type flip struct {
	At         int
	Value, Old uint64
}

func (f flip) String() string {
	return fmt.Sprintf("%#x: %#x for %#x", f.At, f.Value, f.Old)
}

// flip makes, of any numbers, damage that is likely to be believed.
func (sp specimen) flip(where uint32, how uint8, n uint64) flip {
	at := sp.words[int(where)%len(sp.words)]
	old, other := sp.word(at), sp.words[n%uint64(len(sp.words))]
	near := sp.words[(int(where)%len(sp.words)+len(sp.words)-8+int(n%16))%len(sp.words)]
	values := [...]uint64{
		n, 0, ^uint64(0), old ^ 1<<(n%64), old ^ 1<<(n%32), old + n%33 - 16, old | 1<<27,
		sp.word(other), sp.word(near), uint64(near &^ 15), uint64(at - at%16), n % 8,
	}
	return flip{at, values[int(how)%len(values)], old}
}

// file writes the specimen out, damaged. The holes stay holes.
func (sp specimen) file(damage []flip) *os.File {
	f := os.NewFile(uintptr(env.Must(unix.MemfdCreate("specimen", unix.MFD_CLOEXEC))), "specimen")
	env.Check(f.Truncate(specimenSize))
	const page = 4096
	for i, at := range sp.words {
		if i == 0 || at/page != sp.words[i-1]/page {
			env.Must(f.WriteAt(sp.image[at&^(page-1):][:page], int64(at&^(page-1))))
		}
	}
	for _, d := range damage {
		env.Must(f.WriteAt(binary.LittleEndian.AppendUint64(nil, d.Value), int64(d.At)))
	}
	return f
}
