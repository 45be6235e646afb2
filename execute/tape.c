#include "execute/tape.h"

#include <math.h>

#include "support/bits.h"

/* One thread adds up an op's terms, so a longer sum is a tree. */
enum { MOST_TERMS = 32, MOST_OPS = 1 << 24 };

static const char TOO_LONG[] = "so many gates and terms";

/* An op follows its operands: in a later phase, or else at a later level. */
static void place_after(kj_tape_op *op, const kj_tape_op *operand)
{
    if (operand->phase > op->phase)
        op->level = 0;
    op->phase = KJ_MAX(op->phase, operand->phase);
    if (operand->phase == op->phase)
        op->level = KJ_MAX(op->level, operand->level + 1);
}

/* Gives the op at most `most` of the sum's terms, and takes them from it. */
static void take_terms(kj_tape *tape, kj_tape_op *op, kj_tape_sum *sum, uint32_t most)
{
    op->constant = sum->constant;
    op->first_term = (uint32_t)tape->terms.count;
    sum->constant = 0;
    for (; sum->last && op->term_count < most && !tape->out_of_memory; op->term_count++) {
        kj_pending_term pending = tape->pending.items[sum->last - 1];
        tape->out_of_memory = !KJ_PUSH(tape->terms, pending.term);
        place_after(op, &tape->ops.items[pending.term.left]);
        place_after(op, &tape->ops.items[pending.term.right]);
        sum->last = pending.earlier;
    }
}

static bool has_failed(const kj_tape *tape)
{
    return tape->out_of_memory || tape->obstacle;
}

static kj_traced append(kj_tape *tape, kj_tape_op op)
{
    if (tape->ops.count == MOST_OPS)
        tape->obstacle = TOO_LONG;
    if (!has_failed(tape))
        tape->out_of_memory = !KJ_PUSH(tape->ops, op);
    return has_failed(tape) ? kj_known(0) : (kj_traced){1, (uint32_t)tape->ops.count - 1};
}

kj_tape kj_tape_start(void)
{
    kj_tape tape = {0};
    append(&tape, (kj_tape_op){.constant = 1});
    return tape;
}

void kj_tape_release(kj_tape *tape)
{
    kj_free(tape->ops.items);
    kj_free(tape->terms.items);
    kj_free(tape->pending.items);
}

kj_status kj_tape_check(const kj_tape *tape, kj_error **error)
{
    if (tape->out_of_memory)
        return kj_out_of_memory(error);
    return tape->obstacle
               ? kj_fail(error, KJ_UNSUPPORTED, "a call cannot stay on the device with %s", tape->obstacle)
               : KJ_OK;
}

void kj_tape_add(kj_tape *tape, kj_tape_sum *sum, kj_traced a, kj_traced b)
{
    double factor = a.factor * b.factor;
    if (!isfinite(factor))
        tape->obstacle = "a constant that is not finite";
    if (tape->pending.count == (size_t)4 * MOST_OPS)
        tape->obstacle = TOO_LONG;
    if (has_failed(tape) || factor == 0)
        return;
    if (!a.op && !b.op) {
        sum->constant += factor;
        return;
    }
    kj_pending_term pending = {{factor, KJ_MAX(a.op, b.op), KJ_MIN(a.op, b.op)}, sum->last};
    tape->out_of_memory = !KJ_PUSH(tape->pending, pending);
    sum->last = (uint32_t)tape->pending.count;
}

kj_traced kj_tape_total(kj_tape *tape, kj_tape_sum sum)
{
    while (sum.last && !has_failed(tape)) {
        kj_pending_term only = tape->pending.items[sum.last - 1];
        if (!only.earlier && !only.term.right && sum.constant == 0)
            return (kj_traced){only.term.factor, only.term.left};
        kj_tape_sum parts = {0};
        while (sum.last && !has_failed(tape)) {
            kj_tape_op part = {.function = KJ_TAPE_SUM};
            take_terms(tape, &part, &sum, MOST_TERMS);
            kj_tape_add(tape, &parts, append(tape, part), kj_known(1));
        }
        sum = parts;
    }
    return kj_known(sum.constant);
}

kj_traced kj_tape_plus(kj_tape *tape, kj_traced a, kj_traced b)
{
    kj_tape_sum sum = {0};
    kj_tape_add(tape, &sum, a, kj_known(1));
    kj_tape_add(tape, &sum, b, kj_known(1));
    return kj_tape_total(tape, sum);
}

kj_traced kj_tape_times(kj_tape *tape, kj_traced a, kj_traced b)
{
    kj_tape_sum sum = {0};
    kj_tape_add(tape, &sum, a, b);
    return kj_tape_total(tape, sum);
}

