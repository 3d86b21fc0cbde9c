//go:build mpi && cgo

// The MPI calls behind network.go. They are made one at a time. Each function
// returns NULL, or the text of an error.

#include <stdint.h>

// What Go reads after a call.
struct wire {
	int rank, size;
	int leader;   // the lowest rank that shares memory with this one
	int sending;  // frames that have not got away yet
	int finished; // every rank has called wire_finish

	// The frame that wire_poll found, unless from is negative.
	int from, length;
	uint64_t head;
	void *body;
};

struct wire *wire_state(void);
const char *wire_library(void);

const char *wire_open(int max_body);
const char *wire_gather(const void *mine, void *all, int each);
const char *wire_send(int to, uint64_t head, const char *body, int length, const char *rest, int rest_length);
const char *wire_poll(void);
const char *wire_finish(void);
const char *wire_close(void);
