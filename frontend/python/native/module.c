/* The module, and the functions that concern the whole process. */
#include "frontend/python/native/native.h"

kjpy_globals kjpy;

static PyObject *gates(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *table = PyDict_New();
    const char *name;
    for (uint32_t i = 0, qubits, angles; table && (name = kj_gate_name(i, &qubits, &angles)); i++)
        kjpy_set_item(&table, name, Py_BuildValue("II", angles, qubits));
    return table;
}

static PyObject *statistic(PyObject *Py_UNUSED(module), PyObject *name)
{
    const char *string = kjpy_string(name, "a statistic's name");
    double value;
    if (!string || !kjpy_check(kj_statistic(string, &value, &kjpy.error)))
        return NULL;
    return PyFloat_FromDouble(value);
}

static PyObject *backends(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    kj_text *text;
    kjpy_unlocked unlocked = kjpy_unlock();
    return kjpy_relock(&unlocked, kj_backends(&text, &unlocked.error)) ? kjpy_take_text(text) : NULL;
}

static PyObject *cache_info(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    kj_text *directory;
    uint64_t entries, bytes, limit;
    kjpy_unlocked unlocked = kjpy_unlock();
    if (!kjpy_relock(&unlocked, kj_cache_info(&directory, &entries, &bytes, &limit, &unlocked.error)))
        return NULL;
    PyObject *path = PyUnicode_DecodeFSDefault(kj_text_data(directory));
    kj_text_free(directory);
    return Py_BuildValue("NKKK", path, (unsigned long long)entries, (unsigned long long)bytes,
                         (unsigned long long)limit);
}

static PyObject *cache_clear(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    kjpy_unlocked unlocked = kjpy_unlock();
    return kjpy_relock(&unlocked, kj_cache_clear(&unlocked.error)) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    KJPY_METHOD("gates", gates, METH_NOARGS),
    KJPY_METHOD("statistic", statistic, METH_O),
    KJPY_METHOD("backends", backends, METH_NOARGS),
    KJPY_METHOD("cache_info", cache_info, METH_NOARGS),
    KJPY_METHOD("cache_clear", cache_clear, METH_NOARGS),
    KJPY_METHOD("create_circuit", kjpy_create_circuit, METH_O),
    KJPY_METHOD("create_register", kjpy_create_register, METH_VARARGS),
    KJPY_METHOD("read_circuit", kjpy_read_circuit, METH_VARARGS),
    KJPY_METHOD("abandon_readout", kjpy_abandon_readout, METH_O),
    KJPY_METHOD("check_closure", kjpy_check_closure, METH_O),
    KJPY_METHOD("compile", kjpy_compile, METH_VARARGS),
    KJPY_METHOD("xla_handler", kjpy_xla_handler, METH_NOARGS),
    KJPY_METHOD("xla_register", kjpy_xla_register, METH_VARARGS),
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ketjit._native",
    .m_size = -1,
    .m_methods = functions,
};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool import_modules(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    kjpy.array = numpy ? (PyTypeObject *)PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    kjpy.errors = kjpy.array ? PyImport_ImportModule("ketjit._errors") : NULL;
    kjpy.convert = kjpy.errors ? PyImport_ImportModule("ketjit._convert") : NULL;
    return kjpy.convert;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = import_modules() ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddStringConstant(module, "version", kj_version()) == 0 &&
        add_type(module, &kjpy_circuit_spec, &kjpy.circuit) &&
        add_type(module, &kjpy_register_spec, &kjpy.qubit_register) &&
        add_type(module, &kjpy_angle_spec, &kjpy.angle) &&
        add_type(module, &kjpy_program_spec, &kjpy.program) &&
        add_type(module, &kjpy_call_spec, &kjpy.call) && add_type(module, &kjpy_states_spec, &kjpy.states))
        return module;
    Py_XDECREF(module);
    return NULL;
}
