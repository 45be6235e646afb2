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
    PyObject *name, *shape; /* a str and a tuple of int, both borrowed from the program */
    uint64_t elements;
    uint8_t rank;
    bool is_complex; /* the last axis is re and im, and the caller's array lacks it */
} kjpy_layout;

typedef struct kjpy_program {
    PyObject object;
    kj_program *program;
    PyObject *shapes;        /* a dict of the parameters' shapes by name */
    PyObject *other_shapes;  /* the same for the next two */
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

/* The state of a thread while it is in the library without the GIL. */
typedef struct kjpy_unlocked {
    PyThreadState *thread;
    kj_error *error;
} kjpy_unlocked;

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
    Py_buffer final;             /* the final states, if it resumes */
    Py_buffer result;            /* borrowed while a readout runs */
    kjpy_unlocked unlocked;
    struct kjpy_call *outer; /* the readout whose extern began this one */
    PyObject *failure;       /* what an extern raised */
} kjpy_call;

/* What the module imports or makes when it is loaded. */
typedef struct kjpy_globals {
    PyObject *errors, *convert;
    PyTypeObject *array, *circuit, *angle, *program, *call, *states, *qubit_register;
    kj_error *error; /* see kjpy_check */
} kjpy_globals;
extern kjpy_globals kjpy;
extern PyType_Spec kjpy_circuit_spec, kjpy_angle_spec, kjpy_program_spec, kjpy_call_spec, kjpy_states_spec,
    kjpy_register_spec;

static inline uint64_t kjpy_doubles(const Py_buffer *buffer)
{
    return (uint64_t)buffer->len / sizeof(double);
}

/* support.c */

/* For a call of the library that holds the GIL throughout, and so can leave its error in the module:
 *
 *     if (!kjpy_check(kj_circuit_reset(circuit, qubit, &kjpy.error)))
 *
 * Raises the error, if there is one, and frees it. An exception that is already set is kept. */
bool kjpy_check(kj_status status);
/* The same, for a function that gives None. */
PyObject *kjpy_none(kj_status status);
/* These bracket a call without the GIL, which leaves its error in `unlocked`. The second ends in kjpy_check.
 */
kjpy_unlocked kjpy_unlock(void);
bool kjpy_relock(kjpy_unlocked *unlocked, kj_status status);
/* Raises InputError, with a format as for PyErr_Format, and returns NULL. */
void *kjpy_refuse(const char *format, ...);
/* Calls a function of ketjit._convert. `format` is as for Py_BuildValue, and describes a tuple. */
PyObject *kjpy_convert(const char *function, const char *format, ...);
bool kjpy_expect_arguments(Py_ssize_t count, Py_ssize_t expected);
/* `what` names the value in errors. */
bool kjpy_integer(PyObject *value, const char *what, uint64_t maximum, uint64_t *integer);
bool kjpy_index(PyObject *value, const char *what, uint32_t *index);
/* The numbers in a tuple, to be freed with PyMem_Free. */
uint32_t *kjpy_indices(PyObject *tuple, const char *what, uint32_t *count);
uint32_t *kjpy_qubits(PyObject *tuple, uint32_t *count);
/* UTF-8 without a NUL inside, which lives as long as `value`. */
const char *kjpy_string(PyObject *value, const char *what);
/* As PyDict_Next, for strings. False at the end too, where no exception is set. */
bool kjpy_next_option(PyObject *options, Py_ssize_t *position, const char **name, const char **value);
/* `options` is a dict of strings, or None. */
bool kjpy_set_options(kj_call *call, PyObject *options);
/* Takes `value`, which may be NULL. On failure it clears `dictionary`. */
void kjpy_set_item(PyObject **dictionary, const char *key, PyObject *value);
/* Frees `text`. */
PyObject *kjpy_take_text(kj_text *text);
/* To be freed with PyMem_Free. */
void *kjpy_calloc(size_t count, size_t size);
/* A zeroed instance, and the last step of its tp_dealloc. */
void *kjpy_allocate(PyTypeObject *type);
void kjpy_deallocate(void *object);

/* circuit.c and angle.c */

