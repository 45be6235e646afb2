#include "ir/angles.h"

#include <float.h>
#include <math.h>

/* Past this many quarter turns, rounding is too coarse to call a number a multiple of one. */
static const double MAX_QUARTER_TURNS = 64;

static kj_angle add_node(kj_ir *ir, kj_node_kind kind, uint32_t left, uint32_t right)
{
    if (ir->nodes.count >= KJ_NO_ANGLE || !KJ_PUSH(ir->nodes, (kj_node){kind, left, right}))
        return KJ_NO_ANGLE;
    return (kj_angle)ir->nodes.count - 1;
}

static kj_status deliver(kj_angle made, kj_angle *angle, kj_error **error)
{
    *angle = made;
    return made == KJ_NO_ANGLE ? kj_out_of_memory(error) : KJ_OK;
}

kj_status kj_ir_number(kj_ir *ir, double value, kj_angle *angle, kj_error **error)
{
    if (!isfinite(value))
        return kj_fail(error, KJ_INVALID, "an angle must be a finite number, but this is %s",
                       isnan(value) ? "NaN" : "infinite");
    double quarters = round(value / (KJ_PI / 2));
    if (fabs(quarters) <= MAX_QUARTER_TURNS &&
        fabs(value - quarters * (KJ_PI / 2)) <= 2 * DBL_EPSILON * fabs(value))
        return deliver(kj_angle_eighths(ir, (int32_t)quarters * KJ_QUARTER_TURN), angle, error);
    if (ir->numbers.count >= UINT32_MAX || !KJ_PUSH(ir->numbers, value))
        return kj_out_of_memory(error);
    return deliver(add_node(ir, KJ_NODE_NUMBER, (uint32_t)ir->numbers.count - 1, 0), angle, error);
}

kj_status kj_ir_element(kj_ir *ir, uint32_t element, kj_angle *angle, kj_error **error)
{
    return deliver(add_node(ir, KJ_NODE_PARAMETER, element, 0), angle, error);
}

kj_status kj_ir_variable(kj_ir *ir, uint32_t variable, kj_angle *angle, kj_error **error)
{
    return deliver(add_node(ir, KJ_NODE_VARIABLE, variable, 0), angle, error);
}

bool kj_ir_constant(const kj_ir *ir, kj_angle angle, double *value)
{
    const kj_node *node = &ir->nodes.items[angle];
    if (!kj_node_is_constant(node->kind))
        return false;
    kj_nodes_evaluate(node, 1, ir->numbers.items, NULL, value);
    return true;
}

kj_status kj_ir_apply(kj_ir *ir, kj_node_kind function, kj_angle left, kj_angle right, kj_angle *angle,
                      kj_error **error)
{
    bool binary = kj_node_arity(function) == 2;
    double a, b = 0;
    if (kj_ir_constant(ir, left, &a) && (!binary || kj_ir_constant(ir, right, &b)))
        return kj_ir_number(ir, kj_function_apply(function, a, b), angle, error);
    return deliver(add_node(ir, function, left, binary ? right : 0), angle, error);
}

kj_angle kj_angle_eighths(kj_ir *ir, int32_t eighths)
{
    return add_node(ir, KJ_NODE_EIGHTHS, (uint32_t)eighths, 0);
}

kj_angle kj_angle_function(kj_ir *ir, kj_node_kind function, kj_angle left, kj_angle right)
{
    return left == KJ_NO_ANGLE || right == KJ_NO_ANGLE ? KJ_NO_ANGLE : add_node(ir, function, left, right);
}

kj_angle kj_angle_element(kj_ir *ir, uint32_t element)
{
    return add_node(ir, KJ_NODE_PARAMETER, element, 0);
}

static bool is_fixed(const kj_ir *ir, kj_angle angle, int64_t *eighths)
{
    *eighths = (int32_t)ir->nodes.items[angle].left;
    return ir->nodes.items[angle].kind == KJ_NODE_EIGHTHS;
}

