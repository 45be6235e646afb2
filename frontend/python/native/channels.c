/* The call that adds a channel with rates to a circuit. */
#include "frontend/python/native/native.h"

/* To be freed with PyMem_Free. */
static kj_angle *read_rates(kjpy_circuit *circuit, PyObject *tuple, uint32_t *count)
{
    *count = (uint32_t)Py_MIN(PyTuple_Size(tuple), INT32_MAX);
    kj_angle *rates = kjpy_calloc(*count, sizeof *rates);
    for (uint32_t i = 0; rates && i < *count; i++) {
        if (!kjpy_to_angle(circuit, PyTuple_GetItem(tuple, i), &rates[i])) {
            PyMem_Free(rates);
            return NULL;
        }
    }
    return rates;
}

PyObject *kjpy_add_channel(kjpy_circuit *circuit, PyObject *arguments)
{
    const char *name, *paulis = NULL;
    PyObject *first, *second, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!O|s", &name, &PyTuple_Type, &first, &second, &paulis))
        return NULL;
    uint32_t count, rate_count, *qubits = kjpy_qubits(second, &count);
    kj_angle *rates = qubits ? read_rates(circuit, first, &rate_count) : NULL;
    if (rates && kjpy_circuit_writable(circuit))
        result = kjpy_none((paulis ? kj_circuit_pauli_channel : kj_circuit_channel)(
            circuit->circuit, paulis ? paulis : name, qubits, count, rates, rate_count, &kjpy.error));
    PyMem_Free(qubits);
    PyMem_Free(rates);
    return result;
}
