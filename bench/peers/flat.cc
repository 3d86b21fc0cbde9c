// boost::concurrent_flat_map in a Boost.Interprocess segment. It needs a newer Boost than Debian 12's.
#include <boost/interprocess/allocators/allocator.hpp>
#include <boost/unordered/concurrent_flat_map.hpp>

#include "set.h"

struct FlatMap {
  using Allocator = bip::allocator<std::pair<const u64, u64>, bip::managed_shared_memory::segment_manager>;
  using Map = boost::concurrent_flat_map<u64, u64, boost::hash<u64>, std::equal_to<u64>, Allocator>;
  bip::managed_shared_memory segment = newSegment(256 << 20);
  Map& map = *segment.construct<Map>("map")(Allocator(segment.get_segment_manager()));

  void attach() {}
  void detach() {}
  void fill(u64 range) { insertEvenKeys(*this, range); }
  bool find(u64 key, u64& value) { return map.cvisit(key, [&](auto& e) { value = e.second; }); }
  bool insert(u64 key, u64 value) { return map.try_emplace(key, value); }
  bool erase(u64 key) { return map.erase(key); }
  void each(auto f) {
    map.cvisit_all([&](auto& e) { f(e.second); });
  }
};

void flatKill() {
  reportWedged([&] {
    FlatMap set;
    return wedges(2, std::random_device()() % 2, false, [&](int i, auto tick) {
      for (Mix mix{Rng(i), 1024};; tick()) mix.step(set);
    });
  });
}

int main(int argc, char** argv) {
  parseArgs(argc, argv);
  std::string what = peer + " " + workload;
  if (what == "boost-flat map1m") mixed<FlatMap>(kMapRange);
  else if (what == "boost-flat kill") flatKill();
  else unsupported();
}
