all: $(OUT)/mpi
$(OUT)/mpi: mpi.c mpi.mk | $(OUT)
	mpicc.openmpi -O2 -Wall $< -o $@
