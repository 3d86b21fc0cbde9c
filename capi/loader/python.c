// Shortcuts that only the Python package's loader has. Each argument and each output costs ctypes about as
// much as a call into Go, so these have few. None uses anything of Python's.

#include "loader.h"

#include <stddef.h>

// A room takes a message or a value, with its bytes if they are few.
struct room {
    casement_message message;
    char padding[64 - sizeof(casement_message)];
    char bytes[1023];
};

// end_of returns where the bytes end in a room, which is more than any status. If the caller
// must look at the message instead, or the call has failed, it returns the status.
static int end_of(casement_status status, const struct room *room) {
    const casement_message *m = &room->message;
    if (status != CASEMENT_OK || m->size > sizeof room->bytes || m->attempts > 1 || m->missed > 0)
        return status;
    return offsetof(struct room, bytes) + m->size;
}

int casement_python_receive(casement_handle source, int timeout_ms, struct room *room) {
    return end_of(casement_receive_into(source, timeout_ms, room->bytes, sizeof room->bytes, &room->message), room);
}

int casement_python_pop(casement_handle queue, int timeout_ms, struct room *room) {
    return end_of(pop_in_place(queue, timeout_ms, room->bytes, sizeof room->bytes, &room->message), room);
}

int casement_python_finish(const struct room *room) { return casement_finish(room->message.handle); }

int casement_python_close(const struct room *room) {
    return room->message.handle == 0 ? CASEMENT_OK : casement_close(room->message.handle);
}

int casement_python_load(casement_handle map, const char *key, int key_size, struct room *room) {
    return end_of(casement_load_into(map, key, key_size, room->bytes, sizeof room->bytes, &room->message.size), room);
}

static __thread casement_status last_add;

// casement_python_add returns the sum. If that is INT64_MIN, casement_python_last_add has the status.
int64_t casement_python_add(casement_handle map, const char *key, int key_size, int amount, int ttl_ms) {
    int64_t sum;
    last_add = casement_add(map, key, key_size, amount, ttl_ms, &sum);
    return last_add == CASEMENT_OK ? sum : INT64_MIN;
}

int casement_python_last_add(void) { return last_add; }

static char *append_field(char *format, size_t size) {
    char digits[20];
    int count = 0;
    do
        digits[count++] = '0' + size % 10;
    while ((size /= 10) > 0);
    while (count > 0)
        *format++ = digits[--count];
    *format++ = 's';
    return format;
}

// casement_python_describe writes the format with which the module struct splits a batch, and returns its length.
// Each value is left out if value_code is 0, and is that code unless it is 's'. An entry needs up to 32 bytes.
int casement_python_describe(const casement_batch *batch, int value_code, char *format) {
    char *end = format;
    *end++ = '=';
    for (size_t i = 0; i < batch->count; i++) {
        end = append_field(end, batch->entries[i].key.size);
        if (value_code == 's')
            end = append_field(end, batch->entries[i].value.size);
        else if (value_code != 0)
            *end++ = value_code;
    }
    return end - format;
}
