/* OpenMP as a pool of threads. Nothing else knows OpenMP. */

int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);
int omp_get_proc_bind(void);
void omp_set_num_threads(int);

/* A child of fork has none of its parent's threads, and libgomp would wait for them for ever. */
static _Bool forked, started;

static _Bool pool_is_passive; /* whether the user has asked that threads do not spin while they wait */
static int requested;         /* by OMP_NUM_THREADS */

#if defined(__linux__) && !defined(__clang__)

#include <link.h>

static _Bool contains(const struct dl_phdr_info *library, void *address) {
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && (uintptr_t)address - library->dlpi_addr - part->p_vaddr < part->p_memsz) return 1;
    return 0;
}

/* Libraries come in the order in which they were loaded. */
KB_COLD static int which_comes_first(struct dl_phdr_info *library, size_t size, void *unused) {
    return contains(library, omp_get_max_threads) ? -1 : contains(library, &forked);
}

KB_COLD static _Bool is_forked_child(void) {
    enum { PF_FORKNOEXEC = 0x40 };
    char line[256], *name_end = 0;
    unsigned flags = 0;
    FILE *file = fopen("/proc/self/stat", "re");
    if (file && fgets(line, sizeof line, file)) name_end = strrchr(line, ')');
    if (file) fclose(file);
    return kb_shared->forks || (name_end && sscanf(name_end, ") %*c %*d %*d %*d %*d %*d %u", &flags) && flags & PF_FORKNOEXEC);
}

/* Whether another library may have used libgomp before a fork that came before this module was loaded. */
KB_COLD static _Bool may_have_lost_threads(void) {
    if (!is_forked_child()) return 0;
    void **sound = kb_shared->sound_openmp, **last = sound + KB_OPENMP_LIBRARIES - 1;
    while (sound < last && *sound && *sound != omp_get_max_threads) sound++;
    if (dl_iterate_phdr(which_comes_first, 0) > 0) *sound = omp_get_max_threads;
    return *sound != omp_get_max_threads;
}

#else

/* LLVM's library starts afresh in a child. */
static _Bool may_have_lost_threads(void) { return 0; }

#endif

KB_COLD static void note_fork(void) {
    forked = 1;
#ifndef __clang__
    /* Other libraries that share libgomp would wait for the threads that we started. */
    if (started) omp_set_num_threads(1);
#endif
}

/* With the GIL, since another thread could be changing the environment. */
KB_COLD static void open_pool(void) {
    const char *count = getenv("OMP_NUM_THREADS"), *policy = getenv("OMP_WAIT_POLICY");
    requested = count ? atoi(count) : 0;
    pool_is_passive = policy && (*policy | ' ') == 'p';
    forked = may_have_lost_threads();
    kb_at_fork(0, 0, note_fork);
}

static int pool_size(void) { return forked ? 1 : omp_get_max_threads(); }

KB_COLD static kb_thread_result ask_for_size(void *size) {
    *(int *)size = omp_get_max_threads();
    return 0;
}

/* Whether the user chose this size, by OMP_NUM_THREADS or as threadpoolctl does, or has bound the threads to cores. */
static _Bool pool_size_is_chosen(int size) {
    static int usual; /* or -1 if every size is chosen */
    if (KB_UNLIKELY(!usual)) {
        /* `omp_set_num_threads` holds for one thread, so a new one sees the default. */
        int found = size;
        kb_thread other;
        if (kb_start_thread(&other, ask_for_size, &found)) kb_join(other);
        usual = found == requested || omp_get_proc_bind() ? -1 : found;
    }
    return size != usual;
}

/* Runs a task on up to this many threads, of which the caller is number 0. libgomp ends the threads that a region does
 * not use, unless it uses only one, so the count should seldom change. */
static inline void pool_run(int threads, void (*task)(void *, int thread, int team), void *data) {
    __atomic_store_n(&started, 1, __ATOMIC_RELAXED);
#pragma omp parallel num_threads(threads)
    task(data, omp_get_thread_num(), omp_get_num_threads());
}
