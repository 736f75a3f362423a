"""The verifier accepts legal IR, and names the rule that other IR breaks."""

import pytest

from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.verify import InvalidIR, verify

HEAD = "def f(a: array(f64, [n], [s], w)):\n    "


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("x = n + 1.0", "ill-typed"),
        ("x = 1; x = 2", "twice"),
        ("a[0, 0] = 1.0", "1 indices"),
        ("exit(out)", "no enclosing"),
        ("if w: x = 1\n    y = x", "not in scope"),
    ],
)
def test_faults(body, fault):
    with pytest.raises(InvalidIR, match=fault):
        verify(parse_ir(HEAD + body), "array")


def test_levels():
    function = parse_ir(HEAD + "for [i] in each(n): a[i] = a[i] * 2.0")
    verify(function, "array")
    with pytest.raises(InvalidIR, match="whole-array"):
        verify(function, "loops")
