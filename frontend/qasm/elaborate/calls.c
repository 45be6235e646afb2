/* Calls of built-in functions, subroutines and externs. */
#include <string.h>

#include "frontend/qasm/reader.h"
#include "ir/verify.h"

static kj_status call_sizeof(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    qasm_reference array;
    int64_t axis = 0;
    if (!node->a || qasm_length(node->a) > 2)
        return qasm_fail(reader, node->at, "'sizeof' takes an array, and perhaps an axis");
    KJ_TRY(qasm_resolve(reader, node->a, &array));
    if (node->a->next)
        KJ_TRY(qasm_known_integer(reader, node->a->next, "an axis", &axis));
    bool is_register = !array.rank && (array.space == SPACE_QUBITS || array.type.kind == KIND_BITS);
    if (axis < 0 || axis >= array.rank + is_register)
        return qasm_fail(reader, node->a->at, "this is not an array with that axis");
    uint32_t size = array.rank                    ? array.shape[axis]
                    : array.space == SPACE_QUBITS ? array.items.count
                                                  : array.type.width;
    *value = qasm_value_of(KIND_INT, 0, qasm_known(size));
    return KJ_OK;
}

/* The type's letter in a signature, and the type in which its values cross to the host. */
static kj_status extern_type(qasm_reader *reader, const qasm_node *node, char *letter, qasm_type *declared,
                             qasm_type *passed)
{
    qasm_reference reference;
    KJ_TRY(qasm_evaluate_type(reader, node, &reference));
    qasm_type type = reference.type;
    if (reference.space == SPACE_QUBITS || reference.rank || type.kind == KIND_COMPLEX || type.width > 64)
        return qasm_fail(reader, node->at, "an extern can pass only a bool, a real, or at most 64 bits");
    *declared = type;
    *passed = type.kind == KIND_ANGLE ? (qasm_type){KIND_FLOAT, 0} : type;
    int64_t width = 64;
    if (type.kind == KIND_FLOAT && node->a)
        KJ_TRY(qasm_known_integer(reader, node->a, "a size", &width));
    int size = !type.width || type.width > 32 ? 3 : type.width > 16 ? 2 : type.width > 8;
    if (type.kind >= KIND_ANGLE)
        *letter = width <= 32 ? 'f' : 'd';
    else
        *letter = (type.kind == KIND_BOOL ? "????" : type.kind == KIND_INT ? "bhiq" : "BHIQ")[size];
    return KJ_OK;
}

kj_status qasm_declare_extern(qasm_reader *reader, qasm_node *definition)
{
    char *signature;
    qasm_type declared, passed;
    KJ_TRY(QASM_NEW(reader, scratch, signature, qasm_length(definition->a) + 2));
    signature[0] = 'v';
    if (definition->b)
        KJ_TRY(extern_type(reader, definition->b, signature, &declared, &passed));
    char *letter = signature + 1;
    QASM_EACH (type, definition->a)
        KJ_TRY(extern_type(reader, type, letter++, &declared, &passed));
    definition->count = (uint32_t)reader->ir->externs.count;
    qasm_mark(reader, definition->at);
    KJ_TRY(kj_ir_add_extern(reader->ir, definition->symbol->name, definition->symbol->length, signature,
                            reader->error));
    qasm_place_error(reader, definition->at, &reader->ir->externs.items[definition->count].unbound);
    return KJ_OK;
}

static kj_status call_extern(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    const qasm_node *definition = node->symbol->function, *type = definition->a;
    uint32_t *variables, count = 0;
    qasm_type declared, passed;
    char letter;
    KJ_TRY(QASM_NEW(reader, scratch, variables, qasm_length(type)));
    for (const qasm_node *argument = node->a; argument && type;
         argument = argument->next, type = type->next) {
        KJ_TRY(extern_type(reader, type, &letter, &declared, &passed));
        KJ_TRY(qasm_evaluate(reader, argument, value));
        qasm_mark(reader, argument->at);
        KJ_TRY(qasm_cast(reader, value, declared));
        KJ_TRY(qasm_cast(reader, value, passed));
        if (passed.kind == KIND_DURATION)
            KJ_TRY(qasm_real(reader, KJ_NODE_DIVIDE, &value->scalar, qasm_known_real(QASM_SECOND)));
        KJ_TRY(qasm_to_variable(reader, value->scalar, &variables[count++]));
    }
    for (uint32_t i = 0; i < count; i++)
        KJ_TRY(qasm_emit_compute(reader, KJ_COMPUTE_ARGUMENT, variables[i], 0, 0));
    *value = (qasm_value){0};
    KJ_TRY(qasm_temporary(reader, &value->scalar));
    KJ_TRY(
        qasm_emit_compute(reader, KJ_COMPUTE_CALL, (uint32_t)value->scalar.word.bits, definition->count, 0));
    reader->effects++;
    if (!definition->b)
        return KJ_OK;
    KJ_TRY(extern_type(reader, definition->b, &letter, &declared, &value->type));
    KJ_TRY(qasm_wrap(reader, &value->scalar, value->type));
    if (declared.kind == KIND_DURATION)
        KJ_TRY(qasm_real(reader, KJ_NODE_MULTIPLY, &value->scalar, qasm_known_real(QASM_SECOND)));
    return qasm_cast(reader, value, declared);
}

