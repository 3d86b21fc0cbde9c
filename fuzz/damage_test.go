//go:build !sim

package fuzz_test

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

var flips = flag.Int("flips", 0, "how many damaged segments TestDamageSweep tries (default: a few seconds' worth)")

const (
	// The specimen is nearly empty, so a length that is believed because it lies
	// inside the segment shows as an allocation.
	specimenSize = 256 * env.MiB
	hugeBytes    = 32 * env.MiB
)

// specimen is the committed part of a segment whose only user was killed, with
// messages on loan, retired blocks and a mutex held.
type specimen struct {
	image []byte
	words []int // the offsets of the words that are not zero, and of their neighbours
}

// objects are the specimen's. Those that could not be opened are nil.
type objects struct {
	ticks *queue.Queue[uint64]
	jobs  *queue.Queue[record]
	texts *queue.Queue[string]
	list  *list.List[string, string]
	hash  *hashmap.Map[int, []byte]
	root  offptr.Ptr[guarded]
}

func openObjects(s *segment.Segment) (o objects, err error) {
	var errs [6]error
	o.ticks, errs[0] = queue.Open[uint64](s, "ticks", queue.WithLimit(100))
	o.jobs, errs[1] = queue.Open[record](s, "jobs")
	o.texts, errs[2] = queue.Open[string](s, "texts")
	o.list, errs[3] = list.Open[string, string](s, "list")
	o.hash, errs[4] = hashmap.Open[int, []byte](s, "map")
	o.root, errs[5] = offptr.Named[guarded](s, "root", nil)
	return o, errors.Join(errs[:]...)
}

var theSpecimen = stdsync.OnceValue(func() (sp specimen) {
	s := env.Must(segment.Anonymous(specimenSize))
	defer s.Close()
	o := env.Must(openObjects(s))
	for i := range 40 {
		env.Check(o.ticks.TryPush(uint64(i + 1)))
		env.Check(o.hash.Store(i%30, []byte{byte(i)}))
		env.Check(o.list.Store(strconv.Itoa(i%8), "value"))
	}
	for i := range 8 {
		env.Check(o.jobs.TryPush(newRecord(uint64(i), i)))
	}
	for _, text := range []string{"short", strings.Repeat("\x00", 20_000), ""} {
		env.Check(o.texts.TryPush(text))
	}
	env.Must(o.jobs.TryReceive())
	second := env.Must(o.jobs.TryReceive())
	env.Must(o.jobs.TryReceive())
	env.Check(second.Nack())
	env.Must(o.root.Deref(s).mutex.Lock(context.Background(), s))
	env.Must(offptr.New[[20_000]byte](s))

	f := env.Must(s.File())
	defer f.Close()
	sp.image = make([]byte, 2*env.MiB)
	env.Must(f.ReadAt(sp.image, 0))
	for at := 0; at < len(sp.image); at += 8 {
		if sp.word(at) != 0 {
			sp.words = append(sp.words, max(at-8, 0), at, at+8)
		}
	}
	slices.Sort(sp.words)
	sp.words = slices.Compact(sp.words)
	return sp
})

func (sp specimen) word(at int) uint64 { return binary.LittleEndian.Uint64(sp.image[at:]) }

// flip is one word of damage.
type flip struct {
	At    int
	Value uint64
}

func (f flip) String() string {
	return fmt.Sprintf("%#x: %#x for %#x", f.At, f.Value, theSpecimen().word(f.At))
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
	return flip{at, values[int(how)%len(values)]}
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

// endure attaches to the file and uses it. Any call may fail, and any data may come back.
func endure(f *os.File, uses ...func(*segment.Segment)) error {
	defer f.Close()
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	err := env.Go(func() (err error) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if failure := recover(); failure != nil {
				err = fmt.Errorf("panic: %v\n%s", failure, debug.Stack())
			}
		}()
		if s, err := segment.FromFile(f); err == nil {
			defer s.Close()
			for _, use := range uses {
				use(s)
			}
		}
		return nil
	})()
	if n := allocated() - before; err == nil && n > hugeBytes {
		return fmt.Errorf("it allocated %d bytes", n)
	}
	return err
}

func inspectAll(s *segment.Segment) {
	_ = s.Check()
	_, _ = s.Stats()
	_ = s.Recover()
}

// endless is far more than the specimen holds.
const endless = 1 << 18

func drain[T any](q *queue.Queue[T]) {
	if q == nil {
		return
	}
	defer q.Close()
	_, _ = q.Len()
	for n := 0; ; n++ {
		require(n < endless, "a queue never ends")
		if d, err := q.TryReceive(); err == nil && n%2 == 0 {
			_ = d.Nack()
		} else if err == nil {
			_ = d.Ack()
		}
		if _, err := q.TryPop(); err != nil {
			return
		}
	}
}

