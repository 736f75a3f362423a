"""What a pass is, and what it is given."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Body, Function, Kernel, Names, Routine
from kernelbuild.core.options import Options
from kernelbuild.core.program import Loop, Remark
from kernelbuild.core.target import Capabilities, InstructionSet

SCALAR = InstructionSet("scalar", 0)


@dataclass(frozen=True)
class Context:
    """All that a pass may ask beside the IR."""

    names: Names
    options: Options = field(default_factory=Options)
    capabilities: Capabilities = field(default_factory=Capabilities)
    instruction_set: InstructionSet = SCALAR
    remarks: list[Remark] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.options.math)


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
        return re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__).lower()

    @property
    def summary(self) -> str:
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    def run(self, function: Function, context: Context) -> Function:
        raise NotImplementedError


def roles(owner: Function | Routine | Kernel, context: Context) -> tuple[type, ...]:
    """What a body counts as. A routine gets the passes of the place where it runs."""
    if not isinstance(owner, Routine):
        return (type(owner),)
    if owner.place != "kernel":
        return Routine, Function
    return (Routine, Kernel) if context.capabilities.takes_routines else (Routine,)


class Unit:
    """One body under a pass: the function's own, a routine's or a kernel's. Analyses are made when first asked for."""

    def __init__(self, owner: Function | Routine | Kernel, context: Context, source: str) -> None:
        self.owner, self.context, self._source = owner, context, source
        self.names, self.math = context.names, context.options.math
        general = isinstance(owner, Kernel) and owner.general
        self.facts = context.facts.generalised() if general else context.facts
        self.instruction_set = context.instruction_set if Kernel in roles(owner, context) and not general else SCALAR

    @cached_property
    def memory(self) -> Memory:
        if isinstance(self.owner, Function):
            return Memory.of_function(self.owner)
        if isinstance(self.owner, Kernel):
            return Memory.of_kernel(self.owner)
        return Memory.of_routine(self.owner)

    def remark(self, at: Position | None, text: str, *, applied: bool = True) -> None:
        self.context.remarks.append(Remark(self._source, text, at, applied))


@dataclass(frozen=True)
class BodyPass(Pass):
    """A pass that rewrites each body on its own."""

    owners: ClassVar[tuple[type, ...]] = (Function, Routine, Kernel)
    knows_launches: ClassVar[bool] = False
    """Whether it may run on a host program, whose launches hide what they read and write."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        raise NotImplementedError

    def run(self, function: Function, context: Context) -> Function:
        def body(owner: Function | Routine | Kernel) -> Body:
            kinds = roles(owner, context)
            opaque = Function in kinds and function.kernels and not self.knows_launches
            wanted = owner.body and any(kind in self.owners for kind in kinds) and not opaque
            return self.rewrite(owner.body, Unit(owner, context, self.name)) if wanted else owner.body

        return replace(
            function,
            body=body(function),
            routines=tuple(replace(routine, body=body(routine)) for routine in function.routines),
            kernels=tuple(replace(kernel, body=body(kernel)) for kernel in function.kernels),
        )
