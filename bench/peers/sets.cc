// A list, a skip list, a map and an allocator.
#include <cds/container/michael_kvlist_hp.h>
#include <cds/container/skip_list_map_hp.h>
#include <cds/init.h>
#include <lmdb.h>

#include <cstring>

#include "set.h"

constexpr u64 kListRange = 512;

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
  void fill(u64 range) { insertEvenKeys(*this, range); }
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

// Two workers move one unit between two of 100,000 accounts, in a write transaction each. A cursor
// changes a balance with one search.
void lmdbTransfers() {
  constexpr u64 kAccounts = 100000;
  Lmdb bank;
  auto checksum = [&] {
    u64 account = 0, sum = 0;
    bank.each([&](u64 balance) { sum += account++ * balance; });
    check(account == kAccounts, "accounts are missing");
    return sum;
  };
  auto add = [](MDB_cursor* cursor, u64 account, u64 amount) {
    MDB_val k{8, &account}, v;
    check(Lmdb::ok(mdb_cursor_get(cursor, &k, &v, MDB_SET)), "an account is missing");
    u64 balance;
    memcpy(&balance, v.mv_data, 8);
    balance += amount;
    v = {8, &balance};
    Lmdb::ok(mdb_cursor_put(cursor, &k, &v, MDB_CURRENT));
  };
  bank.attach();
  bank.write([&](MDB_txn* txn) {
    for (u64 account = 0, balance = 0; account < kAccounts; account++) {
      MDB_val k{8, &account}, v{8, &balance};
      Lmdb::ok(mdb_put(txn, bank.db, &k, &v, MDB_APPEND));
    }
    return 0;
  });
  bank.detach();

  Shared<Team> team;
  double seconds = team->processes(2, [&](int i) {
    bank.attach();
    check(checksum() == 0, "the accounts are not empty");  // also faults the pages into this process
    Rng rng(i);
    team->start();
    u64 n = 0, sum = 0;
    for (; team->more(); n++) {
      u64 from = rng() % kAccounts, to = (from + 1 + rng() % (kAccounts - 1)) % kAccounts;
      bank.write([&](MDB_txn* txn) {
        MDB_cursor* cursor;  // the transaction's end closes it
        Lmdb::ok(mdb_cursor_open(txn, bank.db, &cursor));
        add(cursor, from, -1), add(cursor, to, 1);
        return 0;
      });
      sum += to - from;
    }
    team->finish(i, n, 0, sum);
    bank.detach();
  });
  bank.attach();
  check(checksum() == team->total().sum, "checksum differs");
  bank.detach();
  report(team->total().ops / seconds, "ops/s");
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
  else if (what == "lmdb transfer") lmdbTransfers();
  else if (what == "boost-alloc alloc64") alloc64();
  else if (what == "boost-alloc kill") allocKill();
  else if (what == "cds-list list256") mixedCds<CdsList>(kListRange, 0);  // the default
  else if (what == "cds-skiplist map1m") mixedCds<CdsSkipList>(kMapRange, CdsSkipList::c_nHazardPtrCount + 4);  // iterators take more
  else unsupported();
}
