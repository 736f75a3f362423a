"""Loops: unrolled, or translated again and again until what they carry stops changing."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import Nest, Region, Unreachable
from kernelbuild.core.frontend.context import Context, Key, Live, Refused, Restart, State, Unroll
from kernelbuild.core.frontend.flow import control
from kernelbuild.core.frontend.operations import iteration
from kernelbuild.core.frontend.source.liveness import mentioned_in
from kernelbuild.core.frontend.values import UNBOUND, Misuse, Mutable, Value, forms, kind_of, number_forms
from kernelbuild.core.frontend.values.protocol import Indexed
from kernelbuild.core.ir import ZERO, Const, Expr
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.ir.walk import substitute
from kernelbuild.core.rewrite import simplify

_MOST_COPIES = 256
_MOST_PASSES = 64
_MOST_REBINDINGS = 5
"""A loop of so few trips that rebinds an array is unrolled, so that its steps fuse, as a sum over a window's do."""
_MOST_COPIED_STEPS = 200
"""Statements that unrolling may add merely to keep a list's length, or a variable's type, known."""


@dataclass
class Rolling:
    allowed: bool = True
    places: set[object] = field(default_factory=set)
    """Short loops whose bodies proved too large to be worth copying."""


class _Guesses(dict[object, dict[str, list["forms.Form"]]]):
    """What loops were found to carry, as a first guess for when an outer loop meets them again."""


