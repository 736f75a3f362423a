/* The state that the parts of the CPython binding share. They are compiled as one unit, which is the same for every
 * module. */
#define Py_LIMITED_API 0x030B0000
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <Python.h>
#include <math.h>
#include <numpy/arrayobject.h>
#include <stdlib.h>
#include <string.h>

enum { TYPE_COUNT = 14, LOCAL_RESULTS = 16 };

/* In the order of their letters, from 'a'. */
static const struct {
    int number, itemsize;
    char kind;
} types[TYPE_COUNT] = {
    {NPY_BOOL, 1, 'b'},      {NPY_INT8, 1, 'i'},        {NPY_INT16, 2, 'i'},   {NPY_INT32, 4, 'i'},
    {NPY_INT64, 8, 'i'},     {NPY_UINT8, 1, 'u'},       {NPY_UINT16, 2, 'u'},  {NPY_UINT32, 4, 'u'},
    {NPY_UINT64, 8, 'u'},    {NPY_FLOAT16, 2, 'f'},     {NPY_FLOAT32, 4, 'f'}, {NPY_FLOAT64, 8, 'f'},
    {NPY_COMPLEX64, 8, 'c'}, {NPY_COMPLEX128, 16, 'c'},
};

static PyArray_Descr *descriptors[TYPE_COUNT];
static PyObject *builtins, *objects, *memmap_type;
