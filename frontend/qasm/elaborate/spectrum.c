#include "frontend/qasm/elaborate/spectrum.h"

#include <math.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/gates.h"
#include "support/bits.h"
#include "support/linear.h"

static uint32_t place_of(const kj_spectrum *spectrum, kj_operand operand)
{
    uint32_t place = 0;
    while (place < spectrum->qubit_count && spectrum->qubits[place] != kj_qubit_of(operand))
        place++;
    return place;
}

bool kj_spectrum_plan(const kj_ir *ir, size_t first, uint32_t skipped, kj_spectrum *spectrum)
{
    spectrum->qubit_count = 0;
    for (const kj_op *op = ir->ops.items + first; op < ir->ops.items + ir->ops.count; op++) {
        double value;
        for (uint32_t i = 0; i < kj_angle_count(op); i++)
            if (!kj_ir_constant(ir, kj_arguments(ir, op)[i], &value))
                return false;
        for (uint32_t i = skipped; i < op->operand_count; i++) {
            if (place_of(spectrum, kj_operands(ir, op)[i]) < spectrum->qubit_count)
                continue;
            if (spectrum->qubit_count == KJ_MAX_SPECTRUM_QUBITS)
                return false;
            spectrum->qubits[spectrum->qubit_count++] = kj_qubit_of(kj_operands(ir, op)[i]);
        }
    }
    spectrum->size = kj_bit(spectrum->qubit_count);
    return true;
}

/* Adds `weight` times the op's Pauli string. */
static void add_paulis(const kj_ir *ir, const kj_op *op, size_t width, double complex weight,
                       double complex *entries)
{
    for (size_t column = 0; column < width; column++) {
        size_t row = column, bit = 1;
        double complex entry = weight;
        for (uint32_t i = 0; i < op->operand_count; i++) {
            kj_role role = kj_role_of(kj_operands(ir, op)[i]);
            if (kj_is_control(role))
                continue;
            row ^= role == KJ_ROLE_Z ? 0 : bit;
            entry *= (role == KJ_ROLE_Y ? I : 1.0) * (role != KJ_ROLE_X && column & bit ? -1.0 : 1.0);
            bit *= 2;
        }
        entries[row * width + column] += entry;
    }
}

static void find_entries(const kj_ir *ir, const kj_op *op, size_t width, double complex *entries)
{
    double angles[KJ_MAX_GATE_ANGLES] = {0};
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        kj_ir_constant(ir, kj_arguments(ir, op)[i], &angles[i]);
    memset(entries, 0, width * width * sizeof *entries);
    for (size_t i = 0; op->kind == KJ_OP_ROTATION && i < width; i++)
        entries[i * width + i] = cos(angles[0] / 2);
    if (op->kind == KJ_OP_GATE)
        kj_gates[op->variant].matrix(angles, entries);
    else if (op->kind == KJ_OP_MATRIX)
        memcpy(entries, ir->numbers.items + *kj_arguments(ir, op), width * width * sizeof *entries);
    else if (op->kind == KJ_OP_ROTATION)
        add_paulis(ir, op, width, -I * sin(angles[0] / 2), entries);
    else
        add_paulis(ir, op, width, cexp(I * angles[0]), entries);
}

/* Multiplies `product` from the left by one op. `entries` has room for the op's own matrix. */
static void multiply(const kj_ir *ir, const kj_op *op, uint32_t skipped, const kj_spectrum *spectrum,
                     double complex *entries, double complex *product)
{
    uint32_t own_controls = op->kind == KJ_OP_GATE ? kj_gates[op->variant].controls : 0;
    size_t fixed = 0, ones = 0, width = 1, size = spectrum->size;
    size_t offsets[1 << KJ_MAX_SPECTRUM_QUBITS] = {0};
    for (uint32_t i = skipped; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(ir, op)[i];
        size_t bit = kj_bit(place_of(spectrum, operand));
        fixed |= bit;
        if (kj_is_control(operand) || own_controls) {
            own_controls -= !kj_is_control(operand);
            ones |= kj_role_of(operand) == KJ_ROLE_IF_ZERO ? 0 : bit;
            continue;
        }
        for (size_t k = 0; k < width; k++)
            offsets[width + k] = offsets[k] | bit;
        width *= 2;
    }
    find_entries(ir, op, width, entries);
    double complex before[1 << KJ_MAX_SPECTRUM_QUBITS];
    for (size_t at = 0; at < size * size; at++) {
        if ((at / size & fixed) != ones)
            continue;
        for (size_t k = 0; k < width; k++)
            before[k] = product[at + offsets[k] * size];
        for (size_t row = 0; row < width; row++) {
            double complex sum = 0;
            for (size_t k = 0; k < width; k++)
                sum += entries[row * width + k] * before[k];
            product[at + offsets[row] * size] = sum;
        }
    }
}

bool kj_spectrum_find(const kj_ir *ir, size_t first, uint32_t skipped, kj_spectrum *spectrum)
{
    size_t size = spectrum->size;
    spectrum->vectors = kj_allocate(3 * size * size, sizeof *spectrum->vectors);
    if (!spectrum->vectors)
        return false;
    double complex *matrix = spectrum->vectors + size * size;
    for (size_t i = 0; i < size; i++)
        spectrum->vectors[i * size + i] = matrix[i * size + i] = 1;
    for (size_t i = first; i < ir->ops.count; i++)
        multiply(ir, &ir->ops.items[i], skipped, spectrum, matrix + size * size, matrix);
    kj_diagonalise(matrix, spectrum->vectors, size);
    for (size_t i = 0; i < size; i++) {
        double phase = carg(matrix[i * size + i]);
        /* Rounding must not move an eigenvalue of -1 across the cut. */
        spectrum->phases[i] = fabs(phase) > KJ_PI - 1e-9 ? KJ_PI : fabs(phase) < 1e-15 ? 0 : phase;
    }
    return true;
}
