"""IR text reads back as it was printed, and other text gives a located error."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import format_ir
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.verify import InvalidIR, verify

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


def read_or_refuse(text):
    """Text gives a located error, or a function that the verifier can judge and, if it is legal, that reads back."""
    try:
        function = parse_ir(text)
    except BuildError as error:
        assert error.at is not None and str(error)
        return False
    for level in ("array", "kernels", "linear"):
        with suppress(InvalidIR):
            verify(function, level)
            assert parse_ir(format_ir(function)) == function, text
    return True


@given(st.text() | st.text().map("def f():\n    {}".format))
def test_any_text_is_read_or_refused(text):
    read_or_refuse(text)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_damaged_ir_is_read_or_refused():
    paths = sorted((Path(__file__).parents[1] / "passes" / "golden").glob("*.ir"))
    texts = [TEXT, *(part[part.index("def ") :] for path in paths for part in path.read_text().split("# =>"))]
    samples = [re.findall(r"'[^']*'|\d+\.\d+|\w+|\s+|.", text) for text in texts if len(text) < 1500]
    odd = ["None", "[]", "()", "''", "...", "b'x'", "-1", "1e999", "2j", "9" * 30, "f64x0", "f64x3", "*a", "x=1", ""]
    chosen, read = random.Random(0), 0
    for _ in range(3000):
        tokens = list(chosen.choice(samples))
        words = [at for at, token in enumerate(tokens) if token[0].isalnum() or token[0] == "'"]
        for _ in range(chosen.choice((1, 1, 2))):
            at = chosen.choice(words if chosen.random() < 0.9 else range(len(tokens)))
            tokens[at] = chosen.choice((tokens[chosen.choice(words)], chosen.choice(chosen.choice(samples))))
            tokens[at] = chosen.choice(odd) if chosen.random() < 0.3 else tokens[at]
        read += read_or_refuse("".join(tokens))
    assert read > 100
