"""Decides which calls stay calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.routines import bodies_of, calls_in, rewrite_calls, summarised
from kernelbuild.core.ir import (
    ZERO,
    Body,
    Buffer,
    Call,
    Const,
    Expr,
    For,
    Function,
    Layout,
    Let,
    Map,
    Names,
    Pointer,
    Routine,
    Stmt,
    Var,
    View,
    While,
)
from kernelbuild.core.ir.functions import Place
from kernelbuild.core.ir.walk import (
    clone,
    defined,
    expressions,
    reductions,
    rewrite_statements,
    statements,
    substitute,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.target import Capabilities
from kernelbuild.core.transform import Context, Pass, Unit


@dataclass(frozen=True)
class InlineCalls(Pass):
    """Replace a call by its routine's body where that pays, or where the target's kernels cannot hold the call.

        [y] = call(f, [x])                      r: cell = 0
        def f(p): r = p * p         =>          r = x * x; y = r

    It pays for a small routine, and for one that is called once. In a loop an array's view would hide from the passes
    which elements an iteration touches, which the call's windows tell. What no kernel can hold goes to the host.
    """

    optional = False

    small: int = 24
    """The size of a body that is hardly more code than a call."""
    large: int = 200
    """The size of a library routine that stays one on any target."""

    def run(self, function: Function, context: Context) -> Function:
        if not function.routines:
            return function
        function, takes = summarised(function), context.capabilities.takes_routines
        routines = {routine.name: routine for routine in function.routines}
        everything = [stmt for body in bodies_of(function) for stmt in statements(body)]
        sites = Counter(call.routine for body in bodies_of(function) for call in calls_in(body))
        loops = [stmt for stmt in everything if isinstance(stmt, For | While)]
        on_arrays_in_loops = {call.routine for call in calls_in(loops) if call.buffers}

        def is_inlined(routine: Routine) -> bool:
            if routine.may_recurse or not takes:
                return not routine.may_recurse and not (routine.shared and size(routine.body) >= self.large)
            cheap = sites[routine.name] == 1 or size(routine.body) <= self.small
            return context.options.optimize and cheap and not routine.shared and routine.name not in on_arrays_in_loops

        chosen = {name for name in sites if is_inlined(routines[name])}

        def expand(owner: Function | Routine) -> Body:
            layouts = Unit(owner, context, self.name).memory.layouts

            def visit(call: Call) -> Body:
                if call.routine not in chosen:
                    return (call,)
                return rewrite_calls(_inlined(call, routines[call.routine], layouts, context.names), visit)

            return rewrite_calls(owner.body, visit)

        if chosen:
            expanded = tuple(replace(routine, body=expand(routine)) for routine in function.routines)
            function = summarised(replace(function, body=expand(function), routines=expanded))
        return function if takes else _placed(function, context.capabilities)


def _inlined(call: Call, routine: Routine, layouts: Mapping[Buffer, Layout], names: Names) -> Body:
    values: dict[Expr, Expr] = {}
    before, afterwards = list[Stmt](), list[Stmt]()
    for parameter, argument in zip(routine.parameters, call.arguments, strict=True):
        values[parameter] = argument
        if isinstance(parameter, Var) and not argument.stable:
            values[parameter] = own = names.like(parameter)
            before.append(Let(own, argument))
    for cell, result in zip(routine.results, call.results, strict=True):
        if isinstance(result, Buffer):
            values[cell] = result
            before.append(Pointer(result))
        elif isinstance(result, Var) and isinstance(cell, Var):
            values[cell] = own = names.like(cell)
            before.append(Let(own, Const(0, own.dtype)))
            afterwards.append(Let(result, own))
    # A view of all of a buffer would only hide it from the passes.
    whole = [stmt for stmt in routine.body if isinstance(stmt, View) and _is_whole(stmt, values, layouts)]
    values |= {view.buffer: values[view.source] for view in whole}
    body = (*before, *clone((stmt for stmt in routine.body if stmt not in whole), names, values), *afterwards)
    if routine.shared:
        # It was translated on its own, so a name that it shares with the function means nothing.
        for symbol in (symbol for stmt in statements(body) for symbol in defined(stmt)):
            names.disown(symbol)
    return rewrite_statements(body, lambda stmt: (stmt if stmt.at else replace(stmt, at=call.at),))


def _is_whole(view: View, values: Mapping[Expr, Expr], layouts: Mapping[Buffer, Layout]) -> bool:
    source = values.get(view.source)
    if not isinstance(source, Buffer) or source not in layouts or source.dtype is not view.buffer.dtype:
        return False
    ours = [simplify(substitute(x, values)) for x in (view.offset, *view.shape, *view.strides)]
    return ours == [simplify(x) for x in (ZERO, *layouts[source].shape, *layouts[source].strides)]


def _placed(function: Function, capabilities: Capabilities) -> Function:
    """For a target whose kernels take only the library's routines and recursion on numbers, or no calls at all."""

    def needs_host(routine: Routine) -> bool:
        if not capabilities.grid:
            return any(isinstance(parameter, Buffer) for parameter in routine.parameters)
        whole = any(isinstance(stmt, Map) for stmt in statements(routine.body))
        return whole or bool(reductions(*expressions(routine.body)))

    def moved(place: Place, names: set[str]) -> Function:
        routines = (replace(one, place=place) if one.name in names else one for one in function.routines)
        return summarised(replace(function, routines=tuple(routines)))

    function = moved("kernel", {one.name for one in function.routines if one.shared})
    function = moved("host", {one.name for one in function.routines if not one.shared and needs_host(one)})
    if not capabilities.grid:
        return function
    # The others run on the host too, but on its own copy of each array, with no test at each element.
    calls = [call for body in bodies_of(function) for call in calls_in(body)]
    function = moved("host", {call.routine for call in calls if call.may.host})
    return moved("kernel", {call.routine for call in calls if not call.may.host})
