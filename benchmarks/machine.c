/* The limits of this machine, on all its cores: memory bandwidth and the peak rate of fused multiply-adds. */
#include <omp.h>
#include <stdlib.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define BYTES 64
#define STREAM _mm512_stream_pd
#elif defined(__AVX__)
#define BYTES 32
#define STREAM _mm256_stream_pd
#else
#define BYTES 16
#define STREAM(place, value) (*(vector *)(place) = (value))
#endif

typedef double vector __attribute__((vector_size(BYTES)));
enum { LENGTH = (128 << 20) / BYTES, CHAINS = 12, ROUNDS = 2000000 };
static volatile double sink;

/* Bytes a second in STREAM's triad on arrays of 128 MB, with the better of plain and non-temporal stores. */
double bandwidth(void) {
    static vector *arrays[3];
    for (int k = 0; k < 3 && !arrays[2]; k++) {
        vector *array = aligned_alloc(2 << 20, (size_t)LENGTH * BYTES + (2 << 20));
#ifdef MADV_HUGEPAGE
        madvise(array, (size_t)LENGTH * BYTES, MADV_HUGEPAGE);
#endif
        array += 17 * k;
#pragma omp parallel for
        for (long i = 0; i < LENGTH; i++) array[i] = (vector){0} + 1;
        arrays[k] = array;
    }
    vector *a = arrays[0], *b = arrays[1], *c = arrays[2];
    double best = 1e9;
    for (int round = 0; round < 8; round++) {
        double started = omp_get_wtime();
#pragma omp parallel for
        for (long i = 0; i < LENGTH; i++) {
            if (round % 2) STREAM((double *)(a + i), b[i] + 3 * c[i]);
            else a[i] = b[i] + 3 * c[i];
        }
        double seconds = omp_get_wtime() - started;
        if (seconds < best) best = seconds;
    }
    return 3.0 * LENGTH * BYTES / best;
}

/* Operations a second on f64, counting a fused multiply-add as two. */
double peak(void) {
    double started = omp_get_wtime();
#pragma omp parallel
    {
        vector chains[CHAINS], x = (vector){0} + sink;
        for (int k = 0; k < CHAINS; k++) chains[k] = x + (double)k;
        for (long i = 0; i < ROUNDS; i++)
#pragma GCC unroll 12
            for (int k = 0; k < CHAINS; k++) chains[k] = chains[k] * x + x;
        for (int k = 0; k < CHAINS; k++) sink = chains[k][0] * 0;
    }
    return 2.0 * omp_get_max_threads() * ROUNDS * CHAINS * (BYTES / 8) / (omp_get_wtime() - started);
}
