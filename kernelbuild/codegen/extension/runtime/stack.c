/* How far recursion may take the calling thread's stack. A thread has 128 KiB with musl, and 512 KiB on macOS. */

#if defined(__linux__)

#include <sys/auxv.h>
#include <sys/resource.h>

/* For the main thread the C library reads a file, so each thread asks once. */
static void find_stack(uintptr_t *low, uintptr_t *high) {
    static _Thread_local void *start;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!size && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
#ifndef __GLIBC__
        /* Of the stack that the process began with, at whose top these bytes lie, musl gives only the part in use. */
        char *top = (char *)start + size;
        struct rlimit limit;
        if (labs(top - (char *)getauxval(AT_RANDOM)) < 64 << 10 && !getrlimit(RLIMIT_STACK, &limit)) {
            /* Arguments and the environment may take a quarter. */
            size = (limit.rlim_cur < 1 << 30 ? limit.rlim_cur : 1 << 30) / 4 * 3;
            start = top - size;
        }
#endif
    }
    *low = (uintptr_t)start, *high = *low + size;
}

#elif defined(__APPLE__)

static void find_stack(uintptr_t *low, uintptr_t *high) {
    *high = (uintptr_t)pthread_get_stackaddr_np(pthread_self());
    *low = *high - pthread_get_stacksize_np(pthread_self());
}

#elif defined(_WIN32)

__declspec(dllimport) void GetCurrentThreadStackLimits(uintptr_t *low, uintptr_t *high);
#define find_stack GetCurrentThreadStackLimits

#else

static void find_stack(uintptr_t *low, uintptr_t *high) { *low = *high = 0; }

#endif

/* The reserve is for the C library, for routines that do not recurse, and for Python's signal handlers. */
uintptr_t kb_stack_limit(void) {
    enum { RESERVE = 1 << 20, UNKNOWN_ROOM = 64 << 10 };
    uintptr_t low, high, here = (uintptr_t)__builtin_frame_address(0);
    find_stack(&low, &high);
    /* A coroutine may have a stack of its own. */
    if (here < low || high < here) return here - UNKNOWN_ROOM;
    return low + ((high - low) / 4 < RESERVE ? (high - low) / 4 : RESERVE);
}
