"""Runs a case on every combination of the samples that its parameters name, and compares it with NumPy."""

import inspect
import itertools
import warnings

import numpy as np
import pytest

from kernelbuild.core.errors import BuildError
from kernelbuild.core.signature import dtype_name
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.comparison import copy_arguments

RANDOM = np.random.default_rng(5)
LINE = np.array([3.5, -1.0, 4.0, 1.0, -5.25, 9.0, 4.0])
ODD = np.array([2.0, np.nan, -np.inf, 0.0, np.nan, np.inf, 2.0])
MATRIX = RANDOM.normal(size=(3, 4))
HOLES = np.array([[1.0, np.nan, 3.0, 7.0], [np.nan] * 4, [5.0, np.nan, -2.0, 0.5]])
SQUARE = np.array([[0.0, 2.0, 1.0], [3.0, -1.0, 4.0], [1.0, 5.0, 9.0]])
CUBE = RANDOM.normal(size=(2, 3, 4))

SAMPLES = {
    # Vectors: of floats, with odd values, of other dtypes, complex, and as a second operand.
    "v": [LINE, LINE[::-2], LINE[:1], LINE[:0]],
    "odd": [LINE, ODD, ODD[1:2], ODD[:0], ODD.astype(np.float32)],
    "typed": [LINE.astype(np.float32), LINE.astype(np.float16), (LINE * 13).astype(np.int8), LINE > 1],
    "z": [LINE + 1j * LINE[::-1]],
    "w": [LINE[1:3], LINE[2:5], LINE[::-1], LINE[:0]],
    "ints": [np.array([3, 0, 3, 1, 6, 1, 3]), np.array([2, -1]), np.array([9], np.uint8), np.zeros(0, int)],
    # Matrices, square ones, and cubes.
    "m": [MATRIX, MATRIX.T, MATRIX[:1], MATRIX[:0], (MATRIX * 40).astype(np.int8)],
    "holes": [HOLES, HOLES[::2], HOLES[:, ::2], HOLES[:0], HOLES.astype(np.float32)],
    "s": [SQUARE, SQUARE[:0, :0], SQUARE[:2], np.ones((2, 2)), SQUARE.astype(np.float32), SQUARE.astype(int)],
    "stack": [RANDOM.normal(size=(2, 3, 3)), SQUARE + 1j * SQUARE.T**2],
    "c": [CUBE, CUBE[:, :0]],
    # Python's numbers.
    "n": [-9, -1, 0, 1, 2, 3, 11],
    "x": [-0.5, 0.0, 0.3, 1.0, 4.0],
}


def spell(value):
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)}[{', '.join(':' * value.ndim)}]"
    return dtype_name(value.dtype) if isinstance(value, np.generic) else type(value).__name__


def calls_of(case):
    return list(itertools.product(*(SAMPLES[name] for name in inspect.signature(case).parameters)))


def raises(case, args, kind=Exception):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            case(*copy_arguments(args))
    except Exception as error:
        return isinstance(error, kind)
    return False


def compare(case, calls, translate=interpreted, **options):
    built = {}
    for args in calls:
        signature = ", ".join(map(spell, args))
        try:
            built[signature] = built.get(signature) or translate(case, signature)
        except BuildError:
            # What NumPy rejects for its types alone may be rejected at build time.
            if raises(case, args, TypeError):
                continue
            raise
        try:
            assert_same(case, built[signature], *args, **options)
        except AssertionError as error:
            raise AssertionError(f"on {args}: {error}") from error


def pytest_make_parametrize_id(val, argname):
    return f"line{val.__code__.co_firstlineno}" if argname == "case" and inspect.isfunction(val) else None


@pytest.fixture(scope="session")
def agrees():
    def check(case, calls=None, **options):
        calls = calls or calls_of(case)
        assert not all(raises(case, args) for args in calls), "NumPy gives no result to compare with"
        compare(case, calls, **options)

    return check


@pytest.fixture(scope="session")
def fails_alike():
    def check(case):
        args = calls_of(case)[0]
        assert raises(case, args)
        compare(case, [args])

    return check


@pytest.fixture(scope="session")
def translate():
    return lambda case, args: interpreted(case, ", ".join(map(spell, args)))


@pytest.fixture(scope="session")
def refused():
    def check(case, words):
        with pytest.raises(BuildError, match=words):
            interpreted(case, ", ".join(map(spell, calls_of(case)[0])))

    return check
