/* What a circuit's measurements make of it. It is static if it has only gates and terminal measurements, and
 * dynamic otherwise. */
#ifndef KJ_IR_DYNAMIC_H
#define KJ_IR_DYNAMIC_H

#include "ir/ir.h"

/* KJ_INVALID if the circuit is dynamic or noisy. The message is `lead`, and then the first op that makes it
 * so. */
kj_status kj_check_static(const kj_ir *ir, const char *lead, kj_error **error);

/* The same, but it allows channels. */
kj_status kj_check_straight(const kj_ir *ir, const char *lead, kj_error **error);

bool kj_postselects(const kj_ir *ir);

/* Marks, by op, the measurements that nothing depends on, and their MISREADs. Only a sample sees those: every
 * other readout is of the state before them. False if memory ran out. */
bool kj_mark_terminals(const kj_ir *ir, bool *terminal);
bool kj_drop_terminals(kj_ir *ir);

/* So that ops can be appended: each STOP becomes a BREAK from a SCOPE round the whole. False if memory ran
 * out. */
bool kj_remove_stops(kj_ir *ir);

/* A sample is the classical bits or, if the circuit measures nothing, its qubits. */
bool kj_samples_bits(const kj_ir *ir);
uint32_t kj_sample_bits(const kj_ir *ir);

/* For a static circuit: the qubit that each bit of a sample holds, or `ir->qubits` if it holds none. The
 * caller frees it. NULL if memory ran out. */
uint32_t *kj_trace_bits(const kj_ir *ir);

#endif
