// A mock of libcuda.so.1, compiled against NVIDIA's own cuda.h. It keeps to the documented limits and errors.
//
// Work on a stream is put off until something waits for it, so a missing wait gives wrong values.
// MOCK_CUDA_DEVICES, MOCK_CUDA_MEMORY and MOCK_CUDA_ARCHITECTURE describe the machine.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "machine.h"
#include "threads.hpp"

struct CUstream_st {
    CUcontext context;
    bool blocking;
    std::deque<std::function<void()>> pending;
    long done;
};

struct CUctx_st {
    int device;
    unsigned long long id;
    CUresult sticky;
    std::vector<CUstream> streams;  // the default stream first
};

struct CUevent_st {
    CUstream stream;
    long position;
    std::shared_ptr<double> time;
};

struct CUmod_st {
    CUcontext context;
    void *library;
};

struct CUfunc_st {
    CUcontext context;
    const EmulatedKernel *kernel;
};

struct Allocation {
    size_t bytes, mapped;
    char *mapping;
    CUcontext context;
};

static std::recursive_mutex everything;
static thread_local std::vector<CUcontext> stack;
static std::set<CUcontext> contexts;
static std::map<int, CUcontext> primaries;
static std::map<CUdeviceptr, Allocation> allocations;
static std::map<std::string, long> counters;
static std::map<int, size_t> used;
static pid_t process;

static long setting(const char *name, long usual) { return getenv(name) ? atol(getenv(name)) : usual; }
static int device_count() { return setting("MOCK_CUDA_DEVICES", 2); }
static size_t memory() { return setting("MOCK_CUDA_MEMORY", 4l << 30); }
static int architecture() { return setting("MOCK_CUDA_ARCHITECTURE", 90); }

#define NEED(condition, error) \
    if (!(condition)) return CUDA_ERROR_##error
#define STARTED                                                \
    std::lock_guard<std::recursive_mutex> locked(everything); \
    NEED(process == getpid(), NOT_INITIALIZED)
#define OF_DEVICE(device) \
    STARTED;              \
    NEED(device >= 0 && device < device_count(), INVALID_DEVICE)
#define IN_CONTEXT                                               \
    STARTED;                                                     \
    NEED(!stack.empty(), INVALID_CONTEXT);                       \
    NEED(contexts.count(stack.back()), CONTEXT_IS_DESTROYED);    \
    CUcontext context = stack.back();                            \
    if (context->sticky) return context->sticky
#define ON_STREAM(stream)                                                       \
    IN_CONTEXT;                                                                 \
    if (stream <= CU_STREAM_PER_THREAD) stream = context->streams[0];          \
    NEED(stream->context == context, INVALID_HANDLE)

static void run_until(CUstream stream, long position) {
    while (stream->done < position) {
        auto work = std::move(stream->pending.front());
        stream->pending.pop_front();
        work();
        stream->done++;
    }
}

static long end_of(CUstream stream) { return stream->done + (long)stream->pending.size(); }

// The default stream and the blocking ones wait for each other.
static void enqueue(CUstream stream, std::function<void()> work) {
    CUstream usual = stream->context->streams[0];
    for (CUstream other : stream->context->streams)
        if (other != stream && stream->blocking && other->blocking && (other == usual || stream == usual))
            if (!other->pending.empty()) stream->pending.push_back([other, end = end_of(other)] { run_until(other, end); });
    stream->pending.push_back(std::move(work));
}

static CUresult finish(CUstream stream) {
    enqueue(stream, [] {});
    run_until(stream, end_of(stream));
    return stream->context->sticky;
}

