/* What all the modules of a process share. Follows runtime.h.
 *
 * The first module to load holds it. A module whose runtime differs in any line has another, as `sources.py` sees to. */

#define KB_COLD __attribute__((cold, noinline))
#define KB_MILLISECONDS ((int64_t)1000000)

enum { KB_TICK_MICROSECONDS = 25000, KB_IDLE_TICKS = 80, KB_CACHE_BLOCKS = 16, KB_OPENMP_LIBRARIES = 8 };

/* The background thread runs each chore once in a tick. A chore says whether it needs more ticks. */
typedef struct kb_chore {
    _Bool (*run)(struct kb_chore *);
    struct kb_chore *next;
} kb_chore;

typedef struct {
    _Bool locked;
    int count;
    int64_t bytes;
    kb_owner *blocks[KB_CACHE_BLOCKS]; /* oldest first */
    kb_owner *spare; /* the last block of middling size, which needs no lock */
} kb_cache;

/* A time, and the processor time that had gone by then to all processes on our cores, and to this one. */
typedef struct {
    int64_t time, all, own;
} kb_load;

/* budget.c explains these. */
typedef struct {
    kb_chore chore;
    volatile int quota; /* the cores that the cgroup allows; 0 until the first launch */
    volatile int taken; /* the cores that are left to other processes */
    volatile int crowd; /* how many of our own launches keep running at once */
    int running, ran;   /* launches now, and at the last tick */
    int64_t spent, waited;
    uint32_t launched, quota_read; /* ticks */
    int age;                       /* of the measurement that began with `start`, in ticks; or 0 */
    _Bool stalled;
    int first_stall;
    kb_load start, at_first_stall;
} kb_budget;

typedef struct {
    volatile _Bool used;    /* since the last tick */
    volatile _Bool running; /* the background thread */
    volatile uint32_t tick;
    volatile unsigned long main_thread; /* or 0 until it is known */
    unsigned forks;
    kb_chore *chores;
    kb_mutex lock; /* for the next three */
    kb_thread thread;
    _Bool joinable;
    void *stop;
    void *sound_openmp[KB_OPENMP_LIBRARIES]; /* those that have been loaded since the last fork */
    kb_cache cache;
    kb_budget budget;
} kb_process;

extern kb_process *kb_shared;

void kb_wake(void);
_Bool kb_age_cache(kb_chore *unused);
void kb_empty_and_lock_cache(void);
void kb_unlock_cache(void);

/* An event is waited for by one thread, for some microseconds at most, and is clear again once that has seen it. */
void *kb_new_event(void);
void kb_set_event(void *event);
_Bool kb_await_event(void *event, int microseconds);
void kb_free_event(void *event);

/* Whoever gives a chore something to do calls this afterwards. */
KB_INLINE void kb_need_ticks(void) {
    if (KB_UNLIKELY(!kb_shared->used)) kb_wake();
}

/* A chore lasts as long as the process. */
KB_INLINE void kb_add_chore(kb_chore *chore) {
    chore->next = __atomic_load_n(&kb_shared->chores, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&kb_shared->chores, &chore->next, chore, 1, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {}
}
