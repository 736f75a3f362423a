/* Results as NumPy arrays, which own their memory like any others. NumPy is given our block by a memory handler, through
 * which the block comes back to the cache. A small result is copied, which costs less. */

enum { COPIED_BYTES = 1 << 10 };

/* The array that is being made, under the GIL, and the block for it. */
static struct {
    kb_owner *owner;
    int type, rank;
    const npy_intp *shape, *strides;
} offer;

static void *handler_allocate(void *unused, size_t bytes) {
    kb_owner *owner = offer.owner;
    if (!owner) return kb_allocate((int64_t)bytes);
    offer.owner = 0;
    owner->references++;
    return KB_MEMORY(owner);
}

static void *handler_allocate_zeros(void *unused, size_t count, size_t itemsize) {
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, itemsize, &bytes) ? 0 : kb_allocate((int64_t)bytes);
    return memory ? memset(memory, 0, bytes) : 0;
}

static void handler_free(void *unused, void *memory, size_t bytes) {
    if (!memory) return;
    KB_OWNER(memory)->object = 0;
    kb_release(KB_OWNER(memory));
}

static void *handler_resize(void *unused, void *memory, size_t bytes) {
    void *moved = kb_allocate((int64_t)bytes);
    if (moved && memory) {
        size_t old = (size_t)KB_OWNER(memory)->bytes;
        memcpy(moved, memory, old < bytes ? old : bytes);
        handler_free(0, memory, old);
    }
    return moved;
}

static PyDataMem_Handler handler = {
    "kernelbuild", 1, {0, handler_allocate, handler_allocate_zeros, handler_resize, handler_free}};

/* With no memory, NumPy allocates it, and the array is writable. `writable` must then be 0. */
static PyObject *new_array(int type, void *memory, _Bool writable, int rank, const npy_intp *shape,
                           const npy_intp *strides) {
    Py_INCREF((PyObject *)descriptors[type]);
    return PyArray_NewFromDescr(&PyArray_Type, descriptors[type], rank, shape, strides, memory,
                                writable ? NPY_ARRAY_WRITEABLE : 0, 0);
}

static PyObject *set_handler(PyObject *capsule, PyObject *unused) { return PyDataMem_SetHandler(capsule); }

static PyObject *take_offer(PyObject *self, PyObject *unused) {
    return new_array(offer.type, 0, 0, offer.rank, offer.shape, offer.strides);
}

/* NumPy keeps its handler in a context variable. Entering a context of our own, which has ours, is several times as fast
 * as setting and restoring the caller's. */
static PyObject *run_in_context, *taker;

/* Gives 1 on failure. */
KB_COLD static int prepare_handler(void) {
    static PyMethodDef methods[] = {{"set_handler", set_handler, METH_NOARGS, 0},
                                    {"take_offer", take_offer, METH_NOARGS, 0}};
    PyObject *capsule = PyCapsule_New(&handler, "mem_handler", 0);
    PyObject *setter = capsule ? PyCFunction_New(&methods[0], capsule) : 0;
    run_in_context = setter ? evaluate("__import__('contextvars').Context().run") : 0;
    PyObject *usual = run_in_context ? PyObject_CallFunctionObjArgs(run_in_context, setter, NULL) : 0;
    taker = usual ? PyCFunction_New(&methods[1], 0) : 0;
    Py_DecRef(capsule), Py_DecRef(setter), Py_DecRef(usual);
    return !taker;
}

/* An array that owns all of a block, or a copy of it. */
static PyObject *adopt(kb_owner *owner, int type, int rank, const npy_intp *shape, const npy_intp *strides) {
    /* A device's values may reach the block only when the call ends. */
    if (owner->bytes <= COPIED_BYTES && !owner->mirror) {
        PyObject *copy = new_array(type, 0, 0, rank, shape, strides);
        if (copy) memcpy(PyArray_DATA((PyArrayObject *)copy), KB_MEMORY(owner), (size_t)owner->bytes);
        return owner->object = copy;
    }
    offer = (__typeof__(offer)){owner, type, rank, shape, strides};
    owner->object = PyObject_CallFunctionObjArgs(run_in_context, taker, NULL);
    offer.owner = 0;
    return owner->object;
}

/* Whether the elements fill some bytes from the first element on, in any order of the axes. */
static _Bool fills(int64_t bytes, int64_t filled, int rank, const npy_intp *shape, const npy_intp *strides) {
    for (int axis = rank - 1; axis >= 0 && filled < bytes; axis--)
        if (shape[axis] > 1 && strides[axis] == filled) filled *= shape[axis], axis = rank;
    return filled >= bytes;
}

static _Bool same_layout(PyArrayObject *a, PyArrayObject *b) {
    size_t bytes = (size_t)PyArray_NDIM(a) * sizeof(npy_intp);
    return PyArray_DESCR(a) == PyArray_DESCR(b) && PyArray_NDIM(a) == PyArray_NDIM(b) &&
           PyArray_DATA(a) == PyArray_DATA(b) && PyArray_ISWRITEABLE(a) == PyArray_ISWRITEABLE(b) &&
           (!bytes || (!memcmp(PyArray_DIMS(a), PyArray_DIMS(b), bytes) &&
                       !memcmp(PyArray_STRIDES(a), PyArray_STRIDES(b), bytes)));
}

static PyObject *array_object(frame *f, int type, void *memory, kb_owner *owner, _Bool writable, int rank,
                              const int64_t *layout) {
    const npy_intp *shape = (const npy_intp *)layout, *strides = shape + rank;
    int64_t itemsize = types[type].itemsize, bytes = itemsize;
    for (int axis = 0; axis < rank; axis++) bytes *= shape[axis];
    if (!owner) {
        PyObject *view = new_array(type, memory, writable, rank, shape, strides);
        PyObject *result = view ? table_object(f, (PyArrayObject *)view) : 0;
        Py_XDECREF(view);
        return result;
    }
    /* An empty view's offset may lie outside its memory. */
    int64_t offset = bytes && owner->block ? (char *)memory - (char *)KB_MEMORY(owner) : 0;
    PyObject *base = Py_XNewRef((PyObject *)owner->object);
    if (!base) {
        if (writable && !offset && bytes == owner->bytes && fills(bytes, itemsize, rank, shape, strides))
            return adopt(owner, type, rank, shape, strides);
        int unit = owner->bytes % itemsize ? 'f' - 'a' /* uint8 */ : type;
        npy_intp length = owner->bytes / types[unit].itemsize;
        if (!(base = adopt(owner, unit, 1, &length, 0))) return 0;
    }
    if (owner->block || !bytes) memory = PyArray_BYTES((PyArrayObject *)base) + offset;
    PyObject *view = new_array(type, memory, writable, rank, shape, strides);
    if (!view) return Py_DECREF(base), view;
    if (owner->block && same_layout((PyArrayObject *)view, (PyArrayObject *)base)) return Py_DECREF(view), base;
    if (PyArray_SetBaseObject((PyArrayObject *)view, base)) Py_CLEAR(view);
    return view;
}

int kb_push_array(kb_call *call, char type, void *memory, kb_owner *owner, _Bool writable, int rank,
                  const int64_t *layout) {
    frame *f = with_gil(call);
    if (stays_on_device(f, owner)) return push(f, device_array(f, type - 'a', memory, owner, writable, rank, layout));
    /* A table's owner, if it has one, holds no memory. */
    if (owner && !owner->block && !owner->object) owner = 0;
    return push(f, array_object(f, type - 'a', memory, owner, writable, rank, layout));
}
