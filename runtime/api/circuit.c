/* The circuit builder of the API. */
#include "runtime/api/circuit.h"

#include <inttypes.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/channels.h"
#include "ir/gates.h"
#include "ir/observable.h"
#include "ir/structure.h"
#include "ir/verify.h"
#include "runtime/api/program.h"

kj_status kj_append_operands(kj_words *list, const char *paulis, const uint32_t *qubits, uint32_t count,
                             kj_error **error)
{
    if (count > KJ_MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "at most %d qubits may be named, not %u", KJ_MAX_QUBITS, count);
    if (!KJ_RESERVE(*list, count + 1))
        return kj_out_of_memory(error);
    size_t end = list->count;
    for (uint32_t i = 0; i < count; i++) {
        if (qubits[i] >= KJ_MAX_QUBITS)
            return kj_fail(error, KJ_INVALID, "there is no qubit %u: a circuit has at most %d", qubits[i],
                           KJ_MAX_QUBITS);
        if (paulis && paulis[i] == 'I')
            continue;
        if (paulis && (paulis[i] < 'X' || paulis[i] > 'Z'))
            return kj_fail(error, KJ_INVALID, "letter %u of the Pauli string is not I, X, Y or Z", i);
        kj_role role = paulis ? (kj_role)(KJ_ROLE_X + paulis[i] - 'X') : KJ_ROLE_TARGET;
        list->items[end++] = kj_make_operand(qubits[i], role);
    }
    list->count = end;
    return KJ_OK;
}

static kj_status set_operands(kj_circuit *circuit, const char *paulis, const uint32_t *qubits, uint32_t count,
                              kj_error **error)
{
    circuit->operands.count = 0;
    return kj_append_operands(&circuit->operands, paulis, qubits, count, error);
}

kj_status kj_circuit_create(uint32_t qubits, kj_circuit **circuit, kj_error **error)
{
    *circuit = NULL;
    if (qubits > KJ_MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d qubits, not %u", KJ_MAX_QUBITS,
                       qubits);
    *circuit = kj_allocate(1, sizeof **circuit);
    if (!*circuit)
        return kj_out_of_memory(error);
    (*circuit)->ir.qubits = qubits;
    return KJ_OK;
}

size_t kj_last_block_end(const kj_ir *ir, size_t count)
{
    while (count && ir->ops.items[count - 1].kind != KJ_OP_BLOCK)
        count--;
    return count ? count + *kj_arguments(ir, &ir->ops.items[count - 1]) : 0;
}

kj_status kj_circuit_finish(kj_status status, kj_circuit **circuit)
{
    if (status == KJ_OK) {
        (*circuit)->block_end = kj_last_block_end(&(*circuit)->ir, (*circuit)->ir.ops.count);
    } else {
        kj_circuit_free(*circuit);
        *circuit = NULL;
    }
    return status;
}

kj_status kj_program_circuit(const kj_program *program, kj_circuit **circuit, kj_error **error)
{
    const kj_ir *ir = &program->ir;
    KJ_TRY(kj_circuit_create(0, circuit, error));
    if (!kj_ir_canonical(ir, 0, ir->ops.count, &(*circuit)->ir))
        return kj_circuit_finish(kj_out_of_memory(error), circuit);
    return kj_circuit_finish(kj_ir_copy_parameters(ir, &(*circuit)->ir, error), circuit);
}

void kj_circuit_free(kj_circuit *circuit)
{
    if (!circuit)
        return;
    kj_ir_release(&circuit->ir);
    kj_qasm_notes_release(&circuit->notes);
    kj_free(circuit->nesting.open.items);
    kj_free(circuit->operands.items);
    kj_free(circuit);
}

uint32_t kj_circuit_qubits(const kj_circuit *circuit)
{
    return circuit->ir.qubits;
}

uint32_t kj_circuit_bits(const kj_circuit *circuit)
{
    return circuit->ir.bits;
}

uint64_t kj_circuit_operations(const kj_circuit *circuit)
{
    return circuit->ir.ops.count;
}

