/* Python objects from compiled code's values: messages, failures, and the stack of results. */

typedef struct outlook outlook;

typedef struct {
    kb_call call;
    const outlook *seen;
    const kb_overload *overload;
    kb_slot *slot; /* the next input to fill */
    kb_owner *arrays;
    PyObject **texts;
    int array_count, text_count;
    _Bool convert, overflowed;
    PyObject **results, *local_results[LOCAL_RESULTS];
    int64_t result_count, result_capacity;
    PyObject *kept; /* a list of the views that foreign functions have kept, or null */
} frame;

static frame *with_gil(kb_call *call) {
    take_gil(call);
    return (frame *)call;
}

static PyObject *run(const char *source, int mode, PyObject *globals) {
    /* Python would lend the code its caller's builtins, which `eval` may have emptied. */
    if (PyDict_SetItemString(globals, "__builtins__", builtins)) return 0;
    PyObject *code = Py_CompileString(source, "<kernelbuild>", mode);
    PyObject *result = code ? PyEval_EvalCode(code, globals, globals) : 0;
    Py_XDECREF(code);
    return result;
}

static PyObject *evaluate(const char *expression) {
    PyObject *globals = Py_BuildValue("{sdsd}", "inf", (double)INFINITY, "nan", (double)NAN);
    PyObject *result = globals ? run(expression, Py_eval_input, globals) : 0;
    Py_XDECREF(globals);
    return result;
}

/* Calls a function of support.py, which is compiled when it is first needed. Takes over `arguments`. */
static PyObject *support(const char *name, PyObject *arguments) {
    static PyObject *functions;
    if (!arguments) return 0;
    if (!functions) {
        PyObject *globals = Py_BuildValue("{ss}", "__name__", "kernelbuild");
        PyObject *done = globals ? run(support_source, Py_file_input, globals) : 0;
        if (done && !functions) functions = Py_NewRef(globals);
        Py_XDECREF(done);
        Py_XDECREF(globals);
    }
    PyObject *result = functions ? PyObject_CallObject(PyDict_GetItemString(functions, name), arguments) : 0;
    Py_DECREF(arguments);
    return result;
}

static _Bool is_complex(char type) { return type == 'C' || (type >= 'a' && types[type - 'a'].kind == 'c'); }

static PyObject *scalar_object(frame *f, char type, const kb_slot *value) {
    switch (type) {
    case 'B': return PyBool_FromLong(value->b8);
    case 'I': return PyLong_FromLongLong(value->i64);
    case 'U': return PyLong_FromUnsignedLongLong(value->u64);
    case 'F': return PyFloat_FromDouble(value->f64);
    case 'C': return PyComplex_FromDoubles(value[0].f64, value[1].f64);
    case 'S':
        if (value->i64 < 0) return Py_NewRef(f->texts[-1 - value->i64]);
        return Py_XNewRef(PyTuple_GetItem(PyTuple_GetItem(objects, f->overload->strings), value->i64));
    }
    if (types[type - 'a'].number == NPY_COMPLEX64)
        return PyArray_Scalar((float[]){value[0].f32, value[1].f32}, descriptors[type - 'a'], 0);
    return PyArray_Scalar((void *)value, descriptors[type - 'a'], 0);
}

/* Hands a failure text and the context's values to a function of support.py. */
static int deliver(frame *f, const char *function, const char *text) {
    const char *colon = strchr(text, ':');
    const kb_slot *value = f->call.context.values;
    PyObject *values = PyTuple_New(colon - text);
    for (Py_ssize_t k = 0; values && k < colon - text; value += 1 + is_complex(text[k++])) {
        PyObject *item = scalar_object(f, text[k], value);
        if (item) PyTuple_SetItem(values, k, item);
        else Py_CLEAR(values);
    }
    PyObject *result = values ? support(function, Py_BuildValue("(sN)", colon + 1, values)) : 0;
    Py_XDECREF(result);
    return !result;
}

int kb_print(kb_call *call, const char *message) { return deliver(with_gil(call), "write", message); }

KB_COLD static _Bool make_room(frame *f) {
    int64_t capacity = f->result_capacity < 512 ? 512 : 2 * f->result_capacity;
    PyObject **own = f->results == f->local_results ? 0 : f->results;
    PyObject **larger = PyMem_Realloc(own, (size_t)capacity * sizeof *larger);
    if (!larger) return 0;
    if (!own) memcpy(larger, f->results, (size_t)f->result_count * sizeof *larger);
    f->results = larger;
    f->result_capacity = capacity;
    return 1;
}

/* Takes over `object`, which is null if making it failed. */
static inline int push(frame *f, PyObject *object) {
    if (!object) return 1;
    if (f->result_count == f->result_capacity && !make_room(f)) {
        Py_DECREF(object);
        return !PyErr_NoMemory();
    }
    f->results[f->result_count++] = object;
    return 0;
}

int kb_push_scalar(kb_call *call, char type, const kb_slot *value) {
    frame *f = with_gil(call);
    /* The items of long lists come this way. */
    if (type == 'F') return push(f, PyFloat_FromDouble(value->f64));
    if (type == 'I') return push(f, PyLong_FromLongLong(value->i64));
    return push(f, scalar_object(f, type, value));
}

int kb_push_constant(kb_call *call, void **cache, const char *literal) {
    frame *f = with_gil(call);
    if (*cache) return push(f, Py_NewRef((PyObject *)*cache));
    PyObject *object = evaluate(literal);
    if (!object) return 1;
    /* What cannot be hashed can be changed, so each call needs its own. */
    if (PyObject_Hash(object) == -1) PyErr_Clear();
    else *cache = Py_NewRef(object);
    return push(f, object);
}

int kb_push_argument(kb_call *call, int64_t index) {
    frame *f = with_gil(call);
    return push(f, Py_NewRef((PyObject *)f->arrays[index].object));
}

int kb_push_again(kb_call *call, int64_t index) {
    frame *f = with_gil(call);
    return push(f, Py_NewRef(f->results[index]));
}

static PyObject *record_object(frame *f, PyObject *tag, PyObject *items);

/* Takes over `arguments`. */
static PyObject *call_named(PyObject *name, PyObject *arguments) {
    PyObject *function = support("resolve", PyTuple_Pack(1, name));
    PyObject *result = function ? PyObject_CallObject(function, arguments) : 0;
    Py_XDECREF(function);
    Py_DECREF(arguments);
    return result;
}

int kb_push_collection(kb_call *call, char kind, int64_t count, void **cache, const char *tag) {
    frame *f = with_gil(call);
    if (tag && !*cache && !(*cache = PyUnicode_InternFromString(tag))) return 1;
    int64_t taken = kind == 'd' ? 2 * count : count;
    PyObject **items = f->results + f->result_count - taken;
    PyObject *object = kind == 'd' ? PyDict_New() : kind == 'l' ? PyList_New(count) : PyTuple_New(count);
    for (int64_t k = 0; object && k < count; k++) {
        if (kind == 'l') PyList_SetItem(object, k, items[k]);
        else if (kind != 'd') PyTuple_SetItem(object, k, items[k]);
        else if (PyDict_SetItem(object, items[2 * k], items[2 * k + 1])) Py_CLEAR(object);
    }
    /* A list or a tuple has taken over the references. */
    for (int64_t k = 0; (kind == 'd' || !object) && k < taken; k++) Py_DECREF(items[k]);
    f->result_count -= taken;
    if (object && kind == 'c') return push(f, call_named(*cache, object));
    return push(f, object && tag ? record_object(f, *cache, object) : object);
}
