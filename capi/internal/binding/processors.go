package binding

// A thread that has returned to C, or that sleeps on a futex, keeps one of the runtime's processors until the monitor
// takes the processor back. The monitor is slow here (see threads.c). So there are processors to spare for each such thread.

import (
	"runtime"
	"sync"
)

// mostProcessors bounds the collector's threads. Beyond it, calls wait for the monitor.
const mostProcessors = 128

var sleepers struct {
	sync.Mutex
	callers, watches, processors int
}

// CountCallers says how many threads of C are making calls.
func CountCallers(threads int) {
	sleepers.Lock()
	defer sleepers.Unlock()
	sleepers.callers = threads
	addProcessors()
}

func countWatches(more int) {
	sleepers.Lock()
	defer sleepers.Unlock()
	sleepers.watches += more
	addProcessors()
}

// addProcessors counts each sleeper twice, since an idle sleeper has a proxy. Adding processors stops the world, so it is done seldom.
func addProcessors() {
	needed := min(2*(sleepers.callers+sleepers.watches)+1, mostProcessors)
	if needed <= sleepers.processors {
		return
	}
	sleepers.processors = max(min(needed*3/2, mostProcessors), runtime.GOMAXPROCS(0))
	runtime.GOMAXPROCS(sleepers.processors)
}
