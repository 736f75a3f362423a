"""What a call of a ufunc kernel means, natively and in a pure build."""

import numpy as np
import pytest

import kernelbuild

SOURCE = """
def power(x, n=2.0, *, where=1.0):
    return x**n * where

def forward(x, y):
    return x - y

backward = forward

def filled(x, out):
    out[0] = x
"""
KERNELS = """
power = { signatures = "f64", layout = "()->()" }
forward = { signatures = ["i16, i16", "f32, f32", "f64, f64"], layout = "(),()->()" }
backward = { signatures = ["f64, f64", "f32, f32", "i16, i16"], layout = "(),()->()" }
filled = { signatures = ["f64, f32[:]", "f64, f64[:]"], layout = "()->()" }
"""
USE = """
import itertools, pickle, numpy as np, pytest
from pkg import _fast
from pkg._fast import backward, filled, forward, power

x, n = np.full(3, 2.0), np.full(3, 3.0)
for name, call in {"n": lambda: power(x, n), "where": lambda: power(x, where=True)}.items():
    with pytest.raises(TypeError, match=f"`{name}` keeps its default"):
        call()
assert n.tolist() == [3] * 3 and power(x, out=n) is n and n.tolist() == [4] * 3
assert forward(x, x, n) is n and filled(x, n) is n and filled(x).dtype == np.float64

given = [np.ones(2, code) for code in "?bBhHiefd"] + [1, 1.0]
for a, b in itertools.product(given, given):
    assert forward(a, b).dtype == backward(a, b).dtype, (a, b)
assert [backward(np.ones(2, code), 1).dtype.char for code in "bHiefd"] == [*"hfdffd"]

for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
    assert pickle.loads(pickle.dumps(power, protocol)) is power

class ByName:
    # As pandas and CuPy choose.
    def __array_ufunc__(self, ufunc, method, *inputs):
        return getattr(np, ufunc.__name__, ufunc)(x)

assert _fast.__kind__ == "python" or power(ByName()).tolist() == [4] * 3
"""


@pytest.mark.parametrize("environment", [{}, {"CC": "no-such-cc"}], ids=["native", "pure"])
def test_defaults_names_and_the_order_of_signatures(project, python, environment):
    root = project(KERNELS, SOURCE, 'fallback = "python"\nisa = ["baseline"]')
    python("-m", "kernelbuild", "build", root, "--inplace", **environment)
    python("-c", USE, cwd=root / "src")


def power(x, n=2.0):
    return x**n


elementwise = kernelbuild.jit(layout="()->()")(power)


def test_a_parameter_with_a_default_is_never_made_an_output():
    with pytest.raises(kernelbuild.BuildError, match="makes `n` an output"):
        kernelbuild.compile(power, "f64, f64[:]", layout="()->()")
    with pytest.raises(kernelbuild.BuildError, match="`n` keeps its default"):
        kernelbuild.compile(lambda x, n: elementwise(x, n), "f64[:], f64[:]")


def fallbacks(count, byte, weight):
    return count if count > 0 else 0.5, byte if byte > 0 else -1, max(count, weight), max(weight, 0.5)


def test_an_output_holds_every_type_that_its_number_may_have():
    compiled = kernelbuild.compile(fallbacks, "i32, uint8, f32", layout="(),(),()->(),(),(),()", optimize=False)
    for count in (0, 2**24 + 1):
        given = np.int32(count), np.uint8(0), np.float32(-1)
        results = compiled(*given)
        assert [one.item() for one in results] == [float(one) for one in fallbacks(*given)]
        assert [one.dtype for one in results] == [np.float64, np.int16, np.float64, np.float32]
