/* libFuzzer targets. `./dev fuzz NAME` searches with one, and `make check` replays cases/NAME through it. */
#ifndef KJ_TESTS_FUZZ_FUZZ_H
#define KJ_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "ketjit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts unless a call succeeded or met a limit, and says which. */
static inline int must(kj_status status, kj_error **error)
{
    if (status != KJ_OK && status != KJ_TOO_LARGE) {
        fprintf(stderr, "%s\n", kj_error_message(*error));
        abort();
    }
    kj_error_free(*error);
    *error = NULL;
    return status == KJ_OK;
}

/* For a reader: it may also refuse its input, but must say where. */
static inline int accepts(kj_status status, kj_error **error)
{
    return must(status == KJ_INVALID && kj_error_line(*error) ? KJ_TOO_LARGE : status, error);
}

#endif
