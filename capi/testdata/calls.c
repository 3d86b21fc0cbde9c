// Tests of the calls on queues and topics, of the plain ones on maps, and of bad arguments.

#include "calls.h"

static void queue_settles(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    push(q, "a");
    OK(casement_push(q, NULL, 0, CASEMENT_TRY));
    casement_message m = expect(q, "a");
    REQUIRE(m.attempts == 1 && len(q) == 2);
    OK(casement_close(m.handle)); // which nacks

    m = expect(q, "a");
    REQUIRE(m.attempts == 2);
    OK(casement_postpone(m.handle, 0));
    OK(casement_close(m.handle));
    m = expect(q, "a");
    OK(casement_extend(m.handle));
    int64_t start = now_ms();
    OK(casement_nack(m.handle, 50));
    FAILS(casement_ack(m.handle), INVALID, "already");
    OK(casement_close(m.handle));
    casement_message empty = expect(q, "");
    REQUIRE(empty.data != NULL);
    OK(casement_ack(empty.handle));

    OK(casement_close_send(q));
    FAILS(casement_push(q, "b", 1, CASEMENT_FOREVER), SEND_CLOSED, "\"q\"");
    m = expect(q, "a");
    REQUIRE(m.attempts == 4 && now_ms() - start >= 49);
    start = now_ms();
    OK(casement_fail(m.handle, "no"));
    FAILS(casement_fail(m.handle, NULL), INVALID, "already");
    OK(casement_close(m.handle));
    m = expect(q, "a");
    REQUIRE(now_ms() - start >= 199); // the back-off after a third failure
    OK(casement_ack(m.handle));
    REQUIRE(is(m, "a") && len(q) == 0);
    FAILS(casement_receive(q, CASEMENT_FOREVER, &m), END, "no more");
}

static void timeouts_take_nothing(void) {
    casement_handle q = open_with(CASEMENT_QUEUE, "q", (casement_options){.type = CASEMENT_STRING, .limit = 1});
    casement_message m = {.handle = 7};
    FAILS(casement_receive(q, CASEMENT_TRY, &m), TIMEOUT, "timed out");
    REQUIRE(m.handle == 0);
    int64_t start = now_ms();
    FAILS(casement_receive(q, 20, &m), TIMEOUT, "timed out");
    REQUIRE(now_ms() - start >= 20);
    FAILS(casement_receive(q, -2, &m), INVALID, "timeout is -2");
    OK(casement_push(q, "a", 1, INT64_MAX));
    FAILS(casement_push(q, "b", 1, CASEMENT_TRY), TIMEOUT, "timed out");
    FAILS(casement_push(q, "b", 1, 5), TIMEOUT, "timed out");
    REQUIRE(len(q) == 1);
    OK(casement_receive(q, INT64_MAX, &m));
    REQUIRE(m.attempts == 1);
}

static void pop_uses_the_buffer(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    push(q, "four");
    push(q, "fiver");
    char room[5] = "....!";
    casement_message m;
    OK(casement_pop(q, CASEMENT_TRY, room, 4, &m));
    REQUIRE(m.handle == 0 && m.data == room && is(m, "four"));
    OK(casement_pop(q, CASEMENT_TRY, room, 4, &m));
    REQUIRE(is(m, "fiver") && room[4] == '!' && len(q) == 0);
    FAILS(casement_ack(m.handle), INVALID, "not received from");
    OK(casement_close(m.handle));
    FAILS(casement_pop(q, 1, NULL, 0, &m), TIMEOUT, "timed out");
}

static void deadlines_and_dead_letters(void) {
    casement_options o = {.type = CASEMENT_STRING, .ack_deadline_ms = 100, .dead_letter = "dead", .dead_letter_attempts = 2};
    casement_handle q = open_with(CASEMENT_QUEUE, "q", o), dead = open_with(CASEMENT_QUEUE, "dead", (casement_options){0});
    push(q, "a");
    casement_message late = expect(q, "a");
    casement_message again = expect(q, "a");
    FAILS(casement_extend(late.handle), EXPIRED, "deadline");
    FAILS(casement_ack(late.handle), EXPIRED, "deadline");
    OK(casement_close(late.handle));
    OK(casement_close(again.handle));
    expect(dead, "a");
    REQUIRE(len(q) == 0);
}

