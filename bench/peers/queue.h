// The queue workloads. A peer is a template Q<Message> with non-blocking push and pop, and optionally:
//   send, receive    blocking calls          pushN, popN   batch calls that return a count
//   kSingle          one producer and one consumer only
#pragma once
#include "harness.h"

#ifndef CAPACITY
#define CAPACITY 1024
#endif
constexpr unsigned kCapacity = CAPACITY, kBatch = 64;

template <size_t Bytes>
struct Message {
  static constexpr u64 kWords = Bytes / 8;
  u64 word[kWords];  // word[0] == 0 ends the stream

  void fill(u64 value) {
    for (u64 i = 0; i < kWords; i++) word[i] = value + i;
  }
  u64 sum() const {
    u64 s = 0;
    for (u64 w : word) s += w;
    return s;
  }
  static u64 sumOf(u64 value) { return value * kWords + kWords * (kWords - 1) / 2; }
};

// Twelve words and a half.
template <>
struct [[gnu::packed]] Message<100> {
  u64 word[12];
  uint32_t half_word;

  void fill(u64 value) {
    for (u64 i = 0; i < 12; i++) word[i] = value + i;
    half_word = value;
  }
  u64 sum() const {
    u64 s = half_word;
    for (u64 i = 0; i < 12; i++) s += word[i];
    return s;
  }
  static u64 sumOf(u64 value) { return Message<96>::sumOf(value) + uint32_t(value); }
};

inline u64 valueOf(int producer, u64 seq) { return (2 * seq + producer + 1) * kGolden; }

template <class Q> concept Single = requires { Q::kSingle; };
template <class Q> concept Blocking = requires { &Q::receive; };
template <class Q> concept Batching = requires { &Q::popN; };

template <bool Block, template <class> class Q, class M>
void put(Q<M>& q, u64 value) {
  M m;
  m.fill(value);
  if constexpr (Block) q.send(m);
  else retry([&] { return q.push(m); });
}

struct Got {
  u64 value, sum;
};
template <bool Block, template <class> class Q, class M>
Got get(Q<M>& q) {
  M m;
  if constexpr (Block) q.receive(m);
  else retry([&] { return q.pop(m); });
  return {m.word[0], m.sum()};
}

// Passes the queue's capacity through it twice, so that page faults fall before the clock starts.
template <bool Block>
void warmUp(auto& q, bool producer, int pairs) {
  for (unsigned n = 0; n < 2 * kCapacity / pairs; n++)
    if (producer) put<Block>(q, 1);
    else get<Block>(q);
}

// Producers add to the totals' count and sum and consumers subtract, so both must end at zero.
inline void reportStream(const Team& team, double seconds) {
  auto t = team.total();
  check(t.ops > 0 && t.count == 0 && t.sum == 0, "count or checksum differs");
  report(t.ops / seconds, "msgs/s");
}

template <template <class> class Q, size_t Bytes, bool Block>
void stream(int pairs) {
  using M = Message<Bytes>;
  Q<M> q;
  Shared<Team> team;
  Shared<std::atomic<int>> finished;
  double seconds = team->processes(2 * pairs, [&](int i) {
    warmUp<Block>(q, i < pairs, pairs);
    team->start();
    u64 n = 0, sum = 0;
    if (i < pairs) {
      for (; team->more(); n++) put<Block>(q, valueOf(i, n)), sum += M::sumOf(valueOf(i, n));
      if (++*finished == pairs)
        for (int c = 0; c < pairs; c++) put<Block>(q, 0);
      team->finish(i, 0, n, sum);
    } else {
      for (Got got; (got = get<Block>(q)).value; n++) sum += got.sum;
      team->finish(i, n, -n, -sum);
    }
  });
  reportStream(*team, seconds);
}

template <template <class> class Q>
void batch() {
  Q<Message<8>> q;
  Shared<Team> team;
  double seconds = team->processes(2, [&](int i) {
    Message<8> m[kBatch];
    auto flush = [&](size_t count) {
      size_t sent = 0;
      retry([&] { return (sent += q.pushN(m + sent, count - sent)) == count; });
    };
    warmUp<false>(q, i == 0, 1);
    team->start();
    u64 n = 0, sum = 0;
    if (i == 0) {
      while (team->more()) {
        for (auto& one : m) one.fill(valueOf(0, n++)), sum += one.sum();
        flush(kBatch);
      }
      m[0].fill(0), flush(1);
      team->finish(i, 0, n, sum);
    } else {
      for (size_t got = 0; !got || m[got - 1].word[0]; n += got) {
        retry([&] { return (got = q.popN(m, kBatch)) > 0; });
        for (size_t k = 0; k < got; k++) sum += m[k].sum();
      }
      n--;  // the end marker
      team->finish(i, n, -n, -sum);
    }
  });
  reportStream(*team, seconds);
}

template <template <class> class Q, bool Block>
void pingpong() {
  Q<Message<8>> ping, pong;
  Shared<Team> team;
  double seconds = team->processes(2, [&](int i) {
    warmUp<Block>(ping, i == 0, 1), warmUp<Block>(pong, i == 1, 1);
    team->start();
    u64 n = 0;
    if (i == 0) {
      for (; team->more(); n++) {
        put<Block>(ping, valueOf(0, n));
        check(get<Block>(pong).sum == valueOf(0, n), "wrong echo");
      }
      put<Block>(ping, 0);
      team->finish(i, n, n);
    } else {
      for (u64 value; (value = get<Block>(ping).value); n++) put<Block>(pong, value);
      team->finish(i, 0, -n);
    }
  });
  check(team->total().count == 0, "count differs");
  report(seconds * 1e9 / team->total().ops, "ns");
}

// Workers 0 and 1 produce and worker 2 consumes; a killed consumer is replaced.
template <template <class> class Q>
void killTrials() {
  reportWedged([&] {
    Q<Message<8>> q;
    int victim = std::random_device()() % 3;
    return wedges(3, victim, victim == 2, [&](int i, auto tick) {
      if (i < 2)
        for (u64 value = 2 + i;; value += 2) put<false>(q, value), tick();
      for (u64 last[2] = {};; tick()) {
        u64 value = get<false>(q).value, before = std::exchange(last[value & 1], value);
        check(!before || value == before + 2, "message lost, repeated or out of order");
      }
    });
  });
}

template <template <class> class Q, bool Block>
bool runTimed(const std::string& name) {
  if (name == "stream8") stream<Q, 8, Block>(1);
  else if (name == "stream64") stream<Q, 64, Block>(1);
  else if (name == "stream4k") stream<Q, 4096, Block>(1);
  else if (name == "mpmc8" && !Single<Q<Message<8>>>) stream<Q, 8, Block>(2);
  else if (name == "pingpong") pingpong<Q, Block>();
  else return false;
  return true;
}

template <template <class> class Q>
void runQueue() {
  using Small = Q<Message<8>>;
  if (runTimed<Q, false>(workload)) return;
  if constexpr (Blocking<Small>)
    if (workload.ends_with("-blocking") && runTimed<Q, true>(workload.substr(0, workload.rfind('-')))) return;
  if constexpr (Batching<Small>)
    if (workload == "batch8") return batch<Q>();
  if constexpr (!Single<Small>)
    if (workload == "kill") return killTrials<Q>();
  unsupported();
}
