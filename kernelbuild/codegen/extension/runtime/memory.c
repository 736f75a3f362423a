/* Aligned, counted blocks of memory. Follows cache.c. */

volatile int32_t kb_alerts;

enum { HUGE_PAGES = 4 << 20, PAGE = 4096 };

KB_COLD static void *allocate_when_short(size_t bytes) {
    kb_empty_and_lock_cache();
    kb_unlock_cache();
    return malloc(bytes);
}

static kb_owner *new_block(int64_t bytes) {
    char *block = malloc((size_t)bytes + 2 * KB_HEADER);
    if (!block && !(block = allocate_when_short((size_t)bytes + 2 * KB_HEADER))) return 0;
    kb_owner *owner = (kb_owner *)(block + (-(uintptr_t)block & (KB_HEADER - 1)));
    owner->block = block;
    owner->capacity = bytes;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGES) madvise(block + (-(uintptr_t)block & (PAGE - 1)), (size_t)bytes - PAGE, MADV_HUGEPAGE);
#endif
    return owner;
}

void *kb_allocate(int64_t bytes) {
    if (bytes < 0 || bytes > KB_MAX_SIZE) return 0;
    kb_owner *owner = take_cached(bytes);
    if (!owner && !(owner = new_block(bytes))) return 0;
    owner->references = 1;
    owner->bytes = bytes;
    owner->object = owner->mirror = 0;
    return KB_MEMORY(owner);
}

void kb_free(void *memory) {
    if (!memory) return;
    kb_owner *owner = KB_OWNER(memory);
#ifdef KB_DEVICE
    if (owner->mirror) kb_drop_mirror(owner->mirror);
#endif
    cache_or_free(owner);
}

/* New memory for a buffer, which is its old memory if that fits and nothing else refers to it. */
void *kb_renew(kb_owner **owner, int64_t bytes) {
    if (*owner && (*owner)->references == 1 && bytes >= 0 && suits(*owner, bytes)) {
        (*owner)->bytes = bytes, (*owner)->object = 0;
        return KB_MEMORY(*owner);
    }
    kb_release(*owner);
    void *memory = kb_allocate(bytes);
    *owner = memory ? KB_OWNER(memory) : 0;
    return memory;
}

/* The handle of a buffer that now lives until the call ends, or -1. */
int64_t kb_keep(kb_call *call, void *memory, kb_owner *owner) {
    if (call->kept_count == call->kept_capacity) {
        int64_t capacity = 2 * call->kept_capacity + 16, bytes = capacity * (int64_t)sizeof(kb_kept);
        kb_kept *kept = realloc(call->kept, (size_t)bytes);
        if (!kept) {
            kb_fail_allocation(&call->context, bytes);
            return -1;
        }
        call->kept = kept;
        call->kept_capacity = capacity;
    }
    if (owner) owner->references++;
    call->kept[call->kept_count] = (kb_kept){memory, owner};
    return call->kept_count++;
}

void kb_release_kept(kb_call *call) {
    for (int64_t index = 0; index < call->kept_count; index++) kb_release(call->kept[index].owner);
    free(call->kept);
}

void *kb_grow(void *memory, uint64_t *end, int64_t bytes, kb_context *context) {
    int64_t room = bytes < 0 || bytes > KB_MAX_SIZE || !memory ? bytes : bytes + bytes / 2;
    kb_free(memory);
    *end = (uint64_t)room + 1;
    if (!(memory = kb_allocate(room))) kb_fail_allocation(context, bytes);
    return memory;
}
