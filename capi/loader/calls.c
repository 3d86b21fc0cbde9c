// The entry points. Each refuses null pointers and handles that are not this process's, and only then enters Go.

#include "loader.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each thread's error text is on the heap. Thread-local storage is scarce in a library that dlopen loads.
static pthread_key_t error_key;

__attribute__((constructor)) static void make_error_key(void) {
    if (pthread_key_create(&error_key, free) != 0)
        abort(); // as Go's runtime would, which needs a key too
}

void set_error(const char *text, size_t size) {
    free(pthread_getspecific(error_key));
    pthread_setspecific(error_key, strndup(text, size));
}

casement_status fail(casement_status status, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    set_error(text, strlen(text));
    return status;
}

const char *casement_error(void) {
    const char *text = pthread_getspecific(error_key);
    return text != NULL ? text : "";
}

// for_go replaces an address in the first page by another unreadable address. Go ends the process if it finds such a pointer on a stack that it moves.
static void *for_go(const void *bytes) {
    enum { LEAST_LEGAL = 4096 };
    return bytes != NULL && (uintptr_t)bytes < LEAST_LEGAL ? (void *)LEAST_LEGAL : (void *)bytes;
}

#define ADMIT(handle)                           \
    do {                                        \
        casement_status status = admit(handle); \
        if (status != CASEMENT_OK)              \
            return status;                      \
    } while (0)

