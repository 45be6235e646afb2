/* The observable builder of the API. */
#include "ir/observable.h"

#include "runtime/api/operands.h"

kj_status kj_observable_create(kj_observable **observable, kj_error **error)
{
    *observable = kj_allocate(1, sizeof **observable);
    return *observable ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_observable_add_term(kj_observable *observable, double coefficient, const char *paulis,
                                 const uint32_t *qubits, uint32_t qubit_count, kj_error **error)
{
    kj_operand_list list;
    kj_status status = kj_operand_list_fill(&list, paulis ? paulis : "", qubits, qubit_count, error);
    if (status == KJ_OK)
        status = kj_observable_append(observable, coefficient, list.items, list.count, error);
    kj_operand_list_release(&list);
    return status;
}

void kj_observable_free(kj_observable *observable)
{
    if (observable)
        kj_observable_release(observable);
    kj_free(observable);
}
