/* The required entries of the device table. Each waits for its work to end. */

enum { CREATE, RELEASE, READ, WRITE, SET_ARGUMENT, ENQUEUE, FINISH };

#define API(type, index) ((type)((void **)device->api)[index])

static int mini_wait(const kb_device *device, int queue) { return API(int (*)(void *), FINISH)(device->queues[queue]); }

static int mini_order(const kb_device *device, int later, int earlier) { return mini_wait(device, earlier); }

static int mini_allocate(const kb_device *device, int64_t bytes, uint64_t *handle) {
    typedef uint64_t (*create)(void *, uint64_t, size_t, void *, int *);
    int code;
    *handle = API(create, CREATE)(device->context, 1, bytes, 0, &code);
    return code;
}

static int mini_release(const kb_device *device, uint64_t handle) { return API(int (*)(uint64_t), RELEASE)(handle); }

static int mini_copy(const kb_device *device, int queue, uint64_t handle, int64_t offset, void *host, int64_t bytes,
                     _Bool upload) {
    typedef int (*copy)(void *, uint64_t, unsigned, size_t, size_t, void *, unsigned, void *, void *);
    int code = API(copy, upload ? WRITE : READ)(device->queues[queue], handle, 1, offset, bytes, host, 0, 0, 0);
    return code ? code : mini_wait(device, queue);
}

static int mini_launch(const kb_device *device, int queue, void *kernel, const kb_argument *arguments, int count,
                       const int64_t *groups, const int64_t *threads) {
    typedef int (*set)(void *, unsigned, size_t, const void *);
    typedef int (*enqueue)(void *, void *, unsigned, void *, const int64_t *, const int64_t *, unsigned, void *, void *);
    static kb_mutex lock = KB_UNLOCKED;
    int64_t all[3] = {groups[0] * threads[0], groups[1] * threads[1], groups[2] * threads[2]};
    int code = 0, at = 0;
    kb_lock(&lock);
    for (int k = 0; k < count && !code; k++) {
        char kind = arguments[k].kind;
        code = API(set, SET_ARGUMENT)(kernel, at++, kind <= '8' ? kind - '0' : 8, &arguments[k].value);
        if (!code && (kind == 'r' || kind == 'w')) code = API(set, SET_ARGUMENT)(kernel, at++, 8, &arguments[k].offset);
    }
    if (!code) code = API(enqueue, ENQUEUE)(device->queues[queue], kernel, 3, 0, all, threads, 0, 0, 0);
    kb_unlock(&lock);
    return code ? code : mini_wait(device, queue);
}

const kb_driver_table kb_driver = {.allocate = mini_allocate, .release = mini_release, .copy = mini_copy,
                                   .launch = mini_launch, .wait = mini_wait, .order = mini_order};
