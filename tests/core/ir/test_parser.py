"""IR text reads back as it was printed, and other text gives a located error."""

import pytest

from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import format_ir
from kernelbuild.core.ir.parser import parse_ir

TEXT = """\
def f(a: array(f64, [n], [s], w), x: f32) -> 'None':
    b = allocate(f64, [n])
    t: cell = -inf
    _1 = a[k] * cast(f64, x) + a[k] * 2.0
    t = reduce('add', 'any', (_1 * _1 for k in range(n)))
    for [i] in each(n):
        b[i] = a[i] + t
    with block(done):
        if guard(s == 1):
            exit(done)
        else:
            check(w, 'ValueError', 'read-only')
    launch(fill, [b], 0, n, 1.0, uneven=True)

@kernel(begin, end, exclusive=[b])
def fill(b: buffer(f64)):
    for j in range(begin, end, 4):
        b[ramp(intx4, j, 1)] = splat(f64x4, 0.0)
"""


def test_round_trip():
    assert format_ir(parse_ir(TEXT)) == TEXT


@pytest.mark.parametrize("line", ["x = y", "x = (", "x = sqrt()", "import os", "x = cast(f7, 1)"])
def test_errors_are_located(line):
    with pytest.raises(BuildError) as caught:
        parse_ir(f"def f():\n    {line}\n")
    assert caught.value.at.line == 2
