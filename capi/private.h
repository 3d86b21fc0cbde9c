// What the loader and the engine share.
#ifndef CASEMENT_PRIVATE_H
#define CASEMENT_PRIVATE_H

#include <pthread.h>

#include "casement.h"

#ifndef __GLIBC__
#error "libcasement needs glibc: Go's runtime crashes in a library that musl loads"
#endif

// What the loader does for the engine.
struct host {
    // set_error gives this thread's casement_error a copy of the text.
    void (*set_error)(const char *text, size_t size);
    // No fork happens between these two. Holds may overlap, and may end on another thread.
    void (*hold_off_forks)(void);
    void (*allow_forks)(void);
    // forget_descriptor precedes the closing of a descriptor that goOpenSegment has returned.
    void (*forget_descriptor)(int descriptor);
    // The engine raises this atomically. A child's engine goes on from there, so no handle is used twice.
    casement_handle *next_handle;
};

// The key whose destructor takes a thread that ends into the engine's runtime.
extern pthread_key_t engine_thread_key;

#endif
