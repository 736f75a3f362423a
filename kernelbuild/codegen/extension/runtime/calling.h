#include <Python.h>
#include <stdint.h>

#ifndef KERNELBUILD_CALLING_1
#define KERNELBUILD_CALLING_1

/* PyImport_ImportModule would look for `__import__` among the caller's builtins, which `eval` may have emptied. */
static inline PyObject *kernelbuild_import(const char *name) {
    PyObject *wanted = Py_BuildValue("(s)", "__name__");
    PyObject *module = wanted ? PyImport_ImportModuleLevel(name, NULL, NULL, wanted, 0) : NULL;
    Py_DecRef(wanted);
    return module;
}

/* A NumPy array over the caller's memory. Strides count elements; null means C order. */
static inline PyObject *kernelbuild_array(const char *dtype, int64_t itemsize, int rank, void *data,
                                          const int64_t *shape, const int64_t *strides) {
    if (PyErr_Occurred()) return NULL;
    PyObject *extents = PyTuple_New(rank), *steps = PyTuple_New(rank), *numpy = kernelbuild_import("numpy");
    PyObject *memory = NULL, *array = NULL;
    int64_t low = 0, high = itemsize, dense = 1;
    int sound = extents && steps && numpy;
    for (int axis = rank - 1; sound && axis >= 0; axis--) {
        int64_t step = (strides ? strides[axis] : dense) * itemsize;
        int64_t span = shape[axis] > 0 ? step * (shape[axis] - 1) : 0;
        *(span < 0 ? &low : &high) += span;
        dense *= shape[axis];
        PyTuple_SetItem(extents, axis, PyLong_FromLongLong(shape[axis]));
        PyTuple_SetItem(steps, axis, PyLong_FromLongLong(step));
        sound = !PyErr_Occurred();
    }
    if (sound && !data && dense) PyErr_SetString(PyExc_ValueError, "the data of an array is a null pointer");
    else if (sound)
        memory = data ? PyMemoryView_FromMemory((char *)data + low, (Py_ssize_t)(high - low), 0x200 /* writable */)
                      : PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(high - low));
    if (memory) array = PyObject_CallMethod(numpy, "ndarray", "OsOLO", extents, dtype, memory, (long long)-low, steps);
    Py_DecRef(extents), Py_DecRef(steps), Py_DecRef(numpy), Py_DecRef(memory);
    return array;
}

static inline PyObject *kernelbuild_scalar(const char *dtype, int64_t itemsize, void *value) {
    PyObject *array = kernelbuild_array(dtype, itemsize, 0, value, NULL, NULL);
    PyObject *scalar = array ? PyObject_CallMethod(array, "__getitem__", "(())") : NULL;
    Py_DecRef(array);
    return scalar;
}

/* Takes over `arguments`, which is a tuple and a dict in a tuple. */
static inline PyObject *kernelbuild_call(const char *module, const char *name, PyObject *arguments) {
    PyObject *home = arguments ? kernelbuild_import(module) : NULL;
    PyObject *kernel = home ? PyObject_GetAttrString(home, name) : NULL;
    PyObject *result = kernel ? PyObject_Call(kernel, PyTuple_GetItem(arguments, 0), PyTuple_GetItem(arguments, 1)) : NULL;
    Py_DecRef(arguments), Py_DecRef(home), Py_DecRef(kernel);
    return result;
}

#endif
