/* Errors, and conversions of single values. */
#include "frontend/python/native/native.h"

#include <stdarg.h>
#include <string.h>

/* Messages may quote a file that is not valid UTF-8. */
static PyObject *decode(const char *data, size_t length)
{
    return PyUnicode_DecodeUTF8(data, (Py_ssize_t)length, "replace");
}

/* Takes `message`, which may be NULL. */
static void raise_error(kj_status status, PyObject *message, uint32_t line, uint32_t column)
{
    if (!message)
        return;
    PyObject *exception =
        PyObject_CallMethod(kjpy.errors, "from_status", "iNII", status, message, line, column);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
}

bool kjpy_check(kj_status status, kj_error **error)
{
    if (status == KJ_OK)
        return true;
    if (!PyErr_Occurred()) {
        const char *message = kj_error_message(*error);
        raise_error(status, decode(message, strlen(message)), kj_error_line(*error), kj_error_column(*error));
    }
    kj_error_free(*error);
    *error = NULL;
    return false;
}

void kjpy_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    raise_error(KJ_INVALID, PyUnicode_FromFormatV(format, arguments), 0, 0);
    va_end(arguments);
}

PyObject *kjpy_convert(const char *function, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *tuple = Py_VaBuildValue(format, arguments);
    va_end(arguments);
    PyObject *callable = tuple ? PyObject_GetAttrString(kjpy.convert, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, tuple) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(tuple);
    return result;
}

bool kjpy_expect_arguments(Py_ssize_t count, Py_ssize_t expected)
{
    if (count != expected)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, but got %zd", expected, count);
    return count == expected;
}

bool kjpy_integer(PyObject *value, const char *what, uint64_t maximum, uint64_t *integer)
{
    PyObject *number = PyNumber_Index(value);
    *integer = number ? PyLong_AsUnsignedLongLong(number) : UINT64_MAX;
    Py_XDECREF(number);
    if (*integer <= maximum && (*integer != UINT64_MAX || !PyErr_Occurred()))
        return true;
    PyErr_Clear();
    /* This says what is wrong with the value. */
    number = kjpy_convert("integer", "(OsK)", value, what, (unsigned long long)maximum);
    if (!number)
        return false;
    *integer = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    return true;
}

bool kjpy_index(PyObject *value, const char *what, uint32_t *index)
{
    uint64_t integer;
    if (!kjpy_integer(value, what, UINT32_MAX, &integer))
        return false;
    *index = (uint32_t)integer;
    return true;
}

uint32_t *kjpy_qubits(PyObject *tuple, uint32_t *count)
{
    Py_ssize_t size = PyTuple_Size(tuple);
    if (size < 0)
        return NULL;
    uint32_t *qubits = size <= UINT32_MAX ? PyMem_Calloc((size_t)size, sizeof *qubits) : NULL;
    if (!qubits) {
        PyErr_NoMemory();
        return NULL;
    }
    *count = (uint32_t)size;
    for (Py_ssize_t i = 0; i < size; i++) {
        if (!kjpy_index(PyTuple_GetItem(tuple, i), "a qubit", &qubits[i])) {
            PyMem_Free(qubits);
            return NULL;
        }
    }
    return qubits;
}

const char *kjpy_string(PyObject *value, const char *what)
{
    Py_ssize_t length;
    const char *string = PyUnicode_AsUTF8AndSize(value, &length);
    if (string && strlen(string) == (size_t)length)
        return string;
    PyErr_Clear();
    kjpy_refuse("%s must be text, without NUL characters or surrogates, but is %.80R", what, value);
    return NULL;
}

PyObject *kjpy_take_text(kj_text *text)
{
    PyObject *string = decode(kj_text_data(text), kj_text_length(text));
    kj_text_free(text);
    return string;
}

void *kjpy_allocate(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void kjpy_deallocate(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF((PyObject *)type);
}
