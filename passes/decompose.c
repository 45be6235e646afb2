/* A wide matrix U is factored by Givens rotations. They take the inverse of U to the identity, one entry at a
 * time, so together they are U. Each mixes two rows that are neighbours in a Gray code. Those differ in one
 * qubit, so the rotation is a matrix on that qubit, controlled by the rest.
 *
 * On two qubits the order is 00, 01, 11, 10. The first column is cleared from the bottom up, by rotations on
 * the pairs (11, 10), (01, 11) and (00, 01); the second by the first two of those; the third by the first.
 * These six places depend only on the width. So the ops are made once, and their entries for each job. */
#include "passes/decompose.h"

#include <math.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/gates.h"
#include "passes/optimize/each.h"
#include "support/bits.h"

enum { FACTOR_NUMBERS = 8 }; /* 2 x 2 complex entries */

/* One op being replaced. `operands` starts with its controls, and has room for the rest. */
typedef struct decomposition {
    kj_ir *ir;
    KJ_ARRAY(kj_operand) operands, others;
} decomposition;

static bool sort_operands(decomposition *l, const kj_ir *source, const kj_op *op)
{
    l->operands.count = l->others.count = 0;
    size_t room = (size_t)op->operand_count + 1;
    if (!KJ_RESERVE(l->operands, room) || !KJ_RESERVE(l->others, room))
        return false;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(source, op)[i];
        if (kj_is_control(operand))
            l->operands.items[l->operands.count++] = operand;
        else
            l->others.items[l->others.count++] = operand;
    }
    return true;
}

static size_t gray_code(size_t index)
{
    return index ^ index >> 1;
}

/* Acts on two basis states that differ in one target. The other targets become controls. */
static bool append_two_level(decomposition *l, size_t first, size_t second)
{
    kj_operand *operands = l->operands.items + l->operands.count;
    for (size_t i = 0; i < l->others.count; i++) {
        kj_role control = first >> i & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO;
        operands[i] = kj_make_operand(kj_qubit_of(l->others.items[i]),
                                      (first ^ second) >> i & 1 ? KJ_ROLE_TARGET : control);
    }
    uint32_t start = (uint32_t)l->ir->numbers.count;
    l->ir->numbers.count += FACTOR_NUMBERS;
    return l->ir->numbers.count < UINT32_MAX &&
           kj_ir_append(l->ir, KJ_OP_MATRIX, 0, l->operands.items,
                        (uint32_t)(l->operands.count + l->others.count), &start);
}

static bool narrow_matrix(decomposition *l, uint32_t entries, kj_factoring *factoring)
{
    size_t size = kj_bit(l->others.count);
    bool ok = KJ_PUSH(
        *factoring, (kj_factored_matrix){entries, (uint32_t)l->ir->numbers.count, (uint32_t)l->others.count});
    for (size_t column = 0; ok && column + 1 < size; column++)
        for (size_t row = size - 1; ok && row > column; row--)
            ok = append_two_level(l, gray_code(row - 1), gray_code(row));
    return ok;
}

/* Moves the weight of a column from `row` to the row above, where it becomes real. Stores the rotation. */
static void eliminate(double complex *matrix, size_t size, size_t column, size_t row, double complex *factor)
{
    double complex *above = matrix + gray_code(row - 1) * size, *below = matrix + gray_code(row) * size;
    double complex a = above[gray_code(column)], b = below[gray_code(column)];
    bool last = column + 2 == size;
    if (b == 0 && !last && (row - 1 > column || a == 1)) {
        factor[0] = factor[3] = 1;
        return;
    }
    double length = hypot(cabs(a), cabs(b));
    double complex entries[4] = {conj(a) / length, conj(b) / length, -b / length, a / length};
    if (last) {
        entries[2] = conj(above[gray_code(row)]);
        entries[3] = conj(below[gray_code(row)]);
    }
    for (size_t i = column; i < size; i++) {
        a = above[gray_code(i)], b = below[gray_code(i)];
        above[gray_code(i)] = entries[0] * a + entries[1] * b;
        below[gray_code(i)] = entries[2] * a + entries[3] * b;
    }
    for (size_t i = 0; i < 4; i++)
        factor[i] = entries[gray_code(row - 1) < gray_code(row) ? i : 3 - i];
}

double *kj_factor_matrices(const kj_factoring *factoring, const double *numbers, size_t count)
{
    double *all = kj_allocate(count, sizeof *all);
    if (!all)
        return NULL;
    memcpy(all, numbers, factoring->items[0].factors * sizeof *all);
    for (size_t m = 0; m < factoring->count; m++) {
        kj_factored_matrix matrix = factoring->items[m];
        size_t size = kj_bit(matrix.qubits);
        double complex *inverse = kj_allocate(size * size, sizeof *inverse);
        if (!inverse) {
            kj_free(all);
            return NULL;
        }
        const double *entry = numbers + matrix.entries;
        for (size_t i = 0; i < size * size; i++, entry += 2)
            inverse[i % size * size + i / size] = entry[0] - I * entry[1];
        double *factor = all + matrix.factors;
        for (size_t column = 0; column + 1 < size; column++)
            for (size_t row = size - 1; row > column; row--, factor += FACTOR_NUMBERS)
                eliminate(inverse, size, column, row, (double complex *)factor);
        kj_free(inverse);
    }
    return all;
}

