package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// occupyInBulk is occupy with large blocks, which is quicker. A backup copies pages, whatever is in them.
func occupyInBulk(s *segment.Segment, used uint64) {
	const block = 1<<20 - 64
	for range used >> 20 {
		_, err := offptr.MakeSlice[byte](s, block)
		must(err)
	}
}

// backupPause is the longest that a call of another attachment takes during a backup.
func backupPause(used uint64) measurer {
	return newWorkerGroup(1, func(w *worker) {
		s, q := w.attach(), openQueue[uint64](w.attach(), "stream", queueLimit)
		occupyInBulk(s, shrunk(used, w.Quick))
		w.start()
		var isDone atomic.Bool
		go func() {
			must(s.Backup(ctx, io.Discard))
			isDone.Store(true)
		}()
		var longest time.Duration
		for !isDone.Load() {
			begin := now()
			must(q.Push(ctx, 1))
			_, err := q.Pop(ctx)
			must(err)
			longest = max(longest, now()-begin)
		}
		w.report(float64(longest))
	}).figure
}

// backupTime times a whole backup that is discarded.
func backupTime(used uint64) measurer {
	return newWorkerGroup(1, func(w *worker) {
		s := w.attach()
		occupyInBulk(s, shrunk(used, w.Quick))
		w.start()
		begin := now()
		must(s.Backup(ctx, io.Discard))
		w.report(float64(now() - begin))
	}).figure
}

// restoreTime times a restore from memory to /dev/shm.
func restoreTime(used uint64) measurer {
	return newWorkerGroup(1, func(w *worker) {
		s, size := w.attach(), shrunk(used, w.Quick)
		occupyInBulk(s, size)
		backup := bytes.NewBuffer(make([]byte, 0, size+size/8))
		must(s.Backup(ctx, backup))
		dir, err := os.MkdirTemp("/dev/shm", "casement-bench-")
		must(err)
		w.start()
		begin := now()
		restored, err := segment.Restore(filepath.Join(dir, "restored"), 0, backup)
		took := now() - begin
		if err == nil {
			err = restored.Close()
		}
		must(errors.Join(err, os.RemoveAll(dir)))
		w.report(float64(took))
	}).figure
}
