"""One function with one signature, through the frontend, the pipeline and a target's renderer."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from kernelbuild.core.errors import BuildError, InternalError
from kernelbuild.core.frontend import SourceFunction, translate
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.ir import Function, Kernel, Routine
from kernelbuild.core.ir.interning import INTERNED
from kernelbuild.core.limits import UnsupportedError, refuse_unsupported
from kernelbuild.core.options import Options
from kernelbuild.core.process import SharedSetting
from kernelbuild.core.program import Program, Remark
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.signature import Signature, spell
from kernelbuild.driver import stored
from kernelbuild.hooks import InstructionSet, Source, Target
from kernelbuild.registry import Registry
from kernelbuild.settings import lock

Observer = Callable[[str, str, Function, InstructionSet | None], None]


@contextmanager
def compiling(what: str) -> Iterator[None]:
    """Make room on the stack, and report any unexpected exception as an internal error."""
    try:
        with deep_recursion():
            yield
    except (BuildError, BrokenPipeError):
        raise
    except OSError as error:
        raise BuildError(f"cannot compile {what}: {error}") from error
    except Exception as error:
        internal = InternalError.of(error, what)
        internal.help = f"{internal.help}; `optimize = false` may get round it"
        raise internal from error


_OBJECTS_PER_COLLECTION = 1_000_000


def verifying() -> bool:
    return os.environ.get("KERNELBUILD_VERIFY", "0") not in ("", "0")


_seldom_collecting = SharedSetting(
    lambda: gc.get_threshold()[0], gc.set_threshold, lambda usual: usual and max(usual, _OBJECTS_PER_COLLECTION)
).changed
"""Passes make many nodes and few cycles, and looking for those at Python's usual rate takes a tenth of the time."""


@dataclass(frozen=True)
class Generated:
    program: Program
    sources: dict[str, Source]
    """By instruction set, or by name for a unit that other functions may have too, and a module needs once."""


@dataclass(frozen=True)
class Variant:
    """All that decides the code of one overload."""

    function: SourceFunction
    signature: Signature
    options: Options
    target: Target
    instruction_sets: Sequence[InstructionSet]
    symbol: str
    """A C identifier that is unique in the module."""
    tuned: lock.Tuned | None = None
    numpy_scalars: bool = True
    """Whether those may be passed for Python's numbers."""
    either_order: bool = False
    """Whether there may be a second version, for arrays in Fortran's order. What lists or shows loops wants none."""

    def __str__(self) -> str:
        return f"{self.function.name}({spell(self.signature)})"

    def translate(self, registry: Registry, findings: Findings | None = None, may_fold: bool = True) -> Function:
        # Under a schedule all helpers are inlined, as they were when it was timed.
        options = stored.laid_over(self.options, self.tuned.schedule if self.tuned else ())
        # A schedule names the loops of one version, and a GPU orders its accesses in its own way.
        suits_versions = options.optimize and not (options.schedule or self.target.capabilities.grid)
        with compiling(str(self)), _seldom_collecting(), INTERNED.holding():
            made = translate(
                self.function,
                self.signature,
                options,
                registry.functions,
                findings,
                may_fold=may_fold,
                numpy_scalars=self.numpy_scalars,
                calls_out=self.target.capabilities.takes_routines and self.target.capabilities.takes_externs,
                either_order=self.either_order and suits_versions,
            )
            return replace(made, name=self.symbol)

    def generate(
        self, function: Function, registry: Registry, observe: Observer | None = None, link: bool = False
    ) -> Generated:
        """With `link`, the library's large routines and kernels get sources of their own, which the cache may know."""
        capabilities, checked = self.target.capabilities, False

        def refuse(kernels: Sequence[Kernel], routines: Sequence[Routine]) -> None:
            refuse_unsupported(kernels, routines, capabilities.unsupported, self.target.name, capabilities.takes)

        def watch(stage: str, step: str, result: Function, instruction_set: InstructionSet | None) -> None:
            nonlocal checked
            # Kernels are nearest to their source when they first appear.
            if result.kernels and not checked:
                checked = True
                refuse(result.kernels, result.routines)
            if observe:
                observe(stage, step, result, instruction_set)

        with compiling(str(self)), self._locating(), _seldom_collecting(), INTERNED.holding():
            placements = registry.placements(self.target, self.options)
            pipeline = Pipeline(capabilities, self.instruction_sets, placements)
            schedule, remarks = list[str](), list[Remark]()
            if self.tuned:
                schedule, remarks = stored.admitted(self.tuned, function.origins, self.options, capabilities)
            program = pipeline.run(function, stored.laid_over(self.options, schedule), watch, verifying(), link)
            remarks += program.remarks
            if self.tuned:
                remarks += stored.advice(self.tuned, function.origins, remarks)
            sources, renderer = {}, registry.renderer(self.target, self.options)
            for one in self.instruction_sets:
                own = tuple(kernel for kernel in program.kernels[one.name] if kernel.body)
                units = {self.symbol: (own, program.routines[one.name])} if own else {}
                units |= {name: (unit.kernels, unit.routines) for name, unit in program.library[one.name].items()}
                for name, (kernels, routines) in units.items():
                    refuse(kernels, routines)
                    source = renderer.render(f"{name}_{one.name}", kernels, routines, one)
                    sources[one.name if name == self.symbol else source.name] = source
            return Generated(replace(program, remarks=tuple(remarks), debug=self.options.debug), sources)

    @contextmanager
    def _locating(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            error.at, error.within = error.at or self.function.position, str(self)
            raise


def symbol_for(name: str, index: int) -> str:
    """A C identifier for a kernel's overload. Different names give different ones, whatever else the module holds."""
    spelt = "".join(c if c.isascii() and (c.isalnum() or c == "_") and c != "Z" else f"Z{ord(c):x}Z" for c in name)
    return f"k{index}_{spelt}"
