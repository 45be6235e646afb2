/* Elaborating statements: what is known is done at once, and the rest becomes IR. */
#include <math.h>

#include "frontend/qasm/reader.h"

void qasm_release_temporaries(qasm_reader *reader, size_t count)
{
    while (reader->temporaries.count > count)
        reader->free_variables.items[reader->free_variables.count++] =
            reader->temporaries.items[--reader->temporaries.count];
}

static kj_status assign(qasm_reader *reader, const qasm_reference *target, const qasm_node *source,
                        const char *at)
{
    if (source->kind == NODE_SET) {
        uint32_t count = qasm_length(source->a), index = 0;
        if (!target->rank || count != target->shape[0])
            return qasm_fail(reader, source->at,
                             "this has %u member%s, which is not the size of what it fills", count,
                             qasm_plural(count));
        QASM_EACH (member, source->a) {
            qasm_reference row = *target;
            row.rank--;
            row.shape++;
            qasm_select_run(&row.items, index++, target->items.count / count);
            KJ_TRY(assign(reader, &row, member, at));
        }
        return KJ_OK;
    }
    qasm_reference from;
    if (source->kind == NODE_MEASURE)
        KJ_TRY(qasm_resolve_qubits(reader, source->a, &from));
    else if (target->rank)
        KJ_TRY(qasm_resolve(reader, source, &from));
    else
        KJ_TRY(qasm_evaluate(reader, source, &from.value));
    qasm_mark(reader, at);
    if (source->kind == NODE_MEASURE)
        return qasm_measure_into(reader, &from, target);
    return target->rank ? qasm_copy_array(reader, target, &from) : qasm_store(reader, target, &from.value);
}

static kj_status elaborate_assignment(qasm_reader *reader, const qasm_node *node)
{
    qasm_reference target;
    qasm_value value, operand;
    KJ_TRY(qasm_resolve(reader, node->a, &target));
    if (!node->operation)
        return assign(reader, &target, node->b, node->a->at);
    KJ_TRY(qasm_evaluate(reader, node->b, &operand));
    qasm_mark(reader, node->at);
    KJ_TRY(qasm_load(reader, &target, &value));
    KJ_TRY(qasm_binary(reader, node->operation, &value, &operand));
    return qasm_store(reader, &target, &value);
}

static kj_status declare_qubits(qasm_reader *reader, qasm_reference *reference)
{
    uint32_t count = reference->type.width;
    if (reader->has_physical_qubits)
        return qasm_fail(reader, NULL, "a circuit cannot use both declared qubits and physical ones");
    if (count > KJ_MAX_QUBITS - reader->ir->qubits)
        return qasm_refuse(reader, NULL, "a circuit may have at most %d qubits", KJ_MAX_QUBITS);
    reader->has_declared_qubits = true;
    reference->items = (qasm_selection){NULL, reader->ir->qubits, count, 1};
    reader->ir->qubits += count;
    return KJ_OK;
}

static kj_status declare_input(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    if (reference->type.kind == KIND_COMPLEX || reference->type.width > 64)
        return qasm_fail(reader, node->a->at, "an input must be real, or have at most 64 bits");
    /* Reducing an input modulo 2 pi would make it jump, and the circuit with it. */
    if (reference->type.kind == KIND_ANGLE)
        reference->type = (qasm_type){KIND_FLOAT, 0};
    uint64_t shape[KJ_MAX_RANK];
    for (uint32_t axis = 0; axis < reference->rank; axis++)
        shape[axis] = reference->shape[axis];
    uint32_t first = reader->ir->elements;
    KJ_TRY(kj_ir_add_parameter(reader->ir, node->symbol->name, node->symbol->length, shape, reference->rank,
                               reader->error));
    reference->space = SPACE_INPUTS;
    reference->read_only = true;
    reference->items = (qasm_selection){NULL, first, reader->ir->elements - first, 1};
    return KJ_OK;
}

static kj_status declare_variable(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    KJ_TRY(qasm_allocate(reader, reference));
    if (node->a->operation == WORD_BIT && !reader->scope && !reference->rank &&
        node->operation != WORD_CONST) {
        if (reference->items.count > KJ_MAX_BITS - reader->ir->bits)
            return qasm_refuse(reader, NULL, "a circuit may have at most %d classical bits", KJ_MAX_BITS);
        for (uint32_t i = 0; i < reference->items.count; i++) {
            qasm_cell *cell = &reader->cells.items[reference->items.first + i];
            cell->is_output = true;
            cell->home = reader->ir->bits++;
        }
    }
    qasm_kind kind = reference->type.kind;
    if (node->operation == WORD_OUTPUT && !reader->scope && !reference->rank &&
        node->a->operation != WORD_BIT && kind <= KIND_UINT && !KJ_PUSH(reader->outputs, *reference))
        return kj_out_of_memory(reader->error);
    if (node->a->operation == WORD_STRETCH && !reference->rank)
        reader->cells.items[reference->items.first].value = qasm_known_real(NAN);
    if (node->b && !reader->flow)
        KJ_TRY(assign(reader, reference, node->b, node->b->at));
    reference->read_only = node->operation == WORD_CONST;
    return KJ_OK;
}

static kj_status elaborate_declaration(qasm_reader *reader, const qasm_node *node)
{
    qasm_reference reference = {0};
    KJ_TRY(qasm_evaluate_type(reader, node->a, &reference));
    if (node->a->c)
        return qasm_fail(reader, node->a->at, "only a subroutine's parameter may leave its sizes open");
    qasm_mark(reader, node->at);
    if (reference.space == SPACE_QUBITS)
        KJ_TRY(declare_qubits(reader, &reference));
    else if (node->operation == WORD_INPUT)
        KJ_TRY(declare_input(reader, node, &reference));
    else
        KJ_TRY(declare_variable(reader, node, &reference));
    qasm_mark(reader, node->at);
    return qasm_bind(reader, node->symbol, &reference);
}

