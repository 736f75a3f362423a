"""Holds the loops that their author calls parallel to that word, as far as can be seen at build time."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from kernelbuild.core.analysis.accumulators import buffer_accumulator, carried_cells, cell_accumulator
from kernelbuild.core.analysis.dependence import Iterations
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.races import Race, races
from kernelbuild.core.analysis.routines import map_code
from kernelbuild.core.analysis.scopes import is_unusual_exit, rewrite_outermost
from kernelbuild.core.errors import BuildWarning
from kernelbuild.core.ir import Body, Check, For, Function, Stmt, Store, Var
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.walk import names_in, rewrite_statements, statements
from kernelbuild.core.options import Options
from kernelbuild.core.passes.loops.lower_maps import LowerMaps
from kernelbuild.core.passes.loops.lower_reductions import LowerReductions
from kernelbuild.core.passes.rangeify.lower_handlers import LowerHandlers
from kernelbuild.core.passes.rangeify.rangeify import Rangeify
from kernelbuild.core.passes.reorder.coalesce_cells import CoalesceCells
from kernelbuild.core.passes.reorder.merge_stores import MergeStores
from kernelbuild.core.passes.reorder.nest_conditions import NestConditions
from kernelbuild.core.passes.reorder.privatise_workspaces import PrivatiseWorkspaces
from kernelbuild.core.passes.reorder.speculate_loads import SpeculateLoads
from kernelbuild.core.passes.tidy.forward_values import ForwardValues
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.passes.version.version_regions import VersionRegions
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.transform import Context, Pass, Unit

_TIDY = (ForwardValues(), Simplify(), RemoveDeadCode())
_TO_LOOPS = (LowerHandlers(), *_TIDY, VersionRegions(), *_TIDY, Rangeify(), LowerMaps(), LowerReductions(), *_TIDY)
_TO_REDUCTIONS = (
    CoalesceCells(), MergeStores(), SpeculateLoads(), PrivatiseWorkspaces(), *_TIDY, NestConditions(), *_TIDY,
)  # fmt: skip

_DISTINCT = re.compile(r"#\s*kernelbuild:\s*parallel\s*,\s*distinct\b")


def review(function: Function, options: Options) -> tuple[Function, list[BuildWarning]]:
    """The function with each loop that races made an ordinary one, and a warning for each that is no reduction.

    The passes thread an ordinary loop where they can prove that safe, so they find a reduction for themselves.
    """
    written = [function.body, *(routine.body for routine in function.routines if not routine.shared)]
    loops = (stmt for body in written for stmt in statements(body) if isinstance(stmt, For))
    if not (promised := {loop.var for loop in loops if loop.kind == "independent"}):
        return function, []
    context = Context(names_in(function), options)
    with deep_recursion():
        lowered = _after(_TO_LOOPS, function, context)
        racing, doubtful = {}, set()
        for loop, facts, unit in _loops(lowered, context, promised):
            distinct = loop.at and _DISTINCT.search(loop.at.text)
            if found := [race for race in races(loop, facts, unit.memory) if not (distinct and race.by_data)]:
                racing[loop.var] = found
            if found or carried_cells(loop):
                doubtful.add(loop.var)
        suspects = _loops(_after(_TO_REDUCTIONS, lowered, context), context, doubtful) if doubtful else []
        warnings = [_warning(loop, racing.get(loop.var, []), facts, unit) for loop, facts, unit in suspects]

    def demote(stmt: Stmt) -> Body:
        return (replace(stmt, kind="serial") if isinstance(stmt, For) and stmt.var in racing else stmt,)

    return map_code(function, lambda body: rewrite_statements(body, demote)), list(filter(None, warnings))


def _after(steps: tuple[Pass, ...], function: Function, context: Context) -> Function:
    for step in steps:
        function = step.run(function, context)
    return function


def _loops(function: Function, context: Context, counters: set[Var]) -> list[tuple[For, Facts, Unit]]:
    """A fast body keeps the variables of the source, so its loops are the ones that are found."""
    found = []

    def note(unit: Unit, stmt: Stmt, facts: Facts) -> None:
        if isinstance(stmt, For) and stmt.var in counters:
            found.append((stmt, facts, unit))

    routines = (Unit(routine, context, "review") for routine in function.routines if not routine.shared)
    for unit in (Unit(function, context, "review"), *routines):
        rewrite_outermost(unit.owner.body, unit.facts, partial(note, unit))
    return found


def _warning(loop: For, found: list[Race], facts: Facts, unit: Unit) -> BuildWarning | None:
    # Whether a reduction may be reordered is another matter, as is a test that its total does not overflow.
    body = rewrite_statements(loop.body, lambda x: () if isinstance(x, Check) or is_unusual_exit(x) else (x,))
    loop = replace(loop, body=body)
    advice = "make it a plain `range`, or a sum, product, minimum or maximum whose result is used only after the loop"
    for cell in carried_cells(loop):
        if cell_accumulator(loop, cell, "fast") is None:
            text = f"this loop runs in order, as `{stem(cell.name)}` passes from one iteration to the next"
            return BuildWarning(text, loop.at, help=advice)
    stores = {stmt.buffer: stmt for stmt in statements(loop.body) if isinstance(stmt, Store)}
    for race in found:
        buffer = race.write.buffer
        if buffer not in stores or buffer_accumulator(loop, buffer, "fast"):
            continue
        if next(Iterations(loop, facts, unit.memory).carried([buffer]), None) is None:
            continue
        if race.by_data:
            advice = (
                "if no two iterations choose the same element, end its line with `# kernelbuild: parallel, distinct`"
            )
        text = f"this loop runs in order, as its iterations {'may' if race.by_data else 'would'} race"
        note = "one writes an element that another reads or writes", stores[buffer].at
        return BuildWarning(text, loop.at, help=advice, notes=[note])
    return None
