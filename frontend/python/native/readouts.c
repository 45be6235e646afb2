/* The readouts of a bound call. Python allocates each result, and the library checks its length. */
#include "frontend/python/native/native.h"

#include <stddef.h>
#include <structmember.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local bool handling_signals;
static _Thread_local kjpy_call *running; /* the innermost readout, whose externs may be running */

bool kjpy_may_enter(void)
{
    return !handling_signals || kjpy_refuse("a signal handler that interrupts ketjit cannot call ketjit");
}

static int32_t check_signals(void *context, double Py_UNUSED(fraction))
{
    /* Only the main thread runs handlers. Another would wait for the GIL in vain, and a daemon thread that
     * asks for it at exit is ended on the spot, with the pool still working on its stack. */
    if (syscall(SYS_gettid) != getpid())
        return 0;
    kjpy_unlocked *unlocked = context;
    PyEval_RestoreThread(unlocked->thread);
    handling_signals = true;
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    handling_signals = false;
    unlocked->thread = PyEval_SaveThread();
    return raised;
}

void kjpy_unlock_watching(kjpy_unlocked *unlocked)
{
    *unlocked = kjpy_unlock();
    kj_set_thread_progress(check_signals, unlocked);
}

bool kjpy_relock_watching(kjpy_unlocked *unlocked, kj_status status)
{
    kj_set_thread_progress(NULL, NULL);
    return kjpy_relock(unlocked, status) && !PyErr_Occurred();
}

