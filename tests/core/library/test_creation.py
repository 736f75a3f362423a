"""Creation and elementwise functions. A parameter's name picks its samples: see conftest.py."""

import numpy as np
import pytest

CASES = [
    lambda n: (np.eye(n), np.identity(n, int), np.eye(2, n, 1, complex)),
    lambda n: (np.eye(3, k=n, dtype=bool), np.tri(n), np.tri(3, 4, n, np.int8)),
    lambda x, n: (np.linspace(x, 1, n), np.linspace(0, x, n, False), np.linspace(-7, x, n, dtype=int)),
    lambda x: (np.linspace(x, 2, retstep=True), np.linspace(np.float32(x), 3, 4), np.linspace(x, 1j, 3)),
    lambda x: (np.linspace(0, x * 5e-324, 9) * 1e300, np.logspace(x, 2, 4), np.logspace(0, 3, 4, base=2)),
    lambda v: (np.linspace(v, 9, 3), np.linspace(0, v, 4, axis=-1)),
    lambda v, ints: (np.meshgrid(v, ints), np.meshgrid(v, ints, v, indexing="ij"), np.meshgrid(v, ints, sparse=True)),
    lambda n: (np.indices((2, n)), np.indices((n, 3), np.float32, True)),
    lambda n: np.fromfunction(lambda i, j: i * 10 + j, (n, 3), dtype=int),
    lambda n: (np.mgrid[:n], np.mgrid[0:n:0.75], np.mgrid[0:n:4j], np.ogrid[1:n]),
    lambda n: (np.mgrid[0:n, 1:6:2], np.ogrid[0:n, -1:1:3j], np.mgrid[0:1:0.3, 0:n:2j]),
    lambda n: (np.hanning(n), np.hamming(n), np.blackman(n)),
    lambda z: (np.real(z), np.imag(z), np.angle(z), np.angle(z, True), np.iscomplex(z), np.isreal(z), np.sinc(z)),
    lambda x: (np.real(x), np.imag(x), np.angle(x), np.iscomplexobj(x), np.isrealobj(x), np.sinc(x), np.fix(x)),
    lambda odd: (np.isposinf(odd), np.isneginf(odd), np.sinc(odd / 3), np.angle(odd)),
    lambda odd: (np.nan_to_num(odd), np.nan_to_num(odd, nan=1, neginf=-2.5), np.nan_to_num(odd, False)),
    lambda z: (np.nan_to_num(z / 0), np.nan_to_num(3), np.nan_to_num(np.nan)),
    lambda odd: (np.isclose(odd, odd + 1e-6), np.isclose(odd, odd[::-1], equal_nan=True), np.allclose(odd, odd)),
    lambda typed: (np.isclose(typed, 1), np.isclose(typed, typed[::-1], 0.5), np.allclose(typed, 4, atol=20)),
    lambda x: (np.isclose(x, 0.3), np.isclose(1, x), np.allclose([x, 1], [0.3, 1])),
    lambda odd, w: (np.array_equal(odd, w[::-1]), np.array_equal(odd, odd, True), np.array_equal(odd, odd[None])),
]

ERRORS = [
    lambda v: np.meshgrid(v, v, indexing="ji"),
    lambda x: np.linspace(0, 1, x),
    lambda z: np.isposinf(z),
    lambda v, w: np.isclose(v, w),
]

REFUSALS = [
    (lambda v: np.logspace(0, 1, base=v), "one base"),
    (lambda n: np.eye(n, order="F"), "order"),
]


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_numpy(agrees, case):
    agrees(case)


@pytest.mark.parametrize("case", ERRORS)
def test_raises_as_numpy_does(fails_alike, case):
    fails_alike(case)


@pytest.mark.parametrize(("case", "words"), REFUSALS)
def test_refuses_what_it_cannot_do(refused, case, words):
    refused(case, words)
