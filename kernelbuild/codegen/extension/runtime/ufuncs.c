/* Turns functions of the module into NumPy's ufuncs. The table `ufuncs` follows.
 *
 * NumPy broadcasts, casts and allocates. Its inner loop is the function, which takes each operand with one leading axis. */
#include <fenv.h>
#include <stdlib.h>

typedef struct {
    const char *name, *documentation, *layout;
    int inputs, outputs, loop_count;
    const char *types; /* for each loop, NumPy's number for each operand */
    const int *axes;   /* for each operand its core rank, and then the index of each axis among the distinct ones */
} kb_ufunc;

typedef struct {
    const kb_ufunc *ufunc;
    const char *types;
    PyObject *function;
} loop_data;

static void inner_loop(char **memory, const npy_intp *extents, const npy_intp *steps, void *raw) {
    const loop_data *data = raw;
    int count = data->ufunc->inputs + data->ufunc->outputs;
    const int *axes = data->ufunc->axes;
    const npy_intp *core_steps = steps + count;
    PyGILState_STATE state = PyGILState_Ensure();
    /* NumPy goes on calling after a failure. */
    PyObject *operands = PyErr_Occurred() ? 0 : PyTuple_New(count);
    for (int k = 0; operands && k < count; k++) {
        int rank = 1 + *axes++;
        npy_intp shape[rank], strides[rank];
        shape[0] = extents[0], strides[0] = steps[k];
        for (int axis = 1; axis < rank; axis++) shape[axis] = extents[1 + *axes++], strides[axis] = *core_steps++;
        PyObject *view = PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(data->types[k]), rank, shape, strides,
                                              memory[k], k < data->ufunc->inputs ? 0 : NPY_ARRAY_WRITEABLE, 0);
        if (view) PyTuple_SetItem(operands, k, view);
        else Py_CLEAR(operands);
    }
    if (operands) {
        /* Lanes that are masked out may raise flags, which NumPy would report. */
        int before = fetestexcept(FE_ALL_EXCEPT);
        Py_XDECREF(PyObject_CallObject(data->function, operands));
        int raised = fetestexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW) & ~before;
        if (raised) feclearexcept(raised);
        Py_DECREF(operands);
    }
    PyGILState_Release(state);
}

/* NumPy keeps the pointers that it is given, so they are never freed. */
static int add_ufunc(PyObject *module, const kb_ufunc *ufunc) {
    PyUFuncGenericFunction *loops = calloc((size_t)ufunc->loop_count, sizeof *loops);
    void **pointers = calloc((size_t)ufunc->loop_count, sizeof *pointers);
    loop_data *data = calloc((size_t)ufunc->loop_count, sizeof *data);
    if (!loops || !pointers || !data) return PyErr_NoMemory(), -1;
    PyObject *function = PyObject_GetAttrString(module, ufunc->name);
    if (!function) return -1;
    for (int k = 0; k < ufunc->loop_count; k++) {
        data[k] = (loop_data){ufunc, ufunc->types + k * (ufunc->inputs + ufunc->outputs), function};
        loops[k] = inner_loop, pointers[k] = &data[k];
    }
    PyObject *made = PyUFunc_FromFuncAndDataAndSignature(loops, pointers, (char *)ufunc->types, ufunc->loop_count,
                                                         ufunc->inputs, ufunc->outputs, PyUFunc_None, ufunc->name,
                                                         ufunc->documentation, 0, ufunc->layout);
    if (!made) return -1;
    /* By default NumPy takes an output that is also an input to be safe, which it is only without core axes. */
    for (int k = 0; ufunc->layout && k < ufunc->outputs; k++)
        ((PyUFuncObject *)made)->op_flags[ufunc->inputs + k] = NPY_ITER_READWRITE | NPY_ITER_UPDATEIFCOPY |
            NPY_ITER_ALIGNED | NPY_ITER_ALLOCATE | NPY_ITER_NO_BROADCAST | NPY_ITER_NO_SUBTYPE;
    /* For pickle. Before NumPy 2.2, a ufunc takes no attributes. */
    PyObject *home = PyModule_GetNameObject(module);
    if (!home || PyObject_SetAttrString(made, "__module__", home)) PyErr_Clear();
    Py_XDECREF(home);
    int failed = PyObject_SetAttrString(module, ufunc->name, made);
    Py_DECREF(made);
    return failed;
}

static int add_ufuncs(PyObject *module, const kb_ufunc *ufuncs, int count) {
    if (_import_array() < 0 || _import_umath() < 0) return -1;
    for (int k = 0; k < count; k++)
        if (add_ufunc(module, &ufuncs[k])) return -1;
    return 0;
}
