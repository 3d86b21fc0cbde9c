#!/bin/sh
# build.sh FOLDER NAME [FILE.c...] builds the loader as FOLDER/NAME, with any further files, and the engine beside it.
# The Makefile and the Python package's setup.py both use it.
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
name=$2
shift 2
cd "$(dirname "$0")"
: "${GO:=go}" "${CC:=cc}"
$CC -fsyntax-only -xc private.h # which says so if the C library is not glibc

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Without asynchronous preemption the runtime sends no SIGURG, which then stays the program's.
runtime="-X runtime.godebugDefault=asyncpreemptoff=1"
# With the start files, unloading would take the lock that fork holds while it waits for the loader, before glibc 2.36.
link="-nostartfiles -Wl,--wrap=pthread_create,--wrap=pthread_key_create"
CC=$CC CGO_ENABLED=1 $GO build -tags capi -buildmode=c-shared -trimpath -buildvcs=false \
	-ldflags "-s -w $runtime -extldflags '$link'" -o "$work/engine.so" .
$CC -shared -fPIC -pthread -O2 -Wall -Wextra ${CFLAGS:-} -I. -I"$work" loader/calls.c loader/fork.c loader/load.c "$@" \
	-Wl,-soname,"$name",--version-script=loader/exports.map,-z,nodelete,-Bsymbolic ${LDFLAGS:-} -ldl -o "$work/loader.so"

# These make new files, since a running process may have the old ones mapped.
install -m 755 "$work/engine.so" "$out/libcasement-engine.so"
install -m 755 "$work/loader.so" "$out/$name"
