//go:build capi

// A program that takes signals by sigwait or signalfd blocks them in all its threads. By then Go's
// have started, and the kernel would deliver the signal to one of those, with its default action.
//
// Go's threads keep the mask of the thread that starts the runtime, less the signals that the runtime
// needs. So all are blocked around the constructor that starts it. That runs after those that have
// a priority, and before the others, since Go's object file is linked first.

#include <signal.h>
#include <stddef.h>

static sigset_t loaders_mask;

__attribute__((constructor(101))) static void block_signals(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &loaders_mask);
}

__attribute__((constructor)) static void restore_signals(void) { pthread_sigmask(SIG_SETMASK, &loaders_mask, NULL); }