static void auto_remove_ends_the_queue(void) {
    casement_handle q = open_with(CASEMENT_QUEUE, "q", (casement_options){.type = CASEMENT_BYTES, .auto_remove = 1});
    OK(casement_close(q));
    FAILS(casement_open(segment, CASEMENT_QUEUE, "q", NULL, &q), NOT_FOUND, "\"q\"");
}

static void data_outlives_ack_and_segment(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    casement_message first, returned;
    push_filled(q, 'a', MiB);
    push_filled(q, 'b', MiB);
    OK(casement_receive(q, CASEMENT_TRY, &first));
    OK(casement_receive(q, CASEMENT_TRY, &returned));
    OK(casement_close(returned.handle));
    OK(casement_receive(q, CASEMENT_TRY, &returned));
    REQUIRE(is_shared(first.data) && (uintptr_t)first.data % 8 == 0 && returned.attempts == 2);
    OK(casement_ack(first.handle));
    OK(casement_ack(returned.handle));
    churn(q);
    OK(casement_close(segment));
    REQUIRE(is_filled(first, 'a', MiB) && is_filled(returned, 'b', MiB));
    OK(casement_close(first.handle));
    OK(casement_close(returned.handle));
    while (is_shared(first.data)) // the last message has let go of the mapping
        usleep(1000);
}

static void closing_gives_back_though_a_message_is_open(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    casement_message held, m;
    push_filled(q, 'a', MiB);
    push(q, "b");
    OK(casement_receive(q, CASEMENT_TRY, &held));
    expect(q, "b");
    OK(casement_close(segment));
    FAILS(casement_ack(held.handle), CLOSED, "closed");

    // One failure would make dead letters of them.
    OK(casement_open_segment(segment_name, 0, &segment));
    q = open_with(CASEMENT_QUEUE, "q", (casement_options){.dead_letter = "dead", .dead_letter_attempts = 1});
    for (int i = 0; i < 2; i++) {
        OK(casement_receive(q, CASEMENT_TRY, &m));
        REQUIRE(m.attempts == 2);
    }
    REQUIRE(is_filled(held, 'a', MiB));
    OK(casement_close(held.handle));
}

static void many_messages_stay_open(void) {
    enum { N = 3000, SIZE = 2000 };
    static casement_message m[N];
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    for (int i = 0; i < N; i++) {
        push_filled(q, (char)i, SIZE);
        OK(casement_receive(q, CASEMENT_TRY, &m[i]));
        OK(casement_ack(m[i].handle));
    }
    REQUIRE(is_shared(m[1023].data) && !is_shared(m[1024].data));
    churn(q);
    for (int i = 0; i < N; i++) {
        REQUIRE(is_filled(m[i], (char)i, SIZE));
        OK(casement_close(m[i].handle));
    }
}

// In a full segment there are too few guards for each message to keep one, and acks need one too.
static void full_segment_drains(void) {
    enum { N = 700, SIZE = 2000 };
    OK(casement_open_segment(segment_name, 3 * MiB, &segment)); // a larger one keeps more pages for guards
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), map = open_bytes(CASEMENT_MAP, "filler");
    casement_message m[N];
    for (int i = 0; i < N; i++) { // so that there are leases
        push(q, "short");
        m[i] = expect(q, "short");
    }
    for (int i = 0; i < N; i++) {
        OK(casement_ack(m[i].handle));
        push_filled(q, (char)i, SIZE);
    }

    static char filler[MiB];
    // A store that fails may free pages, and another key may lie in a leaf that has room. So each size gets many tries.
    int key = 0;
    for (size_t size = MiB; size > 100; size /= 2)
        for (int failures = 0; failures < 100; key++)
            failures = casement_store(map, &key, sizeof key, filler, size, 0) == CASEMENT_OK ? 0 : failures + 1;
    FAILS(casement_store(map, "k", 1, filler, MiB, 0), NO_SPACE, "\"filler\"");

    for (int i = 0; i < N; i++)
        OK(casement_receive(q, CASEMENT_FOREVER, &m[i]));
    REQUIRE(is_shared(m[0].data) && !is_shared(m[N - 1].data));
    for (int i = 0; i < N; i++) {
        OK(casement_ack(m[i].handle));
        REQUIRE(is_filled(m[i], (char)i, SIZE));
    }
}

