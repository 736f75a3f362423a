#define KB_UNLIKELY(condition) (condition)
#define KB_ALIGNED(bytes) __attribute__((aligned(bytes)))
#define kb_add(a, b) ((int64_t)((uint64_t)(a) + (uint64_t)(b)))
#define kb_sub(a, b) ((int64_t)((uint64_t)(a) - (uint64_t)(b)))
#define kb_mul(a, b) ((int64_t)((uint64_t)(a) * (uint64_t)(b)))
/* A prelude defines these where its own operations may not round correctly. */
#ifndef kb_div32
#define kb_div32(a, b) ((a) / (b))
#define kb_sqrt32 sqrt
#endif

#ifdef KB_USES_FAILURES
/* Of the threads that fail, the one with the highest rank is heard, which is the earliest in the grid. The status starts
 * as zeros. Its first word holds the highest rank so far. Each later word holds a rank and one byte of a value, so
 * that atomic maxima leave all the bytes of one thread, with no lock. */
KB_INLINE uint32_t kb_rank(int64_t group, int64_t thread) {
    int64_t place = group < 0xffffff ? group * kb_threads(x) + thread : 0xffffff;
    return place < 0xffffff ? (uint32_t)(0xffffff - place) : 1;
}

KB_INLINE _Bool kb_superseded(KB_GLOBAL uint32_t *status, int64_t group) {
    return *(volatile KB_GLOBAL uint32_t *)status >= kb_rank(group, kb_thread(x));
}

/* Whether a thread should leave a loop that may never end. Ranks do not always follow the iterations, so in the end it
 * leaves for any failure. */
KB_INLINE _Bool kb_gives_up(KB_GLOBAL uint32_t *status, int64_t group, int64_t trips, int64_t patience) {
    if (trips & 1023) return 0;
    return kb_superseded(status, group) || (trips > patience && *(volatile KB_GLOBAL uint32_t *)status);
}

KB_INLINE _Bool kb_claim(KB_GLOBAL uint32_t *status, int64_t group) {
    return kb_raise(status, kb_rank(group, kb_thread(x))) < kb_rank(group, kb_thread(x));
}

KB_COLD void kb_report(KB_GLOBAL uint32_t *status, int64_t group, int slot, uint64_t value) {
    for (int k = 0; k < 8; k++)
        kb_raise(status + 1 + 8 * slot + k, kb_rank(group, kb_thread(x)) << 8 | (uint32_t)(value >> 8 * k & 255));
}
#endif
