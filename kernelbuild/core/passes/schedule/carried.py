"""Frees a sequential loop from the host program: its arrays are allocated once, and those that it rebinds stay put.

    for t in range(0, steps):                   y = view(p, [n]); new = allocate([n])
        y = view(p, [n])                        for t in range(1, steps):
        new = allocate([n])             =>          ...
        ...                                         for i in range(0, n): y[i] = new[i]
        point(p, new)

That is right only once a trip has run as written. Each pointer then has memory that nothing else shows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.ir import (
    TRUE,
    ZERO,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Exit,
    Expr,
    For,
    Let,
    Load,
    Names,
    Point,
    Stmt,
    Store,
    Var,
    View,
    While,
    fold,
    op,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import (
    free_symbols,
    operands,
    rewrite_blocks,
    rewrite_expressions,
    statements,
    substituter,
)


@dataclass(frozen=True)
class Steady:
    """The later trips of a loop. They use the loop's own names, so they are to be cloned."""

    reached: Expr
    """Whether they may take over, as tested at the end of a trip."""
    setup: Body
    trip: Body
    departures: dict[str, Body]
    """For the labels that a trip newly leaves by, what is left to do there."""

    def around(self, loop: For | While, names: Names) -> Body:
        """The set-up, a loop of these trips, and what follows its exits."""
        body: Body = (replace(loop, body=self.trip),)
        if self.departures:
            end = names.fresh("end")
            body += (Exit(end),)
            for label, rest in self.departures.items():
                body = (Block(label, body), *rest)
            body = (Block(end, body),)
        return (*self.setup, *body)


def steady_state(loop: For | While, names: Names) -> Steady | None:
    """The loop's later trips in a form that a kernel can run, if there is one."""
    reached, setup, body = _with_settled_layouts(loop)
    varying = local_symbols([replace(loop, body=body)])
    shapes: dict[Buffer, tuple[Expr, ...]] = {}
    views: dict[Buffer, View] = {}
    trip: list[Stmt] = []
    for stmt in body:
        fixed = all(varying.isdisjoint(x.free) and (x.stable or isinstance(x, Buffer)) for x in operands(stmt))
        if isinstance(stmt, Allocate) and fixed:
            shapes[stmt.buffer] = stmt.shape
        elif isinstance(stmt, View) and stmt.source.role == "cell" and fixed and stmt.source not in views:
            views[stmt.source] = stmt
        else:
            trip.append(stmt)
            continue
        setup.append(stmt)
    trip, points = _without_last_points(tuple(trip))
    if len({point.source for point in points}) < len(points) or len({point.buffer for point in points}) < len(points):
        return None
    for point in points:
        if point.source not in shapes or point.offset is not ZERO or point.buffer not in views:
            return None
        view, layout = views[point.buffer], dense(point.source, shapes[point.source])
        if (
            view.offset is not ZERO
            or view.buffer.dtype is not point.source.dtype
            or len(view.shape) != len(layout.shape)
        ):
            return None
        pairs = zip((*view.shape, *view.strides), (*layout.shape, *layout.strides), strict=True)
        reached &= fold("and", (op("eq", a, b) for a, b in pairs), TRUE)
        axes = tuple(names.var("i") for _ in view.shape)
        copy = Store(view.buffer, axes, Load(point.source, axes), at=point.at)
        trip += nest(axes, layout.shape, (copy,), "independent", point.at)
    departures: dict[str, Body] = {}
    outside, inner = effects(loop).exits, local_symbols([replace(loop, body=tuple(trip))])

    def depart(block: Body) -> Body:
        if not (block and isinstance(last := block[-1], Exit) and last.label in outside):
            return block
        rest, leaving = _without_last_points(block[:-1])
        if not leaving or not inner.isdisjoint(free_symbols(leaving)):
            return block
        departures[label := names.fresh("leave")] = (*leaving, last)
        return (*rest, replace(last, label=label))

    finished = rewrite_blocks(tuple(trip), depart)
    return None if effects(*finished).host_only else Steady(reached, tuple(setup), finished, departures)


def _without_last_points(body: Body) -> tuple[list[Stmt], list[Point]]:
    """Takes out the pointers that are aimed when nothing but the assignment of plain values is left to do."""
    start = len(body)
    while start and isinstance(last := body[start - 1], Point | Assign) and not effects(last).reads:
        start -= 1
    points = [stmt for stmt in body[start:] if isinstance(stmt, Point)]
    return [*body[:start], *(stmt for stmt in body[start:] if not isinstance(stmt, Point))], points


def _with_settled_layouts(loop: For | While) -> tuple[Expr, list[Stmt], Body]:
    """A test that a trip has left the layouts of rebound arrays as it found them, and a body that takes them as fixed.

    If their next values depend on nothing else that varies, no later trip will change them either.
    """
    local = local_symbols([loop])
    views = [stmt for stmt in loop.body if isinstance(stmt, View) and stmt.source.role == "cell"]
    used = free_symbols(views)
    reads = {s.value: s for s in loop.body if isinstance(s, Let) and s.var in used and isinstance(s.value, Var)}
    assigned = [stmt.var for stmt in statements(loop.body) if isinstance(stmt, Assign)]
    steps = [s for s in loop.body if isinstance(s, Assign) and s.var in reads and assigned.count(s.var) == 1]
    steps = [s for s in steps if s.var not in local and loop.body.index(reads[s.var]) < loop.body.index(s)]
    varying = local - {reads[step.var].var for step in steps}
    if not all(step.value.stable and varying.isdisjoint(step.value.free) for step in steps):
        return TRUE, [], loop.body
    fixed = {reads[step.var].var: step.value for step in steps if local.isdisjoint(step.value.free)}
    reached = fold("and", (op("eq", reads[step.var].var, step.value) for step in steps), TRUE)
    setup: list[Stmt] = [reads[step.var] for step in steps]
    body = (stmt for stmt in loop.body if stmt not in setup and stmt not in steps)
    return reached, setup, rewrite_expressions(body, substituter(fixed))
