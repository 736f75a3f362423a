"""Gives a routine the constants that all its calls pass."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.routines import calls_in, rewrite_all_calls, summarised
from kernelbuild.core.ir import (
    Body,
    Call,
    Const,
    Expr,
    Function,
    Routine,
)
from kernelbuild.core.ir.walk import (
    rewrite_expressions,
    substitute,
    substituter,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Context, Pass


@dataclass(frozen=True)
class SpecialiseRoutines(Pass):
    """Make a constant of a parameter that is given the same one by every call, as the stride of a new array is.

    call(f, [a, 1, n]); call(f, [b, 1, m])      =>      call(f, [a, n]); call(f, [b, m])
    def f(p, stride, length): ...                       def f(p, length): ... 1 ...
    """

    def run(self, function: Function, context: Context) -> Function:
        if not function.routines:
            return function
        routines = {routine.name: routine for routine in function.routines}
        known: dict[str, dict[Expr, Expr]] = {}
        pending: list[tuple[Body, dict[Expr, Expr]]] = [(function.body, {})]
        while pending:
            body, constants = pending.pop()
            for call in calls_in(body):
                routine = routines[call.routine]
                given = zip(
                    routine.parameters, (simplify(substitute(x, constants)) for x in call.arguments), strict=True
                )
                found: dict[Expr, Expr] = {p: x for p, x in given if isinstance(x, Const) and not routine.shared}
                found = {p: x for p, x in found.items() if known.get(routine.name, found).get(p) is x}
                if known.get(routine.name) != found:
                    known[routine.name] = found
                    pending.append((routine.body, found))

        def shorten(call: Call) -> Body:
            pairs = zip(routines[call.routine].parameters, call.arguments, strict=True)
            return (replace(call, arguments=tuple(x for p, x in pairs if p not in known.get(call.routine, ()))),)

        def specialise(routine: Routine) -> Routine:
            constants = known.get(routine.name, {})
            rest = tuple(parameter for parameter in routine.parameters if parameter not in constants)
            return replace(routine, parameters=rest, body=rewrite_expressions(routine.body, substituter(constants)))

        function = rewrite_all_calls(function, shorten)
        return summarised(replace(function, routines=tuple(map(specialise, function.routines))))
