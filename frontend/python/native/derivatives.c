/* The derivatives of a bound call. Python lays out every array, and the library checks their lengths. */
#include "frontend/python/native/native.h"

#include <string.h>

/* The arguments of `derive`, after its kind, options and summed columns. Each is an array or None. */
enum { WRT, MARGINAL, COTANGENTS, TANGENTS, VALUES, RESULT, ARRAYS };

/* An array with one axis is shared by the rows. */
static uint64_t stride(const Py_buffer *buffer)
{
    return buffer->ndim > 1 ? (uint64_t)buffer->shape[buffer->ndim - 1] : 0;
}

static kj_status dispatch(const kj_program *program, kj_call *call, const char *kind, uint32_t summed,
                          const Py_buffer *arrays, kj_error **error)
{
    const Py_buffer *cotangents = &arrays[COTANGENTS], *tangents = &arrays[TANGENTS],
                    *values = &arrays[VALUES];
    double *result = arrays[RESULT].buf;
    uint64_t length = kjpy_doubles(&arrays[RESULT]);
    kj_call_set_wrt(call, arrays[WRT].buf, (uint32_t)(arrays[WRT].len / (Py_ssize_t)sizeof(uint32_t)));
    kj_call_set_marginal(call, arrays[MARGINAL].buf,
                         (uint32_t)(arrays[MARGINAL].len / (Py_ssize_t)sizeof(uint32_t)));
    if (strcmp(kind, "vjp") == 0)
        return kj_program_vjp(program, call, cotangents->buf, kjpy_doubles(cotangents), stride(cotangents),
                              summed, values->buf, kjpy_doubles(values), result, length, error);
    if (strcmp(kind, "jvp") == 0)
        return kj_program_jvp(program, call, tangents->buf, kjpy_doubles(tangents), stride(tangents),
                              values->buf, kjpy_doubles(values), result, length, error);
    if (strcmp(kind, "jacobian") == 0)
        return kj_program_jacobian(program, call, values->buf, kjpy_doubles(values), result, length, error);
    if (strcmp(kind, "hvp") == 0)
        return kj_program_hvp(program, call, cotangents->buf, kjpy_doubles(cotangents), stride(cotangents),
                              tangents->buf, kjpy_doubles(tangents), stride(tangents), summed, result, length,
                              error);
    if (strcmp(kind, "hessian") == 0)
        return kj_program_hessian(program, call, result, length, error);
    if (strcmp(kind, "metric") == 0)
        return kj_program_metric(program, call, result, length, error);
    return kj_program_variance(program, call, result, length, error);
}

PyObject *kjpy_derive(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    const char *kind = kjpy_expect_arguments(count, 3 + ARRAYS) ? kjpy_string(arguments[0], "kind") : NULL;
    uint32_t summed;
    bool ok = kind && kjpy_index(arguments[2], "summed", &summed);
    ok = ok && kjpy_set_options(self->call, arguments[1]);
    Py_buffer arrays[ARRAYS] = {0};
    for (int i = 0; ok && i < ARRAYS; i++)
        ok = arguments[3 + i] == Py_None ||
             PyObject_GetBuffer(arguments[3 + i], &arrays[i], i >= VALUES ? PyBUF_CONTIG : PyBUF_CONTIG_RO) ==
                 0;
    PyObject *none = NULL;
    if (ok && kjpy_readout_begin(self, NULL))
        none = kjpy_readout_end(
            self, dispatch(self->owner->program, self->call, kind, summed, arrays, &self->unlocked.error));
    for (int i = 0; i < ARRAYS; i++)
        PyBuffer_Release(&arrays[i]);
    return none;
}

/* The arguments are options, wrt, rows, and an address and a length for each array on the device. */
PyObject *kjpy_run_on_device(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    enum { DEVICE_ARRAYS = 3 };
    uint64_t rows, lengths[DEVICE_ARRAYS];
    void *arrays[DEVICE_ARRAYS];
    bool ok = kjpy_expect_arguments(count, 3 + 2 * DEVICE_ARRAYS) &&
              kjpy_set_options(self->call, arguments[0]) &&
              kjpy_integer(arguments[2], "rows", UINT64_MAX, &rows);
    for (int i = 0; ok && i < DEVICE_ARRAYS; i++) {
        arrays[i] = PyLong_AsVoidPtr(arguments[3 + 2 * i]);
        ok = !PyErr_Occurred() && kjpy_integer(arguments[4 + 2 * i], "length", UINT64_MAX, &lengths[i]);
    }
    Py_buffer wrt = {0};
    if (!ok || (arguments[1] != Py_None && PyObject_GetBuffer(arguments[1], &wrt, PyBUF_CONTIG_RO) < 0))
        return NULL;
    kj_call_set_rows(self->call, rows);
    kj_call_set_wrt(self->call, wrt.buf, (uint32_t)(wrt.len / (Py_ssize_t)sizeof(uint32_t)));
    PyObject *none = NULL;
    if (kjpy_readout_begin(self, NULL))
        none = kjpy_readout_end(self, kj_program_run_on_device(self->owner->program, self->call, arrays[0],
                                                               lengths[0], arrays[1], lengths[1], arrays[2],
                                                               lengths[2], &self->unlocked.error));
    PyBuffer_Release(&wrt);
    return none;
}

PyObject *kjpy_resume(kjpy_call *self, PyObject *states)
{
    kj_call_set_final_states(self->call, NULL, 0);
    PyBuffer_Release(&self->final);
    if (PyObject_GetBuffer(states, &self->final, PyBUF_CONTIG_RO) < 0)
        return NULL;
    kj_call_set_final_states(self->call, self->final.buf, (uint64_t)self->final.len);
    Py_RETURN_NONE;
}

/* For the options that `derive` has set. */
PyObject *kjpy_final_state_bytes(kjpy_call *self, PyObject *marginal)
{
    Py_buffer qubits = {0};
    if (marginal != Py_None && PyObject_GetBuffer(marginal, &qubits, PyBUF_CONTIG_RO) < 0)
        return NULL;
    kj_call_set_wrt(self->call, NULL, 0);
    kj_call_set_marginal(self->call, qubits.buf, (uint32_t)(qubits.len / (Py_ssize_t)sizeof(uint32_t)));
    uint64_t bytes = kj_program_final_state_bytes(self->owner->program, self->call);
    PyBuffer_Release(&qubits);
    return PyLong_FromUnsignedLongLong(bytes);
}
