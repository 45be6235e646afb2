/* From a circuit and a query to a recipe. Each function here answers a query by asking a simpler one, and
 * then putting a rule above the result. From the top:
 *
 *     inputs                  numbers, from the parameters that are matrices and states
 *     unit_vectors            a matrix, from its products with vectors
 *     shifts                  or: derivatives, from values nearby
 *     pauli_sum               observables, from strings
 *     shot_noise              estimates, from exact values
 *     walsh                   probabilities, from strings                 (build_clifford.c)
 *     chain_rule              derivatives by parameters, from those by sites
 *     sweeps                  those, from the final state                 (build_sweeps.c)
 *     dual                    or: from a dynamic circuit's expectations   (build_dynamic.c)
 *     product, tensor_product the whole, from independent pieces          (build_product.c)
 *     ratio                   or: a postselection, from a static circuit  (build_dynamic.c)
 *     relabel, branch         or: a dynamic circuit, from basic blocks    (build_branch.c)
 *     run                     what an engine takes                        (for noise, build_noise.c)
 *
 * A rule is left out where the query has no need of it. The circuit's numbers are replaced by tags first, so
 * nothing that is built can depend on them. */
#include "runtime/recipe/build.h"

#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/clifford/detectors.h"
#include "passes/derive/parameter_shift.h"
#include "passes/noise/lower.h"
#include "passes/pipeline.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/pauli_sum.h"
#include "runtime/rules/shifts.h"
#include "support/bits.h"

/* A readout with no derivative. */
static kj_status add_readout(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (query->readout == KJ_READ_ESTIMATES) {
        kj_query exact = *query;
        exact.readout = KJ_READ_EXPECTATIONS;
        KJ_TRY(add_readout(b, ir, &exact, error));
        return kj_add_shot_noise(b, ir, query, error);
    }
    if (query->resumes) {
        kj_ir no_ops = *ir;
        no_ops.ops.count = 0;
        return kj_add_leaf(b, &no_ops, query, 1, error);
    }
    kj_partition partition = {0};
    bool splits, done = false;
    kj_status status = kj_try_split(b, ir, query, &partition, &splits, error);
    if (status == KJ_OK && !splits)
        status = kj_try_clifford(b, ir, query, 1, &done, error);
    if (status == KJ_OK && !done)
        status =
            splits ? kj_add_product(b, ir, &partition, query, error) : kj_add_leaf(b, ir, query, 1, error);
    kj_partition_release(&partition);
    return status;
}

static kj_stored_chain store_chain(kj_builder *b, const kj_chain *chain)
{
    return (kj_stored_chain){chain->columns, chain->elements,
                             kj_store_span(b, chain->nodes, chain->node_count, sizeof *chain->nodes),
                             kj_store_span(b, chain->links, chain->link_count, sizeof *chain->links),
                             kj_store_span(b, chain->sites, chain->site_count, sizeof *chain->sites)};
}

kj_status kj_add_chain_rule(kj_builder *b, const kj_ir *ir, const kj_query *query, const kj_chain *chain,
                            kj_error **error)
{
    kj_stored_chain stored = store_chain(b, chain);
    return kj_add_node(b, KJ_RULE_CHAIN_RULE, ir, query, KJ_STORE_STRUCT(b, stored), NULL, error);
}

bool kj_find_whole_sites(const kj_builder *b, const kj_ir *ir, const kj_query *query, kj_sited *sited,
                         kj_words *state_parts)
{
    const kj_ir *circuit = b->context->circuit;
    uint32_t extra = circuit->state_input || b->inputs.count ? query->columns : 0;
    bool ok = kj_find_sites(ir, query, extra, sited);
    for (uint32_t column = 0; ok && circuit->state_input && column < extra; column++) {
        uint32_t part = kj_state_input_part(circuit, query->wrt[column]);
        if (part == KJ_NO_PART)
            continue;
        sited->chain.sites[sited->chain.site_count++] = (kj_site){column, 1};
        ok = KJ_PUSH(*state_parts, part);
    }
    return ok;
}

