#include "ir/structure.h"

#include <string.h>

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/tables.h"
#include "support/bits.h"

typedef struct copier {
    const kj_ir *ir;
    kj_ir *copy;
    kj_angle *copies;         /* for each node that was copied, its new index plus 1 */
    KJ_ARRAY(kj_angle) stack; /* expressions may be too deep for recursion */
    KJ_ARRAY(kj_angle) done;  /* the nodes that were copied */
} copier;

/* A constant is copied at each use, so that it does not matter whether the user shared it. */
static kj_angle copy_leaf(copier *c, kj_node node)
{
    if (node.kind == KJ_NODE_NUMBER) {
        if (!KJ_PUSH(c->copy->numbers, c->ir->numbers.items[node.left]))
            return KJ_NO_ANGLE;
        node.left = (uint32_t)c->copy->numbers.count - 1;
    }
    return KJ_PUSH(c->copy->nodes, node) ? (kj_angle)c->copy->nodes.count - 1 : KJ_NO_ANGLE;
}

static bool is_ready(const copier *c, kj_angle angle)
{
    return kj_node_arity(c->ir->nodes.items[angle].kind) == 0 || c->copies[angle];
}

static kj_angle copy_ready(copier *c, kj_angle angle)
{
    kj_node node = c->ir->nodes.items[angle];
    return kj_node_arity(node.kind) ? c->copies[angle] - 1 : copy_leaf(c, node);
}

static kj_angle copy_angle(copier *c, kj_angle root)
{
    if (!is_ready(c, root) && !KJ_PUSH(c->stack, root))
        return KJ_NO_ANGLE;
    while (c->stack.count) {
        kj_angle angle = c->stack.items[c->stack.count - 1];
        kj_node node = c->ir->nodes.items[angle];
        bool binary = kj_node_arity(node.kind) == 2;
        kj_angle needed = binary && is_ready(c, node.left) ? node.right : node.left;
        if (!is_ready(c, needed)) {
            if (!KJ_PUSH(c->stack, needed))
                return KJ_NO_ANGLE;
            continue;
        }
        node.left = copy_ready(c, node.left);
        node.right = binary ? copy_ready(c, node.right) : 0;
        if (node.left == KJ_NO_ANGLE || node.right == KJ_NO_ANGLE || !KJ_PUSH(c->copy->nodes, node) ||
            !KJ_PUSH(c->done, angle))
            return KJ_NO_ANGLE;
        c->copies[angle] = (kj_angle)c->copy->nodes.count;
        c->stack.count--;
    }
    return copy_ready(c, root);
}

static bool copy_op(copier *c, const kj_op *op)
{
    if (!kj_ir_append_copy(c->copy, c->ir, op))
        return false;
    uint32_t *arguments = kj_arguments(c->copy, &c->copy->ops.items[c->copy->ops.count - 1]);
    for (uint32_t i = 0; i < kj_angle_count(op); i++) {
        arguments[i] = copy_angle(c, arguments[i]);
        if (arguments[i] == KJ_NO_ANGLE)
            return false;
    }
    if (!kj_has_numbers(op))
        return true;
    const double *numbers = c->ir->numbers.items + arguments[0];
    arguments[0] = (uint32_t)c->copy->numbers.count;
    return KJ_APPEND(c->copy->numbers, numbers, kj_number_count(c->ir, op));
}

bool kj_ir_extract(const kj_ir *ir, size_t first, size_t count, bool only_gates, kj_angle *scratch,
                   kj_ir *copy)
{
    copier c = {
        .ir = ir, .copy = copy, .copies = scratch ? scratch : kj_allocate(ir->nodes.count, sizeof *scratch)};
    copy->qubits = ir->qubits;
    copy->elements = ir->elements;
    bool ok = c.copies && KJ_RESERVE(copy->ops, count) && kj_ir_share_tables(ir, copy);
    for (size_t i = first; ok && i < first + count; i++)
        if (!only_gates || kj_is_straight(&ir->ops.items[i]))
            ok = copy_op(&c, &ir->ops.items[i]);
    for (size_t i = 0; scratch && i < c.done.count; i++)
        scratch[c.done.items[i]] = 0;
    if (!scratch)
        kj_free(c.copies);
    kj_free(c.stack.items);
    kj_free(c.done.items);
    return ok;
}

bool kj_ir_canonical(const kj_ir *ir, size_t first, size_t count, kj_ir *copy)
{
    copy->bits = ir->bits;
    copy->variables = ir->variables;
    copy->outputs = ir->outputs;
    return kj_ir_extract(ir, first, count, false, NULL, copy);
}

bool kj_ir_copy_data(const kj_ir *ir, kj_ir *copy)
{
    *copy =
        (kj_ir){.qubits = ir->qubits, .bits = ir->bits, .elements = ir->elements, .variables = ir->variables};
    return KJ_APPEND(copy->nodes, ir->nodes.items, ir->nodes.count) &&
           KJ_APPEND(copy->numbers, ir->numbers.items, ir->numbers.count) && kj_ir_share_tables(ir, copy);
}

