/* When a circuit, or one piece of it, goes to the engine `clifford`, and what is put above that.
 *
 * Samples are one leaf. An exact result is first made one of plain Pauli strings, on a static circuit.
 * Without noise that circuit is then rewritten as its active part, which is an ordinary circuit on a few
 * qubits:
 *
 *     walsh                 probabilities, from products of Zs
 *       pauli_sum           projectors, from those too; and strings, from the active part's
 *         chain_rule, run   as for any static circuit
 */
#include <math.h>

#include "ir/channels.h"
#include "ir/classical.h"
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/clifford/conjugate.h"
#include "passes/clifford/rotations.h"
#include "passes/reduce/defer.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/pauli_sum.h"

/* Below the first width, any other engine is quick. With more rotations than the second, a whole circuit is
 * split before it is tried. */
enum { FEW_QUBITS = 6, FEW_ROTATIONS = 64, MAX_PROJECTED_QUBITS = 20, MAX_WEIGHTS = 1 << 22 };
/* A rotation of the active part is wide, and the other engines find shortcuts that their estimates lack. */
enum { MARGIN = 4 };
/* An attempt takes about a thirtieth of the time of a run on this many qubits. */
enum { PATIENT_QUBITS = 27 };

typedef struct attempt {
    kj_builder *b;
    uint32_t limit, pieces;
    double budget;
    bool declined; /* a failure is then no fault, unless the engine was named */
    kj_ir ir;
    kj_lists strings;
    KJ_ARRAY(kj_weight) weights; /* of the query's values, by `strings` */
} attempt;

static kj_status decline(attempt *a, kj_status status)
{
    a->declined = status != KJ_OK;
    return status;
}

static kj_status refuse(attempt *a, const char *what, kj_error **error)
{
    return decline(a, kj_fail(error, KJ_INVALID, "the engine 'clifford' %s", what));
}

static kj_status check_budget(attempt *a, double work, kj_error **error)
{
    return MARGIN * work <= a->budget ? KJ_OK : refuse(a, "would be no cheaper", error);
}

static kj_status add_sampler(attempt *a, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_estimate estimate;
    kj_query asked = *query;
    void *code;
    asked.log_shots = a->b->log_shots;
    KJ_TRY(decline(a, kj_estimate_clifford(ir, &asked, a->limit, &estimate, &code, error)));
    kj_status status = check_budget(a, estimate.work / MARGIN, error);
    if (status == KJ_OK)
        return kj_add_compiled_leaf(a->b, ir, query, a->pieces, &kj_clifford_engine, estimate, code, error);
    kj_clifford_engine.release(code);
    return status;
}

/* Strings */

/* Adds coefficient times a string to a value. `distinct` numbers the strings. */
static bool add_weight(attempt *a, kj_table *distinct, uint32_t value, double coefficient,
                       const kj_operand *string, size_t count)
{
    uint32_t number = count ? kj_table_add(distinct, string, count * sizeof *string) : KJ_IDENTITY;
    bool is_known = !count || number < kj_list_count(&a->strings);
    return (is_known || (number != KJ_NOT_FOUND && kj_lists_add(&a->strings, string, count))) &&
           KJ_PUSH(a->weights, (kj_weight){value, number, coefficient});
}

/* A projector is (1 +- Z) / 2. The factors are in order, and stay so. */
static bool add_product(attempt *a, kj_table *distinct, uint32_t value, const kj_operand *factors,
                        size_t count, uint32_t projectors, kj_operand *string)
{
    bool ok = true;
    for (uint64_t subset = 0; ok && subset < kj_bit(projectors); subset++) {
        double coefficient = ldexp(1, -(int)projectors);
        size_t length = 0;
        for (size_t i = 0, place = 0; i < count; i++) {
            if (kj_is_control(factors[i]) && !(subset >> place++ & 1))
                continue;
            string[length++] = kj_make_operand(kj_qubit_of(factors[i]), kj_axis_of(factors[i]));
            coefficient *= kj_role_of(factors[i]) == KJ_ROLE_IF_ONE ? -1 : 1;
        }
        ok = add_weight(a, distinct, value, coefficient, string, length);
    }
    return ok;
}

