#include "passes/reduce/idle.h"

void kj_drop_idle_qubits(kj_ir *ir, uint32_t *places)
{
    for (size_t i = 0; i < ir->ops.count; i++)
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            places[kj_qubit_of(kj_operands(ir, &ir->ops.items[i])[k])] = true;
    uint32_t count = 0;
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++)
        places[qubit] = places[qubit] ? count++ : KJ_IDLE;
    ir->qubits = count;
    for (size_t i = 0; i < ir->ops.count; i++) {
        kj_operand *operands = kj_operands(ir, &ir->ops.items[i]);
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            operands[k] = kj_make_operand(places[kj_qubit_of(operands[k])], kj_role_of(operands[k]));
    }
}

bool kj_relabel_strings(const kj_lists *strings, const uint32_t *places, kj_lists *narrow, uint32_t *numbers)
{
    for (size_t string = 0, count; string < kj_list_count(strings); string++) {
        const kj_operand *operands = kj_list_at(strings, string, &count);
        size_t start = narrow->items.count;
        numbers[string] = KJ_ALWAYS_ONE;
        for (size_t i = 0; i < count; i++) {
            uint32_t place = places[kj_qubit_of(operands[i])];
            kj_role role = kj_role_of(operands[i]);
            if (place != KJ_IDLE && !KJ_PUSH(narrow->items, kj_make_operand(place, role)))
                return false;
            if (place == KJ_IDLE && role != KJ_ROLE_Z && role != KJ_ROLE_IF_ZERO)
                numbers[string] = role == KJ_ROLE_IF_ONE ? KJ_ALWAYS_ZERO : KJ_FAIR_COIN;
        }
        if (numbers[string] != KJ_ALWAYS_ONE)
            narrow->items.count = start;
        if (narrow->items.count == start)
            continue;
        numbers[string] = kj_list_count(narrow);
        if (!kj_lists_close(narrow))
            return false;
    }
    return true;
}
