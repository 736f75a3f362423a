/* Turns functions of the module into NumPy's ufuncs. The table `ufuncs` follows.
 *
 * NumPy broadcasts, casts and allocates. Its inner loop is the function, which takes each operand with one leading axis. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name, *ufunc_name, *documentation, *layout;
    int inputs, outputs, loop_count;
    const char *types; /* for each loop, NumPy's number for each operand */
    const int *axes;   /* for each operand its core rank, and then the index of each axis among the distinct ones */
    /* Parameters that keep their defaults: the one in the position of the first output, or null; and a list of names. */
    const char *shadowed, *const *keywords;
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

typedef PyObject *vector_call(PyObject *, PyObject *const *, size_t, PyObject *);
static vector_call *numpy_call;

/* NumPy would take what is meant for a parameter with a default as an output, or as an option of its own. */
static PyObject *checked_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *keywords) {
    const kb_ufunc *ufunc = ((const loop_data *)((PyUFuncObject *)self)->data[0])->ufunc;
    /* The count's highest bit is a flag. */
    const char *meant = count << 1 >> 1 > (size_t)ufunc->inputs ? ufunc->shadowed : 0;
    for (Py_ssize_t k = 0; keywords && k < PyTuple_Size(keywords); k++) {
        const char *given = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(keywords, k), 0);
        if (!given) return 0;
        for (const char *const *name = ufunc->keywords; *name; name++)
            if (!strcmp(given, *name)) meant = *name;
    }
    if (!meant) return numpy_call(self, arguments, count, keywords);
    return PyErr_Format(PyExc_TypeError, "%s() is a ufunc, in which `%s` keeps its default\nhelp: to pass it, add it to "
                        "the signature and the layout; to pass an output, write out=", ufunc->name, meant);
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
                                                         ufunc->inputs, ufunc->outputs, PyUFunc_None, ufunc->ufunc_name,
                                                         ufunc->documentation, 0, ufunc->layout);
    if (!made) return -1;
    if (ufunc->shadowed || ufunc->keywords[0]) {
        numpy_call = (vector_call *)((PyUFuncObject *)made)->vectorcall;
        ((PyUFuncObject *)made)->vectorcall = (void *)checked_call;
    }
    /* By default NumPy takes an output that is also an input to be safe, which it is only without core axes. */
    for (int k = 0; ufunc->layout && k < ufunc->outputs; k++)
        ((PyUFuncObject *)made)->op_flags[ufunc->inputs + k] = NPY_ITER_READWRITE | NPY_ITER_UPDATEIFCOPY |
            NPY_ITER_ALIGNED | NPY_ITER_ALLOCATE | NPY_ITER_NO_BROADCAST | NPY_ITER_NO_SUBTYPE;
    /* For pickle. Before NumPy 2.2, a ufunc takes no attributes. */
    PyObject *home = PyModule_GetNameObject(module);
    if (!home || PyObject_SetAttrString(made, "__module__", home)) PyErr_Clear();
    Py_XDECREF(home);
    int failed = PyObject_SetAttrString(module, ufunc->name, made) || PyObject_SetAttrString(module, ufunc->ufunc_name, made);
    Py_DECREF(made);
    return -failed;
}

static int add_ufuncs(PyObject *module, const kb_ufunc *ufuncs, int count) {
    if (_import_array() < 0 || _import_umath() < 0) return -1;
    for (int k = 0; k < count; k++)
        if (add_ufunc(module, &ufuncs[k])) return -1;
    return 0;
}
