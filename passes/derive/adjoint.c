/* Forward and reverse differentiation, with the extra states on extra qubits.
 *
 * Assumes:    every op is unitary, and each site is exp(i s G).
 * Guarantees: no op of the circuit is controlled by an extra qubit, so one kernel moves all the states.
 *
 * Where the tangent qubit is 1 lies the derivative of the state along t: each site adds i t G times the state
 * to it. Where the adjoint qubit is 1 lies L = H |state>, with H the weighted strings. While the ops are
 * undone on both, the derivative by a site is 2 Re <L|i G|state>, which is the mean of G times Y on the
 * adjoint qubit. With both qubits, that is forward over reverse. */
#include "passes/derive/adjoint.h"

#include "ir/angles.h"
#include "ir/inverse.h"

kj_blocks kj_mode_blocks(kj_mode mode, uint32_t strings, uint32_t sites)
{
    switch (mode) {
    case KJ_MODE_REVERSE: return (kj_blocks){strings, sites, false, true};
    case KJ_MODE_TOTAL: return (kj_blocks){1, sites, false, true};
    case KJ_MODE_FORWARD: return (kj_blocks){strings, strings, false, false};
    case KJ_MODE_VARIANCE: return (kj_blocks){1, 1, false, false};
    default: return (kj_blocks){sites, sites, true, true};
    }
}

#define NO_OPERAND UINT32_MAX

typedef struct writer {
    const kj_derivative_shape *shape;
    const kj_ir *source;
    kj_ir *ir;
    uint32_t tangent, adjoint; /* qubits; the same one where a mode has only one */
    uint32_t first_weight, first_tangent, second_block;
    KJ_ARRAY(kj_operand) operands;
    bool failed;
} writer;

typedef struct product {
    const kj_operand *operands;
    size_t count;
} product;

static void append(writer *w, kj_op_kind kind, uint32_t variant, product p, kj_operand extra,
                   kj_operand another, uint32_t argument)
{
    w->operands.count = 0;
    w->failed =
        w->failed || argument == KJ_NO_ANGLE || !KJ_APPEND(w->operands, p.operands, p.count) ||
        (extra != NO_OPERAND && !KJ_PUSH(w->operands, extra)) ||
        (another != NO_OPERAND && !KJ_PUSH(w->operands, another)) ||
        !kj_ir_append(w->ir, kind, variant, w->operands.items, (uint32_t)w->operands.count, &argument);
}

static void expect(writer *w, product p, kj_operand extra, kj_operand another, uint32_t output)
{
    append(w, KJ_OP_EXPECT, 0, p, extra, another, output);
}

static void add(writer *w, product p, uint32_t qubit, uint32_t variant, uint32_t element, bool negated)
{
    kj_angle weight;
    w->failed |= kj_ir_element(w->ir, element, &weight, NULL) != KJ_OK;
    append(w, KJ_OP_ADD, variant, p, kj_make_operand(qubit, KJ_ROLE_TARGET), NO_OPERAND,
           negated ? kj_angle_negated(w->ir, weight) : weight);
}

static product generator(const writer *w, const kj_op *op)
{
    return (product){kj_operands(w->source, op), op->operand_count};
}

static void run_forward(writer *w)
{
    const kj_derivative_shape *shape = w->shape;
    for (uint32_t i = 0, site = 0; !w->failed && i < w->source->ops.count; i++) {
        const kj_op *op = &w->source->ops.items[i];
        w->failed = !kj_ir_append_copy(w->ir, w->source, op);
        if (kj_takes_tangents(shape->mode) && site < shape->sites && shape->circuit->ops[site] == i)
            add(w, generator(w, op), w->tangent, KJ_IMAGINARY, w->first_tangent + site++, false);
    }
}

static product string_at(const writer *w, uint32_t string)
{
    size_t bytes;
    const kj_operand *operands = kj_table_key(w->shape->strings, string, &bytes);
    return (product){operands, bytes / sizeof *operands};
}

static void measure_strings(writer *w)
{
    kj_mode mode = w->shape->mode;
    uint32_t count = (uint32_t)w->shape->strings->ends.count;
    for (uint32_t i = 0; mode == KJ_MODE_REVERSE && i < count; i++)
        expect(w, string_at(w, i), NO_OPERAND, NO_OPERAND, i);
    for (uint32_t i = 0; mode == KJ_MODE_FORWARD && i < count; i++) {
        expect(w, string_at(w, i), kj_make_operand(w->tangent, KJ_ROLE_IF_ZERO), NO_OPERAND, i);
        expect(w, string_at(w, i), kj_make_operand(w->tangent, KJ_ROLE_X), NO_OPERAND, w->second_block + i);
    }
    for (uint32_t i = 0; kj_takes_weights(mode) && i < count; i++)
        add(w, string_at(w, i), w->adjoint, 0, w->first_weight + i, false);
    if (mode == KJ_MODE_TOTAL || mode == KJ_MODE_VARIANCE)
        expect(w, (product){0}, kj_make_operand(w->adjoint, KJ_ROLE_X), NO_OPERAND, 0);
    if (mode == KJ_MODE_VARIANCE)
        expect(w, (product){0}, kj_make_operand(w->adjoint, KJ_ROLE_IF_ONE), NO_OPERAND, 1);
}

