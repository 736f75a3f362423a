"""Check products and factorisations of many shapes, and time them. A figure is how many times as fast as NumPy we are.

python benchmarks/linear_algebra.py
python benchmarks/linear_algebra.py product stack --avx2
python benchmarks/linear_algebra.py --prepare        build and check, but time nothing
"""

import argparse

import numpy as np
from narrowing import restart_on_avx2
from timing import times_as_fast

import kernelbuild


def product(a, b):
    return a @ b


def left_transposed(a, b):
    return a.T @ b


def right_transposed(a, b):
    return a @ b.T


def two_axes(a, b):
    return np.tensordot(a, b, axes=((1, 2), (0, 1)))


def named_axes(a, b):
    return np.einsum("ikl,jlk->ij", a, b, optimize=True)


def outer(a, b):
    return np.outer(a, b)


def kron(a, b):
    return np.kron(a, b)


def power(a):
    return np.linalg.matrix_power(a, 5)


def norm(a):
    return np.linalg.norm(a)


def solve(a, b):
    return np.linalg.solve(a, b)


def inverse(a):
    return np.linalg.inv(a)


def log_determinant(a):
    return np.linalg.slogdet(a)[1]


def cholesky(a):
    return np.linalg.cholesky(a)


def pairs(*triples):
    return [((n, k), (k, m)) for n, k, m in triples]


def stacks(*sizes):
    return [((count, n, k), (count, k, m)) for count, n, k, m in sizes]


SQUARE = pairs((8, 8, 8), (32, 32, 32), (100, 100, 100), (316, 316, 316), (1000, 1000, 1000))
THIN = pairs(
    (125, 8, 3), (12_500, 8, 3), (500_000, 8, 3), (30_000, 3, 3), (2000, 50, 2), (2000, 500, 10), (3000, 4, 40)
)
FLAT = pairs((3, 3, 30_000), (2, 2000, 2000), (4, 316, 316), (12, 2000, 2000), (3, 30_000, 3), (300, 2, 300))
ORDERS = (8, 16, 50, 100, 158, 400, 1000)
MATRICES = [((n, n),) for n in ORDERS]
VECTORS = [(32, 32), (316, 316), (2000, 2000), (30_000, 3), (3, 30_000), (5000, 20)]

CASES = {
    "product": (product, "f64[:, :], f64[:, :]", SQUARE + THIN + FLAT),
    "product_f32": (product, "f32[:, :], f32[:, :]", SQUARE + THIN + FLAT),
    "product_c128": (product, "c128[:, :], c128[:, :]", SQUARE[:4] + THIN[:2] + FLAT[:3]),
    "left_transposed": (left_transposed, "f64[:, :], f64[:, :]", [(a[::-1], b) for a, b in SQUARE + THIN + FLAT]),
    "right_transposed": (right_transposed, "f64[:, :], f64[:, :]", [(a, b[::-1]) for a, b in SQUARE + THIN + FLAT]),
    "stack": (
        product,
        "f64[:, :, :], f64[:, :, :]",
        stacks((3, 16, 16, 16), (390, 16, 16, 16), (15_625, 16, 16, 16), (10_000, 3, 3, 3), (1500, 8, 8, 8))
        + stacks((6000, 4, 4, 4), (25, 64, 64, 64), (1000, 10, 10, 1), (1000, 1, 10, 10)),
    ),
    "matrix_vector": (product, "f64[:, :], f64[:]", [(shape, shape[1:]) for shape in VECTORS]),
    "vector_matrix": (product, "f64[:], f64[:, :]", [(shape[:1], shape) for shape in VECTORS]),
    "two_axes": (
        two_axes,
        "f64[:, :, :], f64[:, :, :]",
        [((n, k, k), (k, k, n)) for n, k in ((10, 10), (300, 18), (900, 3))],
    ),
    "named_axes": (
        named_axes,
        "f64[:, :, :], f64[:, :, :]",
        [((n, k, k),) * 2 for n, k in ((10, 10), (300, 18), (900, 3))],
    ),
    "outer": (outer, "f64[:], f64[:]", [((n,), (m,)) for n, m in VECTORS]),
    "kron": (kron, "f64[:, :], f64[:, :]", [((n, n), (m, m)) for n, m in ((6, 6), (18, 18), (160, 2), (2, 160))]),
    "power": (power, "f64[:, :]", MATRICES[:6]),
    "norm": (norm, "f64[:, :]", MATRICES),
    "solve": (solve, "f64[:, :], f64[:]", [((n, n), (n,)) for n in ORDERS]),
    "solve_c128": (solve, "c128[:, :], c128[:, :]", [((n, n), (n, 20)) for n in ORDERS[:6]]),
    "inverse": (inverse, "f64[:, :]", MATRICES),
    "log_determinant": (log_determinant, "f32[:, :]", MATRICES),
    "cholesky": (cholesky, "f64[:, :]", MATRICES),
    "cholesky_c128": (cholesky, "c128[:, :]", MATRICES[:6]),
    "inverse_stack": (inverse, "f64[:, :, :]", [((100_000 // n**2, n, n),) for n in (2, 3, 8, 30, 100)]),
    "inverse_3x3": (inverse, "f64[:, 3, 3]", [((count, 3, 3),) for count in (100, 10_000)]),
}
DTYPES = {"f32": np.float32, "f64": np.float64, "c128": np.complex128}


def arguments_of(function, signature, shapes):
    random, dtype = np.random.default_rng(0), DTYPES[signature.partition("[")[0]]
    arrays = [random.standard_normal(shape).astype(dtype) for shape in shapes]
    if dtype is np.complex128:
        arrays = [a + 1j * random.standard_normal(a.shape) for a in arrays]
    if function is cholesky:
        return [a @ a.conj().T + np.eye(len(a)) for a in arrays]
    return arrays


def check(expected, found):
    tolerance = np.sqrt(np.finfo(expected.dtype).eps) * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help="by default, all")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--prepare", action="store_true", help="build and check, but time nothing")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    if options.avx2:
        restart_on_avx2()
    for name in options.cases or CASES:
        plain, signature, sizes = CASES[name]
        native = kernelbuild.compile(plain, signature)
        for shapes in sizes:
            arguments = arguments_of(plain, signature, shapes)
            check(plain(*arguments), native(*arguments))
            if not options.prepare:
                label = " ".join("x".join(map(str, shape)) for shape in shapes)
                print(f"{name:18}{label:28}{times_as_fast(plain, native, arguments):8.2f}", flush=True)


if __name__ == "__main__":
    main()
