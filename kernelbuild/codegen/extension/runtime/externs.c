/* The table of external functions, and the foreign call. Only a module that has such calls holds this. */

/* Gives 1 on failure. What the entries point to is kept for as long as the process lives, as the module's code is. */
KB_COLD static int fill_externs(void) {
    PyObject *globals = Py_BuildValue("{ss}", "__name__", "kernelbuild");
    PyObject *done = globals ? run(externs_source, Py_file_input, globals) : 0;
    for (const kb_extern *one = kb_externs; done && one->entry; one++) {
        Py_DECREF(done);
        if ((done = run(one->expression, Py_eval_input, globals)))
            *one->entry = PyLong_AsVoidPtr(PyTuple_GetItem(Py_NewRef(done), 0));
    }
    Py_DecRef(globals), Py_DecRef(done);
    return !done;
}

static void end_loan(PyObject *capsule) { kb_release(PyCapsule_GetPointer(capsule, "kernelbuild")); }

int kb_lend_array(kb_call *call, char type, void *memory, kb_owner *owner, _Bool writable, int rank,
                  const int64_t *layout) {
    if (!owner || !owner->block) return kb_push_array(call, type, memory, owner, writable, rank, layout);
    frame *f = with_gil(call);
    PyObject *view = new_array(type - 'a', memory, writable, rank, (const npy_intp *)layout, (const npy_intp *)layout + rank);
    PyObject *loan = view ? PyCapsule_New(owner, "kernelbuild", end_loan) : 0;
    if (loan) owner->references++;
    if (!loan || PyArray_SetBaseObject((PyArrayObject *)view, loan)) Py_CLEAR(view);
    return push(f, view);
}

/* A view that the function or its traceback has kept must outlive the call: another thread that dropped it meanwhile
 * would change a count that is not atomic. If it cannot be noted, it is never dropped. */
static void take_back(frame *f, PyObject *object) {
    if (Py_REFCNT(object) > 1 && PyArray_CheckExact(object)) {
        PyObject *base = PyArray_BASE((PyArrayObject *)object);
        if (base && PyCapsule_IsValid(base, "kernelbuild")) {
            PyObject *type, *value, *traceback;
            PyErr_Fetch(&type, &value, &traceback);
            _Bool noted = (f->kept || (f->kept = PyList_New(0))) && !PyList_Append(f->kept, object);
            PyErr_Restore(type, value, traceback);
            if (!noted) return;
        }
    }
    Py_DECREF(object);
}

/* Copies one result into its slot or, if it has a holder, into memory of our own. */
static int receive(kb_call *call, PyObject *object, kb_slot *slot, kb_owner **holder) {
    if (PyLong_CheckExact(object)) return slot->i64 = PyLong_AsLongLong(object), 0;
    Py_buffer bytes;
    if (PyObject_GetBuffer(object, &bytes, PyBUF_SIMPLE)) return 1;
    void *place = holder ? (slot->pointer = kb_renew(holder, bytes.len)) : slot;
    if (place) memcpy(place, bytes.buf, (size_t)bytes.len);
    else kb_fail_allocation(&call->context, bytes.len);
    PyBuffer_Release(&bytes);
    return !place;
}

int kb_call_foreign(kb_call *call, void *function, int count, kb_slot *results, kb_owner **const *holders) {
    frame *f = with_gil(call);
    PyObject **objects = f->results + (f->result_count -= count), *arguments = PyTuple_New(count);
    for (int k = 0; arguments && k < count; k++) PyTuple_SetItem(arguments, k, Py_NewRef(objects[k]));
    PyObject *made = arguments ? PyObject_CallObject(function, arguments) : 0;
    Py_DecRef(arguments);
    for (int k = 0; k < count; k++) take_back(f, objects[k]);
    /* The failure, if any, is Python's own. */
    call->context.failure = 0;
    int failed = !made;
    for (Py_ssize_t k = 0; !failed && k < PyTuple_Size(made); k++)
        failed = receive(call, PyTuple_GetItem(made, k), &results[k], holders[k]);
    Py_DecRef(made);
    return failed;
}
