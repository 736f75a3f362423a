"""The tests themselves. Those of a group share one extension, which is built when the first of them needs it."""

from __future__ import annotations

import inspect
import subprocess
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import OPS
from kernelbuild.core.ir.dtypes import SCALARS
from kernelbuild.core.limits import UnsupportedError
from kernelbuild.registry import installed
from kernelbuild.testing import assert_same, copy_arguments, require_target
from kernelbuild.testing.conformance import linear, operations
from kernelbuild.testing.conformance.cases import FAILURES, HANDLERS, TRAPS, WORKLOADS, Case
from kernelbuild.testing.conformance.subject import Built, Subject, usable

_PYPROJECT = """\
[build-system]
requires = []
build-backend = "kernelbuild.build"

[project]
name = "conforming"
version = "1"

[tool.kernelbuild]
targets = ["{target}"]

[[tool.kernelbuild.modules]]
name = "conforming._fast"
source = "conforming/__init__.py"
kernels = {{ blend = "f32[:], f32[:]" }}
"""

_USE_THE_WHEEL = """\
import sys
sys.modules["kernelbuild"] = None
import numpy as np
from conforming import _fast, blend
x = np.arange(100_003, dtype=np.float32)
assert _fast.blend is _fast.{target}.blend
np.testing.assert_array_equal(_fast.blend(x, x[::-1]), blend(x, x[::-1]), strict=True)
"""

_FEATURES = {"recursion": "recurse", "allocation": "scratch", "errors": "gather", "while": "collatz"}


def _cases(cases: Mapping[str, object], group: str) -> Callable[[Any], Any]:
    marks = pytest.mark.xdist_group(f"conformance-{group}")
    return pytest.mark.parametrize("name", [pytest.param(name, marks=marks) for name in cases])


def _one_by_one(subject: Subject, name: str) -> list[tuple[str, Case, Built]]:
    dtype, of = operations.GROUPS[name]
    cases = {text: operations.case(f"on_{name}_{k}", dtype, [text]) for k, text in enumerate(of(dtype))}
    return [(text, cases[text], built) for text, built in subject.build(cases).items()]


def _compare_exactly(label: str, texts: list[str], case: Case, compiled: Callable[..., Any], rounded: bool) -> None:
    for arguments in case.calls():
        with np.errstate(all="ignore"):
            expected = case.function(*arguments)
        for text, ours, theirs in zip(texts, compiled(*arguments), expected, strict=True):
            what = f"{text}, of {label} with strides {arguments[0].strides}"
            if rounded:
                # The library errs by 4 units in the last place at most, and so may NumPy's.
                info = np.finfo(theirs.dtype)
                np.testing.assert_allclose(
                    ours, theirs, 8 * info.eps, 8 * info.smallest_subnormal, err_msg=what, strict=True
                )
                continue
            np.testing.assert_array_equal(ours, theirs, what, strict=True)
            if theirs.dtype.kind == "f" and not any(word in text for word in ("min", "max")):
                np.testing.assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]), what)


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    try:
        function(*copy_arguments(arguments))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no exception"


def _python(*arguments: object, directory: Path) -> str:
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=directory, capture_output=True, text=True, check=False
    )
    if done.returncode:
        pytest.fail(f"exit status {done.returncode}\n{done.stdout}{done.stderr}", pytrace=False)
    return done.stdout


