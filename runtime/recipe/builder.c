#include "runtime/recipe/builder.h"

#include <string.h>

#include "ir/structure.h"

enum { ALIGNMENT = 8 };

kj_span kj_store_span(kj_builder *b, const void *items, size_t count, size_t size)
{
    static const char padding[ALIGNMENT];
    kj_recipe *recipe = &b->made->recipe;
    kj_span span = {recipe->data.count, count};
    b->out_of_memory |= !KJ_APPEND(recipe->data, items, count * size) ||
                        !KJ_APPEND(recipe->data, padding, -recipe->data.count % ALIGNMENT);
    return span;
}

kj_span kj_store_projectors(kj_builder *b, const kj_lists *strings)
{
    KJ_ARRAY(bool) flags = {0};
    for (size_t i = 0, length; i < kj_list_count(strings); i++) {
        const kj_operand *operands = kj_list_at(strings, i, &length);
        b->out_of_memory |= !KJ_PUSH(flags, kj_is_control(*operands));
    }
    kj_span span = KJ_STORE_ARRAY(b, flags);
    kj_free(flags.items);
    return span;
}

void kj_note_child(kj_builder *b, kj_words *children, bool present)
{
    b->out_of_memory |= !KJ_PUSH(*children, present ? (uint32_t)b->made->recipe.nodes.count - 1 : KJ_NO_NODE);
}

kj_status kj_add_node(kj_builder *b, kj_rule_kind rule, const kj_ir *ir, const kj_query *query, uint64_t data,
                      const kj_words *children, kj_error **error)
{
    kj_recipe *recipe = &b->made->recipe;
    uint32_t last = (uint32_t)recipe->nodes.count - 1;
    kj_recipe_node node = {.rule = rule,
                           .readout = query->readout,
                           .qubits = ir->qubits,
                           .elements = ir->elements,
                           .values = query->observables,
                           .columns = query->columns + query->state_part_count,
                           .children = children ? KJ_STORE_ARRAY(b, *children)
                                                : kj_store_span(b, &last, 1, sizeof last),
                           .data = data};
    return !b->out_of_memory && KJ_PUSH(recipe->nodes, node) ? KJ_OK : kj_out_of_memory(error);
}

/* Takes the cheapest engine that the options allow. If all decline, the error is the reason of the first. */
static kj_status choose_engine(const kj_builder *b, kj_leaf *leaf, kj_error **error)
{
    const kj_engine *first = NULL;
    kj_estimate estimate;
    for (uint32_t i = 0; kj_engines[i]; i++) {
        const kj_engine *engine = kj_engines[i];
        if ((b->engine ? b->engine != engine : leaf->ir.qubits < engine->least_qubits) ||
            (leaf->query.held && !engine->states))
            continue;
        first = first ? first : engine;
        kj_status status = engine->estimate(&leaf->ir, &leaf->query, &estimate, NULL);
        if (status != KJ_OK && status != KJ_INVALID)
            return kj_out_of_memory(error);
        if (status == KJ_OK && (!leaf->engine || estimate.work < leaf->estimate.work)) {
            leaf->engine = engine;
            leaf->estimate = estimate;
        }
    }
    if (!first)
        return kj_fail(error, KJ_INVALID, "that engine cannot run dynamic circuits");
    return leaf->engine ? KJ_OK : first->estimate(&leaf->ir, &leaf->query, &estimate, error);
}

kj_status kj_add_shot_noise(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    kj_span projectors = kj_store_projectors(b, query->strings);
    return kj_add_node(b, KJ_RULE_SHOT_NOISE, ir, query, KJ_STORE_STRUCT(b, projectors), NULL, error);
}

kj_status kj_add_leaf(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t pieces,
                      kj_error **error)
{
    return kj_add_compiled_leaf(b, ir, query, pieces, NULL, (kj_estimate){0}, NULL, error);
}

kj_status kj_add_compiled_leaf(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t pieces,
                               const kj_engine *engine, kj_estimate estimate, void *code, kj_error **error)
{
    kj_compiled_recipe *made = b->made;
    kj_leaf *leaf = KJ_RESERVE(made->leaves, 1) ? kj_allocate(1, sizeof *leaf) : NULL;
    if (!leaf && code)
        engine->release(code);
    if (!leaf)
        return kj_out_of_memory(error);
    *leaf =
        (kj_leaf){.engine = engine, .estimate = estimate, .is_conjugated = b->is_conjugated, .code = code};
    made->leaves.items[made->leaves.count++] = leaf;
    if (!kj_ir_clone(ir, &leaf->ir) || !kj_lists_copy(&leaf->strings, query->strings) ||
        !KJ_RESERVE(leaf->columns, 1) || !KJ_APPEND(leaf->columns, query->wrt, query->columns) ||
        !KJ_APPEND(leaf->columns, query->state_parts, query->state_part_count))
        return kj_out_of_memory(error);

    leaf->pieces = pieces;
    leaf->query = *query;
    leaf->query.log_shots = b->log_shots;
    leaf->query.strings = &leaf->strings;
    leaf->query.qubits = NULL;
    leaf->query.wrt = leaf->columns.items;
    leaf->query.state_parts = leaf->columns.items + query->columns;
    if (!engine)
        KJ_TRY(choose_engine(b, leaf, error));
    for (unsigned i = 0; kj_engines[i]; i++)
        made->engines |= (uint32_t)(kj_engines[i] == leaf->engine ||
                                    (leaf->is_conjugated && kj_engines[i] == &kj_clifford_engine))
                         << i;
    if (!made->largest || leaf->estimate.bytes > made->largest->estimate.bytes)
        made->largest = leaf;
    made->shared.bytes += sizeof *leaf + kj_ir_bytes(ir);
    return kj_add_node(b, KJ_RULE_RUN, ir, query, made->leaves.count - 1, &(kj_words){0}, error);
}
