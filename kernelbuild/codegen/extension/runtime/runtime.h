/* What a host program may ask of the runtime and of the binding. Follows abi.h, and needs no Python header. */

/* Only a GPU's runtime, in device.h, makes these. */
typedef struct kb_mirror kb_mirror;
typedef struct kb_session kb_session;
void kb_drop_mirror(kb_mirror *mirror);

typedef struct kb_shelf kb_shelf;

/* The counted owner of a block of memory. For memory of our own, it lies in the 64 bytes before the data. */
struct kb_owner {
    int64_t references; /* not atomic: one thread at a time can see an owner */
    int64_t bytes, capacity;
    void *block;  /* what malloc gave; null for an argument's memory */
    void *object; /* the array that holds the memory or a copy of it, if there is one yet; borrowed */
    kb_mirror *mirror;
    kb_shelf *shelf; /* its slots, once it has kept anything */
    int age;         /* in the cache, in ticks */
};

#define KB_HEADER 64
#define KB_OWNER(memory) ((kb_owner *)((char *)(memory) - KB_HEADER))
#define KB_MEMORY(owner) ((void *)((char *)(owner) + KB_HEADER))

typedef struct {
    void *memory;
    kb_owner *owner; /* null for a constant table */
} kb_kept;

/* What a container holds. A call links all its shelves, so that even those in a cycle are emptied when it ends. */
struct kb_shelf {
    kb_shelf *next, **back;
    kb_owner *owner;
    int64_t count;
    kb_kept slots[];
};

/* One call of a function. A failure that is already a Python exception leaves `context.failure` null. */
typedef struct {
    kb_context context;
    double work;           /* cycles spent so far with the GIL held */
    void *volatile thread; /* Python's thread state, while the GIL is released */
    _Bool serial;          /* whether a writable argument may overlap itself */
    _Bool watched, interrupted; /* whether it heeds alerts; whether a signal's handler has raised */
    kb_shelf *shelves;
    kb_session *session;
    void *const *tables; /* the memory of the global tables */
} kb_call;

/* A scalar input is one slot, and a complex one two. An array is its memory, its owner, whether it is writable, its
 * shape and its strides. */
typedef int kb_host(kb_call *call, const kb_slot *inputs);

/* Entering and leaving a parallel region costs some microseconds, and far more if the threads were asleep. */
#ifndef KB_THREAD_WORK
#define KB_THREAD_WORK 1e5
#endif
#define KB_GIL_WORK 1e4

/* The index of the instruction set that was chosen at import. */
extern int kb_isa;

/* What machine.c found at import, in the order of `ir.ops.FIGURES`; or 0 for what the system does not tell. */
enum { KB_LEVEL2_BYTES, KB_LAST_LEVEL_BYTES, KB_CORES, KB_FIGURES };
extern KB_HIDDEN int64_t kb_machine[KB_FIGURES];
void kb_read_caches(void);
KB_INLINE int64_t kb_figure(int figure, int64_t assumed) { return kb_machine[figure] ? kb_machine[figure] : assumed; }

int kb_parallel_for(kb_call *call, kb_kernel *kernel, const kb_slot *arguments, int64_t begin, int64_t end, double work,
                    _Bool uneven);
uintptr_t kb_stack_limit(void);
void kb_start_threads(void);
void *kb_renew(kb_owner **owner, int64_t bytes);
void *kb_renew_zeroed(kb_owner **owner, int64_t bytes);
int kb_keep(kb_call *call, kb_owner *container, int64_t slot, kb_kept kept); /* gives 1 on failure */
void kb_drop(kb_owner *container, int64_t first, int64_t end);
void kb_drop_all(kb_owner *container);

/* The rest are the binding's. These two need the GIL. */
void kb_release_gil(kb_call *call);
void kb_watch(kb_call *call); /* has alerts sent to the call, for its long loops to find */

/* Each of these takes the GIL back, and returns 1 on failure. */
int kb_print(kb_call *call, const char *message);
int kb_push_scalar(kb_call *call, char type, const kb_slot *value);
int kb_push_constant(kb_call *call, void **cache, const char *literal);
int kb_push_argument(kb_call *call, int64_t index);
int kb_push_again(kb_call *call, int64_t index);
/* `layout` is the shape, then the strides in bytes. */
int kb_push_array(kb_call *call, char type, void *memory, kb_owner *owner, _Bool writable, int rank,
                  const int64_t *layout);
/* The same for a foreign call, which gets a view even of our own memory. */
int kb_lend_array(kb_call *call, char type, void *memory, kb_owner *owner, _Bool writable, int rank,
                  const int64_t *layout);
/* Pops `count` objects for the function. A result that is a buffer has a holder, and the others null. */
int kb_call_foreign(kb_call *call, void *function, int count, kb_slot *results, kb_owner **const *holders);
/* `kind` is 't', 'l' or 'd', or 'c' to call what the tag names. A tuple with a tag is a named one. */
int kb_push_collection(kb_call *call, char kind, int64_t count, void **cache, const char *tag);

KB_INLINE void kb_release(kb_owner *owner) {
    if (owner && --owner->references == 0) kb_free(KB_MEMORY(owner));
}

KB_INLINE void kb_hold(kb_owner **holder, kb_owner *owner) {
    if (owner) owner->references++;
    kb_release(*holder);
    *holder = owner;
}

KB_INLINE void *kb_fetch(kb_owner **holder, kb_owner *container, int64_t slot) {
    kb_kept kept = container->shelf->slots[slot];
    kb_hold(holder, kept.owner);
    return kept.memory;
}

KB_INLINE void kb_spend(kb_call *call, double work) {
    call->work += work;
    if (KB_UNLIKELY(call->work >= KB_GIL_WORK) && !call->thread) kb_release_gil(call);
}

/* A host program has hundreds of launches and allocations. Inlined, these two would double the time to compile it. */
#define KB_OUTLINE static __attribute__((noinline, unused))

KB_OUTLINE int64_t kb_array_bytes(int64_t itemsize, int rank, const int64_t *shape) {
    return kb_bytes(itemsize, rank, shape);
}

KB_OUTLINE int kb_launch(kb_call *call, kb_kernel *kernel, const kb_slot *arguments, int64_t begin, int64_t end,
                         double work, _Bool shared, _Bool uneven) {
    kb_spend(call, work);
    if (shared && work >= KB_THREAD_WORK && !call->serial)
        return kb_parallel_for(call, kernel, arguments, begin, end, work, uneven);
    return kernel(arguments, begin, end, &call->context);
}
