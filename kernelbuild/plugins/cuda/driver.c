/* The device table for CUDA's driver API. driver.py finds the functions, so no header or library is needed to build this. */

typedef struct {
    int (*push)(void *);
    int (*pop)(void **);
    int (*allocate)(uint64_t *, size_t);
    int (*release)(uint64_t);
    int (*upload)(uint64_t, const void *, size_t, void *);
    int (*download)(void *, uint64_t, size_t, void *);
    int (*copy_peer)(uint64_t, void *, uint64_t, void *, size_t, void *);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
    int (*wait)(void *);
    int (*create_event)(void **, unsigned);
    int (*record_event)(void *, void *);
    int (*await_event)(void *, void *, unsigned);
    int (*destroy_event)(void *);
    int (*drain)(void);
    int (*identify)(void *, unsigned long long *);
    int (*describe_pointer)(void *, int, uint64_t);
    int (*exchange_capture_mode)(int *);
} cuda;

enum { CU_EVENT_DISABLE_TIMING = 2, CU_POINTER_ATTRIBUTE_CONTEXT = 1, CU_STREAM_CAPTURE_MODE_RELAXED = 2 };

#define CU ((const cuda *)device->api)

/* The calling thread gets back whatever context it had. */
#define IN_CONTEXT(...)                       \
    int code = CU->push(device->context);     \
    if (code) return code;                    \
    __VA_ARGS__;                              \
    CU->pop(&(void *){0});                    \
    return code

static int cu_allocate(const kb_device *device, int64_t bytes, uint64_t *handle) {
    IN_CONTEXT(code = CU->allocate(handle, (size_t)bytes));
}

static int cu_release(const kb_device *device, uint64_t handle) { IN_CONTEXT(code = CU->release(handle)); }

/* The memory has gone with its context if that was destroyed or reset, and its address may be another's by now. */
static int cu_release_idle(const kb_device *device, uint64_t handle) {
    void *context = 0;
    unsigned long long identity;
    if (CU->describe_pointer(&context, CU_POINTER_ATTRIBUTE_CONTEXT, handle) || context != device->context) return 0;
    if (CU->identify(context, &identity) || identity != device->pool->identity) return 0;
    /* In the default mode, freeing is an error while another thread captures a graph. */
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CU->exchange_capture_mode(&mode);
    int code = cu_release(device, handle);
    CU->exchange_capture_mode(&mode);
    return code;
}

static int cu_copy(const kb_device *device, int queue, uint64_t handle, int64_t offset, void *host, int64_t bytes,
                   _Bool upload) {
    void *stream = device->queues[queue];
    IN_CONTEXT({
        code = upload ? CU->upload(handle + offset, host, (size_t)bytes, stream)
                      : CU->download(host, handle + offset, (size_t)bytes, stream);
        if (!code) code = CU->wait(stream);
    });
}

static int cu_copy_across(const kb_device *device, int queue, uint64_t handle, int64_t offset, const kb_device *source,
                          uint64_t source_handle, int64_t source_offset, int64_t bytes) {
    void *stream = device->queues[queue];
    IN_CONTEXT({
        code = CU->copy_peer(handle + offset, device->context, source_handle + source_offset, source->context,
                             (size_t)bytes, stream);
        if (!code) code = CU->wait(stream);
    });
}

static int cu_launch(const kb_device *device, int queue, void *kernel, const kb_argument *arguments, int count,
                     const int64_t *groups, const int64_t *threads) {
    kb_slot values[count + 1];
    void *places[count + 1];
    for (int k = 0; k < count; k++) {
        values[k] = arguments[k].value;
        if (arguments[k].kind > '9') values[k].u64 += (uint64_t)arguments[k].offset;
        places[k] = &values[k];
    }
    IN_CONTEXT(code = CU->launch(kernel, groups[0], groups[1], groups[2], threads[0], threads[1], threads[2], 0,
                                 device->queues[queue], places, 0));
}

static int cu_wait(const kb_device *device, int queue) { IN_CONTEXT(code = CU->wait(device->queues[queue])); }

static int cu_order(const kb_device *device, int later, int earlier) {
    void *event;
    IN_CONTEXT(if (!(code = CU->create_event(&event, CU_EVENT_DISABLE_TIMING))) {
        code = CU->record_event(event, device->queues[earlier]);
        if (!code) code = CU->await_event(device->queues[later], event, 0);
        CU->destroy_event(event);
    });
}

static int cu_drain(const kb_device *device) { IN_CONTEXT(code = CU->drain()); }

const kb_driver_table kb_driver = {
    .allocate = cu_allocate, .release = cu_release, .copy = cu_copy,   .copy_across = cu_copy_across,
    .launch = cu_launch,     .wait = cu_wait,       .order = cu_order, .drain = cu_drain,
    .release_idle = cu_release_idle,
};
