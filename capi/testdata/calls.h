// What the programs of tests share. "PROGRAM" lists its tests, and "PROGRAM NAME SEGMENT" runs one.

#include "check.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

enum { MiB = 1 << 20 };

static const char *segment_name;
static casement_handle segment;

static inline casement_handle open_with(casement_kind kind, const char *name, casement_options options) {
    casement_handle object;
    OK(casement_open(segment, kind, name, &options, &object));
    return object;
}

static inline casement_handle open_bytes(casement_kind kind, const char *name) {
    return open_with(kind, name, (casement_options){.type = CASEMENT_BYTES, .max_bytes = kind == CASEMENT_CACHE ? MiB : 0});
}

static inline void push(casement_handle to, const char *text) { OK(casement_push(to, text, strlen(text), CASEMENT_TRY)); }

static inline bool is(casement_message m, const char *text) { return m.size == strlen(text) && memcmp(m.data, text, m.size) == 0; }

static inline casement_message expect(casement_handle from, const char *text) {
    casement_message m;
    OK(casement_receive(from, CASEMENT_FOREVER, &m));
    REQUIRE(is(m, text));
    return m;
}

static inline int64_t len(casement_handle object) {
    int64_t n;
    OK(casement_len(object, &n));
    return n;
}

static inline int64_t now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

// is_shared reports whether an address lies in a mapping of a file that is shared.
static inline bool is_shared(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long from, to;
    char access[5];
    bool found = false;
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &from, &to, access) == 3)
        found |= from <= (unsigned long)address && (unsigned long)address < to && access[3] == 's';
    fclose(maps);
    return found;
}

static inline void push_filled(casement_handle to, char fill, size_t size) {
    char *data = memset(malloc(size), fill, size);
    OK(casement_push(to, data, size, CASEMENT_FOREVER));
    free(data);
}

static inline bool is_filled(casement_message m, char fill, size_t size) {
    const char *data = m.data;
    return m.size == size && data[0] == fill && memcmp(data, data + 1, size - 1) == 0;
}

static inline int fill_with(void *room, size_t size, void *text) {
    memset(room, *(char *)text, size);
    return *(char *)text == '!';
}

// status_of_child runs f in a forked child.
static inline int status_of_child(void (*f)(void)) {
    pid_t child = fork();
    if (child == 0) {
        f();
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

static inline void in_child(void (*f)(void)) { REQUIRE(status_of_child(f) == 0); }

// churn makes the queue reuse whatever memory is not held.
static inline void churn(casement_handle q) {
    for (int i = 0; i < 200; i++) {
        casement_message m;
        push_filled(q, 'x', MiB);
        OK(casement_receive(q, CASEMENT_FOREVER, &m));
        OK(casement_ack(m.handle));
        OK(casement_close(m.handle));
    }
}

// refused_by_all requires a status of every call that takes a handle.
static inline void refused_by_all(casement_handle bad, casement_status want) {
    casement_handle h;
    casement_message m;
    casement_type type;
    casement_batch batch;
    const char *text;
    size_t size;
    int64_t n = 0;
    int i;
    casement_status got[] = {
        casement_open(bad, CASEMENT_QUEUE, "q", NULL, &h), casement_types(bad, &type, &type), casement_len(bad, &n),
        casement_push(bad, "a", 1, 0), casement_close_send(bad), casement_receive(bad, 0, &m),
        casement_pop(bad, 0, NULL, 0, &m), casement_ack(bad), casement_nack(bad, 0), casement_extend(bad),
        casement_postpone(bad, 0), casement_fail(bad, "no"),
        casement_subscribe(bad, NULL, 0, &h), casement_load(bad, "k", 1, &m), casement_store(bad, "k", 1, "v", 1, 0),
        casement_delete(bad, "k", 1), casement_keys(bad, &h), casement_close(bad),
        casement_segment_file(bad, &i), casement_push_after(bad, "a", 1, 1, 0), casement_push_parts(bad, NULL, 0, 0),
        casement_push_in_place(bad, 1, fill_with, "a", 0),
        casement_receive_into(bad, 0, NULL, 0, &m), casement_finish(bad), casement_history(bad, &n, &text),
        casement_set_backoff(bad, &n, 1), casement_acquire(bad, 0, &h), casement_descriptor(bad, &i),
        casement_room_descriptor(bad, &i), casement_load_into(bad, "k", 1, NULL, 0, &size), casement_contains(bad, "k", 1),
        casement_take(bad, "k", 1, NULL, 0, &size), casement_store_if_absent(bad, "k", 1, "v", 1, 0, &i),
        casement_compare_and_swap(bad, "k", 1, "v", 1, "w", 1, &i), casement_add(bad, "k", 1, 1, 0, &n),
        casement_entries(bad, &h), casement_next_batch(bad, &batch), casement_compute(bad, "k", 1, &h),
        casement_supply(bad, "v", 1, 0), casement_begin(bad, &h), casement_tx_load(bad, bad, "k", 1, NULL, 0, &size),
        casement_tx_store(bad, bad, "k", 1, "v", 1), casement_tx_delete(bad, bad, "k", 1), casement_tx_push(bad, bad, "a", 1, 0),
        casement_tx_ack(bad, bad), casement_commit(bad, 0),
    };
    for (size_t call = 0; call < sizeof got / sizeof *got; call++)
        REQUIRE(got[call] == want);
}

static inline void open_segment(void) { OK(casement_open_segment(segment_name, 64 * MiB, &segment)); }

struct test {
    const char *name;
    void (*run)(void);
    bool opens_itself;
};

#define TEST(name) {#name, name, false}
#define TEST_UNOPENED(name) {#name, name, true}

static inline int run_tests(const struct test *tests, int argc, char **argv) {
    for (; tests->name != NULL; tests++) {
        if (argc == 1) {
            puts(tests->name);
        } else if (strcmp(argv[1], tests->name) == 0) {
            segment_name = argv[2];
            if (!tests->opens_itself)
                open_segment();
            tests->run();
            return 0;
        }
    }
    return argc != 1;
}
