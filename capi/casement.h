/*
 * libcasement: queues, topics, maps and caches in memory that processes share.
 *
 *     cc program.c $(pkg-config --cflags --libs casement)
 *
 * It runs the Go library's code, and makes the same promise: any process may be killed or stopped
 * at any instruction, and the others go on.
 *
 * Statuses. Each call but casement_error returns one, and sets its outputs to zero if it fails. A
 * stale handle, a null pointer, or a length that runs past accessible memory is a status too.
 *
 * Threads. Any thread may use any handle, also while another closes it. No call runs the caller's
 * code, and none is async-signal-safe. A signal does not end a wait.
 *
 * Timeouts are in milliseconds. CASEMENT_FOREVER waits, and CASEMENT_TRY does not. A call that gives
 * CASEMENT_TIMEOUT has sent or taken nothing.
 *
 * Forks. The library does not work in a child that was forked after it was loaded. There each call
 * gives CASEMENT_FORKED, and no message's data may be read. The child keeps nothing of the parent's
 * segments, and may exec.
 */
#ifndef CASEMENT_H
#define CASEMENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A segment, an object, a subscription, a cursor or a message. It is never 0, and never reused. */
typedef uint64_t casement_handle;

#define CASEMENT_FOREVER (-1)
#define CASEMENT_TRY 0

/* A later release may add statuses. */
typedef int32_t casement_status;
enum {
    CASEMENT_OK = 0,
    CASEMENT_TIMEOUT = 1,     /* no message came, or no room, in the time given */
    CASEMENT_END = 2,         /* closed for sending, and all is done; or a cursor has no more keys */
    CASEMENT_NOT_FOUND = 3,   /* no such segment, object or key */
    CASEMENT_INVALID = 4,     /* a bad argument, which has changed nothing */
    CASEMENT_CLOSED = 5,      /* the handle has been closed, before the call or during it */
    CASEMENT_SEND_CLOSED = 6, /* the queue or topic is closed for sending */
    CASEMENT_NO_SPACE = 7,    /* the segment, or the file system under it, is full */
    CASEMENT_MISMATCH = 8,    /* the name belongs to another kind of object, or another type */
    CASEMENT_EXPIRED = 9,     /* the ack deadline has passed, and the message has gone back */
    CASEMENT_BUSY = 10,       /* others are using what the call needs to itself */
    CASEMENT_DENIED = 11,     /* the segment's permissions forbid it */
    CASEMENT_CORRUPT = 12,    /* the file is damaged, or is no segment */
    CASEMENT_VERSION = 13,    /* a later release made the segment or the object */
    CASEMENT_FORKED = 14,     /* this process was forked after the library was loaded */
    CASEMENT_FAILED = 15      /* anything else, such as too many open files */
};

/* The text for this thread's last status other than CASEMENT_OK, valid until its next. Never NULL. */
const char *casement_error(void);

/*
 * Closes any handle, and wakes the threads that wait on it with CASEMENT_CLOSED.
 *
 * Closing a segment closes its objects. Closing an object closes its subscriptions and cursors, and
 * gives back the messages that it has received and not settled. To other processes it is like a death.
 *
 * A message is closed only by a call of its own. That nacks it, unless it has been settled.
 */
casement_status casement_close(casement_handle handle);

/* Segments */

/*
 * Attaches to a segment. "jobs" is /dev/shm/jobs, and a name with a further slash is a path, as in
 * "/proc/self/fd/3" for an inherited descriptor.
 *
 * With a size of 0 the segment must exist. Any other, from 1 MiB to 1 TiB, is the ceiling with which
 * a missing one is made, with mode 0600. Memory is taken only as it is used.
 */
casement_status casement_open_segment(const char *name, int64_t size, casement_handle *segment);

/* Removes a segment's name. Those attached go on, and the memory is freed when the last has left. */
casement_status casement_remove_segment(const char *name);

/* Objects */

typedef int32_t casement_kind;
enum { CASEMENT_QUEUE = 1, CASEMENT_TOPIC = 2, CASEMENT_MAP = 3, CASEMENT_CACHE = 4 };

/* How messages, values or keys pass. None ends with a NUL. */
typedef int32_t casement_type;
enum {
    CASEMENT_ANY = 0,
    CASEMENT_BYTES = 1,  /* as they are: Go's []byte, or the bytes of a codec */
    CASEMENT_STRING = 2, /* as they are: Go's string */
    CASEMENT_JSON = 3,   /* as they are, and unchecked: any Go type with codec.JSON */
    CASEMENT_GO_TYPE = 4 /* converted from and to the JSON of docs/format-types.md; only Go makes such objects */
};

/* Zero is the default of each field. One that is set for a kind that lacks it is CASEMENT_INVALID. */
typedef struct casement_options {
    /*
     * With CASEMENT_ANY the object must exist, and may have any type. Otherwise its messages or values
     * must have this type, and it is made if it is missing. A map's or cache's keys must then be strings.
     */
    casement_type type;
    /* If not 0, a queue that this call makes is closed for sending when this handle closes or its
     * process dies, and is removed once nobody has it open. */
    int32_t auto_remove;
    /* The most messages that a queue holds, unacknowledged and delayed ones included. It applies to a
     * queue that exists too, and 0 leaves that as it is. A new queue has no limit. */
    int64_t limit;
    /* What a topic retains, by default 16 MiB or an eighth of the ceiling; or the bound of a cache, which
     * must be at least 1 MiB. With a type it applies to one that exists too, but lowers no cache's bound. */
    int64_t max_bytes;
    /* A message that this handle has held for longer fails, as by casement_fail. 0 is no deadline. */
    int64_t ack_deadline_ms;
    /* This handle moves a message that has failed dead_letter_attempts times to the queue of this name. */
    const char *dead_letter;
    int64_t dead_letter_attempts;
} casement_options;

