/* The three ways to answer for a dynamic circuit, of which the cheapest is taken:
 *
 *   - defer its measurements, and answer for the static circuit, under the rule `ratio` if it postselects;
 *   - split it into the pieces of its slices, for each of which the other two are weighed again;
 *   - run its branches (build_branch.c).
 *
 * Deferral never runs an op twice, and has the better light cones, as it knows which gates commute. But it
 * keeps every record in the state, where a branch keeps none, and follows only the outcomes that happen. */
#include <math.h>

#include "ir/classical.h"
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/derive/adjoint.h"
#include "passes/derive/dual.h"
#include "passes/reduce/defer.h"
#include "runtime/recipe/build.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/dual.h"
#include "runtime/rules/ratio.h"
#include "support/bits.h"

/* Whether its values are those of strings, which can be multiplied and divided. */
static bool is_of_strings(const kj_query *query)
{
    return kj_readouts[query->readout].of_observables && kj_list_count(query->strings);
}

static bool is_of_pure_state(const kj_query *query)
{
    return query->readout == KJ_READ_STATE || query->readout == KJ_READ_AMPLITUDES ||
           query->readout == KJ_READ_METRIC_PRODUCT;
}

/* Postselection */

static bool add_string(kj_lists *strings, const kj_operand *own, size_t count, const kj_words *kept,
                       size_t kept_count)
{
    size_t start = strings->items.count;
    if (!KJ_APPEND(strings->items, own, count) || !KJ_APPEND(strings->items, kept->items, kept_count))
        return false;
    kj_sort_operands(strings->items.items + start, count + kept_count);
    return kj_lists_close(strings);
}

static bool project_strings(const kj_lists *strings, const kj_words *kept, kj_lists *projected)
{
    for (size_t i = 0, count; i < kj_list_count(strings); i++) {
        const kj_operand *operands = kj_list_at(strings, i, &count);
        if (!add_string(projected, operands, count, kept, kept->count))
            return false;
    }
    return add_string(projected, NULL, 0, kept, kept->count);
}

static kj_query with_strings(const kj_query *query, kj_readout readout, const kj_lists *strings)
{
    kj_query asked = *query;
    asked.readout = readout;
    asked.strings = strings;
    asked.observables = kj_list_count(strings);
    if (!kj_readouts[readout].needs_unitary) {
        asked.wrt = NULL;
        asked.columns = 0;
    }
    return asked;
}

static kj_status add_ratio(kj_builder *b, const kj_deferral *deferral, const kj_query *query,
                           const kj_lists *projected, kj_error **error)
{
    const kj_readout_traits *traits = &kj_readouts[query->readout];
    kj_readout own = query->readout == KJ_READ_VJP ? KJ_READ_GRADIENT : query->readout;
    const kj_readout readouts[KJ_RATIO_CHILDREN] = {
        [KJ_RATIO_VALUES] = traits->takes_tangents ? KJ_READ_JVP : KJ_READ_EXPECTATIONS,
        [KJ_RATIO_DERIVATIVES] = traits->takes_cotangents ? own : KJ_READ_NOTHING,
        [KJ_RATIO_CROSS_TERMS] = own == KJ_READ_HVP ? KJ_READ_GRADIENT : KJ_READ_NOTHING,
        [KJ_RATIO_PREFIXES] = deferral->kept.count > 1 ? KJ_READ_EXPECTATIONS : KJ_READ_NOTHING};
    kj_lists prefixes = {0};
    kj_words children = {0};
    kj_status status = KJ_OK;
    for (size_t i = 1; status == KJ_OK && i <= deferral->kept.count; i++)
        status = add_string(&prefixes, NULL, 0, &deferral->kept, i) ? KJ_OK : kj_out_of_memory(error);
    for (unsigned i = 0; status == KJ_OK && i < KJ_RATIO_CHILDREN; i++) {
        kj_query asked = with_strings(query, readouts[i], i == KJ_RATIO_PREFIXES ? &prefixes : projected);
        if (asked.readout != KJ_READ_NOTHING)
            status = kj_add_static(b, &deferral->ir, &asked, error);
        kj_note_child(b, &children, asked.readout != KJ_READ_NOTHING);
    }
    if (status == KJ_OK) {
        kj_span data = KJ_STORE_ARRAY(b, deferral->postselections);
        status =
            kj_add_node(b, KJ_RULE_RATIO, &deferral->ir, query, KJ_STORE_STRUCT(b, data), &children, error);
    }
    kj_lists_release(&prefixes);
    kj_free(children.items);
    return status;
}

