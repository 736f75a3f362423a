"""What is special on Windows about a running kernel. Windows Python runs this."""

import math
import signal
import threading
import time

import hazards
import numpy as np

import kernelbuild
from kernelbuild.testing import assert_same


def absent_from_the_library(x, y, n):
    return np.hypot(x, y), np.ldexp(x, n), math.lgamma(float(x[0]))


def gap(a, b):
    return abs(a - b)


def is_interrupted(function, *arguments):
    """As for Ctrl-C, the handler runs in another thread."""
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    try:
        function(*arguments)
    except KeyboardInterrupt as error:
        time.sleep(0.1)
        return error.__context__ is None


x = np.linspace(4.5, 9, 37, dtype=np.float32)
orbits = {}
signal.signal(signal.SIGINT, signal.default_int_handler)
for target in ("cpu_openmp", "llvm"):
    compiled = kernelbuild.compile(absent_from_the_library, "f32[:], f32[:], i32[:]", target=target)
    assert_same(absent_from_the_library, compiled, x, x[::-1], np.arange(-160, 99, 7, dtype=np.int32))
    ufunc = kernelbuild.compile(gap, ["i32, i32", "i64, i64"], target=target, layout="(),()->()")
    for dtype in (np.intc, np.long, np.longlong):
        assert_same(gap, ufunc, x.astype(dtype), x.astype(dtype)[::-1])
    orbits[target] = kernelbuild.compile(hazards.orbits, "f64[:], int", target=target)
    # From the second target on, the modules take turns in front of each other.
    for kernel in [*orbits.values()] * 2:
        assert is_interrupted(kernel, np.full(10**5, 0.3), 10**18)
        assert_same(hazards.orbits, kernel, np.full(9, 0.3), 3)
    assert is_interrupted(time.sleep, 100)
    print(target)