static kj_status list_paulis(attempt *a, const kj_lists *strings, kj_error **error)
{
    kj_table distinct = {0};
    kj_operand *string = kj_allocate(a->ir.qubits, sizeof *string);
    kj_status status = string ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t i = 0; status == KJ_OK && i < kj_list_count(strings); i++) {
        size_t count;
        const kj_operand *factors = kj_list_at(strings, i, &count);
        uint32_t projectors = 0;
        for (size_t k = 0; k < count; k++)
            projectors += kj_is_control(factors[k]);
        if (projectors > MAX_PROJECTED_QUBITS ||
            (projectors && a->weights.count + kj_bit(projectors) > MAX_WEIGHTS))
            status = refuse(a, "cannot take a projector on so many qubits", error);
        else if (!add_product(a, &distinct, i, factors, count, projectors, string))
            status = kj_out_of_memory(error);
    }
    kj_table_release(&distinct);
    kj_free(string);
    return status;
}

/* Makes the weights and the strings those of the active part. */
static bool substitute(attempt *a, const kj_reduced_string *reduced)
{
    kj_table distinct = {0};
    size_t count = a->weights.count;
    bool ok = true;
    a->weights.count = a->strings.items.count = a->strings.ends.count = 0;
    for (size_t i = 0; ok && i < count; i++) {
        kj_weight weight = a->weights.items[i];
        kj_reduced_string own =
            weight.string == KJ_IDENTITY ? (kj_reduced_string){.factor = 1} : reduced[weight.string];
        kj_operand string[KJ_MAX_ACTIVE];
        ok = own.factor == 0 || add_weight(a, &distinct, weight.observable, weight.coefficient * own.factor,
                                           string, kj_spell_pauli(own.part, string));
    }
    kj_table_release(&distinct);
    return ok;
}

/* The circuit */

/* A readout error that nothing reads changes no mean. */
static void drop_unread_misreads(kj_ir *ir)
{
    size_t kept = 0;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (kj_is_classical(&ir->ops.items[i]))
            return;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind != KJ_OP_MISREAD)
            ir->ops.items[kept++] = ir->ops.items[i];
    ir->ops.count = kept;
}

static kj_status make_static(attempt *a, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (!kj_ir_clone(ir, &a->ir) || !kj_drop_terminals(&a->ir))
        return kj_out_of_memory(error);
    drop_unread_misreads(&a->ir);
    for (size_t i = 0; i < a->ir.ops.count; i++)
        if (a->ir.ops.items[i].kind == KJ_OP_MISREAD)
            return refuse(a, "is not exact where a readout error is fed forward; ask for samples", error);
    if (kj_check_straight(&a->ir, "", NULL) == KJ_OK)
        return KJ_OK;
    kj_deferral deferral = {0};
    bool possible = false;
    kj_status status =
        query->readout == KJ_READ_METRIC_PRODUCT || kj_defer(&a->ir, query, &deferral, &possible)
            ? KJ_OK
            : kj_out_of_memory(error);
    if (status == KJ_OK && (!possible || deferral.kept.count))
        status = refuse(a, "is exact only if the measurements can be deferred, with no postselection", error);
    kj_ir given = a->ir;
    a->ir = deferral.ir;
    deferral.ir = given;
    kj_deferral_release(&deferral);
    return status == KJ_OK && !kj_drop_terminals(&a->ir) ? kj_out_of_memory(error) : status;
}

static kj_status reduce(attempt *a, kj_readout readout, kj_error **error)
{
    kj_reduced_string *reduced = kj_allocate(kj_list_count(&a->strings), sizeof *reduced);
    if (!reduced)
        return kj_out_of_memory(error);
    bool whole = readout == KJ_READ_SUM_VARIANCE || readout == KJ_READ_METRIC_PRODUCT;
    kj_status status = decline(a, kj_reduce_to_active(&a->ir, &a->strings, whole, a->limit, reduced, error));
    if (status == KJ_OK && !substitute(a, reduced))
        status = kj_out_of_memory(error);
    kj_free(reduced);
    return status == KJ_OK
               ? check_budget(
                     a, kj_region_cost(a->ir.qubits, (double)a->ir.ops.count + kj_list_count(&a->strings)),
                     error)
               : status;
}

