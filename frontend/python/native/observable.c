/* The handle of an observable. One thread fills it and compiles with it; it is never shared. */
#include "frontend/python/native/native.h"

typedef struct kjpy_observable {
    PyObject object;
    kj_observable *observable;
} kjpy_observable;

PyObject *kjpy_create_observable(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    kjpy_observable *self = kjpy_allocate(kjpy.observable);
    kj_error *error = NULL;
    if (self && !kjpy_check(kj_observable_create(&self->observable, &error), &error))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void observable_free(kjpy_observable *self)
{
    kj_observable_free(self->observable);
    kjpy_deallocate(self);
}

const kj_observable *kjpy_unwrap_observable(PyObject *value)
{
    if (Py_IS_TYPE(value, kjpy.observable))
        return ((kjpy_observable *)value)->observable;
    PyErr_SetString(PyExc_TypeError, "expected the handle of an observable");
    return NULL;
}

static PyObject *add_text(kjpy_observable *self, PyObject *arguments)
{
    double scale;
    const char *text, *name;
    Py_ssize_t length;
    kj_error *error = NULL;
    if (!PyArg_ParseTuple(arguments, "dy#s", &scale, &text, &length, &name) ||
        !kjpy_check(kj_observable_add_text(self->observable, scale, text, (uint64_t)length, name, &error),
                    &error))
        return NULL;
    Py_RETURN_NONE;
}

/* (scale, qubits, data): the data is a matrix, or else a projector's value for each qubit. */
static PyObject *add_on_qubits(kjpy_observable *self, PyObject *arguments, bool is_matrix)
{
    double scale;
    PyObject *tuple;
    Py_buffer data;
    if (!PyArg_ParseTuple(arguments, "dOy*", &scale, &tuple, &data))
        return NULL;
    uint32_t count, *qubits = kjpy_qubits(tuple, &count);
    kj_error *error = NULL;
    bool ok = false;
    if (qubits && is_matrix)
        ok = kjpy_check(kj_observable_add_matrix(self->observable, scale, data.buf,
                                                 (uint64_t)data.len / sizeof(double), qubits, count, &error),
                        &error);
    else if (qubits && data.len != count)
        kjpy_refuse("a projector has %u qubits, but %zd values", count, data.len);
    else if (qubits)
        ok = kjpy_check(kj_observable_add_projector(self->observable, scale, qubits, data.buf, count, &error),
                        &error);
    PyMem_Free(qubits);
    PyBuffer_Release(&data);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *add_matrix(kjpy_observable *self, PyObject *arguments)
{
    return add_on_qubits(self, arguments, true);
}

static PyObject *add_projector(kjpy_observable *self, PyObject *arguments)
{
    return add_on_qubits(self, arguments, false);
}

static PyMethodDef methods[] = {
    KJPY_METHOD("add_text", add_text, METH_VARARGS),
    KJPY_METHOD("add_matrix", add_matrix, METH_VARARGS),
    KJPY_METHOD("add_projector", add_projector, METH_VARARGS),
    {0},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, KJPY_SLOT(Py_tp_dealloc, observable_free), {0}};

PyType_Spec kjpy_observable_spec = {"ketjit._native.Observable", sizeof(kjpy_observable), 0,
                                    KJPY_HANDLE_FLAGS, slots};
