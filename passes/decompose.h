/* Lowers ops to matrices on one target, for backends that run nothing else. Both functions keep the unitary,
 * global phase included, and every control. They return false if memory ran out. */
#ifndef KJ_PASSES_DECOMPOSE_H
#define KJ_PASSES_DECOMPOSE_H

#include "ir/ir.h"

/* Replaces each GATE and MATRIX op on more than `widest` targets. Unlike a pass, this reads the numbers, so
 * it runs before they leave the IR. A dense matrix on k qubits becomes 2^(k-1) (2^k - 1) ops. */
bool kj_narrow_matrices(kj_ir *ir, uint32_t widest);
/* Replaces each ROTATION op with FLIP ops and GATE ops on one target. */
bool kj_expand_rotations(kj_ir *ir);

#endif
