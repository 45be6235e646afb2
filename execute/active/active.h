/* Pauli rotations and measurements on one small state, in double precision. The active part of a
 * near-Clifford circuit differs from shot to shot after every few of these, and is done sooner than a plan
 * could be bound. */
#ifndef KJ_EXECUTE_ACTIVE_ACTIVE_H
#define KJ_EXECUTE_ACTIVE_ACTIVE_H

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

/* Applies own + factor p. `to` may be `from`. */
void kj_active_apply(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                     double own, double complex factor);
/* Applies cos - i sin Z^z for each of some masks, where its turn is cos + i sin. `to` may be `from`. */
enum { KJ_MAX_PHASES = 5 };
void kj_active_phase(const double complex *from, double complex *to, uint32_t width, const uint32_t *masks,
                     const double complex *turns, uint32_t count);
/* Adds a highest qubit, in the state zero |0> + one |1>. */
void kj_active_grow(const double complex *from, double complex *to, uint32_t width, double zero,
                    double complex one);

/* The squared norm, and <state|p|state>. */
typedef struct kj_moments {
    double norm, mean;
} kj_moments;

kj_moments kj_active_weigh(const double complex *state, uint32_t width, kj_small_pauli p);

/* Writes, to other memory, W times the part with this outcome and weight, normalised, and without the pivot.
 * W takes p to the pivot's Z. It is (1 + Z p) / sqrt(2), or if p has no X, (1 + Z X) (1 + X p) / 2. */
void kj_active_collapse(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                        bool outcome, double weight);

#endif
