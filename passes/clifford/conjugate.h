/* Takes the Clifford gates out of a circuit.
 *
 * Each shot's state is F times an ideal one, where the FRAME F is a Pauli on the qubits, held as wires.
 * Faults, resets and Paulis under a condition only change F. It passes through the Clifford gates, negates
 * the rotations that it does not commute with, and flips outcomes. The ideal state is left to coordinates.h.
 *
 *     h q0                                  tableau
 *     fault(p) Z0                           F = Z0 where w1 is 1, which is a new wire
 *     rx(a) q0                              a rotation about Z, by -a where w1 is 1: only a phase
 *     measure q0 -> c0                      X, on a dormant coordinate: c0 is a coin
 */
#ifndef KJ_PASSES_CLIFFORD_CONJUGATE_H
#define KJ_PASSES_CLIFFORD_CONJUGATE_H

#include "passes/clifford/coordinates.h"

/* What samples a circuit. A zeroed one is empty. The channel of a STRIKE is an op of the circuit, and its
 * targets are the X and the Z of each operand; or the parts of a FAULT's string; or the outcome that a
 * MISREAD flips. */
typedef struct kj_clifford_sampler {
    kj_bit_program program;
    kj_active_part active;
    kj_words angles; /* of the rotations that a shot may reach, if the circuit has parameters */
    double work;     /* as kj_region_cost counts it */
} kj_clifford_sampler;

void kj_clifford_sampler_release(kj_clifford_sampler *sampler);

/* Both take the result of kj_write_rotations, and add angles to it. They fail with KJ_TOO_LARGE if more than
 * `limit` coordinates would be active, and with KJ_INVALID for what they cannot take. Release the results in
 * any case. The first gives the lowest `bits` bits. */
kj_status kj_write_sampler(kj_ir *ir, uint32_t bits, uint32_t limit, double shots,
                           kj_clifford_sampler *sampler, kj_error **error);

/* A string as one of the active part, times a factor. */
typedef struct kj_reduced_string {
    kj_small_pauli part;
    double factor;
} kj_reduced_string;

/* The second is for a static circuit. It rewrites that as its active part, which gives each string the same
 * mean. If it is `whole`, the state is the same too, and the strings' products. */
kj_status kj_reduce_to_active(kj_ir *ir, const kj_lists *strings, bool whole, uint32_t limit,
                              kj_reduced_string *reduced, kj_error **error);

#endif
