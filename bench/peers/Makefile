# make OUT=DIR builds the peers into DIR. A file NAME.mk beside this one may add programs.
ifndef OUT
$(error set OUT to a directory outside the tree)
endif
CXXFLAGS = -std=c++20 -O2 -DNDEBUG -Wall -pthread
DPDK = $(shell pkg-config --cflags libdpdk) -Wno-volatile
WIDE_CAS = $(if $(filter x86_64,$(shell uname -m)),-mcx16)

all: $(addprefix $(OUT)/,queues-1024 queues-32768 sets mutex)

# Programs share no intermediate file, so that several makes may run at once.
$(OUT)/queues-%: queues.cc ck_shim.c queue.h harness.h Makefile | $(OUT)
	$(CC) -O2 -flto -c ck_shim.c -o $@.ck.o
	$(CXX) $(CXXFLAGS) -flto=auto $(DPDK) -DCAPACITY=$* $< $@.ck.o -o $@ -lrte_ring -lrt
$(OUT)/sets: sets.cc set.h harness.h Makefile | $(OUT)
	$(CXX) $(CXXFLAGS) $(WIDE_CAS) $< -o $@ -lcds -llmdb -lrt
$(OUT)/mutex: mutex.cc harness.h Makefile | $(OUT)
	$(CXX) $(CXXFLAGS) $< -o $@
$(OUT):
	mkdir -p $@

include $(wildcard *.mk)

.PHONY: all
