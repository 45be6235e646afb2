/* The evaluator that reduces a circuit for each readout when it is first asked for. */
#include "runtime/reduced.h"

#include <math.h>
#include <string.h>

#include "runtime/system/memory_limits.h"
#include "support/bits.h"

enum { KEPT_MARGINALS = 16, LISTED_QUBITS = 24, LISTED_PARTS = 8 };

/* The answer for one readout. */
typedef struct reduction {
    kj_parts *parts; /* NULL for the whole circuit */
    kj_table string; /* of a marginal's qubits */
    kj_lists bits;   /* of a sample, for each qubit */
} reduction;

typedef _Atomic(reduction *) reduction_slot;

typedef struct reduced {
    kj_evaluator evaluator;
    kj_evaluator *whole;
    const kj_context *context;
    const kj_ir *ir;
    const kj_terms *terms;
    reduction_slot strings, state, samples, marginals[KEPT_MARGINALS];
} reduced;

static void free_reduction(reduction *made)
{
    if (!made)
        return;
    kj_parts_free(made->parts);
    kj_table_release(&made->string);
    kj_lists_release(&made->bits);
    kj_free(made);
}

static bool set_string(reduction *made, const uint32_t *qubits, size_t count)
{
    kj_operand *operands = kj_allocate(count, sizeof *operands);
    for (size_t i = 0; operands && i < count; i++)
        operands[i] = kj_make_operand(qubits[i], KJ_ROLE_IF_ONE);
    bool ok = operands && kj_table_add(&made->string, operands, count * sizeof *operands) != KJ_NOT_FOUND;
    kj_free(operands);
    return ok;
}

static bool has_string(const reduction *made, const uint32_t *qubits, size_t count)
{
    size_t bytes;
    const kj_operand *operands = kj_table_key(&made->string, 0, &bytes);
    bool same = bytes == count * sizeof *operands;
    for (size_t i = 0; same && i < count; i++)
        same = kj_qubit_of(operands[i]) == qubits[i];
    return same;
}

static bool trace_bits(const kj_ir *ir, reduction *made)
{
    uint32_t bits = kj_sample_bits(ir), count = 0;
    uint32_t *sources = kj_allocate(KJ_MAX(bits, ir->qubits), sizeof *sources);
    if (!sources)
        return false;
    kj_trace_bits(ir, sources);
    for (uint32_t bit = 0; bit < bits; bit++)
        sources[bit] = KJ_MIN(sources[bit], ir->qubits);
    bool ok = kj_lists_group(&made->bits, sources, bits, (size_t)ir->qubits + 1);
    for (uint32_t qubit = 0; ok && qubit < ir->qubits; qubit++) {
        size_t copies;
        if (kj_list_at(&made->bits, qubit, &copies))
            sources[count++] = qubit;
    }
    ok = ok && set_string(made, sources, count);
    kj_free(sources);
    return ok;
}

/* `qubits` is a marginal's, or NULL. */
static kj_status reduce(const reduced *r, kj_goal goal, const uint32_t *qubits, uint32_t count,
                        reduction **made, kj_error **error)
{
    uint64_t started = kj_now();
    reduction *result = kj_allocate(1, sizeof *result);
    bool ok = result && (!qubits || set_string(result, qubits, count)) &&
              (goal != KJ_GOAL_SAMPLES || trace_bits(r->ir, result));
    kj_status status = ok ? kj_parts_create(r->context, r->ir,
                                            result->string.ends.count ? &result->string : &r->terms->strings,
                                            goal, &result->parts, error)
                          : kj_out_of_memory(error);
    r->context->usage->compile += kj_now() - started;
    *made = status == KJ_OK ? result : NULL;
    if (status != KJ_OK)
        free_reduction(result);
    return status;
}

static kj_status find(reduced *r, kj_goal goal, const reduction **found, kj_error **error)
{
    reduction_slot *slot = goal == KJ_GOAL_STRINGS ? &r->strings
                           : goal == KJ_GOAL_STATE ? &r->state
                                                   : &r->samples;
    reduction *made = NULL, *present = *slot;
    if (!present)
        KJ_TRY(reduce(r, goal, NULL, 0, &made, error));
    if (!present && atomic_compare_exchange_strong(slot, &present, made))
        present = made;
    else
        free_reduction(made);
    *found = present;
    return KJ_OK;
}

/* Leaves `parts` NULL for the whole circuit, as a given state always needs. */
static kj_status find_runnable(reduced *r, const kj_run *run, kj_goal goal, const kj_parts **parts,
                               kj_error **error)
{
    const reduction *found;
    *parts = NULL;
    if (run->batch.initial)
        return KJ_OK;
    KJ_TRY(find(r, goal, &found, error));
    *parts = found->parts;
    return *parts ? kj_parts_check(r->context, *parts, 1, error) : KJ_OK;
}

