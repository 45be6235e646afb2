/* ketjit._native: handles over ketjit.h, on Python's stable ABI. The classes that users see are in Python.
 *
 * A function that returns bool or a pointer has set a Python exception when it returns false or NULL. */
#ifndef KJ_PYTHON_NATIVE_H
#define KJ_PYTHON_NATIVE_H

/* 3.11 is the first stable ABI with buffers. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <ketjit.h>
#include <stdbool.h>

/* Python's tables hold functions as pointers of other types. */
#define KJPY_SLOT(slot, function) {slot, __extension__(void *)(function)}
#define KJPY_METHOD(name, function, flags) {name, (PyCFunction)(void (*)(void))(function), flags, NULL}
#define KJPY_HANDLE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE)

enum { KJPY_MAX_AXES = 64 }; /* NumPy's own limit */

typedef struct kjpy_circuit {
    PyObject object;
    kj_circuit *circuit;
    size_t readers; /* threads that are reading it without the GIL */
} kjpy_circuit;

typedef struct kjpy_angle {
    PyObject object;
    kjpy_circuit *owner;
    kj_angle angle;
} kjpy_angle;

/* The trailing axes that one row of an input has. */
typedef struct kjpy_layout {
    PyObject *name;  /* a str */
    PyObject *shape; /* a tuple of int */
    uint64_t elements;
} kjpy_layout;

typedef struct kjpy_program {
    PyObject object;
    kj_program *program;
    kjpy_layout flat, state; /* all the parameters' elements as one axis; an initial state */
    uint32_t parameter_count;
    kjpy_layout *parameters;
    PyObject *externs;   /* NULL, or a tuple of (name, signature, address) */
    int64_t state_input; /* the parameter, or -1 */
    bool on_cuda;
} kjpy_program;

/* A contiguous array that a call borrows. */
typedef struct kjpy_input {
    const kjpy_layout *layout;
    Py_buffer view;
    double number;   /* where the view points if the value was a float */
    uint64_t stride; /* elements from one row to the next; 0 if the rows share them */
} kjpy_input;

/* A program with its inputs bound and broadcast. Every readout is a method of this. */
typedef struct kjpy_call {
    PyObject object;
    kjpy_program *owner;
    kj_call *call;
    PyObject *batch; /* a tuple of int: the axes that lead every result */
    uint64_t rows;
    kjpy_input *inputs;
    size_t input_count;
    Py_ssize_t *device_shape;    /* of an initial state on a GPU */
    const kjpy_input *imaginary; /* of the state input, or NULL */
    PyThreadState *thread;       /* saved while a readout runs */
    struct kjpy_call *outer;     /* the readout whose extern began this one */
    PyObject *failure;           /* what an extern raised */
} kjpy_call;

/* What the module imports or makes when it is loaded. */
typedef struct kjpy_globals {
    PyObject *errors, *convert;
    PyTypeObject *array, *circuit, *angle, *observable, *program, *call, *states;
} kjpy_globals;
extern kjpy_globals kjpy;
extern PyType_Spec kjpy_circuit_spec, kjpy_angle_spec, kjpy_observable_spec, kjpy_program_spec,
    kjpy_call_spec, kjpy_states_spec;

/* support.c */

/* Raises the error, if there is one, and frees it. An exception that is already set is kept. */
bool kjpy_check(kj_status status, kj_error **error);
/* Raises InputError, with a format as for PyErr_Format. */
void kjpy_refuse(const char *format, ...);
/* Calls a function of ketjit._convert. `format` is as for Py_BuildValue, and describes a tuple. */
PyObject *kjpy_convert(const char *function, const char *format, ...);
bool kjpy_expect_arguments(Py_ssize_t count, Py_ssize_t expected);
/* `what` names the value in errors. */
bool kjpy_integer(PyObject *value, const char *what, uint64_t maximum, uint64_t *integer);
bool kjpy_index(PyObject *value, const char *what, uint32_t *index);
/* The qubits in a tuple, to be freed with PyMem_Free. */
uint32_t *kjpy_qubits(PyObject *tuple, uint32_t *count);
/* UTF-8 without a NUL inside, which lives as long as `value`. */
const char *kjpy_string(PyObject *value, const char *what);
/* Frees `text`. */
PyObject *kjpy_take_text(kj_text *text);
/* A zeroed instance, and the last step of its tp_dealloc. */
void *kjpy_allocate(PyTypeObject *type);
void kjpy_deallocate(void *object);

/* circuit.c and angle.c */

/* Takes the results of a call that makes a circuit. */
PyObject *kjpy_wrap_circuit(kj_status status, kj_circuit **circuit, kj_error **error);
PyObject *kjpy_create_circuit(PyObject *module, PyObject *qubits);
PyObject *kjpy_parse_circuit(PyObject *module, PyObject *arguments);
PyObject *kjpy_load_circuit(PyObject *module, PyObject *arguments);
/* Call this last before a change, since any Python code may let another thread in. */
bool kjpy_circuit_writable(const kjpy_circuit *circuit);
PyObject *kjpy_parameter_shape(const kjpy_circuit *circuit, uint32_t parameter);
PyObject *kjpy_wrap_angle(kjpy_circuit *owner, kj_angle angle);
bool kjpy_number(PyObject *value, double *number);
/* `value` is a number or one of the circuit's angles. On success the circuit is writable. */
bool kjpy_to_angle(kjpy_circuit *circuit, PyObject *value, kj_angle *angle);

/* observable.c and program.c */

PyObject *kjpy_create_observable(PyObject *module, PyObject *unused);
const kj_observable *kjpy_unwrap_observable(PyObject *value);
PyObject *kjpy_compile(PyObject *module, PyObject *arguments);

/* bind.c */

/* Program.bind(x, initial_state, seed) */
PyObject *kjpy_bind(kjpy_program *program, PyObject *const *arguments, Py_ssize_t count);
void kjpy_call_free(kjpy_call *call);

/* closure.c */

/* Program.closure(signature, observable) gives (owner, address, variables); check_closure(owner) */
PyObject *kjpy_create_closure(kjpy_program *program, PyObject *const *arguments, Py_ssize_t count);
PyObject *kjpy_check_closure(PyObject *module, PyObject *capsule);

/* derivatives.c */

PyObject *kjpy_derive(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count);

/* externs.c */

/* Circuit.externs(), Program.set_externs(tuple) and abandon_readout(exception) */
PyObject *kjpy_circuit_externs(kjpy_circuit *circuit, PyObject *unused);
PyObject *kjpy_set_externs(kjpy_program *program, PyObject *externs);
PyObject *kjpy_abandon_readout(PyObject *module, PyObject *exception);
bool kjpy_bind_externs(const kjpy_call *call);
/* These bracket the time in which the call's externs may run. The second raises what one of them did. */
void kjpy_externs_begin(kjpy_call *call);
void kjpy_externs_end(kjpy_call *call);

/* xla.c */

PyObject *kjpy_xla_handler(PyObject *module, PyObject *unused);
PyObject *kjpy_xla_register(PyObject *module, PyObject *arguments);

/* readouts.c */

/* These bracket a readout: the first borrows the result's memory (unless `array` is NULL), releases the GIL
 * and watches for Ctrl-C; the second undoes that and raises any error. */
bool kjpy_readout_begin(kjpy_call *call, PyObject *array, Py_buffer *result);
bool kjpy_readout_end(kjpy_call *call, Py_buffer *result, kj_status status, kj_error **error);
/* False in a signal handler that interrupted a readout, where the library must not be entered again. */
bool kjpy_may_enter(void);

#endif
