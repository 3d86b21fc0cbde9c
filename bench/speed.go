package main

import "slices"

func init() {
	blockingPingPong := []rival{{sides: socketSides(connPingPong)}, {sides: []side{channelPingPong()}}}
	addSuite(suite{name: "speed", order: 1, rows: []row{
		{
			name: "stream8", unit: perSecond, ours: casement(streamOf(openWords).workerGroup().rate),
			rivals: slices.Concat([]rival{
				{sides: rings("stream8"), must: 2, aim: 4},
				{sides: bothSizes("Boost spsc_queue", "boost-spsc", "stream8"), must: 0.85, aim: 1},
			}, plainGo[uint64](8, 1)),
		},
		{
			name: "stream64", unit: perSecond, ours: casement(streamOf(openLines).workerGroup().rate),
			rivals: orElse(rival{sides: rings("stream64"), must: 1.5, aim: 3}, plainGo[message64](64, 1)),
		},
		{
			name: "mpmc8", unit: perSecond, ours: casement(streamOf(openWords).withPairs(2).workerGroup().rate),
			rivals: orElse(rival{sides: rings("mpmc8"), must: 1.5, aim: 3}, plainGo[uint64](8, 2)),
		},
		{
			name: "stream4k", unit: perSecond, ours: casement(streamOf(openPages).workerGroup().rate),
			rivals: orElse(rival{sides: rings("stream4k"), must: 1.1, aim: 1.5}, plainGo[message4k](4096, 1)),
		},
		framesRow("frames64k", 64<<10),
		framesRow("frames3m", 3<<20),
		{
			name: "stream8-ack", unit: perSecond, ours: casement(streamOf(openAckedWords).workerGroup().rate),
			rivals: orElse(rival{sides: rings("stream8"), must: 1, aim: 2}, plainGo[uint64](8, 1)),
		},
		{
			name: "bytes100", unit: perSecond, ours: casement(streamOf(openByteSlices).workerGroup().rate),
			rivals: orElse(rival{must: 3, aim: 6, sides: slices.Concat(
				bothSizes("Boost message_queue", "boost-mq", "bytes100"),
				bothSizes("Boost message_queue, blocking", "boost-mq", "bytes100-blocking"),
			)}, plainGo[[12]uint64](100, 1)),
		},
		{
			name: "batch8", unit: perSecond, ours: casement(streamOf(openBatches).workerGroup().rate),
			rivals: []rival{{sides: bothSizes("rte_ring bursts", "rte-ring", "batch8"), must: 1, aim: 1.5}},
		},
		{
			name: "pingpong", unit: nanoseconds, ours: casement(queuePingPong(true).cost),
			rivals: orElse(rival{sides: bothSizes("rte_ring", "rte-ring", "pingpong"), must: 0.7, aim: 1}, blockingPingPong),
		},
		{
			name: "pingpong-blocking", unit: nanoseconds, ours: casement(queuePingPong(false).cost),
			rivals: slices.Concat([]rival{
				{sides: []side{native("POSIX mq", "queues-1024", "posix-mq", "pingpong-blocking")}, must: 10, aim: 40},
			}, blockingPingPong),
		},
		structRow(),
		latencyRow("latency-p50", latency(0.5)),
		latencyRow("latency-p99", func(open func(*worker) conn) measurer { return longer(4, latency(0.99)(open)) }),
		{
			name: "list256", unit: perSecond, ours: casement(betweenProcesses(2, 256, openList).rate),
			rivals: []rival{{sides: []side{native("libcds (one process)", "sets", "cds-list", "list256")}, must: 2, aim: 5}},
		},
		{
			name: "map1m", unit: perSecond, ours: casement(betweenProcesses(2, million, openMap).rate),
			rivals: []rival{
				{sides: []side{boostMap("map1m")}, must: 0.6, aim: 1},
				{sides: []side{native("LMDB", "sets", "lmdb", "map1m")}, must: 2},
				{sides: []side{{name: "sync.Map (one process)", measure: betweenThreads(million, newSyncMap).rate}}, must: 1},
				{sides: []side{{name: "xsync.Map (one process)", measure: betweenThreads(million, newXsyncMap).rate}}, must: 0.6, aim: 1},
			},
		},
		lookupRow("lookup1k", 1024, numberKey),
		lookupRow("lookup1m", million, numberKey),
		lookupRow("lookup1k-string", 1024, stringKey),
		lookupRow("lookup1m-string", million, stringKey),
		{
			name: "skiplist1m", unit: perSecond, ours: casement(betweenProcesses(2, million, openSkipList).rate),
			rivals: []rival{
				{sides: []side{native("libcds (one process)", "sets", "cds-skiplist", "map1m")}, must: 3, aim: 6},
				{sides: []side{native("LMDB", "sets", "lmdb", "map1m")}, must: 2, aim: 4},
			},
		},
		{
			name: "alloc64", unit: perSecond, ours: casement(newWorkerGroup(2, alloc64).rate),
			rivals: []rival{{sides: []side{boostAllocator("alloc64")}, must: 20, aim: 50}},
		},
		mutexRow("mutex", 1),
		mutexRow("mutex-contended", 2),
		semaphoreRow("semaphore", 1).local(),
		semaphoreRow("semaphore-contended", 2),
	}})
}

func rings(workload string) []side {
	return slices.Concat(bothSizes("rte_ring", "rte-ring", workload), bothSizes("ck_ring", "ck-ring", workload))
}

func boostAllocator(workload string) side {
	return native("Boost.Interprocess", "sets", "boost-alloc", workload)
}

func boostMap(workload string) side {
	return native("Boost concurrent_flat_map", "flat", "boost-flat", workload)
}

// plainGo is a stream through a socket and through a channel.
func plainGo[M any](size, pairs int) []rival {
	return []rival{{sides: []side{socketStream(size, pairs)}}, {sides: []side{channelStream[M](pairs)}}}
}

// orElse is a rival, and those that stand in for it if it is left out.
func orElse(first rival, others []rival) []rival {
	rivals := []rival{first}
	for _, v := range others {
		v.standIn = true
		rivals = append(rivals, v)
	}
	return rivals
}

func latencyRow(name string, over func(open func(*worker) conn) measurer) row {
	return row{
		name: name, unit: microseconds, ours: casement(over(func(w *worker) conn { return openQueueConn(w) })),
		rivals: []rival{{sides: socketSides(over), must: 1, aim: 2}},
	}
}

func mutexRow(name string, workers int) row {
	return row{
		name: name, unit: nanoseconds, ours: casement(newWorkerGroup(workers, lockAndCount).cost), anyMode: workers == 1,
		rivals: []rival{{sides: []side{native("robust pthread mutex", "mutex", "pthread-robust", name)}, must: 1, aim: 1.5}},
	}
}

func semaphoreRow(name string, workers int) row {
	return versus(name, nanoseconds, newWorkerGroup(workers, acquireAndCount).cost, "sync.Mutex", newWorkerGroup(workers, lockAndCount).cost)
}