func browse[K comparable, V any, Op ~int](table env.Table[K, V, Op], absent K) {
	_, _ = table.Len()
	_, _, _ = table.Load(absent)
	n := 0
	_ = table.Range(func(k K, _ V) bool {
		n++
		require(n < endless, "a range never ends")
		_, _, _ = table.Load(k)
		return true
	})
}

func readAll(s *segment.Segment) {
	o, _ := openObjects(s)
	drain(o.ticks)
	drain(o.jobs)
	drain(o.texts)
	if o.list != nil {
		browse(o.list, "z")
	}
	if o.hash != nil {
		browse(o.hash, -1)
	}
}

func writeAll(s *segment.Segment) {
	o, _ := openObjects(s)
	for i := range 80 {
		if o.ticks != nil && o.jobs != nil {
			_, _ = o.ticks.TryPush(1), o.jobs.TryPush(newRecord(1, 8*i))
		}
		if o.list != nil && o.hash != nil {
			_, _ = o.list.Store(strconv.Itoa(i%10), "new"), o.hash.Store(i, nil)
			_, _, _ = o.list.LoadAndDelete(strconv.Itoa(i % 7))
			_, _, _ = o.hash.LoadAndDelete(i / 4)
		}
	}
	if o.texts != nil {
		_, _ = o.texts.TryPush(strings.Repeat("x", 40_000)), o.texts.CloseSend()
	}
	for _, size := range []int{8, 2000, 100_000} {
		slice, _ := offptr.MakeSlice[byte](s, size)
		_ = offptr.FreeSlice(s, slice)
	}
	if g := o.root.Deref(s); g != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		_, _ = g.mutex.Lock(ctx, s)
		_ = g.mutex.Unlock(s)
	}
	closeAndRemove(s, o.ticks, queue.Remove, "ticks")
	closeAndRemove(s, o.hash, hashmap.Remove, "map")
}

func closeAndRemove[T any, H interface {
	*T
	Close() error
}](s *segment.Segment, handle H, remove func(*segment.Segment, string) error, name string) {
	if handle != nil {
		_ = handle.Close()
	}
	_ = remove(s, name)
}

// The damage tests would pass in vain on a specimen that does not open.
func TestUndamagedSpecimenIsSound(t *testing.T) {
	env.OK(t, endure(theSpecimen().file(nil), func(s *segment.Segment) {
		o := env.Must(openObjects(s))
		require(env.Must(o.jobs.Len()) == 8 && env.Must(o.hash.Len()) == 30, "the specimen has lost its contents")
		writeAll(s)
		readAll(s)
		env.Check(s.Check())
	}))
}

func TestDamageSweep(t *testing.T) {
	n := *flips
	if n == 0 {
		n = env.Scale(1500, 100)
	}
	sp, random := theSpecimen(), rand.New(rand.NewPCG(1, 1))
	for i := range n {
		damage := make([]flip, 1+i%3)
		for k := range damage {
			damage[k] = sp.flip(random.Uint32(), uint8(random.Uint32()), random.Uint64())
		}
		uses := []func(*segment.Segment){inspectAll, readAll, writeAll, readAll, inspectAll}
		if err := endure(sp.file(damage), uses[i%2*2:]...); err != nil {
			t.Fatalf("case %d, with %v: %v", i, damage, err)
		}
	}
}

func fuzzDamage(f *testing.F, uses ...func(*segment.Segment)) {
	for how := range uint8(12) {
		f.Add(uint32(how)*97, how, uint64(27), uint32(how)*131, how, uint64(how))
	}
	f.Fuzz(func(t *testing.T, where uint32, how uint8, n uint64, where2 uint32, how2 uint8, n2 uint64) {
		sp := theSpecimen()
		damage := []flip{sp.flip(where, how, n), sp.flip(where2, how2, n2)}
		if err := endure(sp.file(damage), uses...); err != nil {
			t.Fatalf("with %v: %v", damage, err)
		}
	})
}

func FuzzCheck(f *testing.F) { fuzzDamage(f, inspectAll) }
func FuzzRead(f *testing.F)  { fuzzDamage(f, readAll) }
func FuzzWrite(f *testing.F) { fuzzDamage(f, writeAll, readAll) }

// FuzzOpen overwrites any bytes of the header and the roots behind it, and may cut the file short.
func FuzzOpen(f *testing.F) {
	f.Add(uint16(0), []byte("CASEMENT\x02"), uint32(0))
	f.Add(uint16(128), env.Pattern(0, 256), uint32(0))
	f.Add(uint16(4096), env.Pattern(0, 256), uint32(0))
	f.Add(uint16(0), []byte{}, uint32(specimenSize-100))
	f.Fuzz(func(t *testing.T, at uint16, garbage []byte, cut uint32) {
		file := theSpecimen().file(nil)
		env.Must(file.WriteAt(garbage, int64(at)))
		env.Check(file.Truncate(specimenSize - int64(cut%(specimenSize+1))))
		env.OK(t, endure(file, func(s *segment.Segment) { _, _ = openObjects(s) }))
	})
}
