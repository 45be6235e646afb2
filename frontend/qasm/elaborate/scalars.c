/* Arithmetic on scalars: done now if it can be, and else left to an angle expression or to classical ops. */
#include "frontend/qasm/reader.h"
#include "ir/angles.h"

kj_status qasm_take_variable(qasm_reader *reader, uint32_t *variable)
{
    if (reader->free_variables.count) {
        *variable = reader->free_variables.items[--reader->free_variables.count];
        return KJ_OK;
    }
    if (reader->ir->variables >= KJ_MAX_VARIABLES)
        return qasm_refuse(reader, NULL, "at most %d values may be unknown at once until the circuit runs",
                           KJ_MAX_VARIABLES);
    /* Room for them all, so that freeing one cannot fail. */
    if (!KJ_RESERVE(reader->free_variables, reader->ir->variables + 1))
        return kj_out_of_memory(reader->error);
    *variable = reader->ir->variables++;
    return KJ_OK;
}

kj_status qasm_temporary(qasm_reader *reader, qasm_scalar *temporary)
{
    uint32_t variable;
    KJ_TRY(qasm_take_variable(reader, &variable));
    *temporary = (qasm_scalar){PLACE_VARIABLE, {.bits = variable}};
    return KJ_PUSH(reader->temporaries, variable) ? KJ_OK : kj_out_of_memory(reader->error);
}

kj_status qasm_emit_compute(qasm_reader *reader, kj_computation computation, uint32_t variable, uint32_t a,
                            uint32_t b)
{
    if (reader->gate_calls)
        return qasm_fail(reader, NULL,
                         "within a gate, a value that is known only at run time can only go into an angle");
    return kj_ir_add(reader->ir, KJ_OP_COMPUTE, computation, NULL, 0, (uint32_t[]){variable, a, b},
                     reader->error);
}

static kj_status compute_angle(qasm_reader *reader, uint32_t variable, kj_angle angle)
{
    kj_node node = reader->ir->nodes.items[angle];
    double constant;
    if (kj_ir_constant(reader->ir, angle, &constant))
        return qasm_set_variable(reader, variable, qasm_known_real(constant));
    if (node.kind == KJ_NODE_PARAMETER)
        return qasm_emit_compute(reader, KJ_COMPUTE_INPUT, variable, node.left, 0);
    if (node.kind == KJ_NODE_VARIABLE)
        return qasm_emit_compute(reader, KJ_COMPUTE_COPY, variable, node.left, 0);
    uint32_t left, right = 0;
    KJ_TRY(qasm_descend(reader));
    KJ_TRY(qasm_to_variable(reader, (qasm_scalar){PLACE_ANGLE, {.bits = node.left}}, &left));
    if (kj_node_arity(node.kind) == 2)
        KJ_TRY(qasm_to_variable(reader, (qasm_scalar){PLACE_ANGLE, {.bits = node.right}}, &right));
    reader->depth--;
    return qasm_emit_compute(reader, kj_real_computation(node.kind), variable, left, right);
}

kj_status qasm_set_variable(qasm_reader *reader, uint32_t variable, qasm_scalar scalar)
{
    uint32_t low = (uint32_t)scalar.word.bits;
    if (scalar.place == PLACE_KNOWN)
        return qasm_emit_compute(reader, KJ_COMPUTE_CONSTANT, variable, low,
                                 (uint32_t)(scalar.word.bits >> 32));
    if (scalar.place == PLACE_ANGLE)
        return compute_angle(reader, variable, low);
    return low == variable ? KJ_OK : qasm_emit_compute(reader, KJ_COMPUTE_COPY, variable, low, 0);
}

kj_status qasm_to_variable(qasm_reader *reader, qasm_scalar scalar, uint32_t *variable)
{
    qasm_scalar held = scalar;
    if (scalar.place != PLACE_VARIABLE)
        KJ_TRY(qasm_temporary(reader, &held));
    *variable = (uint32_t)held.word.bits;
    return qasm_set_variable(reader, *variable, scalar);
}

kj_status qasm_to_angle(qasm_reader *reader, qasm_scalar scalar, kj_angle *angle)
{
    if (scalar.place == PLACE_KNOWN)
        return kj_ir_number(reader->ir, scalar.word.real, angle, reader->error);
    *angle = (kj_angle)scalar.word.bits;
    return scalar.place == PLACE_ANGLE ? KJ_OK : kj_ir_variable(reader->ir, *angle, angle, reader->error);
}

static bool is_zero(qasm_scalar scalar)
{
    return scalar.place == PLACE_KNOWN && scalar.word.bits == 0;
}

kj_status qasm_compute(qasm_reader *reader, kj_computation computation, qasm_scalar a, qasm_scalar b,
                       qasm_scalar *result)
{
    bool binary = kj_computation_arity(computation) == 2;
    b = binary ? b : qasm_known(0);
    if (a.place == PLACE_KNOWN && b.place == PLACE_KNOWN) {
        result->place = PLACE_KNOWN;
        return kj_compute(computation, a.word, b.word, &result->word, reader->error);
    }
    if (kj_is_real_function(computation) &&
        (reader->gate_calls || (a.place != PLACE_VARIABLE && b.place != PLACE_VARIABLE))) {
        kj_angle left, right = 0, angle;
        if (reader->ir->nodes.count >= (size_t)2 * KJ_MAX_OPS)
            return qasm_refuse(reader, NULL, "the angles of a circuit may have at most %d terms",
                               2 * KJ_MAX_OPS);
        KJ_TRY(qasm_to_angle(reader, a, &left));
        if (binary)
            KJ_TRY(qasm_to_angle(reader, b, &right));
        KJ_TRY(kj_ir_apply(reader->ir, kj_real_function(computation), left, right, &angle, reader->error));
        *result = (qasm_scalar){PLACE_ANGLE, {.bits = angle}};
        return KJ_OK;
    }

    bool joins =
        computation == KJ_COMPUTE_OR || computation == KJ_COMPUTE_XOR || computation == KJ_COMPUTE_ADD;
    bool shifts = computation == KJ_COMPUTE_SHIFT_LEFT || computation == KJ_COMPUTE_SHIFT_RIGHT ||
                  computation == KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED;
    if (((joins || shifts) && is_zero(b)) || (joins && is_zero(a))) {
        *result = is_zero(b) ? a : b;
        return KJ_OK;
    }
    uint32_t left, right = 0;
    KJ_TRY(qasm_to_variable(reader, a, &left));
    if (binary)
        KJ_TRY(qasm_to_variable(reader, b, &right));
    KJ_TRY(qasm_temporary(reader, result));
    return qasm_emit_compute(reader, computation, (uint32_t)result->word.bits, left, right);
}

kj_status qasm_with(qasm_reader *reader, kj_computation computation, qasm_scalar *a, uint64_t b)
{
    return qasm_compute(reader, computation, *a, qasm_known(b), a);
}

kj_status qasm_real(qasm_reader *reader, kj_node_kind function, qasm_scalar *a, qasm_scalar b)
{
    return qasm_compute(reader, kj_real_computation(function), *a, b, a);
}
