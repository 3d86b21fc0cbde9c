// A child that had a segment's mapping or descriptor would keep the parent's lock on the file. The parent
// would look alive after its death, and its messages would never come back.
//
// Invariant: at each fork, every mapping that keeps such a lock has MADV_DONTFORK, every attachment's descriptor
// is in the list, and the list has no other descriptor. Forks are held off from before a file is opened or mapped
// until that is so, and a descriptor leaves the list before it is closed.

#include "loader.h"

#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // guards the rest; a fork holds it
static pthread_cond_t no_holds = PTHREAD_COND_INITIALIZER;
static size_t holds;
// A program may close a descriptor that is not its own, and use the number again. The engine gives each descriptor a position to be known by.
static struct kept {
    int number;
    off_t position;
} *descriptors;
static size_t count;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

void hold_off_forks(void) {
    lock();
    holds++;
    unlock();
}

void allow_forks(void) {
    lock();
    if (--holds == 0)
        pthread_cond_broadcast(&no_holds);
    unlock();
}

static void prepare_fork(void) {
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    lock();
    while (holds > 0)
        pthread_cond_wait(&no_holds, &mutex);
    pthread_setcancelstate(cancellation, NULL);
}

static void enter_child(void) {
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    while (count > 0) {
        struct kept last = descriptors[--count];
        if (lseek(last.number, 0, SEEK_CUR) == last.position)
            close(last.number);
    }
    abandon_engine();
    no_holds = (pthread_cond_t)PTHREAD_COND_INITIALIZER; // another thread may have been waiting to fork
    unlock();
    pthread_setcancelstate(cancellation, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    if (pthread_atfork(prepare_fork, unlock, enter_child) != 0)
        abort(); // it is out of memory, and there is no caller to tell
}

bool keep_from_children(int descriptor) {
    lock();
    struct kept *longer = realloc(descriptors, (count + 1) * sizeof *descriptors);
    if (longer != NULL) {
        descriptors = longer;
        descriptors[count++] = (struct kept){descriptor, lseek(descriptor, 0, SEEK_CUR)};
    }
    unlock();
    return longer != NULL;
}

void forget_descriptor(int descriptor) {
    lock();
    for (size_t i = 0; i < count; i++) {
        if (descriptors[i].number == descriptor) {
            descriptors[i] = descriptors[--count];
            break;
        }
    }
    unlock();
}
