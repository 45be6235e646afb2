/* Writes a range of a linear circuit as ops for a backend, forward or backward.
 *
 * Backward, the vector v lies where a further bit is 0, and its adjoint L where that is 1. A unitary op is
 * undone on both at once. A step M takes v back by its inverse, and L by its adjoint, so that <L|v> stays the
 * result. The derivative by one of its rates is <L after|dM|v before>, which is measured between the two:
 *
 *     fault(p) X0       map(inverse) q0 a=0;  expect X0 Xa;  expect Xa;  map(adjoint) q0 a=1
 */
#include "ir/inverse.h"
#include "passes/noise/linear.h"
#include "support/bits.h"

typedef struct segment_writer {
    const kj_linear *l;
    kj_ir part, out; /* the range, and what is made of it. They have the same nodes and numbers */
    kj_words operands;
    kj_contributions *contributions;
    uint32_t adjoint;
    bool failed;
} segment_writer;

static void start(segment_writer *w, uint32_t first, uint32_t end)
{
    w->failed = !kj_ir_extract(&w->l->ir, first, end - first, false, NULL, &w->part) ||
                !kj_ir_copy_data(&w->part, &w->out);
    w->out.elements = w->l->values;
}

static bool finish(segment_writer *w, kj_ir *ir)
{
    bool ok = !w->failed && kj_ir_canonical(&w->out, 0, w->out.ops.count, ir);
    kj_ir_release(&w->part);
    kj_ir_release(&w->out);
    kj_free(w->operands.items);
    return ok;
}

static void push(segment_writer *w, uint32_t bit, kj_role role)
{
    w->failed |= !KJ_PUSH(w->operands, kj_make_operand(bit, role));
}

static void append(segment_writer *w, kj_op_kind kind, uint32_t variant, uint32_t argument)
{
    w->failed = w->failed || !kj_ir_append(&w->out, kind, variant, w->operands.items,
                                           (uint32_t)w->operands.count, &argument);
    w->operands.count = 0;
}

/* `which` counts the step's sets of entries. `role` is that of the adjoint bit, or KJ_ROLE_TARGET for none.
 */
static void write_step(segment_writer *w, const kj_op *op, unsigned which, kj_role role)
{
    const kj_linear_step *step = &w->l->steps.items[*kj_arguments(&w->part, op)];
    const kj_operand *operands = kj_operands(&w->part, op);
    uint32_t own = step->targets + step->selects, first = step->entries + which * kj_step_values(step);
    w->failed |= !KJ_APPEND(w->operands, operands, own);
    if (role != KJ_ROLE_TARGET)
        push(w, w->adjoint, role);
    w->failed |= !KJ_APPEND(w->operands, operands + own, op->operand_count - own);
    uint32_t variant = step->kraus_count ? 0 : KJ_REAL, number = (uint32_t)w->out.numbers.count;
    if (step->targets <= KJ_MAX_MAP_TARGETS) {
        append(w, KJ_OP_MAP, variant, first);
        return;
    }
    for (uint32_t i = 0; i < kj_step_values(step); i++)
        w->failed |= !KJ_PUSH(w->out.numbers, first + i + 1.0);
    append(w, KJ_OP_MATRIX, variant, number);
}

bool kj_linear_forward(const kj_linear *l, uint32_t first, uint32_t end, kj_ir *ir)
{
    segment_writer w = {.l = l};
    start(&w, first, end);
    for (size_t i = 0; !w.failed && i < w.part.ops.count; i++) {
        const kj_op *op = &w.part.ops.items[i];
        if (op->kind == KJ_OP_MAP)
            write_step(&w, op, 0, KJ_ROLE_TARGET);
        else
            w.failed = !kj_ir_append_copy(&w.out, &w.part, op);
    }
    return finish(&w, ir);
}

static void expect(segment_writer *w, kj_role across, uint32_t site, double weight)
{
    push(w, w->adjoint, across);
    append(w, KJ_OP_EXPECT, 0, w->out.outputs++);
    w->failed |= !KJ_PUSH(*w->contributions, (kj_contribution){site, weight});
}

/* X^f Z^s is (-i)^|f & s| times a Pauli string P. The mean of P Xa is 2 Re <L|P|v>, and that of P Ya is
 * 2 Re i <L|P|v>. */