static void topic_counts_what_is_missed(void) {
    casement_handle t = open_with(CASEMENT_TOPIC, "t", (casement_options){.type = CASEMENT_BYTES, .max_bytes = 4 * MiB});
    casement_handle upcoming, latest, oldest;
    push(t, "a");
    push(t, "b");
    OK(casement_subscribe(t, NULL, CASEMENT_UPCOMING, &upcoming));
    OK(casement_subscribe(t, NULL, CASEMENT_LATEST, &latest));
    OK(casement_subscribe(t, NULL, CASEMENT_OLDEST, &oldest));
    push_filled(t, 'c', MiB);
    expect(oldest, "a");
    casement_message held, m = expect(latest, "b");
    FAILS(casement_ack(m.handle), INVALID, "not received from");
    OK(casement_receive(upcoming, CASEMENT_TRY, &held));
    FAILS(casement_receive(upcoming, 1, &m), TIMEOUT, "timed out");

    for (int i = 0; i < 100; i++)
        push_filled(t, (char)i, MiB);
    OK(casement_receive(upcoming, CASEMENT_TRY, &m));
    REQUIRE(m.missed > 90 && is_filled(m, (char)m.missed, MiB) && len(t) == 100 - m.missed);
    OK(casement_close(segment));
    REQUIRE(is_shared(held.data) && is_filled(held, 'c', MiB));
}

static void named_subscription_resumes(void) {
    casement_handle t = open_bytes(CASEMENT_TOPIC, "t"), s, second;
    casement_message m;
    push(t, "a");
    push(t, "b");
    OK(casement_close_send(t));
    OK(casement_subscribe(t, "reader", CASEMENT_OLDEST, &s));
    FAILS(casement_subscribe(t, "reader", CASEMENT_OLDEST, &second), BUSY, "\"reader\"");
    FAILS(casement_subscribe(t, "", CASEMENT_OLDEST, &second), INVALID, "name");
    FAILS(casement_subscribe(t, NULL, 3, &second), INVALID, "start");
    expect(s, "a");
    expect(s, "b");
    OK(casement_close(s));
    OK(casement_subscribe(t, "reader", CASEMENT_OLDEST, &s));
    expect(s, "b");
    FAILS(casement_receive(s, CASEMENT_FOREVER, &m), END, "no more");
}

static void maps_and_caches(void) {
    for (casement_kind kind = CASEMENT_MAP; kind <= CASEMENT_CACHE; kind++) {
        casement_handle map = open_bytes(kind, kind == CASEMENT_MAP ? "m" : "c"), cursor;
        casement_message m;
        FAILS(casement_load(map, "k\0", 2, &m), NOT_FOUND, "no such key");
        OK(casement_store(map, "k\0", 2, "old", 3, 0));
        OK(casement_store(map, NULL, 0, NULL, 0, 0));
        OK(casement_load(map, "k\0", 2, &m));
        OK(casement_store(map, "k\0", 2, "new", 3, 0));
        REQUIRE(is(m, "old") && len(map) == 2);

        size_t key_bytes = 0;
        OK(casement_keys(map, &cursor));
        for (int i = 0; i < 2; i++) {
            OK(casement_receive(cursor, CASEMENT_TRY, &m));
            OK(casement_delete(map, m.data, m.size));
            FAILS(casement_delete(map, m.data, m.size), NOT_FOUND, "no such key");
            key_bytes += m.size;
        }
        FAILS(casement_receive(cursor, CASEMENT_TRY, &m), END, "no more");
        REQUIRE(key_bytes == 2 && len(map) == 0);
    }
}

static void only_a_cache_expires(void) {
    casement_handle map = open_bytes(CASEMENT_MAP, "m"), cache = open_bytes(CASEMENT_CACHE, "c");
    casement_message m;
    FAILS(casement_store(map, "k", 1, "v", 1, 1), INVALID, "time to live");
    OK(casement_store(cache, "k", 1, "v", 1, 1));
    OK(casement_store(cache, "long", 4, "v", 1, INT64_MAX));
    usleep(2000);
    FAILS(casement_load(cache, "k", 1, &m), NOT_FOUND, "no such key");
    OK(casement_load(cache, "long", 4, &m));
    static char large[MiB / 4];
    FAILS(casement_store(cache, "k", 1, large, sizeof large, 0), INVALID, "too large");
}

