/* Results as NumPy arrays. They own our blocks through a memory handler, so a freed block comes back to our cache. */

static void *handler_allocate(void *unused, size_t bytes) { return kb_allocate((int64_t)bytes); }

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

static PyObject *new_array(int type, void *memory, _Bool writable, int rank, const npy_intp *shape,
                           const npy_intp *strides) {
    Py_INCREF((PyObject *)descriptors[type]);
    return PyArray_NewFromDescr(&PyArray_Type, descriptors[type], rank, shape, strides, memory,
                                writable ? NPY_ARRAY_WRITEABLE : 0, 0);
}

static PyObject *adopt(PyObject *array, kb_owner *owner) {
    if (!array) return 0;
    PyArray_ENABLEFLAGS((PyArrayObject *)array, NPY_ARRAY_OWNDATA);
    ((PyArrayObject_fields *)array)->mem_handler = Py_NewRef(memory_handler);
    owner->references++;
    return owner->object = array;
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
    int64_t bytes = types[type].itemsize;
    for (int axis = 0; axis < rank; axis++) bytes *= layout[axis];
    /* An empty view's offset may lie outside its memory. */
    if (bytes == 0 && owner) memory = owner->block ? KB_MEMORY(owner) : PyArray_DATA((PyArrayObject *)owner->object);
    PyObject *array = new_array(type, memory, writable, rank, (const npy_intp *)layout, (const npy_intp *)layout + rank);
    if (!array) return 0;
    PyObject *other;
    if (!owner) {
        other = table_object(f, (PyArrayObject *)array);
        Py_DECREF(array);
        return other;
    }
    if (owner->object) {
        other = Py_NewRef((PyObject *)owner->object);
        if (owner->block && same_layout((PyArrayObject *)array, (PyArrayObject *)other)) {
            Py_DECREF(array);
            return other;
        }
    } else if (writable && memory == KB_MEMORY(owner) && bytes == owner->bytes &&
               PyArray_ISONESEGMENT((PyArrayObject *)array)) {
        return adopt(array, owner);
    } else {
        int unit = owner->bytes % types[type].itemsize ? 'f' - 'a' /* uint8 */ : type;
        npy_intp length = owner->bytes / types[unit].itemsize;
        other = adopt(new_array(unit, KB_MEMORY(owner), 1, 1, &length, 0), owner);
    }
    if (!other || PyArray_SetBaseObject((PyArrayObject *)array, other)) Py_CLEAR(array);
    return array;
}

int kb_push_array(kb_call *call, char type, void *memory, kb_owner *owner, _Bool writable, int rank,
                  const int64_t *layout) {
    frame *f = with_gil(call);
    if (stays_on_device(f, owner)) return push(f, device_array(f, type - 'a', memory, owner, writable, rank, layout));
    /* A table's owner, if it has one, holds no memory. */
    if (owner && !owner->block && !owner->object) owner = 0;
    return push(f, array_object(f, type - 'a', memory, owner, writable, rank, layout));
}
