package segment_test

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

// containers are one of each.
type containers struct {
	queue *queue.Queue[int]
	list  *list.List[int, int]
	hash  *hashmap.Map[int, int]
}

func openContainers(s *segment.Segment) containers {
	return containers{
		env.Must(queue.Open[int](s, "queue")), env.Must(list.Open[int, int](s, "list")), env.Must(hashmap.Open[int, int](s, "map")),
	}
}

func (c containers) add(n int) error {
	return errors.Join(c.queue.TryPush(n), c.list.Store(n, n), c.hash.Store(n, n))
}

func (c containers) close() error {
	return errors.Join(c.queue.Close(), c.list.Close(), c.hash.Close())
}

func TestLargeCeilingsCommitLittle(t *testing.T) {
	for _, size := range []int64{64 * env.GiB, env.TiB} {
		if testing.Short() && size == env.TiB {
			continue // an emulator takes long to map it
		}
		name := testseg.Name(t)
		s := testseg.Keep(t, env.Must(segment.Create(name, size)))
		env.OK(t, openContainers(s).add(1))
		stats := testseg.Rest(t, open(t, name), s)
		env.Equal(t, "size and committed bytes", [2]int64{stats.Size, stats.Committed}, [2]int64{size, testseg.Committed(s)})
		if stats.Committed >= 2*env.MiB {
			t.Errorf("a segment of %d bytes has committed %d", size, stats.Committed)
		}
	}
}

func needDescriptors(t *testing.T, n uint64) {
	var files syscall.Rlimit
	env.Check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	if files.Cur < n {
		env.Lacks(t, fmt.Sprint(n, " descriptors"), fmt.Errorf("the limit is %d", files.Cur))
	}
}

func TestAsManyAs4096Attachments(t *testing.T) {
	if testing.Short() {
		t.Skip("the kernel takes seconds over so many locks")
	}
	needDescriptors(t, 5000)
	first := testseg.New(t, 16*env.MiB)
	for range 4096 - 1 {
		env.OK(t, env.Must(queue.Open[int](testseg.Attach(t, first), "queue")).TryPush(1))
	}
	f := env.Must(first.File())
	defer f.Close()
	env.Is(t, env.Err(segment.FromFile(f)), segment.ErrBusy, "4096")
	stats := env.Must(first.QuickStats())
	env.Equal(t, "peers", len(stats.Peers), 4096)
	env.Equal(t, "messages", stats.Objects[0].Len, 4096-1)
}

func TestAtLeast1024Attachments(t *testing.T) {
	needDescriptors(t, 2048)
	name := testseg.Name(t)
	all := []*segment.Segment{create(t, name)}
	for {
		s, err := segment.Open(name)
		if err != nil {
			env.Is(t, err, segment.ErrBusy, strconv.Itoa(len(all)))
			break
		}
		all = append(all, testseg.Keep(t, s))
		env.OK(t, env.Must(queue.Open[int](s, "queue")).TryPush(1))
	}
	env.Equal(t, "there were enough", len(all) >= 1024, true)
	env.OK(t, all[500].Close())
	stats := testseg.Rest(t, open(t, name))
	env.Equal(t, "peers", len(stats.Peers), len(all))
	env.Equal(t, "messages", stats.Objects[0].Len, len(all)-1)
}

// Each attachment that allocates takes a page for a while, and there are more of them than pages.
func TestManyAttachmentsDoNotFillASmallSegment(t *testing.T) {
	s := testseg.New(t, env.MiB)
	var all []containers
	for range 100 {
		all = append(all, openContainers(testseg.Attach(t, s)))
	}
	for n, c := range all {
		env.OK(t, c.add(n))
	}
}

func TestAtLeast65536NamedObjects(t *testing.T) {
	s, n := testseg.New(t, 64*env.MiB), env.Scale(65536, 2048)
	for i := range n {
		if name := strconv.Itoa(i); i%4 == 0 {
			q := env.Must(queue.Open[int](s, name))
			env.Check(errors.Join(q.TryPush(i), q.Close()))
		} else {
			*env.Must(offptr.Named[int](s, name, nil)).Deref(s) = i
		}
	}
	other := testseg.Attach(t, s)
	env.Equal(t, "objects", len(testseg.Rest(t, other).Objects), n)
	for i := range n {
		if name := strconv.Itoa(i); i%4 == 0 {
			env.Check(queue.Remove(other, name))
		} else {
			env.Equal(t, name, *env.Must(offptr.Lookup[int](other, name)).Deref(other), i)
			env.Check(offptr.RemoveNamed(other, name))
		}
	}
	env.Equal(t, "bytes in use", testseg.Rest(t, s, other).Used, 0)
}

func TestFullSegmentOpensAndDrains(t *testing.T) {
	const entries, handles = 600, 21 // of each container: 63 in all
	s := testseg.New(t, env.MiB)
	c := openContainers(s)
	for n := range entries {
		env.OK(t, c.add(n))
	}
	testseg.Fill(t, s)
	env.Is(t, env.Err(offptr.New[int](s)), segment.ErrNoSpace, "8 bytes needed", "1048576")
	env.Is(t, env.Err(queue.Open[int](s, "new")), segment.ErrNoSpace, `"new"`)

	var late [handles]containers
	for i := range late {
		late[i] = openContainers(testseg.Attach(t, s))
	}
	testseg.Rest(t, s)
	env.OK(t, env.Together(entries, func(n int) error { // many more goroutines than there is room for guards
		c := late[n%handles]
		d, err := c.queue.TryReceive()
		if err != nil {
			return err
		}
		_, inList, err1 := c.list.LoadAndDelete(d.Value())
		_, inMap, err2 := c.hash.LoadAndDelete(d.Value())
		if !inList || !inMap {
			err = errors.New("an entry is missing")
		}
		return errors.Join(err, err1, err2, d.Ack())
	})())
	for _, c := range late {
		env.OK(t, c.close())
	}
	for _, o := range testseg.Rest(t, s).Objects {
		env.Equal(t, o.Name, o.Len, 0)
	}
	env.OK(t, c.add(0))
}

func TestFullSegmentLetsObjectsBeRemoved(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := openContainers(s)
	for n := 0; c.hash.Store(n, n) == nil; {
		n++
	}
	env.OK(t, c.close())
	testseg.Fill(t, s)
	env.OK(t, hashmap.Remove(testseg.Attach(t, s), "map"))
	for range 16 { // the filler pins each slab in which the leaves had left a block free
		env.OK(t, env.Err(offptr.MakeSlice[byte](s, 16_000)))
	}
}