/* The arguments of gate(name, angle_count, *angles, *qubits), which are borrowed. */
enum { KJPY_MAX_GATE_ARGUMENTS = 16 };
typedef struct kjpy_gate {
    const char *name;
    PyObject *const *angles;
    uint32_t angle_count, qubit_count, qubits[KJPY_MAX_GATE_ARGUMENTS];
} kjpy_gate;
bool kjpy_read_gate(PyObject *const *arguments, Py_ssize_t count, kjpy_gate *gate);
/* Takes the circuit. */
PyObject *kjpy_wrap_circuit(kj_circuit *circuit);
PyObject *kjpy_create_circuit(PyObject *module, PyObject *qubits);
/* read_circuit(text, path, format="any"). Without a text, it reads the file. */
PyObject *kjpy_read_circuit(PyObject *module, PyObject *arguments);
/* Call this last before a change, since any Python code may let another thread in. */
bool kjpy_circuit_writable(const kjpy_circuit *circuit);
PyObject *kjpy_parameter_shapes(kjpy_circuit *circuit, PyObject *unused);
PyObject *kjpy_wrap_angle(kjpy_circuit *owner, kj_angle angle);
bool kjpy_number(PyObject *value, double *number);
/* `value` is a number or one of the circuit's angles. On success the circuit is writable. */
bool kjpy_to_angle(kjpy_circuit *circuit, PyObject *value, kj_angle *angle);

/* channels.c */

/* Circuit.channel(name, rates, qubits), with the letters of its strings after those for a Pauli channel */
PyObject *kjpy_add_channel(kjpy_circuit *circuit, PyObject *arguments);

/* classical.c */

PyObject *kjpy_classical(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count);
PyObject *kjpy_add_extern(kjpy_circuit *self, PyObject *arguments);
PyObject *kjpy_add_variable(kjpy_circuit *self, PyObject *unused);
PyObject *kjpy_if_bits(kjpy_circuit *self, PyObject *arguments);
PyObject *kjpy_truncate(kjpy_circuit *self, PyObject *value);

/* tables.c */

/* Circuit.table(name, table, qubits, selectors) */
PyObject *kjpy_add_table(kjpy_circuit *circuit, PyObject *arguments);
PyObject *kjpy_complex_parameters(kjpy_circuit *circuit, PyObject *unused);

/* program.c */

PyObject *kjpy_compile(PyObject *module, PyObject *arguments);
/* `item` is (name, list of terms), and `settings` a dict of strings. Free the result even after a failure. */
bool kjpy_read_observable(PyObject *item, kj_observable **sum);
bool kjpy_read_options(PyObject *settings, kj_options **options);

/* register.c */

PyObject *kjpy_create_register(PyObject *module, PyObject *arguments);

/* bind.c */

/* Program.bind(x, initial_state, seed) */
PyObject *kjpy_bind(kjpy_program *program, PyObject *const *arguments, Py_ssize_t count);
void kjpy_call_free(kjpy_call *call);

/* closure.c */

/* Program.closure(signature, observable, options, seed) gives (owner, address, variables);
 * check_closure(owner) */
PyObject *kjpy_create_closure(kjpy_program *program, PyObject *const *arguments, Py_ssize_t count);
PyObject *kjpy_check_closure(PyObject *module, PyObject *capsule);

/* derivatives.c */

PyObject *kjpy_run_on_device(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count);
PyObject *kjpy_resume(kjpy_call *self, PyObject *states);
PyObject *kjpy_final_state_bytes(kjpy_call *self, PyObject *marginal);
PyObject *kjpy_derive(kjpy_call *self, PyObject *const *arguments, Py_ssize_t count);

/* xla.c */

PyObject *kjpy_xla_handler(PyObject *module, PyObject *unused);
PyObject *kjpy_xla_register(PyObject *module, PyObject *arguments);

/* readouts.c */

/* These bracket a readout. The first borrows `array`, unless it is NULL, as the call's result, releases the
 * GIL and watches for Ctrl-C. The second undoes that, and raises any error or gives the array or None. */
bool kjpy_readout_begin(kjpy_call *call, PyObject *array);
PyObject *kjpy_readout_end(kjpy_call *call, kj_status status);
/* As kjpy_unlock and kjpy_relock, around parsing or compiling, which Ctrl-C then stops. */
void kjpy_unlock_watching(kjpy_unlocked *unlocked);
bool kjpy_relock_watching(kjpy_unlocked *unlocked, kj_status status);
/* abandon_readout(exception), for an extern that has raised it. */
PyObject *kjpy_abandon_readout(PyObject *module, PyObject *exception);
/* False in a signal handler that interrupted a readout, where the library must not be entered again. */
bool kjpy_may_enter(void);

#endif