/* In the partition's IR, if there is one. */
static bool find_sites(const kj_builder *b, const kj_ir *ir, const kj_partition *partition,
                       const kj_query *query, kj_sited *sited, kj_words *state_parts)
{
    if (!partition)
        return kj_find_whole_sites(b, ir, query, sited, state_parts);
    sited->ops = kj_allocate(partition->ir.ops.count, sizeof *sited->ops);
    return sited->ops &&
           kj_chain_build(&sited->chain, &partition->ir, query->wrt, query->columns, 0, sited->ops);
}

/* A product of exact derivatives with vectors, or a variance. `partition` is NULL if the circuit is whole. */
static kj_status add_derivative(kj_builder *b, const kj_ir *ir, const kj_partition *partition,
                                const kj_query *query, kj_error **error)
{
    kj_sited sited = {0};
    kj_words state_parts = {0};
    kj_status status =
        find_sites(b, ir, partition, query, &sited, &state_parts) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK) {
        kj_query by_sites = *query;
        by_sites.wrt = sited.ops;
        by_sites.state_parts = state_parts.items;
        by_sites.state_part_count = (uint32_t)state_parts.count;
        by_sites.columns = sited.chain.site_count - by_sites.state_part_count;
        status = partition ? kj_add_product(b, ir, partition, &by_sites, error)
                           : kj_add_leaf(b, &sited.ir, &by_sites, 1, error);
    }
    if (status == KJ_OK && query->readout != KJ_READ_SUM_VARIANCE)
        status = kj_add_chain_rule(b, ir, query, &sited.chain, error);
    kj_free(state_parts.items);
    kj_sited_release(&sited);
    return status;
}

kj_status kj_add_partition(kj_builder *b, const kj_ir *ir, const kj_partition *partition,
                           const kj_query *query, kj_error **error)
{
    return kj_readouts[query->readout].needs_unitary ? add_derivative(b, ir, partition, query, error)
                                                     : kj_add_product(b, ir, partition, query, error);
}

kj_status kj_add_static(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (!kj_readouts[query->readout].needs_unitary)
        return add_readout(b, ir, query, error);
    kj_partition partition = {0};
    bool splits, done = false;
    kj_status status = kj_try_split(b, ir, query, &partition, &splits, error);
    if (status == KJ_OK && !splits)
        status = kj_try_clifford(b, ir, query, 1, &done, error);
    if (status == KJ_OK && !done)
        status = add_derivative(b, ir, splits ? &partition : NULL, query, error);
    kj_partition_release(&partition);
    return status;
}

/* Any readout whose results are vectors. */
static kj_status add_vectors(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    const kj_readout_traits *traits = &kj_readouts[query->readout];
    if (query->subject != KJ_OF_OBSERVABLES)
        return kj_add_sweeps(b, ir, query, error);
    kj_query by_strings = *query;
    by_strings.strings = traits->of_observables ? query->strings : &kj_no_lists;
    by_strings.observables = kj_list_count(by_strings.strings);
    /* Observables that are all constants need no run. */
    bool runs = traits->needs_unitary || !traits->of_observables || by_strings.observables;
    bool done = !runs;
    if (runs && !kj_varies_inputs(b, query))
        KJ_TRY(kj_try_clifford(b, ir, &by_strings, 0, &done, error));
    if (!done)
        KJ_TRY(kj_varies_inputs(b, query) ? kj_add_sweeps(b, ir, &by_strings, error)
               : b->is_dynamic            ? kj_add_reduced_dynamic(b, ir, &by_strings, error)
                                          : kj_add_static(b, ir, &by_strings, error));
    if (!traits->of_observables)
        return KJ_OK;
    uint32_t none = KJ_NO_NODE;
    return kj_add_node(b, KJ_RULE_PAULI_SUM, ir, query, KJ_STORE_STRUCT(b, b->weights),
                       runs ? NULL : &(kj_words){&none, 1, 1}, error);
}

