/* What docs/plugins.md asks of a prelude, for a device that has doubles and atomics of 64 bits. */
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

typedef char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;
typedef uchar uint8_t; typedef ushort uint16_t; typedef uint uint32_t; typedef ulong uint64_t;
#define _Bool bool
#define INT64_MIN LONG_MIN

#define KB_KERNEL(threads) kernel void
#define KB_INLINE static
#define KB_COLD static
#define KB_GLOBAL global
#define KB_LOCAL local
#define KB_RESTRICT
#define KB_SHARED(type, name, count) local type name[count] KB_ALIGNED(16)
#define KB_BUFFER(type, qualifier, name) global char *name##_memory, long name##_start
#define KB_OPEN(type, name) global type *name = (global type *)(name##_memory + name##_start);

enum { axis_x, axis_y, axis_z };
#define kb_group(axis) ((long)get_group_id(axis_##axis))
#define kb_groups(axis) ((long)get_num_groups(axis_##axis))
#define kb_thread(axis) ((long)get_local_id(axis_##axis))
#define kb_threads(axis) ((long)get_local_size(axis_##axis))
#define kb_barrier() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)
#define KB_VOTE(flag) kb_barrier(); kb_vote[0] = 0; kb_barrier(); if (flag) kb_vote[0] = 1; kb_barrier(); flag = kb_vote[0]

#define kb_bits_of32(a) as_uint(a)
#define kb_bits_of64(a) as_ulong(a)
#define kb_float_of32(a) as_float(a)
#define kb_float_of64(a) as_double(a)
#define kb_magnitude(a) abs(a)
#define kb_popcount(a) popcount(a)
#define kb_leading_zeros(a) clz(a)
#define kb_raise(place, value) atomic_max(place, value)
#define kb_add_u32(place, term) atomic_add(place, term)
#define kb_add_u64(place, term) atom_add(place, term)

#define ATOMIC_SUM(name, real, word, exchange)                                                        \
    static void name(global real *place, real term) {                                                 \
        word old;                                                                                     \
        do old = *(volatile global word *)place;                                                      \
        while (exchange((global word *)place, old, as_##word(as_##real(old) + term)) != old);         \
    }
ATOMIC_SUM(kb_add_f32, float, uint, atomic_cmpxchg)
ATOMIC_SUM(kb_add_f64, double, ulong, atom_cmpxchg)
