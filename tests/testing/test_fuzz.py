"""A seeded share of the fuzzer, and proof that its oracle, isolation and shrinker can be trusted."""

import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from kernelbuild import BuildError
from kernelbuild.registry import Registry
from kernelbuild.testing.fuzz.backends import Interpreter, Native
from kernelbuild.testing.fuzz.inputs import Budget, Input, inputs
from kernelbuild.testing.fuzz.isolation import isolated
from kernelbuild.testing.fuzz.kernels import Kernel, Parameter
from kernelbuild.testing.fuzz.oracle import judge
from kernelbuild.testing.fuzz.shrinking import Failure, reduce
from kernelbuild.testing.fuzz.statements import generate
from kernelbuild.testing.fuzz.trials import attempt, build

PARAMETERS = tuple(Parameter(name, "float64", ("n",)) for name in "ab")
GIVEN = Input(1, {"n": 200}, "rounded", {})
SLOW = pytest.mark.slow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    "options",
    [
        "--seed 0 --count 8 --schedules",
        "--nests --schedules --count 5",
        "--seed 3000 --count 4 --low-caps --threads 1 2 7 64",
        "--nests --low-caps --count 3 --threads 1 2 7 64",
        "--seed 1000 --count 16 --interpret",
        "--seed 2000 --count 2 --sanitize",
    ],
)
def test_random_kernels_agree_with_python(options):
    target = os.environ.get("KERNELBUILD_FUZZ_TARGET", "cpu_openmp")
    command = [sys.executable, "-m", "kernelbuild.testing.fuzz", "--target", target, *options.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{options.split()[3]} kernels, 0 refused, 0 faults" in done.stdout


def test_python_agrees_with_itself_and_mostly_returns():
    kinds = Counter(
        judge(kernel, kernel.function(), given).kind
        for kernel in map(generate, range(60))
        for given in inputs(kernel, 6, Budget(1000, 10_000))
    )
    assert set(kinds) <= {"exact", "raised", "undecided"}
    assert kinds["exact"] > 0.75 * kinds.total() and kinds["undecided"] < 0.03 * kinds.total()


def test_arguments_come_in_every_layout():
    kernels = [generate(seed) for seed in range(80)]
    calls = [given.arguments(kernel) for kernel in kernels for given in inputs(kernel, 8, Budget(1000, 2000))]
    arrays = [one for call in calls for one in call if np.ndim(one) and min(one.shape) > 1]
    assert any(0 in one.strides for one in arrays) and max(map(len, calls)) > 10
    assert any(one.ndim > 1 and set(one.strides) == {one.itemsize} for one in arrays)
    assert any(one.ndim > 2 and not one.flags.forc and min(one.strides) == one.itemsize for one in arrays)
    assert {int, np.int32, np.uint8} <= {type(call[-1]) for call in calls}


def test_the_oracle_asks_for_numpys_memory_order():
    kernel = Kernel(0, PARAMETERS, "return np.outer(a, b).T * 2", "strict")
    assert judge(kernel, lambda a, b: np.outer(b, a) * 2, GIVEN).kind == "wrong order"
    assert judge(kernel, lambda a, b: np.asfortranarray(np.outer(b, a) * 2), GIVEN).kind == "exact"


def test_a_seed_gives_one_kernel():
    assert generate(7) == generate(7) != generate(8)


@pytest.mark.parametrize(
    ("body", "math", "other", "kind"),
    [
        ("return a + b", "strict", lambda a, b: np.nextafter(a + b, 0), "wrong value"),
        ("return a + b", "default", lambda a, b: (a + b) * (1 + 1e-13), "wrong value"),
        ("return a * 0.0", "strict", np.subtract, "wrong value"),
        ("return -(a - a)", "strict", lambda a, b: a - a, "wrong value"),
        ("return a + b + 0.1", "strict", lambda a, b: a + (b + 0.1), "wrong value"),
        ("return a + b + 0.1", "default", lambda a, b: a + (b + 0.1), "close"),
        ("return a + b - b > a", "default", lambda a, b: a > a, "close"),
        ("return a + b > a", "default", lambda a, b: b > 0.1, "wrong value"),
        ("return (a - a.mean()).sum()", "strict", lambda a, b: np.float64(1e-15), "close"),
        ("a *= 0.0\nfor _ in range(9):\n    a *= 1e40", "default", lambda a, b: a.fill(np.nan), "wrong value"),
        ("return np.tile(a * 0 + 9, 9).prod()", "default", lambda a, b: np.float64(np.nan), "wrong value"),
        ("return np.exp(a * 999), a + b", "default", lambda a, b: (np.exp(a * 999), a - b), "wrong value"),
        ("return a * 1e-310, a + b", "default", lambda a, b: (a * 1e-310, a - b), "wrong value"),
        ("for _ in range(60_000):\n    b[0] += 1\nreturn a * 3", "default", lambda a, b: a * 4, "wrong value"),
        ("return a / b", "fast", lambda a, b: a * (1 / b), "close"),
        ("return (a + 1j * b) ** 2", "strict", lambda a, b: (a - 1j * b) ** 2, "wrong value"),
        ("return a.sum()", "default", lambda a, b: a[1:].sum(), "wrong value"),
        ("return np.sin(a), a / b", "strict", lambda a, b: (np.sin(a), a * (1 / b)), "wrong value"),
        ("return a.sum()", "default", lambda a, b: float(a.sum()), "wrong type"),
        ("return a[::2]", "default", lambda a, b: a[::2].copy(), "wrong type"),
        ("a += b", "default", lambda a, b: None, "wrong value"),
        ("return a[200]", "default", lambda a, b: a[0], "no exception for IndexError"),
        ("return a[200]", "default", lambda a, b: a + b[1:], "ValueError for IndexError"),
        ("a[200] = 0\nreturn a + b[1:]", "default", lambda a, b: a + b[1:], "raised"),
        ("return a.size * 2**62", "default", lambda a, b: np.int64(2**64), "raised"),
    ],
)
def test_the_oracle_allows_what_the_contract_does_and_no_more(body, math, other, kind):
    assert judge(Kernel(0, PARAMETERS, body, math), other, GIVEN).kind == kind


def dying():
    yield "first"
    signal.raise_signal(signal.SIGKILL)


def test_a_child_that_dies_leaves_its_results():
    items, death = isolated(dying, 60)
    assert (items, death.kind, death.fault) == (["first"], "crash", True)


@pytest.mark.parametrize("backend", [Interpreter(), pytest.param(Native("cpu_openmp", "baseline"), marks=SLOW)])
def test_one_child_tells_kernels_of_one_name_apart(backend):
    for body in ("return a + b", "return a - b"):
        assert attempt(backend, Kernel(0, PARAMETERS, body, "strict"), GIVEN).kind == "exact"


def test_jobs_need_no_fork(python):
    program = "import os, runpy; del os.fork; runpy.run_module('kernelbuild.testing.fuzz', run_name='__main__')"
    assert "2 kernels, 0 refused, 0 faults" in python("-c", program, "--count=2", "--interpret", "--jobs=2")


class Rejecting(Native):
    def build(self, kernels):
        def reject(source):
            raise BuildError("nvcc failed")

        rejecting = SimpleNamespace(identity=lambda: "one that fails", compile=reject)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Registry, "compiler", lambda *arguments: rejecting)
            return super().build(kernels)


