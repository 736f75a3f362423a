"""Translates a function once for each form of its arguments, as a routine, and calls that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import Limit, Region, Unreachable
from kernelbuild.core.frontend.context import Abandoned, Closure, Context
from kernelbuild.core.frontend.flow import calls, captures, handlers
from kernelbuild.core.frontend.numpy import arrays, sharing
from kernelbuild.core.frontend.source.sources import Definition, SourceFunction
from kernelbuild.core.frontend.values import UNBOUND, Array, Value, forms, kind_of, lists
from kernelbuild.core.ir import walk
from kernelbuild.core.ir.statements import ANYWHERE


class Results(dict["Variant", "forms.Form"]):
    """The form of what each routine gives back: its result, and then the variables that it assigns."""


@dataclass(frozen=True)
class Variant:
    """What a routine is translated for. It is equal from one start of translation to the next."""

    function: SourceFunction | Definition
    form: forms.Form
    wiring: tuple[int, ...]


@dataclass
class Routines:
    names: dict[Variant, str] = field(default_factory=dict)
    made: list[ir.Routine] = field(default_factory=list)
    open: dict[Variant, bool] = field(default_factory=dict)
    """Those that are being translated, each with whether it has called itself yet."""


class Invocation:
    """All that one call hands to a routine: its arguments, and then the variables that closures among them reach."""

    def __init__(
        self, ctx: Context, callee: SourceFunction | Closure, given: Mapping[str, Value], keeps: tuple[type, ...] = ()
    ) -> None:
        """Constant arguments become parameters, unless they have a type that it `keeps`."""
        self.callee, self.names = callee, list(given)
        self.captured = captures.reachable(ctx, roots := (callee, *given.values()))
        self.assigned = [key for key, assigned in self.captured.items() if assigned]
        held = {key: ctx.state.get(key, UNBOUND) for key in self.captured}
        self.given = (*given.values(), *held.values())
        self.values = tuple(map(_as_stored, self.given))
        known = [type(value) in keeps for value in given.values()]
        known += [values.is_static(value) and not self.captured[key] for key, value in held.items()]
        pairs = zip(self.values, known, strict=True)
        self.form = forms.Compound(tuple, tuple(forms.Fixed(x) if fixed else _general(ctx, x) for x, fixed in pairs))
        code = forms.Compound(tuple, (forms.Fixed(callee), self.form))
        definition = callee.function.node if isinstance(callee, Closure) else callee
        self.variant = Variant(definition, _mapped(code, _lasting), captures.wiring(ctx, roots))

    @property
    def function(self) -> SourceFunction:
        return self.callee.function if isinstance(self.callee, Closure) else self.callee


def call(ctx: Context, invocation: Invocation) -> Value:
    routines, variant = ctx[Routines], invocation.variant
    if invocation.assigned and handlers.is_guarded(ctx):
        complaint = f"{invocation.function.name} is recursive and assigns outer variables, so it cannot be in `try`"
        raise BuildError(complaint, help="return those values, or keep them in an array")
    _hand_over(ctx, invocation.given)
    if variant in routines.open:
        routines.open[variant] = True
    elif variant not in routines.names:
        _define(ctx, invocation)
    result, leaves = ctx.decisions[Results].get(variant), invocation.form.flatten(ctx, invocation.values)
    arguments = [word for pair in zip(invocation.form.slots(), leaves, strict=True) for word in _words(*pair)]
    shown = [item for item in _parts(ctx, invocation.values) if isinstance(item, Array)]
    windows = tuple(window(ctx, leaf, shown) for leaf in leaves if isinstance(leaf, forms.Place))
    slots = result.slots() if result else []
    outputs = [ctx.buffer("result", x.dtype, "cell") if x.is_place else ctx.var("result", x.dtype) for x in slots]
    ctx.emit(ir.Call(routines.names[variant], tuple(arguments), tuple(outputs), windows))
    if result is None:
        # No path returns, as far as is known yet.
        raise ctx.fail("RecursionError", Limit("maximum recursion depth exceeded"))

    def received(slot: forms.Slot, output: ir.Symbol) -> forms.Leaf:
        if isinstance(output, ir.Buffer):
            return forms.Place(output, ir.ZERO)
        return ctx.let("length", output, "size") if slot.is_size else output

    value, *changed = values.expect(result.rebuild(ctx, map(received, slots, outputs)), tuple)
    ctx.state |= zip(invocation.assigned, changed, strict=True)
    return value


def _define(ctx: Context, invocation: Invocation) -> None:
    routines, variant, name = ctx[Routines], invocation.variant, invocation.function.name
    for outer in routines.open:
        if outer.function is variant.function:
            # This makes a list that it builds for itself like the one that it was given, or each level would be new.
            outer.form.unify(ctx, variant.form)
    for _ in range(limits.RESULTS):
        before, routine = dict(routines.names), None
        routines.names[variant], routines.open[variant] = ctx.names.fresh(name), False
        try:
            routine = _translate(ctx, invocation)
        finally:
            del routines.open[variant]
            # The routines that were made meanwhile may call this one.
            routines.names = routines.names if routine else before
        if routine:
            return routines.made.append(routine)
    raise BuildError(f"the type of {name}'s result never settles", help="return a list in place of nested tuples")


def _translate(ctx: Context, invocation: Invocation) -> ir.Routine | None:
    """None if it has called itself, and then turned out to give more than those calls expect."""
    routines, variant, name = ctx[Routines], invocation.variant, invocation.function.name
    errors, assumed = len(ctx.errors), ctx.decisions[Results].get(variant)
    parameters, results = list[ir.Symbol](), list[ir.Symbol]()
    with _apart(ctx) as region:
        received = invocation.form.rebuild(ctx, _receive(ctx, invocation.form, parameters))
        value = _run(ctx, invocation, values.expect(received, tuple))
        if len(ctx.errors) > errors:
            raise Abandoned
        _hand_over(ctx, value)
        if any(kind_of(x).reads_variables(x) or isinstance(x, values.StaticDict) for x in _parts(ctx, value)):
            raise BuildError(f"{name} is recursive, so it cannot return a function, an iterator or a dict")
        stored = _as_stored(value)
        found = forms.join(ctx, *([assumed] if assumed else []), forms.form_of(ctx, stored, 0)).settled()
        ctx.decisions[Results][variant] = found
        if found != assumed and routines.open[variant]:
            return None
        results += (_give_back(ctx, *pair) for pair in zip(found.slots(), found.flatten(ctx, stored), strict=True))
    body = region.freeze()
    if any(symbol in ctx.births for symbol in walk.free_symbols(body) - {*parameters, *results}):
        advice = "pass them as arguments"
        raise BuildError(f"{name} is recursive, so it cannot read another function's variables", help=advice)
    return ir.Routine(routines.names[variant], tuple(parameters), tuple(results), body)


def _run(ctx: Context, invocation: Invocation, received: Sequence[Value]) -> tuple[Value, ...]:
    """Translate the body, and give its result with the variables that it has assigned."""
    count = len(invocation.names)
    ctx.state |= zip(invocation.captured, received[count:], strict=True)
    before = {key: value for key, value in ctx.state.items() if key not in invocation.assigned}
    value = calls.inline(ctx, invocation.callee, dict(zip(invocation.names, received, strict=False)))
    if any(ctx.state.get(key) is not old for key, old in before.items()):
        raise BuildError(f"{invocation.function.name} is recursive, so it cannot change another function's dict")
    return value, *(ctx.state.get(key, UNBOUND) for key in invocation.assigned)


@contextmanager
def _apart(ctx: Context) -> Iterator[Region]:
    """A routine's body, in which nothing is known of its callers."""
    outer = ctx.state, ctx.known, ctx.short_loops, ctx.loop_depth, ctx.unrolled
    ctx.state, ctx.known, ctx.short_loops, ctx.loop_depth, ctx.unrolled = dict(ctx.state), {}, [], 0, 1
    try:
        with handlers.suspended(ctx), ctx.inside(Region()) as region, suppress(Unreachable):
            yield region
    finally:
        ctx.state, ctx.known, ctx.short_loops, ctx.loop_depth, ctx.unrolled = outer


