/* Writes a circuit's gates as Pauli rotations, and tells which of those are Clifford gates. */
#ifndef KJ_PASSES_CLIFFORD_ROTATIONS_H
#define KJ_PASSES_CLIFFORD_ROTATIONS_H

#include "ir/angles.h"
#include "support/lists.h"

/* A tableau takes half the square of this in bytes. */
enum { KJ_MAX_CLIFFORD_QUBITS = 1 << 15 };

/* Up to a global phase, each gate becomes rotations with no control. Outside structures, cx and cz stay:
 *
 *     cp(a) q0 q1   becomes   rotation(a/2) Z0;  rotation(a/2) Z1;  rotation(-a/2) Z0 Z1
 *
 * Only the qubits that the ops or the strings name are kept, and both are renumbered. If it `samples` a
 * circuit that measures nothing, it measures those. KJ_INVALID for an op that has no such form. */
kj_status kj_write_rotations(kj_ir *ir, kj_lists *strings, bool samples, kj_error **error);

/* For a unitary op of the result. */
static inline bool kj_is_clifford(const kj_ir *ir, const kj_op *op)
{
    return op->kind != KJ_OP_ROTATION || kj_angle_is_multiple(ir, *kj_arguments(ir, op), KJ_QUARTER_TURN);
}

/* About how many other rotations the result would have, or SIZE_MAX if there would be none. It is quick. */
size_t kj_count_rotations(const kj_ir *ir);

#endif
