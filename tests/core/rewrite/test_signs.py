"""A float that is taken to be never negative is not, for any special values."""

import itertools

import numpy as np
import pytest

from kernelbuild.core.ir import F32, F64, FALSE, Var, cast, op
from kernelbuild.core.rewrite import simplify

X, Y = Var("x", F64), Var("y", F64)
SPECIAL = [0.0, -0.0, 1.5, -1.5, 1e-320, -1e308, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (0.0 + X * X + Y * Y, lambda x, y: 0.0 + x * x + y * y),
        (op("abs", X) * op("exp", Y) * 2.0, lambda x, y: abs(x) * np.exp(y) * 2.0),
        (cast(op("sqrt", X) + op("hypot", X, Y), F32), lambda x, y: np.float32(np.sqrt(x) + np.hypot(x, y))),
    ],
)
def test_never_negative(value, plain):
    assert simplify(value < 0.0) is FALSE
    with np.errstate(all="ignore"):
        assert not any(plain(x, y) < 0 for x, y in itertools.product(np.array(SPECIAL), repeat=2))


@pytest.mark.parametrize("test", [X * Y < 0.0, X * X - Y * Y < 0.0, X * X + -1.0 < 0.0, X * X <= 0.0, X * X < 1.0])
def test_left_alone(test):
    assert simplify(test) is not FALSE
