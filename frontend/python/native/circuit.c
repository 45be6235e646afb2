/* The handle of a circuit, and the calls that build one. */
#include "frontend/python/native/native.h"

#include <string.h>

PyObject *kjpy_wrap_circuit(kj_circuit *circuit)
{
    kjpy_circuit *self = kjpy_allocate(kjpy.circuit);
    if (self)
        self->circuit = circuit;
    else
        kj_circuit_free(circuit);
    return (PyObject *)self;
}

static void circuit_free(kjpy_circuit *self)
{
    kj_circuit_free(self->circuit);
    kjpy_deallocate(self);
}

PyObject *kjpy_create_circuit(PyObject *Py_UNUSED(module), PyObject *qubits)
{
    uint32_t count;
    kj_circuit *circuit;
    if (!kjpy_index(qubits, "the number of qubits", &count) ||
        !kjpy_check(kj_circuit_create(count, &circuit, &kjpy.error)))
        return NULL;
    return kjpy_wrap_circuit(circuit);
}

PyObject *kjpy_read_circuit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *text, *path, *format = "any";
    Py_ssize_t length, path_length;
    if (!PyArg_ParseTuple(arguments, "z#z#|s", &text, &length, &path, &path_length, &format) ||
        !kjpy_may_enter())
        return NULL;
    kj_circuit *circuit;
    kjpy_unlocked unlocked;
    kjpy_unlock_watching(&unlocked);
    kj_status status =
        text ? kj_circuit_parse_as(format, text, (uint64_t)length, path, &circuit, &unlocked.error)
             : kj_circuit_load(path, &circuit, &unlocked.error);
    if (kjpy_relock_watching(&unlocked, status))
        return kjpy_wrap_circuit(circuit);
    kj_circuit_free(circuit);
    return NULL;
}

bool kjpy_circuit_writable(const kjpy_circuit *circuit)
{
    return !circuit->readers || kjpy_refuse("the circuit cannot be changed while another thread compiles it");
}

bool kjpy_read_gate(PyObject *const *arguments, Py_ssize_t count, kjpy_gate *gate)
{
    if (count < 2 || count - 2 > KJPY_MAX_GATE_ARGUMENTS) {
        kjpy_refuse("no gate takes %zd angles and qubits", count - 2);
        return false;
    }
    gate->name = kjpy_string(arguments[0], "a gate's name");
    uint64_t given;
    if (!gate->name || !kjpy_integer(arguments[1], "the number of angles", (uint64_t)count - 2, &given))
        return false;
    gate->angles = arguments + 2;
    gate->angle_count = (uint32_t)given;
    gate->qubit_count = (uint32_t)count - 2 - gate->angle_count;
    for (uint32_t i = 0; i < gate->qubit_count; i++)
        if (!kjpy_index(gate->angles[given + i], "a qubit", &gate->qubits[i]))
            return false;
    return true;
}

/* This runs once for each gate, so it allocates nothing. */
static PyObject *gate(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    kjpy_gate g;
    if (!kjpy_read_gate(arguments, count, &g))
        return NULL;
    bool symbolic = false;
    for (uint32_t i = 0; i < g.angle_count; i++)
        symbolic |= Py_IS_TYPE(g.angles[i], kjpy.angle);
    double numbers[KJPY_MAX_GATE_ARGUMENTS];
    kj_angle angles[KJPY_MAX_GATE_ARGUMENTS];
    for (uint32_t i = 0; i < g.angle_count; i++)
        if (!(symbolic ? kjpy_to_angle(self, g.angles[i], &angles[i])
                       : kjpy_number(g.angles[i], &numbers[i])))
            return NULL;
    if (!kjpy_circuit_writable(self))
        return NULL;
    kj_circuit *circuit = self->circuit;
    if (symbolic)
        return kjpy_none(kj_circuit_symbolic_gate(circuit, g.name, g.qubits, g.qubit_count, angles,
                                                  g.angle_count, &kjpy.error));
    return kjpy_none(
        kj_circuit_gate(circuit, g.name, g.qubits, g.qubit_count, numbers, g.angle_count, &kjpy.error));
}

