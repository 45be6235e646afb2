/* Rewrites of a circuit for sampling its detectors. Any engine can then do that. False if memory ran out. */
#ifndef KJ_PASSES_CLIFFORD_DETECTORS_H
#define KJ_PASSES_CLIFFORD_DETECTORS_H

#include "ir/ir.h"

/* Observables start at a byte of their own. */
static inline uint32_t kj_first_observable(const kj_ir *ir)
{
    return (kj_list_count(&ir->detectors) + 7) / 8 * 8;
}

/* Appends classical code that leaves in the bits the parity of each detector, and then of each observable.
 * The other bits become 0. */
bool kj_write_parities(kj_ir *ir);

void kj_drop_noise(kj_ir *ir);

#endif
