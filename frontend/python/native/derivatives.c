/* The derivatives of a bound call. Python lays out every array, and the library checks their lengths. */
#include "frontend/python/native/native.h"

#include <string.h>

/* The arguments of `derive`, after its kind, options and summed columns. Each is an array or None. */
enum { WRT, MARGINAL, COTANGENTS, TANGENTS, VALUES, RESULT, ARRAYS };

static bool set_options(const kjpy_call *self, PyObject *options)
{
    PyObject *key, *item;
    for (Py_ssize_t position = 0; options != Py_None && PyDict_Next(options, &position, &key, &item);) {
        const char *name = kjpy_string(key, "an option's name");
        const char *value = name ? kjpy_string(item, name) : NULL;
        kj_error *error = NULL;
        if (!value || !kjpy_check(kj_call_set_option(self->call, name, value, &error), &error))
            return false;
    }
    return true;
}

static uint64_t doubles(const Py_buffer *buffer)
{
    return (uint64_t)buffer->len / sizeof(double);
}

/* An array with one axis is shared by the rows. */
static uint64_t stride(const Py_buffer *buffer)
{
    return buffer->ndim > 1 ? (uint64_t)buffer->shape[buffer->ndim - 1] : 0;
}

static kj_status dispatch(const kjpy_call *self, const char *kind, uint32_t summed, const Py_buffer *arrays,
                          kj_error **error)
{
    const kj_program *program = self->owner->program;
    const Py_buffer *cotangents = &arrays[COTANGENTS], *tangents = &arrays[TANGENTS],
                    *values = &arrays[VALUES];
    double *result = arrays[RESULT].buf;
    uint64_t length = doubles(&arrays[RESULT]);
    kj_call_set_wrt(self->call, arrays[WRT].buf, (uint32_t)(arrays[WRT].len / (Py_ssize_t)sizeof(uint32_t)));
    kj_call_set_marginal(self->call, arrays[MARGINAL].buf,
                         (uint32_t)(arrays[MARGINAL].len / (Py_ssize_t)sizeof(uint32_t)));
    if (strcmp(kind, "vjp") == 0)
        return kj_program_vjp(program, self->call, cotangents->buf, doubles(cotangents), stride(cotangents),
                              summed, values->buf, doubles(values), result, length, error);
    if (strcmp(kind, "jvp") == 0)
        return kj_program_jvp(program, self->call, tangents->buf, doubles(tangents), stride(tangents),
                              values->buf, doubles(values), result, length, error);
    if (strcmp(kind, "jacobian") == 0)
        return kj_program_jacobian(program, self->call, values->buf, doubles(values), result, length, error);
    if (strcmp(kind, "hvp") == 0)
        return kj_program_hvp(program, self->call, cotangents->buf, doubles(cotangents), stride(cotangents),
                              tangents->buf, doubles(tangents), stride(tangents), summed, result, length,
                              error);
    if (strcmp(kind, "hessian") == 0)
        return kj_program_hessian(program, self->call, result, length, error);
    if (strcmp(kind, "metric") == 0)
        return kj_program_metric(program, self->call, result, length, error);
    return kj_program_variance(program, self->call, result, length, error);
}

PyObject *kjpy_derive(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count)
{
    const char *kind = kjpy_expect_arguments(count, 3 + ARRAYS) ? kjpy_string(arguments[0], "kind") : NULL;
    uint32_t summed;
    bool ok = kind && set_options(self, arguments[1]) && kjpy_index(arguments[2], "summed", &summed);
    Py_buffer arrays[ARRAYS] = {0}, unused;
    for (int i = 0; ok && i < ARRAYS; i++)
        ok = arguments[3 + i] == Py_None ||
             PyObject_GetBuffer(arguments[3 + i], &arrays[i], i >= VALUES ? PyBUF_CONTIG : PyBUF_CONTIG_RO) ==
                 0;
    ok = ok && kjpy_readout_begin(self, NULL, &unused);
    if (ok) {
        kj_error *error = NULL;
        ok = kjpy_readout_end(self, &unused, dispatch(self, kind, summed, arrays, &error), &error);
    }
    for (int i = 0; i < ARRAYS; i++)
        PyBuffer_Release(&arrays[i]);
    return ok ? Py_NewRef(Py_None) : NULL;
}
