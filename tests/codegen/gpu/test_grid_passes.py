"""Each file in golden/ is IR, a line `# => Pass(), Pass(option)`, their remarks, and what they make of it.

Both halves must also compute the same in the interpreter. `KERNELBUILD_REFRESH=1` rewrites the second halves.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from kernelbuild.codegen.gpu.options import GridOptions
from kernelbuild.codegen.gpu.pipeline import grid_passes
from kernelbuild.core.caps import LEAST, capped, lowered
from kernelbuild.core.ir import ArrayInput, format_ir
from kernelbuild.core.ir.interpret import interpret
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.verify import verify
from kernelbuild.core.ir.walk import names_in
from kernelbuild.core.passes.split.split_kernels import SplitKernels
from kernelbuild.core.target import Capabilities, Grid
from kernelbuild.core.transform import Context
from kernelbuild.testing import assert_same

PASSES = {type(one.step).__name__: type(one.step) for one in grid_passes(GridOptions())}
FILES = sorted((Path(__file__).parent / "golden").glob("*.ir"))


def read(path):
    before, _, rest = path.read_text().partition("\n# => ")
    header, _, after = rest.partition("\n")
    return before, header, eval(f"[{header}]", {**PASSES, "SplitKernels": SplitKernels}), after


def arguments(function, size):
    rng = np.random.default_rng(size)

    def make(item):
        if not isinstance(item, ArrayInput):
            return 2
        return rng.uniform(0, max(size, 1), [size] * len(item.shape)).astype(item.buffer.dtype.numpy)

    return [make(item) for item in function.inputs]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("caps", [{}, LEAST], ids=["usual", "low"])
def test_pass(path, caps):
    text, header, steps, expected = read(path)
    before = after = parse_ir(text)
    grid = Grid(warp=32, tensor_cores=True) if path.stem.startswith("warp") else Grid(images=True)
    context = Context(names_in(before), capabilities=Capabilities(threads=False, grid=grid))
    with lowered(caps):
        for step in steps:
            after = capped(step, f"{step.name}.").run(after, context)
    verify(after, "kernels")
    remarks = dict.fromkeys(f"# {'+' if one.applied else '-'} {one.text}\n" for one in context.remarks)
    found = "".join(remarks) + format_ir(after)
    if os.environ.get("KERNELBUILD_REFRESH") and not caps:
        path.write_text(f"{text}\n# => {header}\n{(expected := found)}")
    assert caps or found == expected
    assert format_ir(parse_ir(found)) == format_ir(after)
    for size in (5,) if caps else (0, 3, 17 if "product" in path.stem else 35):
        plain, changed = (lambda *args: interpret(before, args)), (lambda *args: interpret(after, args, "kernels"))
        assert_same(plain, changed, *arguments(before, size))


def test_every_pass_has_a_case():
    assert set(PASSES) <= {type(step).__name__ for path in FILES for step in read(path)[2]}
