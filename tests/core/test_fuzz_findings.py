"""The kinds of fault that the fuzzer has found, each as the smallest kernel that showed it."""

import numpy as np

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
