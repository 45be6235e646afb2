#include "passes/derive/dependence.h"

#include <stdlib.h>

#include "ir/angles.h"
#include "ir/dynamic.h"
#include "ir/gates.h"
#include "support/bits.h"

typedef struct column {
    uint32_t element, index;
} column;

static int compare_columns(const void *a, const void *b)
{
    uint32_t left = ((const column *)a)->element, right = ((const column *)b)->element;
    return (left > right) - (left < right);
}

/* Which operands' values the derivatives of a link are made of. */
static void ask_for_values(kj_link *link, kj_node node)
{
    bool left = true, right = kj_node_arity(node.kind) == 2;
    switch (node.kind) {
    case KJ_NODE_NEGATE:
    case KJ_NODE_HALVE:
    case KJ_NODE_ADD:
    case KJ_NODE_SUBTRACT: left = right = false; break;
    case KJ_NODE_MULTIPLY:
        left = link->operands[1] != KJ_FIXED;
        right = link->operands[0] != KJ_FIXED;
        break;
    case KJ_NODE_DIVIDE: left = link->operands[1] != KJ_FIXED; break;
    default: break;
    }
    link->values[0] = left ? node.left : KJ_FIXED;
    link->values[1] = right ? node.right : KJ_FIXED;
}

static void make_links(kj_chain *chain, const kj_ir *ir, const column *sorted, uint32_t *slots)
{
    for (size_t i = 0; i < ir->nodes.count; i++) {
        kj_node node = ir->nodes.items[i];
        unsigned arity = kj_node_arity(node.kind);
        slots[i] = KJ_FIXED;
        if (node.kind == KJ_NODE_PARAMETER) {
            const column *found =
                bsearch(&(column){node.left, 0}, sorted, chain->columns, sizeof *sorted, compare_columns);
            slots[i] = found ? found->index : KJ_FIXED;
        }
        kj_link link = {
            .kind = node.kind,
            .operands = {arity ? slots[node.left] : KJ_FIXED, arity == 2 ? slots[node.right] : KJ_FIXED}};
        if (link.operands[0] == KJ_FIXED && link.operands[1] == KJ_FIXED)
            continue;
        ask_for_values(&link, node);
        slots[i] = chain->columns + chain->link_count;
        chain->links[chain->link_count++] = link;
    }
}

/* Gives the chain only the nodes that its links ask for. */
static bool copy_needed_nodes(kj_chain *chain, const kj_ir *ir)
{
    kj_ir copy = {0};
    kj_angle_copier copier = {.from = ir, .to = &copy};
    bool ok = true;
    for (size_t i = 0; ok && i < 2 * (size_t)chain->link_count; i++) {
        uint32_t *value = &chain->links[i / 2].values[i % 2];
        if (*value != KJ_FIXED) {
            *value = kj_angle_copy(&copier, *value);
            ok = *value != KJ_NO_ANGLE;
        }
    }
    chain->nodes = copy.nodes.items;
    chain->node_count = (uint32_t)copy.nodes.count;
    kj_angle_copier_release(&copier);
    return ok;
}

/* `slots` gets each node's slot. */
static bool link_nodes(kj_chain *chain, const kj_ir *ir, const uint32_t *wrt, uint32_t columns,
                       uint32_t *slots)
{
    *chain = (kj_chain){.columns = columns,
                        .elements = ir->elements,
                        .numbers = ir->numbers.items,
                        .links = kj_allocate(ir->nodes.count, sizeof *chain->links)};
    column *sorted = kj_allocate(columns, sizeof *sorted);
    bool ok = chain->links && sorted;
    if (ok) {
        for (uint32_t i = 0; i < columns; i++)
            sorted[i] = (column){wrt[i], i};
        qsort(sorted, columns, sizeof *sorted, compare_columns);
        make_links(chain, ir, sorted, slots);
        ok = copy_needed_nodes(chain, ir);
    }
    kj_free(sorted);
    return ok;
}

bool kj_chain_build(kj_chain *chain, const kj_ir *ir, const uint32_t *wrt, uint32_t columns, uint32_t extra,
                    uint32_t *ops)
{
    *chain = (kj_chain){0};
    uint32_t *slots = kj_allocate(ir->nodes.count, sizeof *slots);
    bool ok = slots && link_nodes(chain, ir, wrt, columns, slots);
    chain->sites = kj_allocate(ir->words.count + extra, sizeof *chain->sites);
    ok = ok && chain->sites;
    for (uint32_t i = 0; ok && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const kj_angle *angles = kj_arguments(ir, op);
        uint32_t varying = KJ_FIXED;
        for (uint32_t k = 0; k < kj_angle_count(op); k++)
            varying = KJ_MIN(varying, slots[angles[k]]);
        for (uint32_t k = 0; varying != KJ_FIXED && k < kj_angle_count(op); k++) {
            kj_site site = {slots[angles[k]], op->kind == KJ_OP_ROTATION ? -0.5F : 1};
            ops[chain->site_count] = i;
            chain->sites[chain->site_count++] = site.slot == KJ_FIXED ? (kj_site){varying, 0} : site;
        }
    }
    kj_free(slots);
    return ok;
}

void kj_chain_release(kj_chain *chain)
{
    kj_free(chain->nodes);
    kj_free(chain->links);
    kj_free(chain->sites);
    *chain = (kj_chain){0};
}

static bool is_symbolic(const kj_ir *ir, const kj_op *op)
{
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (!kj_node_is_constant(ir->nodes.items[kj_arguments(ir, op)[i]].kind))
            return true;
    return false;
}

static bool lower_symbolic_gates(const kj_ir *ir, bool keeps_phase, kj_ir *lowered)
{
    kj_status status = kj_check_static(ir, "", NULL);
    bool is_dynamic = status == KJ_INVALID,
         ok = (is_dynamic || status == KJ_OK) && kj_ir_copy_data(ir, lowered);
    for (size_t i = 0; ok && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (op->kind == KJ_OP_GATE && is_symbolic(ir, op))
            ok = kj_gate_expand(lowered, ir, op);
        else if ((is_dynamic || op->kind != KJ_OP_MEASURE) && op->kind != KJ_OP_BLOCK)
            ok = kj_ir_append_copy(lowered, ir, op);
    }
    size_t kept = 0;
    for (size_t i = 0; i < lowered->ops.count; i++)
        if (keeps_phase || lowered->ops.items[i].operand_count || kj_is_classical(&lowered->ops.items[i]))
            lowered->ops.items[kept++] = lowered->ops.items[i];
    lowered->ops.count = kept;
    return ok;
}

bool kj_find_sites(const kj_ir *ir, const kj_query *query, uint32_t extra, kj_sited *sited)
{
    *sited = (kj_sited){0};
    /* Final states have the phase, so it must be undone before they give a gradient by the initial ones. */
    bool keeps_phase = query->subject == KJ_OF_STATE || (query->resumes && query->given);
    if (!lower_symbolic_gates(ir, keeps_phase, &sited->ir))
        return false;
    sited->ops = kj_allocate(sited->ir.words.count, sizeof *sited->ops);
    return sited->ops &&
           kj_chain_build(&sited->chain, &sited->ir, query->wrt, query->columns, extra, sited->ops);
}

void kj_sited_release(kj_sited *sited)
{
    kj_ir_release(&sited->ir);
    kj_chain_release(&sited->chain);
    kj_free(sited->ops);
    sited->ops = NULL;
}
