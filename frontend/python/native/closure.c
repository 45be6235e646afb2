/* A program as a C function pointer. A capsule owns the closure. */
#include "frontend/python/native/native.h"

static const char CAPSULE[] = "ketjit.closure";

static void free_closure(PyObject *capsule)
{
    kj_closure_free(PyCapsule_GetPointer(capsule, CAPSULE));
}

PyObject *kjpy_create_closure(kjpy_program *program, PyObject *const *arguments, Py_ssize_t count)
{
    uint32_t observable;
    const char *signature = kjpy_expect_arguments(count, 2) ? kjpy_string(arguments[0], "signature") : NULL;
    kj_closure *closure;
    if (!signature || !kjpy_index(arguments[1], "observable", &observable) ||
        !kjpy_check(kj_closure_create(program->program, NULL, observable, signature, &closure, &kjpy.error)))
        return NULL;
    PyObject *capsule = PyCapsule_New(closure, CAPSULE, free_closure);
    if (!capsule) {
        kj_closure_free(closure);
        return NULL;
    }
    return Py_BuildValue("NKI", capsule, (unsigned long long)(uintptr_t)kj_closure_function(closure),
                         kj_closure_variables(closure));
}

PyObject *kjpy_check_closure(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    kj_closure *closure = PyCapsule_GetPointer(capsule, CAPSULE);
    return closure ? kjpy_none(kj_closure_check(closure, &kjpy.error)) : NULL;
}
