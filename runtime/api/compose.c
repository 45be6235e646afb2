/* The parts of the circuit builder that add many ops at once. */
#include <string.h>

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/inverse.h"
#include "ir/structure.h"
#include "ir/tables.h"
#include "ir/verify.h"
#include "passes/derive/dependence.h"
#include "runtime/api/circuit.h"
#include "support/bits.h"

static kj_status invert(const kj_ir *ir, kj_ir *inverse, kj_error **error)
{
    if (!kj_ir_copy_data(ir, inverse))
        return kj_out_of_memory(error);
    KJ_TRY(kj_ir_copy_parameters(ir, inverse, error));
    for (size_t i = ir->ops.count; i--;) {
        const kj_op *op = &ir->ops.items[i];
        if (!kj_is_unitary(op) || op->kind == KJ_OP_PREPARE || op->kind == KJ_OP_PREPARE_INPUT)
            return kj_fail(error, KJ_INVALID, "a circuit with '%s' has no inverse", kj_op_name(op));
        if (!kj_ir_append_inverse(inverse, ir, op))
            return kj_out_of_memory(error);
    }
    if (inverse->ops.count > KJ_MAX_OPS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d operations", KJ_MAX_OPS);
    return KJ_OK;
}

kj_status kj_circuit_inverse(const kj_circuit *circuit, kj_circuit **inverse, kj_error **error)
{
    KJ_TRY(kj_circuit_create(0, inverse, error));
    return kj_circuit_finish(invert(&circuit->ir, &(*inverse)->ir, error), inverse);
}

/* Makes the ops from `first` one gate for kj_circuit_control_last, or else removes them. */
static kj_status finish_group(kj_circuit *circuit, size_t first, kj_status status)
{
    if (status == KJ_OK) {
        circuit->group_start = first;
        circuit->group_end = circuit->ir.ops.count;
    } else {
        circuit->ir.ops.count = first;
    }
    return status;
}

/* The number of externs if there is none of that name. */
static uint32_t find_extern(const kj_ir *ir, const char *name)
{
    uint32_t index = 0;
    while (index < ir->externs.count && strcmp(ir->externs.items[index].name, name) != 0)
        index++;
    return index;
}

static kj_status check_fit(const kj_ir *ir, const kj_ir *part, kj_error **error)
{
    if (part->state_input)
        return kj_fail(error, KJ_INVALID, "a circuit with a state input cannot follow another");
    if (ir->ops.count + part->ops.count + part->variables > KJ_MAX_OPS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d operations", KJ_MAX_OPS);
    if (ir->variables + part->variables > KJ_MAX_VARIABLES)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d variables", KJ_MAX_VARIABLES);
    if (ir->ops.count && kj_computes(&ir->ops.items[ir->ops.count - 1], KJ_COMPUTE_ARGUMENT))
        return kj_fail(error, KJ_INVALID, "a circuit cannot come between an 'argument' and its 'call'");
    for (size_t i = 0; i < part->ops.count; i++)
        if (kj_controls(&part->ops.items[i], KJ_CONTROL_STOP))
            return kj_fail(error, KJ_UNSUPPORTED, "a circuit that may end early cannot be part of another");
    for (size_t i = 0; part->zero_bits && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        bool stores = kj_computes(op, KJ_COMPUTE_STORE);
        if ((op->kind == KJ_OP_MEASURE || stores) && kj_arguments(ir, op)[stores] < part->zero_bits)
            return kj_fail(
                error, KJ_UNSUPPORTED,
                "the other circuit's OpenQASM sets bits to 0 by leaving them alone, but this one has written "
                "bit %u",
                kj_arguments(ir, op)[stores]);
    }
    for (size_t i = 0; i < part->externs.count; i++) {
        const kj_extern *theirs = &part->externs.items[i];
        uint32_t ours = find_extern(ir, theirs->name);
        if (ours < ir->externs.count && strcmp(ir->externs.items[ours].signature, theirs->signature) != 0)
            return kj_fail(error, KJ_INVALID, "the two circuits give '%s' different signatures",
                           theirs->name);
    }
    uint64_t elements = ir->elements;
    for (size_t i = 0; i < part->parameters.count; i++) {
        const kj_parameter *theirs = &part->parameters.items[i];
        const kj_parameter *ours = kj_ir_find_parameter(ir, theirs->name, strlen(theirs->name));
        elements += ours ? 0 : theirs->element_count;
        if (ours &&
            (ours->rank != theirs->rank || memcmp(ours->shape, theirs->shape, sizeof ours->shape) != 0))
            return kj_fail(error, KJ_INVALID, "the two circuits give '%s' different shapes", ours->name);
    }
    if (elements > KJ_MAX_ELEMENTS)
        return kj_fail(error, KJ_TOO_LARGE, "the parameters would have more than %d elements",
                       KJ_MAX_ELEMENTS);
    return KJ_OK;
}

/* Renumbers the elements in `copy`, which has the ops of `part`, as those of the same names in `ir`. */
static kj_status share_parameters(kj_ir *ir, const kj_ir *part, kj_ir *copy, kj_error **error)
{
    uint32_t *elements = kj_allocate(part->elements, sizeof *elements);
    kj_status status = elements ? KJ_OK : kj_out_of_memory(error);
    for (size_t i = 0; status == KJ_OK && i < part->parameters.count; i++) {
        const kj_parameter *theirs = &part->parameters.items[i];
        const kj_parameter *ours = kj_ir_find_parameter(ir, theirs->name, strlen(theirs->name));
        uint32_t first = ours ? ours->first_element : ir->elements;
        for (uint32_t j = 0; j < theirs->element_count; j++)
            elements[theirs->first_element + j] = first + j;
        if (!ours)
            status = kj_ir_add_parameter(ir, theirs->name, strlen(theirs->name), theirs->shape, theirs->rank,
                                         error);
    }
    for (size_t i = 0; status == KJ_OK && i < copy->nodes.count; i++)
        if (copy->nodes.items[i].kind == KJ_NODE_PARAMETER)
            copy->nodes.items[i].left = elements[copy->nodes.items[i].left];
    for (size_t i = 0; status == KJ_OK && i < copy->ops.count; i++) {
        uint32_t *arguments = kj_arguments(copy, &copy->ops.items[i]);
        if (kj_computes(&copy->ops.items[i], KJ_COMPUTE_INPUT))
            arguments[1] = elements[arguments[1]];
    }
    kj_free(elements);
    return status;
}

/* Renumbers the variables in `copy` to follow those of `ir`, and its externs as those of the same names. */
static kj_status share_classical(kj_ir *ir, const kj_ir *part, kj_ir *copy, kj_error **error)
{
    for (size_t i = 0; i < part->externs.count; i++) {
        const kj_extern *theirs = &part->externs.items[i];
        if (find_extern(ir, theirs->name) == ir->externs.count)
            KJ_TRY(kj_ir_add_extern(ir, theirs->name, strlen(theirs->name), theirs->signature, error));
    }
    for (size_t i = 0; i < copy->nodes.count; i++)
        if (copy->nodes.items[i].kind == KJ_NODE_VARIABLE)
            copy->nodes.items[i].left += ir->variables;
    for (size_t i = 0; copy->variables && i < copy->ops.count; i++) {
        const kj_op *op = &copy->ops.items[i];
        uint32_t *arguments = kj_arguments(copy, op);
        uint32_t variables = op->kind == KJ_OP_OBSERVE || kj_controls(op, KJ_CONTROL_IF);
        if (op->kind == KJ_OP_COMPUTE)
            variables = 1 + kj_computation_arity(op->variant);
        for (uint32_t j = 0; j < variables; j++)
            arguments[j] += ir->variables;
        if (kj_computes(op, KJ_COMPUTE_CALL))
            arguments[1] = find_extern(ir, part->externs.items[arguments[1]].name);
    }
    ir->variables += copy->variables;
    ir->zero_bits = KJ_MAX(ir->zero_bits, part->zero_bits);
    return KJ_OK;
}

static bool is_in_loop(const kj_circuit *circuit)
{
    const kj_nesting *nesting = &circuit->nesting;
    return nesting->open.count && memchr(nesting->open.items, KJ_CONTROL_LOOP, nesting->open.count);
}

/* A part's variables start at 0 on every turn of a loop. They are the next `count` that `ir` will declare. */
static kj_status clear_variables(kj_ir *ir, uint32_t count, kj_error **error)
{
    for (uint32_t i = 0; i < count; i++)
        if (!kj_ir_append(ir, KJ_OP_COMPUTE, KJ_COMPUTE_CONSTANT, NULL, 0, (uint32_t[3]){ir->variables + i}))
            return kj_out_of_memory(error);
    return KJ_OK;
}

static bool append_all(kj_ir *ir, const kj_ir *copy, const uint32_t *qubits)
{
    uint32_t nodes = (uint32_t)ir->nodes.count, numbers = (uint32_t)ir->numbers.count;
    bool ok = nodes + copy->nodes.count < UINT32_MAX && numbers + copy->numbers.count < UINT32_MAX &&
              KJ_APPEND(ir->numbers, copy->numbers.items, copy->numbers.count) &&
              kj_ir_share_tables(copy, ir);
    for (size_t i = 0; ok && i < copy->nodes.count; i++) {
        kj_node node = copy->nodes.items[i];
        node.left += node.kind == KJ_NODE_NUMBER ? numbers : kj_node_arity(node.kind) ? nodes : 0;
        node.right += kj_node_arity(node.kind) == 2 ? nodes : 0;
        ok = KJ_PUSH(ir->nodes, node);
    }
    for (size_t i = 0; ok && i < copy->ops.count; i++) {
        const kj_op *op = &copy->ops.items[i];
        kj_operand *operands = kj_operands(copy, op);
        for (uint32_t j = 0; qubits && j < op->operand_count; j++)
            operands[j] = kj_make_operand(qubits[kj_qubit_of(operands[j])], kj_role_of(operands[j]));
        for (uint32_t j = 0; j < kj_angle_count(op); j++)
            kj_arguments(copy, op)[j] += nodes;
        if (kj_has_numbers(op))
            *kj_arguments(copy, op) += numbers;
        if (kj_has_table(op))
            ir->numbers.items[*kj_arguments(copy, op)] += (double)(ir->tables.count - copy->tables.count);
        /* A block could not take the controls that the whole may be given. */
        ok = op->kind == KJ_OP_BLOCK || kj_ir_append_copy(ir, copy, op);
    }
    ir->bits = ok ? KJ_MAX(ir->bits, copy->bits) : ir->bits;
    return ok;
}

kj_status kj_circuit_compose(kj_circuit *circuit, const kj_circuit *other, const uint32_t *qubits,
                             uint32_t qubit_count, kj_error **error)
{
    kj_ir *ir = &circuit->ir, copy = {0};
    const kj_ir *part = &other->ir;
    if (qubits ? qubit_count != part->qubits : part->qubits > ir->qubits)
        return kj_fail(error, KJ_INVALID, "a circuit of %u qubits cannot be composed onto %u", part->qubits,
                       qubits ? qubit_count : ir->qubits);
    if (qubits)
        KJ_TRY(kj_verify_qubits(ir, qubits, qubit_count, "compose", error));
    KJ_TRY(kj_circuit_check_closed(other, error));
    KJ_TRY(check_fit(ir, part, error));
    size_t first = ir->ops.count;
    /* The copy is free to change, and lets a circuit follow itself. */
    kj_status status = kj_ir_canonical(part, 0, part->ops.count, &copy)
                           ? share_parameters(ir, part, &copy, error)
                           : kj_out_of_memory(error);
    if (status == KJ_OK && is_in_loop(circuit))
        status = clear_variables(ir, copy.variables, error);
    if (status == KJ_OK)
        status = share_classical(ir, part, &copy, error);
    if (status == KJ_OK && !(append_all(ir, &copy, qubits) && kj_ir_add_parities(ir, part)))
        status = kj_out_of_memory(error);
    kj_ir_release(&copy);
    return finish_group(circuit, first, status);
}

/* Flips every other orbital where the first is 1. The two states of the excitation then differ only there. */
static kj_status fan_out(kj_ir *ir, const uint32_t *orbitals, uint32_t count, kj_error **error)
{
    for (uint32_t i = 1; i < count; i++) {
        kj_operand operands[] = {kj_make_operand(orbitals[0], KJ_ROLE_IF_ONE),
                                 kj_make_operand(orbitals[i], KJ_ROLE_X)};
        KJ_TRY(kj_ir_add(ir, KJ_OP_FLIP, 0, operands, 2, NULL, error));
    }
    return KJ_OK;
}

/* Whether the ladder operators, on a state with only the sources filled, pass an odd number of fermions. */
static bool changes_sign(const uint32_t *orbitals, uint32_t half)
{
    bool odd = false;
    for (uint32_t i = 0; i < 2 * half; i++)
        for (uint32_t j = i + 1; j < (i < half ? half : 2 * half); j++)
            odd ^= orbitals[j] < orbitals[i];
    return odd;
}

static kj_status rotate_pair(kj_circuit *circuit, const uint32_t *orbitals, uint32_t count, bool fermionic,
                             kj_angle angle, kj_error **error)
{
    uint32_t sorted[4], used = 0;
    memcpy(sorted, orbitals, count * sizeof *sorted);
    kj_sort_operands(sorted, count);
    if (!KJ_RESERVE(circuit->operands, count + sorted[count - 1] - sorted[0]))
        return kj_out_of_memory(error);
    kj_operand *operands = circuit->operands.items;
    operands[used++] = kj_make_operand(orbitals[0], KJ_ROLE_Y);
    for (uint32_t i = 1; i < count; i++)
        operands[used++] = kj_make_operand(orbitals[i], i < count / 2 ? KJ_ROLE_IF_ZERO : KJ_ROLE_IF_ONE);
    for (uint32_t i = 0; fermionic && i < count; i += 2)
        for (uint32_t qubit = sorted[i] + 1; qubit < sorted[i + 1]; qubit++)
            operands[used++] = kj_make_operand(qubit, KJ_ROLE_Z);
    if (!(fermionic && changes_sign(orbitals, count / 2)))
        KJ_TRY(kj_ir_apply(&circuit->ir, KJ_NODE_NEGATE, angle, angle, &angle, error));
    return kj_ir_add(&circuit->ir, KJ_OP_ROTATION, 0, operands, used, &angle, error);
}

kj_status kj_circuit_excitation(kj_circuit *circuit, const uint32_t *qubits, uint32_t qubit_count,
                                int32_t fermionic, kj_angle angle, kj_error **error)
{
    kj_ir *ir = &circuit->ir;
    if (qubit_count != 2 && qubit_count != 4)
        return kj_fail(error, KJ_INVALID, "an excitation acts on 2 or 4 qubits, not %u", qubit_count);
    if (angle >= ir->nodes.count)
        return kj_fail(error, KJ_INVALID, "'excitation' has an angle that is not of this circuit");
    KJ_TRY(kj_verify_qubits(ir, qubits, qubit_count, "excitation", error));
    size_t first = ir->ops.count;
    kj_status status = fan_out(ir, qubits, qubit_count, error);
    if (status == KJ_OK)
        status = rotate_pair(circuit, qubits, qubit_count, fermionic, angle, error);
    if (status == KJ_OK)
        status = fan_out(ir, qubits, qubit_count, error);
    return finish_group(circuit, first, status);
}