/* The result is as large as the work, and the scheduler grows the state late anyway. */
static kj_status read_state(kj_evaluator *self, const kj_run *run, void *states, kj_error **error)
{
    kj_evaluator *whole = ((reduced *)self)->whole;
    return whole->state(whole, run, states, error);
}

static kj_status read_amplitudes(kj_evaluator *self, const kj_run *run, const uint64_t *indices,
                                 uint64_t count, double *amplitudes, kj_error **error)
{
    reduced *r = (reduced *)self;
    const kj_parts *parts;
    KJ_TRY(find_runnable(r, run, KJ_GOAL_STATE, &parts, error));
    return parts ? kj_read_amplitudes(parts, run, indices, count, amplitudes, error)
                 : r->whole->amplitudes(r->whole, run, indices, count, amplitudes, error);
}

static kj_status read_strings(kj_evaluator *self, const kj_run *run, double *values, kj_error **error)
{
    reduced *r = (reduced *)self;
    const kj_parts *parts;
    KJ_TRY(find_runnable(r, run, KJ_GOAL_STRINGS, &parts, error));
    return parts ? kj_read_strings(parts, run, values, error)
                 : r->whole->strings(r->whole, run, values, error);
}

static kj_status read_samples(kj_evaluator *self, const kj_run *run, uint64_t shots, kj_sink *sink,
                              kj_error **error)
{
    reduced *r = (reduced *)self;
    const kj_parts *parts;
    KJ_TRY(find_runnable(r, run, KJ_GOAL_SAMPLES, &parts, error));
    if (!parts)
        return r->whole->sample(r->whole, run, shots, sink, error);
    const reduction *found = r->samples;
    return kj_read_samples(parts, run, &found->bits, kj_sample_bits(r->ir), shots, sink, error);
}

/* The first few marginals are kept. Any other is the caller's, and is left in `own` as well. */
static kj_status find_marginal(reduced *r, const uint32_t *qubits, uint32_t count, const reduction **found,
                               reduction **own, kj_error **error)
{
    *own = NULL;
    for (size_t i = 0; i < KEPT_MARGINALS && r->marginals[i]; i++) {
        *found = r->marginals[i];
        if (has_string(*found, qubits, count))
            return KJ_OK;
    }
    KJ_TRY(reduce(r, KJ_GOAL_MARGINAL, qubits, count, own, error));
    *found = *own;
    for (size_t i = 0; *own && i < KEPT_MARGINALS; i++) {
        reduction *empty = NULL;
        *own = atomic_compare_exchange_strong(&r->marginals[i], &empty, *own) ? NULL : *own;
    }
    return KJ_OK;
}

static kj_status read_probabilities(kj_evaluator *self, const kj_run *run, const uint32_t *qubits,
                                    uint32_t count, double *probabilities, kj_error **error)
{
    static const uint32_t none[1];
    reduced *r = (reduced *)self;
    const reduction *found = NULL;
    reduction *own = NULL;
    if (!run->batch.initial)
        KJ_TRY(find_marginal(r, count ? qubits : none, count, &found, &own, error));
    const kj_parts *parts = found ? found->parts : NULL;
    kj_status status = parts ? kj_parts_check(r->context, parts, 1, error)
                             : r->whole->probabilities(r->whole, run, qubits, count, probabilities, error);
    if (parts && status == KJ_OK)
        status = kj_read_marginal(parts, run, qubits, count, probabilities, error);
    free_reduction(own);
    return status;
}

static kj_status find_likeliest(reduced *r, const kj_parts **parts, kj_error **error)
{
    const reduction *found;
    KJ_TRY(find(r, kj_string_count(r->terms) ? KJ_GOAL_STRINGS : KJ_GOAL_SAMPLES, &found, error));
    *parts = found->parts;
    return KJ_OK;
}

