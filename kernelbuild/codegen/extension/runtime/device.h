/* What a host program may ask of a GPU, and the table by which a plugin drives one. Follows runtime.h. */

enum { KB_DEVICES = 8, KB_QUEUES = 8, KB_HOST = KB_DEVICES /* as a place where data can be */ };

/* Memory of a device. The masks name the queues on which work that uses it may be pending. */
typedef struct kb_block {
    struct kb_block *next;
    uint64_t handle;
    int64_t bytes;
    unsigned users, writer;
    _Bool lent; /* whether code outside a call has had it */
    uint32_t pooled; /* the tick at which it came to the pool */
} kb_block;

/* Blocks that calls have finished with, newest first. drivers.py makes it, with each field in 8 bytes. */
typedef struct {
    _Bool locked;
    kb_block *blocks;
    uint64_t identity; /* of the context, for the driver's use */
    _Bool swept;       /* whether a chore releases its idle blocks */
} kb_pool;

/* One device as a call sees it. drivers.py packs these fields, each in 8 bytes. */
typedef struct {
    void *api; /* the driver's functions, in the order of its `symbols` */
    void *context;
    kb_pool *pool;
    int64_t pool_bytes;
    int64_t groups[3], threads[3]; /* the limits of a launch */
    int64_t pixels;                /* the longest image */
    const struct {
        void *handle;
        int64_t threads; /* the most in a group */
    } *kernels;
    void *queues[KB_QUEUES];
} kb_device;

/* A scalar, whose kind is its size as a digit; an array, whose kind is 'r', 'w' or 'i' (read as an image), and which
 * starts `offset` bytes into memory that ends at `end`; or the status buffer, 's'. Memory's value is its handle. */
typedef struct {
    char kind;
    kb_slot value;
    int64_t offset, end;
} kb_argument;

/* Each function gives 0, or the driver's code for an error. Any thread may call them, without the GIL. */
typedef struct {
    int (*allocate)(const kb_device *device, int64_t bytes, uint64_t *handle);
    int (*release)(const kb_device *device, uint64_t handle);
    /* Likewise, but outside any call, when the context's owner may have destroyed it. If null, `release` serves. */
    int (*release_idle)(const kb_device *device, uint64_t handle);
    /* It comes after what the queue holds, and is complete when it returns. */
    int (*copy)(const kb_device *device, int queue, uint64_t handle, int64_t offset, void *host, int64_t bytes,
                _Bool upload);
    /* Likewise, from another device that has nothing pending on that memory. Null sends such copies through the host. */
    int (*copy_across)(const kb_device *device, int queue, uint64_t handle, int64_t offset, const kb_device *source,
                       uint64_t source_handle, int64_t source_offset, int64_t bytes);
    int (*launch)(const kb_device *device, int queue, void *kernel, const kb_argument *arguments, int count,
                  const int64_t *groups, const int64_t *threads);
    int (*wait)(const kb_device *device, int queue);
    /* What is put on the later queue from now on starts after what the earlier holds now. */
    int (*order)(const kb_device *device, int later, int earlier);
    /* Waits for all work on the device, so that a block that was lent can be used again. If null, none is. */
    int (*drain)(const kb_device *device);
    /* Whether the kernels were printed to work in groups smaller than they ask for. */
    _Bool shrinks;
} kb_driver_table;

extern const kb_driver_table kb_driver;

typedef struct {
    const char *code;
    const long long *size;
    const char *kernels; /* their names, with spaces between */
    int devices, queues;
    _Bool doubles;
} kb_device_program;

/* `kernelbuild.codegen.gpu.interface` describes these fields. */
typedef struct {
    const char *parameters;
    const char *const *failures;
    int index;
    _Bool strided, exact, divisible;
} kb_device_kernel;

/* The places that hold the newest values of the bytes from the previous segment's end to this one's. */
typedef struct {
    int64_t end;
    unsigned holders; /* 0 where nothing has been written */
} kb_segment;

/* A span of addresses, and its copies on the devices. */
struct kb_mirror {
    int direct;     /* 1 if the host can read all of it as it is, and 2 if it can also write */
    intptr_t delta; /* from an address to the host's copy, which is elsewhere for an array of the device's own */
    char *base;
    int64_t bytes;
    kb_session *session;
    kb_mirror *next, **back;
    kb_block *blocks[KB_DEVICES];
    int64_t shifts[KB_DEVICES]; /* where `base` is in each block */
    kb_segment *segments;
    int64_t count, touches;
    int64_t declared; /* the session's epoch, if the host program has said what launches will touch */
    int home;         /* the place that must hold it all when the call ends, or -1 */
    kb_owner *owner;  /* null for arguments, which may be several */
    /* Other threads may use other parts of an argument, so only the elements that the call changes go home. */
    char *seen; /* what home held when each byte last left or reached it; null if the call writes none */
    int grain;  /* the bytes of the smallest element */
    kb_block borrowed; /* an array of the device's own */
    void *shadow;      /* the host's copy of that */
    void *keeper;      /* the Python object that owns the first block, if one does; borrowed */
    kb_owner table;
};

struct kb_session {
    kb_call *call;
    const kb_device *devices;
    int device_count, queue_count, current, turn;
    _Bool split;
    int64_t epoch;
    kb_mirror *mirrors;
    struct {
        kb_block *spare, *status;
        unsigned busy;
        const kb_device_kernel *unchecked; /* a launch that may have failed */
        int unchecked_queue;
    } on[KB_DEVICES];
    /* The first thing that the driver refused. */
    const char *doing;
    int code;
    int64_t amount;
    void *python, *packed;
};

/* Those that give an int give 1 on failure. */
int kb_open_session(kb_call *call, const kb_device_program *program);
int kb_finish_session(kb_session *session);
int kb_use_device(kb_call *call, int64_t index);
int kb_launch_grid(kb_call *call, const kb_device_kernel *kernel, const kb_slot *slots, const int64_t *sizes);
int kb_declare(kb_owner *owner, void *first, void *end, _Bool writes);
kb_mirror *kb_new_mirror(kb_session *session, void *base, int64_t bytes, unsigned holders);
kb_owner *kb_mirror_table(kb_call *call, void *memory, int64_t bytes);
void *kb_renew_mirrored(kb_call *call, kb_owner **owner, int64_t bytes);
void *kb_touch(kb_mirror *mirror, void *address, int bytes, _Bool writes);
void *kb_take(kb_owner *owner, void *address, _Bool writes);
int kb_may_write(kb_owner *owner);
int kb_bring_home(kb_mirror *mirror);
int kb_place_block(kb_mirror *mirror, int device);
void kb_return_block(const kb_device *device, kb_block *block);

KB_INLINE void *kb_reach(kb_owner *owner, void *address, int bytes, _Bool writes) {
    kb_mirror *mirror = owner ? owner->mirror : 0;
    if (!mirror) return address;
    return mirror->direct > writes ? (char *)address + mirror->delta : kb_touch(mirror, address, bytes, writes);
}

#define KB_ELEMENT(type, owner, address, writes)                      \
    (*({                                                              \
        type *place = kb_reach(owner, address, sizeof(type), writes); \
        if (KB_UNLIKELY(!place)) goto leave;                          \
        place;                                                        \
    }))
