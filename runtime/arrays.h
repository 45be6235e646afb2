/* Several arrays of doubles from one buffer. */
#ifndef KJ_RUNTIME_ARRAYS_H
#define KJ_RUNTIME_ARRAYS_H

#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"

/* Points each of `arrays` at as many doubles as its entry in `lengths`, not zeroed. `memory` is for
 * kj_buffer_release, and is NULL after a failure. */
static inline kj_status kj_reserve_arrays(double **const *arrays, const size_t *lengths, size_t count,
                                          double **memory, kj_error **error)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += (double)lengths[i];
    *memory = NULL;
    KJ_TRY(kj_check_memory(total * sizeof(double), "the intermediate results", error));
    double *next = *memory = kj_buffer_acquire((size_t)total * sizeof(double));
    if (!next)
        return kj_out_of_memory(error);
    for (size_t i = 0; i < count; next += lengths[i++])
        *arrays[i] = next;
    return KJ_OK;
}

#endif
