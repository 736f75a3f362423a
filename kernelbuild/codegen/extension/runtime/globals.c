/* Before a call, sees that the globals are as its code takes them to be. If not, Python says how to go on: with other
 * tables, with other code, or not at all. `kernelbuild.core.watches` describes each kind of watch. */

enum { WATCH_NAMES, WATCH_DICT, WATCH_LIST, WATCH_ATTRIBUTE, WATCH_FIELD, WATCH_ARRAY, WATCH_TEST };

typedef struct {
    /* While this word has this value, the watch holds, and nothing need be looked up. */
    const uint64_t *word;
    uint64_t expected;
    int kind;
    PyObject *owner, *key, *value;
    PyObject **items; /* of a list; or of a dict, each key and then its value */
    Py_ssize_t count;
} watch;

static const uint64_t no_word = 1;

typedef struct {
    PyObject *name;
    PyArrayObject *array, *like, *dense; /* the global, a view that keeps its layout, and what kernels read */
    char *first, *end;
} global_table;

/* One answer from Python. A call holds it, since another thread may replace it meanwhile. */
struct outlook {
    int64_t references;
    PyObject *answer, *records, *forward; /* the first owns all other objects */
    global_table *tables;
    void **memory;
    Py_ssize_t watch_count;
    watch watches[];
};

/* A module's state has one for each entry. Modules that `kernelbuild.compile` makes may share their library. */
typedef struct {
    PyObject *renew;
    outlook *current;
} follower;

static const kb_module *described;

/* Up to Python 3.13 a dict counts its changes, in the field after its size. */
static const uint64_t *version_of(PyObject *dict) {
    return Py_Version < 0x030E0000 ? (uint64_t *)((char *)dict + sizeof(PyObject) + sizeof(Py_ssize_t)) : 0;
}

/* A function or a cell keeps an attribute in the one word of its own that points to the value. */
static void find_field(watch *w) {
    PyObject *size = PyObject_GetAttrString((PyObject *)Py_TYPE(w->owner), "__basicsize__");
    PyObject **words = (PyObject **)w->owner, **found = 0;
    int count = 0;
    for (Py_ssize_t k = size ? PyLong_AsSsize_t(size) / 8 : 0; k-- > (Py_ssize_t)sizeof(PyObject) / 8;)
        if (words[k] == w->value) found = words + k, count++;
    Py_XDECREF(size);
    if (count == 1 && w->value != Py_None) w->word = (uint64_t *)found, w->expected = (uintptr_t)w->value;
}

static _Bool same_value(PyObject *a, PyObject *b) {
    if (a == b || !a || Py_TYPE(a) != Py_TYPE(b)) return a == b;
    if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a)) return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    return PyFloat_CheckExact(a) && !memcmp((double[]){PyFloat_AsDouble(a)}, (double[]){PyFloat_AsDouble(b)}, 8);
}

static _Bool same_items(watch *w) {
    PyObject *key, *value;
    Py_ssize_t place = 0;
    const uint64_t *version = version_of(w->owner);
    uint64_t before = version ? *version : 0;
    if (w->kind == WATCH_DICT && PyDict_Size(w->owner) != w->count / 2) return 0;
    for (Py_ssize_t k = 0; k < w->count; k += 2) {
        PyObject *name = w->items[k];
        if (w->kind == WATCH_NAMES) value = (value = PyDict_GetItemWithError(w->owner, name)) ? value : w->key;
        else if (!PyDict_Next(w->owner, &place, &key, &value) || key != name) return 0;
        if (value != w->items[k + 1] && !same_value(value, w->items[k + 1])) return 0;
    }
    if (version) w->word = version, w->expected = before;
    return 1;
}

/* Holds an array's elements, from an axis on, against C-ordered bytes. Gives the bytes that are left, or null. */
static const char *same_elements(PyArrayObject *array, int axis, const char *data, const char *bytes, size_t size) {
    for (npy_intp k = 0; bytes && k < PyArray_DIM(array, axis); k++, data += PyArray_STRIDE(array, axis)) {
        if (axis + 1 < PyArray_NDIM(array)) bytes = same_elements(array, axis + 1, data, bytes, size);
        else bytes = (size == 8 ? memcmp(data, bytes, 8) : memcmp(data, bytes, size)) ? 0 : bytes + size;
    }
    return bytes;
}