static void measure_site(writer *w, product p, uint32_t site)
{
    kj_operand across = kj_make_operand(w->adjoint, KJ_ROLE_Y);
    kj_operand plain = kj_make_operand(w->tangent, KJ_ROLE_IF_ZERO);
    if (w->shape->mode == KJ_MODE_SECOND) {
        expect(w, p, plain, across, site);
        expect(w, p, kj_make_operand(w->tangent, KJ_ROLE_X), across, w->second_block + site);
    } else if (w->shape->mode == KJ_MODE_METRIC) {
        expect(w, p, across, NO_OPERAND, site);
        expect(w, p, plain, NO_OPERAND, w->second_block + site);
    } else {
        expect(w, p, across, NO_OPERAND, w->second_block + site);
    }
}

typedef struct history {
    uint32_t first_op; /* plus 1, or 0 if there is none */
    bool varies;
} history;

/* An op with no site in its past commutes with all that is left to measure, so it can stay applied. The
 * exception is a site that first touches a qubit: undoing it lets the state shrink. */
static void choose_undone(const writer *w, history *qubits, bool *undone)
{
    const kj_derivative_shape *shape = w->shape;
    for (uint32_t i = 0, site = 0; i < w->source->ops.count; i++) {
        product p = generator(w, &w->source->ops.items[i]);
        bool is_site = site < shape->sites && shape->circuit->ops[site] == i, follows = false, opens = false;
        site += is_site;
        for (size_t j = 0; j < p.count; j++) {
            follows |= qubits[kj_qubit_of(p.operands[j])].varies;
            opens |= !qubits[kj_qubit_of(p.operands[j])].first_op;
        }
        for (size_t j = 0; j < p.count; j++) {
            history *qubit = &qubits[kj_qubit_of(p.operands[j])];
            qubit->varies = is_site || follows;
            qubit->first_op = qubit->first_op ? qubit->first_op : i + 1;
        }
        undone[i] = shape->to_start || follows || (is_site && opens && !shape->given && site > 1);
    }
}

static void drop(writer *w, uint32_t qubit)
{
    if (!w->shape->given)
        append(w, KJ_OP_DROP, 0, (product){0}, kj_make_operand(qubit, KJ_ROLE_TARGET), NO_OPERAND, 0);
}

static void run_backward(writer *w, history *qubits, bool *undone)
{
    const kj_derivative_shape *shape = w->shape;
    choose_undone(w, qubits, undone);
    for (uint32_t qubit = 0; qubit < w->source->qubits; qubit++)
        if (!qubits[qubit].first_op)
            drop(w, qubit);
    for (uint32_t i = (uint32_t)w->source->ops.count, site = shape->sites; !w->failed && i--;) {
        const kj_op *op = &w->source->ops.items[i];
        product p = generator(w, op);
        bool is_site = site && shape->circuit->ops[site - 1] == i;
        if (is_site)
            measure_site(w, p, --site);
        if (!undone[i])
            continue;
        if (is_site && shape->mode == KJ_MODE_SECOND)
            add(w, p, w->tangent, KJ_IMAGINARY, w->first_tangent + site, true);
        w->failed = w->failed || !kj_ir_append_inverse(w->ir, w->source, op);
        for (size_t j = 0; j < p.count; j++)
            if (qubits[kj_qubit_of(p.operands[j])].first_op == i + 1)
                drop(w, kj_qubit_of(p.operands[j]));
    }
}

bool kj_differentiate(const kj_derivative_shape *shape, kj_ir *ir)
{
    const kj_ir *source = &shape->circuit->ir;
    kj_mode mode = shape->mode;
    uint32_t strings = (uint32_t)shape->strings->ends.count;
    kj_blocks blocks = kj_mode_blocks(mode, strings, shape->sites);
    writer w = {.shape = shape,
                .source = source,
                .ir = ir,
                .tangent = source->qubits,
                .adjoint = source->qubits + kj_mode_qubits(mode) - 1,
                .first_weight = source->elements,
                .first_tangent = source->elements + (kj_takes_weights(mode) ? strings : 0),
                .second_block = blocks.first};
    w.failed = !kj_ir_copy_data(source, ir);
    ir->qubits = w.adjoint + 1;
    ir->elements = w.first_tangent + (kj_takes_tangents(mode) ? shape->sites : 0);
    ir->outputs = blocks.first + blocks.second;
    run_forward(&w);
    measure_strings(&w);
    history *qubits = kj_allocate(source->qubits, sizeof *qubits);
    bool *undone = kj_allocate(source->ops.count, sizeof *undone);
    if (!qubits || !undone)
        w.failed = true;
    else if (blocks.second_by_site)
        run_backward(&w, qubits, undone);
    kj_free(w.operands.items);
    kj_free(undone);
    kj_free(qubits);
    return !w.failed;
}
