/* The two passes that follow the qubits whose states the structure fixes. False if memory ran out. */
#ifndef KJ_PASSES_REDUCE_KNOWN_STATES_H
#define KJ_PASSES_REDUCE_KNOWN_STATES_H

#include "ir/ir.h"

/* `resets`: removes each RESET of a qubit that is known to be 0. Only the array `ops` changes. */
bool kj_remove_resets(kj_ir *ir, uint32_t flags);
/* `known`: takes qubits out of the primitive ops that they cannot feel. In a circuit with no classical op,
 * the last op is then the whole global phase, and is the only one without an operand. */
bool kj_propagate_states(kj_ir *ir, uint32_t flags);

#endif
