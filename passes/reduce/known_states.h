/* The passes that thin out a circuit's connections before its regions are found. Both rewrite in place a
 * circuit of rotations, phases, flips and matrices, and return false if memory ran out. */
#ifndef KJ_PASSES_REDUCE_KNOWN_STATES_H
#define KJ_PASSES_REDUCE_KNOWN_STATES_H

#include "ir/ir.h"

bool kj_close_ladders(kj_ir *ir);
/* For a run from all zeros. It leaves no op without an operand: the global phase goes to `phase`. Without
 * `propagate`, it does only that. */
bool kj_propagate_states(kj_ir *ir, bool propagate, kj_angle *phase);

#endif
