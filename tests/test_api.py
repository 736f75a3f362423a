"""`kernelbuild.compile`, as its users meet it."""

import inspect
import re
import shlex
import sys

import numpy as np
import pytest

import kernelbuild
from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.testing import assert_same, interpreted


def blend(a, b, /, weight=0.25):
    """Mix two arrays."""
    return a * weight + b * (1 - weight)


def store(out, index, size):
    out[index] = np.ones(size).sum()
    return np.empty(size)


def test_a_compiled_function_looks_like_its_source():
    fast = kernelbuild.compile(blend, ["T[:], T[:], float"], types={"T": ["f32", "f64"]})
    assert (fast.__name__, fast.__doc__) == (blend.__name__, blend.__doc__)
    assert inspect.signature(fast) == inspect.signature(blend)
    for dtype in (np.float32, np.float64):
        a = np.arange(301, dtype=dtype)
        assert_same(blend, fast, a, a[::-1])
        assert_same(blend, fast, a, a[:1], weight=0.5)


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        ((np.ones(2), np.ones(2, np.int32)), "i32[:]"),
        ((np.ones(2), np.ones((2, 2))), "f64[:, :]"),
        ((np.ones(2), [1.0]), "list"),
        ((np.ones(2),), "f64[:]"),
        ((np.ones(2), np.ones(2), 0.5, None), "None"),
    ],
)
def test_a_wrong_call_lists_the_signatures_and_what_was_given(arguments, given):
    with pytest.raises(TypeError) as caught:
        kernelbuild.compile(blend, "f64[:], f64[:], float")(*arguments)
    assert re.search(r"f64\[:\], (b: )?f64\[:\], .*float", str(caught.value))
    assert given in str(caught.value)


def test_failures_are_numpys_and_leak_nothing():
    mix, write = kernelbuild.compile(blend, "f64[:], f64[:], float"), kernelbuild.compile(store, "f64[:], int, int")
    a, b, frozen = np.ones(3), np.ones(4), np.broadcast_to(1.0, 3)
    calls = [
        (ValueError, blend, mix, (a, b)),
        (ValueError, store, write, (frozen, 0, 1)),
        (IndexError, store, write, (a, 3, 1)),
        (IndexError, store, write, (a, -4, 1)),
        (ValueError, store, write, (a, 0, -1)),
    ]
    counts = [sys.getrefcount(array) for array in (a, b, frozen)]
    for kind, plain, fast, arguments in calls:
        for function in (plain, *[fast] * 100):
            with pytest.raises(kind):
                function(*arguments)
    del arguments
    assert [sys.getrefcount(array) for array in (a, b, frozen)] == counts


@pytest.mark.parametrize(("size", "kind"), [(2**50, MemoryError), (2**62, ValueError)])
def test_a_failed_allocation_raises_what_numpy_does(size, kind):
    def allocate(size):
        return np.zeros(size)

    for function in (allocate, kernelbuild.compile(allocate, "int")):
        with pytest.raises(kind):
            function(size)


def test_a_changed_constant_is_noticed():
    for offset in (1.0, 2.0):

        def shifted(x):
            return x + offset  # noqa: B023

        assert kernelbuild.compile(shifted, "f64[:]")(np.zeros(1)) == offset


def test_the_instruction_set_can_be_capped(monkeypatch):
    monkeypatch.setenv("KERNELBUILD_ISA", "baseline")
    assert kernelbuild.compile(blend, "f64[:], f64[:]").__self__.__isa__ in ("baseline", "neon")


@pytest.mark.parametrize(
    ("signature", "options", "advice"),
    [
        ("f64[:], f64[:]", {"maths": "fast"}, "did you mean `math`"),
        ("f64[:], f64[:]", {"math": True}, "`strict`"),
        ("f64[:], f64[:]", {"target": "cpu-openmp"}, "did you mean `cpu_openmp`"),
        ("f64[:], f64[:", {}, "expected `,` or `]`"),
        ("f64[:]", {}, "blend"),
        ([], {}, "no signature"),
        (np.float64, {}, "list of strings"),
    ],
)
def test_bad_requests_are_explained(signature, options, advice):
    with pytest.raises(kernelbuild.BuildError, match=re.escape(advice)):
        kernelbuild.compile(blend, signature, **options)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(kernelbuild.BuildError, match=r"(?s)no-such-cc.*install GCC or Clang"):
        kernelbuild.compile(blend, "f64[:], f64[:]")


def test_a_compiler_without_openmp_gives_a_serial_build(tmp_path, monkeypatch):
    wrapper = tmp_path / "serial cc"
    real = shlex.join(find_toolchain().command)
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    with pytest.warns(UserWarning, match="one thread") as notices:
        fast = kernelbuild.compile(blend, "f64[:], f64[:]")
    assert notices[0].filename == __file__
    assert_same(blend, fast, np.arange(300_001.0), np.ones(300_001))


def test_the_interpreter_agrees_after_each_stage():
    from kernelbuild.core.runner import Pipeline
    from kernelbuild.hooks import Capabilities

    a = np.arange(37.0)
    for stage in (None, *(stage.name for stage in Pipeline(Capabilities(), ()).stages)):
        slow = interpreted(blend, "f64[:], f64[:], float", stage=stage, isa=("avx2",))
        for b in (a, a[::-1], a[:1], a[:2]):
            assert_same(blend, slow, a, b)


def test_importing_loads_no_compiler(python):
    assert python("-c", "import kernelbuild, sys; print({'numpy', 'pluggy'} & set(sys.modules))") == "set()\n"
