"""Turns each failure that a handler catches into a jump, before any pass can move a store across it."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.routines import bodies_of
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import (
    FALSE,
    INT,
    Assign,
    Block,
    Body,
    Call,
    Check,
    Const,
    DType,
    Exit,
    ExternCall,
    Function,
    If,
    Let,
    Message,
    Names,
    Reraise,
    Routine,
    Stmt,
    Try,
    Var,
    op,
)
from kernelbuild.core.ir.exceptions import clause_for
from kernelbuild.core.ir.walk import bodies, map_bodies, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Context, Pass

Failures = tuple[Check, ...]
"""Ways to fail, each as `_blank` gives it."""

_FOREIGN = "<foreign>"
"""What a foreign function raises is known only at run time, so it has a way to fail for each class that is caught."""


@dataclass(frozen=True)
class LowerHandlers(Pass):
    """Make a `Block` of each `Try`, and an `Exit` of each check that it catches.

        with catching(['IndexError']) as c:         with block(raised):
            check(i < n, 'IndexError')      =>          if n <= i: clause = 0; exit(raised)
            a[i] = 0                                    a[i] = 0

    Passes may let later iterations run ahead of a failing check, but never of a jump. A call gets a copy of its routine
    that returns the failures which the caller catches, and so releases what it holds as on any return. A foreign call
    is told which classes to catch.
    """

    optional = False

    def run(self, function: Function, context: Context) -> Function:
        everything = statements(stmt for body in bodies_of(function) for stmt in body)
        if not (tries := [stmt for stmt in everything if isinstance(stmt, Try)]):
            return function
        classes = dict.fromkeys(name for stmt in tries for clause in stmt.clauses for name in clause)
        foreign = tuple(Check(FALSE, _FOREIGN, Message(""), caught_as=(name,)) for name in classes)
        lowerer = _Lowerer(function.routines, foreign, context.names)
        body = lowerer.block(function.body, (), {})
        return replace(function, body=body, routines=tuple(lowerer.lowered))


def _blank(check: Check) -> Check:
    """A check's way of failing, without its condition and the values of its message."""
    values = tuple(Const(0, value.dtype) for value in check.message.values)
    return replace(check, condition=FALSE, message=replace(check.message, values=values))


def _keys(failure: Check) -> Iterator[tuple[DType, int]]:
    """Different failures share the variables that carry their messages' values."""
    seen = Counter[DType]()
    for value in failure.message.values:
        seen[value.dtype] += 1
        yield value.dtype, seen[value.dtype]


class _Record:
    """The variables that tell one of some failures: its position among them, from 1, and its message's values."""

    def __init__(self, failures: Failures, names: Names, cells: bool) -> None:
        self.codes = {failure: code for code, failure in enumerate(failures, 1)}
        self.code = names.var("failure", INT, "cell" if cells else "value")
        keys = dict.fromkeys(key for failure in failures for key in _keys(failure))
        self.values = {key: names.var("shown", key[0], self.code.role) for key in keys}
        self.variables = (self.code, *self.values.values())

    def store(self, check: Check) -> Body:
        values = [self.values[key] for key in _keys(check)]
        pairs = zip((self.code, *values), (Const(self.codes[_blank(check)]), *check.message.values), strict=True)
        return tuple(Assign(cell, value, at=check.at) for cell, value in pairs)

    def fail_again(self) -> Iterator[Check]:
        """Checks of which the one that was recorded fails."""
        for failure, code in self.codes.items():
            message = replace(failure.message, values=tuple(self.values[key] for key in _keys(failure)))
            other = op("ne", self.code, code) if code < len(self.codes) else FALSE
            yield replace(failure, condition=other, message=message)


@dataclass(frozen=True)
class _Landing:
    """Where some failures go."""

    record: _Record
    jump: Exit
    clause: Var | None = None
    clauses: tuple[tuple[str, ...], ...] = ()

    def take(self, check: Check) -> Body:
        chosen = [Assign(self.clause, Const(clause_for(check, self.clauses) or 0))] if self.clause is not None else []
        jump = (*self.record.store(check), *chosen, self.jump)
        return jump if check.condition is FALSE else (If(simplify(~check.condition), jump, at=check.at),)