/* Opens the object with a name of 1 to 255 bytes. options may be NULL. */
casement_status casement_open(casement_handle segment, casement_kind kind, const char *name,
                              const casement_options *options, casement_handle *object);

/* Says how an object's keys, and its messages or values, pass. *key is CASEMENT_ANY if it has no keys. */
casement_status casement_types(casement_handle object, casement_type *key, casement_type *value);

/* Counts a queue's messages, unacknowledged ones included, or those that a topic retains, or the
 * keys of a map or a cache, which takes time in proportion to their number. */
casement_status casement_len(casement_handle object, int64_t *len);

/* Messages */

/*
 * What a call has received or loaded. The data is read-only, and valid until casement_close(handle),
 * even after the message's ack or the segment's close.
 *
 * From casement_receive, 1 KiB or more of any type but CASEMENT_GO_TYPE is shared memory itself, aligned
 * to 8 bytes. It is a copy only if 1,024 such messages of the object's handle are open, or the segment is full.
 */
typedef struct casement_message {
    casement_handle handle;
    const void *data; /* not NULL, even if size is 0 */
    size_t size;
    int64_t attempts; /* received from a queue: how often it has been delivered, from 1 */
    int64_t missed;   /* from a subscription: how many before it were dropped unread */
} casement_message;

/*
 * Pushes a copy of the data to a queue, or publishes it to a topic. If the caller dies in it, all of the
 * message is there or none. data may be NULL if size is 0.
 *
 * A queue waits while it is at its limit, or while the segment is full and consumers can make room;
 * with CASEMENT_TRY, the second gives CASEMENT_NO_SPACE. A topic never waits.
 */
casement_status casement_push(casement_handle queue_or_topic, const void *data, size_t size, int64_t timeout_ms);

/* Closes a queue or a topic for all senders, for good. Receivers get what is left, and then CASEMENT_END. */
casement_status casement_close_send(casement_handle queue_or_topic);

/*
 * Waits for the next message of a queue or a subscription, or gets the next key of a cursor.
 *
 * A queue's message is delivered at least once: if this process dies before casement_ack, another gets it.
 * Threads that share a subscription take turns, and each message goes to one of them.
 */
casement_status casement_receive(casement_handle source, int64_t timeout_ms, casement_message *message);

/*
 * Waits for a queue's next message, and removes it: at most once, in one call.
 *
 * A message that fits the buffer is put there, and its handle is 0. A longer one has a handle, and must
 * be closed. buffer may be NULL if capacity is 0. Each call checks each page of it, so keep it small.
 */
casement_status casement_pop(casement_handle queue, int64_t timeout_ms, void *buffer, size_t capacity,
                             casement_message *message);

/* Settles a message that was received from a queue, by removing it. To settle twice is CASEMENT_INVALID. */
casement_status casement_ack(casement_handle message);

/*
 * Settles it by giving it back, and counts a failure. With no delay it is delivered ahead of the rest.
 * Otherwise it takes turns with them once the delay has passed.
 */
casement_status casement_nack(casement_handle message, int64_t delay_ms);

/* The same, and counts no failure. */
casement_status casement_postpone(casement_handle message, int64_t delay_ms);

/*
 * Is casement_nack with a back-off for a delay: none after the first failure, and then 100 ms, doubling up
 * to a minute. Up to 1 KiB of error, unless that is NULL or empty, is kept as the message's last error.
 */
casement_status casement_fail(casement_handle message, const char *error);

/* Starts its ack deadline again, if there is one. */
casement_status casement_extend(casement_handle message);

/* Subscriptions */

typedef int32_t casement_start;
enum {
    CASEMENT_UPCOMING = 0, /* only what is yet to come */
    CASEMENT_LATEST = 1,   /* the last message, and on */
    CASEMENT_OLDEST = 2    /* all that is retained */
};

/*
 * Subscribes to a topic. Each subscription sees each message, in one order, or is told how many it missed.
 *
 * Unless name is NULL, the position is kept under it, and start counts only the first time. A message is
 * done at the next casement_receive, so a death or a close repeats at most one. While another
 * subscription has the name, the status is CASEMENT_BUSY.
 */
casement_status casement_subscribe(casement_handle topic, const char *name, casement_start start,
                                   casement_handle *subscription);

/* Maps and caches. None of these calls waits, and a death leaves the whole of a change or none of it. */

/* Gets a copy of a key's value, which must be closed, or gives CASEMENT_NOT_FOUND. */
casement_status casement_load(casement_handle map, const void *key, size_t key_size, casement_message *value);

/*
 * Sets a key's value. For a map, ttl_ms must be 0. In a cache 0 is no expiry, and less deletes the key;
 * if the entry takes over an eighth of max_bytes or finds no room, the key's old value is gone too.
 */
casement_status casement_store(casement_handle map, const void *key, size_t key_size, const void *value,
                               size_t value_size, int64_t ttl_ms);

/* Deletes a key, or gives CASEMENT_NOT_FOUND. Of several who delete one value, one gets CASEMENT_OK. */
casement_status casement_delete(casement_handle map, const void *key, size_t key_size);

/* Makes a cursor, from which casement_receive gets the keys in no useful order: each that is there
 * throughout, and none twice. */
casement_status casement_keys(casement_handle map, casement_handle *cursor);

#ifdef __cplusplus
}
#endif

#endif
