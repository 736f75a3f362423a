"""Which routines call which, and the summary of what each may do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from kernelbuild.core.analysis.cost import UNKNOWN_TRIPS, work
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang
from kernelbuild.core.analysis.memory import Memory, table_layout
from kernelbuild.core.ir import (
    INT,
    ZERO,
    Allocate,
    Body,
    Buffer,
    Call,
    Const,
    Drop,
    ExternCall,
    Fetch,
    For,
    Function,
    Keep,
    Launch,
    Routine,
    Stmt,
    Summary,
    Var,
    View,
    While,
)
from kernelbuild.core.ir.statements import ANYWHERE, is_grid
from kernelbuild.core.ir.walk import (
    free_symbols,
    in_order,
    input_symbols,
    names_in,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.rewrite import simplify

_CYCLES_PER_ELEMENT = 40.0
"""The guess for a routine whose loops depend on the data, as a sort's do."""
_RECURSIVE_CYCLES = 200.0


def calls_in(body: Iterable[Stmt]) -> list[Call]:
    """The calls of routines, which external calls are not."""
    return [stmt for stmt in statements(body) if type(stmt) is Call]


def called_routines(bodies: Iterable[Body], routines: Sequence[Routine]) -> list[Routine]:
    """Those that the bodies call, directly or not."""
    by_name, found = {routine.name: routine for routine in routines}, dict[str, Routine]()
    pending = list(bodies) if routines else []
    while pending:
        for call in calls_in(pending.pop()):
            if call.routine not in found:
                found[call.routine] = by_name[call.routine]
                pending.append(by_name[call.routine].body)
    return list(found.values())


def rewrite_calls(body: Body, change: Callable[[Call], Iterable[Stmt]]) -> Body:
    return rewrite_statements(body, lambda stmt: change(stmt) if type(stmt) is Call else (stmt,))


def bodies_of(function: Function) -> list[Body]:
    """The function's own body, and those of its routines."""
    return [function.body, *(routine.body for routine in function.routines)]


def map_code(function: Function, change: Callable[[Body], Body]) -> Function:
    """Change each of `bodies_of`."""
    routines = tuple(replace(routine, body=change(routine.body)) for routine in function.routines)
    return replace(function, body=change(function.body), routines=routines)


def rewrite_all_calls(function: Function, change: Callable[[Call], Iterable[Stmt]]) -> Function:
    return map_code(function, lambda body: rewrite_calls(body, change))


def with_inputs_passed(function: Function) -> Function:
    """A routine sees nothing but its parameters, so it gets one more for each table or input that it reads."""
    inputs, layouts = set(input_symbols(function)), {table.buffer: table_layout(table) for table in function.tables}
    read = {one.name: inputs & free_symbols(one.body) for one in function.routines if not one.shared}
    needs = {
        routine.name: in_order({symbol for one in (routine, *called) for symbol in read.get(one.name, ())})
        for routine in function.routines
        for called in [called_routines([routine.body], function.routines)]
    }
    if not any(needs.values()):
        return function
    names = names_in(function)

    def pass_on(call: Call) -> Body:
        more = needs[call.routine]
        windows = ((ANYWHERE,) * len(layouts[one].shape) for one in more if isinstance(one, Buffer))
        return (replace(call, arguments=(*call.arguments, *more), windows=(*call.windows, *windows)),)

    def receive(routine: Routine) -> Routine:
        own = {symbol: names.like(symbol) for symbol in needs[routine.name]}
        views = [
            View(view, names.like(view), ZERO, layouts[table].shape, layouts[table].strides)
            for table, view in own.items()
            if isinstance(table, Buffer) and isinstance(view, Buffer)
        ]
        more = (*(view.source for view in views), *(var for var in own.values() if isinstance(var, Var)))
        body = (*views, *rewrite_expressions(routine.body, substituter(own)))
        return replace(routine, parameters=(*routine.parameters, *more), body=body)

    function = rewrite_all_calls(function, pass_on)
    return summarised(replace(function, routines=tuple(map(receive, function.routines))))


