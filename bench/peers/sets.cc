// A list, a skip list, a map and an allocator. A set has attach, detach, fill, find, insert, erase and each.
#include <cds/container/michael_kvlist_hp.h>
#include <cds/container/skip_list_map_hp.h>
#include <cds/init.h>
#include <lmdb.h>

#include <boost/interprocess/managed_shared_memory.hpp>
#include <cstring>

#include "harness.h"

namespace bip = boost::interprocess;
constexpr u64 kListRange = 512, kMapRange = 1 << 21;

u64 valueOf(u64 key) { return (key + 1) * kGolden; }

bip::managed_shared_memory newSegment(size_t bytes) {
  std::string name = uniqueName();
  bip::managed_shared_memory segment(bip::create_only, name.c_str(), bytes);
  bip::shared_memory_object::remove(name.c_str());  // the mapping outlives the name
  return segment;
}

struct ListTraits : cds::container::michael_list::traits {
  using less = std::less<u64>;
};
using CdsList = cds::container::MichaelKVList<cds::gc::HP, u64, u64, ListTraits>;

struct SkipListTraits : cds::container::skip_list::traits {
  using less = std::less<u64>;
};
using CdsSkipList = cds::container::SkipListMap<cds::gc::HP, u64, u64, SkipListTraits>;

template <class List>
struct Cds {
  List list;

  void attach() { cds::threading::Manager::attachThread(); }
  void detach() { cds::threading::Manager::detachThread(); }
  void fill(u64 range) {
    for (u64 key = 0; key < range; key += 2) insert(key, valueOf(key));
  }
  bool find(u64 key, u64& value) { return list.find(key, [&](auto& e) { value = e.second; }); }
  bool insert(u64 key, u64 value) { return list.emplace(key, value); }  // the skip list's insert links first
  bool erase(u64 key) { return list.erase(key); }
  void each(auto f) {
    for (auto& e : list) f(e.second);
  }
};

// One transaction per operation; the read transaction is reset and renewed.
struct Lmdb {
  std::string path = "/dev/shm/" + uniqueName();
  MDB_env* env;
  MDB_txn* reader;
  MDB_dbi db;

  Lmdb() {
    cleanups.push_back([path = path] { unlink(path.c_str()), unlink((path + "-lock").c_str()); });
  }
  static bool ok(int rc) {
    check(rc == 0 || rc == MDB_NOTFOUND || rc == MDB_KEYEXIST, rc ? mdb_strerror(rc) : "");
    return rc == 0;
  }
  bool write(auto change) {
    MDB_txn* txn;
    ok(mdb_txn_begin(env, nullptr, 0, &txn));
    if (ok(change(txn))) return ok(mdb_txn_commit(txn));
    mdb_txn_abort(txn);
    return false;
  }
  void attach() {
    ok(mdb_env_create(&env));
    ok(mdb_env_set_mapsize(env, 4ul << 30));
    ok(mdb_env_open(env, path.c_str(), MDB_NOSUBDIR | MDB_NOSYNC | MDB_NOMETASYNC | MDB_WRITEMAP, 0600));
    write([&](MDB_txn* txn) { return mdb_dbi_open(txn, nullptr, MDB_INTEGERKEY, &db); });
    ok(mdb_txn_begin(env, nullptr, MDB_RDONLY, &reader));
    mdb_txn_reset(reader);
  }
  void detach() { mdb_txn_abort(reader), mdb_env_close(env); }
  void fill(u64 range) {
    write([&](MDB_txn* txn) {
      for (u64 key = 0; key < range; key += 2) {
        u64 value = valueOf(key);
        MDB_val k{8, &key}, v{8, &value};
        ok(mdb_put(txn, db, &k, &v, MDB_NOOVERWRITE));
      }
      return 0;
    });
  }
  bool find(u64 key, u64& value) {
    MDB_val k{8, &key}, v;
    ok(mdb_txn_renew(reader));
    bool found = ok(mdb_get(reader, db, &k, &v));
    if (found) memcpy(&value, v.mv_data, 8);
    mdb_txn_reset(reader);
    return found;
  }
  bool insert(u64 key, u64 value) {
    MDB_val k{8, &key}, v{8, &value};
    return write([&](MDB_txn* txn) { return mdb_put(txn, db, &k, &v, MDB_NOOVERWRITE); });
  }
  bool erase(u64 key) {
    MDB_val k{8, &key};
    return write([&](MDB_txn* txn) { return mdb_del(txn, db, &k, nullptr); });
  }
  void each(auto f) {
    MDB_cursor* cursor;
    ok(mdb_txn_renew(reader));
    ok(mdb_cursor_open(reader, db, &cursor));
    u64 value;
    for (MDB_val k, v; ok(mdb_cursor_get(cursor, &k, &v, MDB_NEXT));) memcpy(&value, v.mv_data, 8), f(value);
    mdb_cursor_close(cursor);
    mdb_txn_reset(reader);
  }
};

