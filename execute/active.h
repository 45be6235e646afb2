/* Pauli rotations and measurements on one small state, in double precision. The active part of a
 * near-Clifford circuit differs from shot to shot after every few of these, and is done sooner than a plan
 * could be bound. */
#ifndef KJ_EXECUTE_ACTIVE_H
#define KJ_EXECUTE_ACTIVE_H

#include <complex.h>
#include <stdbool.h>

#include "support/bits.h"

/* A plain product of X, Y and Z. A Y is in both masks. */
typedef struct kj_small_pauli {
    uint32_t x, z;
} kj_small_pauli;

/* The qubit that measuring it takes away. */
static inline uint32_t kj_active_pivot(kj_small_pauli p)
{
    return kj_highest(p.x ? p.x : p.z);
}

/* Applies cos - i sin p, where `rotor` is cos + i sin. `to` may be `from`. If p is an X or a Y just past the
 * width, the state gains that qubit. */
void kj_active_rotate(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                      double complex rotor);

/* The squared norms of the parts on which p is 1 and -1. */
void kj_active_weigh(const double complex *state, uint32_t width, kj_small_pauli p, double weights[2]);

/* Writes, to other memory, W times the part with this outcome and weight, normalised, and without the pivot.
 * W takes p to the pivot's Z. It is (1 + Z p) / sqrt(2), or if p has no X, (1 + Z X) (1 + X p) / 2. */
void kj_active_collapse(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                        bool outcome, double weight);

#endif
