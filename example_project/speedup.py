"""Time each compiled kernel beside the NumPy function that it was built from."""

import time

import numpy as np
from terrain import _fast, kernels


def run(function, arguments):
    """The best of three times, and the result, or the first argument if that is changed in place."""
    times = []
    for _ in range(3):
        first = arguments[0].copy()
        started = time.perf_counter()
        result = function(first, *arguments[1:])
        times.append(time.perf_counter() - started)
    return min(times), first if result is None else result


def main():
    random = np.random.default_rng(0)
    axis = np.linspace(0, 20, 2000)
    z = 100 * np.sin(axis)[:, None] * np.cos(axis) + random.random((2000, 2000))
    cases = {
        "hillshade": (z, 30.0, 5.5, 0.8),
        "erode": (z, 0.2, 10),
        "inverse_distance": (*random.uniform(0, 20, (3, 500)), axis[::5].copy(), axis[::5].copy()),
    }
    print(f"{'':18}{'NumPy':>10}{'compiled':>12}{'speed-up':>10}")
    for name, arguments in cases.items():
        slow, expected = run(getattr(kernels, name), arguments)
        fast, actual = run(getattr(_fast, name), arguments)
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)
        print(f"{name:18}{slow * 1e3:7.1f} ms{fast * 1e3:9.1f} ms{slow / fast:9.1f}x")
    print(f"The results agree. Instruction set: {_fast.cpu_openmp.__isa__}")


if __name__ == "__main__":
    main()
