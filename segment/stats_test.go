package segment_test

import (
	"encoding/json"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestStats(t *testing.T) {
	s := testseg.New(t, env.MiB)
	other := testseg.Attach(t, s)
	env.Must(queue.Open[int](other, "queue", queue.WithLimit(9)))
	c := openContainers(other)
	env.OK(t, errors.Join(c.add(1), c.add(2), c.list.Close(), env.Err(c.queue.TryReceive()), env.Err(offptr.New[[64]byte](s))))
	counter(s)

	got := testseg.Rest(t, s, other)
	want := segment.Stats{
		Size: env.MiB, Committed: got.Committed, Used: 64, Loose: 64,
		Objects: []segment.ObjectStats{
			{Name: "counter", Kind: "value", Type: "atomic.Int64", Len: 1},
			{Name: "list", Kind: "list", Key: "int", Type: "int", Len: 2},
			{Name: "map", Kind: "map", Key: "int", Type: "int", Len: 2},
			{Name: "queue", Kind: "queue", Type: "int", Len: 2, Unacked: 1, Limit: 9, Added: 2},
		},
		Peers: []segment.PeerStats{
			{PID: os.Getpid(), Self: true, Open: []string{}},
			{PID: os.Getpid(), Open: []string{"map", "queue"}, Unacked: 1},
		},
	}
	for _, o := range got.Objects {
		want.Used += o.Bytes
	}
	vary := cmp.Options{cmpopts.IgnoreFields(segment.ObjectStats{}, "Bytes"), cmpopts.IgnoreFields(segment.PeerStats{}, "Program")}
	env.Equal(t, "difference", cmp.Diff(want, got, vary), "")

	var back segment.Stats
	env.OK(t, json.Unmarshal(env.Must(json.Marshal(got)), &back))
	env.Equal(t, "difference after JSON", cmp.Diff(got, back), "")
}

func TestCheckNamesTheDamagedObject(t *testing.T) {
	const key = 0x1122334455667788
	s := testseg.New(t, env.MiB)
	c := openContainers(s)
	env.OK(t, c.hash.Store(key, 0))
	words := unsafe.Slice((*uint64)(s.Base()), env.MiB/8)
	for i := range words {
		atomic.CompareAndSwapUint64(&words[i], key, key+1)
	}
	env.Is(t, s.Check(), segment.ErrCorrupt, `map "map"`, "hash")
	env.OK(t, c.queue.TryPush(1))
}

func TestBusySegmentIsNeverCalledCorrupt(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	var done atomic.Bool
	defer done.Store(true)
	c := openContainers(testseg.Attach(t, s))
	working := env.Together(2, func(i int) (err error) {
		for n := i; err == nil && !done.Load(); n += 2 {
			err = errors.Join(c.add(n%20), env.Err(c.queue.TryPop()), env.Err(offptr.Named[int](s, string(rune('a'+i)), nil)),
				offptr.RemoveNamed(s, string(rune('a'+i))))
		}
		return err
	})
	for range env.Scale(300, 20) {
		if err := s.Check(); !errors.Is(err, segment.ErrBusy) {
			env.OK(t, err)
		}
		env.OK(t, env.Err(s.Stats()))
	}
	done.Store(true)
	env.OK(t, working())
}
