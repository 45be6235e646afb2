/* The handle of a register. */
#include "frontend/python/native/native.h"

#include <string.h>

typedef struct kjpy_register {
    PyObject object;
    kj_register *handle;
    bool is_busy; /* a thread is using it without the GIL */
} kjpy_register;

static void register_free(kjpy_register *self)
{
    kj_register_free(self->handle);
    kjpy_deallocate(self);
}

/* create_register(options, seed or None) */
PyObject *kjpy_create_register(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *settings, *given;
    uint64_t seed;
    kj_options *options = NULL;
    bool ok = PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &settings, &given) &&
              (given == Py_None || kjpy_integer(given, "seed", UINT64_MAX, &seed)) && kjpy_may_enter() &&
              kjpy_read_options(settings, &options);
    kjpy_register *self = ok ? kjpy_allocate(kjpy.qubit_register) : NULL;
    if (self &&
        !kjpy_check(kj_register_create(options, given == Py_None ? NULL : &seed, &self->handle, &kjpy.error)))
        Py_CLEAR(self);
    kj_options_free(options);
    return (PyObject *)self;
}

/* Call this last before the library, since any Python code may let another thread in. */
static bool is_free(const kjpy_register *self)
{
    return self->is_busy ? kjpy_refuse("another thread is using the register") != NULL : kjpy_may_enter();
}

static kjpy_unlocked begin(kjpy_register *self)
{
    self->is_busy = true;
    return kjpy_unlock();
}

static bool end(kjpy_register *self, kjpy_unlocked *unlocked, kj_status status)
{
    bool ok = kjpy_relock(unlocked, status);
    self->is_busy = false;
    return ok;
}

static PyObject *allocate(kjpy_register *self, PyObject *Py_UNUSED(unused))
{
    uint32_t qubit;
    return is_free(self) && kjpy_check(kj_register_allocate(self->handle, &qubit, &kjpy.error))
               ? PyLong_FromUnsignedLong(qubit)
               : NULL;
}

static PyObject *allocated(kjpy_register *self, PyObject *Py_UNUSED(unused))
{
    if (!is_free(self))
        return NULL;
    uint32_t count = kj_register_qubits(self->handle, NULL, 0);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof count));
    if (bytes)
        kj_register_qubits(self->handle, (uint32_t *)PyBytes_AsString(bytes), count);
    return bytes;
}

/* As Circuit.gate. */
static PyObject *gate(kjpy_register *self, PyObject *const *arguments, Py_ssize_t count)
{
    kjpy_gate g;
    if (!kjpy_read_gate(arguments, count, &g))
        return NULL;
    double angles[KJPY_MAX_GATE_ARGUMENTS];
    for (uint32_t i = 0; i < g.angle_count; i++)
        if (!kjpy_number(g.angles[i], &angles[i]))
            return NULL;
    return is_free(self) ? kjpy_none(kj_register_gate(self->handle, g.name, g.qubits, g.qubit_count, angles,
                                                      g.angle_count, &kjpy.error))
                         : NULL;
}

/* apply(circuit, qubits or None, values) */
static PyObject *apply(kjpy_register *self, PyObject *arguments)
{
    kjpy_circuit *circuit;
    PyObject *tuple, *result = NULL;
    Py_buffer values;
    if (!PyArg_ParseTuple(arguments, "O!Oy*", kjpy.circuit, &circuit, &tuple, &values))
        return NULL;
    uint32_t count = 0, *qubits = tuple == Py_None ? NULL : kjpy_qubits(tuple, &count);
    if ((qubits || tuple == Py_None) && is_free(self))
        result = kjpy_none(kj_register_apply(self->handle, circuit->circuit, qubits, count, values.buf,
                                             kjpy_doubles(&values), &kjpy.error));
    PyMem_Free(qubits);
    PyBuffer_Release(&values);
    return result;
}

/* collapse(name, qubit), where the name is measure, reset or release */
static PyObject *collapse(kjpy_register *self, PyObject *arguments)
{
    const char *name;
    PyObject *number;
    uint32_t qubit;
    uint8_t bit = 0;
    if (!PyArg_ParseTuple(arguments, "sO", &name, &number) || !kjpy_index(number, "a qubit", &qubit) ||
        !is_free(self))
        return NULL;
    kjpy_unlocked unlocked = begin(self);
    kj_status status =
        strcmp(name, "measure") == 0 ? kj_register_measure(self->handle, qubit, &bit, &unlocked.error)
        : strcmp(name, "reset") == 0 ? kj_register_reset(self->handle, qubit, &unlocked.error)
                                     : kj_register_release(self->handle, qubit, &unlocked.error);
    return end(self, &unlocked, status) ? PyLong_FromLong(bit) : NULL;
}

static PyObject *expectation(kjpy_register *self, PyObject *encoded)
{
    kj_observable *observable = NULL;
    double value;
    bool ok = kjpy_read_observable(encoded, &observable) && is_free(self);
    if (ok) {
        kjpy_unlocked unlocked = begin(self);
        ok = end(self, &unlocked, kj_register_expectation(self->handle, observable, &value, &unlocked.error));
    }
    kj_observable_free(observable);
    return ok ? PyFloat_FromDouble(value) : NULL;
}

/* read(name, out, qubits), where the name is state, probabilities or density_matrix */
static PyObject *read_into(kjpy_register *self, PyObject *arguments)
{
    const char *name;
    Py_buffer out;
    PyObject *tuple;
    if (!PyArg_ParseTuple(arguments, "sw*O", &name, &out, &tuple))
        return NULL;
    uint32_t count, *qubits = kjpy_qubits(tuple, &count);
    bool ok = qubits && is_free(self);
    if (ok) {
        kjpy_unlocked unlocked = begin(self);
        kj_status status = strcmp(name, "state") == 0
                               ? kj_register_state(self->handle, out.buf, (uint64_t)out.len, &unlocked.error)
                               : (strcmp(name, "probabilities") == 0
                                      ? kj_register_probabilities
                                      : kj_register_density_matrix)(self->handle, qubits, count, out.buf,
                                                                    kjpy_doubles(&out), &unlocked.error);
        ok = end(self, &unlocked, status);
    }
    PyMem_Free(qubits);
    PyBuffer_Release(&out);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    KJPY_METHOD("allocate", allocate, METH_NOARGS),  KJPY_METHOD("allocated", allocated, METH_NOARGS),
    KJPY_METHOD("gate", gate, METH_FASTCALL),        KJPY_METHOD("apply", apply, METH_VARARGS),
    KJPY_METHOD("collapse", collapse, METH_VARARGS), KJPY_METHOD("expectation", expectation, METH_O),
    KJPY_METHOD("read", read_into, METH_VARARGS),    {0},
};

static PyType_Slot slots[] = {KJPY_SLOT(Py_tp_dealloc, register_free), {Py_tp_methods, methods}, {0}};

PyType_Spec kjpy_register_spec = {"ketjit._native.Register", sizeof(kjpy_register), 0, KJPY_HANDLE_FLAGS,
                                  slots};