kj_status kj_circuit_depth(const kj_circuit *circuit, uint64_t *depth, kj_error **error)
{
    const kj_ir *ir = &circuit->ir;
    uint32_t *layers = kj_allocate(ir->qubits, sizeof *layers);
    if (!layers)
        return kj_out_of_memory(error);
    *depth = 0;
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        uint32_t layer = 0, count = op->kind == KJ_OP_BLOCK ? 0 : op->operand_count;
        for (uint32_t j = 0; j < count; j++)
            layer = KJ_MAX(layer, layers[kj_qubit_of(kj_operands(ir, op)[j])] + 1);
        for (uint32_t j = 0; j < count; j++)
            layers[kj_qubit_of(kj_operands(ir, op)[j])] = layer;
        *depth = KJ_MAX(*depth, layer);
    }
    kj_free(layers);
    return KJ_OK;
}

const char *kj_circuit_operation_name(const kj_circuit *circuit, uint64_t operation)
{
    return operation < circuit->ir.ops.count ? kj_op_name(&circuit->ir.ops.items[operation]) : NULL;
}

int64_t kj_circuit_find_parameter(const kj_circuit *circuit, const char *name)
{
    const kj_parameter *found = kj_ir_find_parameter(&circuit->ir, name, strlen(name));
    return found ? found - circuit->ir.parameters.items : -1;
}

