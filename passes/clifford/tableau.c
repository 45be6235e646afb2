#include "passes/clifford/tableau.h"

#include "ir/angles.h"

bool kj_tableau_start(kj_tableau *t, uint32_t qubits)
{
    *t = (kj_tableau){.length = (qubits + 63) / 64};
    if (!kj_paulis_grow(t, 2 * (size_t)qubits + 1))
        return false;
    for (uint32_t qubit = 0; qubit < qubits; qubit++) {
        kj_pauli_flip(kj_image_of(t, qubit, false), qubit);
        kj_pauli_sign(kj_image_of(t, qubit, true), qubit);
    }
    return true;
}

static bool has_x(kj_operand operand)
{
    return kj_is_pauli(operand) && kj_flips(operand);
}

kj_pauli *kj_tableau_map(const kj_tableau *t, const kj_operand *operands, size_t count)
{
    kj_pauli *image = kj_pauli_at(t, t->count - 1);
    kj_pauli_clear(image);
    for (size_t i = 0; i < count; i++) {
        if (kj_reads(operands[i]))
            kj_pauli_multiply(kj_image_of(t, kj_qubit_of(operands[i]), true), image);
        if (has_x(operands[i]))
            kj_pauli_multiply(kj_image_of(t, kj_qubit_of(operands[i]), false), image);
        image->turns += kj_role_of(operands[i]) == KJ_ROLE_Y;
    }
    return image;
}

/* A turn by a about P takes what anticommutes with P back to exp(i a P) times itself. */
void kj_tableau_turn(kj_tableau *t, const kj_operand *operands, size_t count, int eighths)
{
    uint32_t quarters = (uint32_t)eighths / KJ_QUARTER_TURN % 4;
    const kj_pauli *axis = quarters % 2 ? kj_tableau_map(t, operands, count) : NULL;
    for (size_t i = 0; quarters && i < 2 * count; i++) {
        if (!(i % 2 ? has_x(operands[i / 2]) : kj_reads(operands[i / 2])))
            continue;
        kj_pauli *image = kj_image_of(t, kj_qubit_of(operands[i / 2]), i % 2);
        if (axis)
            kj_pauli_multiply(axis, image);
        image->turns += quarters;
    }
}

/* On each qubit, what anticommutes with the gate's own Pauli there gains that of the other. */
void kj_tableau_couple(kj_tableau *t, const kj_operand pair[2])
{
    for (unsigned i = 0; i < 2; i++)
        kj_pauli_multiply(kj_image_of(t, kj_qubit_of(pair[!i]), !has_x(pair[!i])),
                          kj_image_of(t, kj_qubit_of(pair[i]), has_x(pair[i])));
}
