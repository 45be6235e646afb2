/* The evaluator for a dynamic circuit that has idle qubits, or that resets qubits before their first use.
 * From all zeros it runs a copy without either, which is often no longer dynamic. */
#include <string.h>

#include "runtime/arrays.h"
#include "runtime/reduced.h"
#include "support/bits.h"

#define IDLE UINT32_MAX
/* In place of a string of the copy, for one whose value the idle qubits settle. */
#define ALWAYS_ZERO (UINT32_MAX - 1)
#define ALWAYS_ONE (UINT32_MAX - 2)

typedef struct trimmed {
    kj_evaluator evaluator;
    kj_evaluator *whole, *inner;
    kj_ir ir;
    kj_terms terms;
    uint32_t qubits, string_count; /* of the circuit itself */
    uint32_t *labels, *strings;    /* for each of those, the copy's */
} trimmed;

bool kj_trim_resets(const kj_ir *ir, kj_ir *view)
{
    *view = *ir;
    view->ops.items = kj_allocate(ir->ops.count, sizeof *ir->ops.items);
    view->words.items = kj_duplicate(ir->words.items, ir->words.count * sizeof *ir->words.items);
    view->ops.count = 0;
    bool *used = kj_allocate(ir->qubits, sizeof *used), branched = false;
    bool ok = used && view->ops.items && view->words.items;
    for (size_t i = 0; ok && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        branched |= op->kind == KJ_OP_CONTROL;
        if (op->kind == KJ_OP_RESET && !branched && !used[kj_qubit_of(*kj_operands(ir, op))])
            continue;
        for (uint32_t j = 0; j < op->operand_count; j++)
            used[kj_qubit_of(kj_operands(ir, op)[j])] = true;
        view->ops.items[view->ops.count++] = *op;
    }
    kj_free(used);
    return ok;
}

void kj_view_release(kj_ir *view)
{
    kj_free(view->ops.items);
    kj_free(view->words.items);
}

static void relabel_qubits(trimmed *t, bool drops_idle)
{
    kj_ir *ir = &t->ir;
    for (size_t i = 0; i < ir->ops.count; i++)
        for (uint32_t j = 0; j < ir->ops.items[i].operand_count; j++)
            t->labels[kj_qubit_of(kj_operands(ir, &ir->ops.items[i])[j])] = 1;
    ir->qubits = 0;
    for (uint32_t qubit = 0; qubit < t->qubits; qubit++)
        t->labels[qubit] = t->labels[qubit] || !drops_idle ? ir->qubits++ : IDLE;
    for (size_t i = 0; i < ir->ops.count; i++) {
        kj_operand *operands = kj_operands(ir, &ir->ops.items[i]);
        for (uint32_t j = 0; j < ir->ops.items[i].operand_count; j++)
            operands[j] = kj_make_operand(t->labels[kj_qubit_of(operands[j])], kj_role_of(operands[j]));
    }
}

static bool relabel_strings(trimmed *t, const kj_terms *terms)
{
    kj_operand *kept = kj_allocate(t->ir.qubits, sizeof *kept);
    bool ok = kept;
    for (uint32_t string = 0, count; ok && string < t->string_count; string++) {
        const kj_operand *operands = kj_terms_string(terms, string, &count);
        size_t length = 0;
        bool vanishes = false;
        for (uint32_t i = 0; i < count; i++) {
            uint32_t label = t->labels[kj_qubit_of(operands[i])];
            kj_role role = kj_role_of(operands[i]);
            if (label != IDLE)
                kept[length++] = kj_make_operand(label, role);
            vanishes |= label == IDLE && role != KJ_ROLE_Z && role != KJ_ROLE_IF_ZERO;
        }
        t->strings[string] = vanishes  ? ALWAYS_ZERO
                             : !length ? ALWAYS_ONE
                                       : kj_table_add(&t->terms.strings, kept, length * sizeof *kept);
        ok = t->strings[string] != KJ_NOT_FOUND;
    }
    kj_free(kept);
    return ok;
}

static kj_evaluator *choose(const trimmed *t, const kj_run *run)
{
    return run->batch.initial ? t->whole : t->inner;
}

static bool is_relabelled(const trimmed *t, const kj_run *run)
{
    return !run->batch.initial && t->ir.qubits < t->qubits;
}

static kj_status read_state(kj_evaluator *self, const kj_run *run, void *states, kj_error **error)
{
    const trimmed *t = (trimmed *)self;
    kj_evaluator *chosen = is_relabelled(t, run) ? t->whole : choose(t, run);
    return chosen->state(chosen, run, states, error);
}

static kj_status read_amplitudes(kj_evaluator *self, const kj_run *run, const uint64_t *indices,
                                 uint64_t count, double *amplitudes, kj_error **error)
{
    const trimmed *t = (trimmed *)self;
    if (!is_relabelled(t, run))
        return choose(t, run)->amplitudes(choose(t, run), run, indices, count, amplitudes, error);
    uint64_t used = 0, *packed = kj_allocate(count, sizeof *packed);
    if (!packed)
        return kj_out_of_memory(error);
    for (uint32_t qubit = 0; qubit < KJ_MIN(t->qubits, 64); qubit++)
        used |= t->labels[qubit] == IDLE ? 0 : kj_bit(qubit);
    for (uint64_t i = 0; i < count; i++)
        packed[i] = kj_extract_bits(indices[i], used);
    kj_status status = t->inner->amplitudes(t->inner, run, packed, count, amplitudes, error);
    for (uint64_t i = 0; status == KJ_OK && i < run->batch.rows * count; i++)
        if (indices[i % count] & ~used)
            amplitudes[2 * i] = amplitudes[2 * i + 1] = 0;
    kj_free(packed);
    return status;
}