/* operation(name, angles, roles, qubits), with a sequence of angles and a tuple of qubits */
static PyObject *operation(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    const char *name = kjpy_expect_arguments(count, 4) ? kjpy_string(arguments[0], "a gate's name") : NULL;
    const char *roles = name ? kjpy_string(arguments[2], "the roles") : NULL;
    Py_ssize_t angle_count = roles ? PySequence_Size(arguments[1]) : -1;
    if (angle_count < 0)
        return NULL;
    if (angle_count > KJPY_MAX_GATE_ARGUMENTS)
        return kjpy_refuse("no gate takes %zd angles", angle_count);
    kj_angle angles[KJPY_MAX_GATE_ARGUMENTS];
    for (Py_ssize_t i = 0; i < angle_count; i++) {
        PyObject *value = PySequence_GetItem(arguments[1], i);
        bool converted = value && kjpy_to_angle(self, value, &angles[i]);
        Py_XDECREF(value);
        if (!converted)
            return NULL;
    }
    PyObject *result = NULL;
    uint32_t qubit_count, *qubits = kjpy_qubits(arguments[3], &qubit_count);
    if (qubits && kjpy_circuit_writable(self))
        result = kjpy_none(kj_circuit_operation(self->circuit, name, roles, qubits, qubit_count, angles,
                                                (uint32_t)angle_count, &kjpy.error));
    PyMem_Free(qubits);
    return result;
}

/* eighths(n) is the angle n pi / 8. */
static PyObject *eighths(kjpy_circuit *self, PyObject *arguments)
{
    int count;
    kj_angle angle;
    if (!PyArg_ParseTuple(arguments, "i", &count) || !kjpy_circuit_writable(self) ||
        !kjpy_check(kj_angle_pi_eighths(self->circuit, count, &angle, &kjpy.error)))
        return NULL;
    return kjpy_wrap_angle(self, angle);
}

/* grow(qubits, bits) */
static PyObject *grow(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint32_t qubits, bits;
    if (!kjpy_expect_arguments(count, 2) || !kjpy_index(arguments[0], "the number of qubits", &qubits) ||
        !kjpy_index(arguments[1], "the number of bits", &bits) || !kjpy_circuit_writable(self))
        return NULL;
    return kjpy_none(kj_circuit_grow(self->circuit, qubits, bits, &kjpy.error));
}

static PyObject *pauli_rotation(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    const char *paulis = kjpy_expect_arguments(count, 2) ? kjpy_string(arguments[1], "a Pauli string") : NULL;
    kj_angle angle;
    if (!paulis || !kjpy_to_angle(self, arguments[0], &angle))
        return NULL;
    return kjpy_none(kj_circuit_pauli_rotation_text(self->circuit, paulis, angle, &kjpy.error));
}

static PyObject *unitary(kjpy_circuit *self, PyObject *arguments)
{
    Py_buffer matrix;
    PyObject *tuple, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "y*O", &matrix, &tuple))
        return NULL;
    uint32_t count, *qubits = kjpy_qubits(tuple, &count);
    if (qubits && kjpy_circuit_writable(self))
        result = kjpy_none(
            kj_circuit_unitary(self->circuit, matrix.buf, kjpy_doubles(&matrix), qubits, count, &kjpy.error));
    PyMem_Free(qubits);
    PyBuffer_Release(&matrix);
    return result;
}

