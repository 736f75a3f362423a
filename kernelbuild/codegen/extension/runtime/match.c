/* Matches arguments with a signature's patterns, filling the host program's inputs on the way.
 *
 * Each function gives 1 for a match, 0 for none, and -1 with an exception set. */

static _Bool same_type(PyArray_Descr *given, int type) {
    return given == descriptors[type] || (given->type_num < NPY_OBJECT && PyArray_EquivTypes(given, descriptors[type]));
}

/* Conservative: the axes must nest, each stepping over all of the next smaller one. */
static _Bool may_overlap_itself(PyArrayObject *array) {
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        long long span = 0, step = llabs(strides[axis]);
        for (int other = 0; other < PyArray_NDIM(array); other++)
            if (other != axis && llabs(strides[other]) <= step) span += llabs(strides[other]) * (shape[other] - 1);
        if (shape[axis] > 1 && step <= span) return 1;
    }
    return 0;
}

KB_INLINE int match_ranked(frame *f, PyObject *object, const int64_t *pattern, int rank) {
    if (Py_TYPE(object) != &PyArray_Type && (PyObject *)Py_TYPE(object) != memmap_type && !is_stand_in(object))
        return 0;
    PyArrayObject *array = (PyArrayObject *)object;
    int type = (int)pattern[0] - 'a';
    if (PyArray_NDIM(array) != rank || !same_type(PyArray_DESCR(array), type)) return 0;
    int parts = types[type].kind == 'c' ? 2 : 1, shift = __builtin_ctz(types[type].itemsize) - (parts - 1);
    kb_slot *shape = f->slot + 3, *strides = shape + rank + parts - 1;
    _Bool empty = 0;
    for (int axis = 0; axis < rank; axis++) empty |= PyArray_DIM(array, axis) == 0;
    int64_t dense = parts, bits = empty ? 0 : (int64_t)(intptr_t)PyArray_DATA(array);
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t extent = PyArray_DIM(array, axis), stride = dense, wanted = pattern[2 + 2 * axis];
        _Bool contiguous = pattern[3 + 2 * axis];
        if (extent > 1 && !empty) {
            bits |= PyArray_STRIDE(array, axis);
            stride = PyArray_STRIDE(array, axis) >> shift;
            if (contiguous && stride != parts) return 0;
        } else if (extent > 1 && !contiguous) {
            /* Even with no elements, the strides decide the order of a sum over the empty axis. */
            stride = PyArray_STRIDE(array, axis) >> shift;
        }
        if (extent > KB_MAX_SIZE || (wanted >= 0 && extent != wanted)) return 0;
        shape[axis].i64 = extent;
        strides[axis].i64 = stride;
        dense *= extent;
    }
    if (bits & ((1 << shift) - 1)) return 0;
    if (parts == 2) shape[rank].i64 = 2, strides[rank].i64 = 1;
    kb_owner *owner = &f->arrays[f->array_count++];
    *owner = (kb_owner){.references = 1, .object = object};
    f->slot[0].pointer = PyArray_DATA(array);
    f->slot[1].pointer = owner;
    f->slot[2].b8 = PyArray_ISWRITEABLE(array);
    if (f->slot[2].b8 && !PyArray_ISONESEGMENT(array) && may_overlap_itself(array)) f->call.serial = 1;
    f->slot = strides + rank + parts - 1;
    return 1;
}

/* A constant rank leaves no loops, which are much of what a call with small arrays costs. */
static int match_array(frame *f, PyObject *object, const int64_t *pattern) {
    if (pattern[1] == 2) return match_ranked(f, object, pattern, 2);
    return pattern[1] == 1 ? match_ranked(f, object, pattern, 1) : match_ranked(f, object, pattern, (int)pattern[1]);
}

static _Bool is_integer(PyObject *object) {
    return PyLong_Check(object) || (PyArray_IsScalar(object, Integer) && !PyArray_IsScalar(object, Timedelta));
}

