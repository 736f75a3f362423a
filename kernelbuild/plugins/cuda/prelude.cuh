#include <stdint.h>
#define _Bool bool

/* Unless it is told that one group at a time will do, ptxas spills registers to fit more. */
#define KB_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)
#define KB_INLINE static __device__ __forceinline__
#define KB_COLD static __device__ __noinline__
#define KB_GLOBAL
#define KB_LOCAL
#define KB_RESTRICT __restrict__
#define KB_SHARED(type, name, count) __shared__ type name[count] KB_ALIGNED(32)
#define KB_BUFFER(type, qualifier, name) type *qualifier name
#define KB_OPEN(type, name)

#define kb_group(axis) ((int64_t)blockIdx.axis)
#define kb_groups(axis) ((int64_t)gridDim.axis)
#define kb_thread(axis) ((int64_t)threadIdx.axis)
#define kb_threads(axis) ((int64_t)blockDim.axis)
#define kb_barrier() __syncthreads()
#define KB_VOTE(flag) flag = __syncthreads_or(flag)
#define kb_shuffle(value, thread) __shfl_sync(0xffffffffu, value, (int)(thread) & 31)

#define kb_bits_of32 __float_as_int
#define kb_bits_of64 __double_as_longlong
#define kb_float_of32 __int_as_float
#define kb_float_of64 __longlong_as_double
KB_INLINE uint64_t kb_magnitude(int64_t a) { return a < 0 ? 0 - (uint64_t)a : a; }
#define kb_popcount __popcll
#define kb_leading_zeros __clzll
#define kb_raise atomicMax
#define kb_add_u32(place, term) atomicAdd(place, (unsigned)(term))
#define kb_add_u64(place, term) atomicAdd((unsigned long long *)(place), (unsigned long long)(term))
#define kb_add_f32 atomicAdd
#define kb_add_f64 atomicAdd

#if defined(KB_USES_TILES_F16) || defined(KB_USES_TILES_F32)
#include <mma.h>
namespace wmma = nvcuda::wmma;

template <int depth> using kb_sums = wmma::fragment<wmma::accumulator, 16, 16, depth, float>;
template <class Tile> KB_INLINE void kb_clear_tile(Tile &tile) {
    for (int k = 0; k < tile.num_elements; k++) tile.x[k] = 0;
}

template <class Tile> KB_INLINE void kb_store_tile(float *target, int row, const Tile &tile) {
    wmma::store_matrix_sync(target, tile, row, wmma::mem_row_major);
}

typedef kb_sums<16> kb_tile_f16;
KB_INLINE void kb_multiply_tiles(kb_tile_f16 &tile, const uint16_t *a, int a_row, const uint16_t *b, int b_row) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right;
    wmma::load_matrix_sync(left, (const __half *)a, a_row);
    wmma::load_matrix_sync(right, (const __half *)b, b_row);
    wmma::mma_sync(tile, left, right, tile);
}

#if __CUDA_ARCH__ >= 800
typedef kb_sums<8> kb_tile_f32;
KB_INLINE void kb_multiply_tiles(kb_tile_f32 &tile, const float *a, int a_row, const float *b, int b_row) {
    wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, wmma::row_major> right;
    wmma::load_matrix_sync(left, a, a_row);
    wmma::load_matrix_sync(right, b, b_row);
    for (int k = 0; k < left.num_elements; k++) left.x[k] = wmma::__float_to_tf32(left.x[k]);
    for (int k = 0; k < right.num_elements; k++) right.x[k] = wmma::__float_to_tf32(right.x[k]);
    wmma::mma_sync(tile, left, right, tile);
}
#else
/* Older tensor cores have no TF32, so each thread computes half a row of the tile itself. */
struct kb_tile_f32 {
    enum { num_elements = 8 };
    float x[8];
};

KB_INLINE void kb_multiply_tiles(kb_tile_f32 &tile, const float *a, int a_row, const float *b, int b_row) {
    for (int k = 0; k < 8; k++)
        for (int j = 0; j < 8; j++)
            tile.x[j] = fma(a[threadIdx.x / 2 * a_row + k], b[k * b_row + threadIdx.x % 2 * 8 + j], tile.x[j]);
}

KB_INLINE void kb_store_tile(float *target, int row, const kb_tile_f32 &tile) {
    for (int j = 0; j < 8; j++) target[threadIdx.x / 2 * row + threadIdx.x % 2 * 8 + j] = tile.x[j];
}
#endif
#endif
