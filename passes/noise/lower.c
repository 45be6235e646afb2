#include "passes/noise/lower.h"

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/dynamic.h"

/* sqrt(1 - g) has no finite slope at g = 1, though a value may: <X0 X1> falls as 1 - g if both qubits are
 * damped. So a derivative adds e^(this many eighths of pi), which is 1e-22, under the root. That moves no
 * value by more than 1e-11. */
enum { LOG_FLOOR = -129 };

/* A pass has no numbers of its own to add. */
static kj_angle one(kj_ir *ir)
{
    return kj_angle_function(ir, KJ_NODE_COS, kj_angle_eighths(ir, 0), 0);
}

static kj_angle complement(kj_ir *ir, kj_angle rate)
{
    return kj_angle_function(ir, KJ_NODE_SUBTRACT, one(ir), rate);
}

static kj_angle decay(kj_ir *ir, kj_angle time, kj_angle lifetime)
{
    kj_angle ratio = kj_angle_function(ir, KJ_NODE_DIVIDE, time, lifetime);
    return kj_angle_function(ir, KJ_NODE_EXP, kj_angle_negated(ir, ratio), 0);
}

static bool add_relax(kj_ir *ir, kj_operand target, kj_angle down, kj_angle up, kj_angle coherence)
{
    return down != KJ_NO_ANGLE && up != KJ_NO_ANGLE && coherence != KJ_NO_ANGLE &&
           kj_ir_append(ir, KJ_OP_RELAX, 0, &target, 1, (kj_angle[]){down, up, coherence});
}

static bool lower_damping(kj_ir *ir, kj_op_kind kind, kj_operand target, kj_angle rate, bool differentiates)
{
    bool varies = differentiates && !kj_node_is_constant(ir->nodes.items[rate].kind);
    kj_angle square = complement(ir, rate), zero = kj_angle_eighths(ir, 0);
    if (varies)
        square =
            kj_angle_sum(ir, square, kj_angle_function(ir, KJ_NODE_EXP, kj_angle_eighths(ir, LOG_FLOOR), 0));
    kj_angle coherence = kj_angle_function(ir, KJ_NODE_SQRT, square, 0);
    if (kind == KJ_OP_AMPLITUDE_DAMP || varies)
        return add_relax(ir, target, kind == KJ_OP_AMPLITUDE_DAMP ? rate : zero, zero, coherence);
    kj_angle flip = kj_angle_halved(ir, complement(ir, coherence));
    kj_operand z = kj_make_operand(kj_qubit_of(target), KJ_ROLE_Z);
    return flip != KJ_NO_ANGLE && kj_ir_append(ir, KJ_OP_FAULT, 0, &z, 1, &flip);
}

bool kj_lower_channels(kj_ir *ir, bool differentiates)
{
    kj_ir old = kj_take_ops(ir);
    bool ok = true;
    for (size_t i = 0; ok && i < old.ops.count; i++) {
        const kj_op *op = &old.ops.items[i];
        const kj_angle *rates = kj_arguments(&old, op);
        if (op->kind == KJ_OP_AMPLITUDE_DAMP || op->kind == KJ_OP_PHASE_DAMP) {
            ok = lower_damping(ir, op->kind, *kj_operands(&old, op), *rates, differentiates);
        } else if (op->kind == KJ_OP_THERMAL_RELAX) {
            kj_angle down = complement(ir, decay(ir, rates[2], rates[0])), up = kj_angle_eighths(ir, 0);
            ok = add_relax(ir, *kj_operands(&old, op), down, up, decay(ir, rates[2], rates[1]));
        } else {
            ok = kj_ir_append_copy(ir, &old, op);
        }
    }
    kj_ir_release(&old);
    return ok;
}

/* The measurement after `misread` records a qubit that has been flipped by chance. If that is `undone`:
 *
 *     observe q -> v0;  relax q;  measure q;  observe q -> v1;  v1 = xor v0 v1;  if v1 { x q }
 */
