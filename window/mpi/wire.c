//go:build mpi && cgo

#include "wire.h"

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// A message is a head and then a body. All have one tag, and one receive is
// posted at a time, so MPI keeps those from one rank in order.
enum { HEAD = sizeof(uint64_t), TAG = 0, LAST_TAG = 1 };

static struct wire wire;
static MPI_Comm comm; // our own, so that a program's other MPI traffic stays apart
static int initialised_here;

static char *inbox;
static MPI_Request receive, final_barrier = MPI_REQUEST_NULL;
static int receiving;

// The sends in progress, oldest first.
static struct send {
	MPI_Request request;
	char *message;
	size_t size;
} *sends,
	spare; // the largest that has got away: a fresh block of that size would cost a fault for each page
static int capacity;

static const char no_memory[] = "out of memory for an MPI message";

static const char *describe(const char *call, int code) {
	static __thread char text[MPI_MAX_ERROR_STRING + 64];
	char cause[MPI_MAX_ERROR_STRING] = "";
	int length;
	MPI_Error_string(code, cause, &length);
	snprintf(text, sizeof text, "%s: %s", call, cause);
	return text;
}

#define TRY(call, ...)                        \
	do {                                      \
		int code = call(__VA_ARGS__);         \
		if (code != MPI_SUCCESS)              \
			return describe(#call, code);     \
	} while (0)

struct wire *wire_state(void) { return &wire; }

const char *wire_library(void) {
	static char text[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;
	MPI_Get_library_version(text, &length);
	return text;
}

// initialise keeps MPI from spoiling Go's signals. Go needs the faults back, to
// turn them into panics, and any other handler must run on the signal stack.
static const char *initialise(void) {
	static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE};
	enum { FAULTS = sizeof faults / sizeof *faults };
	struct sigaction saved[FAULTS], action;
	for (int i = 0; i < FAULTS; i++)
		sigaction(faults[i], NULL, &saved[i]);
	int level;
	TRY(MPI_Init_thread, NULL, NULL, MPI_THREAD_SERIALIZED, &level);
	for (int i = 0; i < FAULTS; i++)
		sigaction(faults[i], &saved[i], NULL);
	for (int sig = 1; sig < NSIG; sig++) {
		if (sigaction(sig, NULL, &action) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
		    action.sa_flags & SA_ONSTACK)
			continue;
		action.sa_flags |= SA_ONSTACK;
		sigaction(sig, &action, NULL);
	}
	initialised_here = 1;
	return level < MPI_THREAD_SERIALIZED ? "this MPI does not support MPI_THREAD_SERIALIZED" : NULL;
}

const char *wire_open(int max_body) {
	int begun, ended, level;
	TRY(MPI_Initialized, &begun);
	TRY(MPI_Finalized, &ended);
	if (ended)
		return "MPI has been finalised";
	if (begun) {
		TRY(MPI_Query_thread, &level);
		if (level < MPI_THREAD_MULTIPLE)
			return "the program has initialised MPI without MPI_THREAD_MULTIPLE";
	} else {
		const char *failure = initialise();
		if (failure)
			return failure;
	}
	TRY(MPI_Comm_dup, MPI_COMM_WORLD, &comm);
	TRY(MPI_Comm_set_errhandler, comm, MPI_ERRORS_RETURN);
	TRY(MPI_Comm_rank, comm, &wire.rank);
	TRY(MPI_Comm_size, comm, &wire.size);

	MPI_Comm node;
	TRY(MPI_Comm_split_type, comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	TRY(MPI_Allreduce, &wire.rank, &wire.leader, 1, MPI_INT, MPI_MIN, node);
	TRY(MPI_Comm_free, &node);

	if (!(inbox = malloc(HEAD + max_body)))
		return no_memory;
	wire.body = inbox + HEAD;
	TRY(MPI_Recv_init, inbox, HEAD + max_body, MPI_BYTE, MPI_ANY_SOURCE, TAG, comm, &receive);
	return NULL;
}

const char *wire_gather(const void *mine, void *all, int each) {
	TRY(MPI_Allgather, mine, each, MPI_BYTE, all, each, MPI_BYTE, comm);
	return NULL;
}

static void recycle(struct send sent) {
	if (sent.size <= spare.size) {
		free(sent.message);
		return;
	}
	free(spare.message);
	spare = sent;
}

// allocate returns a send with room for size bytes, or with no message.
static struct send allocate(size_t size) {
	if (size > spare.size || size < spare.size / 2)
		return (struct send){.message = malloc(size), .size = size};
	struct send taken = spare;
	spare = (struct send){0};
	return taken;
}

// free_sent frees the sends that have got away. Testing one makes progress on all, so
// it ends at the first that has not.
static const char *free_sent(void) {
	int freed = 0, code = MPI_SUCCESS;
	for (int done; freed < wire.sending; freed++) {
		code = MPI_Test(&sends[freed].request, &done, MPI_STATUS_IGNORE);
		if (code != MPI_SUCCESS || !done)
			break;
		recycle(sends[freed]);
	}
	wire.sending -= freed;
	if (freed > 0)
		memmove(sends, sends + freed, wire.sending * sizeof *sends);
	return code == MPI_SUCCESS ? NULL : describe("MPI_Test", code);
}

const char *wire_send(int to, uint64_t head, const char *body, int length, const char *rest, int rest_length) {
	if (wire.sending == capacity) {
		struct send *more = realloc(sends, (2 * capacity + 16) * sizeof *sends);
		if (!more)
			return no_memory;
		sends = more;
		capacity = 2 * capacity + 16;
	}
	struct send *s = &sends[wire.sending];
	int size = HEAD + length + rest_length;
	*s = allocate(size);
	if (!s->message)
		return no_memory;
	memcpy(s->message, &head, HEAD);
	if (length > 0)
		memcpy(s->message + HEAD, body, length);
	if (rest_length > 0)
		memcpy(s->message + HEAD + length, rest, rest_length);
	TRY(MPI_Isend, s->message, size, MPI_BYTE, to, TAG, comm, &s->request);
	wire.sending++;
	return free_sent();
}

const char *wire_poll(void) {
	wire.from = -1;
	if (!receiving)
		TRY(MPI_Start, &receive);
	receiving = 1;
	int done, length;
	MPI_Status status;
	TRY(MPI_Test, &receive, &done, &status);
	if (done) {
		receiving = 0;
		TRY(MPI_Get_count, &status, MPI_BYTE, &length);
		if (length >= HEAD) {
			memcpy(&wire.head, inbox, HEAD);
			wire.from = status.MPI_SOURCE;
			wire.length = length - HEAD;
		}
	}
	return free_sent();
}

const char *wire_finish(void) {
	if (wire.finished)
		return NULL;
	if (final_barrier == MPI_REQUEST_NULL)
		TRY(MPI_Ibarrier, comm, &final_barrier);
	TRY(MPI_Test, &final_barrier, &wire.finished, MPI_STATUS_IGNORE);
	return NULL;
}

// drain drops what still comes, until every rank's sends have got away.
static const char *drain(void) {
	const char *failure = NULL;
	while (wire.sending > 0 && !failure)
		failure = wire_poll();
	for (wire.finished = 0; !failure && (!wire.finished || wire.from >= 0);)
		if (!(failure = wire_finish()))
			failure = wire_poll();
	return failure;
}

// avoid_finalize_hang works round a hang in MPI_Finalize of MPICH before 4.2. Over TCP, each
// rank there awaits an acknowledgement from those to whom it has sent anything, and
// then gives no more itself. So every pair must have sent both ways, and nobody may
// still be answering from an earlier call when the first begins.
static const char *avoid_finalize_hang(void) {
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40200000
	for (int step = 1; step < wire.size; step++) {
		int got;
		TRY(MPI_Sendrecv, &step, 1, MPI_INT, (wire.rank + step) % wire.size, LAST_TAG, &got, 1, MPI_INT,
		    (wire.rank + wire.size - step) % wire.size, LAST_TAG, comm, MPI_STATUS_IGNORE);
	}
	TRY(MPI_Barrier, comm);
	struct timespec left = {0, wire.size > 1 ? 250 * 1000 * 1000 : 0};
	while (nanosleep(&left, &left) != 0) {
	}
#endif
	return NULL;
}

const char *wire_close(void) {
	const char *failure = drain();
	if (failure)
		return failure;
	if (receiving) {
		TRY(MPI_Cancel, &receive);
		TRY(MPI_Wait, &receive, MPI_STATUS_IGNORE);
	}
	TRY(MPI_Request_free, &receive);
	free(inbox);
	free(sends);
	if (initialised_here && (failure = avoid_finalize_hang()))
		return failure;
	TRY(MPI_Comm_free, &comm);
	if (!initialised_here)
		return NULL;
	TRY(MPI_Finalize, );
	return NULL;
}
