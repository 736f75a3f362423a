/* The kernel ABI: all that a kernel, in any language, shares with the runtime.
 *
 * A kernel runs iterations `begin <= i < end` and returns 0. To fail, it points `context->failure` at a failure text,
 * writes the message's values to `context->values`, frees its scratch memory and returns 1.
 *
 * A failure text is a static ASCII string: a letter for the type of each object in the message, a colon, and the Python
 * literal `(exception, template)`. `kernelbuild.codegen.c.messages` makes them.
 */
#include <stdint.h>

/* One value, in its own type, at the start of 8 bytes. A bool is a byte that holds 0 or 1; an f16 is its bits. */
typedef union {
    _Bool b8;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16, f16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
    void *pointer;
} kb_slot;

/* Each thread has its own. */
typedef struct {
    const char *failure;
    int64_t recursion_limit; /* how deep routines may nest */
    kb_slot values[32];      /* 16 objects, of which a complex one takes two */
    volatile int32_t listens;              /* the alert that is meant for this thread, or 0 */
    uint64_t chunk;                        /* which range of a shared launch is running, counted from 1; or 0 */
    const volatile uint64_t *first_failed; /* the earliest such range that has failed */
    uintptr_t stack_limit;                 /* a routine that may recurse fails if its frame lies below this address */
} kb_context;

/* One bit asks a call to let go of the GIL, and one asks the main thread to run Python's signal handlers. The others count
 * the shared launches that have failed and are still running. */
enum { KB_GIL = 1, KB_SIGNALS = 2, KB_FAILED_LAUNCH = 4 };
extern __attribute__((visibility("hidden"))) volatile int32_t kb_alerts;

/* Does what the thread's alert asks. Gives whether a signal's handler has raised. */
__attribute__((cold)) _Bool kb_attend(kb_context *context);

/* `arguments` has a slot for each of the kernel's parameters. */
typedef int kb_kernel(const kb_slot *arguments, int64_t begin, int64_t end, kb_context *context);

/* Memory aligned to 64 bytes, or null. Any thread may call these; `kb_free` ignores null. */
__attribute__((malloc, assume_aligned(64))) void *kb_allocate(int64_t bytes);
void kb_free(void *memory);

/* Replaces scratch memory, or null, by a block of at least `bytes`, and sets `*end` to one more than its size. If it
 * cannot, as when `bytes` is -1, it records the failure and gives null. */
__attribute__((malloc, assume_aligned(64))) void *kb_grow(void *memory, uint64_t *end, int64_t bytes, kb_context *context);

/* The counted owner of a block. Only one thread may hold it. */
typedef struct kb_owner kb_owner;

/* Makes `*holder` hold an owner, or null, and lets go of what it held. */
void kb_share(kb_owner **holder, kb_owner *owner);

/* Memory that a buffer cell may come to hold, whose owner is then `pair[0]`. A loop that rebinds an array alternates
 * between the two blocks of the pair, which start as null. Fails as `kb_grow` does. */
__attribute__((assume_aligned(64))) void *kb_alternate(kb_owner *pair[2], int64_t bytes, kb_context *context);

#define KB_HIDDEN __attribute__((visibility("hidden")))
#define KB_INLINE static inline __attribute__((always_inline, unused))
#define KB_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define KB_MOSTLY(condition) __builtin_expect_with_probability(condition, 1, 0.99)
#define KB_MAX_SIZE ((int64_t)1 << 56)

/* The same as `kb_attend`. Where registers are few, the call is hidden from the compiler, as registers.c explains. What
 * it changes in memory is volatile. */
#if defined(__x86_64__) && defined(__ELF__) && defined(__GCC_ASM_FLAG_OUTPUTS__) && !defined(__APX_F__)
KB_INLINE _Bool kb_heed(kb_context *context) {
    _Bool raised;
    __asm__ volatile("lea -128(%%rsp), %%rsp; push %1; call kb_attend_unseen; lea 136(%%rsp), %%rsp"
                     : "=@ccnz"(raised)
                     : "r"(context));
    return raised;
}
#else
#define kb_heed kb_attend
#endif

/* A loop that may last long asks this, and then fails with any text: nobody hears how. Python would never have begun a
 * range that comes after one which failed, so such a range may never end. */
KB_INLINE _Bool kb_must_stop(kb_context *context) {
    if (!KB_UNLIKELY(kb_alerts)) return 0;
    return (context->chunk && context->chunk > *context->first_failed) || (kb_alerts & context->listens && kb_heed(context));
}

KB_INLINE _Bool kb_has_stack(const kb_context *context) {
    uintptr_t here;
#ifdef __x86_64__
    /* The builtin would cost a frame pointer. */
    __asm__ volatile("mov %%rsp, %0" : "=r"(here));
#else
    here = (uintptr_t)__builtin_frame_address(0);
#endif
    return here > context->stack_limit;
}

__attribute__((cold, noinline, unused)) static void kb_fail(kb_context *context, const char *failure) {
    context->failure = failure;
}

/* The bytes of an array, or -1 if it is too big to describe. As in NumPy, an empty array can be too big. */
KB_INLINE int64_t kb_bytes(int64_t itemsize, int rank, const int64_t *shape) {
    int64_t bytes = itemsize;
    _Bool empty = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0) empty = 1;
        else if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) return -1;
    }
    for (int axis = 0; axis < rank; axis++)
        if (empty && shape[axis] > KB_MAX_SIZE) return -1;
    return empty ? 0 : bytes;
}

__attribute__((cold, noinline, unused)) static void kb_fail_allocation(kb_context *context, int64_t bytes) {
    context->values[0].i64 = bytes;
    context->failure = bytes < 0 ? ":('ValueError', 'array is too big; `arr.size * arr.dtype.itemsize` is larger than "
                                   "the maximum possible size.')"
                                 : "I:('MemoryError', 'Unable to allocate {:,} bytes for an array')";
}
