#include "runtime/rules/trace.h"

#include "runtime/rules/chain.h"
#include "runtime/rules/pauli_sum.h"
#include "support/bits.h"

typedef struct tracer {
    const kj_run *run;
    kj_tape *tape;
    const kj_traced *elements;
    const kj_recipe_node *leaf;
    KJ_ARRAY(void *) arrays;
    kj_status status;
    kj_error **error;
} tracer;

/* A zeroed array that lasts as long as the tracer, or NULL. */
static void *take_array(tracer *t, size_t count, size_t bytes)
{
    void *array = KJ_RESERVE(t->arrays, 1) ? kj_allocate(count, bytes) : NULL;
    if (array)
        t->arrays.items[t->arrays.count++] = array;
    t->tape->out_of_memory |= !array;
    return array;
}

/* Each gives a node's values or, for a cotangent, its gradient. NULL after a failure. */
static const kj_traced *trace_node(tracer *t, const kj_recipe_node *node, const kj_traced *cotangent);

static const kj_traced *total_all(tracer *t, const kj_tape_sum *sums, uint32_t count)
{
    kj_traced *totals = take_array(t, count, sizeof *totals);
    for (uint32_t i = 0; totals && i < count; i++)
        totals[i] = kj_tape_total(t->tape, sums[i]);
    return totals;
}

static const kj_traced *trace_pauli_sum(tracer *t, const kj_recipe_node *node, const kj_recipe_node *child,
                                        const kj_traced *cotangent)
{
    const kj_span *own = kj_data_of(t->run->recipe, node);
    kj_weights weights = *t->run->weights;
    if (own->count)
        weights = (kj_weights){kj_items_of(t->run->recipe, *own), own->count};
    const kj_traced *strings = cotangent ? NULL : trace_node(t, child, NULL);
    uint32_t count = cotangent ? child->values : node->values;
    kj_tape_sum *sums = cotangent || strings ? take_array(t, count, sizeof *sums) : NULL;
    if (!sums)
        return NULL;
    for (const kj_weight *w = weights.items; w < weights.items + weights.count; w++) {
        kj_traced coefficient = kj_known(w->coefficient);
        if (!cotangent)
            kj_tape_add(t->tape, &sums[w->observable], coefficient,
                        w->string == KJ_IDENTITY ? kj_known(1) : strings[w->string]);
        else if (w->string != KJ_IDENTITY)
            kj_tape_add(t->tape, &sums[w->string], coefficient, cotangent[w->observable]);
    }
    const kj_traced *totals = total_all(t, sums, count);
    return cotangent && totals ? trace_node(t, child, totals) : totals;
}

/* The derivative of a function of `a` and `b`, by one of them. */
static kj_traced find_slope(kj_tape *tape, kj_node_kind kind, kj_traced a, kj_traced b, bool by_right)
{
    switch (kind) {
    case KJ_NODE_NEGATE: return kj_known(-1);
    case KJ_NODE_HALVE: return kj_known(0.5);
    case KJ_NODE_SIN: return kj_tape_function_of(tape, KJ_NODE_COS, a, b);
    case KJ_NODE_COS: return kj_scaled(kj_tape_function_of(tape, KJ_NODE_SIN, a, b), -1);
    case KJ_NODE_SQRT:
        return kj_tape_function_of(tape, KJ_NODE_DIVIDE, kj_known(0.5), kj_tape_apply(tape, KJ_TAPE_ROOT, a));
    case KJ_NODE_ADD: return kj_known(1);
    case KJ_NODE_SUBTRACT: return kj_known(by_right ? -1 : 1);
    case KJ_NODE_MULTIPLY: return by_right ? a : b;
    case KJ_NODE_DIVIDE:
        b = kj_tape_apply(tape, KJ_TAPE_RECIPROCAL, b);
        return by_right ? kj_tape_times(tape, kj_tape_times(tape, a, b), kj_scaled(b, -1)) : b;
    default: tape->obstacle = KJ_UNTRACED_FUNCTION; return kj_known(0);
    }
}

