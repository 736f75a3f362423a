/* Stands in for OpenMP. It runs each launch on one thread, in the chunks that the real runtime makes for many, and deals
 * their counts of instructions to the threads as the runtime would: each chunk goes to the thread that is free first. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define EXPORTED __attribute__((visibility("default")))
enum { MOST_THREADS = 1024, BYTES_PER_INSTRUCTION = 16 };

typedef int kernel_type(const void *, int64_t, int64_t, void *);

__thread int64_t executed;
static int64_t busy[MOST_THREADS];
static int threads;
static kernel_type *running;

/* What ran beside the slowest thread of its launch, the launches, and the pages that they were first to touch. */
EXPORTED int64_t hidden, launches, shared_faults;
EXPORTED int64_t instructions(void) { return executed; }

EXPORTED int64_t faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* Huge pages would make faults a poor measure of memory. */
__attribute__((constructor)) static void use_small_pages(void) { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

int omp_get_max_threads(void) { return threads ? threads : (threads = atoi(getenv("OMP_NUM_THREADS"))); }
int omp_get_num_threads(void) { return 1; }
int omp_get_thread_num(void) { return 0; }
void GOMP_parallel(void (*task)(void *), void *data, unsigned count, unsigned flags) { task(data); }

static int run_chunk(const void *arguments, int64_t begin, int64_t end, void *context) {
    int64_t before = executed, *first_free = busy;
    int failed = running(arguments, begin, end, context);
    for (int thread = 1; thread < threads; thread++)
        if (busy[thread] < *first_free) first_free = busy + thread;
    *first_free += executed - before;
    return failed;
}

int __real_kb_parallel_for(void *, kernel_type *, const void *, int64_t, int64_t, double, _Bool) __attribute__((weak));

int __wrap_kb_parallel_for(void *call, kernel_type *kernel, const void *arguments, int64_t begin, int64_t end, double work,
                           _Bool uneven) {
    int64_t longest = 0, before = faults();
    running = kernel;
    int failed = __real_kb_parallel_for(call, run_chunk, arguments, begin, end, work, uneven);
    if (threads > 1 && busy[1]) launches++, shared_faults += faults() - before;
    for (int thread = 0; thread < threads; thread++) {
        if (busy[thread] > longest) longest = busy[thread];
        hidden += busy[thread], busy[thread] = 0;
    }
    hidden -= longest;
    return failed;
}

/* Compilers turn loops into these calls, whose instructions the assembler never sees. */
#define CHARGED(name, source)                                      \
    void *__real_##name(void *, source, size_t);                   \
    void *__wrap_##name(void *to, source from, size_t bytes) {     \
        executed += (int64_t)bytes / BYTES_PER_INSTRUCTION;        \
        return __real_##name(to, from, bytes);                     \
    }
CHARGED(memset, int)
CHARGED(memcpy, const void *)
CHARGED(memmove, const void *)