# Values on either side of a call


def _parts(ctx: Context, value: Value) -> Iterator[Value]:
    """A value and all that it may hold. A list that is in memory is its store."""
    yield value.store if isinstance(value, values.DynamicList) else value
    for part in kind_of(value).parts(ctx, value):
        yield from _parts(ctx, part)


def _hand_over(ctx: Context, value: Value) -> None:
    """The other side sees only memory: so a list must be there, and an array must lie as NumPy's would."""
    for part in _parts(ctx, value):
        if isinstance(part, values.StaticList) and part.frozen is None:
            raise lists.make_dynamic(ctx, part)
        if isinstance(part, Array):
            sharing.needs_exact(ctx, part)


def _as_stored(value: Value) -> Value:
    """The value as it will be once translation has started again with what `_hand_over` asks for."""
    if isinstance(value, tuple):
        return values.retuple(value, map(_as_stored, value))
    if type(value) is values.Union:
        return replace(value, alternatives=tuple(map(_as_stored, value.alternatives)))
    return replace(value, numpy_strides=None) if isinstance(value, Array) and value.numpy_strides else value


def _words(slot: forms.Slot, leaf: forms.Leaf) -> tuple[ir.Expr, ...]:
    if isinstance(leaf, forms.Place):
        return leaf.buffer, leaf.offset
    return (ir.Const(0, slot.dtype) if leaf is None else leaf,)


