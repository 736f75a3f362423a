"""What a pass is, and what it is given."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_innermost, rewrite_outermost
from kernelbuild.core.caps import capped
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Body, For, Function, Kernel, Names, Routine, Stmt
from kernelbuild.core.ir.walk import same, statements
from kernelbuild.core.machine import Machine
from kernelbuild.core.options import Options
from kernelbuild.core.program import Loop, Remark
from kernelbuild.core.target import Capabilities, InstructionSet

SCALAR = InstructionSet("scalar", 0)

T = TypeVar("T")
Chosen = TypeVar("Chosen", bound="Pass")
Owner = Function | Routine | Kernel
Owned = TypeVar("Owned", Function, Routine, Kernel)
Echoes = dict[tuple[str, Position | None], list[Position | None]]
"""For a kernel's name and a position in it, the other positions whose work it does."""


class _Analyses(NamedTuple):
    owner: Owner
    results: dict[object, Any]


@dataclass(frozen=True)
class Context:
    """All that a pass may ask beside the IR."""

    names: Names
    options: Options = field(default_factory=Options)
    capabilities: Capabilities = field(default_factory=Capabilities)
    instruction_set: InstructionSet = SCALAR
    remarks: list[Remark] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    echoes: Echoes = field(default_factory=dict)
    configured: Mapping[str, Pass | None] = field(default_factory=dict)
    """By name, the passes whose options a schedule has set, and None for those that it skips."""

    def chosen(self, step: Chosen) -> Chosen | None:
        """A pass as it is to run."""
        return cast("Chosen | None", self.configured.get(step.name, capped(step, f"{step.name}.")))

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.options.math)

    @cached_property
    def _analyses(self) -> dict[tuple[type, str], _Analyses]:
        return {}

    def analyses(self, owner: Owner) -> dict[object, Any]:
        """What has been worked out about a function, routine or kernel since a pass last changed it."""
        key = type(owner), owner.name
        if key not in self._analyses or self._analyses[key].owner is not owner:
            self._analyses[key] = _Analyses(owner, {})
        return self._analyses[key].results

    def forget(self) -> None:
        """Free the analyses now. Passes leave cycles that reach them, which the garbage collector is slow to undo."""
        self.facts.forget()
        self._analyses.clear()

    def echo_remarks(self, kernel: Kernel, twin: Kernel) -> None:
        """Whatever is remarked on a kernel from now on holds for another of the same form."""
        for own, other in zip(statements(kernel.body), statements(twin.body), strict=True):
            self.echoes.setdefault((kernel.name, own.at), []).append(other.at)


@cache
def _hyphenated(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "-", name).lower()


@dataclass(frozen=True)
class Pass:
    """IR in, IR out. A subclass is a frozen dataclass whose fields are its options."""

    cpu_only: ClassVar[bool] = False
    """Whether a target with a grid leaves it out."""
    optional: ClassVar[bool] = True
    """Whether `optimize = false` leaves it out."""
    tunable: ClassVar[bool] = False
    """Whether a schedule may leave it out, or set its options to any positive values."""

    @property
    def name(self) -> str:
        return _hyphenated(type(self).__name__)

    @property
    def summary(self) -> str:
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    def run(self, function: Function, context: Context) -> Function:
        raise NotImplementedError


def roles(owner: Owner, context: Context) -> tuple[type, ...]:
    """What a body counts as. A routine gets the passes of the place where it runs."""
    if not isinstance(owner, Routine):
        return (type(owner),)
    if owner.place != "kernel":
        return Routine, Function
    return (Routine, Kernel) if context.capabilities.takes_routines else (Routine,)


