#include "ir/structure.h"

#include <string.h>

#include "ir/angles.h"
#include "ir/classical.h"
#include "support/bits.h"

typedef struct copier {
    const kj_ir *ir;
    kj_ir *copy;
    kj_angle *copies;         /* for each node that was copied, its new index plus 1 */
    KJ_ARRAY(kj_angle) stack; /* expressions may be too deep for recursion */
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
        if (node.left == KJ_NO_ANGLE || node.right == KJ_NO_ANGLE || !KJ_PUSH(c->copy->nodes, node))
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
    if (op->kind != KJ_OP_MATRIX)
        return true;
    const double *matrix = c->ir->numbers.items + arguments[0];
    uint64_t size = kj_bit(op->operand_count - kj_control_count(c->ir, op));
    arguments[0] = (uint32_t)c->copy->numbers.count;
    return KJ_APPEND(c->copy->numbers, matrix, 2 * size * size);
}

bool kj_ir_canonical(const kj_ir *ir, size_t first, size_t count, kj_ir *copy)
{
    copier c = {.ir = ir, .copy = copy, .copies = kj_allocate(ir->nodes.count, sizeof *c.copies)};
    copy->qubits = ir->qubits;
    copy->bits = ir->bits;
    copy->elements = ir->elements;
    copy->variables = ir->variables;
    copy->outputs = ir->outputs;
    bool ok = c.copies && KJ_RESERVE(copy->ops, count);
    for (size_t i = first; ok && i < first + count; i++)
        ok = copy_op(&c, &ir->ops.items[i]);
    kj_free(c.copies);
    kj_free(c.stack.items);
    return ok;
}

kj_status kj_ir_copy_parameters(const kj_ir *ir, kj_ir *copy, kj_error **error)
{
    copy->elements = 0;
    copy->state_input = ir->state_input;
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
    return KJ_OK;
}

void kj_ir_serialize(const kj_ir *ir, kj_text *bytes)
{
    const uint64_t sizes[] = {ir->qubits,    ir->bits,        ir->elements,   ir->outputs,
                              ir->ops.count, ir->words.count, ir->nodes.count};
    kj_text_append(bytes, (const char *)sizes, sizeof sizes);
    kj_text_append(bytes, (const char *)ir->ops.items, ir->ops.count * sizeof(kj_op));
    kj_text_append(bytes, (const char *)ir->words.items, ir->words.count * sizeof(uint32_t));
    kj_text_append(bytes, (const char *)ir->nodes.items, ir->nodes.count * sizeof(kj_node));
}