/* Deferral */

typedef struct deferred {
    kj_deferral deferral;
    kj_lists projected; /* if it postselects, the strings for the rule `ratio` */
    double cost;        /* INFINITY if it is impossible */
    uint32_t widest;
} deferred;

static kj_status try_deferring(const kj_builder *b, const kj_ir *ir, const kj_query *query, deferred *d,
                               kj_error **error)
{
    bool possible;
    if (!kj_defer(ir, query, &d->deferral, &possible))
        return kj_out_of_memory(error);
    if (!possible || (d->deferral.kept.count && !is_of_strings(query)))
        return KJ_OK;
    const kj_ir *made = &d->deferral.ir;
    kj_query asked = *query;
    if (d->deferral.kept.count) {
        if (!project_strings(query->strings, &d->deferral.kept, &d->projected))
            return kj_out_of_memory(error);
        asked = with_strings(query, query->readout, &d->projected);
    }
    kj_partition partition = {0};
    bool splits;
    kj_status status = kj_try_split(b, made, &asked, &partition, &splits, error);
    d->widest = splits ? partition.widest : made->qubits;
    d->cost =
        splits ? partition.cost : kj_region_cost(made->qubits, (double)made->ops.count + asked.observables);
    kj_partition_release(&partition);
    /* What a seed gives must not depend on the machine. */
    if (d->widest + kj_extra_qubits(query->readout) >
        (kj_has_shots(query) ? KJ_PLAIN_QUBITS : b->context->fit + 1))
        d->cost = INFINITY;
    return status;
}

static kj_status add_deferred(kj_builder *b, const deferred *d, const kj_query *query, kj_error **error)
{
    if (!d->deferral.kept.count)
        return kj_add_static(b, &d->deferral.ir, query, error);
    if (query->readout != KJ_READ_ESTIMATES)
        return add_ratio(b, &d->deferral, query, &d->projected, error);
    kj_query exact = with_strings(query, KJ_READ_EXPECTATIONS, query->strings);
    KJ_TRY(add_ratio(b, &d->deferral, &exact, &d->projected, error));
    return kj_add_shot_noise(b, &d->deferral.ir, query, error);
}

kj_status kj_add_deferred(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t ancillas,
                          bool *done, kj_error **error)
{
    deferred d = {0};
    kj_status status = kj_defer(ir, query, &d.deferral, done) ? KJ_OK : kj_out_of_memory(error);
    *done = status == KJ_OK && *done && d.deferral.ir.qubits - ir->qubits <= ancillas &&
            (!d.deferral.kept.count || is_of_strings(query));
    if (*done)
        status = !d.deferral.kept.count || project_strings(query->strings, &d.deferral.kept, &d.projected)
                     ? add_deferred(b, &d, query, error)
                     : kj_out_of_memory(error);
    kj_deferral_release(&d.deferral);
    kj_lists_release(&d.projected);
    return status;
}

/* The choice */

static bool may_defer(const kj_builder *b, const kj_ir *ir, const kj_query *query)
{
    const kj_settings *settings = &b->context->options.settings;
    if (!kj_is_enabled(settings, KJ_SWITCH_DEFER) || is_of_pure_state(query) ||
        query->readout == KJ_READ_DENSITY)
        return false;
    if (kj_readouts[query->readout].needs_unitary || b->wants_acceptance)
        return true;
    /* Shots gain only from light cones, and the reference backend stays a plain check of the others. */
    bool plain = b->context->backend->as_written;
    return !(kj_has_shots(query) || plain) ||
           kj_is_worth_splitting(settings, ir->qubits, !kj_has_shots(query));
}