static void opening_says_what_is_wrong(void) {
    casement_handle h, q = open_with(CASEMENT_QUEUE, "q", (casement_options){.type = CASEMENT_JSON});
    casement_type key, value;
    OK(casement_types(open_with(CASEMENT_QUEUE, "q", (casement_options){0}), &key, &value));
    REQUIRE(key == CASEMENT_ANY && value == CASEMENT_JSON);
    OK(casement_types(open_bytes(CASEMENT_QUEUE, "q"), &key, &value));
    REQUIRE(value == CASEMENT_BYTES);

#define OPEN(kind, name, ...) casement_open(segment, kind, name, &(casement_options){__VA_ARGS__}, &h)
    FAILS(OPEN(CASEMENT_QUEUE, "q", .type = CASEMENT_STRING), MISMATCH, "json");
    FAILS(OPEN(CASEMENT_MAP, "q", 0), MISMATCH, "queue");
    FAILS(OPEN(CASEMENT_MAP, "m", 0), NOT_FOUND, "\"m\"");
    FAILS(OPEN(CASEMENT_MAP, "", .type = CASEMENT_BYTES), INVALID, "name");
    FAILS(OPEN(0, "m", 0), INVALID, "kind 0");
    FAILS(OPEN(CASEMENT_MAP, "m", .type = CASEMENT_GO_TYPE), INVALID, "type 4");
    FAILS(OPEN(CASEMENT_MAP, "m", .type = CASEMENT_BYTES, .limit = 1), INVALID, "only a queue");
    FAILS(OPEN(CASEMENT_QUEUE, "q", .max_bytes = 1), INVALID, "max_bytes");
    FAILS(OPEN(CASEMENT_QUEUE, "q", .limit = -1), INVALID, "limit");
    FAILS(OPEN(CASEMENT_QUEUE, "q", .dead_letter = "dead"), INVALID, "attempts");
    FAILS(OPEN(CASEMENT_CACHE, "c", .type = CASEMENT_BYTES), INVALID, "at least");
    FAILS(casement_open(q, CASEMENT_QUEUE, "q", NULL, &h), INVALID, "needs a segment");

    FAILS(casement_open_segment(segment_name, 1, &h), INVALID, "size 1");
    FAILS(casement_open_segment("", 0, &h), INVALID, "empty");
    OK(casement_remove_segment(segment_name));
    FAILS(casement_open_segment(segment_name, 0, &h), NOT_FOUND, segment_name);
    push(q, "those attached go on");
    fclose(fopen(segment_name, "w"));
    FAILS(casement_open_segment(segment_name, 0, &h), CORRUPT, segment_name);
}

static void bad_handles_are_statuses(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), t = open_bytes(CASEMENT_TOPIC, "t"), s;
    casement_message m;
    OK(casement_subscribe(t, NULL, CASEMENT_OLDEST, &s));
    FAILS(casement_receive(t, 0, &m), INVALID, "that of a topic");
    FAILS(casement_load(q, "k", 1, &m), INVALID, "needs a map");
    FAILS(casement_ack(q), INVALID, "that of a queue");
    push(q, "a");
    m = expect(q, "a");
    OK(casement_close(m.handle));
    expect(q, "a"); // which does not get the same handle
    refused_by_all(m.handle, CASEMENT_CLOSED);
    OK(casement_close(segment));
    refused_by_all(segment, CASEMENT_CLOSED);
    refused_by_all(q, CASEMENT_CLOSED);
    refused_by_all(s, CASEMENT_CLOSED);
    refused_by_all(0, CASEMENT_INVALID);
    refused_by_all(1, CASEMENT_INVALID);
    refused_by_all(UINT64_MAX, CASEMENT_INVALID);
}

