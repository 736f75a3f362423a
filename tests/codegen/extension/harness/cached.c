/* The cache of freed blocks. */

KB_EXPORT void start(void) {
    static kb_chore ageing = {.run = kb_age_cache};
    kb_add_chore(&ageing);
}

KB_EXPORT int use(int megabytes) {
    void *memory = kb_allocate((int64_t)megabytes << 20);
    if (memory) kb_free(memset(memory, 1, (size_t)megabytes << 20));
    return memory != 0;
}

KB_EXPORT int kept_megabytes(void) { return (int)(kb_shared->cache.bytes >> 20); }