def is_short(ctx: Context, trips: Expr) -> bool:
    return isinstance(trips, Const) and trips.value <= min(limits.SHORT_LOOP, _MOST_COPIES // ctx.unrolled)


def for_each(
    ctx: Context,
    source: Value,
    body: Callable[[Value], None],
    live: Live,
    kind: LoopKind = "serial",
    unroll: bool = False,
) -> None:
    """Run a body on each item of an iterable."""
    if iteration.is_indexable(source):
        items = iteration.indexed(ctx, source, by_bounds=True)
        count(ctx, items, lambda index: body(items.get(index)), live, kind, unroll)
    else:
        kind_of(source).for_each(ctx, source, body, live, unroll)


def count(
    ctx: Context,
    items: Indexed,
    body: Callable[[Expr], None],
    live: Live,
    kind: LoopKind = "serial",
    unroll: bool = False,
) -> None:
    """Run a body on each index of an iterable."""
    known = items.count.value if isinstance(items.count, Const) else None
    if known is not None and (unroll or items.unroll or ctx.pure or known <= 1):
        return _unroll(ctx, items, body)
    if items.recount is not None:
        return _count_growing(ctx, items.recount, body, live)
    start, stop = items.bounds or (ZERO, items.count)
    node, at = ctx.node, ctx.at
    hint = node.target.id if isinstance(node, ast.For) and isinstance(node.target, ast.Name) else "i"
    place, is_optional = (ctx.path, node), False
    loop = _Loop(ctx, live)
    variable = ctx.counter(hint)
    short = is_short(ctx, items.count) and kind == "serial" and place not in ctx.decisions[Rolling].places
    loop.short = variable if short else None
    loop.is_tiny = known is not None and known <= _MOST_REBINDINGS
    point, site, depth = ctx.checkpoint(), ctx.site, len(ctx.short_loops)
    if short:
        ctx.short_loops.append(variable)
    # A constant range may be what makes the body legal, as when its variable is an axis.
    may_retry = known is not None and known <= limits.UNROLL // ctx.unrolled

    def make(inner: ir.Body) -> ir.Body:
        return (ir.For(variable, start, stop, inner, kind, at=at),)

    try:
        made = loop.solve(lambda: body(simplify(variable - start)), make)
        if not may_retry or len(ctx.errors) == point.errors:
            return loop.finish(made, simplify(stop > start))
    except Unroll as request:
        if request.variable is not variable:
            raise
        is_optional = ctx.decisions[Rolling].allowed and not (request.for_index or ctx.frame.function.is_library)
    except BuildError:
        if not may_retry:
            raise
    finally:
        del ctx.short_loops[depth:]
    ctx.roll_back(point)
    ctx.site = site

    def weighed(index: Expr) -> None:
        before = sum(ctx.steps)
        body(index)
        if (sum(ctx.steps) - before) * ((known or 1) - 1) > _MOST_COPIED_STEPS:
            ctx.decisions[Rolling].places.add(place)
            raise Restart

    return _unroll(ctx, items, weighed if is_optional and isinstance(node, ast.For) else body)


def _unroll(ctx: Context, items: Indexed, body: Callable[[Expr], None]) -> None:
    outer, errors, index = ctx.unrolled, len(ctx.errors), 0
    trips = items.recount(ZERO) if items.recount else items.count
    before = ctx.steps[0]
    try:
        while isinstance(trips, Const) and index < trips.value and len(ctx.errors) == errors:
            if trips.value > limits.UNROLL:
                raise BuildError(f"this loop would be unrolled more than {limits.UNROLL} times", help="use an array")
            ctx.unrolled = outer * trips.value
            body(Const(index))
            index += 1
            # There is no call to wait for the limit once a fair sample of the trips shows that it will be met.
            if (spent := ctx.steps[0] - before) > limits.STEPS // 10 and spent * trips.value > 2 * limits.STEPS * index:
                raise Refused(limits.too_long(limits.STEPS, ctx.at))
            trips = items.recount(Const(index)) if items.recount else trips
    finally:
        ctx.unrolled = outer


def _count_growing(ctx: Context, recount: Callable[[Expr], Expr], body: Callable[[Expr], None], live: Live) -> None:
    counter = ctx.cell("position", ZERO)

    def trip(leave: Callable[[], None]) -> None:
        index = ctx.let("position", counter)
        control.fork(ctx, index >= recount(index), leave, lambda: None)
        ctx.emit(ir.Assign(counter, index + 1))
        body(index)

    repeat(ctx, trip, live)


def repeat(ctx: Context, body: Callable[[Callable[[], None]], None], live: Live) -> None:
    """Run a body again and again. It is given the action that ends the loop."""
    loop, label, at = _Loop(ctx, live), ctx.names.fresh("loop"), ctx.at

    def leave() -> None:
        loop.edges.append(_Edge(ctx.hole(), dict(ctx.state), leaves=True))
        ctx.emit(ir.Exit(label))
        raise Unreachable

    def make(inner: ir.Body) -> ir.Body:
        return (ir.Block(label, (ir.While(inner, at=at),), at=at),) if ends else (ir.While(inner, at=at),)

    made = loop.solve(partial(body, leave), make)
    ends = any(edge.leaves for edge in loop.edges)
    loop.finish(made)
    if not ends:
        raise Unreachable


@dataclass(frozen=True)
class _Edge:
    """A path back to the head of a loop, or out of it."""

    end: Region
    state: State
    leaves: bool = False


@dataclass
class _Carried:
    form: forms.Form
    varying: set[int] = field(default_factory=set)


class _Loop:
    def __init__(self, ctx: Context, live: Live) -> None:
        self.ctx, self.live = ctx, live
        self.short: ir.Var | None = None
        self.is_tiny = False
        self.start = control.Start.here(ctx)
        self.entry = {key: value for key, value in ctx.state.items() if self.start.survives(key, live)}
        self.edges: list[_Edge] = []
        self.carriers: dict[Key, control.Carrier] = {}
        self.identity = (
            ctx.path,
            ctx.node,
            tuple((control.hint_of(key), kind_of(x).summary(x)) for key, x in self._inputs().items()),
        )
        self.carried: dict[Key, _Carried] = {}
        for name, kinds in ctx[_Guesses].get(self.identity, {}).items():
            first = [self.entry.get((ctx.frame, name), UNBOUND)]
            form = control.joint_form(ctx, (ctx.frame, name), kinds, first, self.start.birth).settled()
            self.carried[ctx.frame, name] = _Carried(form, set(range(len(form.slots()))))

    def _inputs(self) -> State:
        """What the loop may read. Of other functions' variables that is none, unless it can run their code."""
        frame = self.ctx.frame
        names = mentioned_in(self.ctx.node) | frame.liveness.captured
        own = {k: v for k, v in self.entry.items() if isinstance(k, Mutable) or (k[0] is frame and k[1] in names)}
        runs_others = any(kind_of(leaf).reads_variables(leaf) for leaf in values.leaves(tuple(own.values())))
        return self.entry if runs_others or frame.parent else own

    def solve(self, body: Callable[[], None], make: Callable[[ir.Body], ir.Body]) -> Region:
        ctx, point, site = self.ctx, self.ctx.checkpoint(), self.ctx.site
        for _ in range(_MOST_PASSES):
            with ctx.inside(Region()) as whole:
                head = self._pass(body, make)
            ctx.site = site
            refused = any(not isinstance(error, Misuse) for error in ctx.errors[point.errors :])
            if refused or not self._widen(head):
                own = {key: item.form for key, item in self.carried.items() if isinstance(key, tuple)}
                ctx[_Guesses][self.identity] = {
                    key[1]: kinds for key, form in own.items() if key[0] is ctx.frame and (kinds := _number_types(form))
                }
                return whole
            ctx.roll_back(point)
        raise BuildError("the types of this loop's variables never settle", help="keep each variable's type the same")

    def finish(self, whole: Region, entered: Expr | None = None) -> None:
        """`entered` tells whether a loop over a range makes any trip."""
        self.ctx.region.items.append(whole)
        self.ctx.state = self.entry | {
            key: carrier.read({} if entered is None else self._final_flags(key, entered))
            for key, carrier in self.carriers.items()
        }

    def _final_flags(self, key: Key, entered: Expr) -> dict[int, Expr]:
        """The flags of types that the first trip settles. They need not be read from cells that the loop assigns."""
        carrier, found = self.carriers[key], {}
        for k, (new,) in ((k, news) for k, news in carrier.assigned.items() if len(news) == len(self.edges) == 1):
            if carrier.slots[k].is_type and isinstance(first := carrier.leaves[k], Expr):
                low, high = (simplify(substitute(new, {carrier.seen[k]: flag})) for flag in (ir.FALSE, ir.TRUE))
                toggles = simplify(low & ~high) is not ir.FALSE
                if not toggles and self.ctx.predates(self.start.birth, low, high):
                    found[k] = simplify(ir.select(first, ~entered | high, entered & low))
                # Loop after loop would make one long chain of it.
                if k in found and not self.ctx.loop_depth and first.args and found[k].args:
                    found[k] = self.ctx.bind(carrier.hint, found[k])
        return found

    def _pass(self, body: Callable[[], None], make: Callable[[ir.Body], ir.Body]) -> State:
        ctx, self.edges, self.carriers = self.ctx, [], {}
        for key, item in self.carried.items():
            leaves = item.form.flatten(ctx, self.entry.get(key, UNBOUND))
            self.carriers[key] = control.Carrier(ctx, item.form, control.hint_of(key), leaves, item.varying)
        ctx.emit(Nest(make, (region := Region(),)))
        with ctx.inside(region):
            head = self.entry | {key: carrier.read() for key, carrier in self.carriers.items()}
            ctx.state = dict(head)
            ctx.loop_depth += 1
            try:
                body()
                self.edges.append(_Edge(ctx.hole(), ctx.state))
            except Unreachable:
                pass
            finally:
                ctx.loop_depth -= 1
        return head

    def _widen(self, head: State) -> bool:
        """Assign the cells on each edge, and tell whether more must be carried than was thought."""
        ctx, changed = self.ctx, False
        for key in {key: None for edge in self.edges for key in edge.state}:
            old = head.get(key, UNBOUND)
            edges = [edge for edge in self.edges if key in edge.state and not values.same(edge.state[key], old)]
            if not edges or not self.start.survives(key, self.live):
                continue
            if self.short is not None and isinstance(key, Mutable):
                raise Unroll(self.short)
            first, item = self.entry.get(key, UNBOUND), self.carried.get(key)
            news = [edge.state[key] for edge in edges]
            known, given = ([item.form], news) if item else ([], [first, *news])
            form = control.joint_form(ctx, key, known, given, self.start.birth).settled()
            if self.short is not None and (_changes_type(form) or (self.is_tiny and _holds_array(form))):
                raise Unroll(self.short)
            if item is None or item.form != form:
                item = self.carried[key] = _Carried(form)
                changed = True
            with ctx.inside(Region()):
                before = form.flatten(ctx, first)
            for edge, new in zip(edges, news, strict=True):
                with ctx.inside(edge.end):
                    after = form.flatten(ctx, new)
                    pairs = enumerate(zip(before, after, strict=True))
                    varying = {k for k, (a, b) in pairs if a is not b and b is not None}
                    varying |= {k for k, slot in enumerate(form.slots()) if slot.is_place}
                    changed |= not varying <= item.varying
                    item.varying |= varying
                    if not changed:
                        self.carriers[key].assign(_restated(self.carriers[key], after))
        return changed


def _restated(carrier: control.Carrier, leaves: list[forms.Leaf]) -> list[forms.Leaf]:
    """The leaves, with each flag of a number's types in terms of itself alone if it can be, as a reduction needs."""
    leaves = list(leaves)
    for is_type, run in groupby(range(len(leaves)), key=lambda k: carrier.slots[k].is_type):
        places = [k for k in run if k in carrier.cells] if is_type else []
        heads = [head for k in places if isinstance(head := carrier.seen[k], Expr)]
        states = [{head: Const(j < count, ir.BOOL) for j, head in enumerate(heads)} for count in range(len(heads) + 1)]
        for j, k in enumerate(places):
            if isinstance(new := leaves[k], Expr):
                outcomes = [simplify(substitute(new, state)) for state in states]
                if len(set(outcomes[: j + 1])) == len(set(outcomes[j + 1 :])) == 1:
                    leaves[k] = simplify(ir.select(heads[j], outcomes[-1], outcomes[0]))
    return leaves


def _number_types(form: forms.Form) -> list[forms.Form]:
    """The types that a loop computes for a number, beside those of values that it only passes on."""
    kinds = form.kinds if isinstance(form, number_forms.MixedForm) and not form.origins else (form,)
    return [kind for kind in kinds if isinstance(kind, number_forms.ScalarForm) and kind.known is None]


def _holds_array(form: forms.Form) -> bool:
    return any(slot.is_place for slot in form.slots())


def _changes_type(form: forms.Form) -> bool:
    return isinstance(form, forms.UnionForm) and sum(item != forms.Fixed(UNBOUND) for item in form.alternatives) > 1