class Unit:
    """One body under a pass: the function's own, a routine's or a kernel's. Analyses are made when first asked for."""

    def __init__(self, owner: Owner, context: Context, source: str) -> None:
        self.owner, self.context, self._source = owner, context, source
        self.names, self.math = context.names, context.options.math
        general = isinstance(owner, Kernel) and owner.general
        self.facts = context.facts.generalised() if general else context.facts
        self.instruction_set = context.instruction_set if Kernel in roles(owner, context) and not general else SCALAR
        self.machine = Machine(context.capabilities, self.instruction_set)

    def nest(self, loop: For, facts: Facts) -> LoopNest:
        return LoopNest(loop, facts, self.memory)

    def rewrite_nests(self, body: Body, change: Callable[[LoopNest], Body | None], outwards: bool = False) -> Body:
        """Replace the loops of the fast paths, outermost first or `outwards`. Where `change` gives None, go on."""

        def inwards(stmt: Stmt, facts: Facts) -> Body | None:
            if facts.general or not effects(stmt).loops:
                return (stmt,)
            return change(self.nest(stmt, facts)) if isinstance(stmt, For) else None

        def back(stmt: Stmt, facts: Facts) -> Body:
            changed = change(self.nest(stmt, facts)) if isinstance(stmt, For) and not facts.general else None
            return (stmt,) if changed is None else changed

        return rewrite_innermost(body, self.facts, back) if outwards else rewrite_outermost(body, self.facts, inwards)

    def analysis(self, analyse: Callable[[Unit], T]) -> T:
        """A function of the unit, which later passes share for as long as none changes the owner."""
        results = self.context.analyses(self.owner)
        if analyse not in results:
            results[analyse] = analyse(self)
        result: T = results[analyse]
        return result

    @cached_property
    def memory(self) -> Memory:
        return self.analysis(Unit._memory)

    def _memory(self) -> Memory:
        if isinstance(self.owner, Function):
            return Memory.of_function(self.owner)
        if isinstance(self.owner, Kernel):
            return Memory.of_kernel(self.owner)
        return Memory.of_routine(self.owner)

    def remark(self, at: Position | None, text: str, *, applied: bool = True) -> None:
        if isinstance(self.owner, Routine) and self.owner.shared:
            # The author has no line for a loop of the library's, and cannot change it.
            return
        for place in dict.fromkeys([at, *self.context.echoes.get((self.owner.name, at), ())]):
            self.context.remarks.append(Remark(self._source, text, place, applied))


@dataclass(frozen=True)
class BodyPass(Pass):
    """A pass that rewrites each body on its own."""

    owners: ClassVar[tuple[type, ...]] = (Function, Routine, Kernel)
    knows_launches: ClassVar[bool] = False
    """Whether it may run on a host program, whose launches hide what they read and write."""
    for_long_loops: ClassVar[bool] = False
    """Whether it would only add code to a kernel whose loops are known to be short."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        raise NotImplementedError

    def run(self, function: Function, context: Context) -> Function:
        def body(owner: Owner) -> Body:
            kinds = roles(owner, context)
            opaque = Function in kinds and function.kernels and not self.knows_launches
            # The library's routines come with the passes before `split` done, on their own.
            done = isinstance(owner, Routine) and owner.shared and owner.place == "any" and function.body
            wanted = owner.body and any(kind in self.owners for kind in kinds) and not (opaque or done)
            if self.for_long_loops and wanted:
                wanted = not any(isinstance(stmt, For) and stmt.hints.short for stmt in statements(owner.body))
            if not wanted or self in (idle := context.analyses(owner).setdefault(BodyPass, [])):
                return owner.body
            new = self.rewrite(owner.body, Unit(owner, context, self.name))
            # A pass that found nothing to do will find nothing until the body changes.
            if new == owner.body:
                idle.append(self)
                return owner.body
            return new

        own = body(function)
        routines = tuple(_with_body(routine, body(routine)) for routine in function.routines)
        kernels = tuple(_with_body(kernel, body(kernel)) for kernel in function.kernels)
        if not (same(routines, function.routines) and same(kernels, function.kernels)):
            function = replace(function, routines=routines, kernels=kernels)
        return _with_body(function, own)


def _with_body(owner: Owned, body: Body) -> Owned:
    """An owner that has not changed stays the same object, and so keeps its analyses."""
    return owner if same(body, owner.body) else replace(owner, body=body)
