/* Runs a kernel on several threads. Nothing else knows OpenMP. */
#ifdef _OPENMP

int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);
void omp_set_num_threads(int);

enum { CHUNKS_PER_THREAD = 32 };

/* A child of fork has none of its parent's threads, and libgomp would wait for them for ever. */
static _Bool forked, started;

static void note_fork(void) {
    forked = 1;
#ifndef __clang__
    /* A module that the child loads later knows nothing of the fork, but shares libgomp and obeys its limit. */
    if (started) omp_set_num_threads(1);
#endif
}

void kb_start_threads(void) { kb_after_fork(note_fork); }

int kb_thread_count(void) { return forked ? 1 : omp_get_max_threads(); }

int kb_parallel_for(kb_kernel *kernel, const kb_slot *arguments, int64_t begin, int64_t end, double work, _Bool uneven,
                    kb_context *context) {
    uint64_t length = end > begin ? (uint64_t)end - (uint64_t)begin : 0;
    uint64_t threads = forked ? 1 : (uint64_t)omp_get_max_threads();
    if (threads <= 1 || length <= 1) return kernel(arguments, begin, end, context);

    /* The team keeps its size, for libgomp ends the threads that a region does not use. Spare ones get no chunk. */
    uint64_t chunks = uneven ? threads * CHUNKS_PER_THREAD : threads;
    double worthwhile = work / KB_THREAD_WORK * (uneven ? CHUNKS_PER_THREAD : 2);
    if (worthwhile < (double)chunks) chunks = (uint64_t)worthwhile;
    if (length < chunks) chunks = length;
    uint64_t share = length / chunks, extra = length % chunks, next = 0, first_failed = chunks;
    int64_t recursion_limit = context->recursion_limit;
    _Bool interruptible = context->interruptible;
    __atomic_store_n(&started, 1, __ATOMIC_RELAXED);

#pragma omp parallel
    {
        kb_context own;
        own.recursion_limit = recursion_limit;
        own.interruptible = interruptible;
        own.first_failed = &first_failed;
        uint64_t team = (uint64_t)omp_get_num_threads();
        for (uint64_t chunk = (uint64_t)omp_get_thread_num();;) {
            if (chunk >= __atomic_load_n(&first_failed, __ATOMIC_RELAXED)) break;
            int64_t start = begin + (int64_t)(chunk * share + (chunk < extra ? chunk : extra));
            own.chunk = chunk;
            if (kernel(arguments, start, start + (int64_t)(share + (chunk < extra)), &own)) {
#pragma omp critical(kb_failure)
                if (chunk < first_failed) {
                    if (first_failed == chunks) __atomic_fetch_add(&kb_alerts, 2, __ATOMIC_RELAXED);
                    __atomic_store_n(&first_failed, chunk, __ATOMIC_RELAXED);
                    *context = own;
                }
            }
            chunk = team + __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
        }
    }
    if (first_failed == chunks) return 0;
    context->chunk = 0;
    __atomic_fetch_sub(&kb_alerts, 2, __ATOMIC_RELAXED);
    return 1;
}

#else

void kb_start_threads(void) {}

int kb_thread_count(void) { return 1; }

int kb_parallel_for(kb_kernel *kernel, const kb_slot *arguments, int64_t begin, int64_t end, double work, _Bool uneven,
                    kb_context *context) {
    return kernel(arguments, begin, end, context);
}

#endif
