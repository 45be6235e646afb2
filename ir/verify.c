#include "ir/verify.h"

#include "ir/classical.h"
#include "ir/gates.h"
#include "ir/inputs.h"

enum { FEW_OPERANDS = 16 };

kj_status kj_check_count(const char *subject, const char *verb, uint32_t wanted, const char *noun,
                         uint32_t given, kj_error **error)
{
    if (given == wanted)
        return KJ_OK;
    return kj_fail(error, KJ_INVALID, "'%s' %s %u %s%s, but %u %s given", subject, verb, wanted, noun,
                   wanted == 1 ? "" : "s", given, given == 1 ? "was" : "were");
}

kj_status kj_verify_distinct(const kj_operand *operands, uint32_t count, const char *subject,
                             kj_error **error)
{
    /* Once sorted, a long list needs only its neighbours compared. */
    kj_operand *sorted = NULL;
    if (count > FEW_OPERANDS) {
        sorted = kj_duplicate(operands, count * sizeof *operands);
        if (!sorted)
            return kj_out_of_memory(error);
        kj_sort_operands(sorted, count);
        operands = sorted;
    }
    kj_status status = KJ_OK;
    for (uint32_t i = 1; i < count; i++)
        for (uint32_t j = sorted ? i - 1 : 0; j < i && status == KJ_OK; j++)
            if (kj_qubit_of(operands[i]) == kj_qubit_of(operands[j]))
                status = kj_fail(error, KJ_INVALID, "'%s' names qubit %u twice", subject,
                                 kj_qubit_of(operands[i]));
    kj_free(sorted);
    return status;
}

kj_status kj_verify_qubits(const kj_ir *ir, const uint32_t *qubits, uint32_t count, const char *subject,
                           kj_error **error)
{
    for (uint32_t i = 0; i < count; i++)
        if (qubits[i] >= ir->qubits)
            return kj_fail(error, KJ_INVALID, "'%s' names qubit %u, but the circuit has %u", subject,
                           qubits[i], ir->qubits);
    if (count > KJ_MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "at most %d qubits may be named, not %u", KJ_MAX_QUBITS, count);
    kj_operand few[FEW_OPERANDS],
        *operands = count > FEW_OPERANDS ? kj_allocate(count, sizeof *operands) : few;
    if (!operands)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < count; i++)
        operands[i] = kj_make_operand(qubits[i], KJ_ROLE_TARGET);
    kj_status status = count > 1 ? kj_verify_distinct(operands, count, subject, error) : KJ_OK;
    if (operands != few)
        kj_free(operands);
    return status;
}

kj_status kj_verify_operands(const kj_ir *ir, const kj_op *op, kj_error **error)
{
    kj_op_traits expected = kj_op_kinds[op->kind];
    if (op->kind == KJ_OP_GATE)
        expected.least = expected.most = kj_gates[op->variant].controls + kj_gates[op->variant].targets;
    const char *name = kj_op_name(op);
    const kj_operand *operands = kj_operands(ir, op);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        uint32_t qubit = kj_qubit_of(operands[i]);
        if (qubit >= ir->qubits)
            return kj_fail(error, KJ_INVALID, "'%s' names qubit %u, but the circuit has %u", name, qubit,
                           ir->qubits);
        if (!(expected.roles >> kj_role_of(operands[i]) & 1))
            return kj_fail(error, KJ_INVALID, "'%s' cannot %s qubit %u", name,
                           kj_is_control(operands[i]) ? "be controlled by" : "act in that way on", qubit);
    }
    uint32_t given = op->operand_count - kj_control_count(ir, op);
    if (given < expected.least || given > expected.most) {
        const char *verb = given < expected.least ? "acts on at least" : "acts on at most";
        return kj_check_count(name, expected.least == expected.most ? "acts on" : verb,
                              given < expected.least ? expected.least : expected.most, "qubit", given, error);
    }
    uint32_t targets = op->kind == KJ_OP_MULTIPLEX ? kj_role_count(ir, op, KJ_ROLE_TARGET) : 0;
    if (op->kind == KJ_OP_MULTIPLEX && (!targets || targets > KJ_MAX_MATRIX_QUBITS))
        return kj_fail(error, KJ_INVALID, "the matrices of 'multiplex' act on 1 to %d qubits, not %u",
                       KJ_MAX_MATRIX_QUBITS, targets);
    return kj_verify_distinct(operands, op->operand_count, name, error);
}

