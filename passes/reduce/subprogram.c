#include "passes/reduce/subprogram.h"

#include "ir/classical.h"
#include "ir/dynamic.h"
#include "ir/structure.h"

bool kj_extractor_start(kj_extractor *x, const kj_ir *circuit, const kj_query *query, kj_ir *inputs)
{
    *x = (kj_extractor){.circuit = circuit,
                        .query = query,
                        .to_copy = {.from = circuit, .to = &x->copy},
                        .to_inputs = {.from = circuit, .to = inputs},
                        .qubit_labels = kj_allocate(
                            (size_t)circuit->qubits + circuit->bits + circuit->variables, sizeof(uint32_t)),
                        .reads_variables = kj_allocate(circuit->nodes.count + circuit->qubits, sizeof(bool)),
                        .samples_bits = query->readout == KJ_READ_SAMPLES && kj_samples_bits(circuit)};
    if (!x->qubit_labels || !x->reads_variables ||
        !KJ_APPEND(x->copy.numbers, circuit->numbers.items, circuit->numbers.count))
        return false;
    inputs->elements = circuit->elements;
    x->bit_labels = x->qubit_labels + circuit->qubits;
    x->variable_labels = x->bit_labels + circuit->bits;
    x->read_labels = x->samples_bits ? x->bit_labels : x->qubit_labels;
    x->is_coherent = x->reads_variables + circuit->nodes.count;
    kj_mark_variable_readers(circuit, x->reads_variables);
    for (size_t i = 0; i < query->strings->items.count; i++)
        if (kj_flips(query->strings->items.items[i]))
            x->is_coherent[kj_qubit_of(query->strings->items.items[i])] = true;
    return true;
}

void kj_extractor_release(kj_extractor *x)
{
    kj_ir_release(&x->copy);
    kj_angle_copier_release(&x->to_copy);
    kj_angle_copier_release(&x->to_inputs);
    kj_free(x->qubit_labels);
    kj_free(x->reads_variables);
    kj_free(x->bits.items);
    kj_free(x->variables.items);
}

/* Bits keep their order, and so a range of them stays one. */
static void label_bits(kj_extractor *x, const uint32_t *ops, uint32_t count)
{
    x->bits.count = 0;
    for (uint32_t i = 0; i < count; i++) {
        const kj_op *op = &x->circuit->ops.items[ops[i]];
        const uint32_t *arguments = kj_arguments(x->circuit, op);
        bool has_range = kj_computes(op, KJ_COMPUTE_LOAD) || kj_computes(op, KJ_COMPUTE_STORE);
        x->failed |= op->kind == KJ_OP_MEASURE && !KJ_PUSH(x->bits, *arguments);
        for (uint32_t k = 0; has_range && k < arguments[2]; k++)
            x->failed |= !KJ_PUSH(x->bits, arguments[1] + k);
    }
    kj_sort_operands(x->bits.items, x->bits.count);
    for (size_t i = 0; i < x->bits.count; i++)
        if (!i || x->bits.items[i] != x->bits.items[i - 1])
            x->bit_labels[x->bits.items[i]] = x->copy.bits++;
}

static void label_variable(kj_extractor *x, uint32_t *variable)
{
    if (!x->variable_labels[*variable]) {
        if (KJ_PUSH(x->variables, *variable))
            x->variable_labels[*variable] = ++x->copy.variables;
        else
            x->failed = true;
    }
    *variable = x->variable_labels[*variable] - 1;
}

/* A new element of the copy. `input` is its value, as an angle of the inputs. */
static uint32_t add_element(kj_extractor *x, kj_angle input)
{
    x->failed |= input == KJ_NO_ANGLE || !kj_ir_append(x->to_inputs.to, KJ_OP_PHASE, 0, NULL, 0, &input);
    return x->copy.elements++;
}

static kj_angle copy_angle(kj_extractor *x, kj_angle angle)
{
    kj_angle copy = KJ_NO_ANGLE;
    if (!x->reads_variables[angle] && kj_angle_class(x->circuit, angle) == KJ_GENERIC) {
        x->failed |= kj_ir_element(&x->copy, add_element(x, kj_angle_copy(&x->to_inputs, angle)), &copy,
                                   NULL) != KJ_OK;
        return copy;
    }
    size_t first = x->to_copy.copied.count;
    copy = kj_angle_copy(&x->to_copy, angle);
    x->failed |= copy == KJ_NO_ANGLE;
    for (size_t i = first; !x->failed && i < x->to_copy.copied.count; i++) {
        kj_angle original = x->to_copy.copied.items[i];
        kj_node *node = &x->copy.nodes.items[x->to_copy.copies[original] - 1];
        if (node->kind == KJ_NODE_VARIABLE)
            label_variable(x, &node->left);
        else if (node->kind == KJ_NODE_NUMBER || node->kind == KJ_NODE_PARAMETER)
            *node = (kj_node){KJ_NODE_PARAMETER, add_element(x, kj_angle_copy(&x->to_inputs, original)), 0};
    }
    return copy;
}

