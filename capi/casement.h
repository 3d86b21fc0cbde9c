/*
 * libcasement: queues, topics, maps, caches and semaphores in memory that processes share.
 *
 *     cc program.c $(pkg-config --cflags --libs casement)
 *
 * It runs the Go library's code, and makes the same promise: any process may be killed or stopped
 * at any instruction, and the others go on.
 *
 * Statuses. Each call but casement_error returns one, and sets its outputs to zero, or a descriptor to -1, if it fails.
 * A stale handle, a null pointer, or a length that runs past accessible memory is a status too.
 *
 * Threads. Any thread may use any handle, also while another closes it. No call is
 * async-signal-safe, or may be cancelled. A signal does not end a call's wait: for that, poll a descriptor.
 *
 * Timeouts are in milliseconds. CASEMENT_FOREVER waits, and CASEMENT_TRY does not. A call that gives
 * CASEMENT_TIMEOUT has sent or taken nothing.
 *
 * Forks. Any thread may fork at any time. The child opens segments of its own, and its parent's
 * handles give CASEMENT_FORKED. It never keeps its dead parent looking alive.
 */
#ifndef CASEMENT_H
#define CASEMENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A segment, an object, a message, or anything else that must be closed. It is never 0, and never reused. */
typedef uint64_t casement_handle;

#define CASEMENT_FOREVER (-1)
#define CASEMENT_TRY 0
/*
 * A try by a caller who will poll a descriptor next. It may first wait for a fifth of a millisecond. In a full segment,
 * a push gives CASEMENT_TIMEOUT for as long as a wait would go on, and only then CASEMENT_NO_SPACE.
 */
#define CASEMENT_WATCH (-3)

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
    CASEMENT_FORKED = 14,     /* the handle belongs to a process from which this one was forked */
    CASEMENT_FAILED = 15,     /* anything else, such as too many open files */
    CASEMENT_TOO_SMALL = 16,  /* the value is longer than the buffer, and nothing has changed */
    CASEMENT_AGAIN = 17,      /* the transaction must run again */
    CASEMENT_OVERFLOW = 18    /* the sum does not fit in 64 bits, and nothing has changed */
};

/* The text for this thread's last status other than CASEMENT_OK, valid until its next. Never NULL. */
const char *casement_error(void);

/*
 * Closes any handle, and wakes the threads that wait on it with CASEMENT_CLOSED.
 *
 * Closing a segment closes its objects. Closing an object closes its subscriptions and cursors, releases
 * its permits, and gives back its unsettled messages. To other processes it is like a death.
 *
 * A message is closed only by a call of its own. Closing nacks the message, unless it has been settled.
 */
casement_status casement_close(casement_handle handle);

/* Segments */

/*
 * Attaches to a segment. "jobs" is /dev/shm/jobs, and a name with a further slash is a path, as in
 * "/proc/self/fd/3" for an inherited descriptor.
 *
 * With a size of 0 the segment must exist. Any other size, from 1 MiB to 1 TiB, is the ceiling with which
 * a missing segment is made, with mode 0600. Memory is taken only as it is used.
 */
casement_status casement_open_segment(const char *name, int64_t size, casement_handle *segment);

/* Opens the segment's file again, close-on-exec, for another process to attach through. The caller closes it. */
casement_status casement_segment_file(casement_handle segment, int *descriptor);

/* Removes a segment's name. Attached processes go on, and the memory is freed when the last has left. */
casement_status casement_remove_segment(const char *name);

/* Objects */

typedef int32_t casement_kind;
enum { CASEMENT_QUEUE = 1, CASEMENT_TOPIC = 2, CASEMENT_MAP = 3, CASEMENT_CACHE = 4, CASEMENT_SEMAPHORE = 5 };

