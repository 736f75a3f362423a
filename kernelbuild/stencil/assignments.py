"""What a kernel does in each cell, and the checks that make that well defined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sympy

from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest
from kernelbuild.stencil.fields import Access, Field

OPERATIONS = ("+", "*", "min", "max")


def _expression(value: Any) -> Any:
    if isinstance(value, Field):
        raise BuildError(f"the field {value.name} is used without an offset", help=f"write {value.name}.center")
    try:
        return sympy.sympify(value, strict=True)
    except sympy.SympifyError:
        raise BuildError(f"{value!r} is not a SymPy expression") from None


@dataclass(frozen=True)
class Assignment:
    """Write an element of a field; or, if `lhs` is a plain symbol, name a subexpression for later assignments."""

    lhs: Any
    rhs: Any

    def __post_init__(self) -> None:
        if not isinstance(_expression(self.lhs), sympy.Symbol):
            raise BuildError(f"cannot assign to {self.lhs}", help="assign to a symbol, or to an element of a field")
        object.__setattr__(self, "rhs", _expression(self.rhs))

    def __str__(self) -> str:
        return f"{self.lhs} = {self.rhs}"


@dataclass(frozen=True)
class Reduction:
    """Combine a value from every cell. The kernel returns the totals, in the order in which they first appear."""

    lhs: Any
    operation: Literal["+", "*", "min", "max"]
    rhs: Any

    def __post_init__(self) -> None:
        if not isinstance(self.lhs, sympy.Symbol) or isinstance(self.lhs, Access):
            raise BuildError(f"cannot reduce into {self.lhs}", help="reduce into a plain symbol")
        if self.operation not in OPERATIONS:
            raise BuildError(f"unknown reduction {self.operation!r}", help=suggest(str(self.operation), OPERATIONS))
        object.__setattr__(self, "rhs", _expression(self.rhs))

    def __str__(self) -> str:
        return f"{self.lhs} {self.operation}= {self.rhs}"


Step = Assignment | Reduction


def as_steps(assignments: Any) -> list[Step]:
    """One assignment, a dict of them, or any number. A pair, such as `sympy.cse` gives, or an `Eq` is one too."""
    if isinstance(assignments, dict):
        assignments = assignments.items()
    steps: list[Step] = []
    for item in assignments if isinstance(assignments, Iterable) else [assignments]:
        if isinstance(item, sympy.Eq) or (isinstance(item, tuple) and len(item) == 2):
            item = Assignment(*getattr(item, "args", item))
        if not isinstance(item, Step):
            raise BuildError(f"{item!r} is not an assignment", help="write Assignment(lhs, rhs)")
        steps.append(item)
    return steps


def symbols_in(expression: Any) -> Iterator[Any]:
    """With those inside offsets and indices, in an order that is the same in every process."""
    for symbol in sorted(expression.free_symbols, key=str):
        yield symbol
        for part in (*symbol.offsets, *symbol.index) if isinstance(symbol, Access) else ():
            yield from symbols_in(part)


def reads(step: Step) -> list[Any]:
    return [*symbols_in(step.rhs), *list(symbols_in(step.lhs))[1:]]


def accesses(steps: Sequence[Step]) -> list[Access]:
    found = (symbol for step in steps for symbol in (step.lhs, *reads(step)))
    return list(dict.fromkeys(symbol for symbol in found if isinstance(symbol, Access)))


def check_symbols(steps: Sequence[Step]) -> None:
    """Each symbol is a parameter, or a subexpression that is defined once and before its uses, or a total."""
    first: dict[Any, Step] = {}
    used: set[Any] = set()
    totals = {step.lhs for step in steps if isinstance(step, Reduction)}
    for step in steps:
        used.update(reads(step))
        if found := totals.intersection(reads(step)):
            raise BuildError(f"`{step}` reads {min(found, key=str)}, whose total is known only after the last cell")
        if isinstance(step.lhs, Access):
            continue
        earlier = first.get(step.lhs)
        if earlier and not getattr(step, "operation", 0) == getattr(earlier, "operation", 1):
            raise BuildError(f"{step.lhs} is assigned twice: `{earlier}` and `{step}`")
        if step.lhs in used:
            raise BuildError(f"{step.lhs} is read before `{step}`", help="put each subexpression before its uses")
        first[step.lhs] = step


def _may_coincide(a: Access, b: Access) -> bool:
    """Whether two accesses may be to the same component of one field."""
    return a.field == b.field and not any((x - y).is_nonzero for x, y in zip(a.index, b.index, strict=True))


def check_independence(steps: Sequence[Step], allow_double_writes: bool) -> None:
    """No cell may touch what another writes."""
    written = [step.lhs for step in steps if isinstance(step.lhs, Access)]
    read = [symbol for step in steps for symbol in reads(step) if isinstance(symbol, Access)]
    for at, write in enumerate(written):
        for other in written[:at] if not allow_double_writes else ():
            if _may_coincide(write, other):
                how = "twice" if write.offsets == other.offsets else "at two offsets"
                advice = "set `allow_double_writes` if the later write is meant to win"
                raise BuildError(f"the field {write.field.name} is written {how}: {other} and {write}", help=advice)
        for other in read:
            if _may_coincide(write, other) and write.offsets != other.offsets:
                message = f"the field {write.field.name} is written at {write} and read at {other}"
                advice = "write to a second field, or set `skip_independence_check` if the cells are independent"
                raise BuildError(f"{message}, so cells would depend on each other", help=advice)
