/* The call that adds an op with a table to a circuit. */
#include "frontend/python/native/native.h"

#include <string.h>

static kj_status add_table(kj_circuit *circuit, const char *name, const Py_buffer *table,
                           const uint32_t *qubits, uint32_t count, const uint32_t *selectors,
                           uint32_t selector_count)
{
    if (strcmp(name, "prepare") == 0)
        return kj_circuit_prepare(circuit, table->buf, kjpy_doubles(table), qubits, count, &kjpy.error);
    /* For these two, the table is the name of the parameter, with its terminator. */
    if (strcmp(name, "matrix_input") == 0)
        return kj_circuit_matrix_input(circuit, table->buf, qubits, count, &kjpy.error);
    if (strcmp(name, "prepare_input") == 0)
        return kj_circuit_prepare_input(circuit, table->buf, qubits, count, &kjpy.error);
    if (strcmp(name, "kraus") == 0)
        return kj_circuit_kraus(circuit, table->buf, kjpy_doubles(table), qubits, count, &kjpy.error);
    if (strcmp(name, "diagonal") == 0)
        return kj_circuit_diagonal(circuit, table->buf, kjpy_doubles(table), qubits, count, &kjpy.error);
    if (strcmp(name, "permutation") == 0)
        return kj_circuit_permutation(circuit, table->buf, (uint64_t)table->len / sizeof(uint32_t), qubits,
                                      count, &kjpy.error);
    return kj_circuit_multiplex(circuit, table->buf, kjpy_doubles(table), qubits, count, selectors,
                                selector_count, &kjpy.error);
}

PyObject *kjpy_add_table(kjpy_circuit *circuit, PyObject *arguments)
{
    const char *name;
    Py_buffer table;
    PyObject *first, *second, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "sy*OO", &name, &table, &first, &second))
        return NULL;
    uint32_t count, selector_count, *qubits = kjpy_qubits(first, &count);
    uint32_t *selectors = qubits ? kjpy_qubits(second, &selector_count) : NULL;
    if (selectors && kjpy_circuit_writable(circuit))
        result =
            kjpy_none(add_table(circuit->circuit, name, &table, qubits, count, selectors, selector_count));
    PyMem_Free(qubits);
    PyMem_Free(selectors);
    PyBuffer_Release(&table);
    return result;
}

PyObject *kjpy_complex_parameters(kjpy_circuit *circuit, PyObject *Py_UNUSED(unused))
{
    PyObject *numbers = PyList_New(0);
    for (uint32_t i = 0; numbers && i < kj_circuit_parameters(circuit->circuit); i++) {
        if (!kj_circuit_parameter_is_complex(circuit->circuit, i))
            continue;
        PyObject *number = PyLong_FromUnsignedLong(i);
        if (!number || PyList_Append(numbers, number) < 0)
            Py_CLEAR(numbers);
        Py_XDECREF(number);
    }
    return numbers;
}
