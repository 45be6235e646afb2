/* Compiling, and the handle of a program. */
#include "frontend/python/native/native.h"

#include <string.h>

static void program_free(kjpy_program *self)
{
    Py_XDECREF(self->shapes);
    Py_XDECREF(self->other_shapes);
    PyMem_Free(self->parameters);
    Py_XDECREF(self->externs);
    kj_program_free(self->program);
    kjpy_deallocate(self);
}

/* The layout of the dict's next entry. */
static kjpy_layout next_layout(PyObject *shapes, Py_ssize_t *position)
{
    kjpy_layout layout = {.elements = 1};
    PyDict_Next(shapes, position, &layout.name, &layout.shape);
    layout.rank = (uint8_t)PyTuple_Size(layout.shape);
    for (int axis = 0; axis < layout.rank; axis++)
        layout.elements *= PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(layout.shape, axis));
    return layout;
}

static bool set_layouts(kjpy_program *self, kjpy_circuit *circuit)
{
    self->parameter_count = kj_circuit_parameters(circuit->circuit);
    self->state_input = kj_circuit_state_input(circuit->circuit);
    self->shapes = kjpy_parameter_shapes(circuit, NULL);
    self->parameters = self->shapes ? kjpy_calloc(self->parameter_count, sizeof *self->parameters) : NULL;
    if (!self->parameters)
        return false;
    unsigned long long elements = 0;
    Py_ssize_t position = 0;
    for (uint32_t i = 0; i < self->parameter_count; i++) {
        self->parameters[i] = next_layout(self->shapes, &position);
        self->parameters[i].is_complex = kj_circuit_parameter_is_complex(circuit->circuit, i);
        elements += self->parameters[i].elements;
    }
    /* No array is 2^63 long, so wider circuits need no exact length to refuse every initial state. */
    uint32_t qubits = kj_circuit_qubits(circuit->circuit);
    self->other_shapes =
        Py_BuildValue("{s(K)s(K)}", "x", elements, "initial_state", 1ULL << (qubits < 63 ? qubits : 63));
    if (!self->other_shapes)
        return false;
    position = 0;
    self->flat = next_layout(self->other_shapes, &position);
    self->state = next_layout(self->other_shapes, &position);
    return true;
}

/* A term is (kind, scale, data, qubits). By its kind, the data is text, a matrix or a projector's values. */
static bool add_term(kj_observable *sum, const char *name, PyObject *term)
{
    int kind;
    double scale;
    Py_buffer data;
    PyObject *tuple;
    if (!PyArg_ParseTuple(term, "Cdy*O", &kind, &scale, &data, &tuple))
        return false;
    uint32_t count, *qubits = kjpy_qubits(tuple, &count);
    bool ok = false;
    if (qubits && kind == 't')
        ok = kjpy_check(kj_observable_add_text(sum, scale, data.buf, (uint64_t)data.len, name, &kjpy.error));
    else if (qubits && kind == 'm')
        ok = kjpy_check(
            kj_observable_add_matrix(sum, scale, data.buf, kjpy_doubles(&data), qubits, count, &kjpy.error));
    else if (qubits && data.len != count)
        kjpy_refuse("a projector has %u qubits, but %zd values", count, data.len);
    else if (qubits)
        ok = kjpy_check(kj_observable_add_projector(sum, scale, qubits, data.buf, count, &kjpy.error));
    PyMem_Free(qubits);
    PyBuffer_Release(&data);
    return ok;
}

bool kjpy_read_observable(PyObject *item, kj_observable **sum)
{
    const char *name;
    PyObject *terms;
    bool ok = PyArg_ParseTuple(item, "sO!", &name, &PyList_Type, &terms) &&
              kjpy_check(kj_observable_create(sum, &kjpy.error));
    for (Py_ssize_t i = 0; ok && i < PyList_Size(terms); i++)
        ok = add_term(*sum, name, PyList_GetItem(terms, i));
    return ok;
}

bool kjpy_read_options(PyObject *settings, kj_options **options)
{
    bool ok = kjpy_check(kj_options_create(options, &kjpy.error));
    const char *name, *value;
    for (Py_ssize_t position = 0; ok && kjpy_next_option(settings, &position, &name, &value);)
        ok = kjpy_check(kj_options_set(*options, name, value, &kjpy.error));
    return ok && !PyErr_Occurred();
}

/* compile(circuit, list of observables, options) */
PyObject *kjpy_compile(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    kjpy_circuit *circuit;
    PyObject *list, *settings;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", kjpy.circuit, &circuit, &PyList_Type, &list, &PyDict_Type,
                          &settings))
        return NULL;
    uint32_t count = (uint32_t)PyList_Size(list);
    kjpy_program *self = kjpy_may_enter() ? kjpy_allocate(kjpy.program) : NULL;
    kj_observable **observables = self ? kjpy_calloc(count, sizeof *observables) : NULL;
    kj_options *options = NULL;
    bool ok = observables && kjpy_read_options(settings, &options);
    for (uint32_t i = 0; ok && i < count; i++)
        ok = kjpy_read_observable(PyList_GetItem(list, i), &observables[i]);
    PyObject *backend = ok ? PyDict_GetItemString(settings, "backend") : NULL;
    if (backend)
        self->on_cuda = PyUnicode_CompareWithASCIIString(backend, "cuda") == 0;
    circuit->readers++;
    ok = ok && set_layouts(self, circuit);
    if (ok) {
        kjpy_unlocked unlocked;
        kjpy_unlock_watching(&unlocked);
        ok = kjpy_relock_watching(&unlocked,
                                  kj_compile(circuit->circuit, (const kj_observable *const *)observables,
                                             count, options, &self->program, &unlocked.error));
    }
    circuit->readers--;
    for (uint32_t i = 0; observables && i < count; i++)
        kj_observable_free(observables[i]);
    PyMem_Free((void *)observables);
    kj_options_free(options);
    if (!ok)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *set_externs(kjpy_program *program, PyObject *externs)
{
    PyObject *earlier = program->externs;
    program->externs = PySequence_Tuple(externs);
    Py_XDECREF(earlier);
    return program->externs ? Py_NewRef(Py_None) : NULL;
}

