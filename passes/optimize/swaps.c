/* `relabel` removes swap gates by exchanging the two qubits' names in every earlier op:
 *
 *     h q0; cx q0 q1; swap q0 q2; t q2   becomes   h q2; cx q2 q1; t q2
 *
 * Assumes:    the state starts as all zeros, which no swap changes.
 * Guarantees: the final state is in natural order, at no cost. */
#include "ir/gates.h"
#include "passes/optimize/each.h"

/* Whether the op is this gate, with no control. */
static bool is_plain(const kj_op *op, const kj_gate *gate)
{
    return op->kind == KJ_OP_GATE && op->variant == gate - kj_gates && op->operand_count == gate->targets;
}

bool kj_relabel(kj_ir *ir, uint32_t flags)
{
    if (flags & KJ_GIVEN)
        return true;
    const kj_gate *swap = kj_gate_find("swap", 4), *identity = kj_gate_find("id", 2);
    /* A swap after the first branch may not run. */
    size_t end = 0;
    for (size_t i = 0; i < ir->ops.count && ir->ops.items[i].kind != KJ_OP_CONTROL; i++)
        if (is_plain(&ir->ops.items[i], swap))
            end = i + 1;
    if (!end)
        return true;

    uint32_t *names = kj_allocate(ir->qubits, sizeof *names);
    if (!names)
        return false;
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++)
        names[qubit] = qubit;
    for (size_t i = end; i--;) {
        kj_op *op = &ir->ops.items[i];
        kj_operand *operands = kj_operands(ir, op);
        if (is_plain(op, swap)) {
            uint32_t first = kj_qubit_of(operands[0]), second = kj_qubit_of(operands[1]), name = names[first];
            names[first] = names[second];
            names[second] = name;
            op->variant = (uint16_t)(identity - kj_gates);
            op->operand_count = 1;
        }
        for (uint32_t j = 0; j < op->operand_count; j++)
            operands[j] = kj_make_operand(names[kj_qubit_of(operands[j])], kj_role_of(operands[j]));
    }
    kj_free(names);
    return true;
}
