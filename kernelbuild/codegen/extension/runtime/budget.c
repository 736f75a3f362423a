/* How many threads a launch gets when the user has not said. Follows load.c, and knows no pool of threads.
 *
 * The threads of a launch wait for each other, so one that has lost its core holds up all for a time slice, which may be
 * a hundred launches long. Cores are given up when two things hold together: our threads spend much of their time
 * waiting, and other processes are using the cores. Waiting alone comes from uneven work, from a hypervisor, or from
 * this process's other pools, which spin for a while after their work. The load then tells when the cores are free again.
 *
 * A launch that goes well only adds to some counters. The background thread takes the readings and decides. */

enum { SHORTEST_TICKS = 2, LONGEST_TICKS = 16, SECOND_TICKS = 1000000 / KB_TICK_MICROSECONDS };

/* The reading at the first stall. */
enum { AWAITED, BEING_READ, NOTED };

/* A thread with this many cycles of work loses little by a wait, so it may as well have its share of a busy core. */
#define LONG_WORK 1e8

/* The cores that some processor time amounts to. From a quarter on, a part counts as a whole. */
static int cores_for(int64_t used, int64_t elapsed) { return used > 0 ? (int)((used + elapsed * 3 / 4) / elapsed) : 0; }

static _Bool is_stall(int64_t spent, int64_t waited) { return waited > 2 * KB_MILLISECONDS && waited > spent / 4; }

/* Gives whether the measurement has told what it can. */
static _Bool judge(kb_budget *budget, kb_load now) {
    int64_t elapsed = now.time - budget->start.time + 1;
    int64_t others = now.all - budget->start.all - (now.own - budget->start.own);
    /* The system counts each core's time in steps of up to 10 ms. A burst that is this short is ignored too. */
    int cores = usable_cores();
    int64_t doubt = (16 + 2 * (cores < INT_MAX ? cores : 8)) * KB_MILLISECONDS;
    int likely = cores_for(others, elapsed), taken = budget->taken;
    if (budget->stalled && likely > taken) {
        if (cores_for(others - doubt, elapsed) <= taken) return budget->age > LONGEST_TICKS;
        budget->taken = likely;
    } else if (likely < taken) {
        /* Other processes that have backed off see the same free cores, so each takes only half. */
        budget->taken = likely ? (taken + likely + 1) / 2 : 0;
    }
    return 1;
}

KB_COLD static _Bool review(kb_chore *chore) {
    kb_budget *budget = (kb_budget *)chore;
    uint32_t tick = kb_shared->tick;
    int running = __atomic_load_n(&budget->running, __ATOMIC_RELAXED);
    budget->crowd = running < budget->ran ? running : budget->ran;
    budget->ran = running;
    if (!running && tick - __atomic_load_n(&budget->launched, __ATOMIC_RELAXED) > SECOND_TICKS) {
        budget->taken = budget->age = 0, budget->stalled = 0, budget->first_stall = AWAITED;
        return 0;
    }
    if (tick - budget->quota_read > SECOND_TICKS) budget->quota = quota_cores(), budget->quota_read = tick;

    int64_t spent = __atomic_exchange_n(&budget->spent, 0, __ATOMIC_RELAXED);
    int64_t waited = __atomic_exchange_n(&budget->waited, 0, __ATOMIC_RELAXED);
    /* A launch that is held up may outlast a tick. */
    if (spent || !running || budget->taken) budget->stalled = is_stall(spent, waited);
    if (!budget->age && __atomic_load_n(&budget->first_stall, __ATOMIC_ACQUIRE) == NOTED)
        budget->start = budget->at_first_stall, budget->age = SHORTEST_TICKS;
    _Bool suspicious = budget->stalled || budget->taken;
    if (budget->age ? ++budget->age > SHORTEST_TICKS : suspicious) {
        kb_load now = read_load();
        if (!budget->age || judge(budget, now)) budget->start = now, budget->age = suspicious;
    }
    int noted = NOTED;
    if (!budget->age) __atomic_compare_exchange_n(&budget->first_stall, &noted, AWAITED, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    return budget->taken || budget->age;
}

KB_COLD static void open_budget(void) {
    kb_budget *budget = &kb_shared->budget;
    if (budget->chore.run) return;
    budget->chore.run = review;
    kb_add_chore(&budget->chore);
}

/* The threads, of `wanted`, that the affinity and the quota allow. */
static int allowed_threads(int wanted) {
    kb_budget *budget = &kb_shared->budget;
    if (KB_UNLIKELY(!budget->quota)) budget->quota = quota_cores();
    int cores = usable_cores(), quota = budget->quota;
    if (cores < wanted) wanted = cores;
    return quota < wanted ? quota : wanted;
}

/* Gives the threads, of those allowed, for a launch. `end_launch` must follow. */
static int begin_launch(int allowed, double work) {
    kb_budget *budget = &kb_shared->budget;
    int running = __atomic_add_fetch(&budget->running, 1, __ATOMIC_RELAXED), taken = budget->taken, crowd = budget->crowd;
    __atomic_store_n(&budget->launched, kb_shared->tick, __ATOMIC_RELAXED);
    kb_need_ticks();
    if (!taken && crowd < 2) return allowed;
    int cores = usable_cores(), threads = (cores < INT_MAX ? cores : allowed) - taken;
    if (allowed < threads) threads = allowed;
    if (crowd > 1) threads /= running < crowd ? running : crowd;
    if (work / LONG_WORK > threads) threads = work / LONG_WORK < allowed ? (int)(work / LONG_WORK) : allowed;
    return threads < 1 ? 1 : threads;
}

/* `waited` is the longest that any thread with work spent on anything else. On one thread, both times are 0. */
static void end_launch(int64_t spent, int64_t waited) {
    kb_budget *budget = &kb_shared->budget;
    /* The measurement begins now, and not at the next tick. */
    int awaited = AWAITED;
    if (KB_UNLIKELY(is_stall(spent, waited)) &&
        __atomic_compare_exchange_n(&budget->first_stall, &awaited, BEING_READ, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
        budget->at_first_stall = read_load();
        __atomic_store_n(&budget->first_stall, NOTED, __ATOMIC_RELEASE);
    }
    __atomic_fetch_add(&budget->spent, spent, __ATOMIC_RELAXED);
    __atomic_fetch_add(&budget->waited, waited, __ATOMIC_RELAXED);
    __atomic_fetch_sub(&budget->running, 1, __ATOMIC_RELAXED);
}