static int match_python_scalar(frame *f, PyObject *object, char type, kb_slot *slot) {
    if (type == 'B') {
        if (!PyBool_Check(object) && !(f->convert && PyArray_IsScalar(object, Bool))) return 0;
        slot->b8 = PyObject_IsTrue(object);
        return 1;
    }
    if (type == 'I') {
        if (!PyLong_CheckExact(object) && !(f->convert && is_integer(object))) return 0;
        int overflow;
        slot->i64 = PyLong_AsLongLongAndOverflow(object, &overflow);
        f->overflowed |= overflow != 0;
        return slot->i64 == -1 && PyErr_Occurred() ? -1 : 1;
    }
    if (type == 'C' && (f->convert ? PyComplex_Check(object) : PyComplex_CheckExact(object))) {
        slot[0].f64 = PyComplex_RealAsDouble(object);
        slot[1].f64 = PyComplex_ImagAsDouble(object);
        return 1;
    }
    if (f->convert ? !PyFloat_Check(object) && !is_integer(object) : type == 'C' || !PyFloat_CheckExact(object)) return 0;
    slot[0].f64 = PyFloat_AsDouble(object);
    if (type == 'C') slot[1].f64 = 0;
    return slot->f64 == -1 && PyErr_Occurred() ? -1 : 1;
}

/* As `type_code` of core/ir/dtypes.py. */
static int type_code(PyObject *scalar, char parameter) {
    PyArray_Descr *given = PyArray_DescrFromScalar(scalar);
    if (!given) return -1;
    int type = 0;
    while (type < TYPE_COUNT && !same_type(given, type)) type++;
    Py_DECREF((PyObject *)given);
    if (type == TYPE_COUNT) return 0;
    char kind = types[type].kind == 'u' ? 'i' : types[type].kind;
    if (kind == parameter - 'A' + 'a') return 1 + type;
    int size = types[type].itemsize;
    if (kind == 'i' && size < 4) return 0;
    enum { FLOAT64 = 12, COMPLEX64, COMPLEX128 };
    return parameter == 'F' ? FLOAT64 : kind == 'f' && size < 8 ? COMPLEX64 : COMPLEX128;
}

/* A NumPy scalar keeps its type, which the host program is told. */
static int match_typed_scalar(frame *f, PyObject *object, char type, kb_slot *slot) {
    kb_slot *code = slot + 1 + (type == 'C');
    code->i64 = 0;
    if (!f->convert || !PyArray_IsScalar(object, Generic)) return match_python_scalar(f, object, type, slot);
    _Bool narrow = PyArray_IsScalar(object, Float) || PyArray_IsScalar(object, Half) || PyArray_IsScalar(object, CFloat);
    PyObject *number = narrow ? PyObject_CallMethod(object, "item", 0) : Py_NewRef(object);
    int matched = number ? match_python_scalar(f, number, type, slot) : -1;
    Py_XDECREF(number);
    return matched == 1 && (code->i64 = type_code(object, type)) < 0 ? -1 : matched;
}

static void unpack_scalar(PyObject *scalar, int type, kb_slot *slot) {
    PyArray_ScalarAsCtype(scalar, slot);
    if (types[type].number == NPY_COMPLEX64) memcpy(&slot[1], (char *)slot + sizeof(float), sizeof(float));
}

static int match_numpy_scalar(frame *f, PyObject *object, int type, kb_slot *slot) {
    if (PyArray_IsScalar(object, Generic)) {
        PyArray_Descr *given = PyArray_DescrFromScalar(object);
        if (!given) return -1;
        _Bool same = same_type(given, type);
        Py_DECREF((PyObject *)given);
        if (same) unpack_scalar(object, type, slot);
        return same;
    }
    if (!f->convert || !(PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object))) return 0;
    /* The commonest conversions, without a call into Python. */
    if (PyFloat_Check(object) && types[type].kind == 'f' && types[type].itemsize > 2) {
        double value = PyFloat_AsDouble(object);
        if (types[type].itemsize == 8) slot->f64 = value;
        else slot->f32 = (float)value;
        return types[type].itemsize == 8 || !isinf(slot->f32) || isinf(value);
    }
    PyObject *scalar = support("convert", Py_BuildValue("(OO)", object, descriptors[type]));
    if (!scalar) return -1;
    _Bool fits = scalar != Py_None;
    if (fits) unpack_scalar(scalar, type, slot);
    Py_DECREF(scalar);
    return fits;
}