bool kj_ir_clone(const kj_ir *ir, kj_ir *copy)
{
    return kj_ir_copy_data(ir, copy) && KJ_APPEND(copy->ops, ir->ops.items, ir->ops.count) &&
           KJ_RESERVE(copy->words, ir->words.count + 1) &&
           KJ_APPEND(copy->words, ir->words.items, ir->words.count);
}

void kj_ir_tag_numbers(kj_ir *ir)
{
    kj_ir_release_tables(ir);
    for (size_t i = 0; i < ir->numbers.count; i++)
        ir->numbers.items[i] = (double)(i + 1);
}

uint32_t kj_ir_trim_elements(kj_ir *ir)
{
    uint32_t first = UINT32_MAX, end = 0;
    for (size_t i = 0; i < ir->nodes.count; i++) {
        if (ir->nodes.items[i].kind == KJ_NODE_PARAMETER) {
            first = KJ_MIN(first, ir->nodes.items[i].left);
            end = KJ_MAX(end, ir->nodes.items[i].left + 1);
        }
    }
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (op->kind == KJ_OP_MAP) {
            uint32_t bits = 2 * kj_role_count(ir, op, KJ_ROLE_TARGET) + kj_role_count(ir, op, KJ_ROLE_SELECT);
            first = KJ_MIN(first, *kj_arguments(ir, op));
            end = KJ_MAX(end, *kj_arguments(ir, op) + (2U << bits));
        }
    }
    first = KJ_MIN(first, end);
    for (size_t i = 0; i < ir->nodes.count; i++)
        ir->nodes.items[i].left -= ir->nodes.items[i].kind == KJ_NODE_PARAMETER ? first : 0;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_MAP)
            *kj_arguments(ir, &ir->ops.items[i]) -= first;
    ir->elements = end - first;
    return first;
}

bool kj_ir_add_parities(kj_ir *ir, const kj_ir *other)
{
    return KJ_RESERVE(ir->observables.items, other->observables.items.count) &&
           KJ_RESERVE(ir->observables.ends, other->observables.ends.count) &&
           kj_lists_extend(&ir->detectors, &other->detectors) &&
           kj_lists_extend(&ir->observables, &other->observables);
}

kj_status kj_ir_copy_parameters(const kj_ir *ir, kj_ir *copy, kj_error **error)
{
    copy->elements = 0;
    copy->state_input = ir->state_input;
    copy->zero_bits = ir->zero_bits;
    for (size_t i = 0; i < ir->parameters.count; i++) {
        const kj_parameter *parameter = &ir->parameters.items[i];
        KJ_TRY(kj_ir_add_parameter(copy, parameter->name, strlen(parameter->name), parameter->shape,
                                   parameter->rank, error));
    }
    for (size_t i = 0; i < ir->externs.count; i++) {
        const kj_extern *declared = &ir->externs.items[i];
        KJ_TRY(kj_ir_add_extern(copy, declared->name, strlen(declared->name), declared->signature, error));
        kj_error_free(copy->externs.items[i].unbound);
        kj_error_copy(&copy->externs.items[i].unbound, declared->unbound);
    }
    return kj_ir_add_parities(copy, ir) ? KJ_OK : kj_out_of_memory(error);
}

static kj_digest hash_lists(const kj_lists *lists)
{
    const kj_digest parts[] = {kj_hash(lists->items.items, lists->items.count * sizeof(uint32_t)),
                               kj_hash(lists->ends.items, lists->ends.count * sizeof(size_t))};
    return lists->ends.count ? kj_hash(parts, sizeof parts) : (kj_digest){0};
}

kj_digest kj_ir_digest(const kj_ir *ir, const kj_lists *strings)
{
    const kj_parameter *input = ir->state_input ? &ir->parameters.items[ir->state_input - 1] : NULL;
    const uint32_t sizes[] = {ir->qubits,  ir->bits,      ir->elements,
                              ir->outputs, ir->variables, input ? input->first_element + 1 : 0};
    const kj_digest parts[] = {
        kj_hash(sizes, sizeof sizes),
        kj_hash(ir->ops.items, ir->ops.count * sizeof(kj_op)),
        kj_hash(ir->words.items, ir->words.count * sizeof(uint32_t)),
        kj_hash(ir->nodes.items, ir->nodes.count * sizeof(kj_node)),
        hash_lists(strings),
        hash_lists(&ir->detectors),
        hash_lists(&ir->observables),
    };
    return kj_hash(parts, sizeof parts);
}

uint32_t kj_differentiable_elements(const kj_ir *ir)
{
    return ir->elements + (ir->state_input ? ir->parameters.items[ir->state_input - 1].element_count : 0);
}

uint32_t kj_state_input_part(const kj_ir *ir, uint32_t element)
{
    if (!ir->state_input)
        return KJ_NO_PART;
    const kj_parameter *input = &ir->parameters.items[ir->state_input - 1];
    bool imaginary = element >= ir->elements;
    uint32_t amplitude = element - (imaginary ? ir->elements : input->first_element);
    return amplitude < input->element_count ? 2 * amplitude + imaginary : KJ_NO_PART;
}
