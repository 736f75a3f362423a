/* Aligned, counted blocks of memory, and the slots in which one block holds others. Follows cache.c. */

volatile int32_t kb_alerts;

enum { HUGE_PAGES = 4 << 20, PAGE = 4096 };

static void *from_system(size_t bytes, _Bool zeroed) { return zeroed ? calloc(bytes, 1) : malloc(bytes); }

KB_COLD static void *allocate_when_short(size_t bytes, _Bool zeroed) {
    kb_empty_and_lock_cache();
    kb_unlock_cache();
    return from_system(bytes, zeroed);
}

static kb_owner *new_block(int64_t bytes, _Bool zeroed) {
    char *block = from_system((size_t)bytes + 2 * KB_HEADER, zeroed);
    if (!block && !(block = allocate_when_short((size_t)bytes + 2 * KB_HEADER, zeroed))) return 0;
    kb_owner *owner = (kb_owner *)(block + (-(uintptr_t)block & (KB_HEADER - 1)));
    owner->block = block;
    /* A block whose pages were never touched would be of no use in the cache. */
    owner->capacity = zeroed ? 0 : bytes;
    owner->shelf = 0;
#ifdef MADV_HUGEPAGE
    /* Advice on less than all the block's pages would split its mapping, which takes longer. */
    size_t lead = (uintptr_t)block & (PAGE - 1);
    if (bytes >= HUGE_PAGES) madvise(block - lead, lead + (size_t)bytes + 2 * KB_HEADER, MADV_HUGEPAGE);
#endif
    return owner;
}

KB_INLINE void *allocate_block(int64_t bytes, _Bool zeroed) {
    if (bytes < 0 || bytes > KB_MAX_SIZE) return 0;
    kb_owner *owner = zeroed ? 0 : take_cached(bytes);
    if (!owner && !(owner = new_block(bytes, zeroed))) return 0;
    owner->references = 1;
    owner->bytes = bytes;
    owner->object = owner->mirror = 0;
    return KB_MEMORY(owner);
}

void *kb_allocate(int64_t bytes) { return allocate_block(bytes, 0); }

void kb_free(void *memory) {
    if (!memory) return;
    kb_owner *owner = KB_OWNER(memory);
    if (owner->shelf) kb_drop_all(owner);
#ifdef KB_DEVICE
    if (owner->mirror) kb_drop_mirror(owner->mirror);
#endif
    cache_or_free(owner);
}

/* New memory for a buffer, which is its old memory if that fits and nothing else refers to it. */
void *kb_renew(kb_owner **owner, int64_t bytes) {
    if (*owner && (*owner)->references == 1 && bytes >= 0 && suits(*owner, bytes)) {
        if ((*owner)->shelf) kb_drop_all(*owner);
        (*owner)->bytes = bytes, (*owner)->object = 0;
        return KB_MEMORY(*owner);
    }
    kb_release(*owner);
    void *memory = kb_allocate(bytes);
    *owner = memory ? KB_OWNER(memory) : 0;
    return memory;
}

void *kb_renew_zeroed(kb_owner **owner, int64_t bytes) {
    kb_release(*owner);
    void *memory = allocate_block(bytes, 1);
    *owner = memory ? KB_OWNER(memory) : 0;
    return memory;
}

void kb_share(kb_owner **holder, kb_owner *owner) { kb_hold(holder, owner); }

void *kb_alternate(kb_owner *pair[2], int64_t bytes, kb_context *context) {
    kb_owner *last = pair[0];
    if (last && last->references > 1) pair[0] = pair[1], pair[1] = last;
    void *memory = kb_renew(pair, bytes);
    if (!memory) kb_fail_allocation(context, bytes);
    return memory;
}

void *kb_grow(void *memory, uint64_t *end, int64_t bytes, kb_context *context) {
    int64_t room = bytes < 0 || bytes > KB_MAX_SIZE || !memory ? bytes : bytes + bytes / 2;
    kb_free(memory);
    *end = (uint64_t)room + 1;
    if (!(memory = kb_allocate(room))) kb_fail_allocation(context, bytes);
    return memory;
}

/* A container's shelf, made or moved so that it has a slot; or null. */
static kb_shelf *widen_shelf(kb_call *call, kb_owner *container, int64_t slot) {
    int64_t old = container->shelf ? container->shelf->count : 0, count = slot + 1 + old;
    size_t bytes = sizeof(kb_shelf) + (size_t)count * sizeof(kb_kept);
    kb_shelf *shelf = realloc(container->shelf, bytes);
    if (!shelf) return kb_fail_allocation(&call->context, (int64_t)bytes), shelf;
    if (!old) shelf->next = call->shelves, shelf->back = &call->shelves, shelf->owner = container;
    if (shelf->next) shelf->next->back = &shelf->next;
    memset(shelf->slots + old, 0, (size_t)(count - old) * sizeof(kb_kept));
    shelf->count = count;
    return *shelf->back = container->shelf = shelf;
}

int kb_keep(kb_call *call, kb_owner *container, int64_t slot, kb_kept kept) {
    kb_shelf *shelf = container->shelf;
    if ((!shelf || slot >= shelf->count) && !(shelf = widen_shelf(call, container, slot))) return 1;
    shelf->slots[slot].memory = kept.memory;
    kb_hold(&shelf->slots[slot].owner, kept.owner);
    return 0;
}

void kb_drop(kb_owner *container, int64_t first, int64_t end) {
    kb_shelf *shelf = container->shelf;
    for (int64_t slot = first; shelf && slot < end && slot < shelf->count; slot++) kb_hold(&shelf->slots[slot].owner, 0);
}

/* Takes a shelf from its container and its call, and puts it in front of some others. */
static kb_shelf *take_shelf(kb_owner *container, kb_shelf *others) {
    kb_shelf *shelf = container->shelf;
    if ((*shelf->back = shelf->next)) shelf->next->back = shelf->back;
    container->shelf = 0, shelf->next = others;
    return shelf;
}

/* Containers may nest deeper than the stack would allow, so those that die with this one wait in a list. */
void kb_drop_all(kb_owner *container) {
    for (kb_shelf *shelf, *waiting = take_shelf(container, 0); (shelf = waiting); free(shelf)) {
        waiting = shelf->next;
        for (int64_t slot = 0; slot < shelf->count; slot++) {
            kb_owner *held = shelf->slots[slot].owner;
            if (held && held->references == 1 && held->shelf) waiting = take_shelf(held, waiting);
            kb_release(held);
        }
    }
}
