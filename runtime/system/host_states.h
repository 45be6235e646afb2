/* The store of states in host memory. Its allocations are plain arrays: [row][2^qubits]. */
#ifndef KJ_RUNTIME_SYSTEM_HOST_STATES_H
#define KJ_RUNTIME_SYSTEM_HOST_STATES_H

#include "backends/states.h"

extern const kj_store kj_host_store;

/* `part` is twice an amplitude's index, plus 1 for its imaginary part. */
static inline void kj_state_add(void *state, bool single, uint64_t part, double amount)
{
    if (single)
        ((float *)state)[part] += (float)amount;
    else
        ((double *)state)[part] += amount;
}

#endif