/* Qubits and arrays are passed by reference, and the rest by value. */
static kj_status evaluate_argument(qasm_reader *reader, const qasm_node *parameter, const qasm_node *argument,
                                   qasm_reference *given)
{
    if (parameter->a->operation == WORD_QUBIT)
        return qasm_resolve_qubits(reader, argument, given);
    if (parameter->a->b || parameter->a->c)
        return qasm_resolve(reader, argument, given);
    KJ_TRY(qasm_evaluate(reader, argument, &given->value));
    return qasm_detach(reader, &given->value);
}

static kj_status bind_parameter(qasm_reader *reader, const qasm_node *parameter, const char *at,
                                qasm_reference *given)
{
    qasm_reference wanted;
    const char *name = parameter->symbol->name;
    KJ_TRY(qasm_evaluate_type(reader, parameter->a, &wanted));
    qasm_mark(reader, at);
    if (wanted.space == SPACE_QUBITS) {
        if (given->items.count != wanted.type.width)
            return qasm_fail(reader, at, "'%s' takes %u qubit%s, but this has %u", name, wanted.type.width,
                             qasm_plural(wanted.type.width), given->items.count);
        given->is_register = wanted.is_register;
    } else if (wanted.rank) {
        bool reals =
            given->space == SPACE_INPUTS && given->type.kind == KIND_FLOAT && wanted.type.kind == KIND_ANGLE;
        if (given->rank != wanted.rank || (given->type.kind != wanted.type.kind && !reals) ||
            (wanted.shape && memcmp(given->shape, wanted.shape, wanted.rank * sizeof *wanted.shape) != 0))
            return qasm_fail(reader, at, "this is not an array of the type and shape that '%s' takes", name);
        given->read_only |= parameter->operation != WORD_MUTABLE;
    } else {
        KJ_TRY(qasm_allocate(reader, &wanted));
        KJ_TRY(qasm_store(reader, &wanted, &given->value));
        *given = wanted;
    }
    qasm_mark(reader, parameter->at);
    return qasm_bind(reader, parameter->symbol, given);
}

static kj_status call_subroutine(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    const qasm_node *definition = node->symbol->function, *argument = node->a;
    qasm_reference *given, *result;
    uint32_t qubit_arguments = 0;
    KJ_TRY(qasm_spend(reader, 4));
    KJ_TRY(QASM_NEW(reader, scratch, result, qasm_length(argument) + 1));
    given = result + 1;
    for (const qasm_node *parameter = definition->a; parameter && argument; parameter = parameter->next) {
        given->space = SPACE_VALUE;
        KJ_TRY(evaluate_argument(reader, parameter, argument, given++));
        qubit_arguments += parameter->a->operation == WORD_QUBIT;
        argument = argument->next;
    }
    qasm_mark(reader, node->at);
    if (qubit_arguments > 1)
        KJ_TRY(qasm_check_distinct(reader, result + 1, qasm_length(node->a), node->symbol->name));
    reader->effects++;
    reader->call++;
    qasm_scope scope = qasm_enter_scope(reader);
    if (definition->b) {
        KJ_TRY(qasm_evaluate_type(reader, definition->b, result));
        KJ_TRY(qasm_allocate(reader, result));
    }

    qasm_scope locals = qasm_enter_scope(reader);
    given = result + 1;
    argument = node->a;
    for (const qasm_node *parameter = definition->a; parameter && argument; parameter = parameter->next) {
        KJ_TRY(bind_parameter(reader, parameter, argument->at, given++));
        argument = argument->next;
    }
    qasm_frame frame;
    qasm_enter_frame(reader, &frame, HOLDS_RETURN, definition, definition->holds);
    frame.result = definition->b ? result : NULL;
    KJ_TRY(qasm_elaborate(reader, definition->c));
    if (definition->b && !reader->flow && !frame.level)
        return qasm_fail(reader, definition->at, "'%s' ends without returning a value", node->symbol->name);
    KJ_TRY(qasm_leave_frame(reader, &frame));
    qasm_leave_scope(reader, &locals);

    *value = (qasm_value){0};
    if (definition->b) {
        KJ_TRY(qasm_load(reader, result, value));
        KJ_TRY(qasm_detach(reader, value));
    }
    /* The value's parts must outlive the scope. */
    scope.scratch = reader->scratch.top;
    qasm_leave_scope(reader, &scope);
    reader->call--;
    return KJ_OK;
}

kj_status qasm_call(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    const qasm_node *definition = node->symbol->function;
    const char *name = node->symbol->name;
    if (!definition)
        return (strcmp(name, "sizeof") ? qasm_call_built_in : call_sizeof)(reader, node, value);
    KJ_TRY(kj_check_count(name, "takes", qasm_length(definition->a), "argument", qasm_length(node->a),
                          reader->error));
    return (definition->kind == NODE_DEF ? call_subroutine : call_extern)(reader, node, value);
}