static inline _Bool same_array(PyArrayObject *array, PyArrayObject *like, PyArrayObject *contents) {
    int rank = PyArray_NDIM(like);
    if (PyArray_DATA(array) != PyArray_DATA(like) || PyArray_DESCR(array) != PyArray_DESCR(like)) return 0;
    if (PyArray_NDIM(array) != rank) return 0;
    npy_intp count = 1;
    for (int axis = 0; axis < rank; count *= PyArray_DIM(like, axis++))
        if (PyArray_DIM(array, axis) != PyArray_DIM(like, axis) || PyArray_STRIDE(array, axis) != PyArray_STRIDE(like, axis))
            return 0;
    if ((PyObject *)contents == Py_None) return 1;
    size_t size = (size_t)PyArray_ITEMSIZE(like);
    if (PyArray_IS_C_CONTIGUOUS(like)) return !memcmp(PyArray_DATA(like), PyArray_DATA(contents), (size_t)count * size);
    return same_elements(like, 0, PyArray_DATA(like), PyArray_DATA(contents), size) != 0;
}

/* If looking raises, an exception is set and the watch has failed. */
static _Bool is_found_again(watch *w) {
    PyObject *found;
    switch (w->kind) {
    case WATCH_NAMES:
    case WATCH_DICT: return same_items(w);
    case WATCH_LIST:
        if (PyList_Size(w->owner) != w->count) return 0;
        for (Py_ssize_t k = 0; k < w->count; k++)
            if ((found = PyList_GetItem(w->owner, k)) != w->items[k] && !same_value(found, w->items[k])) return 0;
        return 1;
    case WATCH_FIELD:
    case WATCH_ATTRIBUTE: found = PyObject_GetAttr(w->owner, w->key); break;
    default: found = PyObject_CallNoArgs(w->owner);
    }
    _Bool same = w->kind == WATCH_TEST ? found == Py_True : found == w->value || same_value(found, w->value);
    Py_XDECREF(found);
    return same;
}

static inline _Bool holds(watch *w) {
    if (*w->word == w->expected) return 1;
    if (w->kind != WATCH_ARRAY) return is_found_again(w);
    return same_array((PyArrayObject *)w->owner, (PyArrayObject *)w->key, (PyArrayObject *)w->value);
}

static inline void span_bytes(PyArrayObject *array, char **first, char **end) {
    *end = (*first = PyArray_DATA(array)) + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        int64_t reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? first : end) += reach;
    }
}

static inline void drop_outlook(outlook *seen) {
    if (!seen || --seen->references) return;
    for (Py_ssize_t k = 0; k < seen->watch_count; k++) PyMem_Free(seen->watches[k].items);
    Py_DECREF(seen->answer);
    PyMem_Free(seen);
}

static int unpack_items(watch *w) {
    int width = w->kind == WATCH_LIST ? 1 : 2;
    w->count = width * PyTuple_Size(w->value);
    if (!(w->items = PyMem_Calloc((size_t)w->count, sizeof *w->items))) return !PyErr_NoMemory();
    for (Py_ssize_t k = 0; k < w->count; k++) {
        PyObject *item = PyTuple_GetItem(w->value, k / width);
        w->items[k] = width == 1 ? item : PyTuple_GetItem(item, k % 2);
    }
    return 0;
}

/* Takes over `answer`: the watches, the tables of each overload in turn, the classes of named tuples by their tags, and
 * a function to call instead or None. */
