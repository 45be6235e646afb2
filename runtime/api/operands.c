#include "runtime/api/operands.h"

kj_status kj_operand_list_fill(kj_operand_list *list, const char *paulis, const uint32_t *qubits,
                               uint32_t count, kj_error **error)
{
    list->count = 0;
    list->items = list->few;
    if (count > KJ_MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "at most %d qubits may be named, not %u", KJ_MAX_QUBITS, count);
    if (count > KJ_LENGTH(list->few))
        list->items = kj_allocate(count, sizeof *list->items);
    if (!list->items)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < count; i++) {
        if (qubits[i] >= KJ_MAX_QUBITS)
            return kj_fail(error, KJ_INVALID, "there is no qubit %u: a circuit has at most %d", qubits[i],
                           KJ_MAX_QUBITS);
        if (paulis && paulis[i] == 'I')
            continue;
        if (paulis && (paulis[i] < 'X' || paulis[i] > 'Z'))
            return kj_fail(error, KJ_INVALID, "letter %u of the Pauli string is not I, X, Y or Z", i);
        kj_role role = paulis ? (kj_role)(KJ_ROLE_X + paulis[i] - 'X') : KJ_ROLE_TARGET;
        list->items[list->count++] = kj_make_operand(qubits[i], role);
    }
    return KJ_OK;
}

void kj_operand_list_release(kj_operand_list *list)
{
    if (list->items != list->few)
        kj_free(list->items);
}
