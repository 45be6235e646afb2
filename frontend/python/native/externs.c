/* OpenQASM externs. Python makes the function pointers, and this binds them and carries their exceptions. */
#include "frontend/python/native/native.h"

static _Thread_local kjpy_call *running;

PyObject *kjpy_circuit_externs(kjpy_circuit *circuit, PyObject *Py_UNUSED(unused))
{
    PyObject *externs = PyDict_New();
    for (uint32_t i = 0; externs && i < kj_circuit_externs(circuit->circuit); i++) {
        PyObject *signature = PyUnicode_FromString(kj_circuit_extern_signature(circuit->circuit, i));
        if (!signature ||
            PyDict_SetItemString(externs, kj_circuit_extern_name(circuit->circuit, i), signature) < 0)
            Py_CLEAR(externs);
        Py_XDECREF(signature);
    }
    return externs;
}

PyObject *kjpy_set_externs(kjpy_program *program, PyObject *externs)
{
    PyObject *earlier = program->externs;
    program->externs = PySequence_Tuple(externs);
    Py_XDECREF(earlier);
    return program->externs ? Py_NewRef(Py_None) : NULL;
}

bool kjpy_bind_externs(const kjpy_call *call)
{
    PyObject *externs = call->owner->externs;
    for (Py_ssize_t i = 0; externs && i < PyTuple_Size(externs); i++) {
        const char *name, *signature;
        PyObject *number;
        if (!PyArg_ParseTuple(PyTuple_GetItem(externs, i), "ssO!", &name, &signature, &PyLong_Type, &number))
            return false;
        kj_function function = __extension__(kj_function) PyLong_AsVoidPtr(number);
        kj_error *error = NULL;
        if (PyErr_Occurred() ||
            !kjpy_check(kj_call_bind_extern(call->call, name, signature, function, &error), &error))
            return false;
    }
    return true;
}

PyObject *kjpy_abandon_readout(PyObject *Py_UNUSED(module), PyObject *exception)
{
    if (running && !running->failure) {
        running->failure = Py_NewRef(exception);
        kj_call_cancel(running->call);
    }
    return Py_NewRef(Py_None);
}

void kjpy_externs_begin(kjpy_call *call)
{
    call->outer = running;
    running = call;
}

void kjpy_externs_end(kjpy_call *call)
{
    running = call->outer;
    if (call->failure)
        PyErr_SetObject((PyObject *)Py_TYPE(call->failure), call->failure);
    Py_CLEAR(call->failure);
}
