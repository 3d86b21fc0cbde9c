// Open MPI's side of the window rows: mpiexec -n 2 mpi WORKLOAD SECONDS.
// Rank 0 works on rank 1's part, inside one MPI_Win_lock_all, and prints the nanoseconds an operation.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEBIBYTE = 1 << 20 };

static MPI_Win win;
static int rank;
static _Alignas(4096) int64_t words[MEBIBYTE / 8];

static void expect(int64_t got, int64_t want) {
	if (got != want) {
		fprintf(stderr, "got %lld, want %lld\n", (long long)got, (long long)want);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

static inline int64_t fetch_and(MPI_Op op, int64_t operand) {
	int64_t old;
	MPI_Fetch_and_op(&operand, &old, MPI_INT64_T, 1, 0, op, win);
	MPI_Win_flush(1, win);
	return old;
}

static inline void put(int64_t n, int bytes) {
	for (int64_t i = 0; i < n; i++) {
		words[0] = i;
		MPI_Put(words, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
		MPI_Win_flush(1, win);
	}
	expect(fetch_and(MPI_SUM, 0), n - 1);
}

static void put8(int64_t n) { put(n, 8); }
static void put1m(int64_t n) { put(n, MEBIBYTE); }

// A local flush is all that a get needs, and is the cheaper.
static void get8(int64_t n) {
	fetch_and(MPI_REPLACE, n);
	for (int64_t i = 0; i < n; i++) {
		words[0] = 0;
		MPI_Get(words, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, win);
		MPI_Win_flush_local(1, win);
		expect(words[0], n);
	}
}

static void fetch_add(int64_t n) {
	fetch_and(MPI_REPLACE, 0);
	for (int64_t i = 0, one = 1, old; i < n; i++) {
		MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, 0, MPI_SUM, win);
		MPI_Win_flush_local(1, win);
		expect(old, i);
	}
}

static void cas(int64_t n) {
	fetch_and(MPI_REPLACE, 0);
	for (int64_t i = 0; i < n; i++) {
		int64_t next = i + 1, found;
		MPI_Compare_and_swap(&next, &i, &found, MPI_INT64_T, 1, 0, win);
		MPI_Win_flush_local(1, win);
		expect(found, i);
	}
}

static void barrier(int64_t n) {
	for (int64_t i = 0; i < n; i++)
		MPI_Barrier(MPI_COMM_WORLD);
}

static inline void reduce(int64_t n, int count) {
	static double values[100000];
	for (int64_t i = 0; i < n; i++) {
		values[0] = values[count - 1] = i;
		MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		expect(values[0] + values[count - 1], 4 * i);
	}
}

static void reduce1(int64_t n) { reduce(n, 1); }
static void reduce100k(int64_t n) { reduce(n, 100000); }

static void round_trip(int64_t n) {
	for (int64_t i = 0, v; i < n; i++) {
		if (rank == 0)
			MPI_Send(&i, 1, MPI_INT64_T, 1, 0, MPI_COMM_WORLD);
		MPI_Recv(&v, 1, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Send(&v, 1, MPI_INT64_T, 0, 0, MPI_COMM_WORLD);
		expect(v, i);
	}
}

static const struct workload {
	const char *name;
	void (*batch)(int64_t n);
	int both; // rank 1 takes part, and there is no window
} workloads[] = {
	{"put8", put8}, {"put1m", put1m}, {"get8", get8}, {"fetch-add", fetch_add}, {"cas", cas},
	{"barrier", barrier, 1}, {"reduce1", reduce1, 1}, {"reduce100k", reduce100k, 1}, {"round-trip", round_trip, 1}, {NULL},
};

int main(int argc, char **argv) {
	const struct workload *w = workloads;
	while (argc == 3 && w->name && strcmp(w->name, argv[1]) != 0)
		w++;
	if (argc != 3 || !w->name) {
		fputs("usage: mpi WORKLOAD SECONDS\n", stderr);
		return 2;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int i = 0; i < MEBIBYTE / 8; i++)
		words[i] = 1;
	if (!w->both) {
		void *base;
		MPI_Win_allocate_shared(MEBIBYTE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
		MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
	}
	// The batch doubles, which warms up, until one takes half of the time.
	for (int64_t n = 16, more = 1; more; n *= 2) {
		double begin = MPI_Wtime();
		if (rank == 0 || w->both)
			w->batch(n);
		double took = MPI_Wtime() - begin;
		more = took < atof(argv[2]) / 2;
		if (rank == 0 && !more)
			printf("%f\n", took * 1e9 / n);
		MPI_Bcast(&more, 1, MPI_INT64_T, 0, MPI_COMM_WORLD);
	}
	if (!w->both) {
		MPI_Win_unlock_all(win);
		MPI_Win_free(&win);
	}
	MPI_Finalize();
}