static kj_status prepare(kj_evaluator *self, kj_error **error)
{
    reduced *r = (reduced *)self;
    const kj_parts *parts;
    KJ_TRY(find_likeliest(r, &parts, error));
    if (!parts)
        return r->whole->prepare(r->whole, error);
    if (kj_parts_check(r->context, parts, 1, NULL) != KJ_OK)
        return KJ_OK;
    for (size_t i = 0; i < parts->shapes.count; i++)
        KJ_TRY(parts->shapes.items[i].evaluator->prepare(parts->shapes.items[i].evaluator, error));
    return KJ_OK;
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void describe_shape(const kj_parts *parts, size_t number, kj_text *text)
{
    const kj_ir *ir = &parts->shapes.items[number].ir;
    const kj_factoring *factoring = &parts->factoring;
    size_t count;
    const uint32_t *members = kj_list_at(&parts->members, number, &count);
    kj_text_format(text, "\nshape %zu: %u qubit%s, %zu operation%s, %zu piece%s\n", number, ir->qubits,
                   plural(ir->qubits), ir->ops.count, plural(ir->ops.count), count, plural(count));
    for (size_t i = 0; i < KJ_MIN(count, LISTED_PARTS); i++) {
        const uint32_t *qubits =
            kj_region_qubits(&factoring->regions, &factoring->regions.list.items[members[i]]);
        kj_text_format(text, "  %s on", factoring->cones.items[members[i]] ? "light cone" : "piece");
        for (uint32_t j = 0; j < KJ_MIN(ir->qubits, LISTED_QUBITS); j++)
            kj_text_format(text, " q%u", qubits[j]);
        kj_text_format(text, "%s\n", ir->qubits > LISTED_QUBITS ? " ..." : "");
    }
    if (count > LISTED_PARTS)
        kj_text_format(text, "  and %zu more\n", count - LISTED_PARTS);
}

static kj_status emit(kj_evaluator *self, const char *kind, kj_text *text, kj_error **error)
{
    reduced *r = (reduced *)self;
    const kj_parts *parts;
    KJ_TRY(find_likeliest(r, &parts, error));
    if (!parts)
        return r->whole->emit(r->whole, kind, text, error);
    bool is_plan = strcmp(kind, "plan") == 0;
    size_t count = parts->factoring.regions.list.count;
    if (is_plan)
        kj_text_format(text, "%u qubit%s in %zu piece%s of %zu shape%s; the widest has %u\n", r->ir->qubits,
                       plural(r->ir->qubits), count, plural(count), parts->shapes.count,
                       plural(parts->shapes.count), parts->widest);
    for (size_t i = 0; i < parts->shapes.count; i++) {
        const kj_shape *shape = &parts->shapes.items[i];
        if (is_plan)
            describe_shape(parts, i, text);
        if (!is_plan || (shape->ir.qubits <= KJ_MAX_STATE_QUBITS && r->context->backend->emit))
            KJ_TRY(shape->evaluator->emit(shape->evaluator, kind, text, error));
    }
    return KJ_OK;
}

static kj_status add_cost(kj_evaluator *self, kj_cost *cost, kj_error **error)
{
    reduced *r = (reduced *)self;
    const kj_parts *parts;
    KJ_TRY(find_likeliest(r, &parts, error));
    if (!parts)
        return r->whole->cost(r->whole, cost, error);
    for (size_t i = 0, count; i < parts->shapes.count; i++) {
        kj_cost one = {0};
        KJ_TRY(parts->shapes.items[i].evaluator->cost(parts->shapes.items[i].evaluator, &one, error));
        kj_list_at(&parts->members, i, &count);
        cost->passes += (double)count * one.passes;
        cost->arithmetic += (double)count * one.arithmetic;
        cost->traffic_bytes += (double)count * one.traffic_bytes;
        cost->exchange_bytes += (double)count * one.exchange_bytes;
        cost->kernels += one.kernels;
        cost->rank_bytes = fmax(cost->rank_bytes, one.rank_bytes);
        cost->state_bytes = fmax(cost->state_bytes, one.state_bytes);
    }
    return KJ_OK;
}

static void release(kj_evaluator *self)
{
    reduced *r = (reduced *)self;
    free_reduction(r->strings);
    free_reduction(r->state);
    free_reduction(r->samples);
    for (size_t i = 0; i < KEPT_MARGINALS; i++)
        free_reduction(r->marginals[i]);
    r->whole->release(r->whole);
    kj_free(r);
}

kj_status kj_reduced_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            kj_evaluator **evaluator, kj_error **error)
{
    static const kj_evaluator methods = {read_state,   read_amplitudes, read_probabilities,
                                         read_strings, read_samples,    prepare,
                                         emit,         add_cost,        release};
    KJ_TRY(kj_direct_create(context, ir, terms, evaluator, error));
    kj_evaluator *whole = *evaluator;
    if (!whole || !kj_is_worth_reducing(context, ir, KJ_GOAL_STRINGS))
        return KJ_OK;
    reduced *r = kj_allocate(1, sizeof *r);
    if (!r) {
        *evaluator = NULL;
        whole->release(whole);
        return kj_out_of_memory(error);
    }
    *r = (reduced){.evaluator = methods, .whole = whole, .context = context, .ir = ir, .terms = terms};
    *evaluator = &r->evaluator;
    return KJ_OK;
}
