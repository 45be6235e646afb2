#ifndef KJ_PASSES_KNOWN_H
#define KJ_PASSES_KNOWN_H

#include "ir/ir.h"

/* Fills a zeroed IR with an equivalent, from all zeros, of a circuit of gates and terminal measurements. It
 * has only rotations, phases, flips and matrices, and none that has no operand: the global phase is added to
 * `phase`, an angle of `ir` or KJ_NO_ANGLE for none. Without `propagate`, it only lowers. False if memory ran
 * out. */
bool kj_propagate_states(const kj_ir *ir, bool propagate, kj_ir *result, kj_angle *phase);

#endif
