/* Channels: the ops that are noise.
 *
 *     depolarize(p) q0 q1                one of the 3 or 15 other Pauli strings, with probability p in all
 *     fault(p) X0 Z3                     this string, with probability p
 *     pauli_channel(a, b) q0 q1 [XI ZZ]  at most one of these strings, each with its probability
 *     relax(down, up, c) q0              1 becomes 0 with probability `down`, and 0 becomes 1 with `up`; the
 *                                        coherence between them is multiplied by c
 *     amplitude_damp(g) q0               relax(g, 0, sqrt(1 - g))
 *     phase_damp(g) q0                   relax(0, 0, sqrt(1 - g))
 *     thermal_relax(t1, t2, t) q0        relax(1 - exp(-t / t1), 0, exp(-t / t2))
 *     kraus q0 [ ... ]                   `variant` matrices, each laid out as a MATRIX is
 *     misread(p01, p10) q0               the next op, which measures this qubit, records the wrong outcome
 * with probability p01 if the qubit is 0, and p10 if it is 1
 *
 * A PAULI_CHANNEL has `variant` rates, and then a word for each string, with two bits for each letter. Rates
 * are data even when they are 0. Only deferral gives a channel controls, which then follow its other operands
 * and are records of measurements. */
#ifndef KJ_IR_CHANNELS_H
#define KJ_IR_CHANNELS_H

#include "ir/ir.h"

/* A Pauli on one qubit, without its phase. */
enum { KJ_LETTER_X = 1, KJ_LETTER_Z = 2, KJ_LETTER_Y = 3 };
#define KJ_LETTERS "IXZY"

static inline unsigned kj_letter_of(kj_operand pauli)
{
    return (kj_flips(pauli) ? KJ_LETTER_X : 0U) | (kj_reads(pauli) ? KJ_LETTER_Z : 0U);
}

static inline kj_role kj_letter_role(unsigned letter)
{
    return letter == KJ_LETTER_X ? KJ_ROLE_X : letter == KJ_LETTER_Z ? KJ_ROLE_Z : KJ_ROLE_Y;
}

/* The first three kinds apply one of their FAULTS, or none. These say how many an op has, a fault's letter on
 * one operand, and the rate of which `share` is its probability. */
static inline bool kj_is_pauli_noise(const kj_op *op)
{
    return op->kind == KJ_OP_DEPOLARIZE || op->kind == KJ_OP_FAULT || op->kind == KJ_OP_PAULI_CHANNEL;
}

uint32_t kj_fault_count(const kj_ir *ir, const kj_op *op);
unsigned kj_fault_letter(const kj_ir *ir, const kj_op *op, uint32_t fault, uint32_t operand);
uint32_t kj_fault_rate(const kj_ir *ir, const kj_op *op, uint32_t fault, double *share);

bool kj_has_noise(const kj_ir *ir);

/* For an op that came from a user. It checks the rates if all are constants. */
kj_status kj_check_channel(const kj_ir *ir, const kj_op *op, kj_error **error);
/* For a whole circuit: each MISREAD has its measurement, and no rate reads a variable. Sets `varies` if any
 * rate depends on a parameter. */
kj_status kj_verify_channels(const kj_ir *ir, bool *varies, kj_error **error);
/* `values` has that of each node. */
kj_status kj_check_rates(const kj_ir *ir, const double *values, kj_error **error);

/* Appends a Pauli channel that came from a user. `letters` is `count` strings of `width`, end to end. */
kj_status kj_ir_add_pauli_channel(kj_ir *ir, const char *letters, const kj_angle *rates, uint32_t count,
                                  const kj_operand *targets, uint32_t width, kj_error **error);

/* kraus.c. The same for `length` doubles of Kraus matrices. If it may `simplify`, a Pauli channel followed by
 * damping becomes those ops, which are far cheaper to run. A failure appends nothing. */
kj_status kj_ir_add_kraus(kj_ir *ir, const double *matrices, uint64_t length, const kj_operand *targets,
                          uint32_t width, bool simplify, kj_error **error);

#endif