/* How messages, values or keys pass. None ends with a NUL. */
typedef int32_t casement_type;
enum {
    CASEMENT_ANY = 0,
    CASEMENT_BYTES = 1,  /* as they are: Go's []byte, or the bytes of a codec */
    CASEMENT_STRING = 2, /* as they are: Go's string */
    CASEMENT_JSON = 3,   /* as they are, and unchecked: any Go type with codec.JSON */
    CASEMENT_GO_TYPE = 4, /* converted from and to the JSON of docs/format-types.md; only Go makes such objects */
    CASEMENT_INT64 = 5,   /* an int64_t: Go's int64. With CASEMENT_ANY it passes as CASEMENT_GO_TYPE */
    CASEMENT_PICKLE = 6,  /* as they are: the codec "pickle" of docs/python.md. With CASEMENT_ANY it is CASEMENT_BYTES */
    CASEMENT_EXISTING = 256 /* added to a type: the object must exist, and keeps its limits */
};

/* Zero is the default of each field. A field that is set for a kind that lacks it gives CASEMENT_INVALID. */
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
     * queue that exists too, and 0 leaves that as it is. A new queue has no limit.
     * For a semaphore, which has no other option, it is the number of permits; with 0 the semaphore must exist. */
    int64_t limit;
    /* What a topic retains, by default 16 MiB or an eighth of the ceiling; or the bound of a cache, which a new
     * cache needs: at least 1 MiB. With a type it applies to an existing object too, but lowers no cache's bound. */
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

/* Counts a queue's messages, unacknowledged ones included, or the messages that a topic retains, or the
 * keys of a map or a cache, which takes time in proportion to their number. */
casement_status casement_len(casement_handle object, int64_t *len);

/* Messages */

/*
 * What a call has received or loaded. The data is read-only, and valid until casement_close(handle),
 * even after the message's ack or the segment's close.
 *
 * From casement_receive, 1 KiB or more of any type but CASEMENT_GO_TYPE is shared memory itself, and a write
 * to it faults. It is aligned to 8 bytes, and to 64 if it has over 32 KiB or was pushed in place or in parts. docs/c.md
 * has the few cases in which it is a copy.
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

/* Is casement_push for a message that is not delivered before a delay has passed. A topic takes no delay but 0. */
casement_status casement_push_after(casement_handle queue, const void *data, size_t size, int64_t delay_ms,
                                    int64_t timeout_ms);

typedef struct casement_part {
    const void *data;
    size_t size;
} casement_part;

/* Is casement_push for a message of bytes that is these parts, end to end. Each is copied once. */
casement_status casement_push_parts(casement_handle queue_or_topic, const casement_part *parts, size_t count,
                                    int64_t timeout_ms);

/* Writes all of a message and returns 0, or gives up and returns anything else. It must return, close nothing, and not fork. */
typedef int (*casement_fill)(void *room, size_t size, void *context);

/*
 * Is casement_push for a message of bytes that fill writes into shared memory. fill runs at most once, on this thread,
 * and holds up nobody. If it gives up, nothing is pushed and the status is CASEMENT_FAILED.
 */
casement_status casement_push_in_place(casement_handle queue_or_topic, size_t size, casement_fill fill, void *context,
                                       int64_t timeout_ms);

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
 * A message that fits the buffer is put there, and its handle is 0. A longer message has a handle, and must
 * be closed. buffer may be NULL if capacity is 0. Each call checks each page of it, so keep it small.
 */
casement_status casement_pop(casement_handle queue, int64_t timeout_ms, void *buffer, size_t capacity,
                             casement_message *message);

/* Is casement_receive, but a message that fits the buffer is put there. Its handle is then 0, unless it is a queue's. */
casement_status casement_receive_into(casement_handle source, int64_t timeout_ms, void *buffer, size_t capacity,
                                      casement_message *message);

/*
 * Settles a message that was received from a queue, by removing it. To settle twice is CASEMENT_INVALID.
 * Given a subscription, it marks the last message done.
 */
casement_status casement_ack(casement_handle message);

