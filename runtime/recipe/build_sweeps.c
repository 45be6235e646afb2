/* From a circuit to the rule `sweeps`, with a pair of leaves for each stretch. */
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/reduce/defer.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/sweeps/sweeps.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

const kj_input *kj_input_of(const kj_builder *b, uint32_t element)
{
    for (size_t i = 0; i < b->inputs.count; i++)
        if (element - b->inputs.items[i].first_element < kj_input_elements(&b->inputs.items[i]))
            return &b->inputs.items[i];
    return NULL;
}

bool kj_varies_inputs(const kj_builder *b, const kj_query *query)
{
    for (uint32_t i = 0; b->inputs.count && i < query->columns; i++)
        if (kj_input_of(b, query->wrt[i]))
            return true;
    return false;
}

typedef struct cutter {
    kj_builder *b;
    const kj_query *query;
    kj_sited sited;
    uint32_t sites; /* that are ops */
    bool *varies;   /* by element: it is the first of an input that has a column */
    kj_angle *scratch;
    kj_words state_parts, entries, children, wrt;
    KJ_ARRAY(kj_stretch) stretches;
} cutter;

static kj_pauli_masks masks_of(const kj_operand *operands, size_t count)
{
    kj_pauli_masks masks = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t bit = kj_bit(kj_qubit_of(operands[i]));
        kj_role role = kj_role_of(operands[i]);
        masks.flips |= role == KJ_ROLE_X || role == KJ_ROLE_Y ? bit : 0;
        masks.signs |= role == KJ_ROLE_Z || role == KJ_ROLE_Y ? bit : 0;
        masks.controls |= kj_is_control(operands[i]) ? bit : 0;
        masks.ones |= role == KJ_ROLE_IF_ONE ? bit : 0;
    }
    return masks;
}

/* The input that an op was made from, if that is differentiated. Its tags say which. */
static const kj_input *varying_input(const cutter *s, const kj_op *op)
{
    const kj_ir *ir = &s->sited.ir;
    for (size_t i = 0; kj_has_numbers(op) && i < s->b->inputs.count; i++) {
        const kj_input *input = &s->b->inputs.items[i];
        if (ir->numbers.items[*kj_arguments(ir, op)] == input->first_number + 1.0)
            return s->varies[input->first_element] ? input : NULL;
    }
    return NULL;
}

/* The leaves for the ops from `first` to `end`. Their sites are in `wrt`. */
static kj_status add_leaves(cutter *s, size_t first, size_t end, kj_error **error)
{
    const kj_readout_traits *traits = &kj_readouts[s->query->readout];
    kj_ir ir = {0};
    kj_query forward = {.readout = KJ_READ_STATE, .given = true, .strings = &kj_no_lists};
    kj_query backward = {.readout = traits->takes_tangents ? KJ_READ_HVP : KJ_READ_VJP,
                         .sweeps = KJ_BACKWARD_SWEEP,
                         .given = true,
                         .strings = &kj_no_lists,
                         .wrt = s->wrt.items,
                         .columns = (uint32_t)s->wrt.count};
    if (traits->takes_tangents) {
        forward = backward;
        forward.readout = KJ_READ_JVP;
        forward.sweeps = KJ_FORWARD_SWEEP;
    }
    bool returns = traits->takes_cotangents && (s->wrt.count || first || s->state_parts.count);
    kj_status status = kj_ir_extract(&s->sited.ir, first, end - first, true, s->scratch, &ir)
                           ? KJ_OK
                           : kj_out_of_memory(error);
    for (unsigned back = 0; status == KJ_OK && back < 2; back++) {
        bool present = ir.ops.count && (back ? returns : !s->query->resumes);
        status = present ? kj_add_leaf(s->b, &ir, back ? &backward : &forward, 1, error) : KJ_OK;
        kj_note_child(s->b, &s->children, present);
    }
    kj_ir_release(&ir);
    return status;
}

static void describe_input(kj_builder *b, const kj_ir *ir, const kj_op *op, kj_stretch *stretch)
{
    const kj_operand *operands = kj_operands(ir, op);
    uint32_t targets[KJ_MAX_TABLE_QUBITS], count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (!kj_is_control(operands[i]))
            targets[count++] = kj_qubit_of(operands[i]);
    kj_pauli_masks masks = masks_of(operands, op->operand_count);
    stretch->targets = kj_store_span(b, targets, count, sizeof *targets);
    stretch->controls = masks.controls;
    stretch->ones = masks.ones;
}