static bool expand_misread(kj_ir *ir, const kj_ir *old, const kj_op *misread, bool undone, uint32_t before)
{
    kj_operand target = *kj_operands(old, misread), flip = kj_make_operand(kj_qubit_of(target), KJ_ROLE_X);
    const kj_angle *rates = kj_arguments(old, misread);
    uint32_t after = before + 1;
    if ((undone && !kj_ir_append(ir, KJ_OP_OBSERVE, 0, &target, 1, &before)) ||
        !add_relax(ir, target, rates[1], rates[0], kj_angle_eighths(ir, 0)) ||
        !kj_ir_append_copy(ir, old, misread + 1))
        return false;
    ir->variables = undone ? after + 1 : ir->variables;
    return !undone ||
           (kj_ir_append(ir, KJ_OP_OBSERVE, 0, &target, 1, &after) &&
            kj_ir_append(ir, KJ_OP_COMPUTE, KJ_COMPUTE_XOR, NULL, 0, (uint32_t[]){after, before, after}) &&
            kj_ir_append(ir, KJ_OP_CONTROL, KJ_CONTROL_IF, NULL, 0, &after) &&
            kj_ir_append(ir, KJ_OP_FLIP, 0, &flip, 1, NULL) &&
            kj_ir_append(ir, KJ_OP_CONTROL, KJ_CONTROL_END, NULL, 0, &(uint32_t){0}));
}

/* Marks each op outside every structure after which its first qubit's value is dead. */
static void mark_last_uses(const kj_ir *ir, bool is_read, bool *is_live, bool *is_last)
{
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++)
        is_live[qubit] = is_read;
    for (size_t i = ir->ops.count, depth = 0; i--;) {
        const kj_op *op = &ir->ops.items[i];
        depth += kj_controls(op, KJ_CONTROL_END);
        depth -= op->kind == KJ_OP_CONTROL && kj_opens_structure(op->variant);
        for (uint32_t qubit = 0; is_read && kj_controls(op, KJ_CONTROL_STOP) && qubit < ir->qubits; qubit++)
            is_live[qubit] = true;
        is_last[i] = !depth && op->operand_count && !is_live[kj_qubit_of(*kj_operands(ir, op))];
        for (uint32_t k = 0; k < op->operand_count; k++)
            is_live[kj_qubit_of(kj_operands(ir, op)[k])] = depth || op->kind != KJ_OP_RESET;
    }
}

bool kj_expand_misreads(kj_ir *ir, bool samples)
{
    bool *is_last = kj_allocate(ir->ops.count + ir->qubits, sizeof *is_last);
    bool ok = is_last && (samples || kj_drop_terminals(ir));
    if (ok)
        mark_last_uses(ir, !samples || !kj_samples_bits(ir), is_last + ir->ops.count, is_last);
    kj_ir old = kj_take_ops(ir);
    for (uint32_t i = 0, spare = ir->variables; ok && i < old.ops.count; i++) {
        const kj_op *op = &old.ops.items[i];
        ok = op->kind == KJ_OP_MISREAD ? expand_misread(ir, &old, op, !is_last[++i], spare)
                                       : kj_ir_append_copy(ir, &old, op);
    }
    kj_ir_release(&old);
    kj_free(is_last);
    return ok;
}

bool kj_absorb_collapses(kj_ir *ir, bool samples)
{
    bool *is_loaded = kj_allocate(ir->bits, sizeof *is_loaded), ok = is_loaded;
    kj_ir old = kj_take_ops(ir);
    for (size_t i = 0; ok && i < old.ops.count; i++) {
        const uint32_t *arguments = kj_arguments(&old, &old.ops.items[i]);
        for (uint32_t k = 0; kj_computes(&old.ops.items[i], KJ_COMPUTE_LOAD) && k < arguments[2]; k++)
            is_loaded[arguments[1] + k] = true;
    }
    kj_angle zero = kj_angle_eighths(ir, 0), certain = one(ir);
    for (size_t i = 0; ok && i < old.ops.count; i++) {
        const kj_op *op = &old.ops.items[i];
        if (op->kind == KJ_OP_RESET ||
            (op->kind == KJ_OP_MEASURE && !samples && !is_loaded[*kj_arguments(&old, op)]))
            ok = add_relax(ir, *kj_operands(&old, op), op->kind == KJ_OP_RESET ? certain : zero, zero, zero);
        else
            ok = kj_ir_append_copy(ir, &old, op);
    }
    kj_ir_release(&old);
    kj_free(is_loaded);
    return ok;
}