static bool finish(decomposition *l, kj_ir *source, bool ok)
{
    kj_free(l->operands.items);
    kj_free(l->others.items);
    kj_ir_release(source);
    return ok;
}

bool kj_narrow_matrices(kj_ir *ir, uint32_t widest, kj_factoring *factoring)
{
    kj_ir source = kj_take_ops(ir);
    decomposition l = {.ir = ir};
    bool ok = true;
    for (size_t i = 0; ok && i < source.ops.count; i++) {
        const kj_op *op = &source.ops.items[i];
        if (op->kind == KJ_OP_GATE && kj_gates[op->variant].targets > widest)
            ok = kj_gate_expand(ir, &source, op);
        else if (op->kind == KJ_OP_MATRIX && op->operand_count - kj_control_count(&source, op) > widest)
            ok = sort_operands(&l, &source, op) && narrow_matrix(&l, *kj_arguments(&source, op), factoring);
        else if (op->kind != KJ_OP_BLOCK)
            ok = kj_ir_append_copy(ir, &source, op);
    }
    return finish(&l, &source, ok);
}

static bool append_gate(kj_ir *ir, const char *name, const kj_operand *operands, size_t count, kj_angle angle)
{
    return angle != KJ_NO_ANGLE &&
           kj_ir_append(ir, KJ_OP_GATE, (uint32_t)(kj_gate_find(name, strlen(name)) - kj_gates), operands,
                        (uint32_t)count, &angle);
}

/* Turns each factor into Z, or back. */
static bool change_bases(const decomposition *l, int32_t direction)
{
    bool ok = true;
    for (size_t i = 0; ok && i < l->others.count; i++) {
        kj_role role = kj_role_of(l->others.items[i]);
        kj_operand target = kj_make_operand(kj_qubit_of(l->others.items[i]), KJ_ROLE_TARGET);
        int32_t eighths = (role == KJ_ROLE_X ? -direction : direction) * KJ_QUARTER_TURN;
        if (role != KJ_ROLE_Z)
            ok = append_gate(l->ir, role == KJ_ROLE_X ? "ry" : "rx", &target, 1,
                             kj_angle_eighths(l->ir, eighths));
    }
    return ok;
}

/* Gathers the parity of the factors' qubits on the first. It is its own inverse. */
static bool gather_parity(const decomposition *l)
{
    bool ok = true;
    for (size_t i = 1; ok && i < l->others.count; i++) {
        kj_operand flip[] = {kj_make_operand(kj_qubit_of(l->others.items[i]), KJ_ROLE_IF_ONE),
                             kj_make_operand(kj_qubit_of(l->others.items[0]), KJ_ROLE_X)};
        ok = kj_ir_append(l->ir, KJ_OP_FLIP, 0, flip, KJ_LENGTH(flip), NULL);
    }
    return ok;
}

/* Only the rotation in the middle needs the controls: without it, the rest cancels. */
static bool expand_rotation(const decomposition *l, kj_angle angle)
{
    static const char *const names[] = {[KJ_ROLE_X] = "rx", [KJ_ROLE_Y] = "ry", [KJ_ROLE_Z] = "rz"};
    kj_operand first = l->others.items[0];
    size_t count = l->operands.count + 1;
    l->operands.items[count - 1] = kj_make_operand(kj_qubit_of(first), KJ_ROLE_TARGET);
    if (l->others.count == 1)
        return append_gate(l->ir, names[kj_role_of(first)], l->operands.items, count, angle);
    return change_bases(l, 1) && gather_parity(l) &&
           append_gate(l->ir, "rz", l->operands.items, count, angle) && gather_parity(l) &&
           change_bases(l, -1);
}

bool kj_expand_rotations(kj_ir *ir)
{
    kj_ir source = kj_take_ops(ir);
    decomposition l = {.ir = ir};
    bool ok = true;
    for (size_t i = 0; ok && i < source.ops.count; i++) {
        const kj_op *op = &source.ops.items[i];
        if (op->kind == KJ_OP_ROTATION)
            ok = sort_operands(&l, &source, op) && expand_rotation(&l, *kj_arguments(&source, op));
        else if (op->kind != KJ_OP_BLOCK)
            ok = kj_ir_append_copy(ir, &source, op);
    }
    return finish(&l, &source, ok);
}
