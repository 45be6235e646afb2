/* Front ends spell one thing in several ways, and saved IR keeps the spelling. The normal form does not:
 *
 *     rx(halve(pi)) q0          ->  rx(0.5pi) q0       constants fold,
 *     rx(0.25pi) q0             ->  rx(0.785...) q0    and are classed as kj_ir_number does
 *     rx(t * 2) q0              ->  rx(2 * t) q0
 *     cx q0=1 q1 q2             ->  ccx q0 q1 q2
 *     cx q1 q2 q0=0             ->  x q0=0 q1=1 q2
 *     rotation(t) Z2 X0         ->  rotation(t) X0 Z2
 *     matrix q0 [ 0 1, 1 0 ]    ->  flip X0            see sparsity.c
 *
 * A primitive op keeps a fixed angle such as 0.25pi, since that is what the passes make of a gate such as t.
 */
#include "ir/normal_form.h"

#include <math.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/gates.h"
#include "ir/sparsity.h"
#include "ir/structure.h"

/* kj_ir_number fixes no angle beyond this. */
static const double MAX_FIXED_ANGLE = 101;

/* Overwrites a node, and leaves garbage after the last. */
static bool set_constant(kj_ir *ir, kj_angle angle, double value)
{
    kj_angle made;
    if (kj_ir_number(ir, value, &made, NULL) != KJ_OK)
        return false;
    ir->nodes.items[angle] = ir->nodes.items[made];
    return true;
}

static bool classify(kj_ir *ir, kj_angle angle)
{
    kj_node node = ir->nodes.items[angle];
    double value = 0;
    if (node.kind == KJ_NODE_NUMBER)
        value = ir->numbers.items[node.left];
    else if (node.kind != KJ_NODE_EIGHTHS || node.left % KJ_QUARTER_TURN == 0)
        return true;
    else
        kj_ir_constant(ir, angle, &value);
    double quarters = value * (2 / KJ_PI);
    bool may_change = node.kind == KJ_NODE_EIGHTHS || fabs(quarters - rint(quarters)) < 1e-9;
    return !may_change || fabs(value) > MAX_FIXED_ANGLE || set_constant(ir, angle, value);
}

static bool fold(kj_ir *ir, kj_angle angle)
{
    kj_node node = ir->nodes.items[angle];
    bool binary = kj_node_arity(node.kind) == 2;
    if (!classify(ir, node.left) || (binary && !classify(ir, node.right)))
        return false;
    double left, right = 0;
    if (binary && !kj_ir_constant(ir, node.right, &right))
        return true;
    if (kj_ir_constant(ir, node.left, &left)) {
        double value = kj_function_apply(node.kind, left, right);
        return !isfinite(value) ||
               set_constant(ir, angle, value); /* the run reports one that is not finite */
    }
    if (node.kind != KJ_NODE_ADD && node.kind != KJ_NODE_MULTIPLY)
        return true;
    /* The constant goes first. Two leaves of a canonical IR are unshared, and must stay in order. */
    kj_node *nodes = ir->nodes.items, other = nodes[node.left];
    if (kj_node_arity(other.kind) || node.right < node.left) {
        nodes[angle] = (kj_node){node.kind, node.right, node.left};
    } else {
        nodes[node.left] = nodes[node.right];
        nodes[node.right] = other;
    }
    return true;
}

/* Returns their number. The controls keep their order, and so do the targets. */
static uint32_t move_controls_first(kj_operand *operands, uint32_t count)
{
    uint32_t controls = 0;
    for (uint32_t i = 0; i < count; i++) {
        kj_operand operand = operands[i];
        if (!kj_is_control(operand))
            continue;
        memmove(operands + controls + 1, operands + controls, (i - controls) * sizeof *operands);
        operands[controls++] = operand;
    }
    return controls;
}

/* For a gate with `added` controls before its own: takes the gate that has them all, or else the one with
 * none. */