static void measure_rates(segment_writer *w, const kj_op *op, const kj_linear_step *step)
{
    const kj_linear *l = w->l;
    const kj_linear_factor *factor = &l->factors.items[step->factor];
    const kj_operand *operands = kj_operands(&w->part, op);
    uint32_t own = step->targets + step->selects;
    for (uint32_t i = 0; i < factor->term_count; i++) {
        kj_linear_term term = l->terms.items[factor->first_term + i];
        if (term.rate == KJ_NO_INDEX)
            continue;
        KJ_EACH_BIT (k, term.flips | term.signs) {
            bool flips = term.flips >> k & 1, signs = term.signs >> k & 1;
            push(w, kj_qubit_of(operands[k]), flips && signs ? KJ_ROLE_Y : flips ? KJ_ROLE_X : KJ_ROLE_Z);
        }
        KJ_EACH_BIT (k, term.controls)
            push(w, kj_qubit_of(operands[k]), term.ones >> k & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
        w->failed |= !KJ_APPEND(w->operands, operands + own, op->operand_count - own);
        unsigned turns = kj_count_bits(term.flips & term.signs) % 4;
        expect(w, turns % 2 ? KJ_ROLE_Y : KJ_ROLE_X,
               step->first_site + term.rate - l->sites.items[step->first_site].value,
               term.weight * (turns == 1 || turns == 2 ? -0.5 : 0.5));
    }
}

static void undo_step(segment_writer *w, const kj_op *op)
{
    const kj_linear_step *step = &w->l->steps.items[*kj_arguments(&w->part, op)];
    if (!step->site_count && step->targets <= KJ_MAX_MAP_TARGETS) {
        write_step(w, op, 1, KJ_ROLE_SELECT);
        return;
    }
    write_step(w, op, 1, KJ_ROLE_IF_ZERO);
    if (step->site_count)
        measure_rates(w, op, step);
    write_step(w, op, 2, KJ_ROLE_IF_ONE);
}

/* By bit: the first op that names it. Before that the vector is 0 where the bit is 1. */
static void find_first_uses(const kj_ir *ir, uint32_t *first_uses)
{
    for (uint32_t i = (uint32_t)ir->ops.count; i--;)
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            first_uses[kj_qubit_of(kj_operands(ir, &ir->ops.items[i])[k])] = i;
}

bool kj_linear_backward(const kj_linear *l, uint32_t first, uint32_t end, bool earliest, kj_ir *ir,
                        kj_contributions *contributions)
{
    segment_writer w = {.l = l, .contributions = contributions, .adjoint = l->ir.qubits};
    start(&w, first, end);
    w.out.qubits++;
    uint32_t *sites = kj_allocate(end - first + l->ir.qubits, sizeof *sites),
             *first_uses = sites + (end - first);
    w.failed |= !sites;
    if (sites && earliest)
        find_first_uses(&l->ir, first_uses);
    for (uint32_t i = 0; sites && i < l->sites.count; i++)
        if (l->sites.items[i].op - first < end - first)
            sites[l->sites.items[i].op - first] = i + 1;
    for (uint32_t i = end - first; !w.failed && i--;) {
        const kj_op *op = &w.part.ops.items[i];
        if (op->kind != KJ_OP_MAP && sites[i]) {
            w.failed = !KJ_APPEND(w.operands, kj_operands(&w.part, op), op->operand_count);
            expect(&w, KJ_ROLE_Y, sites[i] - 1, l->sites.items[sites[i] - 1].scale);
        }
        if (op->kind == KJ_OP_MAP)
            undo_step(&w, op);
        else
            w.failed |= !kj_ir_append_inverse(&w.out, &w.part, op);
        for (uint32_t k = 0; earliest && i && k < op->operand_count; k++) {
            uint32_t bit = kj_qubit_of(kj_operands(&w.part, op)[k]);
            if (first_uses[bit] == first + i) {
                push(&w, bit, KJ_ROLE_TARGET);
                append(&w, KJ_OP_DROP, 0, 0);
            }
        }
    }
    kj_free(sites);
    return finish(&w, ir);
}
