/* Tidies the translation. Merging paths makes variables of many values that nothing reads again, and a
 * program without feed-forward must end as a static circuit:
 *
 *     observe q0 -> v0
 *     store v0 c3 1          becomes          measure q0 -> c3
 */
#include "frontend/qir/helper/translator.h"
#include "ir/dynamic.h"
#include "support/lists.h"

typedef struct tidier {
    translator *t;
    bool *kept;        /* by op */
    bool *is_read;     /* by variable */
    kj_words *records; /* by variable: the bits that its measurement writes directly */
} tidier;

/* How many of an op's first arguments are variables. */
static uint32_t variable_count(const kj_op *op)
{
    if (op->kind == KJ_OP_COMPUTE)
        return 1 + kj_computation_arity(op->variant);
    return op->kind == KJ_OP_OBSERVE || kj_controls(op, KJ_CONTROL_IF);
}

static bool sets_variable(const kj_op *op)
{
    return op->kind == KJ_OP_OBSERVE || (op->kind == KJ_OP_COMPUTE && op->variant != KJ_COMPUTE_STORE);
}

/* Outside every structure, each variable and each bit is written once. Returns the stores that this replaces.
 */
static bool *find_records(const tidier *d)
{
    const kj_ir *ir = &d->t->ir;
    bool *is_outcome = allocate(d->t, ir->variables, sizeof(bool)),
         *replaced = allocate(d->t, ir->ops.count, sizeof(bool));
    for (size_t i = 0, depth = 0; i < ir->ops.count; depth = kj_depth_after(&ir->ops.items[i++], depth)) {
        const kj_op *op = &ir->ops.items[i];
        const uint32_t *arguments = kj_arguments(ir, op);
        if (!depth && op->kind == KJ_OP_OBSERVE)
            is_outcome[arguments[0]] = true;
        replaced[i] =
            !depth && kj_computes(op, KJ_COMPUTE_STORE) && arguments[2] == 1 && is_outcome[arguments[0]];
        if (replaced[i])
            have(d->t, KJ_PUSH(d->records[arguments[0]], arguments[1]));
    }
    return replaced;
}

/* Keeps an op, and says whether that is news. */
static bool keep(const tidier *d, size_t index)
{
    const kj_ir *ir = &d->t->ir;
    const kj_op *op = &ir->ops.items[index];
    const uint32_t *arguments = kj_arguments(ir, op);
    for (uint32_t i = sets_variable(op); i < variable_count(op); i++)
        d->is_read[arguments[i]] = true;
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (ir->nodes.items[arguments[i]].kind == KJ_NODE_VARIABLE)
            d->is_read[ir->nodes.items[arguments[i]].left] = true;
    bool is_new = !d->kept[index];
    d->kept[index] = true;
    return is_new;
}

/* One backward pass. A loop reads what it writes later, so passes repeat until one keeps nothing new. */
static bool mark_live(const tidier *d, const bool *replaced, bool *is_touched)
{
    const kj_ir *ir = &d->t->ir;
    struct {
        size_t end, kept_after;
    } open[3 * MAX_DEPTH];
    size_t depth = 0, kept = 0;
    bool changed = false;
    memset(is_touched, 0, ir->qubits);
    for (size_t i = ir->ops.count; i--;) {
        const kj_op *op = &ir->ops.items[i];
        const uint32_t *arguments = kj_arguments(ir, op);
        bool is_live = !replaced[i] && (!sets_variable(op) || d->is_read[arguments[0]]);
        if (kj_controls(op, KJ_CONTROL_END)) {
            open[depth].end = i;
            open[depth++].kept_after = kept;
            continue;
        }
        if (op->kind == KJ_OP_CONTROL && kj_opens_structure(op->variant) && depth) {
            is_live = kept > open[--depth].kept_after;
            d->kept[open[depth].end] = is_live;
        } else if (op->kind == KJ_OP_OBSERVE) {
            is_live |=
                depth || d->records[arguments[0]].count || is_touched[kj_qubit_of(*kj_operands(ir, op))];
        }
        for (uint32_t j = 0; is_live && j < op->operand_count; j++)
            is_touched[kj_qubit_of(kj_operands(ir, op)[j])] = true;
        kept += is_live;
        changed |= is_live && keep(d, i);
    }
    return changed;
}

static void append_kept(const tidier *d, const kj_ir *old, const kj_op *op)
{
    kj_ir *ir = &d->t->ir;
    const kj_words *bits = op->kind == KJ_OP_OBSERVE ? &d->records[*kj_arguments(old, op)] : &(kj_words){0};
    for (size_t i = 0; i < bits->count; i++)
        have(d->t, kj_ir_append(ir, KJ_OP_MEASURE, 0, kj_operands(old, op), 1, &bits->items[i]));
    if (!bits->count)
        have(d->t, kj_ir_append_copy(ir, old, op));
    else if (d->is_read[*kj_arguments(old, op)])
        have(d->t, kj_ir_append(ir, KJ_OP_COMPUTE, KJ_COMPUTE_LOAD, NULL, 0,
                                (uint32_t[]){*kj_arguments(old, op), bits->items[0], 1}));
}

static void renumber_variables(translator *t)
{
    kj_ir *ir = &t->ir;
    uint32_t *numbers = allocate(t, ir->variables, sizeof *numbers); /* plus 1 */
    ir->variables = 0;
    for (size_t i = 0; i < ir->ops.count; i++) {
        uint32_t *arguments = kj_arguments(ir, &ir->ops.items[i]);
        for (uint32_t j = 0; j < variable_count(&ir->ops.items[i]); j++) {
            numbers[arguments[j]] = numbers[arguments[j]] ? numbers[arguments[j]] : ++ir->variables;
            arguments[j] = numbers[arguments[j]] - 1;
        }
    }
    for (size_t i = 0; i < ir->nodes.count; i++)
        if (ir->nodes.items[i].kind == KJ_NODE_VARIABLE)
            ir->nodes.items[i].left = numbers[ir->nodes.items[i].left] - 1;
}

void finish(translator *t)
{
    kj_ir *ir = &t->ir;
    if (t->open_guard)
        have(t, kj_ir_append(ir, KJ_OP_CONTROL, KJ_CONTROL_END, NULL, 0, (uint32_t[]){0}));
    tidier d = {t, allocate(t, ir->ops.count, sizeof(bool)), allocate(t, ir->variables, sizeof(bool)),
                allocate(t, ir->variables, sizeof(kj_words))};
    bool *replaced = find_records(&d), *is_touched = allocate(t, ir->qubits, sizeof(bool));
    while (mark_live(&d, replaced, is_touched))
        continue;
    kj_ir old = kj_take_ops(ir);
    for (size_t i = 0; i < old.ops.count; i++)
        if (d.kept[i])
            append_kept(&d, &old, &old.ops.items[i]);
    kj_ir_release(&old);
    if (ir->bits &&
        !kj_samples_bits(ir)) { /* The output is constant, but must still be what a sample holds. */
        ir->qubits = KJ_MAX(ir->qubits, 1);
        have(t, kj_ir_append(ir, KJ_OP_OBSERVE, 0, (kj_operand[]){kj_make_operand(0, KJ_ROLE_TARGET)}, 1,
                             (uint32_t[]){ir->variables++}));
    }
    renumber_variables(t);
}