static kj_status add_shifts(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_sited sited = {0};
    kj_ir shifted = {0};
    kj_shifts shifts = {0};
    bool by_sites = query->method == KJ_PARAMETER_SHIFT;
    kj_query values = {.readout = query->sampled ? KJ_READ_ESTIMATES : KJ_READ_EXPECTATIONS,
                       .given = query->given,
                       .strings = query->strings,
                       .observables = query->observables};
    kj_status status = KJ_OK;
    if (by_sites && !(kj_find_sites(ir, query, 0, &sited) && kj_expand_shifts(&sited, &shifted, &shifts)))
        status = kj_out_of_memory(error);
    if (status == KJ_OK && by_sites)
        status = kj_check_shifts(&sited, error);
    b->wants_acceptance = by_sites && kj_postselects(ir);
    if (status == KJ_OK)
        status = add_vectors(b, by_sites ? &shifted : ir, &values, error);
    if (status == KJ_OK) {
        kj_displacements data = {query->method, b->wants_acceptance,
                                 kj_store_span(b, query->wrt, query->columns, sizeof *query->wrt),
                                 KJ_STORE_ARRAY(b, shifts), store_chain(b, &sited.chain)};
        status = kj_add_node(b, KJ_RULE_SHIFTS, ir, query, KJ_STORE_STRUCT(b, data), NULL, error);
    }
    kj_free(shifts.items);
    kj_ir_release(&shifted);
    kj_sited_release(&sited);
    return status;
}

static kj_status add_answer(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (query->method != KJ_ADJOINT)
        return add_shifts(b, ir, query, error);
    kj_query product = *query;
    switch (query->readout) {
    case KJ_READ_JACOBIAN:
        if (!query->columns) {
            product.readout = KJ_READ_EXPECTATIONS;
            return add_vectors(b, ir, &product, error);
        }
        /* A run for each value, or else for each column if they are fewer. */
        product.readout = query->columns < query->observables ? KJ_READ_JVP : KJ_READ_GRADIENT;
        break;
    case KJ_READ_HESSIAN: product.readout = KJ_READ_HVP; break;
    case KJ_READ_METRIC: product.readout = KJ_READ_METRIC_PRODUCT; break;
    case KJ_READ_VARIANCES: product.readout = KJ_READ_SUM_VARIANCE; break;
    default: return add_vectors(b, ir, query, error);
    }
    KJ_TRY(add_vectors(b, ir, &product, error));
    uint32_t amplitude_bytes = kj_amplitude_bytes(&b->context->options.settings);
    return kj_add_node(b, KJ_RULE_UNIT_VECTORS, ir, query, KJ_STORE_STRUCT(b, amplitude_bytes), NULL, error);
}

kj_status kj_refuse_element(const kj_ir *ir, uint32_t element, const char *fault, kj_error **error)
{
    if (element >= ir->elements)
        element =
            ir->parameters.items[ir->state_input - 1].first_element + kj_state_input_part(ir, element) / 2;
    kj_text name = {0};
    kj_ir_element_name(ir, element, &name);
    kj_error_set(error, KJ_INVALID, "wrt names '%s'%s", kj_text_data(&name), fault);
    kj_text_release(&name);
    return KJ_INVALID;
}

/* Checks the columns, and spells them out in `wrt` if the query has all. */
static kj_status list_columns(const kj_builder *b, kj_query *query, kj_words *wrt, kj_error **error)
{
    const kj_ir *ir = b->context->circuit;
    uint32_t elements = kj_differentiable_elements(ir), count = query->wrt ? query->columns : ir->elements;
    bool *seen = KJ_RESERVE(*wrt, (size_t)count + 1) ? kj_allocate(elements, sizeof *seen) : NULL;
    kj_status status = seen ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t i = 0; status == KJ_OK && i < count; i++) {
        uint32_t element = wrt->items[i] = query->wrt ? query->wrt[i] : i;
        if (element >= elements)
            status =
                kj_fail(error, KJ_INVALID, "wrt names element %u, but the circuit has %u", element, elements);
        else if (seen[element])
            status = kj_refuse_element(ir, element, " twice", error);
        else if (query->method == KJ_PARAMETER_SHIFT && kj_state_input_part(ir, element) != KJ_NO_PART)
            status = kj_refuse_element(ir, element, ", but a state has no parameter-shift rule", error);
        else if (query->method != KJ_ADJOINT && kj_input_of(b, element))
            status = kj_refuse_element(
                ir, element, ", an entry of an op, which only the adjoint method differentiates", error);
        else
            seen[element] = true;
    }
    kj_free(seen);
    query->wrt = wrt->items;
    query->columns = count;
    return status;
}

