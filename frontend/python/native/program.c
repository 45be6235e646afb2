/* Compiling, and the handle of a program. */
#include "frontend/python/native/native.h"

#include <string.h>

static void layout_free(kjpy_layout *layout)
{
    Py_XDECREF(layout->name);
    Py_XDECREF(layout->shape);
}

static void program_free(kjpy_program *self)
{
    for (uint32_t i = 0; i < self->parameter_count; i++)
        layout_free(&self->parameters[i]);
    layout_free(&self->flat);
    layout_free(&self->state);
    PyMem_Free(self->parameters);
    Py_XDECREF(self->externs);
    kj_program_free(self->program);
    kjpy_deallocate(self);
}

/* Takes `shape`, which may be NULL. */
static bool set_layout(kjpy_layout *layout, PyObject *shape, const char *name)
{
    layout->shape = shape;
    layout->name = shape ? PyUnicode_InternFromString(name) : NULL;
    if (!layout->name)
        return false;
    layout->elements = 1;
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(shape); axis++)
        layout->elements *= PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(shape, axis));
    return true;
}

static PyObject *state_shape(uint32_t qubits)
{
    /* No array is 2^63 long, so wider circuits need no exact length to refuse every initial state. */
    return Py_BuildValue("(K)", 1ULL << (qubits < 63 ? qubits : 63));
}

static bool set_layouts(kjpy_program *self, const kjpy_circuit *circuit)
{
    uint32_t count = kj_circuit_parameters(circuit->circuit);
    self->parameters = PyMem_Calloc(count, sizeof *self->parameters);
    if (!self->parameters) {
        PyErr_NoMemory();
        return false;
    }
    self->parameter_count = count;
    self->state_input = kj_circuit_state_input(circuit->circuit);
    unsigned long long elements = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!set_layout(&self->parameters[i], kjpy_parameter_shape(circuit, i),
                        kj_circuit_parameter_name(circuit->circuit, i)))
            return false;
        elements += self->parameters[i].elements;
    }
    return set_layout(&self->flat, Py_BuildValue("(K)", elements), "x") &&
           set_layout(&self->state, state_shape(kj_circuit_qubits(circuit->circuit)), "initial_state");
}

static bool set_options(kj_options *options, PyObject *dictionary)
{
    PyObject *key, *item;
    for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, &key, &item);) {
        const char *name = kjpy_string(key, "an option's name");
        const char *value = name ? kjpy_string(item, name) : NULL;
        kj_error *error = NULL;
        if (!value || !kjpy_check(kj_options_set(options, name, value, &error), &error))
            return false;
    }
    return true;
}

static bool compile(kjpy_program *self, const kjpy_circuit *circuit, PyObject *tuple,
                    const kj_options *options)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const kj_observable **observables = PyMem_Calloc((size_t)count, sizeof *observables);
    if (!observables) {
        PyErr_NoMemory();
        return false;
    }
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        observables[i] = kjpy_unwrap_observable(PyTuple_GetItem(tuple, i));
        ok = observables[i];
    }
    if (ok) {
        kj_error *error = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        kj_status status =
            kj_compile(circuit->circuit, observables, (uint32_t)count, options, &self->program, &error);
        PyEval_RestoreThread(thread);
        ok = kjpy_check(status, &error);
    }
    PyMem_Free((void *)observables);
    return ok;
}

PyObject *kjpy_compile(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    kjpy_circuit *circuit;
    PyObject *observables, *dictionary;
    kj_options *options;
    kj_error *error = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", kjpy.circuit, &circuit, &PyTuple_Type, &observables,
                          &PyDict_Type, &dictionary) ||
        !kjpy_may_enter() || !kjpy_check(kj_options_create(&options, &error), &error))
        return NULL;
    kjpy_program *self = kjpy_allocate(kjpy.program);
    PyObject *backend = PyDict_GetItemString(dictionary, "backend");
    if (self && backend && PyUnicode_Check(backend))
        self->on_cuda = PyUnicode_CompareWithASCIIString(backend, "cuda") == 0;
    circuit->readers++;
    if (self && !(set_options(options, dictionary) && set_layouts(self, circuit) &&
                  compile(self, circuit, observables, options)))
        Py_CLEAR(self);
    circuit->readers--;
    kj_options_free(options);
    return (PyObject *)self;
}

static PyObject *sizes(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("IIII", kj_program_qubits(self->program), kj_program_bits(self->program),
                         kj_program_observables(self->program), kj_program_amplitude_bytes(self->program));
}

