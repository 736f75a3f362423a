/* What the system says of the cores that this process may use, and of their load. Times are in nanoseconds. */
#include <limits.h>
#include <stdio.h>

#if defined(__linux__)

#include <sys/resource.h>
#include <unistd.h>

#ifndef KB_ROOT
#define KB_ROOT ""
#endif

/* The calling thread's affinity, which may change at any time. */
static int usable_cores(void) {
    static _Thread_local uint32_t asked;
    static _Thread_local int count;
    if (!count || asked != kb_shared->tick) {
        cpu_set_t cores;
        count = sched_getaffinity(0, sizeof cores, &cores) ? INT_MAX : CPU_COUNT(&cores);
        asked = kb_shared->tick;
    }
    return count;
}

/* The first two numbers in a file of a cgroup, as far as it has them. */
KB_COLD static void read_cgroup(const char *mount, const char *group, const char *name, long *first, long *second) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, KB_ROOT "/sys/fs/cgroup%s%s/%s", mount, group, name);
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (fscanf(file, "%ld %ld", first, second) < 1) *first = 0;
    fclose(file);
}

/* The least quota of the process's cgroup and of those above it, rounded up to whole cores. In a container, the root of
 * the mount may be the container's own group, and the directories that the path names are then missing. */
KB_COLD static int quota_cores(void) {
    long least = INT_MAX;
    char line[PATH_MAX / 2];
    FILE *groups = fopen(KB_ROOT "/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) {
        /* A line is `0::/path` in version 2, and like `4:cpu,cpuacct:/path` in version 1. */
        char *names = strchr(line, ':'), *group = names ? strchr(names + 1, ':') : 0;
        if (!group) continue;
        _Bool unified = group == names + 1;
        char *cpu = (*names = *group = ',', strstr(names, ",cpu,"));
        if (!unified && !(cpu && cpu < group)) continue;
        group++;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            long quota = 0, period = 0;
            *end = 0;
            read_cgroup(unified ? "" : "/cpu", group, unified ? "cpu.max" : "cpu.cfs_quota_us", &quota, &period);
            if (quota > 0 && !unified) read_cgroup("/cpu", group, "cpu.cfs_period_us", &period, &period);
            if (quota > 0 && period > 0 && (quota - 1) / period < least) least = (quota - 1) / period + 1;
        }
    }
    if (groups) fclose(groups);
    return (int)least;
}

/* What a hypervisor has stolen is not counted. Nor are processes with a lower priority, which give way by themselves. */
KB_COLD static int64_t time_of_all(void) {
    cpu_set_t cores;
    char line[256];
    long long ticks = 0, user, nice, system;
    int core, is_nice = getpriority(PRIO_PROCESS, (id_t)getpid()) > 0;
    FILE *file = sched_getaffinity(getpid(), sizeof cores, &cores) ? 0 : fopen(KB_ROOT "/proc/stat", "re");
    if (!file) return 0;
    while (fgets(line, sizeof line, file) && line[0] == 'c')
        if (line[3] != ' ' && sscanf(line, "cpu%d %lld %lld %lld", &core, &user, &nice, &system) == 4 &&
            CPU_ISSET(core, &cores))
            ticks += user + system + nice * is_nice;
    fclose(file);
    return ticks * (1000 * KB_MILLISECONDS / sysconf(_SC_CLK_TCK));
}

#else

/* OpenMP has counted them. */
static int usable_cores(void) { return INT_MAX; }
static int quota_cores(void) { return INT_MAX; }

#if defined(__APPLE__)

#include <mach/mach.h>

static int64_t time_of_all(void) {
    static host_t host;
    host_cpu_load_info_data_t load;
    mach_msg_type_number_t count = HOST_CPU_LOAD_INFO_COUNT;
    if (!host) host = mach_host_self();
    if (host_statistics(host, HOST_CPU_LOAD_INFO, (host_info_t)&load, &count)) return 0;
    return ((int64_t)load.cpu_ticks[CPU_STATE_USER] + load.cpu_ticks[CPU_STATE_SYSTEM]) * 10 * KB_MILLISECONDS;
}

#elif !defined(_WIN32)

static int64_t time_of_all(void) { return 0; }

#endif
#endif

#ifdef _WIN32

/* These count in units of 100 ns. The system's time in the kernel includes its idle time. */
__declspec(dllimport) int GetSystemTimes(int64_t *idle, int64_t *kernel, int64_t *user);
__declspec(dllimport) int GetProcessTimes(void *process, int64_t *start, int64_t *end, int64_t *kernel, int64_t *user);
__declspec(dllimport) void *GetCurrentProcess(void);

static kb_load read_load(void) {
    int64_t all[3] = {0}, own[4] = {0};
    GetSystemTimes(all, all + 1, all + 2);
    GetProcessTimes(GetCurrentProcess(), own, own + 1, own + 2, own + 3);
    return (kb_load){kb_now(), (all[1] + all[2] - all[0]) * 100, (own[2] + own[3]) * 100};
}

#else

static kb_load read_load(void) { return (kb_load){kb_now(), time_of_all(), kb_clock(CLOCK_PROCESS_CPUTIME_ID)}; }

#endif
