#include "passes/clifford/rotations.h"

#include <stdlib.h>

#include "ir/channels.h"
#include "ir/classical.h"
#include "ir/dynamic.h"
#include "ir/gates.h"
#include "passes/optimize/lower.h"
#include "support/bits.h"

/* Each doubles the rotations. */
enum { MAX_PROJECTORS = 6 };

static bool has_rotations(const kj_op *op)
{
    return op->kind == KJ_OP_ROTATION || op->kind == KJ_OP_PHASE || op->kind == KJ_OP_FLIP;
}

static bool is_accepted(const kj_op *op)
{
    return has_rotations(op) || kj_is_pauli_noise(op) || op->kind == KJ_OP_MISREAD || kj_is_classical(op) ||
           op->kind == KJ_OP_MEASURE || op->kind == KJ_OP_RESET;
}

/* A step with this many controls, or X operands of a flip, is a Clifford gate if its angle is a multiple of
 * the result. */
static int clifford_unit(kj_op_kind kind, uint32_t projectors)
{
    uint32_t halvings = kind == KJ_OP_ROTATION ? projectors : projectors - 1;
    return halvings > 2 ? KJ_TWO_TURNS : KJ_QUARTER_TURN << halvings;
}

static size_t count_in_gate(const kj_ir *ir, const kj_op *op)
{
    const kj_gate *gate = &kj_gates[op->variant];
    size_t count = 0;
    for (const kj_gate_step *step = gate->body; step->roles; step++) {
        uint32_t projectors = op->operand_count - gate->targets + (step->kind == KJ_OP_FLIP);
        for (const char *role = step->roles; *role; role++)
            projectors += *role == '1';
        int fixed = step->kind == KJ_OP_FLIP ? KJ_HALF_TURN
                    : step->angle            ? kj_angle_class(ir, kj_arguments(ir, op)[abs(step->angle) - 1])
                                             : step->eighths + KJ_TWO_TURNS;
        if (projectors || step->kind == KJ_OP_ROTATION)
            count += fixed == KJ_GENERIC || fixed % clifford_unit(step->kind, projectors);
    }
    return count;
}

size_t kj_count_rotations(const kj_ir *ir)
{
    size_t count = 0;
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (op->kind == KJ_OP_GATE) {
            count += count_in_gate(ir, op);
        } else if (has_rotations(op) && op->operand_count) {
            int unit = clifford_unit(op->kind, kj_control_count(ir, op) + (op->kind == KJ_OP_FLIP));
            count += op->kind == KJ_OP_FLIP ? unit > KJ_HALF_TURN
                                            : !kj_angle_is_multiple(ir, *kj_arguments(ir, op), unit);
        } else if (!is_accepted(op) && op->kind != KJ_OP_BLOCK && !kj_has_table(op)) {
            return SIZE_MAX;
        }
    }
    return count;
}

static bool is_cx_or_cz(const kj_ir *ir, const kj_ir *old, const kj_op *op)
{
    if (op->operand_count != 2)
        return false;
    uint32_t ones = kj_role_count(old, op, KJ_ROLE_IF_ONE);
    return op->kind == KJ_OP_FLIP ? ones == 1
                                  : op->kind == KJ_OP_PHASE && ones == 2 &&
                                        kj_angle_class(ir, *kj_arguments(old, op)) % KJ_TURN == KJ_HALF_TURN;
}

/* A control is the projector (1 +- Z) / 2, and a flip is a phase of pi under (1 - X) / 2. Multiplying those
 * out gives a rotation for each subset of them. */
static kj_status expand(kj_ir *ir, const kj_ir *old, const kj_op *op, kj_words *operands, kj_error **error)
{
    kj_operand projectors[MAX_PROJECTORS];
    uint32_t count = 0;
    operands->count = 0;
    if (!KJ_RESERVE(*operands, op->operand_count + 1))
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(old, op)[i];
        if (op->kind == KJ_OP_ROTATION && !kj_is_control(operand))
            operands->items[operands->count++] = operand;
        else if (count < MAX_PROJECTORS)
            projectors[count++] = operand;
        else
            return kj_fail(error, KJ_INVALID, "the engine 'clifford' cannot run a gate with over %d controls",
                           MAX_PROJECTORS - 1);
    }
    bool rotates = op->kind == KJ_OP_ROTATION;
    kj_angle angle = op->kind == KJ_OP_FLIP ? kj_angle_eighths(ir, KJ_HALF_TURN) : *kj_arguments(old, op);
    for (uint32_t i = !rotates; i < count; i++)
        angle = kj_angle_halved(ir, angle);
    for (uint32_t subset = !rotates; subset < 1U << count; subset++) {
        uint32_t length = (uint32_t)operands->count;
        bool negated = !rotates;
        KJ_EACH_BIT (i, subset) {
            operands->items[length++] =
                kj_make_operand(kj_qubit_of(projectors[i]), kj_axis_of(projectors[i]));
            negated ^= kj_role_of(projectors[i]) != KJ_ROLE_IF_ZERO;
        }
        kj_angle own = negated ? kj_angle_negated(ir, angle) : angle;
        if (own == KJ_NO_ANGLE || !kj_ir_append(ir, KJ_OP_ROTATION, 0, operands->items, length, &own))
            return kj_out_of_memory(error);
    }
    return KJ_OK;
}

