/* Removes swap gates by exchanging the two qubits' names in every earlier op.
 * Assumes:    the state starts as all zeros, which no swap changes.
 * Guarantees: the final state is in natural order, at no cost. */
#include "ir/gates.h"
#include "passes/optimize/each.h"

bool kj_relabel(kj_ir *ir, uint32_t flags)
{
    if (flags & KJ_GIVEN)
        return true;
    /* A swap after the first branch may not run. */
    size_t end = 0;
    while (end < ir->ops.count && ir->ops.items[end].kind != KJ_OP_CONTROL)
        end++;
    uint32_t *names = kj_allocate(ir->qubits, sizeof *names);
    if (!names)
        return false;
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++)
        names[qubit] = qubit;
    const kj_gate *swap = kj_gate_find("swap", 4), *identity = kj_gate_find("id", 2);
    for (size_t i = end; i--;) {
        kj_op *op = &ir->ops.items[i];
        kj_operand *operands = kj_operands(ir, op);
        if (op->kind == KJ_OP_GATE && &kj_gates[op->variant] == swap && op->operand_count == 2) {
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
