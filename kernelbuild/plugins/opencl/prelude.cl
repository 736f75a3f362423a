#pragma OPENCL FP_CONTRACT OFF
#ifdef KB_USES_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
#define _Bool bool
#define INT64_MIN LONG_MIN

#define KB_KERNEL(threads) __kernel void
#define KB_INLINE static inline
#define KB_COLD static
#define KB_GLOBAL __global
#define KB_LOCAL __local
#define KB_RESTRICT restrict
#define KB_SHARED(type, name, count) __local type name[count] KB_ALIGNED(16)
/* The host cannot point into a buffer, so an array comes as a buffer and an offset. */
#define KB_BUFFER(type, qualifier, name) __global type *qualifier name##__base, long name##__offset
#define KB_OPEN(type, name) __global type *name = (__global type *)((__global char *)name##__base + name##__offset);

#define KB_AXIS_x 0
#define KB_AXIS_y 1
#define KB_AXIS_z 2
#define kb_group(axis) ((long)get_group_id(KB_AXIS_##axis))
#define kb_groups(axis) ((long)get_num_groups(KB_AXIS_##axis))
#define kb_thread(axis) ((long)get_local_id(KB_AXIS_##axis))
#define kb_threads(axis) ((long)get_local_size(KB_AXIS_##axis))
#define kb_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define KB_VOTE(flag)                      \
    kb_barrier();                          \
    if (!get_local_id(0)) kb_vote[0] = 0;  \
    kb_barrier();                          \
    if (flag) atomic_or(kb_vote, 1);       \
    kb_barrier();                          \
    flag = kb_vote[0]

#define kb_bits_of32 as_uint
#define kb_bits_of64 as_ulong
#define kb_float_of32 as_float
#define kb_float_of64 as_double
#define kb_magnitude abs
#define kb_popcount popcount
#define kb_leading_zeros clz
#define kb_raise atomic_max
#define kb_add_u32 atomic_add

#if defined(KB_USES_SINGLE_DIVISION) && defined(KB_MATH_STRICT) && defined(KB_ROUGH_DIVISION)
/* A double has over twice the digits, so rounding twice does no harm. `volatile` stops a compiler from undoing it. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
KB_INLINE double kb_widened(float a) {
    volatile double wide = a;
    return wide;
}
#define kb_div32(a, b) ((float)(kb_widened(a) / (b)))
#define kb_sqrt32(a) ((float)sqrt(kb_widened(a)))
#endif

#ifdef KB_USES_ATOMIC_U64
/* Atomics of 64 bits are optional. The halves can be added apart, as nothing reads the sum meanwhile. */
KB_INLINE void kb_add_u64(__global ulong *place, ulong term) {
    uint low = (uint)term, before = atomic_add((__global uint *)place, low);
    uint high = (uint)(term >> 32) + (before + low < low);
    if (high) atomic_add((__global uint *)place + 1, high);
}
#endif
#ifdef KB_USES_ATOMIC_F32
KB_INLINE void kb_add_f32(__global float *place, float term) {
    for (uint seen = 0, old = 1; old != seen;)
        old = seen, seen = atomic_cmpxchg((__global uint *)place, old, as_uint(as_float(old) + term));
}
#endif
#ifdef KB_USES_ATOMIC_F64
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
KB_INLINE void kb_add_f64(__global double *place, double term) {
    for (ulong seen = 0, old = 1; old != seen;)
        old = seen, seen = atom_cmpxchg((__global ulong *)place, old, as_ulong(as_double(old) + term));
}
#endif

#ifdef KB_USES_IMAGES
/* `first` is where the array starts in the image, in floats. It is negative if the array is too large for an image. */
#define KB_IMAGE_PARAMETER(name) __read_only image1d_buffer_t name##__image, long name##__first
#define KB_IMAGE(name) name##__image, name##__first, name
KB_INLINE float4 kb_pixel(__read_only image1d_buffer_t image, long first, __global const float *array, long at) {
    return first < 0 ? vload4(0, array + at) : as_float4(read_imageui(image, (int)((first + at) >> 2)));
}

KB_INLINE float kb_texel(__read_only image1d_buffer_t image, long first, __global const float *array, long at) {
    if (first < 0) return array[at];
    float4 pixel = as_float4(read_imageui(image, (int)((first + at) >> 2)));
    float2 pair = (first + at) & 2 ? pixel.hi : pixel.lo;
    return (first + at) & 1 ? pair.y : pair.x;
}
#endif