static const Allocation *find(CUdeviceptr address, size_t bytes) {
    auto found = allocations.upper_bound(address);
    if (found == allocations.begin()) return nullptr;
    --found;
    return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

static CUcontext new_context(int device) {
    static unsigned long long ids;
    CUcontext context = new CUctx_st{device, ++ids};
    context->streams.push_back(new CUstream_st{context, true});
    contexts.insert(context);
    return context;
}

extern "C" {

// What has happened so far: uploaded, downloaded and exchanged bytes, launches, and so on.
long mock_count(const char *name) {
    std::lock_guard<std::recursive_mutex> locked(everything);
    return counters[name];
}

CUresult cuInit(unsigned flags) {
    NEED(!flags, INVALID_VALUE);
    NEED(!process || process == getpid(), NOT_INITIALIZED);
    NEED(device_count(), NO_DEVICE);
    process = getpid();
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) \
    if (error == CUDA_ERROR_##code) return *name = "CUDA_ERROR_" #code, CUDA_SUCCESS;
    NAME(INVALID_VALUE) NAME(OUT_OF_MEMORY) NAME(NOT_INITIALIZED) NAME(NO_DEVICE) NAME(INVALID_DEVICE)
    NAME(INVALID_IMAGE) NAME(INVALID_CONTEXT) NAME(NO_BINARY_FOR_GPU) NAME(INVALID_HANDLE) NAME(NOT_FOUND)
    NAME(LAUNCH_OUT_OF_RESOURCES) NAME(CONTEXT_IS_DESTROYED) NAME(MISALIGNED_ADDRESS) NAME(LAUNCH_FAILED)
    NAME(NOT_SUPPORTED) NAME(NOT_READY)
    return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) {
    STARTED;
    return *count = device_count(), CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index) {
    OF_DEVICE(index);
    return *device = index, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    OF_DEVICE(device);
    return snprintf(name, length, "Emulated GPU %c", 'A' + device), CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    OF_DEVICE(device);
    return *bytes = memory(), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute key, CUdevice device) {
    OF_DEVICE(device);
#define ATTRIBUTE(name, answer) \
    if (key == CU_DEVICE_ATTRIBUTE_##name) return *value = answer, CUDA_SUCCESS;
    ATTRIBUTE(MAX_THREADS_PER_BLOCK, 1024) ATTRIBUTE(WARP_SIZE, 32) ATTRIBUTE(MULTIPROCESSOR_COUNT, 4)
    ATTRIBUTE(MAX_BLOCK_DIM_X, 1024) ATTRIBUTE(MAX_BLOCK_DIM_Y, 1024) ATTRIBUTE(MAX_BLOCK_DIM_Z, 64)
    ATTRIBUTE(MAX_GRID_DIM_X, 2147483647) ATTRIBUTE(MAX_GRID_DIM_Y, 65535) ATTRIBUTE(MAX_GRID_DIM_Z, 65535)
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10) ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65536)
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, architecture() / 10) ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, architecture() % 10)
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    OF_DEVICE(device);
    return *major = architecture() / 10, *minor = architecture() % 10, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    OF_DEVICE(device);
    if (!primaries[device]) primaries[device] = new_context(device);
    return *context = primaries[device], CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    OF_DEVICE(device);
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned, CUdevice device) {
    OF_DEVICE(device);
    return stack.push_back(*context = new_context(device)), CUDA_SUCCESS;
}

CUresult cuCtxDetach(CUcontext context) {
    STARTED;
    NEED(!stack.empty() && stack.back() == context && contexts.erase(context), INVALID_CONTEXT);
    return stack.pop_back(), CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    STARTED;
    NEED(contexts.count(context), INVALID_CONTEXT);
    return stack.push_back(context), CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    STARTED;
    NEED(!stack.empty(), INVALID_CONTEXT);
    if (context) *context = stack.back();
    return stack.pop_back(), CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    STARTED;
    return *context = stack.empty() ? nullptr : stack.back(), CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    IN_CONTEXT;
    return *device = context->device, CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    STARTED;
    NEED(contexts.count(context), INVALID_CONTEXT);
    return *id = context->id, CUDA_SUCCESS;
}

// After a reset a context has the same handle and another number, and its old addresses are given out again.
void mock_renumber(CUcontext context) { context->id += 1ull << 32; }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    static thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
    return std::swap(own, *mode), CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    IN_CONTEXT;
    for (CUstream stream : context->streams) finish(stream);
    return context->sticky;
}

// New memory holds junk, and is followed by a page that cannot be touched.
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    IN_CONTEXT;
    NEED(bytes, INVALID_VALUE);
    NEED(bytes <= memory() && used[context->device] <= memory() - bytes, OUT_OF_MEMORY);
    size_t page = getpagesize(), aligned = (bytes + 255) / 256 * 256, open = (aligned + page - 1) / page * page;
    char *mapping = (char *)mmap(nullptr, open + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    NEED(mapping != MAP_FAILED, OUT_OF_MEMORY);
    mprotect(mapping + open, page, PROT_NONE);
    *address = (CUdeviceptr)memset(mapping + open - aligned, 0x7b, aligned);
    allocations[*address] = {bytes, open + page, mapping, context};
    used[context->device] += bytes, counters["allocated"] += bytes, counters["allocations"]++;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    NEED(allocations.count(address), INVALID_VALUE);
    cuCtxSynchronize();
    Allocation freed = allocations.extract(address).mapped();
    used[freed.context->device] -= freed.bytes, counters["allocated"] -= freed.bytes;
    return munmap(freed.mapping, freed.mapped), CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute key, CUdeviceptr address) {
    STARTED;
    const Allocation *found = find(address, 1);
    NEED(found, INVALID_VALUE);
    if (key == CU_POINTER_ATTRIBUTE_CONTEXT) return *(CUcontext *)answer = found->context, CUDA_SUCCESS;
    NEED(key == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, INVALID_VALUE);
    return *(int *)answer = found->context->device, CUDA_SUCCESS;
}

