/* An inverse tableau. If the Clifford gates so far are C, it has C^H X C and C^H Z C for each qubit. So it
 * takes an op's Pauli back to the start of the circuit, in time that follows the op's width:
 *
 *     h q0; cx q0 q1; rz(a) q1      is      rotation(a) X0 Z1; h q0; cx q0 q1
 */
#ifndef KJ_PASSES_CLIFFORD_TABLEAU_H
#define KJ_PASSES_CLIFFORD_TABLEAU_H

#include "ir/ir.h"
#include "passes/clifford/paulis.h"

/* The images of X and of Z for each qubit in turn, and then one for scratch. Free its memory. */
typedef kj_paulis kj_tableau;

/* False if memory ran out. */
bool kj_tableau_start(kj_tableau *t, uint32_t qubits);

static inline kj_pauli *kj_image_of(const kj_tableau *t, uint32_t qubit, bool is_z)
{
    return kj_pauli_at(t, 2 * (size_t)qubit + is_z);
}

/* The image of a product, in which a TARGET is a Z. It is the scratch, which a change of basis keeps current.
 */
kj_pauli *kj_tableau_map(const kj_tableau *t, const kj_operand *operands, size_t count);

/* Appends a rotation by a multiple of a quarter turn; or else a cx or a cz, as kj_write_rotations leaves
 * them. */
void kj_tableau_turn(kj_tableau *t, const kj_operand *operands, size_t count, int eighths);
void kj_tableau_couple(kj_tableau *t, const kj_operand pair[2]);

#endif
