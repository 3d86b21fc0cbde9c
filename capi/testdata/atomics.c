// Tests of the atomic calls, batches, computations and transactions.

#include "calls.h"

static casement_handle open_numbers(casement_kind kind) {
    casement_options options = {.type = CASEMENT_INT64, .max_bytes = kind == CASEMENT_CACHE ? MiB : 0};
    return open_with(kind, kind == CASEMENT_MAP ? "map" : "cache", options);
}

static int64_t number_at(casement_handle map, const char *key) {
    int64_t n;
    size_t size;
    OK(casement_load_into(map, key, strlen(key), &n, sizeof n, &size));
    REQUIRE(size == sizeof n);
    return n;
}

static void atomic_calls(void) {
    for (casement_kind kind = CASEMENT_MAP; kind <= CASEMENT_CACHE; kind++) {
        casement_handle map = open_numbers(kind);
        int64_t n, one = 1, two = 2;
        size_t size;
        int done;
        OK(casement_compare_and_swap(map, "k", 1, &one, 8, &two, 8, &done));
        FAILS(casement_contains(map, "k", 1), NOT_FOUND, "no such key");
        for (int i = 0; i < 2; i++) {
            OK(casement_store_if_absent(map, "k", 1, i == 0 ? &one : &two, 8, 0, &done));
            REQUIRE(done == (i == 0) && number_at(map, "k") == 1);
        }
        for (int i = 0; i < 2; i++) {
            OK(casement_compare_and_swap(map, "k", 1, &one, 8, &two, 8, &done));
            REQUIRE(done == (i == 0) && number_at(map, "k") == 2);
        }
        FAILS(casement_add(map, "k", 1, INT64_MAX, 0, &n), OVERFLOW, "64 bits");
        OK(casement_add(map, "k", 1, -5, 0, &n));
        FAILS(casement_add(map, "k", 1, INT64_MIN, 0, &n), OVERFLOW, "64 bits");
        FAILS(casement_store(map, "k", 1, &one, 4, 0), INVALID, "not an int64");
        FAILS(casement_take(map, "k", 1, &n, 7, &size), TOO_SMALL, "longer");
        REQUIRE(size == 8);
        OK(casement_take(map, "k", 1, &n, 8, &size));
        REQUIRE(n == -3 && len(map) == 0);
        FAILS(casement_take(map, "k", 1, &n, 8, &size), NOT_FOUND, "no such key");
    }
    int64_t n;
    FAILS(casement_add(open_numbers(CASEMENT_MAP), "k", 1, 1, 5, &n), INVALID, "time to live");
    FAILS(casement_add(open_bytes(CASEMENT_MAP, "bytes"), "k", 1, 1, 0, &n), INVALID, "not integers");
}

static void batches_have_each_entry_once(void) {
    enum { N = 5000 };
    static int times_seen[N];
    casement_handle map = open_bytes(CASEMENT_MAP, "m"), cursor;
    static char value[N];
    for (int i = 0; i < N; i++)
        OK(casement_store(map, &i, sizeof i, memset(value, i, i), i, 0));
    OK(casement_entries(map, &cursor));
    casement_batch batch;
    int batches = 0;
    for (; casement_next_batch(cursor, &batch) == CASEMENT_OK; batches++) {
        for (const casement_entry *e = batch.entries; e < batch.entries + batch.count; e++) {
            int i;
            memcpy(&i, e->key.data, sizeof i);
            REQUIRE(e->key.size == sizeof i && e->value.size == (size_t)i && memcmp(e->value.data, memset(value, i, i), i) == 0);
            times_seen[i]++;
        }
        OK(casement_close(batch.handle));
    }
    FAILS(casement_next_batch(cursor, &batch), END, "no more");
    for (int i = 0; i < N; i++)
        REQUIRE(times_seen[i] == 1 && batches < N / 20);
}

static void one_computes_and_the_others_wait(void) {
    casement_handle cache = open_bytes(CASEMENT_CACHE, "c"), first, second, third;
    casement_message m;
    FAILS(casement_compute(open_bytes(CASEMENT_MAP, "m"), "k", 1, &first), INVALID, "only a cache");
    OK(casement_compute(cache, "k", 1, &first));
    FAILS(casement_receive(first, CASEMENT_FOREVER, &m), NOT_FOUND, "no such key");
    OK(casement_compute(cache, "k", 1, &second));
    FAILS(casement_receive(second, 20, &m), TIMEOUT, "timed out");
    FAILS(casement_supply(second, "v", 1, 0), INVALID, "not for this caller");
    OK(casement_close(first));
    FAILS(casement_receive(second, CASEMENT_FOREVER, &m), NOT_FOUND, "no such key");
    OK(casement_compute(cache, "k", 1, &third));
    OK(casement_supply(second, "v", 1, 0));
    expect(third, "v");
}

static void transaction_is_all_or_nothing(void) {
    casement_handle map = open_numbers(CASEMENT_MAP), from = open_bytes(CASEMENT_QUEUE, "from"), tx;
    casement_handle to = open_with(CASEMENT_QUEUE, "to", (casement_options){.type = CASEMENT_BYTES, .limit = 1});
    push(from, "job");
    push(to, "in the way");
    casement_message job = expect(from, "job");
    int64_t n;
    size_t size;
    OK(casement_add(map, "k", 1, 1, 0, &n));
    OK(casement_begin(segment, &tx));
    OK(casement_tx_delete(tx, map, "k", 1));
    FAILS(casement_tx_delete(tx, open_numbers(CASEMENT_CACHE), "k", 1), INVALID, "a cache");
    FAILS(casement_commit(tx, CASEMENT_TRY), INVALID, "a cache");
    OK(casement_close(tx));
    OK(casement_begin(segment, &tx));
    OK(casement_tx_delete(tx, map, "k", 1));
    OK(casement_close(tx));

    OK(casement_begin(segment, &tx));
    for (int run = 0; run < 3; run++) {
        OK(casement_tx_load(tx, map, "k", 1, &n, sizeof n, &size));
        OK(casement_tx_store(tx, map, "k", 1, &(int64_t){n * 10}, 8));
        OK(casement_tx_ack(tx, job.handle));
        REQUIRE(number_at(map, "k") == n && len(from) == 1);
        if (run == 0) { // what it has read changes
            OK(casement_add(map, "k", 1, 1, 0, &n));
            FAILS(casement_commit(tx, CASEMENT_TRY), AGAIN, "run again");
            continue;
        }
        OK(casement_tx_push(tx, to, "result", 6, 0));
        if (run == 1) { // there is no room
            FAILS(casement_commit(tx, 5), TIMEOUT, "timed out");
            FAILS(casement_tx_ack(tx, job.handle), INVALID, "waiting for room");
            OK(casement_finish(expect(to, "in the way").handle));
            FAILS(casement_commit(tx, CASEMENT_FOREVER), AGAIN, "run again");
        }
    }
    OK(casement_commit(tx, CASEMENT_TRY));
    FAILS(casement_commit(tx, CASEMENT_TRY), INVALID, "has ended");
    REQUIRE(number_at(map, "k") == 20 && len(from) == 0);
    expect(to, "result");
    OK(casement_finish(job.handle));
}

static const struct test tests[] = {
    TEST(atomic_calls),
    TEST(batches_have_each_entry_once),
    TEST(one_computes_and_the_others_wait),
    TEST(transaction_is_all_or_nothing),
    {0},
};

int main(int argc, char **argv) { return run_tests(tests, argc, argv); }
