"""Which calls become routines: those of recursive functions, and of large helpers that would be copied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.routines import bodies_of, map_code
from kernelbuild.core.caps import CAPS
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Region
from kernelbuild.core.frontend.context import Closure, Context, Restart
from kernelbuild.core.frontend.flow import calls, captures, routines
from kernelbuild.core.frontend.numbers import scalars
from kernelbuild.core.frontend.source.liveness import liveness_of
from kernelbuild.core.frontend.source.sources import Definition, SourceFunction
from kernelbuild.core.frontend.values import Array, Value
from kernelbuild.core.ir import walk

_KEPT_CONSTANTS = (bool, int)
"""A helper is translated for each value of these, as they choose its branches and shape its loops."""


@dataclass
class Choices:
    helpers: bool = True
    """Whether helpers that could be inlined may become routines."""
    recursion: bool = True
    """Whether recursion on anything but numbers may. Inlining ends only where constants say so, but it keeps them."""
    recursive: set[Definition] = field(default_factory=set)
    sites: set[object] = field(default_factory=set)
    """The calls of large helpers that are not inlined."""


@dataclass(frozen=True)
class _Copy:
    """One inlined call of a large helper."""

    site: object
    variant: routines.Variant
    nests: int


class _Copies(dict[ir.Var, _Copy]):
    """By the variable that marks its place."""


def call(ctx: Context, callee: SourceFunction | Closure, given: Mapping[str, Value]) -> Value:
    function, choices = callee.function if isinstance(callee, Closure) else callee, ctx.decisions[Choices]
    if function.is_library:
        return calls.inline(ctx, callee, given)
    active = [frame for frame in ctx.frames if frame.liveness is liveness_of(function.node)]
    # The first call of a function of numbers is inlined, so its constants may spare it any other.
    if function.node in choices.recursive or (active and all(map(_is_simple, given.values()))):
        return routines.call(ctx, routines.Invocation(ctx, callee, given))
    if active and choices.recursion and _bulk(ctx, *given.values()) >= _bulk(ctx, *active[-1].arguments):
        choices.recursive.add(function.node)
        raise Restart
    if (site := (ctx.path, ctx.node)) in choices.sites and _is_cold(ctx, callee, given):
        return routines.call(ctx, routines.Invocation(ctx, callee, given, _KEPT_CONSTANTS))
    region, first, steps = ctx.region, len(ctx.region.items), sum(ctx.steps)
    value = calls.inline(ctx, callee, given)
    wanted = choices.helpers and not (ctx.options.schedule or ctx[scalars.Passed].in_other_versions or ctx.errors)
    if wanted and sum(ctx.steps) > steps + 1 and _is_cold(ctx, callee, given) and _travels_well(value):
        (body := Region()).items = region.items[first:]
        if (nests := _nests(body.freeze())) > CAPS.copied_loops:
            variant = routines.Invocation(ctx, callee, given, _KEPT_CONSTANTS).variant
            ctx[_Copies][ctx.bind("helper", ir.ZERO)] = _Copy(site, variant, nests)
    return value


def give_up(ctx: Context) -> Choices | None:
    """After an error, which the constants that routines lose may have caused: choices with fewer, if there can be."""
    choices = ctx.decisions[Choices]
    if choices.sites:
        return Choices(helpers=False, recursion=choices.recursion)
    return Choices(helpers=False, recursion=False) if choices.recursive else None


# Recursion


def _is_simple(value: Value) -> bool:
    code = isinstance(value, SourceFunction) or callable(value)
    return code or values.is_number(value) or isinstance(value, values.Mixed | values.Text | str | None)


def _bulk(ctx: Context, *items: Value) -> int:
    """How many items and axes values have at build time. Recursion that makes them fewer ends when it is inlined."""
    count = 0
    for leaf in values.leaves(items):
        count += 1 + (leaf.ndim if isinstance(leaf, Array) else 0)
        count += len([*values.kind_of(leaf).parts(ctx, leaf)]) if isinstance(leaf, values.Mutable) else 0
    return count


# Large helpers


def _is_cold(ctx: Context, callee: Value, given: Mapping[str, Value]) -> bool:
    """Whether a call's own cost would not show, and its arguments lose nothing by it."""
    if ctx.pure or ctx.loop_depth > 1:
        return False
    held = [ctx.state.get(key) for key in captures.reachable(ctx, (callee, *given.values()))]
    return _travels_well((*given.values(), *held), (Closure, SourceFunction))


def _travels_well(value: Value, also: tuple[type, ...] = ()) -> bool:
    """An array of a constant shape may live in registers, and a list's items may be constants."""
    return all(
        any(extent.free for extent in leaf.shape) if isinstance(leaf, Array) else _is_simple(leaf)
        for leaf in values.leaves(value)
        if not isinstance(leaf, also)
    )


def _nests(body: ir.Body) -> int:
    """How many loops and whole-array operations there are."""
    return sum(
        isinstance(stmt, ir.For | ir.While) or (not walk.bodies(stmt) and effects(stmt).loops)
        for stmt in walk.statements(body)
    )


def _marks(ctx: Context, body: ir.Body) -> Iterator[_Copy]:
    """The copies that lie in no loop which threads might share. The passes must see all that such a loop does."""
    for stmt in body:
        if isinstance(stmt, ir.Let) and stmt.var in ctx[_Copies]:
            yield ctx[_Copies][stmt.var]
        elif not isinstance(stmt, ir.For) or _is_sequential(stmt):
            for inner in walk.bodies(stmt):
                yield from _marks(ctx, inner)


def _is_sequential(loop: ir.For) -> bool:
    rebound = effects(loop).assigns & walk.free_symbols([loop])
    return any(isinstance(cell, ir.Buffer) for cell in rebound) or loop.var not in walk.free_symbols(loop.body)


def settle(ctx: Context, function: ir.Function) -> ir.Function:
    """The function without its marks. Translation starts again if a large helper has been copied."""
    if not ctx[_Copies]:
        return function
    groups: dict[routines.Variant, list[_Copy]] = defaultdict(list)
    for copy in (copy for body in bodies_of(function) for copy in _marks(ctx, body)):
        groups[copy.variant].append(copy)
    sites = ctx.decisions[Choices].sites
    repeated = [group for group in groups.values() if len(group) > 1 and not {x.site for x in group} <= sites]
    if repeated:
        # The largest goes first, as it may hold all the copies of the others.
        sites.update(copy.site for copy in max(repeated, key=lambda group: group[0].nests))
        raise Restart

    def unmarked(stmt: ir.Stmt) -> ir.Body:
        return () if isinstance(stmt, ir.Let) and stmt.var in ctx[_Copies] else (stmt,)

    return map_code(function, lambda body: walk.rewrite_statements(body, unmarked))