class _Lowerer:
    def __init__(self, routines: Sequence[Routine], foreign: Failures, names: Names) -> None:
        self.foreign = foreign
        self.routines, self.names = {routine.name: routine for routine in routines}, names
        self.lowered: list[Routine] = []
        self.copies: dict[tuple[str, Failures], str] = {}
        self.caught: dict[Var, Failures] = {}
        self.escaping: dict[str, Failures] = dict.fromkeys(self.routines, ())
        # Routines may call each other, so what escapes from each grows until it settles.
        while True:
            found = {name: self.raised(routine.body) for name, routine in self.routines.items()}
            if all(len(found[name]) == len(self.escaping[name]) for name in found):
                break
            self.escaping = found

    def failures_of(self, call: Call) -> Failures:
        if isinstance(call, ExternCall):
            return self.foreign if call.is_foreign else ()
        return self.escaping[call.routine]

    def raised(self, body: Body) -> Failures:
        """What may escape from some statements. Notes what each `Try` in them catches."""
        found: list[Check] = []
        for stmt in body:
            inner = [failure for part in bodies(stmt) for failure in self.raised(part)]
            match stmt:
                case Check():
                    found.append(_blank(stmt))
                case Call():
                    found += self.failures_of(stmt)
                case Reraise(clause):
                    found += self.caught[clause]
                case Try(clause, clauses):
                    chosen = {one: clause_for(one, clauses) for one in inner}
                    self.caught[clause] = tuple(
                        one for at in range(len(clauses)) for one in chosen if chosen[one] == at
                    )
                    found += [one for one in chosen if chosen[one] is None]
                case _:
                    found += inner
        return tuple(dict.fromkeys(found))

    def block(self, body: Body, landings: tuple[_Landing, ...], records: Mapping[Var, _Record]) -> Body:
        """`landings` are innermost first. `records` have what was caught by each `Try` in scope."""
        result: list[Stmt] = []
        for stmt in body:
            match stmt:
                case Check():
                    landing = next((one for one in landings if _blank(stmt) in one.record.codes), None)
                    result += landing.take(stmt) if landing else (stmt,)
                case Reraise(clause) if any(failure.exception == _FOREIGN for failure in records[clause].codes):
                    complaint = "a kernel cannot raise again what a call into Python has raised"
                    raise BuildError(complaint, stmt.at, help="do without `finally`, or raise an exception of your own")
                case Reraise(clause):
                    result += self.block(tuple(records[clause].fail_again()), landings, {})
                case Call():
                    result += self.call(stmt, landings)
                case Try(clause, clauses, guarded):
                    self.raised((stmt,))
                    record, cell = _Record(self.caught[clause], self.names, True), self.names.var("clause", INT, "cell")
                    # Where there is no loop to speed up, a failure is a branch like any other.
                    jump = Exit(self.names.fresh("raised"), unusual=effects(stmt).loops)
                    guarded = self.block(guarded, (_Landing(record, jump, cell, clauses), *landings), records)
                    result += [Let(one, Const(0, one.dtype)) for one in record.variables]
                    result += [Let(cell, Const(-1)), Block(jump.label, guarded, at=stmt.at), Let(clause, cell)]
                    records = {**records, clause: record}
                case _:
                    result.append(map_bodies(stmt, lambda inner: self.block(inner, landings, records)))  # noqa: B023
        return tuple(result)

    def call(self, stmt: Call, landings: tuple[_Landing, ...]) -> Body:
        possible = set(self.failures_of(stmt))
        # The order is that in which handlers are tried, as one foreign exception may have several of the classes.
        caught = tuple(dict.fromkeys(x for landing in landings for x in landing.record.codes if x in possible))
        if not isinstance(stmt, ExternCall):
            stmt = replace(stmt, routine=self.copy(self.routines[stmt.routine], caught))
        elif caught:
            classes = [name for failure in caught for name in failure.caught_as or ()]
            stmt = replace(stmt, signature=ascii((*ast.literal_eval(stmt.signature), *classes)))
        if not caught:
            return (stmt,)
        record = _Record(caught, self.names, False)
        failed = If(op("ne", record.code, 0), self.block(tuple(record.fail_again()), landings, {}), at=stmt.at)
        return replace(stmt, results=(*stmt.results, *record.variables)), failed

    def copy(self, routine: Routine, returned: Failures) -> str:
        """The name of a lowered routine that has the record of some failures after its results."""
        if (routine.name, returned) not in self.copies:
            name = self.copies[routine.name, returned] = self.names.fresh(routine.name) if returned else routine.name
            if returned:
                record, jump = _Record(returned, self.names, True), Exit(self.names.fresh("raised"), unusual=True)
                body = Block(jump.label, self.block(routine.body, (_Landing(record, jump),), {}))
                made = replace(routine, name=name, results=(*routine.results, *record.variables), body=(body,))
            else:
                made = replace(routine, body=self.block(routine.body, (), {}))
            self.lowered.append(made)
        return self.copies[routine.name, returned]
