"""Compares a built project with its plain functions, on inputs that are made from their signatures.

Unlike a build, this imports the project's code. Each call runs in a child process, where it may crash or hang.
"""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelbuild.codegen.extension.runtime.adapters import Ufunc
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import layout_of
from kernelbuild.core.frontend.decorators import undecorated
from kernelbuild.core.layout import Layout
from kernelbuild.core.suggestions import suggest
from kernelbuild.project.extraction import operand_form
from kernelbuild.project.importing import import_source
from kernelbuild.project.outputs import in_place_directory, source_directory
from kernelbuild.project.settings import ModuleSettings, Project
from kernelbuild.project.tasks import load_kernel
from kernelbuild.registry import installed
from kernelbuild.testing.comparison import assert_same, copy_arguments
from kernelbuild.testing.fuzz.isolation import isolated
from kernelbuild.testing.fuzz.reference import outcome_of

_EXTENTS = (5, 17, 3, 1, 0, 34, 2, 8, 67)


@dataclass(frozen=True)
class Comparison:
    count: int
    seed: int
    rtol: float | None
    seconds: int

    def run(self, project: Project, names: Collection[str] | None, say: Callable[[str], None]) -> int:
        """Report on each signature for each target that runs here, and give how many of them differ."""
        if not hasattr(os, "fork"):
            raise BuildError("a project can be verified only on a system that has `fork`")
        listed = [kernel.name for module in project.modules for kernel in module.kernels]
        for name in set(names or ()) - set(listed):
            raise BuildError(f"the project has no kernel `{name}`", help=suggest(name, listed))
        differences = 0
        for module in project.modules:
            built = dict(_built(project, module, say))
            plain = import_source(module)
            for kernel in (kernel for kernel in module.kernels if kernel.name in (names or listed)):
                if not hasattr(plain, kernel.name):
                    raise BuildError(f"{module.source} has no function named {kernel.name}", kernel.at)
                for target, compiled in built.items():
                    if not hasattr(compiled, kernel.name):
                        raise BuildError(f"the build of {module.name} has no {kernel.name}", help="build it again")
                    for signature in kernel.signatures:
                        function, made = undecorated(getattr(plain, kernel.name))[0], getattr(compiled, kernel.name)
                        inputs = signature
                        if layout := layout_of(load_kernel(module, kernel), kernel.options[target]):
                            function, inputs = _along_axes(function, made, layout, signature)
                        same, report = self.signature(function, made, inputs, kernel.options[target].checks)
                        say(f"{kernel.name}({types.spell(signature)}) on {target}: {report}")
                        differences += not same
        return differences

    def signature(
        self, plain: Callable[..., Any], compiled: Callable[..., Any], signature: types.Signature, checks: bool
    ) -> tuple[bool, str]:
        tally: Counter[str] = Counter()
        for index in range(self.count):
            arguments = _Arguments(self.seed, index, plain).make(types.TupleType(signature))
            said, death = isolated(partial(self.call, plain, compiled, arguments, checks), self.seconds)
            if (death and said) or len(said) > 1:
                with np.printoptions(threshold=40, edgeitems=2):
                    detail = f"{death.kind}: {death.detail}" if death else said[1].strip()
                    return False, f"DIFFERS on input {index} of seed {self.seed}, {arguments!r}\n{detail}"
            tally[said[0] if said else "skipped"] += 1
            if death and death.kind == "hang":
                break
        report = ", ".join(f"{tally[kind]} {kind}" for kind in ("agree", "raise alike", "skipped") if tally[kind])
        return True, report if tally["agree"] else f"{report}; no generated input suits it, so its values are unchecked"

    def call(
        self, plain: Callable[..., Any], compiled: Callable[..., Any], arguments: tuple[Any, ...], checks: bool
    ) -> Iterator[str]:
        """What agreement would mean, unless Python gives nothing to hold the kernel to; and then any difference."""
        with redirect_stdout(None), np.errstate(all="ignore"):
            error = outcome_of(plain, copy_arguments(arguments)).error
            if error and not checks:
                return
            yield "raise alike" if error else "agree"
            # The plain function runs again, and must not use up the other's time.
            signal.alarm(3 * self.seconds)
            try:
                assert_same(plain, compiled, *arguments, rtol=self.rtol)
            except AssertionError as difference:
                yield str(difference)
            except Exception as own:
                yield f"it raised {own!r}, where the plain function returns"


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
            low = -self.extent * (self.signed and dtype.kind == "i")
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
                shape = [extent + at * self.ragged if a.extent is None else a.extent for at, a in enumerate(axes)]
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


def _built(project: Project, module: ModuleSettings, say: Callable[[str], None]) -> Iterator[tuple[str, ModuleType]]:
    """Each target's module: from the source tree if it was built in place, and otherwise from where it is installed."""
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
                yield target, importlib.import_module(f"{module.name}.{target}")
            except ImportError as error:
                if target in project.targets:
                    raise
                say(f"skipping {target}: {error}")
    except Exception as error:
        advice = "install the project, or run `kernelbuild build --inplace`"
        raise BuildError(f"cannot import {module.name}: {type(error).__name__}: {error}", help=advice) from None