class Conformance:
    """Subclass it under a name that starts with `Test`, and set `target`."""

    target: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {}
    """Keywords of `kernelbuild.compile`, for all but the fuzzer and the wheel."""
    fuzzed: ClassVar[int] = 8
    """How many random programs to try."""

    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls, request: pytest.FixtureRequest) -> Subject:
        name = getattr(request, "param", None) or cls.target
        require_target(name)
        return Subject(name, cls.options)

    @pytest.mark.parametrize("name", operations.GROUPS)
    def test_operations(self, subject: Subject, name: str) -> None:
        dtype, of = operations.GROUPS[name]
        whole = operations.case(f"on_{name}", dtype, of(dtype))
        built = subject.build({name: whole})[name]
        parts = [(of(dtype), whole, built)]
        if isinstance(built, BuildError):
            parts = [([text], case, one) for text, case, one in _one_by_one(subject, name)]
        # The first that is unsupported ends the test, so those come last.
        for texts, case, one in sorted(parts, key=lambda part: isinstance(part[2], UnsupportedError)):
            _compare_exactly(dtype, texts, case, usable(one), name.startswith("math"))

    def test_linear_form(self, subject: Subject) -> None:
        """The renderer and the compiler alone, as scalars and in the vectors of each instruction set that runs here."""
        if subject.target.capabilities.grid:
            pytest.skip("a device's kernels cannot be called directly")
        sets, options = subject.instruction_sets(), subject.settings()
        compiler = installed().compiler(subject.target, find_toolchain(), options)
        for isa, lanes in dict.fromkeys([(sets[0], 1), *((one, one.vector_bits // 64 or 1) for one in sets)]):
            trials = linear.trials(lanes, subject.target.capabilities.unsupported, subject.target.capabilities.takes)
            kernels = [trial.kernel for trial in trials]
            source = installed().renderer(subject.target, options).render(f"linear_{isa.name}", kernels, (), isa)
            linear.run(trials, source, compiler, isa)

    @_cases(TRAPS, "traps")
    def test_trap(self, subject: Subject, name: str) -> None:
        compiled = usable(subject.shared("traps", lambda: TRAPS)[name])
        for arguments in TRAPS[name].calls():
            assert_same(TRAPS[name].function, compiled, *arguments)

    @_cases(FAILURES, "errors")
    def test_error(self, subject: Subject, name: str) -> None:
        compiled, case = usable(subject.shared("errors", lambda: FAILURES)[name]), FAILURES[name]
        for arguments in case.calls():
            assert_same(case.function, compiled, *arguments)
            # The words of Python's and NumPy's own errors change from one release to the next.
            if any(word in inspect.getsource(case.function) for word in ("raise", "assert", "index")):
                ours, theirs = _outcome(compiled, arguments), _outcome(case.function, arguments)
                assert ours == theirs, f"it gave {ours!r}, not {theirs!r}"

    @_cases(HANDLERS, "handlers")
    def test_handler(self, subject: Subject, name: str) -> None:
        compiled = usable(subject.shared("handlers", lambda: HANDLERS)[name])
        for arguments in HANDLERS[name].calls():
            assert_same(HANDLERS[name].function, compiled, *arguments)

    @_cases(WORKLOADS, "workloads")
    def test_workload(self, subject: Subject, name: str) -> None:
        compiled = usable(subject.shared("workloads", lambda: WORKLOADS)[name])
        for arguments in WORKLOADS[name].calls():
            assert_same(WORKLOADS[name].function, compiled, *arguments)

    def test_what_is_unsupported_is_refused(self, subject: Subject) -> None:
        """Each thing that the target declares must exist, and the kernel that needs it must get a located error."""
        limits = subject.target.capabilities.unsupported
        if not limits:
            pytest.skip("the target declares nothing unsupported")
        unknown = [
            *set(limits.dtypes) - set(SCALARS),
            *set(limits.operations) - set(OPS),
            *set(limits.features) - set(_FEATURES),
        ]
        assert not unknown, f"these mean nothing to kernelbuild: {unknown}"
        probes: dict[str, Case] = {feature: FAILURES[_FEATURES[feature]] for feature in limits.features}
        probes |= {name: operations.case(f"on_{name}", SCALARS[name].numpy.name, ["a == b"]) for name in limits.dtypes}
        probes |= {name: probe for name in limits.operations if (probe := operations.needing(name))}
        for name, built in subject.build(probes).items():
            assert isinstance(built, UnsupportedError) and built.at, f"{name} is not refused clearly: {built}"

    def test_fuzzed_programs(self, subject: Subject) -> None:
        arguments = ("--target", subject.target.name, "--count", self.fuzzed, "--shrink-seconds", 10)
        said = _python("-m", "kernelbuild.testing.fuzz", *arguments, directory=Path.cwd())
        assert f"{self.fuzzed} kernels" in said, said

    def test_wheel(self, subject: Subject, tmp_path: Path) -> None:
        """It builds through the backend and CMake, and works where kernelbuild cannot be imported."""
        project, unpacked = tmp_path / "project", tmp_path / "unpacked"
        (project / "conforming").mkdir(parents=True)
        (project / "pyproject.toml").write_text(_PYPROJECT.format(target=subject.target.name), encoding="utf-8")
        (project / "conforming" / "__init__.py").write_text("def blend(x, y):\n    return x + y + y\n")
        _python("-m", "kernelbuild", "build", project, "--wheel-dir", tmp_path, directory=Path.cwd())
        [wheel] = tmp_path.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(unpacked)
        _python("-c", _USE_THE_WHEEL.format(target=subject.target.name), directory=unpacked)