/* Acks a queue's message unless it has been settled, and closes it whatever the status. */
casement_status casement_finish(casement_handle message);

/*
 * Settles a queue's message by giving it back, and counts a failure. With no delay it is delivered ahead of
 * the other messages. Otherwise it takes turns with them once the delay has passed.
 */
casement_status casement_nack(casement_handle message, int64_t delay_ms);

/* Is casement_nack, but counts no failure. */
casement_status casement_postpone(casement_handle message, int64_t delay_ms);

/*
 * Is casement_nack with a back-off for a delay: none after the first failure, and then 100 ms, doubling up
 * to a minute. Up to 1 KiB of error, unless that is NULL or empty, is kept as the message's last error.
 */
casement_status casement_fail(casement_handle message, const char *error);

/* Says how often a message has failed in this queue, and why it last did. The text is valid until the message is closed. */
casement_status casement_history(casement_handle message, int64_t *failures, const char **last_error);

/* Sets this handle's back-off: the delay after a message's first failure, its second, and so on. The last delay repeats. */
casement_status casement_set_backoff(casement_handle queue, const int64_t *delays_ms, size_t count);

/* Starts a message's ack deadline again, if it has one. */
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

/* Semaphores */

/* Waits for a permit. Closing the permit or the semaphore releases it, and so does the death of this process. */
casement_status casement_acquire(casement_handle semaphore, int64_t timeout_ms, casement_handle *permit);

/* Descriptors */

/*
 * Gives a descriptor for poll, which becomes readable when a try may succeed: a receive or a pop from a queue, a receive
 * from a subscription or a computation, an acquire, or a commit. Watching takes nothing.
 *
 * It stays readable until a try gives CASEMENT_TIMEOUT, so try until one does. Once the handle is closed it is readable for
 * good. The caller closes the descriptor, and neither reads nor writes it. All of a handle's descriptors behave as one.
 */
casement_status casement_descriptor(casement_handle handle, int *descriptor);

/* Is casement_descriptor for a push: it is readable when the shortest push that has since timed out may find room. */
casement_status casement_room_descriptor(casement_handle queue, int *descriptor);

/*
 * Once a queue has a room descriptor, this must follow each push that has found no room and will not be tried again. Shorter
 * pushes of all processes may otherwise be held off for it. It makes the descriptor readable, so that other waiters try again.
 */
casement_status casement_abandon_push(casement_handle queue);

/* Maps and caches. None of these calls waits, and a death leaves the whole of a change or none of it. */

/* Gets a copy of a key's value, which must be closed, or gives CASEMENT_NOT_FOUND. */
casement_status casement_load(casement_handle map, const void *key, size_t key_size, casement_message *value);

/* Copies a key's value into a buffer. *size is the value's, also with CASEMENT_TOO_SMALL. */
casement_status casement_load_into(casement_handle map, const void *key, size_t key_size, void *buffer, size_t capacity,
                                   size_t *size);

/* Gives CASEMENT_OK or CASEMENT_NOT_FOUND, and copies nothing. */
casement_status casement_contains(casement_handle map, const void *key, size_t key_size);

/*
 * Sets a key's value. For a map, ttl_ms must be 0. In a cache 0 is no expiry, and less deletes the key;
 * if the entry takes over an eighth of max_bytes or finds no room, the key's old value is gone too.
 */
casement_status casement_store(casement_handle map, const void *key, size_t key_size, const void *value,
                               size_t value_size, int64_t ttl_ms);

/* Deletes a key, or gives CASEMENT_NOT_FOUND. Of several callers that delete one value, one gets CASEMENT_OK. */
casement_status casement_delete(casement_handle map, const void *key, size_t key_size);

/* Is casement_load_into and casement_delete in one atomic step. */
casement_status casement_take(casement_handle map, const void *key, size_t key_size, void *buffer, size_t capacity,
                              size_t *size);