static kj_status check_paths(attempt *a, const kj_query *query, kj_error **error)
{
    if (query->readout == KJ_READ_SUM_VARIANCE || query->readout == KJ_READ_METRIC_PRODUCT)
        return refuse(a, "takes no variance or metric under noise", error);
    kj_query means = {.readout = KJ_READ_EXPECTATIONS, .strings = &a->strings};
    kj_estimate estimate;
    void *none;
    KJ_TRY(decline(a, kj_estimate_clifford(&a->ir, &means, a->limit, &estimate, &none, error)));
    return check_budget(a, estimate.work, error);
}

static kj_status add_means(attempt *a, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_builder *b = a->b;
    KJ_TRY(make_static(a, ir, query, error));
    KJ_TRY(list_paulis(a, query->strings, error));
    KJ_TRY(decline(a, kj_write_rotations(&a->ir, &a->strings, false, error)));
    bool is_noisy = kj_has_noise(&a->ir);
    KJ_TRY(is_noisy ? check_paths(a, query, error) : reduce(a, query->readout, error));

    kj_query inner = *query;
    inner.strings = &a->strings;
    inner.observables = kj_list_count(&a->strings);
    inner.resumes = false;
    const kj_engine *chosen = b->engine;
    b->engine = is_noisy ? &kj_clifford_engine : &kj_statevector_engine;
    b->is_conjugated = true;
    kj_status status = kj_add_static(b, &a->ir, &inner, error);
    b->is_conjugated = false;
    b->engine = chosen;
    if (status != KJ_OK || !kj_readouts[query->readout].of_observables)
        return status;
    /* With no weights, the rule would take the observables'. */
    b->out_of_memory |=
        !a->weights.count && query->observables && !KJ_PUSH(a->weights, (kj_weight){0, KJ_IDENTITY, 0});
    kj_span weights = KJ_STORE_ARRAY(b, a->weights);
    return query->observables
               ? kj_add_node(b, KJ_RULE_PAULI_SUM, ir, query, KJ_STORE_STRUCT(b, weights), NULL, error)
               : KJ_OK;
}

static kj_status add_probabilities(attempt *a, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (query->qubit_count > MAX_PROJECTED_QUBITS)
        return refuse(a, "gives the probabilities of at most 20 qubits", error);
    kj_lists strings = {0};
    bool ok = true;
    for (uint64_t subset = 1; ok && subset < kj_bit(query->qubit_count); subset++) {
        KJ_EACH_BIT (i, subset)
            ok = ok && KJ_PUSH(strings.items, kj_make_operand(query->qubits[i], KJ_ROLE_Z));
        if (ok)
            kj_sort_operands(strings.items.items + strings.items.count - kj_count_bits(subset),
                             kj_count_bits(subset));
        ok = ok && kj_lists_close(&strings);
    }
    kj_query means = {
        .readout = KJ_READ_EXPECTATIONS, .strings = &strings, .observables = kj_list_count(&strings)};
    kj_status status = ok ? add_means(a, ir, &means, error) : kj_out_of_memory(error);
    kj_lists_release(&strings);
    return status == KJ_OK ? kj_add_node(a->b, KJ_RULE_WALSH, ir, query, 0, NULL, error) : status;
}

static kj_status add_answer(attempt *a, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_query means = *query;
    means.readout = KJ_READ_EXPECTATIONS;
    if (query->given || query->sweeps || a->b->wants_acceptance)
        return refuse(a, "starts from all zeros, and has no input that is a state or a matrix", error);
    switch (query->readout) {
    case KJ_READ_STATE:
    case KJ_READ_AMPLITUDES:
    case KJ_READ_DENSITY: return refuse(a, "keeps no whole state to read", error);
    case KJ_READ_SAMPLES: return add_sampler(a, ir, query, error);
    case KJ_READ_PROBABILITIES: return add_probabilities(a, ir, query, error);
    case KJ_READ_ESTIMATES:
        KJ_TRY(add_means(a, ir, &means, error));
        return kj_add_shot_noise(a->b, ir, query, error);
    default: return add_means(a, ir, query, error);
    }
}

