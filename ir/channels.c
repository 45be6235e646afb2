#include "ir/channels.h"

#include <math.h>

#include "ir/angles.h"
#include "support/bits.h"
#include "support/lists.h"

/* What rounding in single precision leaves of a bound on several rates. */
static const double SLACK = 1e-6;

uint32_t kj_fault_count(const kj_ir *ir, const kj_op *op)
{
    if (op->kind == KJ_OP_DEPOLARIZE)
        return (1U << 2 * kj_role_count(ir, op, KJ_ROLE_TARGET)) - 1;
    return kj_angle_count(op);
}

unsigned kj_fault_letter(const kj_ir *ir, const kj_op *op, uint32_t fault, uint32_t operand)
{
    if (op->kind == KJ_OP_FAULT)
        return kj_letter_of(kj_operands(ir, op)[operand]);
    uint32_t string = op->kind == KJ_OP_DEPOLARIZE ? fault + 1 : kj_arguments(ir, op)[op->variant + fault];
    return string >> 2 * operand & 3;
}

uint32_t kj_fault_rate(const kj_ir *ir, const kj_op *op, uint32_t fault, double *share)
{
    *share = op->kind == KJ_OP_DEPOLARIZE ? 1.0 / kj_fault_count(ir, op) : 1;
    return op->kind == KJ_OP_DEPOLARIZE ? 0 : fault;
}

bool kj_has_noise(const kj_ir *ir)
{
    for (size_t i = 0; i < ir->ops.count; i++)
        if (kj_is_noise(&ir->ops.items[i]))
            return true;
    return false;
}

/* From `values`, or else from the node itself, which is a constant. */
static double read_rate(const kj_ir *ir, const kj_op *op, const double *values, uint32_t index)
{
    kj_angle rate = kj_arguments(ir, op)[index];
    double value = 0;
    if (values)
        return values[rate];
    kj_ir_constant(ir, rate, &value);
    return value;
}

/* The message is the channel, `before`, the number and `after`. */
static kj_status refuse(const kj_ir *ir, const kj_op *op, const char *before, double number,
                        const char *after, kj_error **error)
{
    kj_text text = {0};
    kj_text_number(&text, number);
    kj_error_set(error, KJ_INVALID, "%s'%s' on qubit %u has %s %s, but %s",
                 op->kind == KJ_OP_MISREAD ? "the readout error " : "", kj_op_name(op),
                 kj_qubit_of(*kj_operands(ir, op)), before, kj_text_data(&text), after);
    kj_text_release(&text);
    return KJ_INVALID;
}

static kj_status check_times(const kj_ir *ir, const kj_op *op, const double *values, kj_error **error)
{
    double t1 = read_rate(ir, op, values, 0), t2 = read_rate(ir, op, values, 1);
    double time = read_rate(ir, op, values, 2);
    if (!(t1 > 0 && t2 > 0))
        return refuse(ir, op, t1 > 0 ? "T2 =" : "T1 =", t1 > 0 ? t2 : t1, "that must be positive", error);
    if (!(time >= 0))
        return refuse(ir, op, "the time", time, "that cannot be negative", error);
    if (t2 / 2 > t1 * (1 + SLACK))
        return refuse(ir, op, "T2 / T1 =", t2 / t1, "T2 can be at most 2 T1", error);
    return KJ_OK;
}

static kj_status check_values(const kj_ir *ir, const kj_op *op, const double *values, kj_error **error)
{
    if (op->kind == KJ_OP_THERMAL_RELAX)
        return check_times(ir, op, values, error);
    double sum = 0, staying = 1;
    for (uint32_t i = 0; i < (op->kind == KJ_OP_RELAX ? 2 : kj_angle_count(op)); i++) {
        double rate = read_rate(ir, op, values, i);
        if (!(rate >= 0 && rate <= 1))
            return refuse(ir, op, "the rate", rate, "a rate must be between 0 and 1", error);
        sum += rate;
        staying *= 1 - rate;
    }
    if (op->kind == KJ_OP_PAULI_CHANNEL && sum > 1 + SLACK)
        return refuse(ir, op, "rates that add up to", sum, "their sum can be at most 1", error);
    if (op->kind == KJ_OP_RELAX && !(fabs(read_rate(ir, op, values, 2)) <= sqrt(staying) + SLACK))
        return refuse(ir, op, "the coherence", read_rate(ir, op, values, 2),
                      "its square can be at most (1 - down) (1 - up)", error);
    return KJ_OK;
}

static bool is_constant(const kj_ir *ir, const kj_op *op)
{
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (!kj_node_is_constant(ir->nodes.items[kj_arguments(ir, op)[i]].kind))
            return false;
    return true;
}

