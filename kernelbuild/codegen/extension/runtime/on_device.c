/* The binding's part in a call on a GPU: arguments become mirrors, and results become arrays of the host or the device. */

static PyObject *device_support, *stand_in_type;

/* Calls a function of foreign.py. Takes over `arguments`. */
static PyObject *ask(const char *name, PyObject *arguments) {
    if (arguments && !device_support) {
        PyObject *loaded = support("shared_module", Py_BuildValue("(ss)", device_module_name, device_source));
        if (loaded && !stand_in_type) stand_in_type = PyObject_GetAttrString(loaded, "StandIn");
        device_support = loaded;
    }
    PyObject *function = arguments && device_support ? PyObject_GetAttrString(device_support, name) : 0;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : 0;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}

static inline _Bool is_stand_in(PyObject *object) { return (PyObject *)Py_TYPE(object) == stand_in_type; }

/* If any argument may be an array of the device, makes a tuple of them all with a stand-in for each such array. */
static int substitute_arguments(PyObject *const *arguments, Py_ssize_t count, PyObject **replaced) {
    _Bool plain = 1;
    for (Py_ssize_t k = 0; k < count; k++)
        plain &= PyArray_CheckExact(arguments[k]) || PyFloat_Check(arguments[k]) || PyLong_Check(arguments[k]);
    if (plain) return 0;
    PyObject *values = PyTuple_New(count);
    for (Py_ssize_t k = 0; values && k < count; k++) PyTuple_SetItem(values, k, Py_NewRef(arguments[k]));
    return !(*replaced = values ? ask("with_stand_ins", Py_BuildValue("(N)", values)) : 0);
}

typedef struct {
    char *first, *end;
    kb_owner *owner;
} span;

static span span_of(kb_owner *owner) {
    PyArrayObject *array = owner->object;
    span found = {PyArray_DATA(array), (char *)PyArray_DATA(array) + PyArray_ITEMSIZE(array), owner};
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (!PyArray_DIM(array, axis)) return (span){PyArray_DATA(array), PyArray_DATA(array), owner};
        int64_t reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &found.first : &found.end) += reach;
    }
    return found;
}

static int by_address(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((const span *)a)->first, y = (uintptr_t)((const span *)b)->first;
    return (x > y) - (x < y);
}

static int borrow(kb_mirror *mirror, PyObject *stand_in) {
    PyObject *place = PyObject_GetAttrString(stand_in, "place");
    unsigned long long handle, origin;
    int failed = !place || !PyArg_ParseTuple(place, "OKK", &mirror->keeper, &handle, &origin);
    Py_XDECREF(place);
    if (failed) return 1;
    /* Its producer's work is on the first queue. */
    mirror->borrowed = (kb_block){.handle = handle, .bytes = mirror->bytes, .users = 1, .writer = 1};
    mirror->session->on[0].busy = 1;
    mirror->blocks[0] = &mirror->borrowed;
    mirror->shifts[0] = (int64_t)((uintptr_t)mirror->base - origin);
    return 0;
}

/* One mirror for each run of arguments that overlap, so that they still overlap on the device. */
static int mirror_arguments(frame *f) {
    span spans[f->array_count + 1];
    for (int k = 0; k < f->array_count; k++) spans[k] = span_of(&f->arrays[k]);
    qsort(spans, (size_t)f->array_count, sizeof *spans, by_address);
    for (int k = 0, last; k < f->array_count; k = last) {
        char *first = spans[k].first, *end = spans[k].end;
        _Bool foreign = is_stand_in(spans[k].owner->object);
        for (last = k + 1; last < f->array_count && spans[last].first < end; last++)
            if (spans[last].end > end) end = spans[last].end;
        int home = foreign ? 0 : KB_HOST;
        kb_mirror *mirror = kb_new_mirror(f->call.session, first, end - first, 1u << home);
        if (!mirror || (foreign && borrow(mirror, spans[k].owner->object))) return 1;
        mirror->home = home, mirror->grain = 8, mirror->direct = foreign ? 0 : 2;
        for (span *one = spans + k; one < spans + last; one++) {
            PyArrayObject *array = one->owner->object;
            one->owner->mirror = mirror;
            int size = (int)PyArray_ITEMSIZE(array) >> PyArray_ISCOMPLEX(array);
            if (size < mirror->grain) mirror->grain = size;
            if (is_stand_in((PyObject *)array)) {
                /* The call's own arguments keep the original alive. */
                if (!(one->owner->object = PyObject_GetAttrString((PyObject *)array, "original"))) return 1;
                Py_DECREF((PyObject *)one->owner->object);
            }
        }
    }
    return 0;
}

