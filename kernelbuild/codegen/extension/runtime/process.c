/* Finds what the process's modules share, and runs its background thread. That thread never takes the GIL or a signal,
 * and exists only while a chore needs it. */

kb_process *kb_shared;

void *kb_new_event(void) {
    PyThread_type_lock event = PyThread_allocate_lock();
    if (event) PyThread_acquire_lock(event, NOWAIT_LOCK);
    return event;
}

void kb_set_event(void *event) { PyThread_release_lock(event); }

_Bool kb_await_event(void *event, int microseconds) {
    return PyThread_acquire_lock_timed(event, microseconds, 0) == PY_LOCK_ACQUIRED;
}

void kb_free_event(void *event) { PyThread_free_lock(event); }

KB_COLD static _Bool do_chores(void) {
    _Bool needed = __atomic_exchange_n(&kb_shared->used, 0, __ATOMIC_SEQ_CST);
    for (kb_chore *chore = __atomic_load_n(&kb_shared->chores, __ATOMIC_ACQUIRE); chore; chore = chore->next)
        needed |= chore->run(chore);
    return needed;
}

/* It lingers, so that calls which come now and then do not each start a thread. */
KB_COLD static kb_thread_result keep_ticking(void *unused) {
    kb_process *process = kb_shared;
    for (int idle = 0; !kb_await_event(process->stop, KB_TICK_MICROSECONDS);) {
        process->tick++;
        idle = do_chores() ? 0 : idle + 1;
        if (idle < KB_IDLE_TICKS) continue;
        /* Either this sees that `kb_wake` has come, or that sees that this has gone. */
        __atomic_store_n(&process->running, 0, __ATOMIC_SEQ_CST);
        if (!__atomic_load_n(&process->used, __ATOMIC_SEQ_CST)) break;
        process->running = 1;
    }
    return 0;
}

/* With the lock. */
KB_COLD static void stop_thread(void) {
    kb_process *process = kb_shared;
    if (process->joinable) {
        kb_set_event(process->stop);
        kb_join(process->thread);
        kb_await_event(process->stop, 0);
    }
    process->joinable = process->running = process->used = 0;
}

KB_COLD void kb_wake(void) {
    kb_process *process = kb_shared;
    __atomic_store_n(&process->used, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&process->running, __ATOMIC_SEQ_CST)) return;
    kb_lock(&process->lock);
    if (!process->running) {
        stop_thread();
        process->used = process->running = process->joinable = kb_start_thread(&process->thread, keep_ticking, 0);
#ifdef __linux__
        if (process->joinable) pthread_setname_np(process->thread, "kernelbuild");
#endif
    }
    kb_unlock(&process->lock);
}

/* A GPU's driver must not be called once it has begun to shut down. */
KB_COLD static void at_exit(void) {
    kb_lock(&kb_shared->lock);
    stop_thread();
    kb_unlock(&kb_shared->lock);
}

/* Python warns of a fork in a process that has threads, and cached pages would only be copied when they are written. */
KB_COLD static void before_fork(void) {
    kb_lock(&kb_shared->lock);
    stop_thread();
    kb_empty_and_lock_cache();
}

KB_COLD static void after_fork(void) {
    kb_unlock_cache();
    _Bool needed = do_chores();
    kb_unlock(&kb_shared->lock);
    if (needed) kb_wake();
}

KB_COLD static int note_main_thread(void *unused) {
    kb_shared->main_thread = PyThread_get_thread_ident();
    return 0;
}

KB_COLD static void in_child(void) {
    kb_process *process = kb_shared;
    process->forks++;
    process->used = 0, process->budget.running = 0;
    memset(process->sound_openmp, 0, sizeof process->sound_openmp);
    note_main_thread(0);
    kb_unlock_cache();
    kb_unlock(&process->lock);
}

/* Gives 1 on failure. */
KB_COLD static int join_process(void) {
    static kb_process own;
    static kb_chore ageing = {.run = kb_age_cache};
    PyObject *capsule = PySys_GetObject(process_name);
    if (capsule) return !(kb_shared = PyCapsule_GetPointer(capsule, process_name));
    if (!(own.stop = kb_new_event())) return !PyErr_NoMemory();
    capsule = PyCapsule_New(&own, process_name, 0);
    int failed = !capsule || PySys_SetObject(process_name, capsule);
    Py_XDECREF(capsule);
    if (failed) return 1;
    own.lock = (kb_mutex)KB_UNLOCKED;
    kb_shared = &own;
    kb_add_chore(&ageing);
    kb_at_fork(before_fork, after_fork, in_child);
    Py_AtExit(at_exit);
    /* Python runs this in the main thread, whichever is importing. */
    Py_AddPendingCall(note_main_thread, 0);
    return 0;
}
