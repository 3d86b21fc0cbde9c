package main

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Waiting on a machine that has other work: processes that want the cores, and goroutines that want the threads.

func init() {
	ours, pipes := casement(queuePingPong(false).cost), pipeSides(connPingPong)
	stream, socket := casement(streamOf(openWords).workerGroup().rate), socketStream(8, 1)
	oneBusyCore := func(s side) side { return onOneCore(besideBusy(1, s)) }
	twoBusyCores := func(s side) side { return besideBusy(2, s) }
	addSuite(suite{name: "busy", order: 2, rows: []row{
		{
			name: "busy-pingpong", unit: nanoseconds, ours: oneBusyCore(ours), anyMode: true,
			rivals: []rival{{sides: []side{oneBusyCore(pipes[0]), oneBusyCore(pipes[1])}, must: 0.9, aim: 1.5}},
		},
		{
			name: "busy-pingpong-2", unit: nanoseconds, ours: twoBusyCores(ours), anyMode: true,
			rivals: []rival{{sides: []side{twoBusyCores(pipes[0]), twoBusyCores(pipes[1])}, must: 0.9, aim: 1.5}},
		},
		{
			name: "busy-stream", unit: perSecond, ours: oneBusyCore(stream), anyMode: true,
			rivals: []rival{{sides: []side{oneBusyCore(socket)}, must: 1}},
		},
		{
			name: "busy-goroutines", unit: nanoseconds, ours: casement(besideBusyGoroutines(func(w *worker) conn { return openUnpinnedQueueConn(w) })),
			rivals: []rival{{sides: pipeSides(besideBusyGoroutines)}}, anyMode: true,
		},
		fewThreadsRow("few-threads", 2),
		fewThreadsRow("few-threads-16", 16),
	}})
}

// besideBusy runs a side while each of the first cores also has a process that never sleeps.
func besideBusy(cores int, s side) side {
	measure := longer(2, s.measure) // a time slice is long beside a run
	s.measure = func(t trial) (float64, error) {
		for core := range cores {
			busy := exec.Command("sh", "-c", "while :; do :; done")
			busy.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			if err := busy.Start(); err != nil {
				return 0, err
			}
			defer func() {
				_ = busy.Process.Kill() // fails only if it has exited
				_ = busy.Wait()         // reports the kill
			}()
			if err := unix.SchedSetaffinity(busy.Process.Pid, cpuOf(core)); err != nil {
				return 0, os.NewSyscallError("sched_setaffinity", err)
			}
		}
		return measure(t)
	}
	return s
}

// besideBusyGoroutines is a round trip whose client shares each of its threads with a goroutine that never waits.
func besideBusyGoroutines(open func(*worker) conn) measurer {
	return longer(2, connPingPong(func(w *worker) conn {
		for range (1 - w.Index) * runtime.GOMAXPROCS(0) {
			go func() {
				for w.more() {
				}
			}()
		}
		return open(w)
	}))
}

// fewThreadsRow is so many clients, each with a server of its own, as goroutines on two threads.
func fewThreadsRow(name string, clients int) row {
	queues := func(w *worker) func(string) conn {
		s := w.attach()
		return func(name string) conn {
			q := openQueue[uint64](s, name, queueLimit)
			return queueConn{q, q}
		}
	}
	channels := func(*worker) func(string) conn {
		return func(string) conn { return make(channelConn, channelCapacity) }
	}
	return row{
		name: name, unit: microseconds, ours: casement(clientsAndServers(clients, queues).cost), anyMode: true,
		rivals: []rival{{sides: []side{{name: channelName, measure: clientsAndServers(clients, channels).cost}}, must: 0.8, aim: 1}},
	}
}

// clientsAndServers counts round trips in which each end works on the message. Its connections lead back to themselves.
func clientsAndServers(clients int, opener func(*worker) func(name string) conn) workerGroup {
	g := newWorkerGroup(1, func(w *worker) {
		open, conns := opener(w), make([]conn, 2*clients)
		for i := range conns {
			conns[i] = open(string(rune('A' + i)))
		}
		w.start()
		w.together(len(conns), func(g int) totals {
			in, out := conns[g], conns[g^1]
			var n uint64
			if g%2 == 1 {
				for v := in.receive(); v != 0; v = in.receive() {
					work()
					out.send(v)
				}
				return totals{}
			}
			for ; w.more(); n++ {
				work()
				out.send(valueOf(g, n))
				check(in.receive() == valueOf(g, n), "wrong echo")
			}
			out.send(0)
			return totals{ops: n}
		})
		w.finish(totals{})
	})
	g.env = []string{"GOMAXPROCS=2"}
	return g
}

// work keeps its thread busy for 50 µs.
func work() {
	for began := time.Now(); time.Since(began) < 50*time.Microsecond; {
	}
}