static bool negates(const kj_ir *ir, kj_angle angle, kj_angle other)
{
    return ir->nodes.items[angle].kind == KJ_NODE_NEGATE && ir->nodes.items[angle].left == other;
}

kj_angle kj_angle_sum(kj_ir *ir, kj_angle left, kj_angle right)
{
    if (left == KJ_NO_ANGLE || right == KJ_NO_ANGLE)
        return KJ_NO_ANGLE;
    int64_t a, b;
    bool left_fixed = is_fixed(ir, left, &a), right_fixed = is_fixed(ir, right, &b);
    if (left_fixed && a == 0)
        return right;
    if (right_fixed && b == 0)
        return left;
    if (left_fixed && right_fixed && a + b > INT32_MIN && a + b <= INT32_MAX)
        return kj_angle_eighths(ir, (int32_t)(a + b));
    if (negates(ir, left, right) || negates(ir, right, left))
        return kj_angle_eighths(ir, 0);
    return add_node(ir, KJ_NODE_ADD, left, right);
}

kj_angle kj_angle_negated(kj_ir *ir, kj_angle angle)
{
    int64_t eighths;
    if (angle == KJ_NO_ANGLE)
        return KJ_NO_ANGLE;
    if (is_fixed(ir, angle, &eighths))
        return kj_angle_eighths(ir, (int32_t)-eighths);
    if (ir->nodes.items[angle].kind == KJ_NODE_NEGATE)
        return ir->nodes.items[angle].left;
    return add_node(ir, KJ_NODE_NEGATE, angle, 0);
}

kj_angle kj_angle_halved(kj_ir *ir, kj_angle angle)
{
    int64_t eighths;
    if (angle == KJ_NO_ANGLE)
        return KJ_NO_ANGLE;
    if (is_fixed(ir, angle, &eighths) && eighths % 2 == 0)
        return kj_angle_eighths(ir, (int32_t)(eighths / 2));
    return add_node(ir, KJ_NODE_HALVE, angle, 0);
}

kj_angle kj_angle_copy(kj_angle_copier *c, kj_angle angle)
{
    if (!c->copies)
        c->copies = kj_allocate(c->from->nodes.count, sizeof *c->copies);
    if (!c->copies)
        return KJ_NO_ANGLE;
    for (kj_angle next = angle; !c->copies[angle];) {
        kj_node node = c->from->nodes.items[next];
        unsigned arity = kj_node_arity(node.kind);
        kj_angle operand = arity == 2 && c->copies[node.left] ? node.right : node.left;
        if (arity && !c->copies[operand]) {
            if (!KJ_PUSH(c->pending, next))
                return KJ_NO_ANGLE;
            next = operand;
            continue;
        }
        node.left = arity ? c->copies[node.left] - 1 : node.left;
        node.right = arity == 2 ? c->copies[node.right] - 1 : 0;
        if (!KJ_PUSH(c->to->nodes, node) || !KJ_PUSH(c->copied, next))
            return KJ_NO_ANGLE;
        c->copies[next] = (uint32_t)c->to->nodes.count;
        if (c->pending.count)
            next = c->pending.items[--c->pending.count];
    }
    return c->copies[angle] - 1;
}

void kj_angle_copier_restart(kj_angle_copier *c)
{
    while (c->copied.count)
        c->copies[c->copied.items[--c->copied.count]] = 0;
}

void kj_angle_copier_release(kj_angle_copier *c)
{
    kj_free(c->copies);
    kj_free(c->copied.items);
    kj_free(c->pending.items);
}

void kj_mark_variable_readers(const kj_ir *ir, bool *by_node)
{
    for (size_t i = 0; i < ir->nodes.count; i++) {
        kj_node node = ir->nodes.items[i];
        unsigned arity = kj_node_arity(node.kind);
        by_node[i] = node.kind == KJ_NODE_VARIABLE || (arity > 0 && by_node[node.left]) ||
                     (arity > 1 && by_node[node.right]);
    }
}
