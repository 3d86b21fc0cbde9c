// The loader is libcasement.so.1. It loads the engine, which is the Go code, and passes calls on to the engine.
#ifndef CASEMENT_LOADER_H
#define CASEMENT_LOADER_H

#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>

#include "engine.h" // which the build of the engine writes

#pragma GCC visibility push(hidden)

#define ENGINE_CALLS(EACH)                                                                                            \
    EACH(goStart) EACH(goCountCallers) EACH(goClose) EACH(goOpenSegment) EACH(goSegmentFile) EACH(goRemoveSegment)    \
    EACH(goOpen) EACH(goTypes) EACH(goLen) EACH(goPush) EACH(goPushParts) EACH(goPushInPlace) EACH(goCloseSend)       \
    EACH(goReceive) EACH(goPop) EACH(goAck) EACH(goFinish) EACH(goNack) EACH(goPostpone) EACH(goFail) EACH(goHistory) \
    EACH(goSetBackoff) EACH(goExtend) EACH(goSubscribe) EACH(goAcquire) EACH(goDescriptor) EACH(goRoomDescriptor)     \
    EACH(goLoad) EACH(goLoadInto) EACH(goContains) EACH(goStore) EACH(goDelete) EACH(goTake) EACH(goStoreIfAbsent)    \
    EACH(goCompareAndSwap) EACH(goAdd) EACH(goCursor) EACH(goNextBatch) EACH(goCompute) EACH(goSupply) EACH(goBegin)  \
    EACH(goTxLoad) EACH(goTxStore) EACH(goTxDelete) EACH(goTxPush) EACH(goTxAck) EACH(goCommit)                      \
    EACH(goAbandonPush)

// calls.c

void set_error(const char *text, size_t size);

// fail sets this thread's error, and returns the status.
__attribute__((format(printf, 2, 3))) casement_status fail(casement_status status, const char *format, ...);

// calls.c

// pop_in_place is casement_pop for Python: a message that does not fit the buffer stays in shared memory, as from casement_receive.
casement_status pop_in_place(casement_handle queue, int64_t timeout_ms, void *buffer, size_t capacity, casement_message *message);

// load.c

#define DECLARE(name) __typeof__(name) *name;
extern struct engine { ENGINE_CALLS(DECLARE) } engine;

// load_engine makes sure that this process has an engine. The caller must be holding off forks.
casement_status load_engine(void);

// admit returns CASEMENT_OK if this thread may pass the handle to the engine.
casement_status admit(casement_handle handle);

// abandon_engine runs in a forked child.
void abandon_engine(void);

// While a file may be made longer, SIGXFSZ is blocked, so that the limit on its size is an error.
void block_file_size_signal(sigset_t *before);
void discard_file_size_signal(const sigset_t *before);

// fork.c

void hold_off_forks(void);
void allow_forks(void);

// keep_from_children makes each child close a descriptor. It returns false if memory is short.
bool keep_from_children(int descriptor);
void forget_descriptor(int descriptor);

#pragma GCC visibility pop

#endif