/* The choice */

/* The most branches that a walk can have. If memory runs out, terminal measurements count too. */
static double count_outcomes(const kj_ir *ir)
{
    bool *terminal = kj_allocate(ir->ops.count, sizeof *terminal);
    bool marked = terminal && kj_mark_terminals(ir, terminal);
    double outcomes = 1;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (kj_collapses(&ir->ops.items[i]) && !(marked && terminal[i]))
            outcomes = fmin(2 * outcomes, 0x1p100);
    kj_free(terminal);
    return outcomes;
}

/* About what the other engines would take, if the circuit were not split. */
static double usual_cost(const kj_builder *b, const kj_ir *ir, const kj_query *query)
{
    double ops = (double)ir->ops.count + query->observables, pure = kj_region_cost(ir->qubits, ops);
    double outcomes = kj_check_straight(ir, "", NULL) == KJ_OK ? 1 : count_outcomes(ir);
    bool is_noisy = b->context->is_noisy && kj_has_noise(ir);
    double exact = outcomes * (is_noisy ? kj_region_cost(2 * ir->qubits, ops) : pure),
           shots = ldexp(1, b->log_shots);
    return kj_has_shots(query) ? fmin(exact, shots * pure) + shots * ir->qubits : exact;
}

static bool is_promising(const kj_builder *b, const kj_ir *ir, const kj_query *query, bool is_whole)
{
    const kj_context *context = b->context;
    /* What a seed gives must not depend on the backend, but the reference stays a plain check of the rest. */
    bool plain = !kj_has_shots(query) && context->backend->as_written;
    bool is_wide = kj_may_split(context, KJ_MIN(ir->qubits, context->circuit->qubits), plain);
    bool is_slow =
        query->readout == KJ_READ_SAMPLES && b->is_dynamic && (context->is_noisy || ir->qubits > FEW_QUBITS);
    if (b->engine || !(is_wide || is_slow) || query->resumes || query->given ||
        context->circuit->externs.count || !kj_is_enabled(&context->options.settings, KJ_SWITCH_CLIFFORD))
        return false;
    size_t rotations = kj_count_rotations(ir);
    if (rotations == SIZE_MAX || (query->readout == KJ_READ_PROBABILITIES &&
                                  (!query->qubit_count || query->qubit_count > ir->qubits / 2)))
        return false;
    if (query->readout == KJ_READ_SAMPLES && b->is_dynamic)
        return true;
    if (is_whole)
        return rotations <= FEW_ROTATIONS;
    /* With more rotations than that, an attempt seldom succeeds, so it must cost little beside the usual run.
     */
    return rotations < ir->qubits || ir->qubits > context->fit ||
           usual_cost(b, ir, query) >= kj_region_cost(PATIENT_QUBITS, (double)ir->ops.count);
}

kj_status kj_try_clifford(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t pieces, bool *done,
                          kj_error **error)
{
    bool is_named = b->engine == &kj_clifford_engine, is_whole = !pieces;
    *done = false;
    if (b->is_conjugated || !(is_named || is_promising(b, ir, query, is_whole)))
        return KJ_OK;
    attempt a = {.b = b,
                 .limit = is_whole   ? KJ_SMALL_QUBITS
                          : is_named ? KJ_MAX_ACTIVE
                                     : KJ_MIN(ir->qubits, KJ_MAX_ACTIVE),
                 .pieces = KJ_MAX(pieces, 1),
                 .budget = is_named ? INFINITY : usual_cost(b, ir, query)};
    kj_error *cause = NULL;
    kj_status status = add_answer(&a, ir, query, &cause);
    *done = status == KJ_OK;
    if (a.declined && !kj_error_is_out_of_memory(cause) && !(is_named && (!is_whole || status == KJ_INVALID)))
        status = KJ_OK;
    else if (status != KJ_OK)
        kj_error_copy(error, cause);
    kj_error_free(cause);
    kj_ir_release(&a.ir);
    kj_lists_release(&a.strings);
    kj_free(a.weights.items);
    return status;
}
