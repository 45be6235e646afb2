/* Drops the qubits that no op names, and numbers the rest in order. Circuits that were compiled for a device
 * name a few of its many qubits. This serves dynamic circuits; in a static one, an idle qubit is a piece.
 *
 * Assumes: the circuit starts from all zeros. */
#ifndef KJ_PASSES_REDUCE_IDLE_H
#define KJ_PASSES_REDUCE_IDLE_H

#include "ir/ir.h"
#include "support/lists.h"

#define KJ_IDLE UINT32_MAX

/* In place of a string, for one that the idle qubits settle. An X or a Y on one makes a fair coin of it. */
#define KJ_ALWAYS_ONE UINT32_MAX
#define KJ_ALWAYS_ZERO (UINT32_MAX - 1)
#define KJ_FAIR_COIN (UINT32_MAX - 2)

/* Rewrites the IR. `places` has a zero for each qubit, and gets its new number or KJ_IDLE. */
void kj_drop_idle_qubits(kj_ir *ir, uint32_t *places);

/* Fills the zeroed `narrow` with what is left of the strings, and gives each its number there, or one of the
 * three constants. False if memory ran out. */
bool kj_relabel_strings(const kj_lists *strings, const uint32_t *places, kj_lists *narrow, uint32_t *numbers);

#endif
