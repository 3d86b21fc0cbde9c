// The other half of create_test.go.
#include "check.h"

static const int64_t number = -7;

static const struct sample {
    const char *name;
    casement_type type;
    const void *data;
    size_t size;
} samples[] = {
    {"string", CASEMENT_STRING, "é", 2},
    {"bytes", CASEMENT_BYTES, "\xff", 1},
    {"int64", CASEMENT_INT64, &number, sizeof number},
    {"json", CASEMENT_JSON, "[1]", 3},
};

static casement_handle segment;

// open_as opens the sample's object of a kind, and requires that the other types do not open it.
static casement_handle open_as(casement_kind kind, const char *prefix, const struct sample *s) {
    char name[32];
    snprintf(name, sizeof name, "%s-%s", prefix, s->name);
    casement_handle object;
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        casement_options other = {.type = samples[i].type | CASEMENT_EXISTING};
        // The bytes of any codec open as bytes.
        if (samples[i].type != s->type && !(samples[i].type == CASEMENT_BYTES && s->type == CASEMENT_JSON))
            FAILS(casement_open(segment, kind, name, &other, &object), MISMATCH, name);
    }
    OK(casement_open(segment, kind, name, &(casement_options){.type = s->type | CASEMENT_EXISTING}, &object));
    return object;
}

static void expect(casement_message m, const struct sample *s) {
    REQUIRE(m.size == s->size && memcmp(m.data, s->data, m.size) == 0);
    OK(casement_close(m.handle));
}

static void use_keys(casement_handle map, const struct sample *s) {
    casement_message m;
    OK(casement_load(map, "in", 2, &m));
    expect(m, s);
    OK(casement_store(map, "out", 3, s->data, s->size, 0));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    OK(casement_open_segment(argv[1], 0, &segment));
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        const struct sample *s = &samples[i];
        casement_message m;
        casement_handle queue = open_as(CASEMENT_QUEUE, "queue", s), subscription;
        REQUIRE(casement_push(queue, s->data, s->size, CASEMENT_TRY) == CASEMENT_TIMEOUT);
        OK(casement_receive(queue, CASEMENT_TRY, &m));
        expect(m, s);

        OK(casement_subscribe(open_as(CASEMENT_TOPIC, "topic", s), NULL, CASEMENT_OLDEST, &subscription));
        OK(casement_receive(subscription, CASEMENT_TRY, &m));
        expect(m, s);

        use_keys(open_as(CASEMENT_MAP, "map", s), s);
        use_keys(open_as(CASEMENT_CACHE, "cache", s), s);
    }

    casement_handle semaphore, permit;
    OK(casement_open(segment, CASEMENT_SEMAPHORE, "permits", NULL, &semaphore));
    OK(casement_acquire(semaphore, CASEMENT_TRY, &permit));
    REQUIRE(casement_acquire(semaphore, CASEMENT_TRY, &permit) == CASEMENT_TIMEOUT);
    OK(casement_close(segment));
}
