"""Loops that walk along an array do not look for alerts. Those that may go on for ever do."""

import pytest

from kernelbuild.codegen.interrupts import polls
from kernelbuild.codegen.linear import Definitions
from kernelbuild.core.ir.parser import parse_ir


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("for i in range(0, n): x[i * s] = 0.0", False),
        ("for i in range(0, n): j = i * s; x[0] = x[j]", False),
        ("for i in range(0, 9): x[0] = 0.0", False),
        ("for i in range(0, n): for j in range(0, 3): x[i + j] = 0.0", False),
        ("for i in range(0, n): for j in range(0, n): x[i + j] = 0.0", True),
        ("for i in range(0, n): x[i % 8] = 0.0", False),
        ("for i in range(0, m): x[i * 2 + m] = 0.0", False),
        ("for i in range(0, m): x[i * n] = 0.0", False),
        ("for i in range(0, m): for j in range(0, 3): x[i + j] = 0.0", False),
        ("for i in range(0, m): x[i % 8] = 0.0", True),
        ("for i in range(0, m): x[i * m] = 0.0", True),
        ("for i in range(0, m): x[i // m] = 0.0", True),
        ("for i in range(0, m): x[min(i, 3)] = 0.0", True),
        ("for i in range(0, m): x[cast(int, cast(u8, i))] = 0.0", True),
        ("for i in range(0, m): x[cast(int, cast(f64, i) * 1e-12)] = 0.0", True),
        ("for i in range(0, m): if i < n: x[i] = 0.0", True),
        ("for i in range(0, m): y = view(f64, x, i, [], [])", True),
        ("while True: x[0] = 0.0", True),
    ],
)
def test_which_loops_look(loop, expected):
    *heads, body = loop.split(": ")
    lines = [f"{'    ' * depth}{head}:" for depth, head in enumerate(heads, 1)]
    lines += ["    " * (len(heads) + 1) + line for line in body.split("; ")]
    function = parse_ir("\n".join(["def f(x: array(f64, [n], [s], w), m: int):", *lines, ""]))
    assert polls(function.body[0], Definitions()) == expected