static outlook *new_outlook(PyObject *answer) {
    PyObject *watches, *tables, *records, *forward;
    if (!answer || !PyArg_ParseTuple(answer, "OOOO", &watches, &tables, &records, &forward))
        return Py_XDECREF(answer), (outlook *)0;
    size_t count = (size_t)PyTuple_Size(watches), table_count = (size_t)PyTuple_Size(tables);
    outlook *made = PyMem_Calloc(1, sizeof *made + count * sizeof(watch) + table_count * (sizeof(global_table) + sizeof(void *)));
    if (!made) return Py_DECREF(answer), (outlook *)PyErr_NoMemory();
    made->references = 1, made->answer = answer, made->records = records;
    made->forward = forward == Py_None ? 0 : forward;
    made->watch_count = (Py_ssize_t)count;
    made->tables = (global_table *)(made->watches + count), made->memory = (void **)(made->tables + table_count);
    for (size_t k = 0; k < count; k++) {
        watch *w = &made->watches[k];
        if (!PyArg_ParseTuple(PyTuple_GetItem(watches, (Py_ssize_t)k), "iOOO", &w->kind, &w->owner, &w->key, &w->value))
            return drop_outlook(made), (outlook *)0;
        w->word = &no_word;
        if (w->kind == WATCH_FIELD) find_field(w);
        if (w->kind <= WATCH_LIST && unpack_items(w)) return drop_outlook(made), (outlook *)0;
    }
    for (size_t k = 0; k < table_count; k++) {
        global_table *t = &made->tables[k];
        if (!PyArg_ParseTuple(PyTuple_GetItem(tables, (Py_ssize_t)k), "OOOO", &t->name, &t->array, &t->like, &t->dense))
            return drop_outlook(made), (outlook *)0;
        span_bytes(t->like, &t->first, &t->end);
        made->memory[k] = PyArray_DATA(t->dense);
    }
    return made;
}

/* Calls a function of globals.py. Takes over `arguments`. */
static PyObject *ask_globals(const char *name, PyObject *arguments) {
    PyObject *module = arguments ? support("shared_module", Py_BuildValue("(ss)", globals_module_name, globals_source)) : 0;
    PyObject *function = module ? PyObject_GetAttrString(module, name) : 0;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : 0;
    Py_XDECREF(function);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

/* What answers for the entries of a built module. */
static PyObject *built_globals(void) {
    static PyObject *made;
    if (made) return made;
    PyObject *memory = PyTuple_New(described->table_count);
    for (int k = 0; memory && k < described->table_count; k++) {
        PyObject *one = PyMemoryView_FromMemory(described->tables[k].data, described->tables[k].bytes, 0x200 /* writable */);
        if (one) PyTuple_SetItem(memory, k, one);
        else Py_CLEAR(memory);
    }
    PyObject *own = memory ? ask_globals("Globals", Py_BuildValue("(ssN)", described->name, described->globals, memory)) : 0;
    if (made) Py_XDECREF(own);
    else made = own;
    return made;
}

static outlook *renew(follower *own, int index) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return 0;
    PyErr_Clear();
    PyObject *asked = Py_XNewRef(own->renew ? own->renew : built_globals());
    outlook *made = asked ? new_outlook(PyObject_CallFunction(asked, "i", index)) : 0, *old = own->current;
    Py_XDECREF(asked);
    if (!made) return 0;
    /* It serves this call unchecked, or a global that keeps changing would hold the call up for ever. */
    made->references++;
    own->current = made;
    drop_outlook(old);
    return made;
}

/* Gives 1 on failure. Otherwise `*seen` is null, or must be dropped when the call ends. */
static inline int look_at_globals(PyObject *module, const kb_entry *entry, outlook **seen) {
    int index = (int)(entry - described->entries);
    follower *own = (follower *)PyModule_GetState(module) + index;
    outlook *current = *seen = own->current;
    if (current) {
        current->references++;
        watch *w = current->watches, *end = w + current->watch_count;
        while (w < end && holds(w)) w++;
        if (w == end) return 0;
        drop_outlook(current);
    } else if (!own->renew && !entry->reads_globals) {
        return 0;
    }
    return !(*seen = renew(own, index));
}

/* The compiler takes it that nothing writes to a table. Gives 1 on failure. */
static inline int bind_tables(frame *f) {
    const kb_overload *overload = f->overload;
    if (!overload->table_count) return 0;
    f->call.tables = f->seen->memory + overload->first_table;
    for (int k = 0; k < f->array_count; k++) {
        if (overload->written[k] != '1') continue;
        char *first, *end;
        span_bytes(f->arrays[k].object, &first, &end);
        const global_table *t = f->seen->tables + overload->first_table;
        for (int left = overload->table_count; left--; t++) {
            if (end <= t->first || t->end <= first) continue;
            PyObject *apart = ask_globals("refuse_overlap", PyTuple_Pack(3, f->arrays[k].object, t->like, t->name));
            if (!apart) return 1;
            Py_DECREF(apart);
        }
    }
    return 0;
}

