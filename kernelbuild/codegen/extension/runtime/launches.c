/* Launches within a device's limits, and the end of a call. */

static int settle_all(kb_session *session) {
    int failed = 0;
    for (int device = 0; device < session->device_count; device++) failed |= settle(session, device);
    return failed;
}

/* Where there are fewer devices than the program was built for, each stands for several. */
int kb_use_device(kb_call *call, int64_t index) {
    kb_session *session = call->session;
    session->epoch++;
    session->split = index >= 0;
    session->current = session->split ? (int)(index % session->device_count) : 0;
    return !session->split && settle_all(session);
}

/* A queue that already holds work that the launch must follow, or else the next in turn. */
static int choose_queue(kb_session *session, const kb_device_kernel *kernel, const kb_slot *slot) {
    unsigned queues = 0;
    for (const char *kind = kernel->parameters; *kind; slot += 1 + (*kind++ > '9')) {
        kb_owner *owner = *kind > '9' ? slot[1].pointer : 0;
        kb_block *block = owner ? owner->mirror->blocks[session->current] : 0;
        if (block) queues |= conflicts(session, session->current, block, *kind == 'w');
    }
    return queues ? __builtin_ctz(queues) : session->turn++ % session->queue_count;
}

static int pass_array(kb_session *session, int queue, const kb_slot *slot, kb_argument *argument) {
    kb_owner *owner = slot[1].pointer;
    argument->value.u64 = 0;
    if (!owner) return 0;
    kb_mirror *mirror = owner->mirror;
    int device = session->current;
    _Bool writes = argument->kind == 'w', declared = session->split && mirror->declared == session->epoch;
    if (acquire(mirror, device, queue, 0, declared ? 0 : mirror->bytes, writes)) return 1;
    argument->value.u64 = mirror->blocks[device]->handle;
    argument->offset = (char *)slot->pointer - mirror->base + mirror->shifts[device];
    argument->end = mirror->shifts[device] + mirror->bytes;
    return 0;
}

static int pass_status(kb_session *session, int queue, kb_argument *argument) {
    static const uint32_t zeros[STATUS_WORDS];
    int device = session->current;
    kb_block *block = session->on[device].status;
    if (!block) {
        if (!(block = session->on[device].status = take_block(session, device, sizeof zeros))) return 1;
        if (use_block(session, device, block, queue, 1)) return 1;
        int code = kb_driver.copy(&session->devices[device], queue, block->handle, 0, (void *)zeros, sizeof zeros, 1);
        if (refused(session, code, "copy to the device", 0)) return 1;
    }
    *argument = (kb_argument){'s', {.u64 = block->handle}};
    return 0;
}

/* Halves the longest axis of a group until the device allows it. */
static int fit_threads(kb_session *session, const kb_device_kernel *kernel, int64_t *threads) {
    const kb_device *device = &session->devices[session->current];
    int64_t wanted = threads[0] * threads[1] * threads[2];
    for (int axis = 0; axis < 3; axis++)
        if (threads[axis] > device->threads[axis]) threads[axis] = device->threads[axis];
    while (threads[0] * threads[1] * threads[2] > device->kernels[kernel->index].threads) {
        int longest = threads[1] > threads[0];
        longest = threads[2] > threads[longest] ? 2 : longest;
        threads[longest] = (threads[longest] + 1) / 2;
    }
    _Bool shrunk = threads[0] * threads[1] * threads[2] != wanted;
    return refused(session, shrunk && (kernel->exact || !kb_driver.shrinks), "fit", wanted);
}

