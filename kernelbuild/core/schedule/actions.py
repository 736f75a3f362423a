"""Reshapings of one loop, each with the check that makes it legal. Heuristics and users' schedules share them."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from kernelbuild.core.analysis.accumulators import cell_accumulators, why_order_shows
from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import why_order_hangs
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import INT, ZERO, Body, Buffer, Exit, Expr, For, If, Names, Stmt, Symbol, While, op
from kernelbuild.core.ir.expressions import MAX_BOUND
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import clone, free_symbols, operands, rewrite_expressions, statements, substituter
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import distance


def trips(loop: For) -> Expr:
    return simplify(op("max", distance(loop.start, loop.stop), 0))


def why_not_count(loop: For, facts: Facts) -> str | None:
    """The number of iterations must be an int. Only a loop that is left early can have more."""
    done, bounds = effects(loop), [facts.interval(bound) for bound in (loop.start, loop.stop)]
    vast = any(max(-low, high) > MAX_BOUND for low, high in bounds)
    return "it may end early, and its range has no known limit" if vast and (done.exits or done.raises) else None


def part_of(loop: For, start: Expr, stop: Expr) -> For:
    """The loop over some of its range. Where inner ranges follow its variable, they must be seen to stay bounded."""
    inner = (stmt for stmt in statements(loop.body) if isinstance(stmt, For))
    if effects(loop).raises and any(isinstance(stmt, While | Exit) for stmt in statements(loop.body)):
        # Its searches take turns only if its range is seen to have a limit.
        start, stop = (op("min", op("max", bound, loop.start), loop.stop) for bound in (start, stop))
    elif any(loop.var in stmt.start.free | stmt.stop.free for stmt in inner):
        start, stop = op("max", start, loop.start), op("min", stop, loop.stop)
    return replace(loop, start=start, stop=stop)


def why_not_nest(nest: LoopNest) -> str | None:
    if (inner := nest.rectangle) is None:
        return "its body is not just one loop, with the same range each time"
    return why_not_count(nest.loop, nest.facts) or why_not_count(inner.loop, nest.facts)


def why_not_collapse(nest: LoopNest) -> str | None:
    inner = nest.rectangle
    most = nest.facts.interval(nest.trips)[1] * nest.facts.interval(inner.trips)[1] if inner else 0
    if most > INT.limits[1] and (nest.effects.exits or nest.effects.raises):
        return "it may end early, and the product of the two lengths has no known limit"
    return why_not_nest(nest)


def why_not_swap(nest: LoopNest) -> str | None:
    """No iteration may depend on one that is earlier in the outer loop and later in the inner."""
    outer, math = nest.loop, nest.facts.math
    if (inner := nest.rectangle) is None:
        return why_not_nest(nest)
    if nest.effects.exits or nest.effects.host_only:
        return "it may end early, or has side effects whose order matters"
    if (totals := cell_accumulators(outer, math)) is None:
        return "each iteration needs a value from the previous one"
    if reason := why_order_shows(outer, totals, math) or why_order_hangs(outer):
        return reason
    if array := nest.crossing(inner.loop):
        return f"the order in which an element of `{array}` is written and read would change"
    return None


def swap(outer: For) -> For:
    """`for i: for j` as `for j: for i`."""
    (inner,) = outer.body
    assert isinstance(inner, For)
    kind = inner.kind if outer.kind == "independent" else "serial"
    return replace(inner, body=(replace(outer, body=inner.body),), kind=kind)


def split(loop: For, length: int | Expr, names: Names) -> For:
    """A loop over tiles, around the loop over one of them."""
    tile = names.var("tile")
    start = loop.start + tile * length
    inner = replace(loop, start=start, stop=start + op("min", loop.stop - start, length))
    return For(tile, ZERO, (trips(loop) + (length - 1)) // length, (inner,), loop.kind, at=loop.at)


def tile(outer: For, height: int, width: int | Expr, names: Names) -> For:
    """Two loops that may be swapped, as loops over rectangles and loops within one."""
    (inner,) = outer.body
    assert isinstance(inner, For)
    rows = split(replace(outer, body=(split(inner, width, names),)), height, names)
    (row,) = rows.body
    assert isinstance(row, For)
    return replace(rows, body=(swap(row),))


def pad(loop: For, multiple: int) -> For:
    """A loop whose length is a multiple, and whose extra iterations do nothing. Vectors then need no tail."""
    # It counts from 0, as there may be no ints left beyond its end.
    stop = (trips(loop) + (multiple - 1)) // multiple * multiple
    body = rewrite_expressions(loop.body, substituter({loop.var: loop.start + loop.var}))
    return replace(
        loop, start=ZERO, stop=stop, body=(If(loop.var < distance(loop.start, loop.stop), body, at=loop.at),)
    )


def collapse(outer: For, names: Names) -> For:
    """Two loops as one, which runs their iterations in the same order."""
    (inner,) = outer.body
    assert isinstance(inner, For)
    both, width = names.like(outer.var), trips(inner)
    names.absorb(both, inner.var)
    place = substituter({outer.var: outer.start + both // width, inner.var: inner.start + both % width})
    kind: LoopKind = outer.kind if outer.kind == inner.kind else "serial"
    body = rewrite_expressions(inner.body, place)
    return replace(outer, var=both, start=ZERO, stop=trips(outer) * width, body=body, kind=kind)


def unroll(loop: For, times: int, names: Names, *, jam: bool = False) -> Body:
    """A loop that does several iterations at once, and one for the rest. With `jam`, they share their inner loops."""
    group, groups = names.like(loop.var), trips(loop) // times
    copies = [clone(loop.body, names, {loop.var: loop.start + group * times + k}) for k in range(times)]
    body = _jam(copies) if jam else tuple(stmt for copy in copies for stmt in copy)
    rest = replace(loop, start=loop.start + groups * times)
    return replace(loop, var=group, start=ZERO, stop=groups, body=body), rest


def _jam(copies: list[Body]) -> Body:
    result: list[Stmt] = []
    for shared, places in groupby(zip(*copies, strict=True), _same_loop):
        rows = list(places)
        if not shared:
            result += [stmt for copy in zip(*rows, strict=True) for stmt in copy]
            continue
        for row in rows:
            loops = [stmt for stmt in row if isinstance(stmt, For)]
            bodies = [rewrite_expressions(loop.body, substituter({loop.var: loops[0].var})) for loop in loops]
            result.append(replace(loops[0], body=_jam(bodies), kind="serial"))
    return tuple(result)


def _same_loop(row: tuple[Stmt, ...]) -> bool:
    ranges = {(simplify(stmt.start), simplify(stmt.stop)) if isinstance(stmt, For) else None for stmt in row}
    return len(ranges) == 1 and None not in ranges


def why_not_jam(nest: LoopNest) -> str | None:
    """Iterations must be free to interleave at the ends of inner loops."""
    loop, facts, found = nest.loop, nest.facts, nest.sharing
    if isinstance(found, str):
        return found
    totals: set[Symbol] = {*found.cells, *found.buffers}
    for block in (stmt.body for stmt in statements([loop]) if isinstance(stmt, For)):
        for run in (list(run) for nested, run in groupby(block, lambda stmt: isinstance(stmt, For)) if not nested):
            for total in totals & free_symbols(run):
                uses = [stmt for stmt in statements(run) if any(total in item.free for item in operands(stmt))]
                writes = [total in effects(stmt).writes | effects(stmt).assigns for stmt in uses]
                if writes != [False, True] * (len(uses) // 2) or not all(any(use is s for s in run) for use in uses):
                    return f"it adds to `{stem(total.name)}` around an inner loop, or in a branch"
    mixed = {buffer: name for buffer, name in found.buffers.items() if not _meets_in_order(buffer, loop)}
    reasons = (why_order_shows(loop, each, facts.math) for each in (found.cells, mixed))
    return next(filter(None, reasons), None) or why_not_count(loop, facts) or why_order_hangs(loop)


def _meets_in_order(buffer: Buffer, loop: For) -> bool:
    """Whether each element is updated in the same one iteration of the inner loops, whatever the outer iteration."""
    first, *others = [use for use in accesses(loop.body) if use.writes and use.buffer is buffer]
    return not others and all(var in first.indices for var, _, _ in first.loops)
