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

static PyMethodDef methods[] = {KJPY_METHOD("add_text", add_text, METH_VARARGS), {0}};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, KJPY_SLOT(Py_tp_dealloc, observable_free), {0}};

PyType_Spec kjpy_observable_spec = {"ketjit._native.Observable", sizeof(kjpy_observable), 0,
                                    KJPY_HANDLE_FLAGS, slots};