static PyObject *control_last(kjpy_circuit *self, PyObject *arguments)
{
    PyObject *tuple;
    const uint8_t *values;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "Oy#", &tuple, &values, &length))
        return NULL;
    uint32_t count, *qubits = kjpy_qubits(tuple, &count);
    if (!qubits)
        return NULL;
    PyObject *result = NULL;
    if (length != count)
        kjpy_refuse("there are %u control qubits, but %zd values", count, length);
    else if (kjpy_circuit_writable(self))
        result = kjpy_none(kj_circuit_control_last(self->circuit, qubits, values, count, &kjpy.error));
    PyMem_Free(qubits);
    return result;
}

static PyObject *measure(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint32_t qubit, bit;
    if (!kjpy_expect_arguments(count, 2) || !kjpy_index(arguments[0], "a qubit", &qubit) ||
        !kjpy_index(arguments[1], "a bit", &bit) || !kjpy_circuit_writable(self))
        return NULL;
    return kjpy_none(kj_circuit_measure(self->circuit, qubit, bit, &kjpy.error));
}

static PyObject *observe(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint32_t qubit, variable;
    if (!kjpy_expect_arguments(count, 2) || !kjpy_index(arguments[0], "a qubit", &qubit) ||
        !kjpy_index(arguments[1], "a variable", &variable) || !kjpy_circuit_writable(self))
        return NULL;
    return kjpy_none(kj_circuit_observe(self->circuit, qubit, variable, &kjpy.error));
}

static PyObject *reset(kjpy_circuit *self, PyObject *value)
{
    uint32_t qubit;
    if (!kjpy_index(value, "a qubit", &qubit) || !kjpy_circuit_writable(self))
        return NULL;
    return kjpy_none(kj_circuit_reset(self->circuit, qubit, &kjpy.error));
}

static PyObject *postselect(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    uint32_t qubit, value;
    if (!kjpy_expect_arguments(count, 2) || !kjpy_index(arguments[0], "a qubit", &qubit) ||
        !kjpy_index(arguments[1], "an outcome", &value) || !kjpy_circuit_writable(self))
        return NULL;
    return kjpy_none(kj_circuit_postselect(self->circuit, qubit, value, &kjpy.error));
}

