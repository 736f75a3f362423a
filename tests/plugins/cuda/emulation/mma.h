// WMMA for the CPU. Each thread holds 8 elements of an accumulator, and the whole of an operand.
#pragma once

struct __half {
    unsigned short bits;
    operator float() const {
        int exponent = bits >> 10 & 31, fraction = bits & 1023;
        float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                    : ldexp((float)(fraction + (exponent ? 1024 : 0)), (exponent ? exponent : 1) - 25);
        return bits >> 15 ? -size : size;
    }
};

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major };

template <class Use, int m, int n, int k, class T, class Layout = void> struct fragment {
    static constexpr bool sums = __is_same(Use, accumulator);
    static constexpr int width = __is_same(Use, matrix_a) ? k : n, num_elements = sums ? m * n / 32 : 16 * k;
    static_assert(m == 16 && n == 16 && (sums || k == (__is_same(T, __half) ? 16 : 8)));
    static_assert(__CUDA_ARCH__ >= 800 || k == 16);
    float x[num_elements];
};

// Every operation needs the whole warp, a pointer that is aligned to 32 bytes, and rows of a multiple of 16 bytes.
template <class T> static int meet(const T *place, unsigned row) {
    if ((unsigned long)place % 32 || row * sizeof(T) % 16) machine->misaligned();
    machine->shuffle(0, 0);
    return (threadIdx.x + blockDim.x * threadIdx.y) % 32;
}

static inline float __float_to_tf32(float value) {
    return value != value ? value : __int_as_float((__float_as_int(value) + 0x1000) & ~0x1fff);
}

template <class Fragment, class T> static void load_matrix_sync(Fragment &tile, const T *source, unsigned row) {
    meet(source, row);
    for (int at = 0; at < tile.num_elements; at++) tile.x[at] = source[at / tile.width * row + at % tile.width];
}

// A thread's elements lie in a column, which no kernel should rely on.
template <class Fragment> static void store_matrix_sync(float *target, const Fragment &tile, unsigned row, layout_t) {
    int lane = meet(target, row);
    for (int at = 0; at < 8; at++) target[(lane / 16 * 8 + at) * row + lane % 16] = tile.x[at];
}

template <class Sums, class A, class B> static void mma_sync(Sums &result, const A &a, const B &b, const Sums &start) {
    int lane = meet((float *)0, 0);
    for (int at = 0; at < 8; at++) {
        double sum = start.x[at];
        for (int k = 0; k < a.width; k++) sum += (double)a.x[(lane / 16 * 8 + at) * a.width + k] * b.x[k * 16 + lane % 16];
        result.x[at] = sum;
    }
}
}  // namespace nvcuda::wmma