static int match_string(frame *f, PyObject *object) {
    if (!PyUnicode_Check(object)) return 0;
    PyObject *known = PyTuple_GetItem(objects, f->overload->strings);
    f->texts[f->text_count++] = object;
    Py_ssize_t index = 0, count = PyTuple_Size(known);
    while (index < count && PyUnicode_Compare(PyTuple_GetItem(known, index), object)) index++;
    if (index == count)
        for (index = -1; PyUnicode_Compare(f->texts[-1 - index], object);) index--;
    f->slot++->i64 = index;
    return 1;
}

static int match_constant(PyObject *object, PyObject *constant) {
    if (object == constant) return 1;
    return PyUnicode_Check(object) && PyUnicode_Check(constant) && !PyUnicode_Compare(object, constant);
}

/* A function is known by its name, or by the module and name of its definition, which decorators keep. */
static int match_function(PyObject *object, PyObject *names) {
    if (PyUnicode_Check(object)) return PySequence_Contains(names, object);
    if (!PyCallable_Check(object)) return 0;
    PyObject *module = PyObject_GetAttrString(object, "__module__");
    PyObject *name = module ? PyObject_GetAttrString(object, "__name__") : 0;
    PyObject *full = name ? PyUnicode_FromFormat("%S %S", module, name) : 0;
    int matched = full ? PySequence_Contains(names, full) : (PyErr_Clear(), 0);
    Py_XDECREF(module);
    Py_XDECREF(name);
    Py_XDECREF(full);
    return matched;
}

/* On a match, moves `cursor` past the pattern. */
static int match(frame *f, PyObject *object, const int64_t **cursor) {
    const int64_t *pattern = *cursor;
    *cursor += pattern[0] == KB_ARRAY ? 3 + 2 * pattern[2] : pattern[0] == KB_STRING ? 1 : 2;
    switch (pattern[0]) {
    case KB_ARRAY: return match_array(f, object, pattern + 1);
    case KB_CONSTANT: return match_constant(object, PyTuple_GetItem(objects, pattern[1]));
    case KB_FUNCTION: return match_function(object, PyTuple_GetItem(objects, pattern[1]));
    case KB_STRING: return match_string(f, object);
    case KB_TYPED_SCALAR: {
        kb_slot *slot = f->slot;
        f->slot += 2 + (pattern[1] == 'C');
        return match_typed_scalar(f, object, (char)pattern[1], slot);
    }
    case KB_SCALAR: {
        char type = (char)pattern[1];
        kb_slot *slot = f->slot;
        f->slot += 1 + is_complex(type);
        return type >= 'a' ? match_numpy_scalar(f, object, type - 'a', slot) : match_python_scalar(f, object, type, slot);
    }
    }
    int matched = PyTuple_Check(object) && PyTuple_Size(object) == pattern[1];
    for (int64_t k = 0; matched == 1 && k < pattern[1]; k++) matched = match(f, PyTuple_GetItem(object, k), cursor);
    return matched;
}

static int match_default(PyObject *given, PyObject *fallback) {
    if (!given || given == fallback) return 1;
    if (!fallback || Py_TYPE(given) != Py_TYPE(fallback)) return 0;
    PyObject *same = support("same_constant", PyTuple_Pack(2, given, fallback));
    int matched = same ? same == Py_True : -1;
    Py_XDECREF(same);
    return matched;
}

/* `given` has an object for each parameter, or null where the call left it out. */
static int match_overload(frame *f, const kb_entry *entry, PyObject *const *given) {
    const int64_t *cursor = f->overload->pattern;
    f->array_count = f->text_count = 0;
    f->overflowed = f->call.serial = 0;
    int matched = 1;
    for (int k = 0; matched == 1 && k < entry->parameters; k++) {
        PyObject *fallback = entry->defaults[k] < 0 ? 0 : PyTuple_GetItem(objects, entry->defaults[k]);
        if (*cursor == KB_DEFAULT) matched = match_default(given[k], fallback), cursor++;
        else matched = given[k] || fallback ? match(f, given[k] ? given[k] : fallback, &cursor) : 0;
    }
    return matched;
}
