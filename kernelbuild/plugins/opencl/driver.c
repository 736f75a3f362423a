/* The device table for OpenCL 1.2. driver.py finds the functions, so no header or library is needed to build this. */

typedef struct {
    void *(*create_buffer)(void *, uint64_t, size_t, void *, int *);
    int (*release)(void *);
    int (*read)(void *, void *, unsigned, size_t, size_t, void *, unsigned, void *const *, void **);
    int (*write)(void *, void *, unsigned, size_t, size_t, void *, unsigned, void *const *, void **);
    int (*set_argument)(void *, unsigned, size_t, const void *);
    int (*enqueue)(void *, void *, unsigned, const size_t *, const size_t *, const size_t *, unsigned, void *const *,
                   void **);
    int (*finish)(void *);
    int (*flush)(void *);
    int (*marker)(void *, unsigned, void *const *, void **);
    int (*barrier)(void *, unsigned, void *const *, void **);
    int (*release_event)(void *);
    void *(*create_image)(void *, uint64_t, const void *, const void *, void *, int *);
    int (*memory_info)(void *, unsigned, size_t, void *, size_t *);
} opencl;

enum { CL_MEM_READ_WRITE = 1, CL_MEM_READ_ONLY = 4, CL_MEM_SIZE = 0x1102 };
enum { CL_RGBA = 0x10B5, CL_UNSIGNED_INT32 = 0x10DC, CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10F6, PIXEL = 16 };

#define CL ((const opencl *)device->api)

static int cl_allocate(const kb_device *device, int64_t bytes, uint64_t *handle) {
    int code;
    *handle = (uintptr_t)CL->create_buffer(device->context, CL_MEM_READ_WRITE, (size_t)bytes, 0, &code);
    return code;
}

static int cl_release(const kb_device *device, uint64_t handle) { return CL->release((void *)(uintptr_t)handle); }

static int cl_copy(const kb_device *device, int queue, uint64_t handle, int64_t offset, void *host, int64_t bytes,
                   _Bool upload) {
    int code = (upload ? CL->write : CL->read)(device->queues[queue], (void *)(uintptr_t)handle, 1, (size_t)offset,
                                               (size_t)bytes, host, 0, 0, 0);
    /* A blocking write need only have taken the host's bytes when it returns. */
    return code || !upload ? code : CL->finish(device->queues[queue]);
}

/* An image over the array's own buffer, and where the array starts in it. If it does not fit, any image, and -1. */
static void *image_of(const kb_device *device, const kb_argument *array, int64_t *first, void **filler, int *code) {
    struct {
        unsigned type;
        size_t width, unused[5];
        unsigned levels, samples;
        void *buffer;
    } shape = {CL_MEM_OBJECT_IMAGE1D_BUFFER, (size_t)(array->end + PIXEL - 1) / PIXEL, .buffer = array->value.pointer};
    size_t bytes = 0;
    if (shape.buffer) CL->memory_info(shape.buffer, CL_MEM_SIZE, sizeof bytes, &bytes, 0);
    _Bool fits = shape.width && shape.width <= (size_t)device->pixels && shape.width * PIXEL <= bytes;
    *first = fits ? array->offset / 4 : -1;
    if (!fits) {
        shape.width = 1;
        if (!(shape.buffer = *filler = CL->create_buffer(device->context, CL_MEM_READ_WRITE, PIXEL, 0, code))) return 0;
    }
    /* Reading an image of floats may flush subnormals, so the kernels read the bits. */
    const unsigned format[] = {CL_RGBA, CL_UNSIGNED_INT32};
    return CL->create_image(device->context, CL_MEM_READ_ONLY, format, &shape, 0, code);
}

static int cl_launch(const kb_device *device, int queue, void *kernel, const kb_argument *arguments, int count,
                     const int64_t *groups, const int64_t *threads) {
    /* A kernel holds its arguments until it is enqueued, and threads share kernels. */
    static kb_mutex lock = KB_UNLOCKED;
    void *temporaries[2 * count + 1];
    int code = 0, made = 0;
    unsigned at = 0;
    kb_lock(&lock);
    for (const kb_argument *one = arguments; one < arguments + count && !code; one++) {
        code = CL->set_argument(kernel, at++, one->kind > '9' ? sizeof(void *) : (size_t)(one->kind - '0'), &one->value);
        if (!code && one->kind > '9' && one->kind != 's') code = CL->set_argument(kernel, at++, 8, &one->offset);
        if (code || one->kind != 'i') continue;
        int64_t first;
        void *filler = 0, *image = image_of(device, one, &first, &filler, &code);
        if (image) temporaries[made++] = image;
        if (filler) temporaries[made++] = filler;
        if (!code) code = CL->set_argument(kernel, at++, sizeof image, &image);
        if (!code) code = CL->set_argument(kernel, at++, 8, &first);
    }
    size_t global[3], local[3];
    for (int k = 0; k < 3; k++) local[k] = (size_t)threads[k], global[k] = (size_t)(groups[k] * threads[k]);
    if (!code) code = CL->enqueue(device->queues[queue], kernel, 3, 0, global, local, 0, 0, 0);
    kb_unlock(&lock);
    for (int k = 0; k < made; k++) CL->release(temporaries[k]);
    return code ? code : CL->flush(device->queues[queue]);
}

static int cl_wait(const kb_device *device, int queue) { return CL->finish(device->queues[queue]); }

static int cl_order(const kb_device *device, int later, int earlier) {
    void *event;
    int code = CL->marker(device->queues[earlier], 0, 0, &event);
    if (code) return code;
    code = CL->flush(device->queues[earlier]);
    if (!code) code = CL->barrier(device->queues[later], 1, &event, 0);
    CL->release_event(event);
    return code;
}

const kb_driver_table kb_driver = {
    .allocate = cl_allocate, .release = cl_release, .copy = cl_copy, .launch = cl_launch,
    .wait = cl_wait,         .order = cl_order,     .shrinks = 1,
};
