/* Device memory and the queues that use it. Allocating is slow, so blocks are reused within a call, and by later
 * calls that come within seconds. */

enum { GRANULE = 256, POOLED_BLOCKS = 64 };

static int refused(kb_session *session, int code, const char *doing, int64_t amount) {
    if (code && !session->doing) session->doing = doing, session->code = code, session->amount = amount;
    return code != 0;
}

static int out_of_host_memory(kb_session *session, int64_t bytes) {
    kb_fail_allocation(&session->call->context, bytes);
    return 1;
}

static void lock_pool(kb_pool *pool) {
    while (__atomic_test_and_set(&pool->locked, __ATOMIC_ACQUIRE)) kb_yield();
}

static void unlock_pool(kb_pool *pool) { __atomic_clear(&pool->locked, __ATOMIC_RELEASE); }

static void release_blocks(const kb_device *device, kb_block *block) {
    for (kb_block *next; block; block = next) {
        next = block->next;
        kb_driver.release(device, block->handle);
        free(block);
    }
}

/* Keeps the newest blocks that fit in the pool's allowance, and releases the others. */
static void trim_pool(const kb_device *device, int64_t allowance) {
    kb_block *surplus = 0;
    int count = 0;
    lock_pool(device->pool);
    for (kb_block **link = &device->pool->blocks, *block; (block = *link);) {
        if (block->bytes <= allowance && count < POOLED_BLOCKS) allowance -= block->bytes, count++, link = &block->next;
        else *link = block->next, block->next = surplus, surplus = block;
    }
    unlock_pool(device->pool);
    release_blocks(device, surplus);
}

typedef struct {
    kb_chore chore;
    kb_device device;
    unsigned forks;
} sweeper;

KB_COLD static _Bool release_idle_blocks(kb_chore *chore) {
    sweeper *own = (sweeper *)chore;
    /* A driver does not work in a forked child. */
    if (own->forks != kb_shared->forks) return 0;
    kb_pool *pool = own->device.pool;
    lock_pool(pool);
    kb_block **link = &pool->blocks;
    while (*link && kb_shared->tick - (*link)->pooled < KB_IDLE_TICKS) link = &(*link)->next;
    kb_block *idle = *link;
    *link = 0;
    _Bool waiting = pool->blocks;
    unlock_pool(pool);
    for (kb_block *next; idle; idle = next) {
        next = idle->next;
        (kb_driver.release_idle ? kb_driver.release_idle : kb_driver.release)(&own->device, idle->handle);
        free(idle);
    }
    return waiting;
}

/* With the pool's lock. */
KB_COLD static void start_sweeping(const kb_device *device) {
    sweeper *made = malloc(sizeof *made);
    if (!made) return;
    *made = (sweeper){{.run = release_idle_blocks}, *device, kb_shared->forks};
    kb_add_chore(&made->chore);
    device->pool->swept = 1;
}

/* No queue of ours may have work pending on the block. */
void kb_return_block(const kb_device *device, kb_block *block) {
    block->users = block->writer = 0;
    block->next = 0;
    if (block->lent && !kb_driver.drain) return release_blocks(device, block);
    lock_pool(device->pool);
    block->next = device->pool->blocks;
    device->pool->blocks = block;
    block->pooled = kb_shared->tick;
    if (!device->pool->swept) start_sweeping(device);
    unlock_pool(device->pool);
    kb_need_ticks();
    trim_pool(device, device->pool_bytes);
}

static kb_block *take_fitting(kb_block **link, int64_t bytes) {
    for (kb_block *block; (block = *link); link = &block->next)
        if (bytes <= block->bytes && block->bytes - bytes <= bytes / 4) {
            *link = block->next;
            return block;
        }
    return 0;
}

static int wait_for(kb_session *session, int device, unsigned queues) {
    for (int queue = 0; queue < session->queue_count; queue++) {
        if (!(queues & session->on[device].busy & 1u << queue)) continue;
        session->on[device].busy &= ~(1u << queue);
        if (refused(session, kb_driver.wait(&session->devices[device], queue), "run a kernel", 0)) return 1;
    }
    return 0;
}

static kb_block *take_block(kb_session *session, int index, int64_t wanted) {
    const kb_device *device = &session->devices[index];
    int64_t bytes = (wanted / GRANULE + 1) * GRANULE;
    kb_block *block = take_fitting(&session->on[index].spare, bytes);
    if (block) return block;
    lock_pool(device->pool);
    block = take_fitting(&device->pool->blocks, bytes);
    unlock_pool(device->pool);
    if (block && block->lent && refused(session, kb_driver.drain(device), "wait for the device", 0)) {
        kb_return_block(device, block);
        return 0;
    }
    if (block) return block->lent = 0, block;
    if (!(block = calloc(1, sizeof *block))) return out_of_host_memory(session, sizeof *block), (kb_block *)0;
    block->bytes = bytes;
    int code = kb_driver.allocate(device, bytes, &block->handle);
    if (code && !wait_for(session, index, ~0u)) {
        release_blocks(device, session->on[index].spare);
        session->on[index].spare = 0;
        trim_pool(device, 0);
        code = kb_driver.allocate(device, bytes, &block->handle);
    }
    if (!refused(session, code, "allocate", wanted)) return block;
    free(block);
    return 0;
}

static void spare_block(kb_session *session, int device, kb_block *block) {
    block->next = session->on[device].spare;
    session->on[device].spare = block;
}

/* The queues whose pending work must come before a use of a block. */
static unsigned conflicts(const kb_session *session, int device, const kb_block *block, _Bool writes) {
    return (writes ? block->users : block->writer) & session->on[device].busy;
}

/* Orders a queue after those, and notes the use. */
static int use_block(kb_session *session, int device, kb_block *block, int queue, _Bool writes) {
    unsigned own = 1u << queue, others = conflicts(session, device, block, writes) & ~own;
    for (int earlier = 0; others >> earlier; earlier++)
        if (others >> earlier & 1 &&
            refused(session, kb_driver.order(&session->devices[device], queue, earlier), "order two queues", 0))
            return 1;
    if (writes) block->users = block->writer = own;
    else block->users |= own;
    return 0;
}

enum { STATUS_WORDS = 1 + 8 * 33 }; /* `common.h` of the kernels lays them out */

/* Finds out whether the last launch on a device failed. Nothing else may be asked of the device until that is known. */
static int settle(kb_session *session, int device) {
    const kb_device_kernel *kernel = session->on[device].unchecked;
    if (!kernel) return 0;
    session->on[device].unchecked = 0;
    uint32_t words[STATUS_WORDS];
    int queue = session->on[device].unchecked_queue;
    uint64_t handle = session->on[device].status->handle;
    session->on[device].busy &= ~(1u << queue);
    if (refused(session, kb_driver.copy(&session->devices[device], queue, handle, 0, words, sizeof words, 0),
                "run a kernel", 0))
        return 1;
    kb_context *context = &session->call->context;
    if (!words[0] || context->failure) return words[0] != 0;
    uint64_t values[33] = {0};
    for (int k = 0; k < 8 * 33; k++) values[k / 8] |= (uint64_t)(words[1 + k] & 255) << k % 8 * 8;
    for (int k = 0; k < 32; k++) context->values[k].u64 = values[1 + k];
    context->failure = kernel->failures[values[0]];
    return 1;
}