static void copy_op(kj_extractor *x, const kj_op *op)
{
    x->failed |= !kj_ir_append_copy(&x->copy, x->circuit, op);
    if (x->failed)
        return;
    kj_operand *operands = kj_operands(&x->copy, &x->copy.ops.items[x->copy.ops.count - 1]);
    uint32_t *arguments = operands + op->operand_count;
    for (uint32_t i = 0; i < op->operand_count; i++)
        operands[i] = kj_make_operand(x->qubit_labels[kj_qubit_of(operands[i])], kj_role_of(operands[i]));
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        arguments[i] = copy_angle(x, arguments[i]);
    if (op->kind == KJ_OP_MEASURE)
        *arguments = x->bit_labels[*arguments];
    if (op->kind == KJ_OP_OBSERVE || op->kind == KJ_OP_COMPUTE || kj_controls(op, KJ_CONTROL_IF))
        label_variable(x, arguments);
    for (unsigned i = 0; op->kind == KJ_OP_COMPUTE && i < kj_computation_arity(op->variant); i++)
        label_variable(x, &arguments[1 + i]);
    if (kj_computes(op, KJ_COMPUTE_LOAD) || kj_computes(op, KJ_COMPUTE_STORE))
        arguments[1] = x->bit_labels[arguments[1]];
    if (kj_computes(op, KJ_COMPUTE_INPUT)) {
        kj_angle input = KJ_NO_ANGLE;
        kj_ir_element(x->to_inputs.to, arguments[1], &input, NULL);
        arguments[1] = add_element(x, input);
    }
}

static void append_control(kj_extractor *x, kj_control control)
{
    x->failed |= !kj_ir_append(&x->copy, KJ_OP_CONTROL, control, NULL, 0, &(uint32_t){0});
}

bool kj_extract_subprogram(kj_extractor *x, const kj_regions *regions, const kj_region *region, kj_ir *shape,
                           kj_words *sources)
{
    kj_ir *copy = &x->copy;
    const uint32_t *ops = kj_region_ops(regions, region);
    uint32_t first_input = (uint32_t)x->to_inputs.to->ops.count;
    copy->ops.count = copy->words.count = copy->nodes.count = 0;
    copy->elements = copy->bits = copy->variables = 0;
    copy->qubits = region->width;
    kj_angle_copier_restart(&x->to_copy);
    while (x->variables.count)
        x->variable_labels[x->variables.items[--x->variables.count]] = 0;
    for (uint32_t i = 0; i < region->width; i++)
        x->qubit_labels[kj_region_qubits(regions, region)[i]] = i;
    label_bits(x, ops, region->op_count);

    for (uint32_t i = 0; i < region->op_count; i++) {
        const kj_op *op = &x->circuit->ops.items[ops[i]];
        /* Without what followed it, a measurement could pass for terminal, and leave its qubit's coherence.
         */
        const kj_op *measurement = op->kind == KJ_OP_MISREAD ? op + 1 : op;
        bool guards = (measurement->kind == KJ_OP_MEASURE || measurement->kind == KJ_OP_OBSERVE) &&
                      x->is_coherent[kj_qubit_of(*kj_operands(x->circuit, op))];
        if (guards)
            append_control(x, KJ_CONTROL_SCOPE);
        if (measurement != op) {
            copy_op(x, op++);
            i++;
        }
        copy_op(x, op);
        if (guards)
            append_control(x, KJ_CONTROL_END);
    }
    if (x->samples_bits && !kj_samples_bits(copy)) {
        kj_operand first = kj_make_operand(0, KJ_ROLE_TARGET);
        x->failed |= !kj_ir_append(copy, KJ_OP_MEASURE, 0, &first, 1, &(uint32_t){copy->bits++});
    }
    for (uint32_t i = 0; i < copy->elements; i++)
        x->failed |= !KJ_PUSH(*sources, first_input + i);
    return !x->failed && kj_ir_canonical(copy, 0, copy->ops.count, shape);
}