// Two workers: 90% lookups, 5% inserts, 5% deletes of uniform keys, starting from the even keys.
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
      u64 n = 0, count = 0, sum = 0, value;
      for (Rng rng(i); team->more(); n++) {
        u64 r = rng(), key = r & (range - 1), dice = (r >> 32) % 100;
        if (dice < 90) check(!set.find(key, value) || value == valueOf(key), "wrong value");
        else if (dice < 95 && set.insert(key, valueOf(key))) count++, sum += valueOf(key);
        else if (dice >= 95 && set.erase(key)) count--, sum -= valueOf(key);
      }
      team->finish(i, n, count, sum);
    });
  };
  double seconds = threads ? team->threads(2, worker) : team->processes(2, worker);
  auto t = team->total();
  attached([&] { verify(range / 2 + t.count, initialSum + t.sum); });
  report(t.ops / seconds, "ops/s");
}

template <class List>
void mixedCds(u64 range, size_t hazardsEach) {
  cds::Initialize();
  cds::gc::HP hazardPointers(hazardsEach);
  cds::threading::Manager::attachThread();  // the list's destructor needs it
  mixed<Cds<List>>(range, true);
  cds::threading::Manager::detachThread();
}

// 1,000 live blocks of 64 bytes; a step checks and frees a random one, then allocates and fills another.
struct Churn {
  bip::managed_shared_memory& segment;
  Rng rng;
  struct {
    u64 *words, tag;
  } live[1000];

  Churn(bip::managed_shared_memory& segment, int worker) : segment(segment), rng(worker) {
    for (auto& block : live) allocate(block);
  }
  void allocate(auto& block) {
    block = {static_cast<u64*>(segment.allocate(64)), rng()};
    std::fill_n(block.words, 8, block.tag);
  }
  void release(auto& block) {
    check(std::count(block.words, block.words + 8, block.tag) == 8, "block overwritten");
    segment.deallocate(block.words);
  }
  void step() {
    auto& block = live[rng() % std::size(live)];
    release(block), allocate(block);
  }
};

void alloc64() {
  auto segment = newSegment(16 << 20);
  Shared<Team> team;
  double seconds = team->processes(2, [&](int i) {
    Churn churn(segment, i);
    team->start();
    u64 n = 0;
    for (; team->more(); n++) churn.step();
    team->finish(i, n);
    for (auto& block : churn.live) churn.release(block);
  });
  check(segment.all_memory_deallocated() && segment.check_sanity(), "memory leaked");
  report(team->total().ops / seconds, "pairs/s");
}

void allocKill() {
  reportWedged([&] {
    auto segment = newSegment(16 << 20);
    return wedges(2, std::random_device()() % 2, false, [&](int i, auto tick) {
      for (Churn churn(segment, i);; tick()) churn.step();
    });
  });
}

int main(int argc, char** argv) {
  parseArgs(argc, argv);
  std::string what = peer + " " + workload;
  if (what == "lmdb map1m") mixed<Lmdb>(kMapRange);
  else if (what == "boost-alloc alloc64") alloc64();
  else if (what == "boost-alloc kill") allocKill();
  else if (what == "cds-list list256") mixedCds<CdsList>(kListRange, 0);  // the default
  else if (what == "cds-skiplist map1m") mixedCds<CdsSkipList>(kMapRange, CdsSkipList::c_nHazardPtrCount + 4);  // iterators take more
  else unsupported();
}
