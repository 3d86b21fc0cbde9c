//go:build !sim

package segment_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

func backupOf(t *testing.T, s *segment.Segment) []byte {
	t.Helper()
	var backup bytes.Buffer
	env.OK(t, s.Backup(env.Context(t), &backup))
	return backup.Bytes()
}

func restored(t *testing.T, backup []byte, size int64, opts ...segment.Option) *segment.Segment {
	t.Helper()
	s, err := segment.Restore(testseg.Name(t), size, bytes.NewReader(backup), opts...)
	env.OK(t, err)
	return testseg.Keep(t, s)
}

// backupWriter is a function as an io.Writer.
type backupWriter func([]byte) (int, error)

func (w backupWriter) Write(b []byte) (int, error) { return w(b) }

func TestARestoreIsLikeAKillOfEverybody(t *testing.T) {
	s, ctx := testseg.New(t, 8*env.MiB), env.Context(t)
	jobs := env.Must(queue.Open[string](s, "jobs"))
	env.Must(jobs.PushBatch(ctx, []string{"held", "waiting"}))
	held := env.Must(jobs.Receive(ctx))
	env.Must(queue.Open[int](s, "replies", queue.WithAutoRemove()))
	env.Must(env.Must(sync.OpenSemaphore(s, "leader", 1)).Acquire(ctx))
	mutex := env.Must(offptr.Named[sync.Mutex](s, "mutex", nil))
	env.Must(mutex.Deref(s).Lock(ctx, s))
	const keys = 100 // so many that the transaction stages them as it reads
	m := env.Must(hashmap.Open[int, int](s, "map"))
	for k := range keys {
		env.OK(t, m.Store(k, 1))
	}
	var backup []byte
	env.Must(env.Must(cache.Open[int, string](s, "cache", env.MiB, cache.WithComputeTimeout(time.Hour))).LoadOrCompute(ctx, 1,
		func(context.Context) (string, time.Duration, error) {
			return "original", 0, txn.Do(ctx, s, func(tx *txn.Tx) (err error) {
				for k := range keys {
					v, _, loadErr := m.In(tx).Load(k)
					err = errors.Join(err, loadErr, m.In(tx).Store(k, v+1))
				}
				err = errors.Join(err, held.AckIn(tx), jobs.In(tx).PushAfter("never", time.Nanosecond))
				backup = backupOf(t, s)
				return err
			})
		}))

	r := restored(t, backup, 0)
	stats := testseg.Rest(t, r)
	env.Equal(t, "peers", len(stats.Peers), 1)
	env.Is(t, env.Err(queue.Lookup[int](r, "replies")), fs.ErrNotExist)
	jobs = env.Must(queue.Lookup[string](r, "jobs"))
	env.Equal(t, "messages", env.Must(jobs.Len()), 2)
	again := env.Must(jobs.TryReceive())
	env.Equal(t, "the first message and its attempts", [2]any{again.Value(), again.Attempts()}, [2]any{"held", 2})
	env.Equal(t, "the permit is free", env.Must(env.Must(sync.OpenSemaphore(r, "leader", 1)).TryAcquire()) != nil, true)
	env.Equal(t, "the mutex's owner has died", env.Must(mutex.Deref(r).Lock(ctx, r)), true)
	env.OK(t, env.Must(hashmap.Lookup[int, int](r, "map")).Range(func(_, v int) bool {
		env.Equal(t, "a value", v, 1)
		return true
	}))
	computed := env.Must(env.Must(cache.Lookup[int, string](r, "cache")).LoadOrCompute(ctx, 1,
		func(context.Context) (string, time.Duration, error) { return "restored", 0, nil }))
	env.Equal(t, "the claimed key", computed, "restored")
}

