/* From a dynamic circuit to the rule `branch`, with a leaf for each basic block. */
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/reduce/idle.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/branch/tree.h"
#include "runtime/rules/relabel.h"

static kj_status add_blocks(kj_builder *b, const kj_ir *ir, const kj_query *query,
                            const kj_control_flow *flow, kj_words *children, kj_error **error)
{

    const kj_ir no_ops = {.qubits = ir->qubits, .elements = ir->elements};
    kj_query reader = *query, block = {.readout = KJ_READ_NOTHING, .held = true, .strings = &kj_no_lists};
    reader.readout = query->readout == KJ_READ_ESTIMATES ? KJ_READ_EXPECTATIONS : query->readout;
    reader.held = reader.given = true;

    for (size_t i = 0; i < flow->blocks.count; i++) {
        block.given = query->given || i > 0 || flow->first_block_repeats;
        KJ_TRY(kj_add_leaf(b, &flow->blocks.items[i], &block, 1, error));
        /* The leaves pass one state along, so they have one engine. */
        b->engine = b->made->leaves.items[0]->engine;
        kj_note_child(b, children, true);
    }
    KJ_TRY(kj_add_leaf(b, &no_ops, &reader, 1, error));
    kj_note_child(b, children, true);
    return KJ_OK;
}

static kj_status add_branch(kj_builder *b, const kj_ir *ir, const kj_query *query, bool samples_bits,
                            kj_error **error)
{
    kj_control_flow flow = {0};
    kj_words children = {0};
    kj_status status = kj_find_blocks(ir, &flow) ? add_blocks(b, ir, query, &flow, &children, error)
                                                 : kj_out_of_memory(error);
    if (status == KJ_OK) {
        kj_branching data = {.instructions = KJ_STORE_ARRAY(b, flow.instructions),
                             .terminals = KJ_STORE_ARRAY(b, flow.terminals),
                             .projectors = kj_store_projectors(b, query->strings),
                             .variables = ir->variables,
                             .bits = ir->bits,
                             .samples_bits = samples_bits};
        status = kj_add_node(b, KJ_RULE_BRANCH, ir, query, KJ_STORE_STRUCT(b, data), &children, error);
    }
    kj_free(children.items);
    kj_control_flow_release(&flow);
    return status;
}

/* `words` has a zero for each qubit and each string. `narrow` and `strings` are zeroed. */
static kj_status add_relabelled(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t *words,
                                kj_ir *narrow, kj_lists *strings, kj_error **error)
{
    uint32_t *places = words, *numbers = words + ir->qubits;
    bool samples_bits = kj_samples_bits(ir);
    if (!kj_ir_clone(ir, narrow))
        return kj_out_of_memory(error);
    kj_drop_idle_qubits(narrow, places);
    if (narrow->qubits == ir->qubits)
        return add_branch(b, ir, query, samples_bits, error);
    if (!kj_relabel_strings(query->strings, places, strings, numbers))
        return kj_out_of_memory(error);
    kj_query inner = *query;
    inner.strings = strings;
    inner.observables = kj_list_count(strings);
    KJ_TRY(add_branch(b, narrow, &inner, samples_bits, error));
    kj_relabelling data = {kj_store_span(b, places, ir->qubits, sizeof *places),
                           kj_store_span(b, numbers, query->observables, sizeof *numbers), samples_bits};
    return kj_add_node(b, KJ_RULE_RELABEL, ir, query, KJ_STORE_STRUCT(b, data), NULL, error);
}

kj_status kj_add_dynamic(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (query->given || query->readout == KJ_READ_STATE ||
        !kj_is_enabled(&b->context->options.settings, KJ_SWITCH_IDLE))
        return add_branch(b, ir, query, kj_samples_bits(ir), error);
    kj_ir narrow = {0};
    kj_lists strings = {0};
    uint32_t *words = kj_allocate((size_t)ir->qubits + query->observables, sizeof *words);
    kj_status status =
        words ? add_relabelled(b, ir, query, words, &narrow, &strings, error) : kj_out_of_memory(error);
    kj_lists_release(&strings);
    kj_ir_release(&narrow);
    kj_free(words);
    return status;
}
