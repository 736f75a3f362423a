/* The sizes of the processor's caches, which decide the sizes of tiles. */

int64_t kb_machine[KB_FIGURES];

static inline void note_cache(int level, int64_t bytes) {
    if (level == 2) kb_machine[KB_LEVEL2_BYTES] = bytes;
    if (level >= 2 && bytes > kb_machine[KB_LAST_LEVEL_BYTES]) kb_machine[KB_LAST_LEVEL_BYTES] = bytes;
}

#if defined(__x86_64__)

#include <cpuid.h>

/* Intel lists its caches in one leaf, and AMD in another of the same form. A cache of type 0 ends the list. */
KB_COLD void kb_read_caches(void) {
    static const unsigned leaves[] = {4, 0x8000001D};
    for (int k = 0; k < 2 && !kb_machine[KB_LEVEL2_BYTES]; k++)
        for (unsigned at = 0, kind, sizes, sets, rest; at < 8; at++) {
            if (!__get_cpuid_count(leaves[k], at, &kind, &sizes, &sets, &rest) || !(kind & 31)) break;
            int64_t ways = (sizes >> 22) + 1, partitions = (sizes >> 12 & 1023) + 1, line = (sizes & 4095) + 1;
            note_cache(kind >> 5 & 7, ways * partitions * line * ((int64_t)sets + 1));
        }
}

#elif defined(__APPLE__)

int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size);

/* A cluster of cores shares the second level, which is the last that the system describes. */
KB_COLD void kb_read_caches(void) {
    int64_t bytes = 0;
    size_t size = sizeof bytes;
    if (!sysctlbyname("hw.perflevel0.l2cachesize", &bytes, &size, 0, 0)) note_cache(2, bytes);
}

#elif defined(__linux__)

#include <stdio.h>

KB_COLD static long read_cache(int at, const char *name) {
    char path[80];
    long number = 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", at, name);
    FILE *file = fopen(path, "re");
    if (file && fscanf(file, "%ld", &number) < 1) number = 0;
    if (file) fclose(file);
    return number;
}

/* Sizes are given in KiB. */
KB_COLD void kb_read_caches(void) {
    for (int at = 0, level; (level = (int)read_cache(at, "level")); at++) note_cache(level, read_cache(at, "size") << 10);
}

#else

void kb_read_caches(void) {}

#endif
