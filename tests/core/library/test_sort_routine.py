"""The quicksort is compiled once for each dtype, and the arguments that choose a sort are checked."""

import runpy

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import format_ir
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.library import quicksort
from kernelbuild.core.options import Options
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted


def several(a):
    a[0, ::2].sort()
    return np.sort(a[1]), np.median(a, axis=0), np.sort((a * 9).astype(np.int32))


def test_uses_share_a_routine():
    function = translate(from_callable(several), *parse_signatures("f64[:, :]", None), Options())
    assert len(function.routines) == 2
    assert parse_ir(format_ir(function)) == function
    compiled = kernelbuild.compile(several, "f64[:, :]")
    for shape in ((2, 1), (5, 40), (301, 500)):
        a = np.random.default_rng(0).random(shape)
        assert_same(several, compiled, a)
        assert_same(several, compiled, np.asfortranarray(a))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.sort(a, kind="Heapsort"),
        lambda a: np.sort(a, kind="mergesort"),
        lambda a: np.sort(a, kind="bubble"),
        lambda a: np.argsort(a, kind=""),
        lambda a: a.sort(kind="stable", stable=True),
    ],
)
def test_the_kind_is_checked(function):
    assert_same(function, interpreted(function, "f64[:]"), np.array([3.0, 1, 2]))


def test_a_kind_can_be_given_at_run_time():
    def by(a, kind):
        return np.sort(a, kind=kind)

    compiled = interpreted(by, "f64[:], str")
    for kind in ("stable", "quicksort", "bubble"):
        assert_same(by, compiled, np.array([3.0, 1, 2]), kind)


def test_the_library_is_parsed_once_however_many_files_come_between(tmp_path):
    first = from_callable(quicksort.arrange)
    for number in range(100):
        (path := tmp_path / f"other{number}.py").write_text("def other(x): return x\n")
        from_callable(runpy.run_path(str(path))["other"])
    assert from_callable(quicksort.arrange).node is first.node
