// What an emulated module and the mock driver share.
#pragma once

struct Index {
    unsigned x, y, z;
};

struct Machine {
    Index thread, block, threads, blocks;
    int (*barrier)(int vote);
    // Waits for the whole warp, and gives the value that one of its threads brought.
    unsigned long long (*shuffle)(unsigned long long value, int lane);
    void (*misaligned)();
};

struct EmulatedKernel {
    void (*run)(void **parameters);
    int most_threads;
    const unsigned char *sizes;  // of each parameter, and then 0
};