int kb_open_session(kb_call *call, const kb_device_program *program) {
    frame *f = (frame *)call;
    PyObject *stand_ins = PyList_New(0);
    for (int k = 0; stand_ins && k < f->array_count; k++)
        if (is_stand_in(f->arrays[k].object) && PyList_Append(stand_ins, f->arrays[k].object)) Py_CLEAR(stand_ins);
    if (!stand_ins) return 1;
    unsigned long long code = (uintptr_t)program->code;
    PyObject *python = ask("Call", Py_BuildValue("((KLsi)iiN)", code, program->size ? *program->size : 0, program->kernels,
                                                 program->doubles, program->devices, program->queues, stand_ins));
    PyObject *packed = python ? PyObject_GetAttrString(python, "packed") : 0;
    kb_session *session = packed ? calloc(1, sizeof *session) : 0;
    if (!session) {
        if (packed) PyErr_NoMemory();
        Py_XDECREF(packed);
        Py_XDECREF(python);
        return 1;
    }
    session->call = call, session->python = python, session->packed = packed;
    session->devices = (const kb_device *)PyBytes_AsString(packed);
    session->device_count = (int)(PyBytes_Size(packed) / (Py_ssize_t)sizeof(kb_device));
    session->queue_count = program->queues, session->epoch = 1;
    call->session = session;
    return mirror_arguments(f);
}

static int close_session(frame *f, int failed) {
    kb_session *session = f->call.session;
    if (!session) return failed;
    if (!f->call.thread) kb_release_gil(&f->call);
    failed |= kb_finish_session(session);
    with_gil(&f->call);
    if (session->doing && !PyErr_Occurred()) {
        f->call.context.failure = 0;
        Py_XDECREF(ask("fail", Py_BuildValue("(siL)", session->doing, session->code, (long long)session->amount)));
    }
    failed |= session->doing != 0;
    Py_DECREF((PyObject *)session->packed);
    Py_DECREF((PyObject *)session->python);
    free(session);
    return failed;
}

/* Once any argument is an array of the device, new arrays are too. A view stays with what it views. */
static inline _Bool stays_on_device(frame *f, kb_owner *owner) {
    if (!owner || !owner->mirror || owner->mirror->home == KB_HOST) return 0;
    for (int k = 0; k < f->array_count; k++)
        if (f->arrays[k].mirror->home == 0) return 1;
    return 0;
}

typedef struct {
    kb_device device;
    kb_block *block;
} loan;

static void end_loan(PyObject *capsule) {
    loan *lent = PyCapsule_GetPointer(capsule, "kernelbuild.block");
    kb_return_block(&lent->device, lent->block);
    free(lent);
}

/* Hands the mirror's first block to a Python object, which the call's own object holds until the call ends. */
static int lend(kb_mirror *mirror) {
    loan *lent = malloc(sizeof *lent);
    PyObject *capsule = lent ? PyCapsule_New(lent, "kernelbuild.block", 0) : PyErr_NoMemory();
    PyObject *held = capsule ? PyObject_CallMethod(mirror->session->python, "hold", "N", capsule) : 0;
    if (!held) return free(lent), 1;
    Py_DECREF(held);
    *lent = (loan){mirror->session->devices[0], mirror->blocks[0]};
    PyCapsule_SetDestructor(capsule, end_loan);
    lent->block->lent = 1;
    mirror->keeper = capsule, mirror->home = 0;
    if (mirror->owner) mirror->owner->references++;
    return 0;
}

static PyObject *device_array(frame *f, int type, void *memory, kb_owner *owner, _Bool writable, int rank,
                              const int64_t *layout) {
    kb_mirror *mirror = owner->mirror;
    /* The library that wraps it may read it at once. */
    kb_release_gil(&f->call);
    int failed = kb_bring_home(mirror);
    with_gil(&f->call);
    if (failed || (!mirror->keeper && lend(mirror))) return 0;
    /* Arguments that overlap share a mirror, and a view keeps alive the one that it was taken from. */
    void *keeper = mirror->blocks[0] == &mirror->borrowed ? owner->object : mirror->keeper;
    PyObject *numbers = PyTuple_New(2 * rank);
    for (int k = 0; numbers && k < 2 * rank; k++) PyTuple_SetItem(numbers, k, PyLong_FromLongLong(layout[k]));
    long long offset = (char *)memory - mirror->base + mirror->shifts[0];
    return PyObject_CallMethod(mirror->session->python, "result", "OKLONi", keeper,
                               (unsigned long long)mirror->blocks[0]->handle, offset, descriptors[type], numbers,
                               writable || owner == &mirror->table);
}

static PyObject *select_device(PyObject *module, PyObject *choice) {
    return ask("select_device", PyTuple_Pack(1, choice));
}

/* A kernel of the same name takes precedence. */
static int add_device_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"select_device", select_device, METH_O,
         "select_device(choice, /)\n--\n\nChoose where calls with NumPy arrays run, for the whole process."},
        {0}};
    return PyObject_HasAttrString(module, "select_device") ? 0 : PyModule_AddFunctions(module, functions);
}
