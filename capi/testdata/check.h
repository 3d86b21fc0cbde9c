// What the C tests share. A check that fails ends the process.
#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE
#include <casement.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                                 \
    do {                                                                                                   \
        if (!(condition)) {                                                                                \
            fprintf(stderr, "%s:%d: not %s (last error: %s)\n", __FILE__, __LINE__, #condition, casement_error()); \
            _exit(1);                                                                                      \
        }                                                                                                  \
    } while (0)

#define OK(call) REQUIRE((call) == CASEMENT_OK)

// FAILS requires a status, with a text that mentions something.
#define FAILS(call, status, mention) REQUIRE((call) == CASEMENT_##status && strstr(casement_error(), mention))

#endif