kj_status kj_prepare_circuit(const kj_context *context, bool given, kj_switch last, kj_ir *ir,
                             kj_error **error)
{
    if (!kj_ir_clone(context->circuit, ir))
        return kj_out_of_memory(error);
    KJ_TRY(kj_ir_copy_parameters(context->circuit, ir, error));
    return kj_run_passes(ir, KJ_PHASE_PREPARE, &context->options.settings, given ? KJ_GIVEN : 0, last, error);
}

static kj_status fill(kj_builder *b, kj_query query, kj_ir *ir, kj_words *wrt, kj_lists *outcomes,
                      kj_error **error)
{
    bool needs_unitary = kj_readouts[query.readout].needs_unitary;
    KJ_TRY(kj_prepare_circuit(b->context, query.given, KJ_SWITCH_COUNT, ir, error));
    if (!kj_expand_inputs(ir, &b->inputs))
        return kj_out_of_memory(error);
    if (needs_unitary)
        KJ_TRY(list_columns(b, &query, wrt, error));
    if (query.noiseless)
        kj_drop_noise(ir);
    if (query.of_parities && !kj_write_parities(ir))
        return kj_out_of_memory(error);
    kj_ir_tag_numbers(ir);
    if (b->context->is_noisy && !kj_lower_channels(ir, needs_unitary && query.method == KJ_ADJOINT))
        return kj_out_of_memory(error);
    kj_status status = kj_check_static(ir, "", NULL);
    b->is_dynamic = status == KJ_INVALID || (b->engine && b->engine != &kj_statevector_engine);
    b->log_shots = query.log_shots;
    if (status != KJ_OK && status != KJ_INVALID)
        return kj_out_of_memory(error);
    if (b->is_dynamic && needs_unitary && query.readout != KJ_READ_VARIANCES)
        KJ_TRY(kj_check_inputs(ir, &query, error));
    query.resumes = b->made->resumes = query.resumes && !b->is_dynamic && !b->inputs.count;
    KJ_TRY(kj_settle_subject(b, ir, &query, outcomes, error));
    KJ_TRY(add_answer(b, ir, &query, error));
    if (b->inputs.count) {
        kj_span inputs = KJ_STORE_ARRAY(b, b->inputs);
        query.readout = kj_root(&b->made->recipe)->readout;
        KJ_TRY(kj_add_node(b, KJ_RULE_INPUTS, ir, &query, KJ_STORE_STRUCT(b, inputs), NULL, error));
    }
    b->made->recipe.leaves = (const void *)b->made->leaves.items;
    b->made->shared.bytes += b->made->recipe.data.count;
    return b->context->options.settings.verify ? kj_recipe_verify(b->made, error) : KJ_OK;
}

static void destroy(kj_shared *shared)
{
    kj_compiled_recipe *made = (kj_compiled_recipe *)shared;
    for (size_t i = 0; i < made->leaves.count; i++) {
        kj_leaf *leaf = made->leaves.items[i];
        if (leaf->code)
            leaf->engine->release(leaf->code);
        kj_ir_release(&leaf->ir);
        kj_lists_release(&leaf->strings);
        kj_free(leaf->columns.items);
        kj_free(leaf);
    }
    kj_free((void *)made->leaves.items);
    kj_free(made->recipe.nodes.items);
    kj_free(made->recipe.data.items);
    kj_free(made);
}

kj_status kj_recipe_build(const kj_context *context, const kj_query *query, kj_compiled_recipe **recipe,
                          kj_error **error)
{
    uint64_t started = kj_now();
    kj_builder b = {
        .context = context, .engine = context->options.engine, .made = kj_allocate(1, sizeof *b.made)};
    *recipe = NULL;
    if (!b.made)
        return kj_out_of_memory(error);
    b.made->shared = (kj_shared){1, 0, destroy};
    kj_ir ir = {0};
    kj_words wrt = {0};
    kj_lists outcomes = {0};
    kj_status status = KJ_RESERVE(b.made->recipe.data, 1) ? fill(&b, *query, &ir, &wrt, &outcomes, error)
                                                          : kj_out_of_memory(error);
    kj_ir_release(&ir);
    kj_free(wrt.items);
    kj_free(b.inputs.items);
    kj_lists_release(&outcomes);
    if (status == KJ_OK)
        *recipe = b.made;
    else
        destroy(&b.made->shared);
    context->usage->compile += kj_now() - started;
    return status;
}
