//go:build mpi

package main

/*
#cgo pkg-config: ompi-c
#include <mpi.h>

// MPI's profiling interface lets a program replace a call. This one makes each rank a node of its own.
int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *node) {
	int rank;
	PMPI_Comm_rank(comm, &rank);
	return PMPI_Comm_split(comm, rank, key, node);
}
*/
import "C"