static PyObject *sizes(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("IIII", kj_program_qubits(self->program), kj_program_bits(self->program),
                         kj_program_observables(self->program), kj_program_amplitude_bytes(self->program));
}

static PyObject *parameter_shapes(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    return PyDict_Copy(self->shapes);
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
    kj_circuit *copy;
    return kjpy_check(kj_program_circuit(self->program, &copy, &kjpy.error)) ? kjpy_wrap_circuit(copy) : NULL;
}

/* emit(kind, readout or None, method, columns, qubits). Each of the last two is an array or None. */
static PyObject *emit(kjpy_program *self, PyObject *arguments)
{
    PyObject *words[3];
    Py_buffer wrt, qubits;
    if (!PyArg_ParseTuple(arguments, "OOOz*z*", &words[0], &words[1], &words[2], &wrt, &qubits))
        return NULL;
    const char *kind = kjpy_string(words[0], "kind");
    const char *readout = kind && words[1] != Py_None ? kjpy_string(words[1], "readout") : NULL;
    const char *method = PyErr_Occurred() ? NULL : kjpy_string(words[2], "method");
    kj_call *call = NULL;
    kj_text *text = NULL;
    bool ok = kind && method && kjpy_may_enter() && kjpy_check(kj_call_create(&call, &kjpy.error)) &&
              kjpy_check(kj_call_set_option(call, "method", method, &kjpy.error));
    if (ok) {
        kj_call_set_wrt(call, wrt.buf, (uint32_t)((size_t)wrt.len / sizeof(uint32_t)));
        kj_call_set_marginal(call, qubits.buf, (uint32_t)((size_t)qubits.len / sizeof(uint32_t)));
        kjpy_unlocked unlocked = kjpy_unlock();
        kj_status status =
            readout ? kj_program_emit_readout(self->program, call, readout, kind, &text, &unlocked.error)
                    : kj_program_emit(self->program, kind, &text, &unlocked.error);
        ok = kjpy_relock(&unlocked, status);
    }
    kj_call_free(call);
    PyBuffer_Release(&wrt);
    PyBuffer_Release(&qubits);
    if (!ok)
        return NULL;
    if (strcmp(kind, "object") != 0 && strcmp(kind, "shared") != 0)
        return kjpy_take_text(text);
    PyObject *bytes = PyBytes_FromStringAndSize(kj_text_data(text), (Py_ssize_t)kj_text_length(text));
    kj_text_free(text);
    return bytes;
}

static PyObject *statistic(kjpy_program *self, PyObject *name)
{
    const char *string = kjpy_string(name, "a statistic's name");
    double value;
    if (!string || !kjpy_check(kj_program_statistic(self->program, string, &value, &kjpy.error)))
        return NULL;
    return PyFloat_FromDouble(value);
}

static PyObject *wait_for_stream(kjpy_program *self, PyObject *handle)
{
    void *stream = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    kj_error *error = NULL;
    kj_status status = kj_program_wait_for_stream(self->program, stream, &error);
    PyEval_RestoreThread(thread);
    kjpy.error = error;
    return kjpy_check(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *release_memory(kjpy_program *self, PyObject *Py_UNUSED(unused))
{
    kj_program_release_memory(self->program);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    KJPY_METHOD("wait_for_stream", wait_for_stream, METH_O),
    KJPY_METHOD("release_memory", release_memory, METH_NOARGS),
    KJPY_METHOD("bind", kjpy_bind, METH_FASTCALL),
    KJPY_METHOD("set_externs", set_externs, METH_O),
    KJPY_METHOD("sizes", sizes, METH_NOARGS),
    KJPY_METHOD("parameter_shapes", parameter_shapes, METH_NOARGS),
    KJPY_METHOD("state_input", state_input, METH_NOARGS),
    KJPY_METHOD("hash", hash, METH_NOARGS),
    KJPY_METHOD("circuit", copy_circuit, METH_NOARGS),
    KJPY_METHOD("closure", kjpy_create_closure, METH_FASTCALL),
    KJPY_METHOD("emit", emit, METH_VARARGS),
    KJPY_METHOD("statistic", statistic, METH_O),
    {0},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, KJPY_SLOT(Py_tp_dealloc, program_free), {0}};

PyType_Spec kjpy_program_spec = {"ketjit._native.Program", sizeof(kjpy_program), 0, KJPY_HANDLE_FLAGS, slots};