static void null_pointers_are_statuses(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), t = open_bytes(CASEMENT_TOPIC, "t"), map = open_bytes(CASEMENT_MAP, "m"), h;
    casement_message m;
    casement_type type;
    push(q, "a");
    FAILS(casement_open_segment(NULL, 0, &h), INVALID, "name is NULL");
    FAILS(casement_open_segment(segment_name, 0, NULL), INVALID, "segment is NULL");
    FAILS(casement_remove_segment(NULL), INVALID, "name is NULL");
    FAILS(casement_open(segment, CASEMENT_QUEUE, NULL, NULL, &h), INVALID, "name is NULL");
    FAILS(casement_open(segment, CASEMENT_QUEUE, "q", NULL, NULL), INVALID, "object is NULL");
    FAILS(casement_types(q, NULL, &type), INVALID, "key is NULL");
    FAILS(casement_types(q, &type, NULL), INVALID, "value is NULL");
    FAILS(casement_len(q, NULL), INVALID, "len is NULL");
    FAILS(casement_push(q, NULL, 1, 0), INVALID, "data is NULL");
    FAILS(casement_receive(q, 0, NULL), INVALID, "message is NULL");
    FAILS(casement_pop(q, 0, NULL, 1, &m), INVALID, "buffer is NULL");
    FAILS(casement_pop(q, 0, NULL, 0, NULL), INVALID, "message is NULL");
    FAILS(casement_subscribe(t, NULL, 0, NULL), INVALID, "subscription is NULL");
    FAILS(casement_load(map, NULL, 1, &m), INVALID, "key is NULL");
    FAILS(casement_load(map, "k", 1, NULL), INVALID, "value is NULL");
    FAILS(casement_store(map, NULL, 1, "v", 1, 0), INVALID, "key is NULL");
    FAILS(casement_store(map, "k", 1, NULL, 1, 0), INVALID, "value is NULL");
    FAILS(casement_delete(map, NULL, 1), INVALID, "key is NULL");
    FAILS(casement_keys(map, NULL), INVALID, "cursor is NULL");
    REQUIRE(expect(q, "a").attempts == 1);
}

static void wrong_lengths_are_statuses(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), map = open_bytes(CASEMENT_MAP, "m");
    casement_message m;
    size_t page = (size_t)getpagesize();
    char *data = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(data + page, page, PROT_NONE) == 0);
    FAILS(casement_push(q, data, SIZE_MAX, 0), INVALID, "size of data");
    FAILS(casement_push(q, data + page - 1, 2, 0), INVALID, "can be read");
    FAILS(casement_push(q, data, 3 * page, 0), INVALID, "can be read");
    FAILS(casement_store(map, "k", 1, data, page + 1, 0), INVALID, "of value");
    FAILS(casement_load(map, data, page + 1, &m), INVALID, "of key");
    OK(casement_push(q, data, page, 0));
    FAILS(casement_pop(q, 0, data, page, &m), INVALID, "can be written");
    REQUIRE(mprotect(data, page, PROT_READ | PROT_WRITE) == 0);
    memset(data, 'a', page);
    FAILS(casement_pop(q, 0, data + 1, page, &m), INVALID, "can be written");
    REQUIRE(memchr(data, 0, page) == NULL && len(q) == 1 && len(map) == 0);
    FAILS(casement_push(q, calloc(100, MiB), 100 * MiB, CASEMENT_FOREVER), NO_SPACE, "never fit");
}

static void *wait_to_receive(void *source) {
    casement_message m;
    FAILS(casement_receive(*(casement_handle *)source, CASEMENT_FOREVER, &m), CLOSED, "closed");
    return NULL;
}

static void *wait_to_push(void *q) {
    FAILS(casement_push(*(casement_handle *)q, "b", 1, 60000), CLOSED, "closed");
    return NULL;
}

static void closing_wakes_threads(void) {
    for (int whole = 0; whole < 2; whole++) {
        casement_handle waited[3] = {open_bytes(CASEMENT_QUEUE, "empty")};
        waited[1] = open_with(CASEMENT_QUEUE, "full", (casement_options){.type = CASEMENT_BYTES, .limit = 1});
        OK(casement_subscribe(open_bytes(CASEMENT_TOPIC, "t"), NULL, CASEMENT_UPCOMING, &waited[2]));
        if (!whole)
            push(waited[1], "a");
        pthread_t threads[30];
        for (int i = 0; i < 30; i++)
            pthread_create(&threads[i], NULL, i % 3 == 1 ? wait_to_push : wait_to_receive, &waited[i % 3]);
        usleep(50000); // a thread that is not waiting by then passes too
        FAILS(casement_ack(0), INVALID, "not a handle");
        for (int i = 0; i < (whole ? 1 : 3); i++)
            OK(casement_close(whole ? segment : waited[i]));
        for (int i = 0; i < 30; i++)
            pthread_join(threads[i], NULL);
        REQUIRE(strstr(casement_error(), "not a handle")); // the others' errors are their own
    }
}