kj_status kj_circuit_grow(kj_circuit *circuit, uint32_t qubits, uint32_t bits, kj_error **error)
{
    kj_ir *ir = &circuit->ir;
    if (qubits > KJ_MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d qubits, not %u", KJ_MAX_QUBITS,
                       qubits);
    if (bits > KJ_MAX_BITS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d bits, not %u", KJ_MAX_BITS, bits);
    if (qubits > ir->qubits && ir->state_input)
        return kj_fail(error, KJ_INVALID, "a circuit with a state input cannot gain qubits");
    ir->qubits = KJ_MAX(ir->qubits, qubits);
    ir->bits = KJ_MAX(ir->bits, bits);
    return KJ_OK;
}

kj_status kj_circuit_add_parameter(kj_circuit *circuit, const char *name, const uint64_t *shape,
                                   uint32_t rank, kj_error **error)
{
    return kj_ir_add_parameter(&circuit->ir, name, strlen(name), shape, rank, error);
}

uint32_t kj_circuit_parameters(const kj_circuit *circuit)
{
    return (uint32_t)circuit->ir.parameters.count;
}

const char *kj_circuit_parameter_name(const kj_circuit *circuit, uint32_t parameter)
{
    return parameter < circuit->ir.parameters.count ? circuit->ir.parameters.items[parameter].name : NULL;
}

const uint64_t *kj_circuit_parameter_shape(const kj_circuit *circuit, uint32_t parameter, uint32_t *rank)
{
    bool exists = parameter < circuit->ir.parameters.count;
    *rank = exists ? circuit->ir.parameters.items[parameter].rank : 0;
    return exists ? circuit->ir.parameters.items[parameter].shape : NULL;
}

kj_status kj_angle_number(kj_circuit *circuit, double value, kj_angle *angle, kj_error **error)
{
    return kj_ir_number(&circuit->ir, value, angle, error);
}

kj_status kj_angle_pi_eighths(kj_circuit *circuit, int32_t eighths, kj_angle *angle, kj_error **error)
{
    if (eighths == INT32_MIN)
        return kj_fail(error, KJ_INVALID, "an exact angle must be less than 2^28 pi");
    *angle = kj_angle_eighths(&circuit->ir, eighths);
    return *angle == KJ_NO_ANGLE ? kj_out_of_memory(error) : KJ_OK;
}

kj_status kj_angle_parameter(kj_circuit *circuit, uint32_t parameter, uint64_t element, kj_angle *angle,
                             kj_error **error)
{
    kj_ir *ir = &circuit->ir;
    if (parameter >= ir->parameters.count)
        return kj_fail(error, KJ_INVALID, "there is no parameter %u: the circuit declares %zu", parameter,
                       ir->parameters.count);
    const kj_parameter *declared = &ir->parameters.items[parameter];
    if (element >= declared->element_count)
        return kj_fail(error, KJ_INVALID, "there is no element %" PRIu64 " of '%s', which has %u", element,
                       declared->name, declared->element_count);
    return kj_ir_element(ir, declared->first_element + (uint32_t)element, angle, error);
}

kj_status kj_angle_apply(kj_circuit *circuit, const char *function, const kj_angle *operands,
                         uint32_t operand_count, kj_angle *angle, kj_error **error)
{
    kj_node_kind kind = kj_function_find(function, strlen(function));
    if (kind == KJ_NODE_KINDS)
        return kj_fail(error, KJ_INVALID, "there is no function called '%s'", function);
    if (operand_count != kj_node_arity(kind))
        return kj_fail(error, KJ_INVALID, "'%s' takes %s, not %u", function,
                       kj_node_arity(kind) == 1 ? "one operand" : "two operands", operand_count);
    for (uint32_t i = 0; i < operand_count; i++)
        if (operands[i] >= circuit->ir.nodes.count)
            return kj_fail(error, KJ_INVALID, "an operand of '%s' is not an angle of this circuit", function);
    return kj_ir_apply(&circuit->ir, kind, operands[0], operands[operand_count - 1], angle, error);
}

const char *kj_gate_name(uint32_t index, uint32_t *qubits, uint32_t *angles)
{
    if (index >= kj_gate_count)
        return NULL;
    if (qubits)
        *qubits = kj_gates[index].controls + kj_gates[index].targets;
    if (angles)
        *angles = kj_gates[index].angles;
    return kj_gates[index].name;
}

static kj_status find_gate(const char *name, uint32_t angle_count, uint32_t *index, kj_error **error)
{
    const kj_gate *gate = kj_gate_find(name, strlen(name));
    if (!gate)
        return kj_fail(error, KJ_INVALID, "there is no gate called '%s'", name);
    *index = (uint32_t)(gate - kj_gates);
    return kj_check_count(name, "takes", gate->angles, "angle", angle_count, error);
}

static kj_status add_on_targets(kj_circuit *circuit, kj_op_kind kind, uint32_t variant,
                                const uint32_t *qubits, uint32_t qubit_count, const uint32_t *arguments,
                                kj_error **error)
{
    KJ_TRY(set_operands(circuit, NULL, qubits, qubit_count, error));
    return kj_ir_add(&circuit->ir, kind, variant, circuit->operands.items, qubit_count, arguments, error);
}

kj_status kj_circuit_gate(kj_circuit *circuit, const char *name, const uint32_t *qubits, uint32_t qubit_count,
                          const double *angles, uint32_t angle_count, kj_error **error)
{
    uint32_t gate;
    KJ_TRY(find_gate(name, angle_count, &gate, error));
    kj_angle nodes[KJ_MAX_GATE_ANGLES];
    for (uint32_t i = 0; i < angle_count; i++)
        KJ_TRY(kj_ir_number(&circuit->ir, angles[i], &nodes[i], error));
    return add_on_targets(circuit, KJ_OP_GATE, gate, qubits, qubit_count, nodes, error);
}

kj_status kj_circuit_symbolic_gate(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                                   uint32_t qubit_count, const kj_angle *angles, uint32_t angle_count,
                                   kj_error **error)
{
    uint32_t gate;
    KJ_TRY(find_gate(name, angle_count, &gate, error));
    return add_on_targets(circuit, KJ_OP_GATE, gate, qubits, qubit_count, angles, error);
}

/* A gate, or else a kind of op whose only arguments are angles. */
static bool find_operation(const char *name, kj_op *op)
{
    static const kj_op_kind kinds[] = {KJ_OP_ROTATION, KJ_OP_PHASE, KJ_OP_FLIP};
    const kj_gate *gate = kj_gate_find(name, strlen(name));
    *op = (kj_op){.kind = KJ_OP_GATE, .variant = gate ? (uint16_t)(gate - kj_gates) : 0};
    for (size_t i = 0; !gate && i < KJ_LENGTH(kinds); i++)
        if (strcmp(name, kj_op_kinds[kinds[i]].name) == 0)
            op->kind = kinds[i];
    return gate || op->kind != KJ_OP_GATE;
}

kj_status kj_circuit_operation(kj_circuit *circuit, const char *name, const char *roles,
                               const uint32_t *qubits, uint32_t qubit_count, const kj_angle *angles,
                               uint32_t angle_count, kj_error **error)
{
    static const char letters[] = "qXYZ01"; /* by kj_role */
    kj_op op;
    if (!find_operation(name, &op))
        return kj_fail(error, KJ_INVALID, "'%s' is not a gate, 'rotation', 'phase' or 'flip'", name);
    KJ_TRY(kj_check_count(name, "takes", kj_angle_count(&op), "angle", angle_count, error));
    KJ_TRY(set_operands(circuit, NULL, qubits, qubit_count, error));
    for (uint32_t i = 0; roles && roles[i]; i++) {
        const char *letter = strchr(letters, roles[i]);
        if (i == qubit_count)
            return kj_fail(error, KJ_INVALID, "'%s' is given more roles than its %u qubits", name, i);
        if (!letter)
            return kj_fail(error, KJ_INVALID, "role %u of '%s' is not q, X, Y, Z, 0 or 1", i, name);
        circuit->operands.items[i] = kj_make_operand(qubits[i], (kj_role)(letter - letters));
    }
    return kj_ir_add(&circuit->ir, op.kind, op.variant, circuit->operands.items, qubit_count, angles, error);
}

kj_status kj_circuit_block_last(kj_circuit *circuit, uint32_t operations, const uint32_t *qubits,
                                uint32_t qubit_count, int32_t real, kj_error **error)
{
    kj_ir *ir = &circuit->ir;
    if (operations > ir->ops.count - circuit->block_end)
        return kj_fail(error, KJ_INVALID, "a block cannot hold %u operations: %zu follow any other block",
                       operations, ir->ops.count - circuit->block_end);
    KJ_TRY(add_on_targets(circuit, KJ_OP_BLOCK, real ? KJ_REAL : 0, qubits, qubit_count, &operations, error));
    size_t first = ir->ops.count - 1 - operations;
    kj_op *ops = ir->ops.items + first, block = ops[operations];
    memmove(ops + 1, ops, operations * sizeof *ops);
    *ops = block;
    kj_status status = kj_verify_block(ir, first, error);
    if (status == KJ_OK) {
        circuit->block_end = ir->ops.count;
    } else {
        memmove(ops, ops + 1, operations * sizeof *ops);
        ir->ops.count--;
    }
    return status;
}

static kj_status add_rotation(kj_circuit *circuit, const kj_words *paulis, kj_angle angle, kj_error **error)
{
    if (!paulis->count) { /* a rotation about the identity is a phase */
        KJ_TRY(kj_angle_apply(circuit, "halve", &angle, 1, &angle, error));
        KJ_TRY(kj_angle_apply(circuit, "negate", &angle, 1, &angle, error));
    }
    return kj_ir_add(&circuit->ir, paulis->count ? KJ_OP_ROTATION : KJ_OP_PHASE, 0, paulis->items,
                     (uint32_t)paulis->count, &angle, error);
}

kj_status kj_circuit_pauli_rotation(kj_circuit *circuit, const char *paulis, const uint32_t *qubits,
                                    uint32_t qubit_count, kj_angle angle, kj_error **error)
{
    KJ_TRY(set_operands(circuit, paulis ? paulis : "", qubits, qubit_count, error));
    return add_rotation(circuit, &circuit->operands, angle, error);
}

static kj_status rotate_by_term(kj_circuit *circuit, const kj_observable *sum, kj_angle angle,
                                kj_error **error)
{
    if (sum->terms.count != 1)
        return kj_fail(error, KJ_INVALID,
                       "a Pauli rotation needs one string, such as \"X0 Y2\", but this has %zu",
                       sum->terms.count);
    kj_term term = sum->terms.items[0];
    if (term.coefficient != 1) {
        kj_angle operands[2] = {0, angle};
        KJ_TRY(kj_angle_number(circuit, term.coefficient, &operands[0], error));
        KJ_TRY(kj_angle_apply(circuit, "multiply", operands, 2, &angle, error));
    }
    return add_rotation(circuit, &sum->factors, angle, error);
}

kj_status kj_circuit_pauli_rotation_text(kj_circuit *circuit, const char *paulis, kj_angle angle,
                                         kj_error **error)
{
    kj_observable sum = {0};
    kj_status status = kj_observable_add_text(&sum, 1, paulis, strlen(paulis), "<paulis>", error);
    if (status == KJ_OK)
        status = rotate_by_term(circuit, &sum, angle, error);
    kj_observable_release(&sum);
    return status;
}

kj_status kj_circuit_unitary(kj_circuit *circuit, const double *matrix, uint64_t length,
                             const uint32_t *qubits, uint32_t qubit_count, kj_error **error)
{
    KJ_TRY(set_operands(circuit, NULL, qubits, qubit_count, error));
    return kj_ir_add_matrix(&circuit->ir, matrix, length, circuit->operands.items, qubit_count, error);
}

kj_status kj_circuit_control_last(kj_circuit *circuit, const uint32_t *qubits, const uint8_t *values,
                                  uint32_t qubit_count, kj_error **error)
{
    kj_ir *ir = &circuit->ir;
    if (!ir->ops.count)
        return kj_fail(error, KJ_INVALID, "the circuit has no gate to control");
    KJ_TRY(set_operands(circuit, NULL, qubits, qubit_count, error));
    size_t first = circuit->group_end == ir->ops.count ? circuit->group_start : ir->ops.count - 1;
    if (first < circuit->block_end)
        return kj_fail(error, KJ_INVALID, "the last gate is in a block, which takes no controls");
    size_t count = ir->ops.count - first;
    if (!KJ_RESERVE(ir->ops, count))
        return kj_out_of_memory(error);

    /* The controlled ops are made past the end, and replace the others only if they all verify. */
    kj_op *plain = ir->ops.items + first, *controlled = plain + count;
    for (size_t i = 0; i < count; i++) {
        size_t words = (size_t)plain[i].operand_count + kj_argument_count(&plain[i]),
               total = words + qubit_count;
        if (ir->words.count + total >= UINT32_MAX || !KJ_RESERVE(ir->words, total + 1))
            return kj_out_of_memory(error);
        controlled[i] = (kj_op){plain[i].kind, plain[i].variant, plain[i].operand_count + qubit_count,
                                (uint32_t)ir->words.count};
        kj_operand *operands = kj_operands(ir, &controlled[i]);
        for (uint32_t k = 0; k < qubit_count; k++)
            operands[k] = kj_make_operand(qubits[k], !values || values[k] ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
        memcpy(operands + qubit_count, kj_operands(ir, &plain[i]), words * sizeof *operands);
        KJ_TRY(kj_verify_op(ir, &controlled[i], error));
        if (kj_is_noise(&controlled[i]))
            return kj_check_channel(ir, &controlled[i], error);
        ir->words.count += total;
    }
    memcpy(plain, controlled, count * sizeof *plain);
    return KJ_OK;
}

kj_status kj_circuit_measure(kj_circuit *circuit, uint32_t qubit, uint32_t bit, kj_error **error)
{
    if (bit >= KJ_MAX_BITS)
        return kj_fail(error, KJ_TOO_LARGE, "there is no bit %u: a circuit has at most %d", bit, KJ_MAX_BITS);
    uint32_t bits = circuit->ir.bits;
    circuit->ir.bits = bit < bits ? bits : bit + 1;
    kj_status status = add_on_targets(circuit, KJ_OP_MEASURE, 0, &qubit, 1, &bit, error);
    if (status != KJ_OK)
        circuit->ir.bits = bits;
    return status;
}

kj_status kj_circuit_reset(kj_circuit *circuit, uint32_t qubit, kj_error **error)
{
    return add_on_targets(circuit, KJ_OP_RESET, 0, &qubit, 1, NULL, error);
}

kj_status kj_circuit_postselect(kj_circuit *circuit, uint32_t qubit, uint32_t value, kj_error **error)
{
    if (value > 1)
        return kj_fail(error, KJ_INVALID, "'postselect' keeps the outcome 0 or 1, not %u", value);
    return add_on_targets(circuit, KJ_OP_POSTSELECT, value, &qubit, 1, NULL, error);
}

kj_status kj_circuit_add_state_input(kj_circuit *circuit, const char *name, kj_error **error)
{
    return kj_ir_add_state_input(&circuit->ir, name, strlen(name), error);
}

int64_t kj_circuit_state_input(const kj_circuit *circuit)
{
    return (int64_t)circuit->ir.state_input - 1;
}

uint32_t kj_circuit_externs(const kj_circuit *circuit)
{
    return (uint32_t)circuit->ir.externs.count;
}

const char *kj_circuit_extern_name(const kj_circuit *circuit, uint32_t index)
{
    return index < circuit->ir.externs.count ? circuit->ir.externs.items[index].name : NULL;
}

const char *kj_circuit_extern_signature(const kj_circuit *circuit, uint32_t index)
{
    return index < circuit->ir.externs.count ? circuit->ir.externs.items[index].signature : NULL;
}
