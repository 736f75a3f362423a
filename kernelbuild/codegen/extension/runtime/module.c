/* A call from Python, from its arguments to its result; and the making of the module. */

int kb_isa;

/* Gives each parameter its argument, if the call has the right ones. */
static _Bool bind(const kb_entry *entry, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords,
                  PyObject **given) {
    if (count > entry->positional) return 0;
    for (int k = 0; k < entry->parameters; k++) given[k] = k < count ? arguments[k] : 0;
    for (Py_ssize_t index = 0; keywords && index < PyTuple_Size(keywords); index++) {
        PyObject *names = PyTuple_GetItem(PyTuple_GetItem(objects, entry->description), 1);
        int k = entry->positional_only;
        while (k < entry->parameters && !match_constant(PyTuple_GetItem(keywords, index), PyTuple_GetItem(names, k))) k++;
        if (k == entry->parameters || given[k]) return 0;
        given[k] = arguments[count + index];
    }
    for (int k = (int)count; k < entry->parameters; k++)
        if (!given[k] && entry->defaults[k] == KB_REQUIRED) return 0;
    return 1;
}

static PyObject *refuse(const kb_entry *entry, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    Py_ssize_t total = count + (keywords ? PyTuple_Size(keywords) : 0);
    PyObject *values = PyTuple_New(total);
    if (!values) return 0;
    for (Py_ssize_t k = 0; k < total; k++) PyTuple_SetItem(values, k, Py_NewRef(arguments[k]));
    PyObject *description = PyTuple_GetItem(objects, entry->description);
    return support("refuse", Py_BuildValue("(ONO)", description, values, keywords ? keywords : Py_None));
}

static PyObject *run_host(frame *f, const kb_slot *inputs) {
    if (f->overflowed) {
        PyErr_SetString(PyExc_OverflowError, "Python int too large to convert to a 64-bit integer");
        return 0;
    }
    if (bind_tables(f)) return 0;
    kb_call *call = &f->call;
    call->context.recursion_limit = Py_GetRecursionLimit();
    call->context.failure = 0;
    call->context.chunk = call->context.stack_limit = call->context.listens = 0;
    call->watched = call->interrupted = 0;
    call->work = 0;
    call->thread = call->shelves = 0;
    call->session = 0;
    f->result_count = 0;
    f->results = f->local_results, f->kept = 0;
    f->result_capacity = LOCAL_RESULTS;

    int failed = f->overload->host(call, inputs);
    while (call->shelves) kb_drop_all(call->shelves->owner);
    failed = close_session(f, failed);
    with_gil(call);
    listen_for(call, 0);
    if (failed && call->context.failure && !call->interrupted) deliver(f, "fail", call->context.failure);
    PyObject *result = failed ? 0 : f->result_count ? f->results[--f->result_count] : Py_NewRef(Py_None);
    while (f->result_count) Py_DECREF(f->results[--f->result_count]);
    if (f->results != f->local_results) PyMem_Free(f->results);
    Py_XDECREF(f->kept);
    return result;
}

/* Gives whether the overload took the call, and then sets `result`, to null if there is an exception. */
static inline _Bool attempt(const kb_entry *entry, const kb_overload *overload, const outlook *seen,
                            PyObject *const *given, _Bool convert, PyObject **result) {
    frame f;
    kb_slot inputs[overload->slots + 1];
    kb_owner arrays[overload->arrays + 1];
    PyObject *texts[overload->texts + 1];
    f.overload = overload, f.slot = inputs, f.arrays = arrays, f.texts = texts, f.convert = convert, f.seen = seen;
    int matched = match_overload(&f, entry, given);
    /* An input that no argument fills is the number of threads. */
    if (matched > 0 && f.slot < inputs + overload->slots) f.slot->i64 = kb_thread_count();
    *result = matched > 0 ? run_host(&f, inputs) : 0;
    return matched != 0;
}

static _Bool attempt_converted(const kb_entry *entry, const kb_overload *overload, const outlook *seen,
                               PyObject *const *given, PyObject **result) {
    *result = 0;
    PyObject *values = PyTuple_New(entry->parameters), *converted[entry->parameters + 1];
    if (!values) return 1;
    for (int k = 0; k < entry->parameters; k++) PyTuple_SetItem(values, k, Py_NewRef(given[k] ? given[k] : Py_None));
    values = support("convert_arrays", Py_BuildValue("(NO)", values, PyTuple_GetItem(objects, overload->conversions)));
    if (!values) return 1;
    for (int k = 0; k < entry->parameters; k++) converted[k] = given[k] ? PyTuple_GetItem(values, k) : 0;
    _Bool taken = attempt(entry, overload, seen, converted, 1, result);
    Py_DECREF(values);
    return taken;
}

static inline PyObject *dispatch(const kb_entry *entry, const outlook *seen, PyObject *const *arguments, intptr_t count,
                                 PyObject *keywords) {
    PyObject *given[entry->parameters + 1], *result;
    if (!bind(entry, arguments, count, keywords, given)) return refuse(entry, arguments, count, keywords);
    for (int convert = 0; convert < 2; convert++)
        for (int k = 0; k < entry->overload_count; k++)
            if (attempt(entry, &entry->overloads[convert ? k : entry->by_specificity[k]], seen, given, convert, &result))
                return result;
    for (int k = 0; k < entry->overload_count; k++)
        if (entry->overloads[k].conversions >= 0 && attempt_converted(entry, &entry->overloads[k], seen, given, &result))
            return result;
    return refuse(entry, arguments, count, keywords);
}