enum { THREADS = 200, EACH = 200 };
static casement_handle shared_queue;
static atomic_int times_seen[THREADS * EACH], next_number;

static void *push_and_receive(void *unused) {
    for (int i = 0; i < EACH; i++) {
        int data[1000] = {next_number++};
        casement_message m;
        casement_status status;
        OK(casement_push(shared_queue, data, i % 2 ? sizeof data : sizeof *data, CASEMENT_FOREVER));
        while ((status = casement_receive(shared_queue, 1, &m)) == CASEMENT_TIMEOUT)
            continue;
        OK(status);
        OK(casement_ack(m.handle));
        times_seen[*(const int *)m.data]++;
        OK(casement_close(m.handle));
    }
    return unused;
}

static void threads_share_a_handle(void) {
    shared_queue = open_bytes(CASEMENT_QUEUE, "q");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, push_and_receive, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS * EACH; i++)
        REQUIRE(times_seen[i] == 1);
}

static void delays_and_backoff(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    casement_message m;
    int64_t failures, start = now_ms();
    const char *text;
    OK(casement_push_after(q, "late", 4, 30, CASEMENT_TRY));
    OK(casement_push_after(q, "never", 5, INT64_MAX, CASEMENT_TRY));
    FAILS(casement_push_after(open_bytes(CASEMENT_TOPIC, "t"), "a", 1, 1, 0), INVALID, "only a queue");
    FAILS(casement_set_backoff(q, (int64_t[]){1, -1}, 2), INVALID, "negative");
    FAILS(casement_set_backoff(q, NULL, 0), INVALID, "at least one");
    OK(casement_set_backoff(q, (int64_t[]){0, 0, INT64_MAX}, 3));
    m = expect(q, "late");
    REQUIRE(now_ms() - start >= 29);
    for (int i = 0; i < 3; i++) {
        OK(casement_history(m.handle, &failures, &text));
        REQUIRE(failures == i && strcmp(text, i == 0 ? "" : "no") == 0);
        OK(casement_fail(m.handle, "no"));
        OK(casement_finish(m.handle)); // which only closes
        REQUIRE(casement_receive(q, CASEMENT_TRY, &m) == (i < 2 ? CASEMENT_OK : CASEMENT_TIMEOUT));
    }
    REQUIRE(len(q) == 2);
}

static void receive_uses_the_buffer(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), t = open_bytes(CASEMENT_TOPIC, "t"), s;
    casement_message m;
    char room[4];
    push(q, "four");
    OK(casement_receive_into(q, CASEMENT_TRY, room, 4, &m));
    REQUIRE(m.data == room && is(m, "four") && len(q) == 1);
    OK(casement_finish(m.handle));
    FAILS(casement_close(m.handle), CLOSED, "closed");

    push(t, "four");
    OK(casement_subscribe(t, "reader", CASEMENT_OLDEST, &s));
    OK(casement_receive_into(s, CASEMENT_TRY, room, 4, &m));
    REQUIRE(m.handle == 0 && is(m, "four"));
    OK(casement_ack(s));
    OK(casement_close(s));
    OK(casement_subscribe(t, "reader", CASEMENT_OLDEST, &s));
    FAILS(casement_receive(s, CASEMENT_TRY, &m), TIMEOUT, "timed out");
}

static int fill_if_shared(void *room, size_t size, void *text) { return !is_shared(room) || fill_with(room, size, text); }

