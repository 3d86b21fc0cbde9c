// Tests of the descriptors, and of semaphores.

#include "calls.h"

static bool polls(int descriptor, int timeout_ms) { return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, timeout_ms) == 1; }
static bool becomes_readable(int descriptor) { return polls(descriptor, 20000); }
static bool stays_quiet(int descriptor) { return !polls(descriptor, 100); } // for longer than a tick

static int descriptor_of(casement_handle handle) {
    int descriptor;
    OK(casement_descriptor(handle, &descriptor));
    return descriptor;
}

// await_message is a caller's loop. It fails if the descriptor lets it spin.
static casement_status await_message(casement_handle from, int descriptor, casement_message *m) {
    casement_status status;
    for (int tries = 0; (status = casement_receive(from, CASEMENT_WATCH, m)) == CASEMENT_TIMEOUT; tries++)
        REQUIRE(tries < 5 && becomes_readable(descriptor));
    return status;
}

static void queue_is_readable_when_a_try_may_succeed(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), other = open_bytes(CASEMENT_QUEUE, "q");
    casement_message m, held;
    int descriptor = descriptor_of(q);
    REQUIRE(stays_quiet(descriptor));
    push(other, "a");
    REQUIRE(becomes_readable(descriptor));
    held = expect(other, "a");
    REQUIRE(held.attempts == 1 && polls(descriptor, 0));
    FAILS(casement_receive(q, CASEMENT_TRY, &m), TIMEOUT, "timed out");
    REQUIRE(stays_quiet(descriptor));

    OK(casement_nack(held.handle, 0));
    REQUIRE(becomes_readable(descriptor));
    OK(casement_receive(q, CASEMENT_TRY, &m));
    OK(casement_postpone(m.handle, 150));
    OK(await_message(q, descriptor, &held));

    OK(casement_close_send(other));
    FAILS(casement_receive(q, CASEMENT_TRY, &m), TIMEOUT, "timed out");
    REQUIRE(stays_quiet(descriptor)); // the message may yet come back
    OK(casement_ack(held.handle));
    FAILS(await_message(q, descriptor, &m), END, "no more");
}

static void die_with_a_message_and_a_permit(void) {
    casement_handle permit;
    open_segment();
    expect(open_bytes(CASEMENT_QUEUE, "q"), "a");
    OK(casement_acquire(open_with(CASEMENT_SEMAPHORE, "s", (casement_options){0}), CASEMENT_TRY, &permit));
}

static void death_makes_descriptors_readable(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), s = open_with(CASEMENT_SEMAPHORE, "s", (casement_options){.limit = 1}), permit;
    casement_message m;
    push(q, "a");
    in_child(die_with_a_message_and_a_permit);
    REQUIRE(becomes_readable(descriptor_of(q)) && becomes_readable(descriptor_of(s)));
    OK(casement_receive(q, CASEMENT_TRY, &m));
    OK(casement_acquire(s, CASEMENT_TRY, &permit));
}

static void subscription_is_readable_and_misses_nothing(void) {
    casement_handle t = open_bytes(CASEMENT_TOPIC, "t"), s;
    casement_message m;
    OK(casement_subscribe(t, NULL, CASEMENT_UPCOMING, &s));
    int descriptor = descriptor_of(s);
    for (int i = 0; i < 2; i++) {
        REQUIRE(stays_quiet(descriptor));
        push(t, "a");
        REQUIRE(becomes_readable(descriptor) && expect(s, "a").missed == 0);
        FAILS(casement_receive(s, CASEMENT_WATCH, &m), TIMEOUT, "timed out");
    }
    OK(casement_close(segment));
    REQUIRE(polls(descriptor, 0));
}

static void room_is_readable_when_a_push_may_succeed(void) {
    casement_handle q = open_with(CASEMENT_QUEUE, "q", (casement_options){.type = CASEMENT_BYTES, .limit = 2});
    int descriptor;
    OK(casement_room_descriptor(q, &descriptor));
    REQUIRE(becomes_readable(descriptor));
    push(q, "a");
    push_filled(q, 'b', 40 * MiB);
    FAILS(casement_push(q, "c", 1, CASEMENT_TRY), TIMEOUT, "timed out");
    REQUIRE(stays_quiet(descriptor));
    OK(casement_finish(expect(q, "a").handle));
    REQUIRE(becomes_readable(descriptor) && len(q) == 1);

    FAILS(casement_push_in_place(q, 30 * MiB, fill_with, "c", CASEMENT_WATCH), TIMEOUT, "timed out");
    FAILS(casement_push_in_place(q, 30 * MiB, fill_with, "c", CASEMENT_TRY), NO_SPACE, "no space");
    REQUIRE(stays_quiet(descriptor));
    casement_message m;
    OK(casement_receive(q, CASEMENT_TRY, &m));
    OK(casement_finish(m.handle));
    REQUIRE(becomes_readable(descriptor));
    OK(casement_push_in_place(q, 30 * MiB, fill_with, "c", CASEMENT_FOREVER));
}

static void semaphore_has_so_many_holders(void) {
    casement_handle s, first, second, third;
    FAILS(casement_open(segment, CASEMENT_SEMAPHORE, "s", NULL, &s), NOT_FOUND, "at least 1");
    FAILS(casement_open(segment, CASEMENT_SEMAPHORE, "s", &(casement_options){.limit = 1, .max_bytes = 1}, &s), INVALID, "no option");
    s = open_with(CASEMENT_SEMAPHORE, "s", (casement_options){.limit = 2});
    casement_handle other = open_with(CASEMENT_SEMAPHORE, "s", (casement_options){0});
    OK(casement_acquire(s, CASEMENT_TRY, &first));
    OK(casement_acquire(s, CASEMENT_FOREVER, &second));
    FAILS(casement_acquire(other, 5, &third), TIMEOUT, "timed out");
    int descriptor = descriptor_of(other);
    REQUIRE(stays_quiet(descriptor));
    OK(casement_close(first));
    REQUIRE(becomes_readable(descriptor));
    OK(casement_acquire(s, CASEMENT_TRY, &first)); // so watching has taken nothing
    FAILS(casement_acquire(other, CASEMENT_WATCH, &third), TIMEOUT, "timed out");
    OK(casement_close(s));
    REQUIRE(becomes_readable(descriptor));
    OK(casement_acquire(other, CASEMENT_TRY, &third));
    FAILS(casement_close(second), CLOSED, "closed");
}

static const struct test tests[] = {
    TEST(queue_is_readable_when_a_try_may_succeed),
    TEST(death_makes_descriptors_readable),
    TEST(subscription_is_readable_and_misses_nothing),
    TEST(room_is_readable_when_a_push_may_succeed),
    TEST(semaphore_has_so_many_holders),
    {0},
};

int main(int argc, char **argv) { return run_tests(tests, argc, argv); }
