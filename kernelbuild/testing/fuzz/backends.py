"""The ways to turn kernels into callables. Native ones share an extension, which spreads the cost of its binding."""

from __future__ import annotations

import ctypes
import importlib.machinery
import importlib.util
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelbuild.codegen.compiler import Batch, Cache, find_toolchain, python_headers
from kernelbuild.codegen.extension import Entry, Overload
from kernelbuild.core.caps import lowered
from kernelbuild.core.errors import BuildError, BuildErrors, InternalError
from kernelbuild.core.frontend import from_callable
from kernelbuild.core.options import Options
from kernelbuild.driver.linking import Binder, require
from kernelbuild.driver.processors import running_set
from kernelbuild.driver.variants import Variant, compiling, symbol_for
from kernelbuild.registry import installed
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing.fuzz.kernels import Kernel
from kernelbuild.testing.fuzz.oracle import Verdict
from kernelbuild.testing.interpretation import interpreted

_MODULE = "fuzzed"


def _call(function: str, kernel: Kernel, **keywords: Any) -> str:
    spelt = [f"{name}={value!r}" for name, value in {**keywords, **kernel.options}.items()]
    return f"{function}({kernel.name}, {kernel.signature!r}, {', '.join(spelt)})"


@dataclass(frozen=True)
class Interpreter:
    """The reference interpreter, on the frontend's IR or on what a stage of the pipeline leaves."""

    stage: str | None = None

    def load(self, kernel: Kernel) -> Callable[..., Any]:
        with compiling(kernel.name), lowered(dict(kernel.caps)):
            return interpreted(kernel.function(), kernel.signature, stage=self.stage, **kernel.options)

    def spelling(self, kernel: Kernel) -> str:
        return _call("kernelbuild.testing.interpreted", kernel, stage=self.stage)


@dataclass(frozen=True)
class Library:
    path: Path
    threads: tuple[int, ...] = ()

    def use_threads(self, count: int) -> None:
        ctypes.CDLL(str(self.path)).omp_set_num_threads(count)

    def load(self, kernel: Kernel) -> Callable[..., Any]:
        loader = importlib.machinery.ExtensionFileLoader(_MODULE, str(self.path))
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(_MODULE, loader, origin=str(self.path)))
        loader.exec_module(module)
        function: Callable[..., Any] = getattr(module, kernel.name)
        return function


@dataclass(frozen=True)
class Native:
    target: str
    isa: str
    optimize: bool = True
    threads: tuple[int, ...] = ()
    """More numbers of threads to call with. Each must give the same bits."""

    @classmethod
    def each(cls, name: str) -> list[Native]:
        """One for each of a target's instruction sets that runs here, as far as KERNELBUILD_ISA allows."""
        target, toolchain = installed().target(name), find_toolchain()
        require(target, toolchain)
        if obstacle := target.cannot_run():
            raise BuildError(f"the target `{name}` cannot run here: {obstacle.reason}", help=obstacle.remedy)
        wanted = [Options(isa=(one.name,)) for one in target.instruction_sets(toolchain.machine)]
        names = [running_set(target, toolchain, options, Cache()).name for options in wanted]
        return [cls(name, isa) for isa in dict.fromkeys(names)]

    def spelling(self, kernel: Kernel) -> str:
        return _call("kernelbuild.compile", kernel, target=self.target, isa=[self.isa], optimize=self.optimize)

    def build(self, kernels: Sequence[Kernel]) -> list[Library | Verdict]:
        """For each kernel, the extension that holds it or the reason that none does."""
        registry, toolchain, store = installed(), find_toolchain(), Cache()
        target = registry.target(self.target)
        sets = [running_set(target, toolchain, Options(isa=(self.isa,)), store)]
        compiler = registry.compiler(target, toolchain)
        threads, device = target.capabilities.threads, registry.runtime(target)
        binder = Binder(toolchain, python_headers(), store, threads, warnings.warn, device)
        failed: dict[Kernel, Verdict] = {}
        entries, objects = [], []
        with Batch(store) as batch:
            for kernel in kernels:
                refusal = "refused"
                try:
                    source, (signature,) = from_callable(kernel.function()), parse_signatures(kernel.signature, None)
                    options = Options(optimize=self.optimize, **kernel.options)
                    variant = Variant(
                        source, signature, options, target, sets, symbol_for(kernel.name, 0), either_order=True
                    )
                    with lowered(dict(kernel.caps)):
                        translated, refusal = variant.translate(registry), "unsupported"
                        generated = variant.generate(translated, registry, link=True)
                except BuildError as error:
                    failed[kernel] = build_verdict(error, refusal)
                    continue
                objects += [batch.submit(compiler, unit) for unit in generated.sources.values()]
                overloads = (Overload(signature, generated.program),)
                entries.append(Entry(source.name, source.docstring, source.parameters, overloads))
            if not entries:
                return [failed[kernel] for kernel in kernels]
            objects += binder.submit(_MODULE, entries, sets, batch)
            path = binder.compiler.link([future.result() for future in objects], binder.link_flags, store)
        counts = self.threads if threads else ()
        return [failed.get(kernel, Library(path, counts)) for kernel in kernels]


Backend = Interpreter | Native


def build_verdict(error: BuildError, refusal: str | None = "refused") -> Verdict:
    """An error that blames the compiler is a fault, as is any that comes when it is too late for a `refusal`."""
    if isinstance(error, BuildErrors):
        error = next((one for one in error.errors if isinstance(one, InternalError)), error)
    if isinstance(error, InternalError):
        cause = error.__cause__
        frames = [note for note, _ in error.notes]
        return Verdict(f"internal {type(cause).__name__} {frames[0]}", "\n".join([str(cause)[:600], *frames[1:]]))
    return Verdict(refusal or "invalid code", str(error))
