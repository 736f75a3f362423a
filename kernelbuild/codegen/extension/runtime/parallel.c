/* Shares a kernel's range among the threads of a pool, as many as budget.c gives. */

enum { CHUNKS_PER_THREAD = 32, SLICES = 8 };

/* Beyond so many threads, the least work that is worth a launch grows with their number. */
enum { THREADS_PER_LAUNCH = 32 };

/* A thread that was busy for less does not say so, since writing to shared memory would slow the shortest launches. */
#define BRIEFLY (KB_MILLISECONDS / 4)

/* The floating-point mode: the direction of rounding, and whether subnormals are flushed. Each thread has its own. */
#if defined(__x86_64__)
static inline uint64_t get_mode(void) { return __builtin_ia32_stmxcsr() & ~0x3Fu /* the exceptions that have happened */; }
static inline void set_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
static inline uint64_t get_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#include <fenv.h>
static inline uint64_t get_mode(void) { return (uint64_t)fegetround(); }
static inline void set_mode(uint64_t mode) { fesetround((int)mode); }
#endif

typedef struct {
    kb_call *call;
    kb_kernel *kernel;
    const kb_slot *arguments;
    int64_t begin, recursion_limit;
    uint64_t chunks, share, extra, mode;
    _Bool recurses, timed, awaited;
    uint64_t first_failed; /* chunks count from 1; it is 0 when a signal's handler has raised */
    /* What follows is written by every thread. */
    _Alignas(64) uint64_t next;
    int finished, reported;
    int64_t least_busy;
    void *all_finished; /* an event, once the caller sleeps */
    kb_mutex lock;
    kb_context failed;
} launch;

KB_COLD static void note_failure(launch *l, const kb_context *context, uint64_t chunk) {
    kb_lock(&l->lock);
    if (chunk < l->first_failed) {
        if (l->first_failed > l->chunks) __atomic_fetch_add(&kb_alerts, KB_FAILED_LAUNCH, __ATOMIC_RELAXED);
        __atomic_store_n(&l->first_failed, chunk, __ATOMIC_RELAXED);
        l->failed = *context;
    }
    kb_unlock(&l->lock);
}

/* Only the main thread can run signal handlers, so it must not vanish into the pool's barrier while others work. It
 * spins about as long as that would. */
static void await_others(launch *l, int others) {
    kb_context *context = &l->call->context;
    void *event = 0;
    for (int64_t start = 0, waited; __atomic_load_n(&l->finished, __ATOMIC_SEQ_CST) < others;) {
        if (kb_alerts & context->listens && kb_attend(context)) note_failure(l, context, 0);
        if (!start) start = kb_now();
        if (event) kb_await_event(event, 2000);
        else if ((waited = kb_now() - start) < KB_MILLISECONDS / 50) continue;
        else if (waited < 5 * KB_MILLISECONDS && !pool_is_passive) kb_yield();
        else __atomic_store_n(&l->all_finished, event = kb_new_event(), __ATOMIC_SEQ_CST);
    }
}