kj_status kj_verify_op(const kj_ir *ir, const kj_op *op, kj_error **error)
{
    if (op->kind >= KJ_OP_KINDS || (op->kind == KJ_OP_GATE && op->variant >= kj_gate_count))
        return kj_fail(error, KJ_INVALID, "an operation is of no known kind");
    KJ_TRY(kj_verify_operands(ir, op, error));
    if (kj_is_classical(op))
        return kj_verify_classical(ir, op, error);
    const uint32_t *arguments = kj_arguments(ir, op);
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (arguments[i] >= ir->nodes.count)
            return kj_fail(error, KJ_INVALID, "'%s' has an angle that is not of this circuit",
                           kj_op_name(op));
    if (kj_is_input(op))
        return kj_verify_input(ir, op, error);
    if (op->kind == KJ_OP_MEASURE && arguments[0] >= ir->bits)
        return kj_fail(error, KJ_INVALID, "'measure' writes bit %u, but the circuit has %u", arguments[0],
                       ir->bits);
    if (op->kind == KJ_OP_EXPECT && arguments[0] >= ir->outputs)
        return kj_fail(error, KJ_INVALID, "'expect' adds to output %u of %u", arguments[0], ir->outputs);
    if (op->kind == KJ_OP_MAP && arguments[0] >= ir->elements)
        return kj_fail(error, KJ_INVALID, "'map' reads element %u of %u", arguments[0], ir->elements);
    if (kj_has_numbers(op) && arguments[0] + kj_number_count(ir, op) > ir->numbers.count)
        return kj_fail(error, KJ_INVALID, "a %s lies outside the circuit's numbers",
                       kj_has_table(op) ? "table" : "matrix");
    return KJ_OK;
}

static bool node_is_valid(const kj_ir *ir, size_t index)
{
    kj_node node = ir->nodes.items[index];
    switch (node.kind) {
    case KJ_NODE_EIGHTHS: return true;
    case KJ_NODE_NUMBER: return node.left < ir->numbers.count;
    case KJ_NODE_PARAMETER: return node.left < ir->elements;
    case KJ_NODE_VARIABLE: return node.left < ir->variables;
    default: return node.kind < KJ_NODE_KINDS && node.left < index && node.right < index;
    }
}

kj_status kj_verify_block(const kj_ir *ir, size_t index, kj_error **error)
{
    const kj_op *block = &ir->ops.items[index];
    const kj_operand *targets = kj_operands(ir, block);
    uint32_t first = kj_qubit_of(targets[0]), last = kj_qubit_of(targets[block->operand_count - 1]);
    uint32_t members = *kj_arguments(ir, block);
    if (members >= ir->ops.count - index)
        return kj_fail(error, KJ_INVALID, "a block runs past the end of the circuit");
    for (const kj_op *op = block + 1; op <= block + members; op++) {
        if (op->kind == KJ_OP_BLOCK || kj_has_table(op) || !kj_is_unitary(op))
            return kj_fail(error, KJ_INVALID, "a block cannot hold '%s'", kj_op_name(op));
        for (uint32_t i = 0; i < op->operand_count; i++) {
            uint32_t qubit = kj_qubit_of(kj_operands(ir, op)[i]);
            if (qubit != first && qubit != last)
                return kj_fail(error, KJ_INVALID, "'%s' acts on qubit %u, which is not in its block",
                               kj_op_name(op), qubit);
        }
    }
    return KJ_OK;
}

kj_status kj_verify(const kj_ir *ir, kj_error **error)
{
    for (size_t i = 0; i < ir->nodes.count; i++)
        if (!node_is_valid(ir, i))
            return kj_fail(error, KJ_INVALID, "angle %zu refers to something that does not precede it", i);
    for (size_t i = 0; i < ir->ops.count; i++)
        KJ_TRY(kj_verify_op(ir, &ir->ops.items[i], error));
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_BLOCK)
            KJ_TRY(kj_verify_block(ir, i, error));
    return kj_verify_nesting(ir, error);
}
