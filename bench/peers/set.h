// The workload of the sets and maps. A set has attach, detach, fill, find, insert, erase and each.
#pragma once
#include <boost/interprocess/managed_shared_memory.hpp>

#include "harness.h"

namespace bip = boost::interprocess;
constexpr u64 kMapRange = 1 << 21;

inline u64 valueOf(u64 key) { return (key + 1) * kGolden; }

inline bip::managed_shared_memory newSegment(size_t bytes) {
  std::string name = uniqueName();
  bip::managed_shared_memory segment(bip::create_only, name.c_str(), bytes);
  bip::shared_memory_object::remove(name.c_str());  // the mapping outlives the name
  return segment;
}

void insertEvenKeys(auto& set, u64 range) {
  for (u64 key = 0; key < range; key += 2) set.insert(key, valueOf(key));
}

// One worker's 90% lookups, 5% inserts and 5% deletes of uniform keys, and what they have added to the set.
struct Mix {
  Rng rng;
  u64 range, count = 0, sum = 0;

  [[gnu::always_inline]] void step(auto& set) {
    u64 r = rng(), key = r & (range - 1), dice = (r >> 32) % 100, value;
    if (dice < 90) check(!set.find(key, value) || value == valueOf(key), "wrong value");
    else if (dice < 95 && set.insert(key, valueOf(key))) count++, sum += valueOf(key);
    else if (dice >= 95 && set.erase(key)) count--, sum -= valueOf(key);
  }
};

// Two workers run the mix, starting from the even keys.
template <class Set>
void mixed(u64 range, bool threads = false) {
  Set set;
  auto attached = [&](auto body) { set.attach(), body(), set.detach(); };
  auto verify = [&](u64 count, u64 sum) {
    set.each([&](u64 value) { count--, sum -= value; });
    check(count == 0 && sum == 0, "count or checksum differs");
  };
  u64 initialSum = 0;
  for (u64 key = 0; key < range; key += 2) initialSum += valueOf(key);
  attached([&] { set.fill(range); });

  Shared<Team> team;
  auto worker = [&](int i) {
    attached([&] {
      verify(range / 2, initialSum);  // also faults the pages into this process
      team->start();
      Mix mix{Rng(i), range};
      u64 n = 0;
      for (; team->more(); n++) mix.step(set);
      team->finish(i, n, mix.count, mix.sum);
    });
  };
  double seconds = threads ? team->threads(2, worker) : team->processes(2, worker);
  auto t = team->total();
  attached([&] { verify(range / 2 + t.count, initialSum + t.sum); });
  report(t.ops / seconds, "ops/s");
}
