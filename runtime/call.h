#ifndef KJ_RUNTIME_CALL_H
#define KJ_RUNTIME_CALL_H

#include "execute/watch.h"
#include "support/array.h"

typedef struct kj_argument {
    const double *values;
    uint64_t length, stride;
    bool bound;
} kj_argument;

struct kj_call {
    uint64_t rows;
    KJ_ARRAY(kj_argument) arguments; /* by parameter */
    const void *initial;
    uint64_t initial_bytes, initial_stride;
    uint64_t seed;
    bool seeded;
    kj_progress progress;
    void *context;
    atomic_bool cancelled;
};

#endif
