"""The objects that a call gives back: named tuples, shared objects and exceptions.

PYTEST_DONT_REWRITE, since a kernel's `assert` is compared with Python's.
"""

import collections
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import kernelbuild
from kernelbuild.testing import interpreted


class Fit(NamedTuple):
    mean: float
    n: int


class Doubled(collections.namedtuple("Fit", "mean n")):
    def __new__(cls, mean, n):
        return super().__new__(cls, mean, n * 2)


def fit(x):
    return [Fit(x.mean(), len(x))], Doubled(x[0], 1), np.linalg.slogdet(x.reshape(1, 1))


def test_a_named_tuple_has_the_sources_class():
    expected = fit(np.ones(1))
    for fast in (kernelbuild.compile(fit, "f64[:]"), kernelbuild.jit(fit)):
        (first,), *others = result = fast(np.ones(1))
        assert [type(one) for one in (first, *others)] == [Fit, Doubled, type(expected[2])]
        assert result == expected and pickle.loads(pickle.dumps(first)) == first


def test_classes_that_look_alike_are_kept_apart():
    def make():
        first, second = (collections.namedtuple("Pair", "a b") for _ in range(2))
        return kernelbuild.compile(lambda: (first(1, 2), second(1, 2)), ""), [first, second]

    for fast, classes in (make(), make()):
        assert [type(one) for one in fast()] == classes


RECORDS = """
import collections, typing
from .marked import Marked

class Plain(typing.NamedTuple):
    x: float

def scale(x):
    return Plain(x), {"marked": Marked(x, 2)}
"""
MARKED = "import collections, numba\nMarked = collections.namedtuple('Marked', 'x n')\n"
USE = """
import pickle, sys, types
from pkg._fast import scale
plain, inner = scale(1.0)
assert (plain.x, inner["marked"].n) == (1.0, 2) and "pkg.marked" not in sys.modules
kept = pickle.dumps(inner["marked"])
assert pickle.loads(kept) == (1.0, 2) and pickle.loads(pickle.dumps(plain)).x == 1.0
sys.modules["numba"] = types.ModuleType("numba")
from pkg import kernels
plain, inner = scale(1.0)
assert type(plain) is kernels.Plain and type(inner["marked"]) is type(pickle.loads(kept)) is kernels.Marked
"""
FIRST_CALL = """
import sys, types
sys.modules["numba"] = types.ModuleType("numba")
from pkg._fast import scale
assert type(scale(1.0)[0]) is sys.modules["pkg.kernels"].Plain
"""


@pytest.mark.parametrize("environment", [{}, {"CC": "no-such-cc"}], ids=["native", "pure"])
def test_a_built_module_finds_the_class_or_makes_do(project, python, environment):
    root = project('scale = "float"', RECORDS, 'fallback = "python"', marked=MARKED)
    python("-m", "kernelbuild", "build", root, "--inplace", **environment)
    python("-c", f"import sys\nsys.modules['numba'] = None\n{USE}", cwd=root / "src")
    python("-c", FIRST_CALL, cwd=root / "src")


def twice(x, n):
    view, grown, fixed = x[1:], [k for k in range(n)], [x[:1]]
    either = view if n else None
    return view, {"view": view}, x[1:], grown, grown, [fixed, fixed], either, either


@pytest.mark.parametrize("make", [interpreted, kernelbuild.compile])
def test_what_is_returned_twice_is_one_object(make):
    for function in (twice, make(twice, "f64[:], int")):
        view, named, other, grown, same, (fixed, again), either, too = function(np.ones(3), 2)
        assert view is named["view"] is not other and grown is same and fixed is again and either is too
        assert (grown, view.shape, fixed[0].shape) == ([0, 1], (2,), (1,))


class Refusal(Exception):
    def __init__(self, count, limit):
        super().__init__(count + limit)


def fails(case, x, name):
    table = {1: 2.0, (1, 2): 3.0, "a": 4.0}
    if case == 0:
        return table[case]
    if case == 1:
        return table[case, 3]
    if case == 2:
        return table[name]
    if case == 3:
        return table[7]
    if case == 4:
        raise Refusal(case, 3)
    if case == 5:
        raise ValueError(x[0], f"{name} '{{' {case}", (None, -np.inf, np.int8(1), 1j), [case], "é")
    if case == 6:
        raise ValueError("")
    if case == 7:
        raise ValueError("outer") from KeyError(case)
    if case == 8:
        raise ValueError from None
    if case == 9:
        raise ValueError(name if x[0] > 1 else None) from IndexError
    if case == 10:
        return 2.0**9999
    assert case < 0, case


@pytest.mark.parametrize("make", [interpreted, kernelbuild.compile])
def test_an_exception_has_pythons_arguments_and_cause(make):
    def told(function, case):
        with pytest.raises(Exception) as caught:
            function(case, np.ones(1, np.float32), "b")
        error = caught.value
        return type(error), repr(error.args), repr(error.__cause__), error.__suppress_context__

    fast = make(fails, "int, f32[:], str")
    assert [told(fast, case) for case in range(12)] == [told(fails, case) for case in range(12)]


def test_what_an_exception_cannot_hold_is_refused():
    def f(x):
        raise ValueError(x)

    with pytest.raises(kernelbuild.BuildError, match=r"cannot put an array f64\[:\] in an exception"):
        interpreted(f, "f64[:]")