static const kj_traced *trace_chain_rule(tracer *t, const kj_recipe_node *node, const kj_recipe_node *child,
                                         const kj_traced *cotangent)
{
    kj_chain chain = kj_load_chain(kj_data_of(t->run->recipe, node), t->run);
    const kj_traced *sites = trace_node(t, child, cotangent);
    kj_traced *values = take_array(t, chain.node_count, sizeof *values);
    kj_tape_sum *slots = take_array(t, (size_t)chain.columns + chain.link_count, sizeof *slots);
    if (!sites || !values || !slots)
        return NULL;
    kj_tape_nodes(t->tape, chain.nodes, chain.node_count, chain.numbers, t->elements, values);
    for (uint32_t i = 0; i < chain.site_count; i++)
        kj_tape_add(t->tape, &slots[chain.sites[i].slot], kj_known(chain.sites[i].scale), sites[i]);
    for (size_t i = chain.link_count; i--;) {
        const kj_link *link = &chain.links[i];
        kj_traced gradient = kj_tape_total(t->tape, slots[chain.columns + i]), operands[2];
        for (unsigned side = 0; side < 2; side++)
            operands[side] = link->values[side] == KJ_FIXED ? kj_known(0) : values[link->values[side]];
        for (unsigned side = 0; side < 2; side++)
            if (link->operands[side] != KJ_FIXED)
                kj_tape_add(t->tape, &slots[link->operands[side]], gradient,
                            find_slope(t->tape, link->kind, operands[0], operands[1], side));
    }
    return total_all(t, slots, chain.columns);
}

static const kj_traced *trace_leaf(tracer *t, const kj_recipe_node *node, const kj_traced *cotangent)
{
    kj_leaf *leaf = kj_leaf_of(t->run->recipe, node);
    kj_traced *results = take_array(t, KJ_MAX(node->values, node->columns), sizeof *results);
    const void *code;
    t->leaf = node;
    t->status = leaf->engine->check(t->run->context, &leaf->estimate, &leaf->query, t->error);
    if (t->status == KJ_OK)
        t->status = kj_leaf_code(t->run->context, leaf, &code, t->error);
    if (t->status != KJ_OK || !results)
        return NULL;
    t->tape->out_of_memory |= !leaf->engine->trace(code, t->run, t->elements, cotangent, results);
    return results;
}

static const kj_traced *trace_node(tracer *t, const kj_recipe_node *node, const kj_traced *cotangent)
{
    if (node->rule == KJ_RULE_RUN && kj_leaf_of(t->run->recipe, node)->engine->trace)
        return trace_leaf(t, node, cotangent);
    const kj_recipe_node *child = node->children.count ? kj_child_of(t->run->recipe, node, 0) : NULL;
    if (child && node->rule == KJ_RULE_PAULI_SUM)
        return trace_pauli_sum(t, node, child, cotangent);
    if (child && cotangent && node->rule == KJ_RULE_CHAIN_RULE)
        return trace_chain_rule(t, node, child, cotangent);
    t->tape->obstacle = "a recipe that is not one run of the engine 'statevector'";
    return NULL;
}

static const kj_traced *load_all(tracer *t, kj_tape_phase phase, uint32_t count)
{
    kj_traced *loaded = take_array(t, count, sizeof *loaded);
    for (uint32_t i = 0; loaded && i < count; i++)
        loaded[i] = kj_tape_load(t->tape, phase, i);
    return loaded;
}

kj_status kj_run_traced(const kj_run *run, kj_error **error)
{
    kj_trace *trace = run->trace;
    trace->tape = kj_tape_start();
    tracer t = {run, &trace->tape, .error = error};
    t.elements = load_all(&t, KJ_TAPE_PARAMETERS, trace->parameter_count);
    const kj_traced *cotangent =
        trace->cotangents ? load_all(&t, KJ_TAPE_COTANGENTS, trace->cotangent_count) : NULL;
    const kj_traced *results = t.tape->out_of_memory ? NULL : trace_node(&t, kj_root(run->recipe), cotangent);
    for (uint32_t i = 0; results && i < trace->result_count; i++)
        kj_tape_store(t.tape, KJ_TAPE_TOTALS, KJ_TAPE_STORE_DOUBLE, i * (uint32_t)sizeof(double), results[i]);
    while (t.arrays.count)
        kj_free(t.arrays.items[--t.arrays.count]);
    kj_free((void *)t.arrays.items);
    if (t.status == KJ_OK)
        t.status = kj_tape_check(t.tape, error);
    if (t.status == KJ_OK)
        t.status = kj_run_node(t.leaf, run, error);
    kj_free(trace->elements);
    kj_tape_release(t.tape);
    return t.status;
}
