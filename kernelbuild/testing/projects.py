"""Compares a built project with its plain functions, on inputs that are made from their signatures.

Unlike a build, this imports the project's code. The calls run in a child process, where they may crash or hang.
"""

from __future__ import annotations

import importlib
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernelbuild.codegen.extension.runtime.adapters import Ufunc
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import layout_of
from kernelbuild.core.frontend.numba.decorators import undecorated
from kernelbuild.core.layout import Layout
from kernelbuild.core.suggestions import suggest
from kernelbuild.driver.worker import Stopped, Worker
from kernelbuild.registry import installed
from kernelbuild.settings.importing import import_source
from kernelbuild.settings.project import KernelSettings, ModuleSettings, Project
from kernelbuild.testing.comparison import assert_same, copy_arguments
from kernelbuild.testing.fuzz.reference import outcome_of
from kernelbuild.wheels.extraction import operand_form
from kernelbuild.wheels.outputs import in_place_directory, source_directory
from kernelbuild.wheels.tasks import load_kernel

_EXTENTS = (5, 17, 3, 1, 0, 34, 2, 8, 67)


@dataclass(frozen=True)
class Comparison:
    count: int
    seed: int
    rtol: float | None
    seconds: int

    def run(self, project: Project, names: Collection[str] | None, say: Callable[[str], None]) -> int:
        """Report on each signature for each target that runs here, and give how many of them differ."""
        listed = [kernel.name for module in project.modules for kernel in module.kernels]
        for name in set(names or ()) - set(listed):
            raise BuildError(f"the project has no kernel `{name}`", help=suggest(name, listed))
        differences = 0
        for module in project.modules:
            targets = list(_built_targets(project, module, say))
            here = _Module(module)
            with Worker(partial(_Module, module)) as worker:
                for kernel in (kernel for kernel in module.kernels if kernel.name in (names or listed)):
                    for target, signature in itertools.product(targets, kernel.signatures):
                        same, report = self._signature(here, worker, _Case(kernel, target, signature))
                        say(f"{kernel.name}({types.spell(signature)}) on {target}: {report}")
                        if not same:
                            differences += 1
        return differences

    def _signature(self, here: _Module, worker: Worker[_Module], case: _Case) -> tuple[bool, str]:
        tally: Counter[str] = Counter()
        plain, _, inputs = here.functions(case)
        for index in range(self.count):
            said, stop = list[str](), None
            try:
                # The plain function runs again beside the other, and must not use up its time.
                said += worker.run(partial(self._call, case, index), self.seconds, 3 * self.seconds)
            except Stopped as stopped:
                if stopped.kind == "no start":
                    raise BuildError(f"cannot import {here.settings.name} in a new process: {stopped.detail}") from None
                stop = stopped
            if (stop and said) or len(said) > 1:
                arguments = _Arguments(self.seed, index, plain).make(inputs)
                with np.printoptions(threshold=40, edgeitems=2):
                    detail = stop or said[1].strip()
                    return False, f"DIFFERS on input {index} of seed {self.seed}, {arguments!r}\n{detail}"
            tally[said[0] if said else "skipped"] += 1
            if stop and stop.kind == "hang":
                break
        report = ", ".join(f"{tally[kind]} {kind}" for kind in ("agree", "raise alike", "skipped") if tally[kind])
        return True, report if tally["agree"] else f"{report}; no generated input suits it, so its values are unchecked"

    def _call(self, case: _Case, index: int, module: _Module) -> Iterator[str]:
        """What agreement would mean, unless Python gives nothing to hold the kernel to; and then any difference."""
        plain, compiled, inputs = module.functions(case)
        arguments = _Arguments(self.seed, index, plain).make(inputs)
        with np.errstate(all="ignore"):
            error = outcome_of(plain, copy_arguments(arguments)).error
            if error and not case.kernel.options[case.target].checks:
                return
            yield "raise alike" if error else "agree"
            try:
                assert_same(plain, compiled, *arguments, rtol=self.rtol)
            except AssertionError as difference:
                yield str(difference)
            except Exception as own:
                yield f"it raised {own!r}, where the plain function returns"


@dataclass(frozen=True)
class _Case:
    kernel: KernelSettings
    target: str
    signature: types.Signature


