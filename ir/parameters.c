/* The declared parameters of a circuit. */
#include <inttypes.h>
#include <string.h>

#include "ir/ir.h"

const kj_parameter *kj_ir_find_parameter(const kj_ir *ir, const char *name, size_t name_length)
{
    uint32_t index = kj_table_find(&ir->parameter_names, name, name_length);
    return index == KJ_NOT_FOUND ? NULL : &ir->parameters.items[index];
}

kj_status kj_ir_add_parameter(kj_ir *ir, const char *name, size_t name_length, const uint64_t *shape,
                              uint32_t rank, kj_error **error)
{
    if (name_length == 0)
        return kj_fail(error, KJ_INVALID, "a parameter needs a name");
    for (size_t i = 0; i < name_length; i++)
        if ((unsigned char)name[i] < ' ' || name[i] == '[' || name[i] == ']')
            return kj_fail(error, KJ_INVALID,
                           "a parameter's name cannot hold brackets or control characters");
    if (kj_ir_find_parameter(ir, name, name_length))
        return kj_fail(error, KJ_INVALID, "the parameter '%.*s' is already declared", (int)name_length, name);
    if (rank > KJ_MAX_RANK)
        return kj_fail(error, KJ_TOO_LARGE, "a parameter may have at most %d axes, but '%.*s' has %u",
                       KJ_MAX_RANK, (int)name_length, name, rank);
    kj_parameter parameter = {.rank = rank, .first_element = ir->elements};
    uint64_t count = 1;
    bool overflows = false;
    for (uint32_t axis = 0; axis < rank; axis++) {
        parameter.shape[axis] = shape[axis];
        overflows |= __builtin_mul_overflow(count, shape[axis], &count);
    }
    if (overflows || count > KJ_MAX_ELEMENTS - ir->elements)
        return kj_fail(error, KJ_TOO_LARGE, "with '%.*s', the parameters have more than %d elements",
                       (int)name_length, name, KJ_MAX_ELEMENTS);
    parameter.element_count = (uint32_t)count;
    parameter.name = kj_duplicate(name, name_length);
    if (!parameter.name || !KJ_RESERVE(ir->parameters, 1) ||
        kj_table_add(&ir->parameter_names, name, name_length) == KJ_NOT_FOUND) {
        kj_free(parameter.name);
        return kj_out_of_memory(error);
    }
    ir->parameters.items[ir->parameters.count++] = parameter;
    ir->elements += parameter.element_count;
    return KJ_OK;
}

kj_status kj_ir_add_state_input(kj_ir *ir, const char *name, size_t name_length, kj_error **error)
{
    if (ir->state_input)
        return kj_fail(error, KJ_INVALID, "the circuit already starts from '%s'",
                       ir->parameters.items[ir->state_input - 1].name);
    uint64_t amplitudes = (uint64_t)1 << (ir->qubits < 63 ? ir->qubits : 63);
    KJ_TRY(kj_ir_add_parameter(ir, name, name_length, &amplitudes, 1, error));
    ir->state_input = (uint32_t)ir->parameters.count;
    return KJ_OK;
}

const kj_parameter *kj_ir_parameter_of(const kj_ir *ir, uint32_t element)
{
    const kj_parameter *parameter = ir->parameters.items;
    for (size_t count = ir->parameters.count; count > 1; count -= count / 2)
        if (parameter[count / 2].first_element <= element)
            parameter += count / 2;
    return parameter;
}

void kj_parameter_indices(const kj_parameter *parameter, uint32_t element, kj_text *text)
{
    uint64_t index = element - parameter->first_element, stride = parameter->element_count;
    for (uint32_t axis = 0; axis < parameter->rank; axis++) {
        stride /= parameter->shape[axis];
        kj_text_format(text, "%c%" PRIu64, axis ? ',' : '[', index / stride);
        index %= stride;
    }
    kj_text_put(text, parameter->rank ? "]" : "");
}

void kj_ir_element_name(const kj_ir *ir, uint32_t element, kj_text *text)
{
    const kj_parameter *parameter = kj_ir_parameter_of(ir, element);
    kj_text_put(text, parameter->name);
    kj_parameter_indices(parameter, element, text);
}
