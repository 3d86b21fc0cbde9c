// What the library's C and Go files share.
#ifndef CASEMENT_PRIVATE_H
#define CASEMENT_PRIVATE_H

#include <stdbool.h>

#include "casement.h"

#pragma GCC visibility push(hidden)

// set_error gives this thread's casement_error a copy of the text.
void set_error(const char *text, size_t size);

// is_forked is true in a child of the process that loaded the library.
extern bool is_forked;

// begin_open holds off forks until end_open, and returns a place for the descriptor of a segment,
// which children will close if it is_open. If memory is short it does nothing, and returns NULL.
int *begin_open(void);
void end_open(bool is_open);

// forget_descriptor precedes the closing of such a descriptor.
void forget_descriptor(int descriptor);

#pragma GCC visibility pop

#endif