int kb_launch_grid(kb_call *call, const kb_device_kernel *kernel, const kb_slot *slot, const int64_t *sizes) {
    for (int k = 0; k < 6; k++)
        if (sizes[k] <= 0) return 0;
    kb_spend(call, KB_GIL_WORK);
    kb_session *session = call->session;
    int index = session->current, count = 0, own = (int)strlen(kernel->parameters);
    const kb_device *device = &session->devices[index];
    int64_t groups[3] = {sizes[0], sizes[1], sizes[2]}, threads[3] = {sizes[3], sizes[4], sizes[5]};
    if (call->serial && kernel->divisible) groups[0] = threads[0] = 1;
    if (settle(session, index) || fit_threads(session, kernel, threads)) return 1;

    int queue = choose_queue(session, kernel, slot);
    kb_argument arguments[own + 4];
    const kb_slot *given = slot;
    for (; count < own; slot += 1 + (kernel->parameters[count++] > '9')) {
        arguments[count] = (kb_argument){kernel->parameters[count], *slot};
        if (arguments[count].kind > '9' && pass_array(session, queue, slot, &arguments[count])) return 1;
    }
    /* Uses are noted only now, as a copy takes all earlier uses of its block to be over. */
    for (int k = 0; k < own; given += 1 + (arguments[k++].kind > '9')) {
        kb_owner *owner = arguments[k].kind > '9' ? given[1].pointer : 0;
        if (owner && use_block(session, index, owner->mirror->blocks[index], queue, arguments[k].kind == 'w')) return 1;
    }
    for (int axis = 0; axis < 3; axis++) {
        if (!kernel->strided) arguments[count++] = (kb_argument){'8'};
        else if (groups[axis] > device->groups[axis]) groups[axis] = device->groups[axis];
    }
    if (kernel->failures && pass_status(session, queue, &arguments[count++])) return 1;

    /* A grid that is too large goes in pieces, each of which is told its first group. */
    int64_t first[3] = {0}, piece[3];
    session->on[index].busy |= 1u << queue;
    for (int axis = 0; axis < 3;) {
        for (int k = 0; k < 3; k++) {
            piece[k] = groups[k] - first[k] < device->groups[k] ? groups[k] - first[k] : device->groups[k];
            if (!kernel->strided) arguments[own + k].value.i64 = first[k];
        }
        int code = kb_driver.launch(device, queue, device->kernels[kernel->index].handle, arguments, count, piece, threads);
        if (refused(session, code, "launch a kernel", 0)) return 1;
        for (axis = 0; axis < 3 && (first[axis] += piece[axis]) == groups[axis];) first[axis++] = 0;
    }
    if (kernel->failures) session->on[index].unchecked = kernel, session->on[index].unchecked_queue = queue;
    /* Later kernels may rely on this one's checks. While a loop is split, the other devices get their work first. */
    return !session->split && settle(session, index);
}

/* Leaves a result complete on the first device, with no work pending there. */
int kb_bring_home(kb_mirror *mirror) {
    kb_session *session = mirror->session;
    return settle_all(session) || acquire(mirror, 0, 0, 0, mirror->bytes, 0) || wait_for(session, 0, ~0u);
}

/* Brings results and written arguments home, waits for the devices, and gives back their memory. */
int kb_finish_session(kb_session *session) {
    int failed = settle_all(session);
    for (kb_mirror *mirror = session->mirrors; mirror; mirror = mirror->next) {
        int home = mirror->home < 0 && mirror->owner && mirror->owner->object ? KB_HOST : mirror->home;
        if (home >= 0) failed |= acquire(mirror, home, 0, 0, mirror->bytes, 0);
    }
    for (int device = 0; device < session->device_count; device++)
        while (wait_for(session, device, ~0u)) failed = 1;
    while (session->mirrors) {
        /* A result that stays on the device has held its owner until now. */
        kb_owner *held = session->mirrors->keeper ? session->mirrors->owner : 0;
        kb_drop_mirror(session->mirrors);
        kb_release(held);
    }
    for (int index = 0; index < session->device_count; index++) {
        const kb_device *device = &session->devices[index];
        if (session->on[index].status) spare_block(session, index, session->on[index].status);
        for (kb_block *block = session->on[index].spare, *next; block; block = next)
            next = block->next, kb_return_block(device, block);
        if (session->doing) trim_pool(device, 0);
    }
    return failed;
}
