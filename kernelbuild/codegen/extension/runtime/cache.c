/* Large blocks that have been freed, kept for all the modules of a process: faulting in new pages costs more than filling
 * them. The system may take the pages of a block that has waited a moment, and one that has waited for seconds is freed. */
#include <stdlib.h>
#include <string.h>
#ifndef _WIN32
#include <sys/mman.h>
#endif

enum { MIDDLING = 1 << 10, LARGE = 64 << 10, CACHE_BYTES = 256 << 20, HUGE_PAGE = 2 << 20, MOMENT_TICKS = 4 };

/* An allocation does without the cache rather than wait for it. */
static _Bool lock_cache(void) {
    for (int attempt = 0; attempt < 64; attempt++)
        if (!__atomic_test_and_set(&kb_shared->cache.locked, __ATOMIC_ACQUIRE)) return 1;
    return 0;
}

void kb_unlock_cache(void) { __atomic_clear(&kb_shared->cache.locked, __ATOMIC_RELEASE); }

static kb_owner *remove_block(kb_cache *cache, int index) {
    kb_owner *owner = cache->blocks[index];
    cache->count--;
    cache->bytes -= owner->capacity;
    memmove(&cache->blocks[index], &cache->blocks[index + 1], (size_t)(cache->count - index) * sizeof owner);
    return owner;
}

static _Bool suits(const kb_owner *owner, int64_t bytes) {
    return bytes <= owner->capacity && owner->capacity - bytes <= bytes / 4 + KB_HEADER;
}

/* malloc is quick only below this size, and a short call with such a result would spend a tenth of its time there. */
static kb_owner *swap_spare(kb_owner *owner) { return __atomic_exchange_n(&kb_shared->cache.spare, owner, __ATOMIC_ACQ_REL); }

/* A block that suits, or null. */
static kb_owner *take_cached(int64_t bytes) {
    if (bytes < LARGE) {
        kb_owner *spare = bytes < MIDDLING ? 0 : swap_spare(0);
        return !spare || suits(spare, bytes) ? spare : (free(spare->block), (kb_owner *)0);
    }
    if (!lock_cache()) return 0;
    kb_cache *cache = &kb_shared->cache;
    kb_owner *owner = 0;
    for (int index = cache->count - 1; index >= 0 && !owner; index--)
        if (suits(cache->blocks[index], bytes)) owner = remove_block(cache, index);
    kb_unlock_cache();
    return owner;
}

static void cache_or_free(kb_owner *owner) {
    if (owner->capacity >= MIDDLING && owner->capacity < LARGE && !(owner = swap_spare(owner))) return;
    if (owner->capacity < LARGE || owner->capacity > CACHE_BYTES || !lock_cache()) return free(owner->block);
    kb_cache *cache = &kb_shared->cache;
    while (cache->count == KB_CACHE_BLOCKS || cache->bytes + owner->capacity > CACHE_BYTES)
        free(remove_block(cache, 0)->block);
    owner->age = 0;
    cache->blocks[cache->count++] = owner;
    cache->bytes += owner->capacity;
    kb_unlock_cache();
    kb_need_ticks();
}

KB_COLD void kb_empty_and_lock_cache(void) {
    while (!lock_cache()) kb_yield();
    while (kb_shared->cache.count) free(remove_block(&kb_shared->cache, 0)->block);
}

/* The pages stay in place unless memory runs short, in the machine or in the cgroup. No huge page is split. */
static void offer_pages(kb_owner *owner) {
#ifdef MADV_FREE
    uintptr_t start = (uintptr_t)KB_MEMORY(owner), mask = ~(uintptr_t)(HUGE_PAGE - 1);
    uintptr_t first = (start + HUGE_PAGE - 1) & mask, end = (start + (uintptr_t)owner->capacity) & mask;
    if (first < end) madvise((void *)first, end - first, MADV_FREE);
#endif
}

KB_COLD _Bool kb_age_cache(kb_chore *unused) {
    if (!lock_cache()) return 1;
    kb_cache *cache = &kb_shared->cache;
    for (int index = cache->count - 1; index >= 0; index--) {
        int age = ++cache->blocks[index]->age;
        if (age == MOMENT_TICKS) offer_pages(cache->blocks[index]);
        if (age == KB_IDLE_TICKS) free(remove_block(cache, index)->block);
    }
    _Bool waiting = cache->count;
    kb_unlock_cache();
    return waiting;
}