kj_status kj_check_channel(const kj_ir *ir, const kj_op *op, kj_error **error)
{
    if (kj_control_count(ir, op))
        return kj_fail(error, KJ_INVALID, "the channel '%s' cannot be controlled", kj_op_name(op));
    return is_constant(ir, op) ? check_values(ir, op, NULL, error) : KJ_OK;
}

kj_status kj_check_rates(const kj_ir *ir, const double *values, kj_error **error)
{
    for (size_t i = 0; i < ir->ops.count; i++)
        if (kj_is_noise(&ir->ops.items[i]))
            KJ_TRY(check_values(ir, &ir->ops.items[i], values, error));
    return KJ_OK;
}

static kj_status verify_channel(const kj_ir *ir, const kj_op *op, const bool *reads_variables,
                                kj_error **error)
{
    kj_operand first = *kj_operands(ir, op);
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (reads_variables[kj_arguments(ir, op)[i]])
            return kj_fail(error, KJ_INVALID, "'%s' on qubit %u has a rate that reads a variable",
                           kj_op_name(op), kj_qubit_of(first));
    const kj_op *next = op + 1 < ir->ops.items + ir->ops.count ? op + 1 : NULL;
    bool measures = next && (next->kind == KJ_OP_MEASURE || next->kind == KJ_OP_OBSERVE) &&
                    *kj_operands(ir, next) == first;
    if (op->kind == KJ_OP_MISREAD && !measures)
        return kj_fail(error, KJ_INVALID, "'misread' on qubit %u is not followed by its measurement",
                       kj_qubit_of(first));
    return kj_check_channel(ir, op, error);
}

kj_status kj_verify_channels(const kj_ir *ir, bool *varies, kj_error **error)
{
    bool *reads_variables = kj_allocate(ir->nodes.count, sizeof *reads_variables);
    if (!reads_variables)
        return kj_out_of_memory(error);
    kj_mark_variable_readers(ir, reads_variables);
    kj_status status = KJ_OK;
    for (size_t i = 0; status == KJ_OK && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (kj_is_noise(op)) {
            status = verify_channel(ir, op, reads_variables, error);
            *varies |= !is_constant(ir, op);
        }
    }
    kj_free(reads_variables);
    return status;
}

/* A lone string becomes a FAULT, which can have any width. `words` gets the operands and the arguments. */
static kj_status encode_strings(const char *letters, const kj_angle *rates, uint32_t count,
                                const kj_operand *targets, uint32_t width, kj_op *op, kj_words *words,
                                kj_error **error)
{
    for (size_t i = 0; i < (size_t)count * width; i++)
        if (!letters[i] || !strchr(KJ_LETTERS, letters[i]))
            return kj_fail(error, KJ_INVALID,
                           "letter %zu of string %zu of 'pauli_channel' is not I, X, Y or Z", i % width,
                           i / width);
    if (!KJ_RESERVE(*words, width + 2 * (size_t)count + 1))
        return kj_out_of_memory(error);
    for (uint32_t i = 0; count == 1 && i < width; i++)
        if (letters[i] != 'I')
            words->items[words->count++] =
                kj_make_operand(kj_qubit_of(targets[i]), (kj_role)(KJ_ROLE_X + letters[i] - 'X'));
    bool lone = words->count;
    *op = (kj_op){lone ? KJ_OP_FAULT : KJ_OP_PAULI_CHANNEL, lone ? 0 : (uint16_t)count,
                  lone ? (uint32_t)words->count : width, 0};
    bool ok = (lone || KJ_APPEND(*words, targets, width)) && KJ_APPEND(*words, rates, count);
    for (uint32_t i = 0; ok && !lone && i < count; i++) {
        uint32_t string = 0;
        for (uint32_t k = 0; k < KJ_MIN(width, KJ_MAX_STRING_LETTERS); k++)
            string |= (uint32_t)(strchr(KJ_LETTERS, letters[(size_t)i * width + k]) - KJ_LETTERS) << 2 * k;
        ok = KJ_PUSH(*words, string);
    }
    return ok ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_ir_add_pauli_channel(kj_ir *ir, const char *letters, const kj_angle *rates, uint32_t count,
                                  const kj_operand *targets, uint32_t width, kj_error **error)
{
    if (!count || count > UINT16_MAX)
        return kj_fail(error, KJ_INVALID, "'pauli_channel' takes 1 to %d strings, not %u", UINT16_MAX, count);
    kj_words words = {0};
    kj_op op;
    kj_status status = encode_strings(letters, rates, count, targets, width, &op, &words, error);
    if (status == KJ_OK)
        status = kj_ir_add(ir, op.kind, op.variant, words.items, op.operand_count,
                           words.items + op.operand_count, error);
    kj_free(words.items);
    return status;
}
