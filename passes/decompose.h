/* Lowers ops to matrices on one target, for backends that run nothing else. Both lowerings keep the unitary,
 * global phase included, and every control. They return false if memory ran out. */
#ifndef KJ_PASSES_DECOMPOSE_H
#define KJ_PASSES_DECOMPOSE_H

#include "ir/ir.h"

/* Where a matrix's entries are among the IR's numbers, and where those of its factors go. */
typedef struct kj_factored_matrix {
    uint32_t entries, factors, qubits;
} kj_factored_matrix;

typedef KJ_ARRAY(kj_factored_matrix) kj_factoring;

/* Replaces each GATE and MATRIX op on more than `widest` targets. A matrix on k qubits becomes 2^(k-1) (2^k -
 * 1) ops, whatever its entries. The IR has no values for its numbers: their count grows, to make room for the
 * factors' entries, and `factoring` gets what is needed to compute those. */
bool kj_narrow_matrices(kj_ir *ir, uint32_t widest, kj_factoring *factoring);
/* The `count` numbers of a narrowed IR, from those that it had before. `factoring` is not empty. The caller
 * frees the result, which is NULL if memory ran out. */
double *kj_factor_matrices(const kj_factoring *factoring, const double *numbers, size_t count);
/* Replaces each ROTATION op with FLIP ops and GATE ops on one target. */
bool kj_expand_rotations(kj_ir *ir);

#endif