static void run_chunks(void *data, int thread, int team) {
    launch *l = data;
    kb_context own, *context = thread ? &own : &l->call->context;
    uint64_t usual_mode = get_mode(), chunk = (uint64_t)thread;
    if (thread) {
        own.recursion_limit = l->recursion_limit;
        own.stack_limit = l->recurses ? kb_stack_limit() : 0;
        own.listens = 0;
    }
    context->first_failed = &l->first_failed;
    if (usual_mode != l->mode) set_mode(l->mode);
    int64_t start = l->timed && chunk < l->chunks ? kb_now() : 0;
    while (chunk + 1 < __atomic_load_n(&l->first_failed, __ATOMIC_RELAXED)) {
        int64_t first = l->begin + (int64_t)(chunk * l->share + (chunk < l->extra ? chunk : l->extra));
        context->chunk = chunk + 1;
        if (l->kernel(l->arguments, first, first + (int64_t)(l->share + (chunk < l->extra)), context))
            note_failure(l, context, !thread && l->call->interrupted ? 0 : chunk + 1);
        if (l->chunks <= (uint64_t)team) break;
        chunk = (uint64_t)team + __atomic_fetch_add(&l->next, 1, __ATOMIC_RELAXED);
    }
    int64_t busy = start ? kb_now() - start : 0;
    if (busy > BRIEFLY) {
        int64_t least = __atomic_load_n(&l->least_busy, __ATOMIC_RELAXED);
        __atomic_fetch_add(&l->reported, 1, __ATOMIC_RELAXED);
        while (busy < least && !__atomic_compare_exchange_n(&l->least_busy, &least, busy, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
    }
    /* Other libraries share the pool. */
    if (usual_mode != l->mode) set_mode(usual_mode);
    if (!l->awaited) return;
    if (!thread) return await_others(l, team - 1);
    if (__atomic_add_fetch(&l->finished, 1, __ATOMIC_SEQ_CST) < team - 1) return;
    void *event = __atomic_load_n(&l->all_finished, __ATOMIC_SEQ_CST);
    if (event) kb_set_event(event);
}

KB_COLD void kb_start_threads(void) {
    open_pool(), open_budget();
    kb_machine[KB_CORES] = pool_size();
}

/* A kernel that asks gets the same number however busy the machine is. */
int kb_thread_count(void) { return pool_size(); }

int kb_parallel_for(kb_call *call, kb_kernel *kernel, const kb_slot *arguments, int64_t begin, int64_t end, double work,
                    _Bool uneven) {
    kb_context *context = &call->context;
    uint64_t length = end > begin ? (uint64_t)end - (uint64_t)begin : 0;
    int threads = length > 1 ? pool_size() : 1;
    _Bool budgeted = threads > 1 && !pool_size_is_chosen(threads);
    int allowed = budgeted ? allowed_threads(threads) : threads;
    /* Every thread is woken and waited for, even one that gets no chunk. */
    if (allowed <= 1 || (!uneven && work * THREADS_PER_LAUNCH < KB_THREAD_WORK * allowed))
        return kernel(arguments, begin, end, context);

    /* Uneven work may last far longer than its estimate, so one thread asks now and then whether the cores are free. */
    for (uint64_t slice = uneven ? (length - 1) / SLICES + 1 : length; budgeted;) {
        if ((threads = begin_launch(allowed, work)) > 1) break;
        if (length < slice) slice = length;
        int failed = kernel(arguments, begin, begin + (int64_t)slice, context);
        end_launch(0, 0);
        begin += (int64_t)slice, length -= slice;
        if (failed || !length) return failed;
    }

    /* Threads that the work does not need get no chunk. */
    uint64_t chunks = (uint64_t)threads * (uneven ? CHUNKS_PER_THREAD : 1);
    double worthwhile = work / KB_THREAD_WORK * (uneven ? CHUNKS_PER_THREAD : 2);
    if (worthwhile < (double)chunks) chunks = (uint64_t)worthwhile;
    if (length < chunks) chunks = length;
    launch l;
    l.call = call, l.kernel = kernel, l.arguments = arguments, l.begin = begin;
    l.chunks = chunks, l.share = length / chunks, l.extra = length % chunks, l.first_failed = chunks + 1;
    l.recursion_limit = context->recursion_limit, l.recurses = context->stack_limit, l.mode = get_mode();
    l.timed = budgeted, l.awaited = context->listens, l.lock = (kb_mutex)KB_UNLOCKED;
    l.next = l.finished = l.reported = 0, l.least_busy = INT64_MAX, l.all_finished = 0;

    int64_t start = budgeted ? kb_now() : 0;
    pool_run(threads, run_chunks, &l);
    if (budgeted) {
        int64_t spent = kb_now() - start;
        _Bool all_reported = l.reported == threads || (uint64_t)l.reported == chunks;
        end_launch(spent, all_reported ? spent - l.least_busy : spent > 2 * BRIEFLY ? spent : 0);
    }
    if (l.all_finished) kb_free_event(l.all_finished);
    context->chunk = 0;
    if (l.first_failed > chunks) return 0;
    context->failure = l.failed.failure;
    memcpy(context->values, l.failed.values, sizeof context->values);
    __atomic_fetch_sub(&kb_alerts, KB_FAILED_LAUNCH, __ATOMIC_RELAXED);
    return 1;
}
