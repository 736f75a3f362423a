/* All that the runtime takes from the operating system, where systems differ. windows.h is never included, since its
 * macros take many plain names. A unit that defines KB_RUNTIME first also gets what the C library lacks. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdint.h>

#ifndef _WIN32

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#define KB_EXPORT __attribute__((visibility("default")))
#define kb_cpu_supports(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))
#define kb_at_fork(before, in_parent, in_child) pthread_atfork(before, in_parent, in_child)
#define kb_yield() sched_yield()

typedef pthread_mutex_t kb_mutex;
#define KB_UNLOCKED PTHREAD_MUTEX_INITIALIZER
#define kb_lock(mutex) pthread_mutex_lock(mutex)
#define kb_unlock(mutex) pthread_mutex_unlock(mutex)

typedef pthread_t kb_thread;
typedef void *kb_thread_result;
#define kb_join(thread) pthread_join(thread, 0)

/* Gives whether it has started. It receives none of the process's signals. */
__attribute__((unused)) static inline _Bool kb_start_thread(kb_thread *thread, kb_thread_result (*function)(void *), void *data) {
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int failed = pthread_create(thread, 0, function, data);
    pthread_sigmask(SIG_SETMASK, &usual, 0);
    return !failed;
}

/* In nanoseconds. */
__attribute__((unused)) static inline int64_t kb_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#define kb_now() kb_clock(CLOCK_MONOTONIC)

#else

#include <process.h>
#include <string.h>

#pragma comment(lib, "kernel32")
typedef struct _RTL_SRWLOCK kb_windows_lock;
__declspec(dllimport) void AcquireSRWLockExclusive(kb_windows_lock *);
__declspec(dllimport) void ReleaseSRWLockExclusive(kb_windows_lock *);
__declspec(dllimport) int SwitchToThread(void);
__declspec(dllimport) int QueryPerformanceCounter(int64_t *);
__declspec(dllimport) int QueryPerformanceFrequency(int64_t *);
__declspec(dllimport) unsigned long WaitForSingleObject(void *, unsigned long);
__declspec(dllimport) int CloseHandle(void *);

#define KB_EXPORT __declspec(dllexport)
#define kb_at_fork(before, in_parent, in_child) ((void)(before), (void)(in_parent), (void)(in_child))
#define kb_yield() SwitchToThread()

typedef void *kb_mutex;
#define KB_UNLOCKED 0
#define kb_lock(mutex) AcquireSRWLockExclusive((kb_windows_lock *)(mutex))
#define kb_unlock(mutex) ReleaseSRWLockExclusive((kb_windows_lock *)(mutex))

typedef void *kb_thread;
typedef unsigned kb_thread_result;
#define kb_start_thread(thread, function, data) ((*(thread) = (void *)_beginthreadex(0, 0, function, data, 0, 0)) != 0)
#define kb_join(thread) (WaitForSingleObject(thread, 0xFFFFFFFF), CloseHandle(thread))

__attribute__((unused)) static inline int64_t kb_now(void) {
    int64_t count, rate;
    QueryPerformanceCounter(&count), QueryPerformanceFrequency(&rate);
    return count / rate * 1000000000 + count % rate * 1000000000 / rate;
}

__attribute__((unused)) static inline _Bool kb_cpuid_bit(unsigned leaf, char word, int bit) {
    unsigned last, a, b, c, d;
    __asm__("cpuid" : "=a"(last), "=b"(b), "=c"(c), "=d"(d) : "a"(0), "c"(0));
    if (leaf > last) return 0;
    __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(0));
    return (word == 'b' ? b : word == 'c' ? c : d) >> bit & 1;
}

/* The builtin needs compiler-rt, which clang-cl does not link. A feature that is not listed counts as absent. */
__attribute__((unused)) static inline _Bool kb_cpu_supports(const char *feature) {
    enum { YMM = 0x06, ZMM = 0xE6 }; /* the registers that the system must save */
    static const struct {
        const char *name;
        unsigned char leaf, word, bit, state;
    } known[] = {
        {"sse2", 1, 'd', 26, 0},       {"sse3", 1, 'c', 0, 0},        {"ssse3", 1, 'c', 9, 0},
        {"sse4.1", 1, 'c', 19, 0},     {"sse4.2", 1, 'c', 20, 0},     {"popcnt", 1, 'c', 23, 0},
        {"bmi", 7, 'b', 3, 0},         {"bmi2", 7, 'b', 8, 0},        {"avx", 1, 'c', 28, YMM},
        {"fma", 1, 'c', 12, YMM},      {"f16c", 1, 'c', 29, YMM},     {"avx2", 7, 'b', 5, YMM},
        {"avx512f", 7, 'b', 16, ZMM},  {"avx512dq", 7, 'b', 17, ZMM}, {"avx512cd", 7, 'b', 28, ZMM},
        {"avx512bw", 7, 'b', 30, ZMM}, {"avx512vl", 7, 'b', 31, ZMM},
    };
    unsigned saved = 0, high;
    if (kb_cpuid_bit(1, 'c', 27)) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    for (unsigned k = 0; k < sizeof known / sizeof *known; k++)
        if (!strcmp(known[k].name, feature))
            return kb_cpuid_bit(known[k].leaf, known[k].word, known[k].bit) && !(known[k].state & ~saved);
    return 0;
}

#ifdef KB_RUNTIME
/* Kernels call these by name. Microsoft's library has two only as inline functions, and its lgamma writes no global. */
double lgamma(double), ldexp(double, int);
float lgammaf(float), _hypotf(float, float);
double lgamma_r(double x, int *sign) { return (void)sign, lgamma(x); }
float lgammaf_r(float x, int *sign) { return (void)sign, lgammaf(x); }
float hypotf(float x, float y) { return _hypotf(x, y); }
__attribute__((no_builtin)) float ldexpf(float x, int exponent) { return (float)ldexp(x, exponent); }
#endif

#endif