/* Under a chain rule that only passes the columns on, and sums or scales their rows. */
static kj_status add_dual(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_ir dual = {0};
    kj_lists strings = {0};
    uint32_t *parts = kj_allocate(query->columns, sizeof *parts);
    kj_site *sites = kj_allocate(query->columns, sizeof *sites);
    kj_status status =
        parts && sites && kj_make_dual(ir, query, &dual, &strings) ? KJ_OK : kj_out_of_memory(error);
    kj_query means = with_strings(query, KJ_READ_EXPECTATIONS, &strings);
    for (uint32_t i = 0; status == KJ_OK && i < query->columns; i++) {
        parts[i] = query->given ? kj_state_input_part(b->context->circuit, query->wrt[i]) : KJ_NO_PART;
        sites[i] = (kj_site){i, 1};
    }
    if (status == KJ_OK)
        status = kj_add_dynamic(b, &dual, &means, error);
    if (status == KJ_OK) {
        kj_dual_data data = {kj_store_span(b, parts, query->columns, sizeof *parts), kj_postselects(ir)};
        status = kj_add_node(b, KJ_RULE_DUAL, ir, query, KJ_STORE_STRUCT(b, data), NULL, error);
    }
    kj_chain chain = {
        .columns = query->columns, .elements = ir->elements, .sites = sites, .site_count = query->columns};
    if (status == KJ_OK && query->readout != KJ_READ_SUM_VARIANCE)
        status = kj_add_chain_rule(b, ir, query, &chain, error);
    kj_free(sites);
    kj_free(parts);
    kj_lists_release(&strings);
    kj_ir_release(&dual);
    return status;
}

static kj_status add_branches(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (query->readout == KJ_READ_METRIC_PRODUCT)
        return kj_check_static(ir, "the metric is of one pure state, so it cannot be taken through", error);
    return kj_readouts[query->readout].needs_unitary ? add_dual(b, ir, query, error)
                                                     : kj_add_dynamic(b, ir, query, error);
}

/* `partition` is NULL unless the circuit splits. */
static kj_status add_cheapest(kj_builder *b, const kj_ir *ir, const kj_query *query,
                              const kj_partition *partition, kj_error **error)
{
    bool done = false;
    if (!partition)
        KJ_TRY(kj_try_clifford(b, ir, query, 1, &done, error));
    if (done)
        return KJ_OK;
    if (kj_takes_noise_engines(b, ir) || (partition && b->engine == &kj_clifford_engine))
        return partition ? kj_add_partition(b, ir, partition, query, error)
                         : kj_add_noisy(b, ir, query, error);
    deferred d = {.cost = INFINITY};
    /* Postselections in other pieces cancel, and all together might be too unlikely for a double. */
    bool tries = may_defer(b, ir, query) &&
                 !(partition && partition->factoring.regions.list.count > 1 && kj_postselects(ir));
    kj_status status = tries ? try_deferring(b, ir, query, &d, error) : KJ_OK;
    double branching = kj_branching_cost(d.deferral.peak, (double)ir->ops.count + query->observables,
                                         d.deferral.forks, query->readout);
    if (d.cost <= branching && d.widest > KJ_SMALL_QUBITS && !kj_readouts[query->readout].needs_unitary)
        branching = fmin(branching, kj_narrow_walk_cost(b, ir, query));
    if (partition && !kj_is_enabled(&b->context->options.settings, KJ_SWITCH_WEIGH))
        branching = 0;
    /* Forward mode keeps several states, and walks the tree for each column of a gradient. */
    if (kj_readouts[query->readout].needs_unitary)
        branching = 4 * (kj_readouts[query->readout].extents[KJ_GRADIENTS] ? query->columns + 1.0 : 1) *
                    kj_branching_cost(ir->qubits, (double)ir->ops.count + query->observables,
                                      d.deferral.forks, query->readout);
    if (status == KJ_OK && d.cost <= (partition ? fmin(partition->cost, branching) : branching))
        status = add_deferred(b, &d, query, error);
    else if (status == KJ_OK && partition)
        status = kj_add_partition(b, ir, partition, query, error);
    else if (status == KJ_OK)
        status = add_branches(b, ir, query, error);
    kj_deferral_release(&d.deferral);
    kj_lists_release(&d.projected);
    return status;
}

kj_status kj_add_piece(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_status status = kj_check_static(ir, "", NULL);
    if (status == KJ_OK && !kj_takes_noise_engines(b, ir))
        return kj_add_static(b, ir, query, error);
    return status == KJ_OK || status == KJ_INVALID ? add_cheapest(b, ir, query, NULL, error)
                                                   : kj_out_of_memory(error);
}

