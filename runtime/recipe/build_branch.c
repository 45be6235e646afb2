/* From a dynamic circuit to the rule `branch`, with a leaf for each basic block. */
#include <math.h>

#include "ir/channels.h"
#include "ir/classical.h"
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/reduce/idle.h"
#include "passes/reduce/reuse.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/branch/tree.h"
#include "runtime/rules/relabel.h"

/* How many forks a sample is taken to see, in weighing one circuit against another. */
enum { SAMPLE_FORKS = 12 };

static kj_status add_blocks(kj_builder *b, const kj_ir *ir, const kj_query *query,
                            const kj_control_flow *flow, kj_words *children, kj_error **error)
{
    const kj_ir no_ops = {.qubits = ir->qubits};
    kj_query reader = *query, block = {.readout = KJ_READ_NOTHING, .held = true, .strings = &kj_no_lists};
    reader.readout = query->readout == KJ_READ_ESTIMATES ? KJ_READ_EXPECTATIONS : query->readout;
    reader.held = reader.given = true;
    reader.sampled = false;

    for (size_t i = 0; i < flow->blocks.count; i++) {
        block.given = query->given || i > 0 || flow->first_block_repeats;
        KJ_TRY(kj_add_leaf(b, &flow->blocks.items[i], &block, 1, error));
        /* The leaves pass one state along, so they have one engine. */
        b->engine = b->made->leaves.items[b->made->leaves.count - 1]->engine;
        kj_note_child(b, children, true);
    }
    KJ_TRY(kj_add_leaf(b, &no_ops, &reader, 1, error));
    kj_note_child(b, children, true);
    return KJ_OK;
}

/* Fills in what the rule needs to know of its instructions. `original` has the user's qubits. */
static void survey(const kj_ir *original, kj_control_flow *flow, kj_branching *data)
{
    const kj_op *postselection = original->ops.items;
    for (uint32_t i = 0; i < flow->instructions.count; i++) {
        kj_instruction *instruction = &flow->instructions.items[i];
        kj_opcode opcode = instruction->opcode;
        if (opcode == KJ_RUN_BLOCK)
            data->most_inputs = KJ_MAX(data->most_inputs, instruction->c);
        if (opcode == KJ_JUMP && instruction->a <= i)
            data->depth = UINT32_MAX;
        if (opcode == KJ_MEASURE || opcode == KJ_OBSERVE || opcode == KJ_RESET)
            data->depth += data->depth < UINT32_MAX;
        if (opcode == KJ_POSTSELECT) {
            while (postselection->kind != KJ_OP_POSTSELECT)
                postselection++;
            instruction->b = kj_qubit_of(*kj_operands(original, postselection++));
            data->postselects = true;
        }
    }
}

/* `ir` is `original`, or what is left of it. */
static kj_status add_branch(kj_builder *b, const kj_ir *original, const kj_ir *ir, const kj_query *query,
                            kj_error **error)
{
    kj_control_flow flow = {0};
    kj_words children = {0};
    const kj_engine *chosen = b->engine;
    kj_status status = kj_find_blocks(ir, &flow) ? add_blocks(b, ir, query, &flow, &children, error)
                                                 : kj_out_of_memory(error);
    b->engine = chosen;
    if (status == KJ_OK) {
        kj_branching data = {.inputs = KJ_STORE_ARRAY(b, flow.inputs),
                             .angles = KJ_STORE_ARRAY(b, flow.angles),
                             .terminals = KJ_STORE_ARRAY(b, flow.terminals),
                             .projectors = kj_store_projectors(b, query->strings),
                             .variables = ir->variables,
                             .bits = ir->bits,
                             .samples_bits = kj_samples_bits(original),
                             .alone = chosen == &kj_trajectories_engine && kj_has_noise(ir),
                             .one_shot = query->readout == KJ_READ_STATE && query->sampled};
        survey(original, &flow, &data);
        data.instructions = KJ_STORE_ARRAY(b, flow.instructions);
        status = kj_add_node(b, KJ_RULE_BRANCH, ir, query, KJ_STORE_STRUCT(b, data), &children, error);
    }
    kj_free(children.items);
    kj_control_flow_release(&flow);
    return status;
}

/* A circuit on fewer qubits, and the query in its terms. */
typedef struct narrowed {
    kj_ir ir;
    kj_lists strings;
    uint32_t *places, *numbers; /* as in passes/reduce/idle.h */
} narrowed;

/* Marks the qubits of the narrow circuit at which the final state is read. */
static void mark_read_qubits(const kj_builder *b, const kj_ir *ir, const kj_query *query, const narrowed *n,
                             bool *is_read)
{
    /* A small circuit has one recipe for the probabilities of any qubits. */
    bool lists = query->readout == KJ_READ_PROBABILITIES && query->qubits &&
                 kj_may_split(b->context, b->context->circuit->qubits, false);
    bool all = query->readout == KJ_READ_SAMPLES ? !kj_samples_bits(ir)
                                                 : query->readout == KJ_READ_PROBABILITIES && !lists;
    size_t count = all ? ir->qubits : lists ? query->qubit_count : query->strings->items.count;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = n->places[all     ? i
                                   : lists ? query->qubits[i]
                                           : kj_qubit_of(query->strings->items.items[i])];
        if (place != KJ_IDLE)
            is_read[place] = true;
    }
}

