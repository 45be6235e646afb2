#include "ir/ir.h"

#include <stdlib.h>
#include <string.h>

#include "ir/channels.h"
#include "ir/tables.h"
#include "ir/unitarity.h"
#include "ir/verify.h"
#include "support/bits.h"

static int compare_operands(const void *a, const void *b)
{
    kj_operand left = *(const kj_operand *)a, right = *(const kj_operand *)b;
    return (left > right) - (left < right);
}

void kj_sort_operands(kj_operand *operands, size_t count)
{
    /* Most lists are short, and for those qsort takes several times as long as an insertion sort. */
    if (count > 16) {
        qsort(operands, count, sizeof *operands, compare_operands);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        kj_operand next = operands[i];
        size_t place = i;
        for (; place && operands[place - 1] > next; place--)
            operands[place] = operands[place - 1];
        operands[place] = next;
    }
}

void kj_ir_release(kj_ir *ir)
{
    for (size_t i = 0; i < ir->parameters.count; i++)
        kj_free(ir->parameters.items[i].name);
    for (size_t i = 0; i < ir->externs.count; i++) {
        kj_free(ir->externs.items[i].name);
        kj_free(ir->externs.items[i].signature);
        kj_error_free(ir->externs.items[i].unbound);
    }
    kj_free(ir->externs.items);
    kj_lists_release(&ir->detectors);
    kj_lists_release(&ir->observables);
    kj_free(ir->parameters.items);
    kj_table_release(&ir->parameter_names);
    kj_free(ir->ops.items);
    kj_free(ir->words.items);
    kj_free(ir->nodes.items);
    kj_free(ir->numbers.items);
    kj_ir_release_tables(ir);
    *ir = (kj_ir){0};
}

kj_ir kj_take_ops(kj_ir *ir)
{
    kj_ir taken = {.ops = ir->ops, .words = ir->words}, empty = {0};
    ir->ops = empty.ops;
    ir->words = empty.words;
    return taken;
}

uint32_t kj_control_count(const kj_ir *ir, const kj_op *op)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        count += kj_is_control(kj_operands(ir, op)[i]);
    return count;
}

uint32_t kj_role_count(const kj_ir *ir, const kj_op *op, kj_role role)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        count += kj_role_of(kj_operands(ir, op)[i]) == role;
    return count;
}

uint64_t kj_number_count(const kj_ir *ir, const kj_op *op)
{
    if (kj_has_table(op))
        return 1 + kj_body_numbers(ir, op);
    uint64_t matrices = op->kind == KJ_OP_KRAUS ? op->variant : 1;
    return 2 * matrices * kj_bit(2 * (uint64_t)(op->operand_count - kj_control_count(ir, op)));
}

static void conjugate_transpose(double *matrix, size_t size)
{
    for (size_t row = 0; row < size; row++) {
        for (size_t column = 0; column <= row; column++) {
            double *lower = matrix + 2 * (row * size + column), *upper = matrix + 2 * (column * size + row);
            const double was[] = {lower[0], lower[1], upper[0], upper[1]};
            lower[0] = was[2];
            lower[1] = 0 - was[3];
            upper[0] = was[0];
            upper[1] = 0 - was[1];
        }
    }
}

void kj_invert_numbers(const kj_ir *ir, const kj_op *op, double *numbers)
{
    size_t size = 1, count = kj_number_count(ir, op);
    for (uint32_t i = 0; i < op->operand_count; i++)
        size <<= kj_role_of(kj_operands(ir, op)[i]) == KJ_ROLE_TARGET;
    for (size_t i = kj_has_table(op); i < count; i += op->kind == KJ_OP_DIAGONAL ? 1 : 2 * size * size) {
        if (op->kind == KJ_OP_DIAGONAL)
            numbers[i] = 0 - numbers[i];
        else
            conjugate_transpose(numbers + i, size);
    }
}

bool kj_ir_append(kj_ir *ir, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                  uint32_t operand_count, const uint32_t *arguments)
{
    enum { POLLED_OPS = 1 << 14 }; /* every reader and nearly every pass comes through here */
    if (ir->ops.count % POLLED_OPS == POLLED_OPS - 1 && !kj_may_go_on())
        return false;
    kj_op op = {(uint16_t)kind, (uint16_t)variant, operand_count, (uint32_t)ir->words.count};
    uint32_t argument_count = kj_argument_count(&op);
    size_t words = (size_t)operand_count + argument_count;
    /* One spare word, so that even an op with none has somewhere to point. */
    if (ir->words.count + words >= UINT32_MAX || !KJ_RESERVE(ir->words, words + 1) || !KJ_PUSH(ir->ops, op))
        return false;
    /* Most ops have two or three words, for which memcpy is slower than a loop. */
    uint32_t *word = kj_operands(ir, &op);
    ir->words.count += words;
    for (size_t i = 0; i < words; i++)
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it cannot see the counts in kinds.c. */
        word[i] = i < operand_count ? operands[i] : arguments[i - operand_count];
    return true;
}

bool kj_ir_append_copy(kj_ir *ir, const kj_ir *source, const kj_op *op)
{
    return kj_ir_append(ir, op->kind, op->variant, kj_operands(source, op), op->operand_count,
                        kj_arguments(source, op));
}

kj_status kj_ir_add(kj_ir *ir, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                    uint32_t operand_count, const uint32_t *arguments, kj_error **error)
{
    if (ir->ops.count >= KJ_MAX_OPS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d operations", KJ_MAX_OPS);
    if (!kj_ir_append(ir, kind, variant, operands, operand_count, arguments))
        return kj_out_of_memory(error);
    const kj_op *op = &ir->ops.items[ir->ops.count - 1];
    kj_status status = kj_verify_op(ir, op, error);
    if (status == KJ_OK && kj_is_noise(op))
        status = kj_check_channel(ir, op, error);
    if (status != KJ_OK) {
        ir->words.count = op->first_word;
        ir->ops.count--;
    }
    return status;
}

kj_status kj_ir_add_matrix(kj_ir *ir, const double *matrix, uint64_t length, const kj_operand *operands,
                           uint32_t operand_count, kj_error **error)
{
    uint32_t targets = 0;
    for (uint32_t i = 0; i < operand_count; i++)
        targets += !kj_is_control(operands[i]);
    if (targets > KJ_MAX_MATRIX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "a matrix may act on at most %d qubits, but %u were given",
                       KJ_MAX_MATRIX_QUBITS, targets);
    KJ_TRY(kj_check_matrix(targets, matrix, length, error));
    uint32_t variant = KJ_REAL;
    for (size_t i = 1; variant && i < length; i += 2)
        variant = matrix[i] == 0 ? KJ_REAL : 0;

    uint32_t first = (uint32_t)ir->numbers.count;
    if (first + length >= UINT32_MAX || !KJ_APPEND(ir->numbers, matrix, length))
        return kj_out_of_memory(error);
    kj_status status = kj_ir_add(ir, KJ_OP_MATRIX, variant, operands, operand_count, &first, error);
    if (status != KJ_OK)
        ir->numbers.count = first;
    return status;
}