static bool may_split(const kj_builder *b, const kj_ir *ir, const kj_query *query)
{
    const kj_settings *settings = &b->context->options.settings;
    bool plain = !kj_has_shots(query) && b->context->backend->as_written;
    return !query->given && !b->wants_acceptance && ir->qubits && kj_is_enabled(settings, KJ_SWITCH_PIECES) &&
           (is_of_strings(query) || query->readout == KJ_READ_PROBABILITIES ||
            query->readout == KJ_READ_SAMPLES) &&
           kj_may_split(b->context, ir->qubits, plain);
}

kj_status kj_add_reduced_dynamic(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_partition partition = {0};
    bool splits = false;
    kj_status status =
        may_split(b, ir, query) ? kj_try_slicing(b, ir, query, &partition, &splits, error) : KJ_OK;
    /* Shots of a string need all its pieces at once. Exact values do not, and give the same statistics. */
    bool exact = false;
    if (status == KJ_OK && query->readout == KJ_READ_ESTIMATES && may_split(b, ir, query) &&
        partition.widest > KJ_PLAIN_QUBITS && !b->context->circuit->externs.count) {
        kj_partition finer = {0};
        kj_query values = with_strings(query, KJ_READ_EXPECTATIONS, query->strings);
        status = kj_try_slicing(b, ir, &values, &finer, &exact, error);
        exact = exact && finer.cost < partition.cost / KJ_PLAIN_QUBITS;
        if (status == KJ_OK && exact)
            status = add_cheapest(b, ir, &values, &finer, error);
        kj_partition_release(&finer);
    }
    if (status == KJ_OK)
        status = exact ? kj_add_shot_noise(b, ir, query, error)
                       : add_cheapest(b, ir, query, splits ? &partition : NULL, error);
    kj_partition_release(&partition);
    return status;
}

/* Checks */

kj_status kj_check_inputs(const kj_ir *ir, const kj_query *query, kj_error **error)
{
    bool *is_read = kj_allocate(ir->elements, sizeof *is_read);
    if (!is_read)
        return kj_out_of_memory(error);
    for (size_t i = 0; i < ir->ops.count; i++)
        if (kj_computes(&ir->ops.items[i], KJ_COMPUTE_INPUT))
            is_read[kj_arguments(ir, &ir->ops.items[i])[1]] = true;
    kj_status status = KJ_OK;
    for (uint32_t i = 0; status == KJ_OK && i < query->columns; i++)
        if (query->wrt[i] < ir->elements && is_read[query->wrt[i]])
            status =
                kj_refuse_element(ir, query->wrt[i],
                                  ", which classical code reads as the circuit runs; no derivative is taken "
                                  "through that, so leave it out of wrt",
                                  error);
    kj_free(is_read);
    return status;
}

kj_status kj_check_shifts(const kj_sited *sited, kj_error **error)
{
    const kj_ir *ir = &sited->ir;
    const char *fault = NULL;
    for (uint32_t i = 0; i < sited->chain.site_count; i++)
        if (kj_is_noise(&ir->ops.items[sited->ops[i]]))
            fault = "the rate of a channel";
    for (uint32_t i = 0; i < sited->chain.node_count; i++)
        if (sited->chain.nodes[i].kind == KJ_NODE_VARIABLE)
            fault = "an angle whose slope depends on a variable";
    size_t depth = 0, loop_depth = 0; /* the second is that of the outermost open loop, or 0 */
    for (uint32_t i = 0, site = 0; !fault && site < sited->chain.site_count; i++) {
        const kj_op *op = &ir->ops.items[i];
        depth += op->kind == KJ_OP_CONTROL && kj_opens_structure(op->variant);
        if (kj_controls(op, KJ_CONTROL_LOOP) && !loop_depth)
            loop_depth = depth;
        if (kj_controls(op, KJ_CONTROL_END) && depth-- == loop_depth)
            loop_depth = 0;
        if (sited->ops[site] == i && loop_depth)
            fault = "a gate that a loop repeats";
        site += sited->ops[site] == i;
    }
    return fault ? kj_fail(error, KJ_INVALID,
                           "%s has no parameter-shift rule; use adjoint, finite-diff or spsa", fault)
                 : KJ_OK;
}