def _receive(ctx: Context, form: forms.Form, parameters: list[ir.Symbol]) -> Iterator[forms.Leaf]:
    """The leaves of a routine's arguments. Their parameters are added to the list."""
    for slot in form.slots():
        if slot.is_place:
            memory, offset = ctx.buffer("memory", slot.dtype), ctx.var("offset")
            parameters += (memory, offset)
            yield forms.Place(memory, offset)
        else:
            parameters.append(ctx.var("length", role="size") if slot.is_size else ctx.var("argument", slot.dtype))
            yield parameters[-1]


def _give_back(ctx: Context, slot: forms.Slot, leaf: forms.Leaf) -> ir.Symbol:
    if isinstance(leaf, forms.Place):
        ctx.emit(ir.Point(pointer := ctx.buffer("result", slot.dtype, "cell"), leaf.buffer, leaf.offset))
        return pointer
    cell = ctx.var("result", slot.dtype, "cell")
    if leaf is not None:
        ctx.emit(ir.Assign(cell, leaf))
    return cell


def window(ctx: Context, place: forms.Place, shown: Iterable[Array]) -> tuple[ir.Expr, ...]:
    """The indices of a buffer that stay the same throughout the arrays that start at a place: a row's, say."""
    own = [one for one in shown if one.buffer is place.buffer and arrays.offset_of(ctx, one) is place.offset]

    def index(axis: int) -> ir.Expr:
        still = all(axis < len(one.origin) and all(step[axis] is ir.ZERO for step in one.steps) for one in own)
        return own[0].origin[axis] if still and len({one.origin[axis] for one in own}) == 1 else ANYWHERE

    return tuple(map(index, range(len(ctx.layouts[place.buffer][0]))))


# Forms


def _mapped(form: forms.Form, change: Callable[[forms.Form], forms.Form]) -> forms.Form:
    if isinstance(form, forms.Compound):
        return forms.Compound(form.kind, tuple(_mapped(item, change) for item in form.items))
    if isinstance(form, forms.UnionForm):
        return forms.UnionForm(tuple(_mapped(item, change) for item in form.alternatives))
    return change(form)


def _general(ctx: Context, value: Value) -> forms.Form:
    return _mapped(forms.form_of(ctx, value, 0), lambda form: form.general())


def _lasting(form: forms.Form) -> forms.Form:
    """Closures, dicts and global lists are made anew on each start. What they reach is among the arguments."""

    def token(value: Value) -> Value:
        if isinstance(value, Closure):
            return value.function.node, token(tuple(value.defaults.values()))
        if isinstance(value, values.Mutable):
            return type(value), token(value.frozen)
        if isinstance(value, Array):
            return value.buffer, value.origin, value.steps, value.shape
        return tuple(map(token, value)) if type(value) is tuple else value

    return forms.Fixed(token(form.value)) if isinstance(form, forms.Fixed) else form