class _Module:
    """A module's source and its build, as one process has imported them."""

    def __init__(self, settings: ModuleSettings) -> None:
        importlib.import_module(settings.name)
        self.settings, self.source = settings, import_source(settings)
        self._layouts: dict[tuple[str, str], Layout | None] = {}

    def functions(self, case: _Case) -> tuple[Callable[..., Any], Callable[..., Any], types.TupleType]:
        """The plain one, the built one, and the types of their inputs."""
        module, kernel = self.settings, case.kernel
        if not hasattr(self.source, kernel.name):
            raise BuildError(f"{module.source} has no function named {kernel.name}", kernel.at)
        compiled = getattr(importlib.import_module(f"{module.name}.{case.target}"), kernel.name, None)
        if compiled is None:
            raise BuildError(f"the build of {module.name} has no {kernel.name}", help="build it again")
        plain, inputs = undecorated(getattr(self.source, kernel.name))[0], case.signature
        if (key := (kernel.name, case.target)) not in self._layouts:
            self._layouts[key] = layout_of(load_kernel(module, kernel), kernel.options[case.target])
        if layout := self._layouts[key]:
            plain, inputs = _along_axes(plain, compiled, layout, inputs)
        return plain, compiled, types.TupleType(inputs)


def _along_axes(
    function: Callable[..., Any], built: Any, layout: Layout, signature: types.Signature
) -> tuple[Callable[..., Any], types.Signature]:
    """A plain function as its ufunc applies it, and the types of inputs that have one leading axis."""
    dtypes = [np.dtype(kind.kind if isinstance(kind, types.PythonScalar) else kind.dtype) for kind in signature]  # type: ignore[union-attr]
    inputs = dtypes[: len(layout.inputs)]
    outputs = (
        built.resolve_dtypes((*inputs, *[None] * built.nout))[built.nin :] if isinstance(built, np.ufunc) else None
    )
    names = [
        getattr(dtype, "name", None) for dtype in (*inputs, *(outputs or dtypes[len(inputs) :] or [None] * built.nout))
    ]
    along = Ufunc(function, layout.inputs, layout.outputs, [(names, [*map(operand_form, signature)])])
    axes = [(types.Axis(), *(types.Axis(int(n) if n.isdigit() else None) for n in core)) for core in layout.inputs]
    return along, tuple(map(types.ArrayType, inputs, axes))


class _Arguments:
    """Most inputs are square and positive, with integers that can index them, since that suits most functions."""

    def __init__(self, seed: int, index: int, function: Callable[..., Any]) -> None:
        self.random = np.random.default_rng((seed, index))
        self.extent = _EXTENTS[index % len(_EXTENTS)]
        self.signed, self.ragged, self.strided = index % 4 == 1, index % 4 == 2, index % 4 == 3
        constants = getattr(getattr(function, "__code__", None), "co_consts", ())
        self.strings = ["", *(one for one in constants if isinstance(one, str) and one != function.__doc__)]

    def numbers(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        if dtype.kind in "biu":
            low = -self.extent if self.signed and dtype.kind == "i" else 0
            return self.random.integers(low, 2 if dtype.kind == "b" else max(self.extent, 1), shape).astype(dtype)
        real, imaginary = self.random.uniform(-2 if self.signed else 0.1, 2, (2, *shape))
        return np.array(real + 1j * imaginary if dtype.kind == "c" else real, dtype)

    def make(self, kind: types.ArgumentType) -> Any:
        match kind:
            case types.PythonScalar(name):
                return self.numbers(np.dtype(name), ()).item()
            case types.NumpyScalar(dtype):
                return self.numbers(dtype, ())[()]
            case types.ArrayType(dtype, axes):
                extent = min(self.extent, 8) if len(axes) > 3 else self.extent
                growth = 1 if self.ragged else 0
                shape = [extent + at * growth if a.extent is None else a.extent for at, a in enumerate(axes)]
                array = self.numbers(dtype, tuple(shape))
                if len(axes) > 1 and axes[0].contiguous:
                    return np.asfortranarray(array)
                free = axes and not any(axis.contiguous for axis in axes)
                return np.repeat(array, 2, -1)[..., ::2] if free and self.strided else array
            case types.FunctionType():
                return kind.imported()
            case types.ConstantType(value):
                return value
            case types.StringType():
                return self.strings[self.random.integers(len(self.strings))]
            case types.TupleType(items):
                return tuple(map(self.make, items))


def _built_targets(project: Project, module: ModuleSettings, say: Callable[[str], None]) -> Iterator[str]:
    """Those that import: from the source tree if it was built in place, and otherwise from where it is installed."""
    if in_place_directory(project.root, module.name).is_dir():
        sys.path.insert(0, str(source_directory(project.root, module.name).absolute()))
    sys.path += [str(root.absolute()) for root in module.roots]
    try:
        say(f"comparing {importlib.import_module(module.name).__path__[0]} with {module.source}")
        for target in (*project.targets, *project.optional_targets):
            if obstacle := installed().target(target).cannot_run():
                say(f"skipping {target}, because {obstacle.reason}")
                continue
            try:
                importlib.import_module(f"{module.name}.{target}")
                yield target
            except ImportError as error:
                if target in project.targets:
                    raise
                say(f"skipping {target}: {error}")
    except Exception as error:
        advice = "install the project, or run `kernelbuild build --inplace`"
        raise BuildError(f"cannot import {module.name}: {type(error).__name__}: {error}", help=advice) from None
