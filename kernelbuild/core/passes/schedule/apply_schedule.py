"""Carries out the option `schedule`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import Assign, Body, For, Function, Stmt
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.passes.fuse.buffer_lines import BufferLines
from kernelbuild.core.passes.schedule.plan_loops import FOR_ALL_SETS
from kernelbuild.core.passes.tile.plan_kernels import FOR_EACH_SET
from kernelbuild.core.program import Remark
from kernelbuild.core.schedule import actions, naming
from kernelbuild.core.schedule.lanes import lanes_of
from kernelbuild.core.schedule.language import Action, parse_action
from kernelbuild.core.schedule.sums import accumulates
from kernelbuild.core.suggestions import suggest
from kernelbuild.core.transform import BodyPass, Pass, Unit

_MOST_CODE = 4000
"""The most code that unrolling may make of one loop."""

_TACTICS = {tactic.verb: tactic for tactic in (*FOR_ALL_SETS, *FOR_EACH_SET) if tactic.verb not in ("tile", "upcast")}
"""The actions that are left in the plan for their passes. The others are carried out at once."""

_HINTS: dict[str, dict[str, Any]] = {
    "thread": {"threads": "static"},
    "balance": {"threads": "dynamic"},
    "serial": {"threads": "none"},
    "scalar": {"vectors": 0},
    "stream": {"streams": True},
    "cache": {"streams": False},
}


def configure(steps: Sequence[Pass], schedule: Sequence[str], remarks: list[Remark]) -> dict[str, Pass | None]:
    """What the actions `set` and `skip` make of the passes that they name."""
    result: dict[str, Pass | None] = {}
    tunable = {step.name: step for step in steps if step.tunable}
    for action in (action for action in map(parse_action, schedule) if action.on_pass):
        name = action.subject
        if name not in tunable:
            if action.tentative:
                remarks.append(action.left_out("it names no tunable pass"))
                continue
            raise BuildError(f"the action `{action}` names no tunable pass", help=suggest(name, tunable))
        options = [field.name for field in fields(tunable[name]) if type(getattr(tunable[name], field.name)) is int]
        if action.verb == "set" and action.option not in options:
            if action.tentative:
                remarks.append(action.left_out(f"{name} has no option `{action.option}`"))
                continue
            raise BuildError(f"{name} has no option `{action.option}`", help=suggest(action.option, options))
        change: dict[str, Any] = dict(zip([action.option], action.numbers, strict=False))
        result[name] = replace(result.get(name) or tunable[name], **change) if change else None
    return result


@dataclass(frozen=True)
class ApplySchedule(BodyPass):
    """Name the loops of the fast path, and apply the option `schedule` to them, if that is legal.

    A loop has its variable's name. The second with that name is `i.2`, and so on in the order of the program. It also
    answers to the constructs of the source that it runs, such as `@for.2`.
    """

    owners = (Function,)

    def rewrite(self, body: Body, unit: Unit) -> Body:
        if not isinstance(unit.owner, Function):
            return body
        for _ in range(min(unit.context.options.cpu.openmp.collapse or 0, 32) - 2):
            body = unit.rewrite_nests(body, partial(_collapse_outermost, unit))
        named = naming.with_names(body, unit)
        wanted = [action for action in map(parse_action, unit.context.options.schedule) if not action.on_pass]
        for action in wanted:
            named = self.apply(action, named, unit)
        return naming.without_names(named) if wanted else body

    def apply(self, action: Action, body: Body, unit: Unit) -> Body:
        known = {name: None for stmt in statements(body) for name in naming.names_of(stmt, action.subject)}
        if not action.tentative and not any(fnmatchcase(name, action.subject) for name in known):
            hint = f"{suggest(action.subject, known)}; " if known else ""
            advice = f"{hint}`kernelbuild explain` shows the loops"
            raise BuildError(f"the action `{action}` names no loop", help=advice)
        reasons: list[str | None] = []

        def is_named(stmt: Stmt) -> bool:
            return naming.name_matching(stmt, action.subject) is not None

        def judge(loop: For, reason: str | None) -> bool:
            own = replace(action, subject=naming.name_matching(loop, action.subject) or action.subject, tentative=False)
            reasons.append(reason)
            if reason and not action.tentative:
                advice = f"`try {action}` leaves it out where it is not legal"
                raise BuildError(f"the action `{own}` is not legal: {reason}", loop.at, help=advice)
            unit.remark(loop.at, f"not `{own}`: {reason}" if reason else f"scheduled: {own}", applied=not reason)
            return reason is None

        def visit(stmt: Stmt, facts: Facts) -> Body | None:
            if not (isinstance(stmt, For) and is_named(stmt)):
                return None
            nest = unit.nest(stmt, facts)
            return _perform(action, nest, unit) if judge(stmt, _why_not(action, nest, unit)) else None

        if action.verb == "compute-at":
            # This one changes the block that the loop stands in.
            for sink in [stmt for stmt in statements(body) if isinstance(stmt, For) and is_named(stmt)]:
                fused = BufferLines().at_loop(body, sink, unit)
                judge(sink, None if fused else "no loop before it fills, row by row, a temporary that it alone reads")
                body = fused or body
        else:
            body = rewrite_outermost(body, unit.facts, visit)
        if None not in reasons:
            unit.context.remarks.append(action.left_out(next(filter(None, reasons), "it names no loop")))
        return body


def _collapse_outermost(unit: Unit, nest: LoopNest) -> Body | None:
    """Threads share two loops anyway, so only a nest with two more inside these is changed."""
    if not nest.is_independent:
        return None
    inner = nest.rectangle
    third = inner and inner.rectangle
    if not (inner and third) or third.is_innermost or actions.why_not_nest(nest) or not inner.is_independent:
        return (nest.loop,)
    return (replace(actions.collapse(nest.perfect, unit.names), kind="independent"),)


def _why_not(action: Action, nest: LoopNest, unit: Unit) -> str | None:
    loop, facts = nest.loop, nest.facts
    if action.verb in _TACTICS:
        tactic = unit.context.chosen(_TACTICS[action.verb])
        return tactic.why_not(nest, unit) if tactic else f"the schedule skips {_TACTICS[action.verb].name}"
    match action.verb:
        case "swap" | "tile":
            return actions.why_not_nest(nest) or actions.why_not_swap(nest)
        case "collapse":
            return actions.why_not_collapse(nest)
        case "unroll" | "upcast" if size(loop.body) * action.numbers[0] > _MOST_CODE:
            return "it would make too much code"
        case "pad" if any(accumulates(stmt.value) for stmt in loop.body if isinstance(stmt, Assign)):
            return "its sum would lose accuracy"
        case "split" | "pad" | "unroll":
            return actions.why_not_count(loop, facts)
        case "upcast":
            return actions.why_not_jam(nest)
        case "thread" | "balance" | "vectorise":
            found = lanes_of(nest) if action.verb == "vectorise" else nest.sharing
            return found if isinstance(found, str) else None
        case "privatise":
            if isinstance(shared := nest.sharing, str):
                return shared
            return None if shared.buffers else "its iterations accumulate into no array that they share"
    return None


def _perform(action: Action, nest: LoopNest, unit: Unit) -> Body:
    loop, names = nest.loop, unit.names
    match action.verb, action.numbers:
        case "swap", ():
            return (actions.swap(nest.perfect),)
        case "collapse", ():
            return (actions.collapse(nest.perfect, names),)
        case "pad", (multiple,):
            return (actions.pad(loop, multiple),)
        case "split", (length,):
            return (naming.with_tiles_named(actions.split(loop, length, names), loop),)
        case "tile", (height, width):
            both = [each for each in (loop, *loop.body) if isinstance(each, For)]
            return (naming.with_tiles_named(actions.tile(nest.perfect, height, width, names), *both),)
        case "unroll" | "upcast", (times,):
            return actions.unroll(loop, times, names, jam=action.verb == "upcast")
        case "vectorise", (vectors,):
            return (replace(loop, hints=replace(loop.hints, vectors=vectors)),)
        case "privatise", (copies,):
            hints = loop.hints.planning(action.verb, copies)
            return (replace(loop, hints=replace(hints, threads=hints.threads or "static")),)
        case verb, (number,):
            return (replace(loop, hints=loop.hints.planning(verb, number)),)
    return (replace(loop, hints=replace(loop.hints, **_HINTS[action.verb])),)