// The host's memory is pageable: it is staged at once on the way up, and the call waits on the way down.
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream) {
    ON_STREAM(stream);
    NEED(find(target, bytes) && !find((CUdeviceptr)source, 1), INVALID_VALUE);
    counters["uploaded"] += bytes, counters["uploads"]++;
    enqueue(stream, [=, staged = std::string((const char *)source, bytes)] { memcpy((void *)target, staged.data(), bytes); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream) {
    ON_STREAM(stream);
    NEED(find(source, bytes) && !find((CUdeviceptr)target, 1), INVALID_VALUE);
    counters["downloaded"] += bytes, counters["downloads"]++;
    enqueue(stream, [=] { memcpy(target, (void *)source, bytes); });
    return finish(stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes) {
    CUresult error = cuMemcpyHtoDAsync(target, source, bytes, nullptr);
    return error ? error : cuStreamSynchronize(nullptr);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes) {
    return cuMemcpyDtoHAsync(target, source, bytes, nullptr);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t bytes,
                           CUstream stream) {
    ON_STREAM(stream);
    const Allocation *there = find(target, bytes), *here = find(source, bytes);
    NEED(there && here && there->context == to && here->context == from, INVALID_VALUE);
    counters["exchanged"] += bytes;
    return enqueue(stream, [=] { memcpy((void *)target, (void *)source, bytes); }), CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    NEED(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    return context->streams.push_back(*stream = new CUstream_st{context, !flags}), CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ON_STREAM(stream);
    return finish(stream);
}

CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    NEED(flags < 8, INVALID_VALUE);
    return *event = new CUevent_st{}, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ON_STREAM(stream);
    auto time = std::make_shared<double>(-1);
    enqueue(stream, [time] {
        timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        *time = now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
    });
    return *event = {stream, end_of(stream), time}, CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ON_STREAM(stream);
    NEED(!flags, INVALID_VALUE);
    counters["ordered"]++;
    if (event->stream) enqueue(stream, [recorded = *event] { run_until(recorded.stream, recorded.position); });
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    STARTED;
    if (event->stream) run_until(event->stream, event->position);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    STARTED;
    NEED(start->time && end->time, INVALID_HANDLE);
    NEED(*start->time >= 0 && *end->time >= 0, NOT_READY);
    return *milliseconds = *end->time - *start->time, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }

// The image is what the stand-in for nvcc makes. A real fat binary has nothing that this device can run.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    NEED(*(const unsigned *)image != 0xba55ed50, NO_BINARY_FOR_GPU);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    NEED(!memcmp(image, ELFMAG, SELFMAG), INVALID_IMAGE);
    // The file stays open, so that no later module gets its name.
    int file = memfd_create("module", MFD_CLOEXEC);
    ssize_t bytes = header->e_shoff + header->e_shnum * header->e_shentsize;
    NEED(write(file, image, bytes) == bytes, OUT_OF_MEMORY);
    void *library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    NEED(library, INVALID_IMAGE);
    NEED(*(int *)dlsym(library, "lowest_architecture") <= architecture(), NO_BINARY_FOR_GPU);
    *(Machine **)dlsym(library, "machine") = &threads::machine;
    counters["modules"]++;
    return *module = new CUmod_st{context, library}, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    auto kernel = (const EmulatedKernel *)dlsym(module->library, (std::string("emulated_") + name).c_str());
    NEED(kernel, NOT_FOUND);
    return *function = new CUfunc_st{module->context, kernel}, CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute key, CUfunction function) {
    IN_CONTEXT;
    NEED(key == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, INVALID_VALUE);
    return *value = function->kernel->most_threads, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **parameters, void **extra) {
    ON_STREAM(stream);
    NEED(function->context == context, INVALID_HANDLE);
    NEED(gx && gy && gz && gx <= 2147483647 && gy <= 65535 && gz <= 65535, INVALID_VALUE);
    NEED(bx && by && bz && bx <= 1024 && by <= 1024 && bz <= 64 && bx * by * bz <= 1024, INVALID_VALUE);
    NEED(shared <= 48 << 10 && !(parameters && extra), INVALID_VALUE);
    NEED(bx * by * bz <= (unsigned)function->kernel->most_threads, LAUNCH_OUT_OF_RESOURCES);
    std::vector<unsigned long long> values;
    for (const unsigned char *size = function->kernel->sizes; *size; size++)
        memcpy(&values.emplace_back(), *parameters++, *size);
    NEED(values.size() * 8 <= 32764, INVALID_VALUE);
    static CUstream previous;
    counters["launches"]++, counters["launches on " + std::to_string(context->device)]++;
    counters["changes of stream"] += stream != previous, previous = stream;
    counters["last grid"] = 1l * gx * gy * gz, counters["last block"] = bx * by * bz;
    enqueue(stream, [=]() mutable {
        std::vector<void *> places;
        for (auto &value : values) places.push_back(&value);
        if (!context->sticky) context->sticky = threads::run(function->kernel, {gx, gy, gz}, {bx, by, bz}, places.data());
    });
    return CUDA_SUCCESS;
}
}
