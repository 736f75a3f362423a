"""Each file in golden/ is IR, a line `# => pass, pass`, and what those passes make of it.

Both halves must also compute the same in the interpreter. `KERNELBUILD_REFRESH=1` rewrites the second halves.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from kernelbuild.core.caps import LEAST, capped, lowered
from kernelbuild.core.ir import ArrayInput, Const, format_ir
from kernelbuild.core.ir.interpret import interpret
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.walk import names_in
from kernelbuild.core.pipeline import STAGES
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.core.transform import Context
from kernelbuild.testing import assert_same

PASSES = {step.name: step for stage in STAGES for step in stage.passes}
TAKES_ALL = Capabilities(takes=("wide_products", "joined_masks"))
FILES = sorted((Path(__file__).parent / "golden").glob("*.ir"))


def read(path):
    before, _, rest = path.read_text().partition("\n# => ")
    names, _, after = rest.partition("\n")
    return before, names.split(", "), after


def arguments(function, size):
    rng = np.random.default_rng(size)

    def make(item):
        if not isinstance(item, ArrayInput):
            return 1.5 if item.dtype.is_float else 2
        shape = [extent.value if isinstance(extent, Const) else size for extent in item.shape]
        array = rng.uniform(0, max(size, 1), shape).astype(item.buffer.dtype.numpy)
        return np.asfortranarray(array) if size == 7 and not isinstance(item.strides[-1], Const) else array

    return [make(item) for item in function.inputs]


def run(text, names):
    before = after = parse_ir(text)
    context = Context(names_in(before), instruction_set=InstructionSet("test", 128, fma=True), capabilities=TAKES_ALL)
    for name in names:
        after = capped(PASSES[name], f"{name}.").run(after, context)
    return before, after


def compare(before, after, names, sizes):
    level = "linear" if "flatten-accesses" in names else "kernels"
    for size in sizes:
        plain, changed = (lambda *args: interpret(before, args)), (lambda *args: interpret(after, args, level))
        assert_same(plain, changed, *arguments(before, size))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pass(path):
    text, names, expected = read(path)
    before, after = run(text, names)
    if os.environ.get("KERNELBUILD_REFRESH"):
        expected = format_ir(after)
        path.write_text(f"{text}\n# => {', '.join(names)}\n{expected}")
    assert format_ir(after) == expected
    compare(before, after, names, (0, 1, 7, 13))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pass_with_low_caps(path):
    text, names, expected = read(path)
    for rise in (0, 3):
        with lowered({name: least + rise for name, least in LEAST.items()}):
            before, after = run(text, names)
        if after != before and format_ir(after) != expected:
            compare(before, after, names, (0, 7))


def test_every_pass_has_a_case():
    assert set(PASSES) == {name for path in FILES for name in read(path)[1]}