static PyObject *element_angles(kjpy_circuit *self, uint32_t parameter, uint64_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (uint64_t i = 0; list && i < count; i++) {
        kj_angle angle;
        bool made = kjpy_circuit_writable(self) &&
                    kjpy_check(kj_angle_parameter(self->circuit, parameter, i, &angle, &kjpy.error));
        PyObject *item = made ? kjpy_wrap_angle(self, angle) : NULL;
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* add_parameter(name, *shape) gives the angles of its elements. */
static PyObject *add_parameter(kjpy_circuit *self, PyObject *const *arguments, Py_ssize_t count)
{
    if (count < 1 || count - 1 > KJPY_MAX_AXES)
        return kjpy_refuse("a parameter cannot have %zd axes", count - 1);
    const char *name = kjpy_string(arguments[0], "a parameter's name");
    if (!name)
        return NULL;
    uint64_t shape[KJPY_MAX_AXES], elements = 1; /* the library refuses a product that overflows */
    uint32_t rank = (uint32_t)count - 1;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (!kjpy_integer(arguments[1 + axis], "the length of an axis", PY_SSIZE_T_MAX, &shape[axis]))
            return NULL;
        elements *= shape[axis];
    }
    if (!kjpy_circuit_writable(self) ||
        !kjpy_check(kj_circuit_add_parameter(self->circuit, name, shape, rank, &kjpy.error)))
        return NULL;
    return element_angles(self, kj_circuit_parameters(self->circuit) - 1, elements);
}

/* angles(parameter, elements) */
static PyObject *angles_of(kjpy_circuit *self, PyObject *arguments)
{
    unsigned parameter, count;
    return PyArg_ParseTuple(arguments, "II", &parameter, &count) ? element_angles(self, parameter, count)
                                                                 : NULL;
}

static PyObject *add_state_input(kjpy_circuit *self, PyObject *value)
{
    const char *name = kjpy_string(value, "a state's name");
    if (!name || !kjpy_circuit_writable(self))
        return NULL;
    return kjpy_none(kj_circuit_add_state_input(self->circuit, name, &kjpy.error));
}

/* excitation(angle, qubits, fermionic) */
static PyObject *excitation(kjpy_circuit *self, PyObject *arguments)
{
    PyObject *value, *tuple, *result = NULL;
    int fermionic;
    if (!PyArg_ParseTuple(arguments, "OOp", &value, &tuple, &fermionic))
        return NULL;
    uint32_t count, *qubits = kjpy_qubits(tuple, &count);
    kj_angle angle;
    if (qubits && kjpy_to_angle(self, value, &angle))
        result =
            kjpy_none(kj_circuit_excitation(self->circuit, qubits, count, fermionic, angle, &kjpy.error));
    PyMem_Free(qubits);
    return result;
}

/* compose(other, qubits or None) */
static PyObject *compose(kjpy_circuit *self, PyObject *arguments)
{
    kjpy_circuit *other;
    PyObject *tuple, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O", kjpy.circuit, &other, &tuple))
        return NULL;
    uint32_t count = 0, *qubits = tuple == Py_None ? NULL : kjpy_qubits(tuple, &count);
    if ((qubits || tuple == Py_None) && kjpy_circuit_writable(self))
        result = kjpy_none(kj_circuit_compose(self->circuit, other->circuit, qubits, count, &kjpy.error));
    PyMem_Free(qubits);
    return result;
}

static PyObject *inverse(kjpy_circuit *self, PyObject *Py_UNUSED(unused))
{
    kj_circuit *undone;
    return kjpy_check(kj_circuit_inverse(self->circuit, &undone, &kjpy.error)) ? kjpy_wrap_circuit(undone)
                                                                               : NULL;
}

static PyObject *parameter_shape(const kjpy_circuit *circuit, uint32_t parameter)
{
    uint32_t rank;
    kj_circuit_parameter_shape(circuit->circuit, parameter, &rank);
    PyObject *tuple = PyTuple_New(rank);
    /* Making a tuple can run a finaliser, and so let another thread move the shapes. */
    const uint64_t *shape = kj_circuit_parameter_shape(circuit->circuit, parameter, &rank);
    for (uint32_t axis = 0; tuple && axis < rank; axis++) {
        PyObject *length = PyLong_FromUnsignedLongLong(shape[axis]);
        if (!length || PyTuple_SetItem(tuple, axis, length) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *kjpy_parameter_shapes(kjpy_circuit *circuit, PyObject *Py_UNUSED(unused))
{
    PyObject *shapes = PyDict_New();
    for (uint32_t i = 0; shapes && i < kj_circuit_parameters(circuit->circuit); i++) {
        PyObject *shape = parameter_shape(circuit, i); /* first, as it may move the names too */
        kjpy_set_item(&shapes, kj_circuit_parameter_name(circuit->circuit, i), shape);
    }
    return shapes;
}

/* find_parameter(name) gives (number, shape), or None. */
static PyObject *find_parameter(kjpy_circuit *self, PyObject *value)
{
    const char *name = kjpy_string(value, "a parameter's name");
    if (!name)
        return NULL;
    int64_t found = kj_circuit_find_parameter(self->circuit, name);
    return found < 0 ? Py_NewRef(Py_None)
                     : Py_BuildValue("IN", (unsigned)found, parameter_shape(self, (uint32_t)found));
}

static PyObject *externs(kjpy_circuit *self, PyObject *Py_UNUSED(unused))
{
    PyObject *signatures = PyDict_New();
    for (uint32_t i = 0; signatures && i < kj_circuit_externs(self->circuit); i++)
        kjpy_set_item(&signatures, kj_circuit_extern_name(self->circuit, i),
                      PyUnicode_FromString(kj_circuit_extern_signature(self->circuit, i)));
    return signatures;
}

static PyObject *sizes(kjpy_circuit *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("IIK", kj_circuit_qubits(self->circuit), kj_circuit_bits(self->circuit),
                         (unsigned long long)kj_circuit_operations(self->circuit));
}

static PyObject *parities(kjpy_circuit *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("II", kj_circuit_detectors(self->circuit),
                         kj_circuit_logical_observables(self->circuit));
}

static PyObject *draw(kjpy_circuit *self, PyObject *width)
{
    uint32_t columns;
    kj_text *text;
    if (!kjpy_index(width, "columns", &columns) ||
        !kjpy_check(kj_circuit_draw(self->circuit, columns, &text, &kjpy.error)))
        return NULL;
    return kjpy_take_text(text);
}

static PyObject *print(kjpy_circuit *self, PyObject *Py_UNUSED(unused))
{
    kj_text *text;
    return kjpy_check(kj_circuit_print(self->circuit, &text, &kjpy.error)) ? kjpy_take_text(text) : NULL;
}

static PyObject *warnings(kjpy_circuit *self, PyObject *Py_UNUSED(unused))
{
    const char *text = kj_circuit_warnings(self->circuit);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyMethodDef methods[] = {
    KJPY_METHOD("gate", gate, METH_FASTCALL),
    KJPY_METHOD("operation", operation, METH_FASTCALL),
    KJPY_METHOD("eighths", eighths, METH_VARARGS),
    KJPY_METHOD("grow", grow, METH_FASTCALL),
    KJPY_METHOD("classical", kjpy_classical, METH_FASTCALL),
    KJPY_METHOD("add_extern", kjpy_add_extern, METH_VARARGS),
    KJPY_METHOD("add_variable", kjpy_add_variable, METH_NOARGS),
    KJPY_METHOD("if_bits", kjpy_if_bits, METH_VARARGS),
    KJPY_METHOD("truncate", kjpy_truncate, METH_O),
    KJPY_METHOD("pauli_rotation", pauli_rotation, METH_FASTCALL),
    KJPY_METHOD("unitary", unitary, METH_VARARGS),
    KJPY_METHOD("table", kjpy_add_table, METH_VARARGS),
    KJPY_METHOD("channel", kjpy_add_channel, METH_VARARGS),
    KJPY_METHOD("control_last", control_last, METH_VARARGS),
    KJPY_METHOD("measure", measure, METH_FASTCALL),
    KJPY_METHOD("observe", observe, METH_FASTCALL),
    KJPY_METHOD("reset", reset, METH_O),
    KJPY_METHOD("postselect", postselect, METH_FASTCALL),
    KJPY_METHOD("add_parameter", add_parameter, METH_FASTCALL),
    KJPY_METHOD("find_parameter", find_parameter, METH_O),
    KJPY_METHOD("angles", angles_of, METH_VARARGS),
    KJPY_METHOD("complex_parameters", kjpy_complex_parameters, METH_NOARGS),
    KJPY_METHOD("add_state_input", add_state_input, METH_O),
    KJPY_METHOD("excitation", excitation, METH_VARARGS),
    KJPY_METHOD("compose", compose, METH_VARARGS),
    KJPY_METHOD("inverse", inverse, METH_NOARGS),
    KJPY_METHOD("parameter_shapes", kjpy_parameter_shapes, METH_NOARGS),
    KJPY_METHOD("sizes", sizes, METH_NOARGS),
    KJPY_METHOD("parities", parities, METH_NOARGS),
    KJPY_METHOD("draw", draw, METH_O),
    KJPY_METHOD("externs", externs, METH_NOARGS),
    KJPY_METHOD("warnings", warnings, METH_NOARGS),
    KJPY_METHOD("print", print, METH_NOARGS),
    {0},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, KJPY_SLOT(Py_tp_dealloc, circuit_free), {0}};

PyType_Spec kjpy_circuit_spec = {"ketjit._native.Circuit", sizeof(kjpy_circuit), 0, KJPY_HANDLE_FLAGS, slots};