static inline PyObject *call_entry(const kb_entry *entry, const outlook *seen, PyObject *const *arguments, intptr_t count,
                                   PyObject *keywords) {
    PyObject *replaced = 0;
    Py_ssize_t total = count + (keywords ? PyTuple_Size(keywords) : 0);
    if (substitute_arguments(arguments, total, &replaced)) return 0;
    if (!replaced) return dispatch(entry, seen, arguments, count, keywords);
    PyObject *items[total];
    for (Py_ssize_t k = 0; k < total; k++) items[k] = PyTuple_GetItem(replaced, k);
    PyObject *result = dispatch(entry, seen, items, count, keywords);
    Py_DECREF(replaced);
    return result;
}

typedef PyObject *fast_function(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

void *kb_dispatch(void *module, const kb_entry *entry, void *const *raw, intptr_t count, void *keywords) {
    PyObject *const *arguments = (PyObject *const *)raw, *result;
    outlook *seen;
    if (look_at_globals(module, entry, &seen)) return 0;
    if (seen && seen->forward) {
        fast_function *other = (fast_function *)(void (*)(void))PyCFunction_GetFunction(seen->forward);
        result = other(PyCFunction_GetSelf(seen->forward), arguments, count, keywords);
    } else {
        result = call_entry(entry, seen, arguments, count, keywords);
    }
    drop_outlook(seen);
    return result;
}

KB_COLD static int prepare(const kb_module *module) {
    static kb_chore alerting = {.run = send_alerts};
    const char *cap = getenv("KERNELBUILD_ISA");
    int isa = module->choose_isa(cap && *cap ? cap : 0);
    if (isa < 0) {
        PyErr_Format(PyExc_ImportError, "KERNELBUILD_ISA is '%s', but must be one of: %s", cap, module->caps);
        return 1;
    }
    kb_isa = isa;
    PyObject *home = PyImport_ImportModule("builtins");
    if (!home || _import_array() < 0) return 1;
    builtins = PyModule_GetDict(home);
    for (int type = 0; type < TYPE_COUNT; type++)
        if (!(descriptors[type] = PyArray_DescrFromType(types[type].number))) return 1;
    PyObject *numpy = PyImport_ImportModule("numpy");
    memmap_type = numpy ? PyObject_GetAttrString(numpy, "memmap") : 0;
    Py_XDECREF(numpy);
    if (!memmap_type || prepare_handler()) return 1;
#ifdef KB_EXTERNS
    if (fill_externs()) return 1;
#endif
    if (!(objects = evaluate(module->objects)) || join_process()) return Py_XDECREF(objects), objects = 0, 1;
    kb_add_chore(&alerting);
    kb_read_caches();
    kb_start_threads();
    return 0;
}

static PyMethodDef *methods;

/* `__follow__(index, renew, answer)`: an entry starts from this answer, and asks `renew` for others. Gives the entry's
 * function, which for a ufunc is the inner loop. */
static PyObject *follow(PyObject *module, PyObject *arguments) {
    int index;
    PyObject *asked, *answer;
    if (!PyArg_ParseTuple(arguments, "iOO", &index, &asked, &answer)) return 0;
    if (index < 0 || index >= described->entry_count) return PyErr_Format(PyExc_IndexError, "there is no entry %d", index);
    follower given = {Py_NewRef(asked), new_outlook(Py_NewRef(answer))};
    if (!given.current) return Py_DECREF(asked), (PyObject *)0;
    set_follower((follower *)PyModule_GetState(module) + index, given);
    return PyCFunction_NewEx(&methods[index], module, 0);
}

static int execute(PyObject *module) {
    if ((!objects && prepare(described)) || add_device_functions(module)) return -1;
    return PyModule_AddStringConstant(module, "__isa__", described->isa_names[kb_isa]);
}

void *kb_create_module(const kb_module *module) {
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0, 0}, {0, 0}};
    static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_slots = slots, .m_traverse = visit_followers,
                                     .m_clear = clear_followers, .m_free = free_followers};
    if (!methods) {
        if (!(methods = calloc((size_t)module->entry_count + 3, sizeof *methods))) return PyErr_NoMemory();
        for (int k = 0; k < module->entry_count; k++) {
            const kb_entry *entry = &module->entries[k];
            methods[k] = (PyMethodDef){entry->name, (PyCFunction)(void (*)(void))entry->function,
                                       METH_FASTCALL | METH_KEYWORDS, entry->documentation};
        }
        methods[module->entry_count] = (PyMethodDef){"__follow__", follow, METH_VARARGS, 0};
        methods[module->entry_count + 1] = (PyMethodDef){"__record__", load_record, METH_VARARGS, 0};
    }
    described = module;
    if (module->finish) slots[1] = (PyModuleDef_Slot){Py_mod_exec, module->finish};
    definition.m_name = module->name;
    definition.m_size = module->entry_count * (Py_ssize_t)sizeof(follower);
    definition.m_methods = methods;
    return PyModuleDef_Init(&definition);
}
