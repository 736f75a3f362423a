"""Compares the installed workloads with their source, on awkward arguments. Runs where NumPy alone is installed."""

import itertools
import runpy
import sys
from pathlib import Path

import native_kernels
import numpy as np

ROOT = Path(__file__).parents[2]
PLAIN = runpy.run_path(str(ROOT / "kernelbuild/testing/corpus/workloads.py"))
assert_same = runpy.run_path(str(ROOT / "kernelbuild/testing/comparison.py"))["assert_same"]
RANDOM = np.random.default_rng(0)


def f64(*shape, low=0.5, high=1.5):
    return RANDOM.uniform(low, high, shape)


def f32(*shape, low=-1.0, high=1.0):
    return f64(*shape, low=low, high=high).astype(np.float32)


def sparse(rows, columns):
    indptr = np.concatenate([[0], np.cumsum(RANDOM.integers(0, 2 * min(columns, 10) + 1, rows))]).astype(np.int32)
    indices = RANDOM.integers(-columns, max(columns, 1), indptr[-1]).astype(np.int32)
    return indptr, indices, f64(indptr[-1]), f64(columns)


ARGUMENTS = {
    "axpby": lambda m, n: (2.5, f64(m * n), -0.75, f64(m * n), f64(m * n)),
    "black_scholes": lambda m, n: (f64(m * n), f64(m * n), f64(m * n), 0.02, 0.3),
    "jacobi2d": lambda m, n: (f64(m, n), f64(m, n), 2),
    "heat3d": lambda m, n: (f64(m, 5, n), 0.1, 2),
    "limited_diffusion": lambda m, n: (f64(3, m, n), 0.025, f64(3, m, n)),
    "lattice_boltzmann": lambda m, n: (f64(9, m, n), f64(9, m, n), 1.6),
    "unsharp": lambda m, n: (f32(m, n, low=0), 0.8),
    "softmax": lambda m, n: (f32(m, n, low=-8, high=8),),
    "layernorm": lambda m, n: (f32(m, n), f32(n), f32(n)),
    "dense_relu": lambda m, n: (f32(m, n), f32(n, m), f32(m)),
    "normal_equations": lambda m, n: (f64(m, n, low=-1), f64(n), f64(m)),
    "pairwise": lambda m, n: (f64(m, n % 19), f64(n, n % 19)),
    "gravity": lambda m, n: (f64(m, 3), f64(m), 0.01),
    "mandelbrot": lambda m, n: (np.linspace(-2.1, 0.7, n % 200), np.linspace(-1.1, 1.2, m % 200), 20),
    "spmv": lambda m, n: sparse(m * min(n, 20), n),
    "dtw": lambda m, n: (f64(m % 100), f64(n % 100)),
}
SIZES = [(13, 37), (33, 17), (16, 16), (5, 5), (2, 3), (1, 9), (9, 1), (1, 1), (0, 7), (7, 0), (0, 0)]
THREADED = (301, 499)


def strided(array):
    wide = np.zeros([2 * extent for extent in array.shape], array.dtype)[(slice(None, None, 2),) * array.ndim]
    wide[...] = array
    return wide


LAYOUTS = {
    "strided": strided,
    "Fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
}
ODDITIES = {
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "short": lambda array: array[..., :-1],
    "of length 1": lambda array: array[..., :1],
}


def variants(arguments, thorough):
    arrays = [k for k, value in enumerate(arguments) if isinstance(value, np.ndarray)]

    def changed(new):
        return [new.get(k, value) for k, value in enumerate(arguments)]

    yield "as given", arguments
    for label, change in LAYOUTS.items():
        yield f"all {label}", changed({k: change(arguments[k]) for k in arrays})
    for (label, change), k in itertools.product((LAYOUTS | ODDITIES).items() if thorough else (), arrays):
        yield f"argument {k} {label}", changed({k: change(arguments[k])})
    for j, k in itertools.permutations(arrays, 2):
        first, second = arguments[j], arguments[k]
        if (first.dtype, first.shape) == (second.dtype, second.shape) and first.dtype.kind == "f":
            memory = np.append(first, first.dtype.type(1))
            shifted = {j: memory[:-1].reshape(first.shape), k: memory[1:].reshape(first.shape)}
            yield f"argument {k} is {j}", changed({k: first})
            yield f"argument {k} overlaps {j}", changed(shifted)


def main():
    assert sorted(ARGUMENTS) == sorted(native_kernels.__all__)
    calls, failures = 0, []
    for name, size in itertools.product(sys.argv[1:] or ARGUMENTS, [*SIZES, THREADED]):
        for label, arguments in variants(ARGUMENTS[name](*size), size != THREADED):
            calls += 1
            try:
                assert_same(PLAIN[name], getattr(native_kernels, name), *arguments)
            except AssertionError as error:
                failures.append(f"{name} {size}, {label}: {' '.join(str(error).split())[:300]}")
    print(*failures[:40], f"{len(failures)} of {calls} calls differ on {native_kernels.cpu_openmp.__isa__}", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