static kj_traced append_of(kj_tape *tape, kj_tape_op op, kj_traced x, double offset)
{
    kj_tape_sum sum = {offset, 0};
    kj_tape_add(tape, &sum, x, kj_known(1));
    take_terms(tape, &op, &sum, 1);
    return append(tape, op);
}

kj_traced kj_tape_apply(kj_tape *tape, kj_tape_function function, kj_traced x)
{
    if (x.op)
        return append_of(tape, (kj_tape_op){.function = function}, x, 0);
    switch (function) {
    case KJ_TAPE_RECIPROCAL: return kj_known(1 / x.factor);
    case KJ_TAPE_ROOT: return kj_known(sqrt(x.factor));
    case KJ_TAPE_TURNS: return kj_known(atan2(sin(x.factor), cos(x.factor)) / (2 * KJ_PI));
    default: return kj_known(sin(2 * KJ_PI * remainder(x.factor, 1)));
    }
}

kj_traced kj_tape_cosine(kj_tape *tape, kj_traced turns)
{
    return turns.op ? append_of(tape, (kj_tape_op){.function = KJ_TAPE_SINE}, turns, 0.25)
                    : kj_tape_apply(tape, KJ_TAPE_SINE, kj_known(turns.factor + 0.25));
}

kj_traced kj_tape_load(kj_tape *tape, kj_tape_phase phase, uint32_t index)
{
    return append(tape, (kj_tape_op){.function = KJ_TAPE_LOAD, .place = index, .phase = phase});
}

void kj_tape_store(kj_tape *tape, kj_tape_phase phase, kj_tape_function function, uint32_t place, kj_traced x)
{
    append_of(tape, (kj_tape_op){.function = function, .place = place, .phase = phase}, x, 0);
}

kj_traced kj_tape_declare(kj_tape *tape)
{
    return append(tape, (kj_tape_op){.function = KJ_TAPE_SUM, .phase = KJ_TAPE_TOTALS, .level = 1});
}

void kj_tape_define(kj_tape *tape, kj_traced declared, kj_tape_sum sum)
{
    if (!has_failed(tape))
        take_terms(tape, &tape->ops.items[declared.op], &sum, UINT32_MAX);
}

static kj_traced divide(kj_tape *tape, kj_traced a, kj_traced b)
{
    return kj_tape_times(tape, a, kj_tape_apply(tape, KJ_TAPE_RECIPROCAL, b));
}

kj_traced kj_tape_function_of(kj_tape *tape, kj_node_kind kind, kj_traced left, kj_traced right)
{
    if (!left.op && !right.op)
        return kj_known(kj_function_apply(kind, left.factor, right.factor));
    switch (kind) {
    case KJ_NODE_NEGATE: return kj_scaled(left, -1);
    case KJ_NODE_HALVE: return kj_scaled(left, 0.5);
    case KJ_NODE_SIN: return kj_tape_apply(tape, KJ_TAPE_SINE, kj_tape_apply(tape, KJ_TAPE_TURNS, left));
    case KJ_NODE_COS: return kj_tape_cosine(tape, kj_tape_apply(tape, KJ_TAPE_TURNS, left));
    case KJ_NODE_SQRT: return kj_tape_apply(tape, KJ_TAPE_ROOT, left);
    case KJ_NODE_ADD: return kj_tape_plus(tape, left, right);
    case KJ_NODE_SUBTRACT: return kj_tape_plus(tape, left, kj_scaled(right, -1));
    case KJ_NODE_MULTIPLY: return kj_tape_times(tape, left, right);
    case KJ_NODE_DIVIDE: return divide(tape, left, right);
    default: tape->obstacle = KJ_UNTRACED_FUNCTION; return kj_known(0);
    }
}

void kj_tape_nodes(kj_tape *tape, const kj_node *nodes, size_t count, const double *numbers,
                   const kj_traced *elements, kj_traced *values)
{
    for (size_t i = 0; i < count; i++) {
        kj_node node = nodes[i];
        if (node.kind == KJ_NODE_PARAMETER) {
            values[i] = elements[node.left];
        } else if (kj_node_is_constant(node.kind)) {
            values[i] = kj_known(0);
            kj_nodes_evaluate(&node, 1, numbers, NULL, &values[i].factor);
        } else {
            kj_traced right = kj_node_arity(node.kind) == 2 ? values[node.right] : kj_known(0);
            values[i] = kj_tape_function_of(tape, node.kind, values[node.left], right);
        }
    }
}
