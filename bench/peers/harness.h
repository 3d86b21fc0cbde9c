// Shared by every C++ program: arguments, worker processes, the clock, the kill trial.
#pragma once
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

using u64 = uint64_t;
constexpr u64 kGolden = 0x9E3779B97F4A7C15;
constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr double kGraceSeconds = 30;  // for workers to start, and to finish once time is up

inline std::string peer, workload;
inline double amount;  // seconds of a timed run, or the number of kill trials
inline pid_t mainPid;
inline std::vector<pid_t> children;
inline std::vector<std::function<void()>> cleanups;  // run when the main process exits

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

[[noreturn]] inline void fail(const char* why, int status = 1) {
  fprintf(stderr, "%s %s: %s\n", peer.c_str(), workload.c_str(), why);
  if (getpid() != mainPid) _exit(status);
  exit(status);
}
[[noreturn]] inline void unsupported() { fail("no such peer and workload", 2); }
inline void check(bool ok, const char* why) {
  if (!ok) [[unlikely]] fail(why);
}
inline void report(double value, const char* unit) {
  printf("%s %s %.3f %s\n", peer.c_str(), workload.c_str(), value, unit);
}

inline void killChild(pid_t pid) {
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  std::erase(children, pid);
}

inline void parseArgs(int argc, char** argv) {
  mainPid = getpid();
  if (argc != 4) fail("usage: PROGRAM PEER WORKLOAD SECONDS|TRIALS", 2);
  peer = argv[1], workload = argv[2];
  check((amount = atof(argv[3])) > 0, "the last argument must be positive");
  atexit([] {
    while (!children.empty()) killChild(children.back());
    for (auto& f : cleanups) f();
  });
}

inline std::string uniqueName() {
  static int n;
  return "peers-" + std::to_string(mainPid) + "-" + std::to_string(n++);
}

// A T in an anonymous mapping that forked workers share.
template <class T>
class Shared {
  T* p;

 public:
  Shared() {
    void* m = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    check(m != MAP_FAILED, "mmap");
    p = new (m) T();
  }
  Shared(const Shared&) = delete;
  ~Shared() { munmap(p, sizeof(T)); }
  T* operator->() const { return p; }
  T& operator*() const { return *p; }
};

struct Rng {
  u64 s;
  explicit Rng(int seed) : s((seed + 1) * kGolden) {}
  u64 operator()() { return s ^= s << 13, s ^= s >> 7, s ^= s << 17; }
};

inline void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Calls attempt until it succeeds: 256 tries with PAUSE, then sched_yield between tries.
inline void retry(auto attempt) {
  for (int spins = 0; !attempt();) {
    if (spins < 256) spins++, relax();
    else sched_yield();
  }
}

inline void pin(int worker) {
  cpu_set_t allowed, one;
  sched_getaffinity(mainPid, sizeof allowed, &allowed);
  int skip = worker % CPU_COUNT(&allowed), cpu = 0;
  while (!CPU_ISSET(cpu, &allowed) || skip-- > 0) cpu++;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  check(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity");
}

inline pid_t spawn(auto body) {
  pid_t pid = fork();
  check(pid >= 0, "fork");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    _exit(0);
  }
  children.push_back(pid);
  return pid;
}

// Up to four workers, pinned round-robin, that start together and end together. Lives in a Shared.
struct Team {
  struct alignas(128) Totals {
    u64 ops, count, sum;
    double end;
  } totals[4];
  alignas(128) std::atomic<int> ready;
  std::atomic<bool> go, time_up;

  // A worker calls start() after its setup, loops while more(), and calls finish().
  void start() {
    ready++;
    while (!go) sched_yield();
  }
  bool more() const { return !time_up.load(kRelaxed); }
  void finish(int i, u64 ops, u64 count = 0, u64 sum = 0) { totals[i] = {ops, count, sum, now()}; }

  Totals total() const {
    Totals t{};
    for (auto& w : totals) t = {t.ops + w.ops, t.count + w.count, t.sum + w.sum, std::max(t.end, w.end)};
    return t;
  }

  // Both return the seconds from the common start to the last finish().
  double processes(int n, auto body) {
    std::vector<pid_t> live;
    for (int i = 0; i < n; i++) live.push_back(spawn([&] { pin(i), body(i); }));
    return supervise(n, [&] {
      std::erase_if(live, [](pid_t pid) {
        int status;
        if (waitpid(pid, &status, WNOHANG) != pid) return false;
        std::erase(children, pid);
        check(status == 0, "a worker failed");
        return true;
      });
      return live.empty();
    });
  }
  double threads(int n, auto body) {
    std::atomic<int> live = n;
    std::vector<std::jthread> all;
    for (int i = 0; i < n; i++) all.emplace_back([&, i] { pin(i), body(i), live--; });
    return supervise(n, [&] { return live == 0; });
  }

 private:
  double supervise(int n, auto allDone) {
    for (double deadline = now() + kGraceSeconds; ready < n; usleep(1000))
      check(!allDone() && now() < deadline, "workers did not start");
    double begin = now();
    go = true;
    std::this_thread::sleep_for(std::chrono::duration<double>(amount));
    time_up = true;
    for (double deadline = now() + kGraceSeconds; !allDone(); usleep(2000))
      check(now() < deadline, "workers did not finish");
    return total().end - begin;
  }
};

// One kill trial. body(i, tick) loops for ever and calls tick() after each completed operation.
// SIGKILLs worker `victim` 2-22 ms after all are running, and starts a
// fresh one in its place if `replace`. Wedged means that some worker completed nothing between
// 150 and 300 ms after the kill; the first 150 ms let a dead queue drain or fill.
inline bool wedges(int n, int victim, bool replace, auto body) {
  constexpr u64 kClearlyAlive = 10000;  // operations, far more than the 1,024 that a queue in a trial holds
  struct Progress {
    struct alignas(128) {
      std::atomic<u64> ops;
    } of[4];
  };
  Shared<Progress> progress;
  std::vector<pid_t> pids(n);
  std::vector<u64> base(n);
  auto launch = [&](int i) {
    pids[i] = spawn([&] {
      pin(i);
      auto& ops = progress->of[i].ops;
      body(i, [&] { ops.store(ops.load(kRelaxed) + 1, kRelaxed); });
    });
  };
  auto allAdvance = [&](u64 by, double seconds) {
    for (int i = 0; i < n; i++) base[i] = progress->of[i].ops;
    for (double deadline = now() + seconds; now() < deadline;) {
      usleep(2000);
      bool all = true;
      for (int i = 0; i < n; i++) all &= !pids[i] || progress->of[i].ops >= base[i] + by;
      if (all) return true;
    }
    return false;
  };

  for (int i = 0; i < n; i++) launch(i);
  check(allAdvance(1, kGraceSeconds), "no progress before the kill");
  usleep(2000 + std::random_device()() % 20000);
  killChild(std::exchange(pids[victim], 0));
  if (replace) launch(victim);
  bool alive = allAdvance(kClearlyAlive, 0.15) || allAdvance(1, 0.15);
  for (pid_t pid : pids) {
    if (!pid) continue;
    if (waitpid(pid, nullptr, WNOHANG) == pid) std::erase(children, pid), fail("a survivor crashed or read bad data");
    killChild(pid);
  }
  return !alive;
}

inline void reportWedged(auto trial) {
  u64 trials = amount, wedged = 0;
  for (u64 i = 0; i < trials; i++) wedged += trial();
  report(100.0 * wedged / trials, "%wedged");
}