#define REQUIRE(pointer)                                                             \
    do {                                                                             \
        if (pointer == NULL)                                                         \
            return fail(CASEMENT_INVALID, "invalid argument: " #pointer " is NULL"); \
    } while (0)

// OUTPUT clears an output, which is required.
#define OUTPUT(pointer)                      \
    do {                                     \
        REQUIRE(pointer);                    \
        memset(pointer, 0, sizeof *pointer); \
    } while (0)

// begin_loading holds off forks. A thread that was cancelled meanwhile would hold them off for ever.
static int begin_loading(void) {
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    hold_off_forks();
    return cancellation;
}

static void end_loading(int cancellation) {
    allow_forks();
    pthread_setcancelstate(cancellation, NULL);
}

// open_segment needs forks to be held off.
static casement_status open_segment(const char *name, int64_t size, casement_handle *segment) {
    int descriptor;
    sigset_t mask;
    block_file_size_signal(&mask);
    casement_status status = engine.goOpenSegment((char *)name, size, segment, &descriptor);
    discard_file_size_signal(&mask);
    if (status != CASEMENT_OK || keep_from_children(descriptor))
        return status;
    engine.goClose(*segment);
    *segment = 0;
    return fail(CASEMENT_FAILED, "out of memory");
}

casement_status casement_open_segment(const char *name, int64_t size, casement_handle *segment) {
    OUTPUT(segment);
    REQUIRE(name);
    int cancellation = begin_loading();
    casement_status status = load_engine();
    if (status == CASEMENT_OK)
        status = open_segment(name, size, segment);
    end_loading(cancellation);
    return status;
}

casement_status casement_remove_segment(const char *name) {
    REQUIRE(name);
    int cancellation = begin_loading();
    casement_status status = load_engine();
    end_loading(cancellation);
    return status == CASEMENT_OK ? engine.goRemoveSegment((char *)name) : status;
}

casement_status casement_close(casement_handle handle) {
    ADMIT(handle);
    return engine.goClose(handle);
}

casement_status casement_segment_file(casement_handle segment, int *descriptor) {
    REQUIRE(descriptor);
    *descriptor = -1;
    ADMIT(segment);
    return engine.goSegmentFile(segment, descriptor);
}

casement_status casement_open(casement_handle segment, casement_kind kind, const char *name,
                              const casement_options *options, casement_handle *object) {
    OUTPUT(object);
    REQUIRE(name);
    ADMIT(segment);
    return engine.goOpen(segment, kind, (char *)name, options != NULL ? *options : (casement_options){0}, object);
}

casement_status casement_types(casement_handle object, casement_type *key, casement_type *value) {
    OUTPUT(key);
    OUTPUT(value);
    ADMIT(object);
    return engine.goTypes(object, key, value);
}

casement_status casement_len(casement_handle object, int64_t *len) {
    OUTPUT(len);
    ADMIT(object);
    return engine.goLen(object, len);
}

casement_status casement_push(casement_handle queue_or_topic, const void *data, size_t size, int64_t timeout_ms) {
    ADMIT(queue_or_topic);
    return engine.goPush(queue_or_topic, for_go(data), size, 0, timeout_ms);
}

casement_status casement_push_after(casement_handle queue, const void *data, size_t size, int64_t delay_ms,
                                    int64_t timeout_ms) {
    ADMIT(queue);
    return engine.goPush(queue, for_go(data), size, delay_ms, timeout_ms);
}

casement_status casement_push_parts(casement_handle queue_or_topic, const casement_part *parts, size_t count,
                                    int64_t timeout_ms) {
    ADMIT(queue_or_topic);
    return engine.goPushParts(queue_or_topic, (casement_part *)parts, count, timeout_ms);
}

casement_status casement_push_in_place(casement_handle queue_or_topic, size_t size, casement_fill fill, void *context,
                                       int64_t timeout_ms) {
    REQUIRE(fill);
    ADMIT(queue_or_topic);
    return engine.goPushInPlace(queue_or_topic, size, fill, context, timeout_ms);
}

casement_status casement_close_send(casement_handle queue_or_topic) {
    ADMIT(queue_or_topic);
    return engine.goCloseSend(queue_or_topic);
}

casement_status casement_receive(casement_handle source, int64_t timeout_ms, casement_message *message) {
    OUTPUT(message);
    ADMIT(source);
    return engine.goReceive(source, timeout_ms, NULL, 0, message);
}

casement_status casement_pop(casement_handle queue, int64_t timeout_ms, void *buffer, size_t capacity,
                             casement_message *message) {
    OUTPUT(message);
    ADMIT(queue);
    return engine.goPop(queue, timeout_ms, for_go(buffer), capacity, false, message);
}

casement_status pop_in_place(casement_handle queue, int64_t timeout_ms, void *buffer, size_t capacity, casement_message *message) {
    OUTPUT(message);
    ADMIT(queue);
    return engine.goPop(queue, timeout_ms, for_go(buffer), capacity, true, message);
}

casement_status casement_receive_into(casement_handle source, int64_t timeout_ms, void *buffer, size_t capacity,
                                      casement_message *message) {
    OUTPUT(message);
    ADMIT(source);
    return engine.goReceive(source, timeout_ms, for_go(buffer), capacity, message);
}

casement_status casement_ack(casement_handle message) {
    ADMIT(message);
    return engine.goAck(message);
}

casement_status casement_finish(casement_handle message) {
    ADMIT(message);
    return engine.goFinish(message);
}

casement_status casement_nack(casement_handle message, int64_t delay_ms) {
    ADMIT(message);
    return engine.goNack(message, delay_ms);
}

casement_status casement_postpone(casement_handle message, int64_t delay_ms) {
    ADMIT(message);
    return engine.goPostpone(message, delay_ms);
}

casement_status casement_fail(casement_handle message, const char *error) {
    ADMIT(message);
    return engine.goFail(message, (char *)error);
}

casement_status casement_history(casement_handle message, int64_t *failures, const char **last_error) {
    OUTPUT(failures);
    OUTPUT(last_error);
    ADMIT(message);
    return engine.goHistory(message, failures, (char **)last_error);
}

casement_status casement_set_backoff(casement_handle queue, const int64_t *delays_ms, size_t count) {
    ADMIT(queue);
    return engine.goSetBackoff(queue, (int64_t *)delays_ms, count);
}

casement_status casement_extend(casement_handle message) {
    ADMIT(message);
    return engine.goExtend(message);
}

casement_status casement_subscribe(casement_handle topic, const char *name, casement_start start,
                                   casement_handle *subscription) {
    OUTPUT(subscription);
    ADMIT(topic);
    return engine.goSubscribe(topic, (char *)name, start, subscription);
}

casement_status casement_acquire(casement_handle semaphore, int64_t timeout_ms, casement_handle *permit) {
    OUTPUT(permit);
    ADMIT(semaphore);
    return engine.goAcquire(semaphore, timeout_ms, permit);
}

casement_status casement_descriptor(casement_handle handle, int *descriptor) {
    REQUIRE(descriptor);
    *descriptor = -1;
    ADMIT(handle);
    return engine.goDescriptor(handle, descriptor);
}

casement_status casement_room_descriptor(casement_handle queue, int *descriptor) {
    REQUIRE(descriptor);
    *descriptor = -1;
    ADMIT(queue);
    return engine.goRoomDescriptor(queue, descriptor);
}

casement_status casement_abandon_push(casement_handle queue) {
    ADMIT(queue);
    return engine.goAbandonPush(queue);
}

casement_status casement_load(casement_handle map, const void *key, size_t key_size, casement_message *value) {
    OUTPUT(value);
    ADMIT(map);
    return engine.goLoad(map, for_go(key), key_size, value);
}

casement_status casement_load_into(casement_handle map, const void *key, size_t key_size, void *buffer, size_t capacity,
                                   size_t *size) {
    OUTPUT(size);
    ADMIT(map);
    return engine.goLoadInto(map, for_go(key), key_size, for_go(buffer), capacity, size);
}

casement_status casement_contains(casement_handle map, const void *key, size_t key_size) {
    ADMIT(map);
    return engine.goContains(map, for_go(key), key_size);
}

casement_status casement_store(casement_handle map, const void *key, size_t key_size, const void *value,
                               size_t value_size, int64_t ttl_ms) {
    ADMIT(map);
    return engine.goStore(map, for_go(key), key_size, for_go(value), value_size, ttl_ms);
}

casement_status casement_delete(casement_handle map, const void *key, size_t key_size) {
    ADMIT(map);
    return engine.goDelete(map, for_go(key), key_size);
}

casement_status casement_take(casement_handle map, const void *key, size_t key_size, void *buffer, size_t capacity,
                              size_t *size) {
    OUTPUT(size);
    ADMIT(map);
    return engine.goTake(map, for_go(key), key_size, for_go(buffer), capacity, size);
}

casement_status casement_store_if_absent(casement_handle map, const void *key, size_t key_size, const void *value,
                                         size_t value_size, int64_t ttl_ms, int *is_stored) {
    OUTPUT(is_stored);
    ADMIT(map);
    return engine.goStoreIfAbsent(map, for_go(key), key_size, for_go(value), value_size, ttl_ms, is_stored);
}

casement_status casement_compare_and_swap(casement_handle map, const void *key, size_t key_size, const void *old,
                                          size_t old_size, const void *value, size_t value_size, int *is_swapped) {
    OUTPUT(is_swapped);
    ADMIT(map);
    return engine.goCompareAndSwap(map, for_go(key), key_size, for_go(old), old_size, for_go(value), value_size, is_swapped);
}

casement_status casement_add(casement_handle map, const void *key, size_t key_size, int64_t amount, int64_t ttl_ms,
                             int64_t *sum) {
    OUTPUT(sum);
    ADMIT(map);
    return engine.goAdd(map, for_go(key), key_size, amount, ttl_ms, sum);
}

casement_status casement_keys(casement_handle map, casement_handle *cursor) {
    OUTPUT(cursor);
    ADMIT(map);
    return engine.goCursor(map, false, cursor);
}

casement_status casement_entries(casement_handle map, casement_handle *cursor) {
    OUTPUT(cursor);
    ADMIT(map);
    return engine.goCursor(map, true, cursor);
}

casement_status casement_next_batch(casement_handle cursor, casement_batch *batch) {
    OUTPUT(batch);
    ADMIT(cursor);
    return engine.goNextBatch(cursor, batch);
}

casement_status casement_compute(casement_handle cache, const void *key, size_t key_size, casement_handle *computation) {
    OUTPUT(computation);
    ADMIT(cache);
    return engine.goCompute(cache, for_go(key), key_size, computation);
}

casement_status casement_supply(casement_handle computation, const void *value, size_t value_size, int64_t ttl_ms) {
    ADMIT(computation);
    return engine.goSupply(computation, for_go(value), value_size, ttl_ms);
}

casement_status casement_begin(casement_handle segment, casement_handle *transaction) {
    OUTPUT(transaction);
    ADMIT(segment);
    return engine.goBegin(segment, transaction);
}

casement_status casement_tx_load(casement_handle transaction, casement_handle map, const void *key, size_t key_size,
                                 void *buffer, size_t capacity, size_t *size) {
    OUTPUT(size);
    ADMIT(transaction);
    ADMIT(map);
    return engine.goTxLoad(transaction, map, for_go(key), key_size, for_go(buffer), capacity, size);
}

casement_status casement_tx_store(casement_handle transaction, casement_handle map, const void *key, size_t key_size,
                                  const void *value, size_t value_size) {
    ADMIT(transaction);
    ADMIT(map);
    return engine.goTxStore(transaction, map, for_go(key), key_size, for_go(value), value_size);
}

casement_status casement_tx_delete(casement_handle transaction, casement_handle map, const void *key, size_t key_size) {
    ADMIT(transaction);
    ADMIT(map);
    return engine.goTxDelete(transaction, map, for_go(key), key_size);
}

casement_status casement_tx_push(casement_handle transaction, casement_handle queue_or_topic, const void *data, size_t size,
                                 int64_t delay_ms) {
    ADMIT(transaction);
    ADMIT(queue_or_topic);
    return engine.goTxPush(transaction, queue_or_topic, for_go(data), size, delay_ms);
}

casement_status casement_tx_ack(casement_handle transaction, casement_handle message) {
    ADMIT(transaction);
    ADMIT(message);
    return engine.goTxAck(transaction, message);
}

casement_status casement_commit(casement_handle transaction, int64_t timeout_ms) {
    ADMIT(transaction);
    return engine.goCommit(transaction, timeout_ms);
}
