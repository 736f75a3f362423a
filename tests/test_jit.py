import pickle
import sys
import tomllib

import numpy as np
import pytest

import kernelbuild
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same

OFFSET = 1.0


@kernelbuild.jit
def shifted(x):
    return x + OFFSET


@kernelbuild.jit(math="strict")
def scaled(x, by=2, mode="plain"):
    """Scale."""
    return shifted(x) * by if mode == "plain" else -x


def test_signatures_come_from_calls_and_go_to_pyproject():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_same(scaled.py_func, scaled, x)
    assert_same(scaled.py_func, scaled, x.T)
    assert np.array_equal(scaled(x[0], mode="other"), -x[0])
    assert scaled(np.int8(3), np.float64(0.5)) == 2
    entry = tomllib.loads(scaled.pyproject())["scaled"]
    assert entry == {"signatures": ["f32[:, :]", "f32[:], int, 'other'", "int8, f64"], "math": "strict"}
    assert all(map(parse_signatures, entry["signatures"]))
    assert scaled.__doc__ == "Scale."
    assert pickle.loads(pickle.dumps(scaled)) is scaled


def test_a_global_that_is_bound_again_is_noticed_through_helpers(monkeypatch):
    assert scaled(1.0) == 4
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", 2.0)
    assert scaled(1.0) == 6


def test_bad_calls_and_options_are_named():
    with pytest.raises(TypeError, match="`x` is a list"):
        shifted([1.0])
    with pytest.raises(TypeError, match=r"shifted\(\): missing a required argument: 'x'"):
        shifted()
    with pytest.raises(kernelbuild.BuildError, match="unknown option `maths`"):
        kernelbuild.jit(maths="fast")(shifted.py_func)
    with pytest.raises(TypeError, match="it infers the signatures"):
        kernelbuild.jit("f64[:]")


def test_a_global_that_comes_to_hide_a_built_in_name_is_noticed(monkeypatch):
    @kernelbuild.jit
    def size(x):
        return abs(x)

    def tenfold(x):
        return x * 10

    assert size(-2.0) == 2
    monkeypatch.setitem(globals(), "abs", tenfold)
    assert size(-2.0) == -20


def test_in_ipython_a_helper_may_be_defined_again(python, tmp_path):
    cells = [
        "import kernelbuild\ndef helper(x):\n    return x + 1",
        "%time pass\n@kernelbuild.jit\ndef f(x):\n    return helper(x) * 2",
        "first = f(1)",
        "def helper(x):\n    return x + 10",
        "print('results', first, f(1))",
    ]
    shell = "from IPython import InteractiveShell as S"
    text = python("-c", f"{shell}\nfor cell in {cells!r}: S.instance().run_cell(cell, True)", IPYTHONDIR=tmp_path)
    assert "results 4 22" in text
