package main

// scaleRounds is few, because these rows look for growth by a factor and some take seconds to set up.
const scaleRounds = 3

func init() {
	pinned := streamOf(openWords)
	two, free := pinned.workerGroup(), pinned.withGoroutines(1).workerGroup()
	oneProc := free
	oneProc.env = []string{"GOMAXPROCS=1"}
	oneCoreSockets := socketSides(connPingPong)
	for i, s := range oneCoreSockets {
		oneCoreSockets[i] = onOneCore(s)
	}

	rows := []row{
		versus("backlog-1m", nanoseconds, backlog(million).cost, "backlog of 1,024", backlog(1024).cost).local(),
		versus("backlog-10m", nanoseconds, backlog(10*million).cost, "backlog of 1 M", backlog(million).cost).local(),
		versus("held-100k", nanoseconds, crowded(100_000, false, 0).cost, "100 held", crowded(100, false, 0).cost).local(),
		versus("held-100k-acked", nanoseconds, crowded(100_000, true, 0).cost, "100 held", crowded(100, false, 0).cost).local(),
		versus("held-100k-delayed", nanoseconds, crowded(100_000, false, 1).cost, "100 held", crowded(100, false, 1).cost).local(),
		versus("delayed-10k", nanoseconds, besideDelayed(10_000).cost, "none delayed", besideDelayed(0).cost).local(),
		versus("push-near-limit", nanoseconds, nearLimit(pushWord).cost, "TryPush", nearLimit(tryPushWord).cost).local(),
		versus("processes-16", nanoseconds, pinned.withPairs(8).workerGroup().cost, "2 processes", two.cost),
		versus("processes-128", nanoseconds, pinned.withPairs(64).workerGroup().cost, "2 processes", two.cost),
		versus("goroutines-1000", nanoseconds, pinned.withGoroutines(1000).workerGroup().cost, "1 goroutine", free.cost),
		versus("gomaxprocs-1", nanoseconds, oneProc.cost, "default GOMAXPROCS", free.cost),
		{
			name: "one-core-stream", unit: perSecond, ours: onOneCore(casement(two.rate)), anyMode: true,
			rivals: []rival{{sides: []side{onOneCore(socketStream(8, 1))}, must: 1}},
		},
		{
			name: "one-core-pingpong", unit: nanoseconds, ours: onOneCore(casement(queuePingPong(false).cost)), anyMode: true,
			rivals: []rival{{sides: oneCoreSockets, must: 1}},
		},
		fullness("alloc-1g", nanoseconds, allocateWhenFull),
		fullness("open-1g", microseconds, openWhenFull),
		fullness("recover-1g", microseconds, recoverWhenFull),
		bounded("backup-pause", milliseconds, backupPause(8<<20), 200e6),
		bounded("backup-pause-1g", milliseconds, backupPause(1<<30), 1200e6),
		fullness("backup-1g", milliseconds, backupTime),
		fullness("restore-1g", milliseconds, restoreTime),
		versus("map-10m", nanoseconds, betweenProcesses(1, 10*million, openMap).cost,
			"1 M keys", betweenProcesses(1, million, openMap).cost).local().once(),
		versus("skiplist-1m", nanoseconds, betweenProcesses(1, million, openSkipList).cost,
			"100,000 keys", betweenProcesses(1, 100_000, openSkipList).cost).local(),
		bounded("skiplist-bytes", bytesEach, newWorkerGroup(1, skipListBytes).figure, 40).aiming(30),
		bounded("queued-bytes", bytesEach, newWorkerGroup(1, queuedBytes).figure, 24),
		bounded("map-bytes", bytesEach, newWorkerGroup(1, mapBytes(million, 0)).figure, 40).aiming(30),
		versus("map-churn-bytes", bytesEach, newWorkerGroup(1, mapBytes(million/8, 4*million)).figure,
			"before the churn", newWorkerGroup(1, mapBytes(million/8, 0)).figure).local().once(),
		bounded("idle-cpu", percent, longer(10, newWorkerGroup(1, idleWaiter).figure), 0.5),
		bounded("idle-3000", percent, longer(20, newWorkerGroup(1, idleCrowd).figure), 33),
		bounded("mutex-wait-p95", microseconds, longer(10, newWorkerGroup(2, waitBesideHog).figure), 10e6),
	}
	for i := range rows {
		if rows[i].rounds == 0 {
			rows[i].rounds = scaleRounds
		}
	}
	addSuite(suite{name: "scale", order: 2, rows: rows})
}

// versus compares Casement with itself on a smaller job.
func versus(name string, u unit, large measurer, smallName string, small measurer) row {
	return row{name: name, unit: u, ours: casement(large), rivals: []rival{beside(smallName, small)}}
}

// fullness compares a segment that has 1 GiB in use with one that has 100 MiB.
func fullness(name string, u unit, with func(used uint64) measurer) row {
	return versus(name, u, with(1<<30), "100 MiB in use", with(100<<20)).local().once()
}

// bounded is a figure of Casement's alone, which hardly varies and must not pass a bound.
func bounded(name string, u unit, measure measurer, atMost float64) row {
	return row{name: name, unit: u, ours: casement(measure), atMost: &atMost}.local().once()
}

func (r row) local() row { r.anyMode = true; return r }
func (r row) once() row  { r.rounds = 1; return r }

// within sets the targets of a row from versus: how many times its rival's figure it may be, and aims to be.
func (r row) within(atMost, aim float64) row {
	r.rivals[0].must = 1 / atMost
	if aim > 0 {
		r.rivals[0].aim = 1 / aim
	}
	return r
}

func (r row) aiming(figure float64) row { r.aimAt = figure; return r }
