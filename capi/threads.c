//go:build capi

// The linker sends the runtime's calls of two functions through here.

#include <stdatomic.h>
#include <sys/prctl.h>

#include "private.h"

// They are weak for the builds that wrap nothing, such as a test's.
__attribute__((weak)) __typeof__(pthread_key_create) __real_pthread_key_create;
__attribute__((weak)) __typeof__(pthread_create) __real_pthread_create;

pthread_key_t engine_thread_key;

// The runtime makes one key. A forked child must delete it, since it has none of the runtime's threads.
int __wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    int error = __real_pthread_key_create(key, destructor);
    if (error == 0)
        engine_thread_key = *key;
    return error;
}

// For 10 ms after each call from C, the runtime's monitor thread polls, at first every 20 µs. In a worker that gets
// 100 messages a second that would cost several times all else. So the monitor is given a wide timer slack, which a
// thread inherits. It is the second thread that the runtime makes; if that ever changes, only speed is lost.
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    enum { MONITOR_SLACK_NS = 10000000 };
    static atomic_int made;
    if (++made != 2)
        return __real_pthread_create(thread, attributes, start, argument);
    int usual = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, (unsigned long)MONITOR_SLACK_NS);
    int error = __real_pthread_create(thread, attributes, start, argument);
    prctl(PR_SET_TIMERSLACK, (unsigned long)(usual > 0 ? usual : 0));
    return error;
}
