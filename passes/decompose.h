/* Lowering for backends that run only matrices. */
#ifndef KJ_PASSES_DECOMPOSE_H
#define KJ_PASSES_DECOMPOSE_H

#include "ir/ir.h"

/* Replaces each ROTATION op with FLIP ops and GATE ops on one target. It keeps the unitary, global phase
 * included, and every control. False if memory ran out. */
bool kj_expand_rotations(kj_ir *ir);

#endif
