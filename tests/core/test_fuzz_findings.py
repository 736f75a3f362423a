"""The kinds of fault that the fuzzer has found, each as the smallest kernel that showed it."""

import numpy as np

import kernelbuild
from kernelbuild.testing import assert_same, interpreted


def test_a_function_can_be_defined_in_a_loop():
    def scale(a):
        for i in range(len(a)):

            def power(k, x):
                return 1.0 if k == 0 else x * power(k - 1, x)

            def shifted(x, by=i):
                return x + by

            a[i] = power(i % 3, float(shifted(a[i])))

    assert_same(scale, interpreted(scale, "f64[:]"), np.arange(40.0))


def test_extents_that_are_equal_in_a_circle_compile():
    def circle(b, c):
        t = c[:, 2]
        b[3, ::2] = t[::-2]
        return b[:, :-1].T ^ t[:0:-1][:, None], b[2, -1] + c[0, 1]

    compiled = interpreted(circle, "uint8[4, :], uint8[:, 4]", stage="linearise")
    for length in (1, 4, 5):
        assert_same(circle, compiled, *(np.arange(4 * length, dtype=np.uint8).reshape(s) for s in ((4, -1), (-1, 4))))


def test_a_temporary_whose_use_folds_away_is_dropped():
    def folded(a, b, c):
        c -= np.sum(0 // (np.arange(len(b))[1::2, None] + np.arange(len(a))) < 1, axis=0)

    assert_same(folded, interpreted(folded, "f64[:], f64[:], f64[:]", stage="linearise"), *np.ones((3, 5)))


def test_the_size_of_a_stride_survives_the_c_compilers_peepholes():
    def kernel(a, b):
        u = np.maximum(
            a[1:-3, 4:, 4:] + b[3:-1, 2:-2, 1:-3] * 3 - b[2:-2, 0:-4, 1:-3] * 2 + a[1:-3, 3:-1, 0:-4] * 3,
            b[2:-2, 1:-3, 2:-2] - b[2:-2, 4:, 2:-2] * 3 - b[2:-2, 1:-3, 3:-1] * 3 + b[2:-2, 0:-4, 0:-4],
        )
        return u[2:-2, 2:-2, 3:-1] + u[4:, 3:-1, 3:-1] + u[1:-3, 4:, 3:-1] * 2

    a, b = (np.random.default_rng(k).integers(-9, 9, (10, 9, 10), np.int16).copy("F") for k in range(2))
    native = kernelbuild.compile(kernel, "i16[:, :, :], i16[:, :, :]", schedule=["try swap i*"])
    assert_same(kernel, native, a, b)
