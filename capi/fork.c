//go:build capi

// Go's runtime does not survive fork, since the child has none of its threads. And a child that had
// a segment's mapping or descriptor would keep the parent's lock on the file, so that the parent would
// look alive after its death, and its messages would never come back.
//
// Invariant: at each fork, every attachment's mapping has MADV_DONTFORK and its descriptor is in the
// list, and the list has no other. The mutex gives that: a fork holds it, as does an open from before the
// file is opened until both are done, and a descriptor leaves the list before it is closed.

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "private.h"

bool is_forked;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int *descriptors;
static size_t count;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void enter_child(void) {
    is_forked = true;
    while (count > 0)
        close(descriptors[--count]);
    unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    if (pthread_atfork(lock, unlock, enter_child) != 0)
        abort(); // it is out of memory, and Go's runtime would not start either
}

int *begin_open(void) {
    lock();
    int *longer = realloc(descriptors, (count + 1) * sizeof *descriptors);
    if (longer == NULL) {
        unlock();
        return NULL;
    }
    descriptors = longer;
    return &descriptors[count];
}

void end_open(bool is_open) {
    if (is_open)
        count++;
    unlock();
}

void forget_descriptor(int descriptor) {
    lock();
    for (size_t i = 0; i < count; i++) {
        if (descriptors[i] == descriptor) {
            descriptors[i] = descriptors[--count];
            break;
        }
    }
    unlock();
}