static kj_status expand_all(kj_ir *ir, kj_error **error)
{
    kj_ir old = kj_take_ops(ir);
    kj_words operands = {0};
    kj_status status = KJ_OK;
    for (size_t i = 0, depth = 0; status == KJ_OK && i < old.ops.count; i++) {
        const kj_op *op = &old.ops.items[i];
        depth = kj_depth_after(op, depth);
        if (!is_accepted(op) || (kj_is_noise(op) && kj_control_count(&old, op)))
            status = kj_fail(error, KJ_INVALID, "the engine 'clifford' cannot run the '%s' on qubit %u",
                             kj_op_name(op), kj_qubit_of(*kj_operands(&old, op)));
        else if (has_rotations(op) && (depth || !is_cx_or_cz(ir, &old, op)))
            status = expand(ir, &old, op, &operands, error);
        else if (!kj_ir_append_copy(ir, &old, op))
            status = kj_out_of_memory(error);
    }
    kj_ir_release(&old);
    kj_free(operands.items);
    return status;
}

/* `places` has each qubit's new number plus 1, or 0 until it is first named. */
static void renumber(kj_operand *operands, size_t count, uint32_t *places, uint32_t *used)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t *place = &places[kj_qubit_of(operands[i])];
        *place = *place ? *place : ++*used;
        operands[i] = kj_make_operand(*place - 1, kj_role_of(operands[i]));
    }
}

static kj_status keep_named_qubits(kj_ir *ir, kj_lists *strings, bool measures, kj_error **error)
{
    uint32_t *places = kj_allocate(ir->qubits, sizeof *places), used = 0;
    bool ok = places, is_classical = false;
    for (size_t i = 0; ok && i < ir->ops.count; i++) {
        renumber(kj_operands(ir, &ir->ops.items[i]), ir->ops.items[i].operand_count, places, &used);
        is_classical |= kj_is_classical(&ir->ops.items[i]);
    }
    if (ok)
        renumber(strings->items.items, strings->items.count, places, &used);
    /* The bits that classical code uses come after those of the sample. */
    for (size_t i = 0; ok && measures && is_classical && i < ir->ops.count; i++)
        if (kj_computes(&ir->ops.items[i], KJ_COMPUTE_LOAD) ||
            kj_computes(&ir->ops.items[i], KJ_COMPUTE_STORE))
            kj_arguments(ir, &ir->ops.items[i])[1] += ir->qubits;
    for (uint32_t bit = 0; ok && measures && bit < ir->qubits; bit++)
        ok = !places[bit] ||
             kj_ir_append(ir, KJ_OP_MEASURE, 0,
                          &(kj_operand){kj_make_operand(places[bit] - 1, KJ_ROLE_TARGET)}, 1, &bit);
    kj_free(places);
    ir->bits += measures ? ir->qubits : 0;
    ir->qubits = KJ_MAX(used, 1);
    if (ok && used > KJ_MAX_CLIFFORD_QUBITS)
        return kj_fail(error, KJ_INVALID, "the engine 'clifford' takes at most %d qubits, but %u are used",
                       KJ_MAX_CLIFFORD_QUBITS, used);
    return ok ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_write_rotations(kj_ir *ir, kj_lists *strings, bool samples, kj_error **error)
{
    bool measures = samples && !kj_samples_bits(ir);
    if (!kj_lower(ir, 0) || !kj_remove_stops(ir))
        return kj_out_of_memory(error);
    KJ_TRY(expand_all(ir, error));
    return keep_named_qubits(ir, strings, measures, error);
}