/* Is casement_store unless the key has a value, in one atomic step. */
casement_status casement_store_if_absent(casement_handle map, const void *key, size_t key_size, const void *value,
                                         size_t value_size, int64_t ttl_ms, int *is_stored);

/* Replaces a key's value if the value has the bytes of old, in one atomic step. In a cache it keeps its expiry. */
casement_status casement_compare_and_swap(casement_handle map, const void *key, size_t key_size, const void *old,
                                          size_t old_size, const void *value, size_t value_size, int *is_swapped);

/*
 * Adds to a key's value, in one atomic step. The values must be integers: CASEMENT_INT64, or such in JSON or a Go type.
 * A missing key counts as 0, and is made with ttl_ms. An existing key keeps its expiry.
 */
casement_status casement_add(casement_handle map, const void *key, size_t key_size, int64_t amount, int64_t ttl_ms,
                             int64_t *sum);

/* Makes a cursor, from which casement_receive gets the keys in no useful order: each that is there
 * throughout, and none twice. */
casement_status casement_keys(casement_handle map, casement_handle *cursor);

/* Is casement_keys, but the cursor's batches have the values too. */
casement_status casement_entries(casement_handle map, casement_handle *cursor);

typedef struct casement_entry {
    casement_part key, value;
} casement_entry;

/* Copies of some entries, valid until casement_close(handle). Their keys and values lie end to end. */
typedef struct casement_batch {
    casement_handle handle;
    const casement_entry *entries;
    size_t count;
} casement_batch;

/* Gets a cursor's next 1 to 1,024 entries, or gives CASEMENT_END. */
casement_status casement_next_batch(casement_handle cursor, casement_batch *batch);

/*
 * Joins the callers that have missed a key of a cache, so that one of them computes its value. casement_receive then waits,
 * and gets the value, or gives CASEMENT_NOT_FOUND to the caller that must compute it. If that caller closes the computation
 * with nothing supplied, dies, or takes over 10 seconds, another caller takes its place.
 */
casement_status casement_compute(casement_handle cache, const void *key, size_t key_size, casement_handle *computation);

/* Stores the value that has been computed, unless the key has changed meanwhile or ttl_ms is negative. */
casement_status casement_supply(casement_handle computation, const void *value, size_t value_size, int64_t ttl_ms);

/*
 * Transactions, over the maps, queues and topics that were opened through one segment's handle.
 *
 * The calls from casement_begin to casement_commit are a run. It sees the segment as at one instant, with its own changes
 * on top. If any call gives CASEMENT_AGAIN, go on to casement_commit. If the commit gives it too, make another run
 * with the same handle. Any other status of the commit but CASEMENT_TIMEOUT is final. Closing earlier changes nothing.
 * A call that fails makes the commit fail too, but not by CASEMENT_NOT_FOUND, CASEMENT_TOO_SMALL or a null output.
 */
casement_status casement_begin(casement_handle segment, casement_handle *transaction);

casement_status casement_tx_load(casement_handle transaction, casement_handle map, const void *key, size_t key_size,
                                 void *buffer, size_t capacity, size_t *size);
casement_status casement_tx_store(casement_handle transaction, casement_handle map, const void *key, size_t key_size,
                                  const void *value, size_t value_size);
/* A missing key is no error. */
casement_status casement_tx_delete(casement_handle transaction, casement_handle map, const void *key, size_t key_size);
casement_status casement_tx_push(casement_handle transaction, casement_handle queue_or_topic, const void *data, size_t size,
                                 int64_t delay_ms);
/* Takes a queue's message, or a subscription that has a name. */
casement_status casement_tx_ack(casement_handle transaction, casement_handle message);

/*
 * Makes all of the run's changes in one atomic step, or none. If a queue has no room, it drops the run, waits, and gives
 * CASEMENT_AGAIN. After CASEMENT_TIMEOUT, another casement_commit goes on waiting.
 */
casement_status casement_commit(casement_handle transaction, int64_t timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