/* The copy's results are spread out in place, from the last. */
static kj_status read_probabilities(kj_evaluator *self, const kj_run *run, const uint32_t *qubits,
                                    uint32_t count, double *probabilities, kj_error **error)
{
    const trimmed *t = (trimmed *)self;
    if (!is_relabelled(t, run))
        return choose(t, run)->probabilities(choose(t, run), run, qubits, count, probabilities, error);
    uint32_t labels[64] = {0}, kept = 0;
    uint64_t used = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (t->labels[qubits[i]] != IDLE) {
            labels[kept++] = t->labels[qubits[i]];
            used |= kj_bit(i);
        }
    }
    KJ_TRY(t->inner->probabilities(t->inner, run, labels, kept, probabilities, error));
    for (uint64_t i = run->batch.rows << count; kept < count && i--;)
        probabilities[i] = i & kj_low_bits(count) & ~used
                               ? 0
                               : probabilities[(i >> count << kept) + kj_extract_bits(i, used)];
    return KJ_OK;
}

static kj_status read_strings(kj_evaluator *self, const kj_run *run, double *values, kj_error **error)
{
    const trimmed *t = (trimmed *)self;
    if (!is_relabelled(t, run))
        return choose(t, run)->strings(choose(t, run), run, values, error);
    size_t count = kj_string_count(&t->terms);
    double *inner, *memory;
    KJ_TRY(kj_reserve_arrays((double **[]){&inner}, (size_t[]){run->batch.rows * count}, 1, &memory, error));
    kj_status status = count ? t->inner->strings(t->inner, run, inner, error) : KJ_OK;
    for (uint64_t i = 0; status == KJ_OK && i < run->batch.rows * t->string_count; i++) {
        uint32_t string = t->strings[i % t->string_count];
        values[i] = string < ALWAYS_ONE ? inner[i / t->string_count * count + string] : string == ALWAYS_ONE;
    }
    kj_buffer_release(memory);
    return status;
}

static kj_status read_samples(kj_evaluator *self, const kj_run *run, uint64_t shots, kj_sink *sink,
                              kj_error **error)
{
    kj_evaluator *chosen = choose((trimmed *)self, run);
    return chosen->sample(chosen, run, shots, sink, error);
}

static kj_status prepare(kj_evaluator *self, kj_error **error)
{
    return ((trimmed *)self)->inner->prepare(((trimmed *)self)->inner, error);
}

static kj_status emit(kj_evaluator *self, const char *kind, kj_text *text, kj_error **error)
{
    const trimmed *t = (trimmed *)self;
    if (strcmp(kind, "plan") == 0 && t->ir.qubits < t->qubits)
        kj_text_format(text, "%u of %u qubits are idle, and the rest are renumbered in order\n",
                       t->qubits - t->ir.qubits, t->qubits);
    return t->inner->emit(t->inner, kind, text, error);
}

static kj_status add_cost(kj_evaluator *self, kj_cost *cost, kj_error **error)
{
    return ((trimmed *)self)->inner->cost(((trimmed *)self)->inner, cost, error);
}

static void release(kj_evaluator *self)
{
    trimmed *t = (trimmed *)self;
    if (t->whole)
        t->whole->release(t->whole);
    if (t->inner)
        t->inner->release(t->inner);
    kj_view_release(&t->ir);
    kj_terms_release(&t->terms);
    kj_free(t->labels);
    kj_free(t->strings);
    kj_free(t);
}

/* Leaves `inner` NULL if the copy would gain nothing. */
static kj_status fill(trimmed *t, const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                      kj_error **error)
{
    t->labels = kj_allocate(t->qubits, sizeof *t->labels);
    t->strings = kj_allocate(t->string_count, sizeof *t->strings);
    if (!t->labels || !t->strings || !kj_trim_resets(ir, &t->ir))
        return kj_out_of_memory(error);
    if (t->ir.ops.count < ir->ops.count)
        KJ_TRY(kj_reduced_create(context, &t->ir, terms, &t->inner, error));
    if (t->inner)
        return KJ_OK;
    /* Samples of the qubits themselves would change their meaning. */
    relabel_qubits(t, kj_is_enabled(&context->options.settings, KJ_SWITCH_IDLE) && kj_samples_bits(ir));
    if (t->ir.qubits == t->qubits)
        return KJ_OK;
    if (!relabel_strings(t, terms))
        return kj_out_of_memory(error);
    return kj_dynamic_create(context, &t->ir, &t->terms, &t->inner, error);
}

kj_status kj_trimmed_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            kj_evaluator **evaluator, kj_error **error)
{
    static const kj_evaluator methods = {read_state,   read_amplitudes, read_probabilities,
                                         read_strings, read_samples,    prepare,
                                         emit,         add_cost,        release};
    KJ_TRY(kj_dynamic_create(context, ir, terms, evaluator, error));
    if (!kj_is_worth_reducing(context, ir, KJ_GOAL_SAMPLES))
        return KJ_OK;
    trimmed *t = kj_allocate(1, sizeof *t);
    if (!t)
        return kj_out_of_memory(error);
    *t = (trimmed){.evaluator = methods, .qubits = ir->qubits, .string_count = kj_string_count(terms)};
    kj_status status = fill(t, context, ir, terms, error);
    if (t->inner) {
        t->whole = *evaluator;
        *evaluator = &t->evaluator;
    } else {
        release(&t->evaluator);
    }
    return status;
}