static void frames_are_filled_in_place(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), t = open_bytes(CASEMENT_TOPIC, "t"), s;
    OK(casement_subscribe(t, NULL, CASEMENT_OLDEST, &s));
    for (int i = 0; i < 2; i++) {
        casement_handle to = i == 0 ? q : t, from = i == 0 ? q : s;
        casement_message m;
        FAILS(casement_push_in_place(to, MiB, fill_with, "!", CASEMENT_TRY), FAILED, "given up");
        FAILS(casement_push_in_place(to, 100 * MiB, fill_with, "a", CASEMENT_FOREVER), NO_SPACE, "never fit");
        FAILS(casement_push_in_place(to, SIZE_MAX, fill_with, "a", CASEMENT_TRY), INVALID, "size");
        FAILS(casement_push_parts(to, (casement_part[]){{"a", 1}, {NULL, 1}}, 2, CASEMENT_TRY), INVALID, "part is NULL");
        REQUIRE(len(to) == 0);
        for (size_t size = 1024; size <= 3 * MiB; size = size * 3 + 1) {
            OK(casement_push_in_place(to, size, fill_if_shared, "f", CASEMENT_TRY));
            OK(casement_receive(from, CASEMENT_TRY, &m));
            REQUIRE(is_filled(m, 'f', size) && is_shared(m.data) && (uintptr_t)m.data % 64 == 0);
            casement_part halves[] = {{m.data, size / 2}, {NULL, 0}, {m.data, size - size / 2}};
            OK(casement_push_parts(to, halves, 3, CASEMENT_TRY));
            OK(casement_receive(from, CASEMENT_TRY, &m));
            REQUIRE(is_filled(m, 'f', size));
        }
    }
    casement_handle numbers = open_with(CASEMENT_QUEUE, "numbers", (casement_options){.type = CASEMENT_INT64});
    FAILS(casement_push_in_place(numbers, 8, fill_with, "a", CASEMENT_TRY), INVALID, "only bytes");
    FAILS(casement_push_after(numbers, "a", 1, 1, CASEMENT_TRY), INVALID, "not an int64");
}

static void frames_are_aligned(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    for (size_t size = 32 * 1024 + 1; size < 200000; size += 8001) {
        casement_message m;
        for (int i = 0; i < 2000; i++) { // so that the frame may fit the last chunk
            push_filled(q, 'a', 100);
            OK(casement_pop(q, CASEMENT_TRY, (char[100]){0}, 100, &m));
        }
        push_filled(q, 'f', size);
        OK(casement_receive(q, CASEMENT_TRY, &m));
        REQUIRE(is_filled(m, 'f', size) && (uintptr_t)m.data % 64 == 0);
        OK(casement_finish(m.handle));
    }
}

static void write_to_a_frame(void) {
    casement_handle s;
    casement_message m;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    open_segment();
    OK(casement_subscribe(open_bytes(CASEMENT_TOPIC, "t"), NULL, CASEMENT_OLDEST, &s));
    OK(casement_receive(s, CASEMENT_TRY, &m));
    close(STDERR_FILENO); // where Go's runtime reports the fault
    *(volatile char *)m.data = 'b';
}

static void writing_to_a_frame_faults(void) {
    casement_handle t = open_bytes(CASEMENT_TOPIC, "t"), s;
    casement_message m;
    push_filled(t, 'a', MiB);
    int status = status_of_child(write_to_a_frame);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    OK(casement_subscribe(t, NULL, CASEMENT_OLDEST, &s));
    OK(casement_receive(s, CASEMENT_TRY, &m));
    REQUIRE(is_filled(m, 'a', MiB));
}

static const struct test tests[] = {
    TEST(queue_settles),
    TEST(timeouts_take_nothing),
    TEST(pop_uses_the_buffer),
    TEST(deadlines_and_dead_letters),
    TEST(auto_remove_ends_the_queue),
    TEST(data_outlives_ack_and_segment),
    TEST(closing_gives_back_though_a_message_is_open),
    TEST(many_messages_stay_open),
    TEST_UNOPENED(full_segment_drains),
    TEST(topic_counts_what_is_missed),
    TEST(named_subscription_resumes),
    TEST(maps_and_caches),
    TEST(only_a_cache_expires),
    TEST(opening_says_what_is_wrong),
    TEST(bad_handles_are_statuses),
    TEST(null_pointers_are_statuses),
    TEST(wrong_lengths_are_statuses),
    TEST(closing_wakes_threads),
    TEST(threads_share_a_handle),
    TEST(delays_and_backoff),
    TEST(receive_uses_the_buffer),
    TEST(frames_are_filled_in_place),
    TEST(frames_are_aligned),
    TEST(writing_to_a_frame_faults),
    {0},
};

int main(int argc, char **argv) { return run_tests(tests, argc, argv); }