static _Bool is_whole(PyArrayObject *view, PyArrayObject *table) {
    if (PyArray_DATA(view) != PyArray_DATA(table) || PyArray_NDIM(view) != PyArray_NDIM(table)) return 0;
    for (int axis = 0; axis < PyArray_NDIM(view); axis++)
        if (PyArray_DIM(view, axis) != PyArray_DIM(table, axis) ||
            (PyArray_DIM(view, axis) > 1 && PyArray_STRIDE(view, axis) != PyArray_STRIDE(table, axis)))
            return 0;
    return PyArray_EquivTypes(PyArray_DESCR(view), PyArray_DESCR(table));
}

/* The result for an array over memory that the call does not own: a global, a view of one, or a copy of a constant. */
static PyObject *table_object(frame *f, PyArrayObject *view) {
    const global_table *shown = 0;
    char *data = PyArray_DATA(view), *first, *end;
    for (int k = 0; k < f->overload->table_count; k++) {
        const global_table *t = f->seen->tables + f->overload->first_table + k;
        if (is_whole(view, t->dense)) return Py_NewRef((PyObject *)t->array);
        span_bytes(t->dense, &first, &end);
        if (PyArray_SIZE(view) && first <= data && data < end) shown = t;
    }
    if (!shown) return PyArray_NewCopy(view, NPY_CORDER);
    if (shown->dense != shown->like)
        return PyErr_Format(PyExc_ValueError, "a kernel cannot return a part of the global %U, which is not contiguous: "
                                              "return a copy", shown->name);
    if (PyArray_SetBaseObject(view, Py_NewRef((PyObject *)shown->array))) return 0;
    _Bool repeats = 0;
    for (int axis = 0; axis < PyArray_NDIM(view); axis++) repeats |= PyArray_DIM(view, axis) > 1 && !PyArray_STRIDE(view, axis);
    if (PyArray_ISWRITEABLE(shown->array) && !repeats) PyArray_ENABLEFLAGS(view, NPY_ARRAY_WRITEABLE);
    return Py_NewRef((PyObject *)view);
}

/* Takes over `items`. The class's own `__new__` has had its say in the kernel. */
static PyObject *record_object(frame *f, PyObject *tag, PyObject *items) {
    PyObject *kind = f->seen ? PyDict_GetItemWithError(f->seen->records, tag) : 0;
    kind = kind ? Py_NewRef(kind) : support("named_tuple", PyTuple_Pack(1, tag));
    PyObject *arguments = kind ? PyTuple_Pack(1, items) : 0;
    PyObject *made = arguments ? ((newfunc)PyType_GetSlot(&PyTuple_Type, Py_tp_new))((PyTypeObject *)kind, arguments, 0) : 0;
    Py_XDECREF(arguments);
    Py_XDECREF(kind);
    Py_DECREF(items);
    return made;
}

/* `__record__(home, items)`, through which a named tuple is pickled while its source is not loaded. */
static PyObject *load_record(PyObject *module, PyObject *arguments) {
    PyObject *globals = built_globals();
    return globals ? PyObject_CallMethod(globals, "record", "O", arguments) : 0;
}

static void set_follower(follower *own, follower given) {
    follower old = *own;
    *own = given;
    drop_outlook(old.current);
    Py_XDECREF(old.renew);
}

static int visit_followers(PyObject *module, visitproc visit, void *arg) {
    follower *all = PyModule_GetState(module);
    for (int k = 0; all && k < described->entry_count; k++) {
        Py_VISIT(all[k].renew);
        if (all[k].current) Py_VISIT(all[k].current->answer);
    }
    return 0;
}

static int clear_followers(PyObject *module) {
    follower *all = PyModule_GetState(module);
    for (int k = 0; all && k < described->entry_count; k++) set_follower(&all[k], (follower){0, 0});
    return 0;
}

static void free_followers(void *module) { clear_followers(module); }
