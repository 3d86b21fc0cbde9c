package main

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"

	"github.com/casement/casement/structures/queue"
)

// A jobSystem runs jobs that have nothing in them. Any goroutine may push.
type jobSystem interface {
	push()
	// serve returns at once, and from then on calls handle for each job, on so many goroutines.
	serve(goroutines int, handle func())
}

// A jobLoad is one process that pushes jobs, and another that handles them.
type jobLoad struct {
	open               func(*worker) jobSystem
	producers, workers int // goroutines
	// backlog, unless it is zero, is how many jobs are pushed before the clock starts. None is pushed later.
	backlog uint64
}

// consumeRow has a backlog of a few tenths of a second's work for each side, or none.
func consumeRow(name string, hasBacklog bool) row {
	ours, few, many := jobLoad{openCasementJobs, 1, 4, 0}, jobLoad{openAsynq, 1, 4, 0}, jobLoad{openAsynq, 8, 32, 0}
	if hasBacklog {
		ours.backlog, few.backlog, many.backlog = million, 4000, 4000
	}
	var theirs []side
	for _, l := range []jobLoad{few, many} {
		theirs = append(theirs, onRedis(fmt.Sprintf("asynq, %d goroutines", l.workers), l.workerGroup()))
	}
	return row{name: name, unit: thousandsPerSecond, ours: casement(ours.workerGroup().rate), rivals: []rival{{sides: theirs, must: 30}}}
}

func (l jobLoad) workerGroup() workerGroup {
	return newWorkerGroup(2, func(w *worker) {
		if system := l.open(w); w.Index == 0 {
			l.produce(w, system)
		} else {
			l.consume(w, system)
		}
	})
}

func (l jobLoad) produce(w *worker, system jobSystem) {
	backlog := l.backlog
	if w.Quick {
		backlog /= 10
	}
	for range backlog {
		system.push()
	}
	w.add(totals{count: backlog})
	w.start()
	w.together(l.producers, func(int) (t totals) {
		for ; backlog == 0 && w.more(); t.count++ {
			system.push()
		}
		return t
	})
	w.producersDone.Add(1)
	w.finish(totals{})
}

func (l jobLoad) consume(w *worker, system jobSystem) {
	var handled atomic.Uint64
	w.start()
	system.serve(l.workers, func() { handled.Add(1) })
	w.sleepUntil(func() bool { return w.producersDone.Load() != 0 && handled.Load() >= w.count.Load() })
	n := handled.Load()
	w.finish(totals{ops: n, count: -n})
}

type casementJobs struct{ *queue.Queue[[]byte] }

func openCasementJobs(w *worker) jobSystem {
	return casementJobs{openQueue[[]byte](w.attach(), "jobs", million)}
}

func (q casementJobs) push() { must(q.Push(ctx, nil)) }

func (q casementJobs) serve(goroutines int, handle func()) {
	go func() {
		must(q.Consume(ctx, goroutines, func(context.Context, *queue.Delivery[[]byte]) error {
			handle()
			return nil
		}))
	}()
}

type asynqJobs struct {
	redis  asynq.RedisClientOpt
	client *asynq.Client
}

func openAsynq(*worker) jobSystem {
	redis := asynq.RedisClientOpt{Network: "unix", Addr: os.Getenv(redisSocket), PoolSize: 64}
	return asynqJobs{redis, asynq.NewClient(redis)}
}

func (a asynqJobs) push() {
	_, err := a.client.Enqueue(asynq.NewTask("empty", nil))
	must(err)
}

// serve has the server look at an empty queue again after a millisecond, in place of its default second.
func (a asynqJobs) serve(goroutines int, handle func()) {
	server := asynq.NewServer(a.redis, asynq.Config{Concurrency: goroutines, TaskCheckInterval: time.Millisecond, LogLevel: asynq.ErrorLevel})
	must(server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
		handle()
		return nil
	})))
}
