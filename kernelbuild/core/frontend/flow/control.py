"""Branches and joins: cells that carry values to where paths meet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Nest, Region, Unreachable, block, escape
from kernelbuild.core.frontend.context import Context, Key, Live, State
from kernelbuild.core.frontend.numbers import casts, mixing, scalars
from kernelbuild.core.frontend.values import (
    UNBOUND,
    Misuse,
    Mixed,
    Mutable,
    ScalarType,
    Union,
    Value,
    forms,
    lists,
    number_forms,
)
from kernelbuild.core.frontend.values.forms import Form, Leaf, Place
from kernelbuild.core.rewrite import simplify

_NOTHING_DEAD: Live = {}
_FEW_TYPES = 4


class Carrier:
    """Carries one value. Only its `varying` leaves get cells; the others are the same on every path."""

    def __init__(self, ctx: Context, form: Form, hint: str, leaves: Sequence[Leaf], varying: Collection[int]) -> None:
        self.ctx, self.form, self.hint, self.slots = ctx, form, hint, form.slots()
        self.leaves = [ir.Const(0, s.dtype) if x is None else x for x, s in zip(leaves, self.slots, strict=True)]
        self.cells: dict[int, ir.Symbol] = {}
        self.assigned: dict[int, list[ir.Expr]] = {}
        self.seen: dict[int, Leaf] = {}
        """What the cells were given, and what the latest read of them gave."""
        for k in sorted(varying):
            slot, first = self.slots[k], self.leaves[k]
            if isinstance(first, ir.Expr) and not slot.is_place:
                self.cells[k] = ctx.cell(hint, first)
                continue
            pointer = self.cells[k] = ctx.buffer(hint, slot.dtype, "cell")
            ctx.emit(ir.Pointer(pointer))
            if isinstance(first, Place):
                ctx.emit(ir.Point(pointer, first.buffer, first.offset))

    def assign(self, leaves: Sequence[Leaf]) -> None:
        for k, cell in self.cells.items():
            leaf = leaves[k]
            if isinstance(leaf, Place) and isinstance(cell, ir.Buffer):
                self.ctx.emit(ir.Point(cell, leaf.buffer, leaf.offset))
            elif isinstance(leaf, ir.Expr) and isinstance(cell, ir.Var):
                self.ctx.emit(ir.Assign(cell, leaf))
                self.assigned.setdefault(k, []).append(leaf)

    def read(self, known: Mapping[int, ir.Expr] = MappingProxyType({})) -> Value:
        """The value now. The cells of `known` leaves are left unread."""
        self.seen = dict(known)
        for k, cell in self.cells.items():
            role: ir.expressions.Role = "size" if self.slots[k].is_size else "value"
            if k not in known:
                is_place = isinstance(cell, ir.Buffer)
                self.seen[k] = Place(cell, ir.ZERO) if is_place else self.ctx.let(self.hint, cell, role)  # type: ignore[arg-type]
        return self.form.rebuild(self.ctx, (self.seen.get(k, leaf) for k, leaf in enumerate(self.leaves)))


@dataclass(frozen=True)
class Path:
    """One way to a join: the region at its end, and the variables and the result that it brings."""

    end: Region
    state: State
    value: Value


@dataclass(frozen=True)
class Start:
    """How things stood where a construct began."""

    state: State
    birth: int
    frames: int
    known: int

    @classmethod
    def here(cls, ctx: Context) -> Start:
        return cls(dict(ctx.state), len(ctx.births), ctx.frame_count, len(ctx.known))

    def survives(self, key: Key, live: Live) -> bool:
        """Whether a variable, or a list or dict from before the construct, can still be read after it."""
        if isinstance(key, Mutable):
            return key in self.state
        frame, name = key
        return frame.serial <= self.frames and (frame not in live or name in live[frame])


def hint_of(key: Key | None) -> str:
    return key[1] if isinstance(key, tuple) else "t"


def joint_form(ctx: Context, key: Key | None, known: Sequence[Form], items: Sequence[Value], birth: int) -> Form:
    """The form that holds some values of one variable, list or dict."""
    try:
        form = forms.join(ctx, *known, *(forms.form_of(ctx, item, birth) for item in items))
    except BuildError as error:
        if isinstance(key, tuple) and not key[0].function.is_library:
            where = key[0].function.file.position
            error.notes += [(f"{key[1]} is assigned here", where(node)) for node in key[0].assigned.get(key[1], [])[:4]]
        raise
    if isinstance(form, number_forms.MixedForm) and len(form.kinds) > _FEW_TYPES and not ctx[scalars.Passed].splitting:
        scalars.narrow(ctx, form.origins, 2)
    if isinstance(key, Mutable):
        lists.require_same_layout(ctx, key, form)
    return form


def _containers(value: Value) -> Iterator[Mutable]:
    for leaf in values.leaves(value):
        if isinstance(leaf, Union):
            yield from _containers(leaf.alternatives)
        elif isinstance(leaf, Mutable) and leaf.frozen is None:
            yield leaf


def drop_unreachable(ctx: Context, before: State, result: Value) -> None:
    """Forget the lists and dicts made since `before` that nothing holds, lest every later join look at them."""
    unreached = {key for key in ctx.state if isinstance(key, Mutable) and key not in before}
    pending = [result, *(value for key, value in ctx.state.items() if key not in unreached)] if unreached else []
    while pending:
        for container in unreached.intersection(_containers(pending.pop())):
            unreached.remove(container)
            pending.append(ctx.state[container])
    for container in unreached:
        del ctx.state[container]


class Merge:
    """Works out what must be carried from some paths to their join."""

    def __init__(self, ctx: Context, start: Start, paths: Sequence[Path], live: Live, supposed: bool = False) -> None:
        """The first path may be `supposed`: taken only if NumPy's scalars are passed for Python's numbers."""
        self.ctx, self.start, self.paths, self.supposed = ctx, start, paths, supposed
        self.state: State = {}
        self.carried: dict[Key | None, tuple[Form, list[list[Leaf]]]] = {}
        ctx.forget(start.known)
        self._carry(None, [path.value for path in paths])
        for key in {key: None for path in paths for key in path.state}:
            if start.survives(key, live):
                items = [path.state.get(key, UNBOUND) for path in paths]
                if key in start.state and all(item is start.state[key] for item in items):
                    self.state[key] = items[0]
                else:
                    self._carry(key, items)

    def _carry(self, key: Key | None, items: Sequence[Value]) -> None:
        ctx, birth = self.ctx, self.start.birth
        count = 1 if self.supposed else 0
        supposed = [forms.form_of(ctx, item, birth).supposing() for item in items[:count]]
        form = joint_form(ctx, key, supposed, items[count:], birth)
        rows = []
        for path, item in zip(self.paths, items, strict=True):
            with self.ctx.inside(path.end):
                rows.append(form.flatten(self.ctx, item))
        self.carried[key] = form, rows
        for container in _containers(tuple(items)):
            if container not in self.start.state and container not in self.carried:
                held = [path.state[container] for path in self.paths if container in path.state]
                if len(held) < len(self.paths):
                    raise lists.make_dynamic(self.ctx, container)
                self._carry(container, held)

    def share(self, condition: ir.Expr, on_type: ScalarType | None) -> None:
        """Give the two paths of a branch one leaf where one expression serves both, and the types' flags need no cells.

        A flag that one path sets matters only while it is not set, so `if x < best: best = x` tests `x` against the
        first value of `best` for it. The flag and the minimum are then reductions of their own.
        """
        ctx, birth, origins = self.ctx, self.start.birth, scalars.origins(self.ctx, condition)
        for form, (then, otherwise) in self.carried.values():
            for k, (a, b, slot) in enumerate(zip(then, otherwise, form.slots(), strict=True)):
                if not (isinstance(a, ir.Expr) and isinstance(b, ir.Expr)) or a is b:
                    continue
                if slot.is_type and condition.stable and ctx.predates(birth, a, b):
                    new, old = (a, b) if isinstance(a, ir.Const) else (b, a)
                    test = mixing.given(ctx, old ^ new, condition) if isinstance(new, ir.Const) else condition
                    then[k] = otherwise[k] = simplify(ir.select(test, a, b))
                elif on_type and ctx.predates(birth, b) and mixing.agree(ctx, condition, a, b, self.supposed):
                    then[k] = b
                elif origins and not (on_type and on_type.weak) and not slot.is_type:
                    of_inputs = scalars.is_of_inputs(ctx, condition, a, b)
                    varies = not of_inputs or any(
                        symbol not in ctx[scalars.Passed].origins for symbol in a.free | b.free
                    )
                    if of_inputs and self.supposed and a.dtype is ir.INT and scalars.equal_unless_wrapped(a, b):
                        scalars.require(ctx, ~condition | ir.op("eq", a, b))
                        then[k] = b
                    # A choice between ints that vary would hide from the passes what the usual one is.
                    elif (a.dtype is ir.INT and varies) or (not of_inputs and scalars.repeats(ctx)):
                        scalars.blame(ctx, condition, on_type)

    def can_select(self) -> bool:
        if not all(path.end.is_empty() for path in self.paths):
            return False
        return not any(slot.is_place for form, _ in self.carried.values() for slot in form.slots())

    def select(self, condition: ir.Expr) -> Value:
        def choose(a: Leaf, b: Leaf, slot: forms.Slot) -> Leaf:
            if not (isinstance(a, ir.Expr) and isinstance(b, ir.Expr)):
                return next((leaf for leaf in (a, b) if leaf is not None), ir.Const(0, slot.dtype))
            if a is b:
                return a
            chosen = ir.select(condition, a, b)
            return simplify(chosen) if slot.dtype in (ir.INT, ir.BOOL) else chosen

        made = self.carried.items()
        return self._enter(
            {key: form.rebuild(self.ctx, map(choose, *rows, form.slots())) for key, (form, rows) in made}
        )

    def declare(self) -> Callable[[], Value]:
        """Declare the cells here and assign them on each path. The result reads them, after the join."""
        carriers = {}
        for key, (form, rows) in self.carried.items():
            fixed: list[Leaf] = []
            varying = []
            for k, column in enumerate(zip(*rows, strict=True)):
                given = {leaf for leaf in column if leaf is not None}
                leaf = given.pop() if len(given) == 1 else None
                shared = isinstance(leaf, ir.Expr) and self.ctx.predates(self.start.birth, leaf)
                fixed.append(leaf if shared else None)
                varying += [] if shared else [k]
            carriers[key] = Carrier(self.ctx, form, hint_of(key), fixed, varying)
            for path, row in zip(self.paths, rows, strict=True):
                with self.ctx.inside(path.end):
                    carriers[key].assign(row)
        return lambda: self._enter({key: carrier.read() for key, carrier in carriers.items()})

    def _enter(self, merged: dict[Key | None, Value]) -> Value:
        self.ctx.state = self.state | {key: value for key, value in merged.items() if key is not None}
        return merged[None]


def fork(
    ctx: Context,
    condition: ir.Expr,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    live: Live = _NOTHING_DEAD,
    on_type: ScalarType | None = None,
) -> Value:
    """Run one of two actions, and merge their results and their effects on variables.

    A branch `on_type` tests that flag of a mixed number. It leaves no branch if its sides only compute and check.
    """
    condition = simplify(condition)
    opposite = simplify(~condition)
    if condition is ir.TRUE or condition in ctx.known:
        return then()
    if condition is ir.FALSE or opposite in ctx.known:
        return otherwise()
    start, site = Start.here(ctx), ctx.site
    regions, paths = (Region(), Region()), []
    # The library's own branches mostly just test its arguments.
    chosen = on_type is not None or not (ctx.frames and ctx.frame.function.is_library)
    for holds, action, region in zip((condition, opposite), (then, otherwise), regions, strict=True):
        try:
            with ctx.inside(region):
                ctx.assume(holds, chosen)
                value = action()
                paths.append(Path(region, ctx.state, value))
        except Unreachable:
            ctx.site = site
            if not paths:
                ctx.state = start.state
                ctx.emit_if(condition, region)
                ctx.assume(opposite, chosen)
                return otherwise()
            ctx.emit_if(opposite, region)
            ctx.assume(condition, chosen)
            ctx.region.items += regions[0].items
            ctx.state = paths[0].state
            return paths[0].value
        ctx.state, ctx.site = dict(start.state), site
    ctx[scalars.Passed].splitting = scalars.origins(ctx, condition)
    try:
        merge = Merge(
            ctx, start, paths, live, bool(ctx[scalars.Passed].splitting) and scalars.if_weak(ctx, condition) is ir.FALSE
        )
    finally:
        ctx[scalars.Passed].splitting = frozenset()
    merge.share(condition, on_type)
    if on_type:
        _hoist_checks(ctx, condition, on_type, *regions)
    if merge.can_select():
        return merge.select(condition)
    if not (on_type and on_type.weak):
        by_arrays = len({path.value.dtype for path in paths if isinstance(path.value, values.Array)}) > 1
        scalars.blame(ctx, condition, on_type, by_arrays)
    read = merge.declare()
    ctx.emit_if(condition, *regions)
    return read()


def _hoist_checks(ctx: Context, condition: ir.Expr, kind: ScalarType, then: Region, otherwise: Region) -> None:
    """Take the checks out of a branch that holds nothing else. One that both sides make needs no condition."""
    if not (then.only_checks() and otherwise.only_checks()):
        return
    special, usual = ([stmt for stmt in side.freeze() if isinstance(stmt, ir.Check)] for side in (then, otherwise))
    then.items, otherwise.items = [], []
    passed_in = scalars.if_weak(ctx, condition) is ir.FALSE
    for check in usual:
        test = check.condition
        twin = next(
            (
                other
                for other in special
                if other.exception == check.exception and mixing.agree(ctx, condition, other.condition, test)
            ),
            None,
        )
        special = [other for other in special if other is not twin]
        harmless = twin is not None or mixing.given(ctx, condition, test) is ir.TRUE
        # A NumPy integer that is passed for an int keeps to its 64 bits, so that the two can share their arithmetic.
        harmless |= passed_in and kind.kind in "iu" and check.message.template == casts.OVERFLOW
        _emit_check(ctx, check, test if harmless else condition | test)
    for check in special:
        if passed_in and check.exception == "OverflowError" and scalars.is_of_inputs(ctx, condition, check.condition):
            scalars.require(ctx, ~condition | check.condition)
            continue
        if scalars.repeats(ctx) and not kind.weak and not scalars.is_of_inputs(ctx, check.condition):
            scalars.blame(ctx, condition, kind)
        _emit_check(ctx, check, ~condition | check.condition)


def _emit_check(ctx: Context, check: ir.Check, condition: ir.Expr) -> None:
    if (condition := simplify(condition)) is not ir.TRUE and condition not in ctx.known:
        ctx.region.items.append(replace(check, condition=condition))
        ctx.assume(condition)


class Join:
    """The point that `break`, `continue` or `return` jumps to."""

    def __init__(self, ctx: Context, hint: str) -> None:
        self.ctx, self.hint, self.label, self.region = ctx, hint, "", ctx.region
        self.paths: list[Path] = []
        self.advance()

    def advance(self) -> None:
        """Note that nothing before this point jumps here, so that what it defines stays in scope."""
        if not self.paths:
            self.start, self.index = Start.here(self.ctx), len(self.region.items)

    def sibling(self) -> Join:
        """Another join that starts at the same point."""
        other = copy(self)
        other.paths = []
        return other

    def arrive(self, value: Value = None) -> None:
        ctx = self.ctx
        self.paths.append(Path(ctx.hole(), dict(ctx.state), value))
        ctx.arrivals.append(self)
        self.label = self.label or ctx.names.fresh(self.hint)
        ctx.region.items.append(ir.Exit(self.label, at=ctx.at))
        raise Unreachable

    def enclose(self, index: int) -> Nest:
        """Take the statements from an index on, as the block that the jumps leave."""
        body, label, at = Region(), self.label, self.ctx.at
        body.items, self.region.items[index:] = self.region.items[index:], []
        return Nest(lambda statements: block(label, statements, at), (body,))

    def close(self, live: Live = _NOTHING_DEAD) -> Value:
        """Go on from the join."""
        if not self.paths:
            raise Unreachable
        if len(self.paths) == 1 and self.region.items[-1:] == [ir.Exit(self.label)]:
            del self.region.items[-2:]
            self.ctx.state = self.paths[0].state
            return self.paths[0].value
        merge = Merge(self.ctx, self.start, self.paths, live)
        body = self.enclose(self.index)
        read = merge.declare()
        self.ctx.emit(body)
        return read()


def _replaced(value: Value, union: Union, alternative: Value) -> Value:
    if isinstance(value, tuple):
        return values.retuple(value, [_replaced(item, union, alternative) for item in value])
    if isinstance(value, slice):
        return slice(*(_replaced(bound, union, alternative) for bound in (value.start, value.stop, value.step)))
    return alternative if value is union else value


def split(ctx: Context, action: Callable[..., Value], *operands: Value, deep: bool = True, mixed: bool = True) -> Value:
    """Apply an action once for each alternative of the unions among its operands, or also within them if `deep`.

    An action that deals with `mixed` numbers itself is given them whole.
    """
    unions = [leaf for leaf in (values.leaves(operands) if deep else operands) if isinstance(leaf, Union)]
    union = next((one for one in unions if mixed or not isinstance(one, Mixed)), None)
    if union is None:
        return action(*operands)
    misuses: list[Misuse] = []

    def attempt(alternative: Value) -> Value:
        if alternative is UNBOUND:
            raise ctx.fail("UnboundLocalError", "cannot access a local variable that is not associated with a value")
        try:
            made = split(ctx, action, *(_replaced(x, union, alternative) for x in operands), deep=deep, mixed=mixed)
            return casts.settle(ctx, made)
        except Misuse as misuse:
            if (
                origins
                and not ctx[scalars.Passed].supposing
                and sum(scalars.if_weak(ctx, union.holds(k)) is not ir.FALSE for k in range(len(union.alternatives)))
                == 1
            ):
                raise
            misuses.append(misuse)
            caught_as = () if isinstance(misuse, values.NoNumber) else None
            ctx.emit(ir.Check(ir.FALSE, misuse.exception, ir.Message(escape(misuse.message)), caught_as=caught_as))
            raise Unreachable from None

    def supposed(holds: ir.Expr, alternative: Value) -> Value:
        """What is true of a type that the signature does not name is no cause for a warning."""
        ctx[scalars.Passed].supposing.append((holds, values.type_of(alternative)))
        try:
            return attempt(alternative)
        finally:
            ctx[scalars.Passed].supposing.pop()

    def choose(index: int, *rest: int) -> Value:
        alternative, holds = union.alternatives[index], union.holds(index)
        is_supposed = origins and main is not None and scalars.if_weak(ctx, holds) is ir.FALSE
        this = partial(supposed, holds, alternative) if is_supposed else partial(attempt, alternative)
        kind = None if main is None else values.type_of(alternative)
        return fork(ctx, holds, this, lambda: choose(*rest), on_type=kind) if rest else this()

    main = union.main if isinstance(union, Mixed) else None
    origins = scalars.origins(ctx, union.tag)
    if origins:
        scalars.spend(ctx, len(union.alternatives))
    try:
        return choose(*sorted(range(len(union.alternatives)), key=lambda index: index == main))
    except Unreachable:
        if len(misuses) == len(union.alternatives):
            raise misuses[0] from None
        raise
