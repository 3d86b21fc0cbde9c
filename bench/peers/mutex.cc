// A robust, process-shared pthread mutex around a counter.
#include <pthread.h>

#include "harness.h"

void mutex(int workers) {
  struct Guarded {
    pthread_mutex_t mutex;
    u64 counter;
  };
  Shared<Guarded> shared;
  pthread_mutexattr_t attr;
  pthread_mutexattr_init(&attr);
  pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
  check(pthread_mutex_init(&shared->mutex, &attr) == 0, "pthread_mutex_init");

  Shared<Team> team;
  double seconds = team->processes(workers, [&](int i) {
    Team& t = *team;
    Guarded& g = *shared;
    t.start();
    u64 n = 0;
    for (; t.more(); n++) {
      check(pthread_mutex_lock(&g.mutex) == 0, "pthread_mutex_lock");
      g.counter++;
      pthread_mutex_unlock(&g.mutex);
    }
    t.finish(i, n);
  });
  check(shared->counter == team->total().ops, "count differs");
  report(seconds * 1e9 / team->total().ops, "ns");
}

int main(int argc, char** argv) {
  parseArgs(argc, argv);
  std::string what = peer + " " + workload;
  if (what == "pthread-robust mutex") mutex(1);
  else if (what == "pthread-robust mutex-contended") mutex(2);
  else unsupported();
}