static bool may_reuse(const kj_builder *b, const kj_ir *ir, const kj_query *query)
{
    for (size_t i = 0; i < ir->ops.count; i++)
        if (kj_controls(&ir->ops.items[i], KJ_CONTROL_STOP))
            return false;
    /* The reference backend stays a plain check of the others, where it can. */
    return kj_is_enabled(&b->context->options.settings, KJ_SWITCH_REUSE) &&
           query->readout != KJ_READ_AMPLITUDES &&
           !(b->context->backend->as_written && query->readout != KJ_READ_SAMPLES &&
             ir->qubits <= KJ_PLAIN_QUBITS);
}

static uint32_t most_forks(const kj_query *query)
{
    return query->readout == KJ_READ_SAMPLES || query->readout == KJ_READ_ESTIMATES ? SAMPLE_FORKS
                                                                                    : 2 * KJ_MAX_FORKS_LOG;
}

/* Narrows it further, if that is cheaper. */
static bool try_reusing(const kj_builder *b, const kj_ir *ir, const kj_query *query, narrowed *n)
{
    bool samples = query->readout == KJ_READ_SAMPLES;
    uint32_t forks = most_forks(query);
    bool *is_read = kj_allocate(n->ir.qubits, sizeof *is_read);
    uint32_t *slots = kj_allocate(n->ir.qubits, sizeof *slots);
    kj_ir reused = {0};
    bool ok = is_read && slots && kj_ir_clone(&n->ir, &reused);
    if (ok)
        mark_read_qubits(b, ir, query, n, is_read);
    ok = ok && kj_reuse_qubits(&reused, is_read, samples, slots);
    if (ok && reused.qubits < n->ir.qubits &&
        (!kj_is_enabled(&b->context->options.settings, KJ_SWITCH_WEIGH) ||
         2 * kj_walk_cost(&reused, forks) < kj_walk_cost(&n->ir, forks))) {
        for (uint32_t i = 0; i < ir->qubits; i++)
            n->places[i] = n->places[i] == KJ_IDLE ? KJ_IDLE : slots[n->places[i]];
        kj_ir wider = n->ir;
        n->ir = reused;
        reused = wider;
    }
    kj_ir_release(&reused);
    kj_free(slots);
    kj_free(is_read);
    return ok;
}

static bool may_narrow(const kj_builder *b, const kj_query *query)
{
    return !query->given && query->readout != KJ_READ_STATE && query->readout != KJ_READ_DENSITY &&
           kj_is_enabled(&b->context->options.settings, KJ_SWITCH_IDLE);
}

/* Fills a zeroed one, but for its strings. Release it even if memory ran out. */
static bool narrow(const kj_builder *b, const kj_ir *ir, const kj_query *query, narrowed *n)
{
    n->places = kj_allocate((size_t)ir->qubits + query->observables, sizeof *n->places);
    if (!n->places || !kj_ir_clone(ir, &n->ir))
        return false;
    n->numbers = n->places + ir->qubits;
    kj_drop_idle_qubits(&n->ir, n->places);
    return !may_reuse(b, &n->ir, query) || try_reusing(b, ir, query, n);
}

static void release_narrowed(narrowed *n)
{
    kj_lists_release(&n->strings);
    kj_ir_release(&n->ir);
    kj_free(n->places);
}

double kj_narrow_walk_cost(const kj_builder *b, const kj_ir *ir, const kj_query *query)
{
    narrowed n = {0};
    double cost =
        may_narrow(b, query) && narrow(b, ir, query, &n) ? kj_walk_cost(&n.ir, most_forks(query)) : INFINITY;
    release_narrowed(&n);
    return cost;
}

static kj_status add_relabelled(kj_builder *b, const kj_ir *ir, const kj_query *query, narrowed *n,
                                kj_error **error)
{
    if (n->ir.qubits == ir->qubits)
        return add_branch(b, ir, ir, query, error);
    if (!kj_relabel_strings(query->strings, n->places, &n->strings, n->numbers))
        return kj_out_of_memory(error);
    /* A postselection may be impossible, so it is run even if the idle qubits settle every string. */
    if (kj_readouts[query->readout].of_observables && !kj_list_count(&n->strings) && kj_postselects(ir) &&
        !kj_lists_add(&n->strings, &(kj_operand){kj_make_operand(0, KJ_ROLE_Z)}, 1))
        return kj_out_of_memory(error);
    kj_query inner = *query;
    inner.strings = &n->strings;
    inner.observables = kj_list_count(&n->strings);
    KJ_TRY(add_branch(b, ir, &n->ir, &inner, error));
    kj_relabelling data = {kj_store_span(b, n->places, ir->qubits, sizeof *n->places),
                           kj_store_span(b, n->numbers, query->observables, sizeof *n->numbers),
                           kj_samples_bits(ir)};
    return kj_add_node(b, KJ_RULE_RELABEL, ir, query, KJ_STORE_STRUCT(b, data), NULL, error);
}

kj_status kj_add_dynamic(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (!may_narrow(b, query))
        return add_branch(b, ir, ir, query, error);
    narrowed n = {0};
    kj_status status =
        narrow(b, ir, query, &n) ? add_relabelled(b, ir, query, &n, error) : kj_out_of_memory(error);
    release_narrowed(&n);
    return status;
}
