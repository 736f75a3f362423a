// Runs the threads of a grid as fibres. A thread gets a stack of its own only if it has to wait for others.
#include <setjmp.h>
#include <ucontext.h>

namespace threads {

enum { WARP = 32, MOST = 1024, STACK = 128 << 10 };
enum State { UNSTARTED, RUNNING, AT_BARRIER, AT_SHUFFLE, DONE };

struct Fibre {
    jmp_buf place;
    ucontext_t start;
    char *stack;
    bool started;
};

struct Thread {
    State state;
    Fibre *fibre;
    unsigned long long value;
    int lane;
};

static Machine machine;
static Fibre fibres[MOST], *current;
static Thread all[MOST], *running;
static jmp_buf scheduler;
static const EmulatedKernel *kernel;
static void **parameters;
static int count, begun;
static bool backwards;
static CUresult fault;

static void become(Thread *thread) {
    unsigned index = thread - all, width = machine.threads.x, height = machine.threads.y;
    machine.thread = {index % width, index / width % height, index / width / height};
    (running = thread)->state = RUNNING;
}

static void yield() {
    if (!_setjmp(current->place)) _longjmp(scheduler, 1);
}

static void work() {
    for (;; yield())
        while (begun < count) {
            Thread *thread = &all[backwards ? count - 1 - begun : begun];
            begun++;
            thread->fibre = current;
            become(thread);
            kernel->run(parameters);
            thread->state = DONE;
        }
}

static void resume(Fibre *fibre) {
    current = fibre;
    if (_setjmp(scheduler)) return;
    if (fibre->started) _longjmp(fibre->place, 1);
    if (!fibre->stack) fibre->stack = (char *)malloc(STACK);
    fibre->started = true;
    getcontext(&fibre->start);
    fibre->start.uc_stack = {fibre->stack, 0, STACK};
    makecontext(&fibre->start, work, 0);
    setcontext(&fibre->start);
}

static unsigned long long wait(State state, unsigned long long value, int lane) {
    Thread *self = running;
    *self = {state, self->fibre, value, lane};
    yield();
    return self->value;
}

static bool all_in(State state, int first, int end) {
    for (int k = first; k < end; k++)
        if (k >= count || all[k].state != state) return false;
    return true;
}

static void release(int first, int end) {
    for (int k = first; k < end && !fault; k++) {
        become(&all[backwards ? first + end - 1 - k : k]);
        resume(running->fibre);
    }
}

// Each warp runs as far ahead as it can, so that a missing barrier shows.
static void run_block() {
    for (int k = 0; k < count; k++) all[k].state = UNSTARTED;
    begun = 0;
    for (int k = 0; begun < count && !fault; k++) resume(&fibres[k]);
    while (!fault) {
        for (int first = 0; first < count; first += WARP)
            while (!fault && all_in(AT_SHUFFLE, first, first + WARP)) {
                unsigned long long brought[WARP];
                for (int k = 0; k < WARP; k++) brought[k] = all[first + k].value;
                for (int k = 0; k < WARP; k++) all[first + k].value = brought[all[first + k].lane];
                release(first, first + WARP);
            }
        if (fault || all_in(DONE, 0, count)) return;
        if (!all_in(AT_BARRIER, 0, count)) {
            // Some threads wait for others that will never come.
            fault = CUDA_ERROR_LAUNCH_FAILED;
            return;
        }
        bool vote = false;
        for (int k = 0; k < count; k++) vote |= all[k].value != 0;
        for (int k = 0; k < count; k++) all[k].value = vote;
        release(0, count);
    }
}

// Launches alternate between running forwards and backwards, as a GPU promises no order.
static CUresult run(const EmulatedKernel *chosen, Index blocks, Index size, void **given) {
    machine.barrier = [](int vote) { return (int)wait(AT_BARRIER, vote, 0); };
    machine.shuffle = [](unsigned long long value, int lane) { return wait(AT_SHUFFLE, value, lane); };
    machine.misaligned = [] { fault = CUDA_ERROR_MISALIGNED_ADDRESS, yield(); };
    machine.blocks = blocks, machine.threads = size;
    kernel = chosen, parameters = given, count = size.x * size.y * size.z, backwards = !backwards, fault = CUDA_SUCCESS;
    unsigned long long total = 1ull * blocks.x * blocks.y * blocks.z;
    for (unsigned long long k = 0; k < total && !fault; k++) {
        unsigned long long at = backwards ? total - 1 - k : k;
        machine.block = {unsigned(at % blocks.x), unsigned(at / blocks.x % blocks.y), unsigned(at / blocks.x / blocks.y)};
        run_block();
    }
    if (fault)
        for (Fibre &fibre : fibres) fibre.started = false;
    return fault;
}

}  // namespace threads
