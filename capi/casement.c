//go:build capi

// The entry points. Each refuses a forked child and null pointers, and only then enters Go.

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "_cgo_export.h"

// Each thread's error text is on the heap. Thread-local storage is scarce in a library that dlopen loads.
static pthread_key_t error_key;

__attribute__((constructor)) static void make_error_key(void) {
    if (pthread_key_create(&error_key, free) != 0)
        abort(); // as Go's runtime does, which needs a key too
}

void set_error(const char *text, size_t size) {
    free(pthread_getspecific(error_key));
    pthread_setspecific(error_key, strndup(text, size));
}

const char *casement_error(void) {
    if (is_forked)
        return "libcasement cannot be used in a process that was forked after it was loaded: "
               "start the process with spawn (posix_spawn, or the start method \"spawn\" of Python's multiprocessing)";
    const char *text = pthread_getspecific(error_key);
    return text != NULL ? text : "";
}

static casement_status invalid(const char *text) {
    set_error(text, strlen(text));
    return CASEMENT_INVALID;
}

#define REQUIRE_UNFORKED()          \
    do {                            \
        if (is_forked)              \
            return CASEMENT_FORKED; \
    } while (0)

#define REQUIRE(pointer)                                              \
    do {                                                              \
        if (pointer == NULL)                                          \
            return invalid("invalid argument: " #pointer " is NULL"); \
    } while (0)

#define CLEAR(output)                          \
    do {                                       \
        if (output != NULL)                    \
            memset(output, 0, sizeof *output); \
    } while (0)

casement_status casement_close(casement_handle handle) {
    REQUIRE_UNFORKED();
    return goClose(handle);
}

casement_status casement_open_segment(const char *name, int64_t size, casement_handle *segment) {
    CLEAR(segment);
    REQUIRE_UNFORKED();
    REQUIRE(name);
    REQUIRE(segment);
    int *descriptor = begin_open();
    if (descriptor == NULL) {
        const char text[] = "out of memory";
        set_error(text, sizeof text);
        return CASEMENT_FAILED;
    }
    casement_status status = goOpenSegment((char *)name, size, segment, descriptor);
    end_open(status == CASEMENT_OK);
    return status;
}

casement_status casement_remove_segment(const char *name) {
    REQUIRE_UNFORKED();
    REQUIRE(name);
    return goRemoveSegment((char *)name);
}

casement_status casement_open(casement_handle segment, casement_kind kind, const char *name,
                              const casement_options *options, casement_handle *object) {
    CLEAR(object);
    REQUIRE_UNFORKED();
    REQUIRE(name);
    REQUIRE(object);
    casement_options given = {0};
    if (options != NULL)
        given = *options;
    return goOpen(segment, kind, (char *)name, &given, object);
}

casement_status casement_types(casement_handle object, casement_type *key, casement_type *value) {
    CLEAR(key);
    CLEAR(value);
    REQUIRE_UNFORKED();
    REQUIRE(key);
    REQUIRE(value);
    return goTypes(object, key, value);
}

casement_status casement_len(casement_handle object, int64_t *len) {
    CLEAR(len);
    REQUIRE_UNFORKED();
    REQUIRE(len);
    return goLen(object, len);
}

casement_status casement_push(casement_handle queue_or_topic, const void *data, size_t size, int64_t timeout_ms) {
    REQUIRE_UNFORKED();
    return goPush(queue_or_topic, (void *)data, size, timeout_ms);
}

casement_status casement_close_send(casement_handle queue_or_topic) {
    REQUIRE_UNFORKED();
    return goCloseSend(queue_or_topic);
}

casement_status casement_receive(casement_handle source, int64_t timeout_ms, casement_message *message) {
    CLEAR(message);
    REQUIRE_UNFORKED();
    REQUIRE(message);
    return goReceive(source, timeout_ms, message);
}

casement_status casement_pop(casement_handle queue, int64_t timeout_ms, void *buffer, size_t capacity,
                             casement_message *message) {
    CLEAR(message);
    REQUIRE_UNFORKED();
    REQUIRE(message);
    return goPop(queue, timeout_ms, buffer, capacity, message);
}

casement_status casement_ack(casement_handle message) {
    REQUIRE_UNFORKED();
    return goAck(message);
}

casement_status casement_nack(casement_handle message, int64_t delay_ms) {
    REQUIRE_UNFORKED();
    return goNack(message, delay_ms);
}

casement_status casement_postpone(casement_handle message, int64_t delay_ms) {
    REQUIRE_UNFORKED();
    return goPostpone(message, delay_ms);
}

casement_status casement_fail(casement_handle message, const char *error) {
    REQUIRE_UNFORKED();
    return goFail(message, (char *)error);
}

casement_status casement_extend(casement_handle message) {
    REQUIRE_UNFORKED();
    return goExtend(message);
}

casement_status casement_subscribe(casement_handle topic, const char *name, casement_start start,
                                   casement_handle *subscription) {
    CLEAR(subscription);
    REQUIRE_UNFORKED();
    REQUIRE(subscription);
    return goSubscribe(topic, (char *)name, start, subscription);
}

casement_status casement_load(casement_handle map, const void *key, size_t key_size, casement_message *value) {
    CLEAR(value);
    REQUIRE_UNFORKED();
    REQUIRE(value);
    return goLoad(map, (void *)key, key_size, value);
}

casement_status casement_store(casement_handle map, const void *key, size_t key_size, const void *value,
                               size_t value_size, int64_t ttl_ms) {
    REQUIRE_UNFORKED();
    return goStore(map, (void *)key, key_size, (void *)value, value_size, ttl_ms);
}

casement_status casement_delete(casement_handle map, const void *key, size_t key_size) {
    REQUIRE_UNFORKED();
    return goDelete(map, (void *)key, key_size);
}

casement_status casement_keys(casement_handle map, casement_handle *cursor) {
    CLEAR(cursor);
    REQUIRE_UNFORKED();
    REQUIRE(cursor);
    return goKeys(map, cursor);
}