// Each callback makes a backup, which succeeds only if the call around it can be paused.
func TestNoCallbackHoldsABackupUp(t *testing.T) {
	type objects struct {
		s *segment.Segment
		m *hashmap.Map[int, []byte]
		o *skiplist.Map[int, int]
		q *queue.Queue[[]byte]
	}
	const small, large = 1, 2
	ctx := context.Background()
	update := func(key int) func(objects, func()) error {
		return func(o objects, backUp func()) error {
			return env.Err(o.m.Update(key, func([]byte, bool) ([]byte, hashmap.Op) { backUp(); return nil, hashmap.Set }))
		}
	}
	inPlace := func(backUp func()) func([]byte) error { return func([]byte) error { backUp(); return nil } }
	for name, call := range map[string]func(o objects, backUp func()) error{
		"Update": update(small), "Update of a large value": update(large),
		"Range":             func(o objects, f func()) error { return o.m.Range(func(int, []byte) bool { f(); return false }) },
		"LoadInPlace":       func(o objects, f func()) error { return env.Err(hashmap.LoadInPlace(o.m, large, inPlace(f))) },
		"StoreInPlace":      func(o objects, f func()) error { return hashmap.StoreInPlace(o.m, large, 5000, inPlace(f)) },
		"PushInPlace":       func(o objects, f func()) error { return queue.PushInPlace(ctx, o.q, 10, inPlace(f)) },
		"PushInPlace, long": func(o objects, f func()) error { return queue.PushInPlace(ctx, o.q, env.MiB, inPlace(f)) },
		"PopInPlace":        func(o objects, f func()) error { return queue.PopInPlace(ctx, o.q, inPlace(f)) },
		"ReceiveInPlace": func(o objects, f func()) error {
			return queue.ReceiveInPlace(ctx, o.q, func(*queue.Delivery[[]byte]) error { f(); return nil })
		},
		"Consume": func(o objects, f func()) error {
			return o.q.Consume(ctx, 2, func(context.Context, *queue.Delivery[[]byte]) error { f(); return o.q.CloseSend() })
		},
		"a transaction's Range": func(o objects, f func()) error {
			return txn.Do(ctx, o.s, func(tx *txn.Tx) error {
				return errors.Join(o.q.In(tx).Push(nil), o.o.In(tx).Range(func(int, int) bool { f(); return true }), o.m.In(tx).Delete(small))
			})
		},
		"after Close": func(o objects, f func()) error {
			return queue.PopInPlace(ctx, o.q, func([]byte) error { env.Check(o.s.Close()); f(); return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := testseg.New(t, 8*env.MiB)
			s := testseg.Attach(t, other)
			o := objects{s, env.Must(hashmap.Open[int, []byte](s, "m")), env.Must(skiplist.Open[int, int](s, "o")), env.Must(queue.Open[[]byte](s, "q"))}
			env.OK(t, errors.Join(o.m.Store(small, nil), o.m.Store(large, make([]byte, 10_000)), o.o.Store(1, 1), o.q.TryPush(nil)))
			var backup bytes.Buffer
			err, by := errors.New("the callback has not run"), s
			if name == "after Close" {
				by = other
			}
			env.OK(t, call(o, func() { err = by.Backup(ctx, &backup) }))
			env.OK(t, err)
			testseg.Rest(t, restored(t, backup.Bytes(), 0))
			testseg.Rest(t, other)
		})
	}
}

func TestRestoreIntoALargerCeiling(t *testing.T) {
	const size, block = env.MiB, 15 * env.KiB
	fill := func(s *segment.Segment) (blocks []offptr.Slice[byte]) {
		for {
			b, err := offptr.MakeSlice[byte](s, block)
			if err != nil {
				env.Is(t, err, segment.ErrNoSpace)
				return blocks
			}
			b.Deref(s)[block-1] = byte(1 + len(blocks)%255)
			blocks = append(blocks, b)
		}
	}
	s := testseg.New(t, size)
	first := fill(s)
	blocks := len(first)
	for _, size := range []int64{size + 1, 3 * size, 40 * size, 50 * size} { // the descriptors stay, move behind the pages, and move again
		s = restored(t, backupOf(t, s), size)
		env.Equal(t, "the ceiling", testseg.Rest(t, s).Size, size)
		for i, b := range first {
			env.Equal(t, "a block's last byte", b.Deref(s)[block-1], byte(1+i))
		}
		blocks += len(fill(s))
		fresh := len(fill(testseg.New(t, size)))
		env.Equal(t, "it holds as much as a new segment", blocks >= fresh-1, true)
	}
	huge := restored(t, backupOf(t, testseg.New(t, size)), int64(env.Scale(1<<40, 1<<32)))
	env.Equal(t, "it takes little memory", testseg.Rest(t, huge).Committed < size, true)
}

func TestFreePagesAreLeftOut(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	freed := env.Must(offptr.MakeSlice[byte](s, 32*env.MiB))
	kept := env.Must(offptr.MakeSlice[byte](s, 100*env.KiB))
	copy(kept.Deref(s), "kept")
	env.OK(t, offptr.FreeSlice(s, freed))
	backup := backupOf(t, s)
	r := restored(t, backup, 0)
	env.Equal(t, "both are small", len(backup) < env.MiB && testseg.Rest(t, r).Committed < 2*env.MiB, true)
	env.Equal(t, "the block after them", string(kept.Deref(r)[:4]), "kept")
	env.Must(offptr.MakeSlice[byte](r, 32*env.MiB))
}

func TestASymmetricSegmentKeepsItsAddress(t *testing.T) {
	s := testseg.Keep(t, env.Must(segment.Anonymous(env.MiB, segment.WithPlacement(segment.RequireSymmetric))))
	base, backup, name := s.Base(), backupOf(t, s), testseg.Name(t)
	env.Is(t, env.Err(segment.Restore(name, 0, bytes.NewReader(backup))), segment.ErrNotSymmetric)
	env.Is(t, env.Err(segment.Open(name)), fs.ErrNotExist)
	env.OK(t, s.Close())
	env.Eventually(t, "the original is unmapped", func() bool { return s.Base() == nil })
	r := restored(t, backup, 4*env.MiB)
	env.Equal(t, "the address", r.Base(), base)
	env.Equal(t, "symmetric", r.Symmetric(), true)
}

func TestRestoreRefuses(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	env.Must(offptr.MakeSlice[byte](s, 5*env.MiB/2))
	backup, dir := backupOf(t, s), t.TempDir()
	name := filepath.Join(dir, "restored")
	refuse := func(size int64, r io.Reader, want error, mentions ...string) {
		t.Helper()
		env.Is(t, env.Err(segment.Restore(name, size, r)), want, mentions...)
		env.Equal(t, "files made", len(env.Must(os.ReadDir(dir))), 0)
	}
	const header, block = 24, env.MiB + 4
	refuse(2*env.MiB, bytes.NewReader(backup), fs.ErrInvalid, "cannot shrink")
	refuse(-1, bytes.NewReader(backup), fs.ErrInvalid, "out of range")
	refuse(0, nil, fs.ErrInvalid, "nil")
	refuse(0, bytes.NewReader(nil), segment.ErrCorrupt, "empty")
	refuse(0, bytes.NewReader([]byte("{\"key\": 1}\n")), segment.ErrCorrupt, "not a Casement backup")
	refuse(0, env.Must(s.File()), segment.ErrCorrupt, "a segment's file")
	refuse(0, io.MultiReader(bytes.NewReader(backup[:block]), iotest.ErrReader(os.ErrDeadlineExceeded)), os.ErrDeadlineExceeded, "reading the backup")
	for _, at := range []int{3, header - 1, header, header + 200, header + block, len(backup) - 4, len(backup) - 1} {
		refuse(0, bytes.NewReader(backup[:at]), segment.ErrCorrupt, "cut short")
	}
	for _, at := range []int{8, 12, header - 1, header, header + block - 1, header + block, len(backup) - 1} {
		damaged := slices.Clone(backup)
		damaged[at] ^= 1
		refuse(0, bytes.NewReader(damaged), segment.ErrCorrupt, "checksum")
	}
	swapped := slices.Concat(backup[:header], backup[header+block:][:block], backup[header:][:block], backup[header+2*block:])
	refuse(0, bytes.NewReader(swapped), segment.ErrCorrupt, "checksum")

	input := bytes.NewReader(append(backup, "what follows"...))
	testseg.Keep(t, env.Must(segment.Restore(name, 0, iotest.HalfReader(input), segment.WithMode(0o640))))
	env.Equal(t, "bytes left unread", input.Len(), len("what follows"))
	env.Equal(t, "the mode", env.Must(os.Stat(name)).Mode(), 0o640)
	env.Is(t, env.Err(segment.Restore(name, 0, bytes.NewReader(backup))), fs.ErrExist)
}

func TestBackupFailsWithoutHarm(t *testing.T) {
	s, ctx := testseg.New(t, 4*env.MiB), env.Context(t)
	env.Must(offptr.MakeSlice[byte](s, 2*env.MiB))
	reader, closed := io.Pipe()
	env.OK(t, reader.Close())
	env.Is(t, s.Backup(ctx, closed), io.ErrClosedPipe, "writing the backup")
	env.Is(t, s.Backup(ctx, backupWriter(func(b []byte) (int, error) { return len(b) - 1, nil })), io.ErrShortWrite)
	env.Is(t, s.Backup(ctx, nil), fs.ErrInvalid)
	ending, cancel := context.WithCancel(ctx)
	env.Equal(t, "the error", s.Backup(ending, backupWriter(func(b []byte) (int, error) { cancel(); return len(b), nil })), context.Canceled)
	env.Equal(t, "the error", s.Backup(ending, io.Discard), context.Canceled)
	testseg.Rest(t, s, restored(t, backupOf(t, s), 0))
	env.OK(t, s.Close())
	env.Is(t, s.Backup(ctx, io.Discard), segment.ErrClosed)
}

func TestNobodyWaitsForTheWriter(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	m := env.Must(hashmap.Open[int, string](s, "m"))
	env.OK(t, m.Store(1, "before"))
	var backup bytes.Buffer
	env.OK(t, s.Backup(env.Context(t), backupWriter(func(b []byte) (int, error) {
		if backup.Len() == 0 {
			env.OK(t, errors.Join(m.Store(1, "after"), s.Backup(env.Context(t), io.Discard), s.Close()))
		}
		return backup.Write(b)
	})))
	v, _, err := env.Must(hashmap.Lookup[int, string](restored(t, backup.Bytes(), 0), "m")).Load(1)
	env.OK(t, err)
	env.Equal(t, "the value", v, "before")
}

func TestBackupsTakeTurns(t *testing.T) {
	s := testseg.New(t, env.MiB)
	attachments := []*segment.Segment{s, testseg.Attach(t, s)}
	backups := make([]bytes.Buffer, 4)
	env.OK(t, env.Together(len(backups), func(i int) error { return attachments[i%2].Backup(env.Context(t), &backups[i]) })())
	for _, backup := range backups {
		testseg.Rest(t, restored(t, backup.Bytes(), 0))
	}
}

func TestBackupOfASegmentInMemory(t *testing.T) {
	var backup bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(4*env.MiB)))
		q := env.Must(queue.Open[int](testseg.Keep(t, env.Must(s.Reopen())), "q"))
		env.OK(t, q.TryPush(7))
		time.Sleep(time.Hour) // by when the ticks have stopped
		env.OK(t, s.Backup(t.Context(), &backup))
		env.OK(t, q.TryPush(8))
	})
	r := restored(t, backup.Bytes(), 0)
	testseg.Rest(t, r)
	q := env.Must(queue.Lookup[int](r, "q"))
	env.Equal(t, "the length and the message", [2]int{env.Must(q.Len()), env.Must(q.TryPop())}, [2]int{1, 7})
}
