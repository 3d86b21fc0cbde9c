package wait

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// crowd is how many followers are woken for each sleep that times out, on
// average: thousands would otherwise cost more than an idle process should.
const crowd = 64

// round gathers the followers that armed the Signal at one value.
type round struct {
	over          chan struct{}
	armed, deaths uint64
	size          atomic.Int32
	naps          int
}

func (w *Waiter) sleep(ctx context.Context) error {
	g := w.Gate
	if !g.host.Retain() {
		return fault.ErrClosed
	}
	defer g.host.Release()
	if !w.leading && !w.follow(ctx) {
		return g.ended(ctx)
	}
	g.relay(0)
	if w.idle {
		w.idle = w.sleepByProxy(ctx)
	} else {
		w.idle = g.doze(ctx, uint32(w.armed), MaxSleep)
	}
	g.relay(1)
	if w.slept = true; w.Own && !w.idle {
		w.resign() // our look may take long, and only the sleeper passes on news
	}
	err := g.ended(ctx)
	if err != nil && !w.idle {
		sys.FutexWakeOne(g.signal.word.Futex()) // we may have been the one woken
	}
	return err
}

// proxy is a goroutine that sleeps in the kernel for an idle waiter. Each entry to
// a system call makes the runtime's monitor thread poll for 10 ms, which at one entry
// per MaxSleep would cost more than all else in an idle process. Timers do not.
type proxy struct {
	stop  context.CancelFunc
	woken chan struct{}
	timer *time.Timer
}

// sleepByProxy keeps its proxy from one sleep to the next: once in the kernel, it
// can be woken whatever the word has become.
func (w *Waiter) sleepByProxy(ctx context.Context) (timedOut bool) {
	g, armed := w.Gate, uint32(w.armed)
	if w.proxy == nil {
		if !g.host.Retain() {
			return false
		}
		life, stop := context.WithCancel(context.Background())
		p := &proxy{stop, make(chan struct{}), time.NewTimer(MaxSleep)}
		w.proxy = p
		go func() {
			defer close(p.woken)
			defer g.host.Release()
			g.doze(life, armed, time.Hour)
		}()
	}
	w.proxy.timer.Reset(UntilBeat())
	select {
	case <-w.proxy.woken:
		w.dismiss()
	case <-w.proxy.timer.C:
		return true
	case <-ctx.Done():
	}
	return false
}

func (w *Waiter) dismiss() {
	if w.proxy != nil {
		w.proxy.stop()
		w.proxy.timer.Stop()
		w.proxy = nil
	}
}

// relay ends the round if there has been a notification, or one may have been lost.
func (g *Gate) relay(naps int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.round
	if r == nil {
		return
	}
	if r.naps += naps; r.naps > int(r.size.Load())/crowd || r.armed != g.signal.word.Load() || r.deaths != g.host.Deaths() {
		close(r.over)
		g.round = nil
	}
}

// follow waits for the sleeper's word, or to take its place, and reports whether it has.
func (w *Waiter) follow(ctx context.Context) (leading bool) {
	g := w.Gate
	g.relay(0)
	g.mu.Lock()
	if g.round == nil {
		g.round = &round{over: make(chan struct{}), armed: w.armed, deaths: g.host.Deaths()}
	}
	r := g.round
	g.mu.Unlock()
	r.size.Add(1)
	defer r.size.Add(-1)
	if r.armed != w.armed || g.signal.word.Load() != w.armed {
		return false
	}
	select {
	case g.turn <- struct{}{}:
		w.leading = true
	case <-r.over:
	case <-ctx.Done():
	case <-g.life.Done():
	}
	return w.leading
}

// doze sleeps in the kernel while the word is value.
func (g *Gate) doze(ctx context.Context, value uint32, limit time.Duration) (timedOut bool) {
	defer threads.Add(-1)
	if threads.Add(1) > maxThreads {
		time.Sleep(UntilBeat())
		return false
	}
	word := g.signal.word.Futex() // rouse may outlive the mapping, when even this would fault
	var awake atomic.Bool
	defer awake.Store(true)
	rouse := func() {
		// The first wake-up may come before the sleep has begun.
		for !awake.Load() {
			sys.FutexWake(word)
			time.Sleep(200 * time.Microsecond)
		}
	}
	if !shm.Simulated {
		defer context.AfterFunc(g.life, rouse)()
		if ctx.Done() != nil {
			defer context.AfterFunc(ctx, rouse)()
		}
	}
	return sys.FutexWait(word, value, limit)
}