static kj_status add_stretches(cutter *s, kj_error **error)
{
    const kj_ir *ir = &s->sited.ir;
    uint32_t site = 0, gates = 0;
    for (size_t first = 0, i = 0; i <= ir->ops.count; i++) {
        const kj_input *input = i < ir->ops.count ? varying_input(s, &ir->ops.items[i]) : NULL;
        if (i < ir->ops.count && !input) {
            bool is_site = site < s->sites && s->sited.ops[site] == i;
            if (is_site && !KJ_PUSH(s->wrt, gates))
                return kj_out_of_memory(error);
            site += is_site;
            gates += kj_is_unitary(&ir->ops.items[i]);
            continue;
        }
        kj_stretch stretch = {.first_site = site - (uint32_t)s->wrt.count, .sites = (uint32_t)s->wrt.count};
        if (input) {
            stretch.input = *input;
            describe_input(s->b, ir, &ir->ops.items[i], &stretch);
        }
        KJ_TRY(KJ_PUSH(s->stretches, stretch) ? add_leaves(s, first, i, error) : kj_out_of_memory(error));
        first = i + 1;
        s->wrt.count = gates = 0;
    }
    return KJ_OK;
}

/* Makes a site of each column that is an entry of an input. */
static bool list_entries(cutter *s)
{
    for (uint32_t column = 0; column < s->query->columns; column++) {
        const kj_input *input = kj_input_of(s->b, s->query->wrt[column]);
        if (!input)
            continue;
        s->varies[input->first_element] = true;
        s->sited.chain.sites[s->sited.chain.site_count++] = (kj_site){column, 1};
        if (!KJ_PUSH(s->entries, s->query->wrt[column]))
            return false;
    }
    return true;
}

static kj_span store_strings(kj_builder *b, const kj_lists *strings)
{
    KJ_ARRAY(kj_pauli_masks) masks = {0};
    for (size_t i = 0, count; i < kj_list_count(strings); i++) {
        const kj_operand *operands = kj_list_at(strings, i, &count);
        b->out_of_memory |= !KJ_PUSH(masks, masks_of(operands, count));
    }
    kj_span span = KJ_STORE_ARRAY(b, masks);
    kj_free(masks.items);
    return span;
}

static kj_status add_rules(cutter *s, const kj_ir *ir, kj_error **error)
{
    kj_builder *b = s->b;
    const kj_query *query = s->query;
    s->varies = kj_allocate(ir->elements, sizeof *s->varies);
    if (!s->varies || !kj_find_whole_sites(b, ir, query, &s->sited, &s->state_parts))
        return kj_out_of_memory(error);
    s->sites = s->sited.chain.site_count - (uint32_t)s->state_parts.count;
    s->scratch = kj_allocate(s->sited.ir.nodes.count, sizeof *s->scratch);
    if (!s->scratch || !list_entries(s))
        return kj_out_of_memory(error);
    KJ_TRY(add_stretches(s, error));
    kj_sweeping data = {.subject = query->subject,
                        .stretches = KJ_STORE_ARRAY(b, s->stretches),
                        .qubits = kj_store_span(b, query->qubits, query->qubit_count, sizeof *query->qubits),
                        .strings = store_strings(b, query->strings),
                        .state_parts = KJ_STORE_ARRAY(b, s->state_parts),
                        .entries = KJ_STORE_ARRAY(b, s->entries)};
    kj_query by_sites = *query;
    by_sites.columns = s->sited.chain.site_count;
    KJ_TRY(kj_add_node(b, KJ_RULE_SWEEPS, ir, &by_sites, KJ_STORE_STRUCT(b, data), &s->children, error));
    return kj_readouts[query->readout].needs_unitary ? kj_add_chain_rule(b, ir, query, &s->sited.chain, error)
                                                     : KJ_OK;
}

static kj_status add_static(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (query->readout == KJ_READ_METRIC_PRODUCT)
        return kj_fail(error, KJ_INVALID, "the metric is by angles, so wrt cannot name the entries of an op");
    if (ir->qubits > KJ_MAX_STATE_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "this derivative needs the whole state, which has %u qubits",
                       ir->qubits);
    cutter s = {.b = b, .query = query};
    kj_status status = add_rules(&s, ir, error);
    void *const owned[] = {s.varies,         s.scratch,   s.state_parts.items, s.entries.items,
                           s.children.items, s.wrt.items, s.stretches.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    kj_sited_release(&s.sited);
    return status;
}

/* `is_dynamic` is also set for a static circuit whose engine is named. That may still decline the leaves. */
static kj_status add_unless_dynamic(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    KJ_TRY(
        kj_check_static(ir, "this derivative needs one final state, so it cannot be taken through", error));
    return add_static(b, ir, query, error);
}

kj_status kj_add_sweeps(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (!b->is_dynamic)
        return add_static(b, ir, query, error);
    /* Deferral keeps what the strings measure, and no more. */
    kj_deferral deferral = {0};
    bool possible = false;
    kj_status status = KJ_OK;
    if (kj_list_count(query->strings) && !kj_defer(ir, query, &deferral, &possible))
        status = kj_out_of_memory(error);
    else if (possible && !deferral.kept.count)
        status = add_static(b, &deferral.ir, query, error);
    else
        status = add_unless_dynamic(b, ir, query, error);
    kj_deferral_release(&deferral);
    return status;
}