def without_unused(function: Function) -> Function:
    """A function that has no body stands for its routines, and keeps them."""
    if not function.body:
        return function
    bodies = [function.body, *(kernel.body for kernel in function.kernels)]
    used = {routine.name for routine in called_routines(bodies, function.routines)}
    return replace(function, routines=tuple(routine for routine in function.routines if routine.name in used))


def summarised(function: Function) -> Function:
    """The function with a summary on every call, and only the routines that it needs, each knowing if it recurses."""
    if not (function := without_unused(function)).routines:
        return function
    routines = {
        one.name: replace(one, may_recurse=any(x is one for x in called_routines([one.body], function.routines)))
        for one in function.routines
    }
    # The effects grow from nothing until they settle. A cost would never settle, so a recursive one is a guess.
    summaries = dict.fromkeys(routines, Summary())
    callers = {name: [one for one in routines if name in _callees(routines[one])] for name in routines}
    pending = dict.fromkeys(routines)
    while pending:
        del pending[name := next(iter(pending))]
        found = _summary(replace(routines[name], body=_labelled(routines[name].body, summaries)))
        if found != summaries[name]:
            summaries[name] = found
            pending |= dict.fromkeys(callers[name])
    labelled = tuple(replace(one, body=_labelled(one.body, summaries)) for one in routines.values())
    return replace(function, body=_labelled(function.body, summaries), routines=labelled)


def _callees(routine: Routine) -> set[str]:
    return {call.routine for call in calls_in(routine.body)}


def _labelled(body: Body, summaries: Mapping[str, Summary]) -> Body:
    def label(call: Call) -> Body:
        summary = summaries[call.routine]
        return (call if call.summary == summary else replace(call, summary=summary),)

    return rewrite_calls(body, label)


def _summary(routine: Routine) -> Summary:
    memory, done, everything = Memory(routine.body), effects(*routine.body), list(statements(routine.body))
    inner = [stmt.may for stmt in everything if isinstance(stmt, Call)]
    owned = [result for result in routine.results if isinstance(result, Buffer)]
    keeps = any(isinstance(stmt, Keep | Fetch | Drop) for stmt in everything) or any(may.keeps for may in inner)

    def among(buffers: Iterable[Buffer]) -> tuple[int, ...]:
        roots = {root for buffer in buffers for root in memory.roots(buffer)}
        return tuple(at for at, parameter in enumerate(routine.parameters) if parameter in roots)

    allocates = any(isinstance(stmt, Allocate) for stmt in everything) or any(may.allocates for may in inner)
    launches = any(isinstance(x, Launch) or is_grid(x) or (isinstance(x, For) and x.is_threaded) for x in everything)
    cycles, extents = _cost(routine, done.loops)
    return Summary(
        among(done.reads),
        among(done.writes),
        among(owned),
        raises=done.raises or routine.may_recurse,
        allocates=allocates,
        loops=done.loops,
        endless=may_hang(*routine.body),
        host=done.host_only or bool(owned) or routine.place == "host",
        launches=launches or any(may.launches for may in inner),
        keeps=keeps,
        cycles=cycles,
        extents=extents,
    )


def _cost(routine: Routine, loops: bool) -> tuple[float, tuple[int, ...]]:
    """A routine that loops is taken to do as much for each element of its array of the highest rank."""
    shapes = [stmt.shape for stmt in routine.body if isinstance(stmt, View) and stmt.source in routine.parameters]
    is_opaque = any(isinstance(x, While) or (isinstance(x, ExternCall) and x.buffers) for x in statements(routine.body))
    shape = max(shapes, key=len, default=()) if loops or is_opaque else ()
    extents = tuple(at for at, parameter in enumerate(routine.parameters) if parameter in shape)
    if routine.may_recurse or (extents and is_opaque):
        return _CYCLES_PER_ELEMENT if extents else _RECURSIVE_CYCLES, extents
    total = work(routine.body)
    guesses = {x: Const(UNKNOWN_TRIPS if x.dtype is INT else 0, x.dtype) for x in total.free}
    typical = simplify(substitute(total, guesses))
    cycles = typical.value / UNKNOWN_TRIPS ** len(extents) if isinstance(typical, Const) else _CYCLES_PER_ELEMENT
    return round(cycles, 2), extents