def test_code_that_any_compiler_rejects_is_a_fault():
    bodies = "return a + b", "return open(a)"
    verdicts = build(Rejecting("cpu_openmp", "baseline"), [Kernel(k, PARAMETERS, bodies[k], "strict") for k in (0, 1)])
    assert [(one.kind, one.fault) for one in verdicts] == [("invalid code", True), ("refused", False)]


class Miscompiling(Interpreter):
    def load(self, kernel):
        return replace(kernel, body=kernel.body.replace("np.minimum", "np.maximum")).function()


def test_a_failure_shrinks_to_its_cause():
    wrong = Miscompiling()
    body = "t = a * 2\nfor i in range(3):\n    b[i] = t[i]\nreturn t, abs(np.minimum(-a, b)) - 3"
    kernel = Kernel(0, PARAMETERS, body, "strict")
    small = reduce(Failure(wrong, kernel, GIVEN, judge(kernel, wrong.load(kernel), GIVEN)), 60)
    assert small.kernel.body == "return np.minimum(a, b)"
    assert small.given.extents["n"] <= 2
    with pytest.raises(AssertionError, match="the result"):
        variables = {}
        exec(small.report().split("compiled =")[0], variables)
        arguments = variables["a"], variables["b"]
        variables["kernelbuild"].testing.assert_same(variables["kernel0"], wrong.load(small.kernel), *arguments)