static kj_status elaborate_alias(qasm_reader *reader, const qasm_node *node)
{
    qasm_reference reference;
    KJ_TRY(qasm_resolve(reader, node->a, &reference));
    if (reference.space == SPACE_VALUE)
        return qasm_fail(reader, node->a->at,
                         "'let' names qubits or variables; for a value, declare a constant");
    qasm_mark(reader, node->at);
    return qasm_bind(reader, node->symbol, &reference);
}

static kj_status elaborate_reset(qasm_reader *reader, const qasm_node *node)
{
    /* The specification has no reset in a gate, but that is how Qiskit writes `initialize`. */
    if (reader->modifiers)
        return qasm_fail(reader, node->at,
                         "a gate that resets cannot be controlled, inverted or raised to a power");
    QASM_EACH (operand, node->a) {
        qasm_reference qubits;
        KJ_TRY(qasm_resolve_qubits(reader, operand, &qubits));
        KJ_TRY(qasm_spend(reader, qubits.items.count));
        for (uint32_t i = 0; i < qubits.items.count; i++) {
            kj_operand target = kj_make_operand(qasm_selected(&qubits.items, i), KJ_ROLE_TARGET);
            KJ_TRY(kj_ir_add(reader->ir, KJ_OP_RESET, 0, &target, 1, NULL, reader->error));
        }
    }
    return KJ_OK;
}

/* Writes the statement out under a condition for each value of a run-time index. */
static kj_status elaborate_cases(qasm_reader *reader, const qasm_node *node, const qasm_open_index *index)
{
    qasm_assumption assumed = {reader->assumptions, index->node, 0, reader->call};
    KJ_TRY(qasm_prepare_structure(reader, node));
    for (; assumed.value < index->extent; assumed.value++) {
        size_t temporaries = reader->temporaries.count;
        qasm_scalar matches = index->value;
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_EQUAL, &matches, assumed.value));
        KJ_TRY(qasm_open_if(reader, matches));
        qasm_release_temporaries(reader, temporaries);
        reader->assumptions = &assumed;
        kj_status status = qasm_elaborate(reader, node);
        reader->assumptions = assumed.outer;
        KJ_TRY(status);
        KJ_TRY(qasm_close(reader));
    }
    return KJ_OK;
}

static kj_status elaborate_by_kind(qasm_reader *reader, const qasm_node *node)
{
    qasm_reference reference;
    switch (node->kind) {
    case NODE_APPLY: return qasm_apply(reader, node);
    case NODE_UNITARY: return qasm_apply_unitary(reader, node);
    case NODE_RESET: return elaborate_reset(reader, node);
    case NODE_ASSIGN: return elaborate_assignment(reader, node);
    case NODE_DECLARE: return elaborate_declaration(reader, node);
    case NODE_ALIAS: return elaborate_alias(reader, node);
    case NODE_BLOCK: return qasm_elaborate_block(reader, node->a);
    case NODE_BRANCH: return qasm_branch(reader, node);
    case NODE_FOR: return qasm_for(reader, node);
    case NODE_WHILE: return qasm_while(reader, node);
    case NODE_JUMP: return qasm_jump(reader, node);
    case NODE_IDLE: /* nothing happens to the state, but the names must exist */
        if (node->b)
            KJ_TRY(qasm_evaluate(reader, node->b, &reference.value));
        QASM_EACH (operand, node->a)
            KJ_TRY(qasm_resolve(reader, operand, &reference));
        return KJ_OK;
    default: /* an expression, whose value is not wanted */
        if (node->a->kind != NODE_MEASURE)
            return qasm_evaluate(reader, node->a, &reference.value);
        KJ_TRY(qasm_resolve_qubits(reader, node->a->a, &reference));
        return qasm_measure(reader, &reference, NULL);
    }
}

kj_status qasm_elaborate(qasm_reader *reader, const qasm_node *statement)
{
    qasm_mark(reader, statement->at);
    KJ_TRY(qasm_spend(reader, 2));
    KJ_TRY(qasm_descend(reader));
    uint32_t depth = reader->depth;
    uint64_t effects = reader->effects;
    size_t temporaries = reader->temporaries.count;
    kj_arena_mark mark = reader->scratch.top;
    kj_status status = elaborate_by_kind(reader, statement);
    if (status != KJ_OK) {
        qasm_open_index index;
        if (statement->kind > NODE_EXPRESSION)
            reader->open_index.node = NULL;
        if (!qasm_catch_open_index(reader, effects, &index))
            return status;
        reader->depth = depth;
        KJ_TRY(elaborate_cases(reader, statement, &index));
    }
    qasm_release_temporaries(reader, temporaries);
    if (statement->kind != NODE_DECLARE && statement->kind != NODE_ALIAS)
        kj_arena_rewind(&reader->scratch, mark);
    reader->depth--;
    return KJ_OK;
}

kj_status qasm_elaborate_list(qasm_reader *reader, const qasm_node *statements)
{
    for (; statements && !reader->flow; statements = statements->next)
        KJ_TRY(qasm_elaborate(reader, statements));
    return KJ_OK;
}

kj_status qasm_elaborate_block(qasm_reader *reader, const qasm_node *statements)
{
    qasm_scope scope = qasm_enter_scope(reader);
    KJ_TRY(qasm_elaborate_list(reader, statements));
    qasm_leave_scope(reader, &scope);
    return KJ_OK;
}