static PyObject *parameter_shapes(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    PyObject *shapes = PyDict_New();
    for (uint32_t i = 0; shapes && i < self->parameter_count; i++)
        if (PyDict_SetItem(shapes, self->parameters[i].name, self->parameters[i].shape) < 0)
            Py_CLEAR(shapes);
    return shapes;
}

static PyObject *state_input(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    return Py_NewRef(self->state_input < 0 ? Py_None : self->parameters[self->state_input].name);
}

static PyObject *hash(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    return PyUnicode_FromString(kj_program_hash(self->program));
}

static PyObject *copy_circuit(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    kj_circuit *circuit;
    kj_error *error = NULL;
    return kjpy_wrap_circuit(kj_program_circuit(self->program, &circuit, &error), &circuit, &error);
}

static PyObject *emit(kjpy_program *self, PyObject *value)
{
    const char *kind = kjpy_string(value, "kind");
    if (!kind || !kjpy_may_enter())
        return NULL;
    kj_text *text;
    kj_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    kj_status status = kj_program_emit(self->program, kind, &text, &error);
    PyEval_RestoreThread(thread);
    if (!kjpy_check(status, &error))
        return NULL;
    if (strcmp(kind, "object") != 0 && strcmp(kind, "shared") != 0)
        return kjpy_take_text(text);
    PyObject *bytes = PyBytes_FromStringAndSize(kj_text_data(text), (Py_ssize_t)kj_text_length(text));
    kj_text_free(text);
    return bytes;
}

/* The kind, the readout and the method, and then the columns and the qubits, each an array or None. */
static PyObject *emit_readout(kjpy_program *self, PyObject *const *arguments, Py_ssize_t count)
{
    const char *kind = kjpy_expect_arguments(count, 5) ? kjpy_string(arguments[0], "kind") : NULL;
    const char *readout = kind ? kjpy_string(arguments[1], "readout") : NULL;
    const char *method = readout ? kjpy_string(arguments[2], "method") : NULL;
    Py_buffer lists[2] = {0};
    bool ok = method && kjpy_may_enter();
    for (int i = 0; ok && i < 2; i++)
        ok = arguments[3 + i] == Py_None ||
             PyObject_GetBuffer(arguments[3 + i], &lists[i], PyBUF_CONTIG_RO) == 0;
    kj_call *call = NULL;
    kj_text *text = NULL;
    kj_error *error = NULL;
    ok = ok && kjpy_check(kj_call_create(&call, &error), &error) &&
         kjpy_check(kj_call_set_option(call, "method", method, &error), &error);
    if (ok) {
        kj_call_set_wrt(call, lists[0].buf, (uint32_t)((size_t)lists[0].len / sizeof(uint32_t)));
        kj_call_set_marginal(call, lists[1].buf, (uint32_t)((size_t)lists[1].len / sizeof(uint32_t)));
        PyThreadState *thread = PyEval_SaveThread();
        kj_status status = kj_program_emit_readout(self->program, call, readout, kind, &text, &error);
        PyEval_RestoreThread(thread);
        ok = kjpy_check(status, &error);
    }
    kj_call_free(call);
    PyBuffer_Release(&lists[0]);
    PyBuffer_Release(&lists[1]);
    return ok ? kjpy_take_text(text) : NULL;
}

static PyObject *statistic(kjpy_program *self, PyObject *name)
{
    const char *string = kjpy_string(name, "a statistic's name");
    kj_error *error = NULL;
    double value;
    if (!string || !kjpy_check(kj_program_statistic(self->program, string, &value, &error), &error))
        return NULL;
    return PyFloat_FromDouble(value);
}

static PyMethodDef methods[] = {
    KJPY_METHOD("bind", kjpy_bind, METH_FASTCALL),
    KJPY_METHOD("set_externs", kjpy_set_externs, METH_O),
    KJPY_METHOD("sizes", sizes, METH_NOARGS),
    KJPY_METHOD("parameter_shapes", parameter_shapes, METH_NOARGS),
    KJPY_METHOD("state_input", state_input, METH_NOARGS),
    KJPY_METHOD("hash", hash, METH_NOARGS),
    KJPY_METHOD("circuit", copy_circuit, METH_NOARGS),
    KJPY_METHOD("closure", kjpy_create_closure, METH_FASTCALL),
    KJPY_METHOD("emit", emit, METH_O),
    KJPY_METHOD("emit_readout", emit_readout, METH_FASTCALL),
    KJPY_METHOD("statistic", statistic, METH_O),
    {0},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, KJPY_SLOT(Py_tp_dealloc, program_free), {0}};

PyType_Spec kjpy_program_spec = {"ketjit._native.Program", sizeof(kjpy_program), 0, KJPY_HANDLE_FLAGS, slots};