static void rename_controlled(kj_op *op, kj_operand *operands, uint32_t added)
{
    const kj_gate *gate = &kj_gates[op->variant], *chosen = NULL;
    uint32_t controls = added + gate->controls;
    bool on_ones = true;
    for (uint32_t i = 0; i < added; i++)
        on_ones &= kj_role_of(operands[i]) == KJ_ROLE_IF_ONE;
    for (const kj_gate *row = kj_gates; row < kj_gates + kj_gate_count; row++) {
        bool fits = !row->controls || (on_ones && row->controls == controls);
        if (row->matrix == gate->matrix && row->angles == gate->angles && fits &&
            (!chosen || row->controls > chosen->controls))
            chosen = row;
    }
    if (!chosen)
        return;
    op->variant = (uint16_t)(chosen - kj_gates);
    for (uint32_t i = chosen->controls ? 0 : added; i < controls; i++)
        operands[i] =
            kj_make_operand(kj_qubit_of(operands[i]), chosen->controls ? KJ_ROLE_TARGET : KJ_ROLE_IF_ONE);
}

/* A rate of 0 has been taken for a fixed angle, but is data like any other. */
static bool unfix_rates(kj_ir *ir, const kj_op *op)
{
    for (uint32_t i = 0; i < kj_angle_count(op); i++) {
        kj_angle *rate = &kj_arguments(ir, op)[i];
        double value;
        if (kj_angle_class(ir, *rate) == KJ_GENERIC)
            continue;
        kj_ir_constant(ir, *rate, &value);
        *rate = (kj_angle)ir->nodes.count;
        if (!KJ_PUSH(ir->nodes, (kj_node){KJ_NODE_NUMBER, (uint32_t)ir->numbers.count, 0}) ||
            !KJ_PUSH(ir->numbers, value))
            return false;
    }
    return true;
}

static bool respell(kj_ir *ir, kj_op *op)
{
    kj_operand *operands = kj_operands(ir, op);
    const kj_angle *angles = kj_arguments(ir, op);
    if (op->kind == KJ_OP_GATE) {
        const kj_gate *gate = &kj_gates[op->variant];
        if (op->operand_count > gate->controls + gate->targets)
            rename_controlled(op, operands, move_controls_first(operands, op->operand_count));
        for (uint32_t i = 0; i < gate->angles; i++)
            if (!classify(ir, angles[i]))
                return false;
    } else if (kj_is_noise(op)) {
        return unfix_rates(ir, op);
    } else if (kj_has_numbers(op)) {
        move_controls_first(operands, op->operand_count);
    } else if (op->kind == KJ_OP_ROTATION || op->kind == KJ_OP_PHASE) {
        for (uint32_t i = 1; i < op->operand_count; i++)
            if (operands[i - 1] > operands[i])
                kj_sort_operands(operands, op->operand_count);
        return ir->nodes.items[*angles].kind == KJ_NODE_EIGHTHS || classify(ir, *angles);
    }
    return true;
}

bool kj_ir_normal_form(const kj_ir *ir, kj_ir *normal)
{
    bool classed = false,
         ok = kj_ir_canonical(ir, 0, ir->ops.count, normal) && kj_class_matrices(normal, &classed);
    size_t nodes = normal->nodes.count;
    for (kj_angle i = 0; ok && i < nodes; i++)
        ok = !kj_node_arity(normal->nodes.items[i].kind) || fold(normal, i);
    for (size_t i = 0; ok && i < normal->ops.count; i++)
        ok = respell(normal, &normal->ops.items[i]);
    if (!ok || (!classed && normal->nodes.count == nodes))
        return ok;
    kj_ir with_garbage = *normal;
    *normal = (kj_ir){0};
    ok = kj_ir_canonical(&with_garbage, 0, with_garbage.ops.count, normal);
    kj_ir_release(&with_garbage);
    return ok;
}