bool kjpy_readout_begin(kjpy_call *call, PyObject *array)
{
    if (!kjpy_may_enter() || (array && PyObject_GetBuffer(array, &call->result, PyBUF_WRITABLE) < 0))
        return false;
    kj_call_set_progress(call->call, check_signals, &call->unlocked);
    call->outer = running;
    running = call;
    call->unlocked = kjpy_unlock();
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

PyObject *kjpy_readout_end(kjpy_call *call, kj_status status)
{
    running = call->outer;
    /* An extern's exception is the cause of the failure, and a handler may raise just as the work ends. */
    bool ok = kjpy_relock(&call->unlocked, status) && !call->failure && !PyErr_Occurred();
    if (call->failure)
        PyErr_SetObject((PyObject *)Py_TYPE(call->failure), call->failure);
    Py_CLEAR(call->failure);
    PyObject *array = call->result.obj ? call->result.obj : Py_None;
    PyObject *result = ok ? Py_NewRef(array) : NULL;
    PyBuffer_Release(&call->result);
    return result;
}

static PyObject *state(kjpy_call *self, PyObject *array)
{
    if (!kjpy_readout_begin(self, array))
        return NULL;
    return kjpy_readout_end(self, kj_program_state(self->owner->program, self->call, self->result.buf,
                                                   (uint64_t)self->result.len, &self->unlocked.error));
}

/* Into a GPU's memory, which has no buffer. */
static PyObject *state_at(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t bytes;
    if (!kjpy_expect_arguments(count, 2) || !kjpy_integer(arguments[1], "size", UINT64_MAX, &bytes))
        return NULL;
    void *states = PyLong_AsVoidPtr(arguments[0]);
    if (PyErr_Occurred() || !kjpy_readout_begin(self, NULL))
        return NULL;
    return kjpy_readout_end(
        self, kj_program_state(self->owner->program, self->call, states, bytes, &self->unlocked.error));
}

static PyObject *amplitudes(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    Py_buffer indices;
    if (!kjpy_expect_arguments(count, 2) || PyObject_GetBuffer(arguments[1], &indices, PyBUF_SIMPLE) < 0)
        return NULL;
    PyObject *array = NULL;
    if (kjpy_readout_begin(self, arguments[0]))
        array = kjpy_readout_end(self, kj_program_amplitudes(self->owner->program, self->call, indices.buf,
                                                             (uint64_t)indices.len / sizeof(uint64_t),
                                                             self->result.buf, kjpy_doubles(&self->result),
                                                             &self->unlocked.error));
    PyBuffer_Release(&indices);
    return array;
}

typedef kj_status qubit_readout(const kj_program *, const kj_call *, const uint32_t *, uint32_t, double *,
                                uint64_t, kj_error **);

static PyObject *read_qubits(kjpy_call *self, qubit_readout *readout, PyObject *const *arguments,
                             Py_ssize_t count)
{
    uint32_t qubit_count;
    uint32_t *qubits = kjpy_expect_arguments(count, 2) ? kjpy_qubits(arguments[1], &qubit_count) : NULL;
    PyObject *array = NULL;
    if (qubits && kjpy_readout_begin(self, arguments[0]))
        array = kjpy_readout_end(self, readout(self->owner->program, self->call, qubits, qubit_count,
                                               self->result.buf, kjpy_doubles(&self->result),
                                               &self->unlocked.error));
    PyMem_Free(qubits);
    return array;
}

static PyObject *probabilities(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    return read_qubits(self, kj_program_probabilities, arguments, count);
}

static PyObject *density_matrix(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    return read_qubits(self, kj_program_density_matrix, arguments, count);
}

static PyObject *unitary(kjpy_call *self, PyObject *array)
{
    if (!kjpy_readout_begin(self, array))
        return NULL;
    return kjpy_readout_end(self, kj_program_unitary(self->owner->program, self->call, self->result.buf,
                                                     (uint64_t)self->result.len, &self->unlocked.error));
}

static PyObject *expectation(kjpy_call *self, PyObject *array)
{
    if (!kjpy_readout_begin(self, array))
        return NULL;
    return kjpy_readout_end(self, kj_program_expectation(self->owner->program, self->call, self->result.buf,
                                                         kjpy_doubles(&self->result), &self->unlocked.error));
}

static bool begin_sampling(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count, uint64_t *shots)
{
    return kjpy_expect_arguments(count, 2) && kjpy_integer(arguments[1], "shots", UINT64_MAX, shots) &&
           kjpy_readout_begin(self, arguments[0]);
}

static PyObject *estimate(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t shots;
    if (!begin_sampling(self, arguments, count, &shots))
        return NULL;
    return kjpy_readout_end(self,
                            kj_program_estimate(self->owner->program, self->call, shots, self->result.buf,
                                                kjpy_doubles(&self->result), &self->unlocked.error));
}

/* sample_detectors(detectors, observables, shots, packed) gives the first. */
static PyObject *sample_detectors(kjpy_call *self, PyObject *arguments)
{
    PyObject *detectors, *result = NULL;
    Py_buffer observables;
    unsigned long long shots;
    int packed;
    if (!PyArg_ParseTuple(arguments, "Ow*Kp", &detectors, &observables, &shots, &packed))
        return NULL;
    if (kjpy_readout_begin(self, detectors))
        result = kjpy_readout_end(
            self, kj_program_sample_detectors(self->owner->program, self->call, shots, packed,
                                              self->result.buf, (uint64_t)self->result.len, observables.buf,
                                              (uint64_t)observables.len, &self->unlocked.error));
    PyBuffer_Release(&observables);
    return result;
}

static PyObject *sample(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t shots;
    if (!begin_sampling(self, arguments, count, &shots))
        return NULL;
    return kjpy_readout_end(self, kj_program_sample(self->owner->program, self->call, shots, self->result.buf,
                                                    (uint64_t)self->result.len, &self->unlocked.error));
}

static PyObject *row_counts(const kj_counts *tallies, uint64_t row)
{
    PyObject *dictionary = PyDict_New();
    for (uint64_t i = 0, size = kj_counts_size(tallies, row); dictionary && i < size; i++) {
        PyObject *key = PyUnicode_FromString(kj_counts_key(tallies, row, i));
        PyObject *value = key ? PyLong_FromUnsignedLongLong(kj_counts_value(tallies, row, i)) : NULL;
        if (!value || PyDict_SetItem(dictionary, key, value) < 0)
            Py_CLEAR(dictionary);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dictionary;
}

/* A dict for each row. */
static PyObject *counts(kjpy_call *self, PyObject *value)
{
    uint64_t shots;
    if (!kjpy_integer(value, "shots", UINT64_MAX, &shots) || !kjpy_readout_begin(self, NULL))
        return NULL;
    kj_counts *tallies = NULL;
    PyObject *none = kjpy_readout_end(
        self, kj_program_counts(self->owner->program, self->call, shots, &tallies, &self->unlocked.error));
    PyObject *list = none ? PyList_New((Py_ssize_t)self->rows) : NULL;
    Py_XDECREF(none);
    for (uint64_t row = 0; list && row < self->rows; row++) {
        PyObject *dictionary = row_counts(tallies, row);
        if (!dictionary || PyList_SetItem(list, (Py_ssize_t)row, dictionary) < 0)
            Py_CLEAR(list);
    }
    kj_counts_free(tallies);
    return list;
}

/* Memory from kj_state_allocate, which the array that `state` returns wraps without a copy. */
typedef struct kjpy_states {
    PyObject object;
    void *memory;
    Py_ssize_t bytes;
} kjpy_states;

static PyObject *allocate_states(kjpy_call *self, PyObject *Py_UNUSED(unused))
{
    const kj_program *program = self->owner->program;
    kjpy_states *states = kjpy_allocate(kjpy.states);
    if (states && !kjpy_check(kj_state_allocate(program, self->rows, &states->memory, &kjpy.error)))
        Py_CLEAR(states);
    if (states)
        states->bytes =
            (Py_ssize_t)(self->rows * self->owner->state.elements * kj_program_amplitude_bytes(program));
    return (PyObject *)states;
}

static int states_view(kjpy_states *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, (PyObject *)self, self->memory, self->bytes, 0, flags);
}

static void states_free(kjpy_states *self)
{
    kj_state_free(self->memory);
    kjpy_deallocate(self);
}

static PyType_Slot states_slots[] = {
    KJPY_SLOT(Py_bf_getbuffer, states_view),
    KJPY_SLOT(Py_tp_dealloc, states_free),
    {0},
};

PyType_Spec kjpy_states_spec = {"ketjit._native.States", sizeof(kjpy_states), 0, KJPY_HANDLE_FLAGS,
                                states_slots};

static PyMemberDef attributes[] = {{"batch", T_OBJECT_EX, offsetof(kjpy_call, batch), READONLY, NULL}, {0}};

static PyMethodDef methods[] = {
    KJPY_METHOD("allocate_states", allocate_states, METH_NOARGS),
    KJPY_METHOD("state", state, METH_O),
    KJPY_METHOD("state_at", state_at, METH_FASTCALL),
    KJPY_METHOD("amplitudes", amplitudes, METH_FASTCALL),
    KJPY_METHOD("density_matrix", density_matrix, METH_FASTCALL),
    KJPY_METHOD("unitary", unitary, METH_O),
    KJPY_METHOD("probabilities", probabilities, METH_FASTCALL),
    KJPY_METHOD("expectation", expectation, METH_O),
    KJPY_METHOD("estimate", estimate, METH_FASTCALL),
    KJPY_METHOD("sample", sample, METH_FASTCALL),
    KJPY_METHOD("sample_detectors", sample_detectors, METH_VARARGS),
    KJPY_METHOD("counts", counts, METH_O),
    KJPY_METHOD("derive", kjpy_derive, METH_FASTCALL),
    KJPY_METHOD("run_on_device", kjpy_run_on_device, METH_FASTCALL),
    KJPY_METHOD("resume", kjpy_resume, METH_O),
    KJPY_METHOD("final_state_bytes", kjpy_final_state_bytes, METH_O),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_methods, methods},
    {Py_tp_members, attributes},
    KJPY_SLOT(Py_tp_dealloc, kjpy_call_free),
    {0},
};

PyType_Spec kjpy_call_spec = {"ketjit._native.Call", sizeof(kjpy_call), 0, KJPY_HANDLE_FLAGS, slots};
