// The part of CUDA C++ that generated kernels use, for the CPU. Blocks run one at a time, and threads are fibres.
#include "machine.h"

extern "C" {
Machine *machine;
int lowest_architecture = LOWEST_ARCHITECTURE;
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads, groups)
#define __shared__ static
#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->threads)
#define gridDim (machine->blocks)
#define NAN __builtin_nanf("")
#define INFINITY __builtin_inff()
#define __syncthreads() machine->barrier(0)
#define __syncthreads_or(vote) machine->barrier(vote)
#define __popcll __builtin_popcountll

template <class To, class From> static inline To bits_as(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

static inline int __float_as_int(float x) { return bits_as<int>(x); }
static inline float __int_as_float(int x) { return bits_as<float>(x); }
static inline long long __double_as_longlong(double x) { return bits_as<long long>(x); }
static inline double __longlong_as_double(long long x) { return bits_as<double>(x); }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

template <class T> static inline T __shfl_sync(unsigned, T value, int lane) {
    return bits_as<T>(machine->shuffle(bits_as<unsigned long long>(value), lane));
}

template <class T> static inline T atomicAdd(T *place, T term) {
    T old = *place;
    return *place += term, old;
}

static inline unsigned atomicMax(unsigned *place, unsigned value) {
    unsigned old = *place;
    return *place = old < value ? value : old, old;
}

#define MATH(name, parameters, ...)                                                                  \
    static inline float name parameters(float) { return __builtin_##name##f(__VA_ARGS__); }          \
    static inline double name parameters(double) { return __builtin_##name(__VA_ARGS__); }
#define ONE(T) (T a)
#define TWO(T) (T a, T b)
#define THREE(T) (T a, T b, T c)
#define SCALED(T) (T a, int b)
#define UNARY(name) MATH(name, ONE, a)
#define BINARY(name) MATH(name, TWO, a, b)
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(cbrt)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(remainder) BINARY(nextafter) BINARY(copysign)
MATH(fma, THREE, a, b, c) MATH(ldexp, SCALED, a, b)

// A GPU faults on a vector that is not aligned to its size.
template <class T, int lanes> struct Vector {
    T values[lanes];
    void operator=(const Vector &other) {
        if (((unsigned long)this | (unsigned long)&other) % sizeof values) machine->misaligned();
        __builtin_memcpy(values, other.values, sizeof values);
    }
};

typedef Vector<float, 2> float2;
typedef Vector<float, 4> float4;
typedef Vector<int, 2> int2;
typedef Vector<int, 4> int4;
typedef Vector<unsigned, 2> uint2;
typedef Vector<unsigned, 4> uint4;
typedef Vector<double, 2> double2;
typedef Vector<long, 2> long2;
typedef Vector<unsigned long, 2> ulong2;

template <auto kernel> struct Entry;
template <class... Parameters, void (*kernel)(Parameters...)> struct Entry<kernel> {
    static constexpr unsigned char sizes[] = {sizeof(Parameters)..., 0};
    Entry(Parameters... values) { kernel(values...); }
    // Braces evaluate from left to right.
    static void run(void **parameters) { Entry{*(Parameters *)*parameters++...}; }
};

#define EMULATE(name, threads) \
    extern "C" const EmulatedKernel emulated_##name = {Entry<name>::run, threads, Entry<name>::sizes};
