"""The types of values that cross a join, and how such a value is taken apart into IR values and put together again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import Unreachable
from kernelbuild.core.frontend.context import Closure, Context
from kernelbuild.core.frontend.numbers import casts, mixing, scalars
from kernelbuild.core.frontend.numpy import arrays, orders
from kernelbuild.core.frontend.values import (
    POISON,
    UNBOUND,
    Array,
    DType,
    DynamicList,
    ListType,
    Mixed,
    Range,
    Scalar,
    ScalarType,
    Shape,
    StaticList,
    Text,
    Union,
    Value,
    lists,
)
from kernelbuild.core.rewrite import simplify


@dataclass(frozen=True)
class Place:
    buffer: ir.Buffer
    offset: ir.Expr


Leaf = ir.Expr | Place | None
"""None stands for a value that is never read."""


@dataclass(frozen=True)
class Slot:
    """The type of a leaf."""

    dtype: ir.DType
    is_size: bool = False
    is_place: bool = False
    is_type: bool = False
    """Whether it is the flag of one of a mixed number's types."""


_INT, _SIZE, _FLAG = Slot(ir.INT), Slot(ir.INT, is_size=True), Slot(ir.BOOL)


class Form(ABC):
    @abstractmethod
    def slots(self) -> list[Slot]: ...

    @abstractmethod
    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        """The leaves of any value whose form this one holds."""

    @abstractmethod
    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value: ...

    def absent(self, ctx: Context) -> list[Leaf]:
        """Leaves for when a union has another alternative."""
        return [None] * len(self.slots())

    def settled(self) -> Form:
        """The same form, forgetting which constants it came from."""
        return self


def _take(leaves: Iterator[Leaf], count: int) -> Shape:
    taken = [next(leaves) for _ in range(count)]
    return tuple(leaf for leaf in taken if isinstance(leaf, ir.Expr))


@dataclass(frozen=True, eq=False)
class Fixed(Form):
    """One value, known at build time."""

    value: Value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and values.same(self.value, other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def slots(self) -> list[Slot]:
        return []

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        return []

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        return self.value


@dataclass(frozen=True)
class ScalarForm(Form):
    type: ScalarType
    known: Fixed | None = None
    """The value, if it is always the same one and is in scope wherever the form is used."""
    supposed: bool = field(default=False, compare=False)
    """See `supposing`."""

    def slots(self) -> list[Slot]:
        return [Slot(self.type.ir)] * self.type.width

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        try:
            return list(casts.convert(ctx, casts.settle(ctx, value), self.type))
        except Unreachable:
            # This path raises OverflowError, and the others go on.
            return [ir.Const(0, self.type.ir)] * self.type.width

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        return values.scalar(self.type, *_take(leaves, self.type.width))

    def settled(self) -> Form:
        return ScalarForm(self.type)


@dataclass(frozen=True)
class MixedForm(Form):
    """A number of several types: a flag for each but the first, then the main one's leaves, then those of the others.

    A flag holds if the number has that type or a later one, so arithmetic mostly just sets them.
    A known value needs no leaves, and nor does a type that has the main one's dtype.
    """

    kinds: tuple[ScalarForm, ...]
    origins: frozenset[str] = frozenset()
    """The parameters whose types have a say in its own."""
    supposed: bool = False
    """Whether it is Python's own number whenever those are. Its main type is then Python's too."""

    @cached_property
    def main(self) -> ScalarForm:
        if self.supposed:
            return max(self.kinds, key=lambda kind: (kind.type.weak, kind.known is None, mixing.precedence(kind.type)))
        return max(self.kinds, key=lambda kind: (kind.known is None, mixing.precedence(kind.type)))

    @cached_property
    def derived(self) -> list[ScalarForm]:
        """The kinds whose values are the main one's, cast."""
        if self.supposed and self.main.type == values.INT:
            return [kind for kind in self.kinds if kind.type.kind in "iu"]
        return [kind for kind in self.kinds if kind.known is None and kind.type.dtype == self.main.type.dtype]

    @cached_property
    def apart(self) -> list[ScalarForm]:
        return [kind for kind in self.kinds if kind.known is None and kind not in self.derived]

    def slots(self) -> list[Slot]:
        flags = [Slot(ir.BOOL, is_type=True)] * (len(self.kinds) - 1)
        return [*flags, *(slot for kind in (self.main, *self.apart) for slot in kind.slots())]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        pairs = zip(value.flags, value.alternatives, strict=True) if isinstance(value, Mixed) else [(ir.TRUE, value)]
        given = {values.type_of(number): (flag, number) for flag, number in pairs}
        own = [given.get(kind.type, (ir.FALSE,))[0] for kind in self.kinds]
        leaves: list[Leaf] = [_any_from(own, k) for k in range(1, len(own))]
        flag, number = given.get(values.INT, (ir.FALSE, 0))
        casts.settle(ctx, value)
        # A constant that goes into a leaf must fit in it.
        if type(number) is int and not casts.fits(number, values.INT.dtype) and ScalarForm(values.INT) in self.kinds:
            with suppress(Unreachable):
                ctx.check(~flag, "OverflowError", casts.OVERFLOW)
        leaves += mixing.converted(ctx, value, self.main.type)
        for kind in self.apart:
            leaves += mixing.bits(given[kind.type][1], kind.type) if kind.type in given else kind.absent(ctx)
        return leaves

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        reached = (ir.TRUE, *_take(leaves, len(self.kinds) - 1), ir.FALSE)
        for flag, kind in zip(reached, self.kinds, strict=False):
            if self.origins and isinstance(flag, ir.Var):
                ctx[scalars.Passed].origins[flag] = self.origins
                ctx[scalars.Passed].when_weak |= {flag: ir.FALSE} if self.supposed and not kind.type.weak else {}
        held = {kind.type: kind.rebuild(ctx, leaves) for kind in (self.main, *self.apart)}
        for kind in self.derived:
            held.setdefault(kind.type, values.scalar(kind.type, *mixing.bits(held[self.main.type], kind.type)))
        numbers = [kind.known.value if kind.known and kind.type not in held else held[kind.type] for kind in self.kinds]
        flags = [this & ~later for this, later in pairwise(reached)]
        return mixing.mix(ctx, flags, numbers, self.kinds.index(self.main))


def _any_from(flags: Sequence[ir.Expr], start: int) -> ir.Expr:
    """Whether one of these holds from `start` on, given that exactly one of them all does."""
    before, after = ([flag for flag in part if flag is not ir.FALSE] for part in (flags[:start], flags[start:]))
    if len(before) < len(after):
        return simplify(~ir.fold("or", before, ir.FALSE))
    return simplify(ir.fold("or", after, ir.FALSE))


@dataclass(frozen=True)
class TextForm(Form):
    def slots(self) -> list[Slot]:
        return [_INT]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        return [value.code]

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        return Text(*_take(leaves, 1))


@dataclass(frozen=True)
class ArrayForm(Form):
    dtype: DType
    ndim: int
    home: tuple[ir.Buffer, tuple[Shape, ...], int, Shape | None] | None
    """The buffer, the steps, the length of the origin and NumPy's strides, if all the values share them.

    Then no pointer is needed.
    """
    reordered: bool = False
    """Whether NumPy's strides may differ from the real ones, so that they travel beside the pointer."""

    def slots(self) -> list[Slot]:
        place = [Slot(ir.from_numpy(self.dtype), is_place=True), *[_INT] * self.ndim * (1 + self.reordered)]
        return [*[_SIZE] * self.ndim, _FLAG, _INT, *([_INT] * self.home[2] if self.home else place)]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        common = [*value.shape, value.writable, value.argument]
        if self.home:
            return [*common, *value.origin]
        strides = [*arrays.strides_of(ctx, value), *(orders.strides_of(ctx, value) if self.reordered else ())]
        return [*common, Place(value.buffer, arrays.offset_of(ctx, value)), *strides]

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        shape, (writable, argument) = _take(leaves, self.ndim), _take(leaves, 2)
        if self.home:
            buffer, steps, rank, strides = self.home
            return Array(buffer, self.dtype, shape, _take(leaves, rank), steps, writable, argument, strides)
        place = next(leaves)
        assert isinstance(place, Place)
        made = arrays.view(ctx, place.buffer, place.offset, self.dtype, shape, _take(leaves, self.ndim))
        strides = _take(leaves, self.ndim) if self.reordered else None
        return replace(made, writable=writable, argument=argument, numpy_strides=strides)

    def absent(self, ctx: Context) -> list[Leaf]:
        if self.home:
            return super().absent(ctx)
        # A view is made of every alternative, so this one must point somewhere.
        nothing = arrays.constant_array(ctx, np.zeros(1, self.dtype))
        strides = [None] * self.ndim * (1 + self.reordered)
        return [*[ir.ZERO] * self.ndim, None, None, Place(nothing.buffer, ir.ZERO), *strides]


@dataclass(frozen=True)
class Compound(Form):
    """A tuple, a namedtuple, a slice or a range."""

    kind: type
    items: tuple[Form, ...]

    def slots(self) -> list[Slot]:
        return [slot for item in self.items for slot in item.slots()]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        pairs = zip(self.items, _items(value), strict=True)
        return [leaf for form, item in pairs for leaf in form.flatten(ctx, item)]

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        items = [form.rebuild(ctx, leaves) for form in self.items]
        return values.retuple(self.kind, items) if issubclass(self.kind, tuple) else self.kind(*items)

    def absent(self, ctx: Context) -> list[Leaf]:
        return [leaf for item in self.items for leaf in item.absent(ctx)]

    def settled(self) -> Form:
        return Compound(self.kind, tuple(item.settled() for item in self.items))


def _items(value: Value) -> Sequence[Value]:
    return value if isinstance(value, tuple) else [value.start, value.stop, value.step]


@dataclass(frozen=True)
class ListForm(Form):
    type: ListType

    def slots(self) -> list[Slot]:
        return lists.store_form(self.type).slots()

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        return lists.store_form(self.type).flatten(ctx, value.store)

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        return DynamicList(self.type, lists.store_form(self.type).rebuild(ctx, leaves))

    def absent(self, ctx: Context) -> list[Leaf]:
        return lists.store_form(self.type).absent(ctx)


@dataclass(frozen=True)
class UnionForm(Form):
    alternatives: tuple[Form, ...]

    def slots(self) -> list[Slot]:
        return [_INT, *(slot for form in self.alternatives for slot in form.slots())]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        given = value.alternatives if type(value) is Union else (value,)
        found: dict[int, list[Leaf]] = {}
        tag: ir.Expr | None = None
        for old, item in enumerate(given):
            new = self._holder(ctx, item)
            leaves = self.alternatives[new].flatten(ctx, item)
            if tag is None:
                tag = ir.Const(new)
            else:
                chosen = ir.op("eq", value.tag, old)
                tag = ir.select(chosen, new, tag)
                if new in found:
                    leaves = [ir.select(chosen, a, b) for a, b in zip(leaves, found[new], strict=True)]  # type: ignore[arg-type]
            found[new] = leaves
        if len(given) > 1 and list(found) == list(range(len(given))):
            tag = value.tag
        parts = [found[k] if k in found else form.absent(ctx) for k, form in enumerate(self.alternatives)]
        return [tag, *(leaf for leaves in parts for leaf in leaves)]

    def _holder(self, ctx: Context, value: Value) -> int:
        own = form_of(ctx, value, len(ctx.births))
        holders = [k for k, form in enumerate(self.alternatives) if _holds(ctx, form, own)]
        return min(holders, key=lambda k: self.alternatives[k].settled() != own.settled())

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        (tag,) = _take(leaves, 1)
        alternatives = tuple(form.rebuild(ctx, leaves) for form in self.alternatives)
        return alternatives[tag.value] if isinstance(tag, ir.Const) else Union(tag, alternatives)

    def absent(self, ctx: Context) -> list[Leaf]:
        return [None, *(leaf for form in self.alternatives for leaf in form.absent(ctx))]

    def settled(self) -> Form:
        return UnionForm(tuple(form.settled() for form in self.alternatives))


def _holds(ctx: Context, form: Form, other: Form) -> bool:
    joined = _unify(ctx, form, other)
    return joined is not None and joined.settled() == form.settled()


def form_of(ctx: Context, value: Value, birth: int) -> Form:
    """A value's form, for a place where only symbols older than `birth` are in scope."""
    match value:
        case Scalar():
            visible = birth > 0 and value.wrapped is None and ctx.predates(birth, *value.parts)
            return ScalarForm(value.type, Fixed(value) if visible else None)
        case Mixed():
            each = [form_of(ctx, item, birth) for item in value.alternatives]
            return _numbers(each, scalars.origins(ctx, *value.flags), scalars.is_supposed(ctx, value))
        case Array():
            layout = (x for step in (*value.steps, value.numpy_strides or ()) for x in step)
            visible = birth > 0 and ctx.predates(birth, value.buffer, *layout)
            home = (value.buffer, value.steps, len(value.origin), value.numpy_strides) if visible else None
            return ArrayForm(value.dtype, value.ndim, home, value.numpy_strides is not None)
        case Text():
            return TextForm()
        case Union():
            return UnionForm(tuple(form_of(ctx, item, birth) for item in value.alternatives))
        case DynamicList():
            return ListForm(value.type)
        case tuple() | slice() | Range():
            return Compound(type(value), tuple(form_of(ctx, item, birth) for item in _items(value)))
        case values.Method() | values.Formatted() | values.ExceptionValue() | values.Lazy() | Closure():
            if not ctx.predates(birth, *_symbols(value)):
                advice = "make it where it is used"
                raise BuildError(f"{values.describe(value)} cannot leave the branch or loop that made it", help=advice)
    return ScalarForm(values.type_of(value), Fixed(value)) if values.is_number(value) else Fixed(value)


def _symbols(value: Value) -> Iterator[ir.Expr]:
    if isinstance(value, ir.Expr):
        yield value
    elif isinstance(value, tuple | Closure):
        for item in value if isinstance(value, tuple) else value.defaults.values():
            yield from _symbols(item)
    elif type(value).__module__ == values.__name__ and not isinstance(value, ListType | values.Mutable):
        yield from _symbols(tuple(vars(value).values()))


def join(ctx: Context, *forms: Form) -> Form:
    """The narrowest form that holds them all."""
    if Fixed(POISON) in forms:
        return Fixed(POISON)
    alternatives: list[Form] = []
    for form in forms:
        for item in form.alternatives if isinstance(form, UnionForm) else (form,):
            order = sorted(range(len(alternatives)), key=lambda k: alternatives[k].settled() != item.settled())
            for k in order:
                if (joined := _unify(ctx, alternatives[k], item)) is not None:
                    alternatives[k] = joined
                    break
            else:
                alternatives.append(item)
    if len(alternatives) > limits.ALTERNATIVES and not all(isinstance(form, Fixed) for form in alternatives):
        advice = "keep its dtype, its rank and, for a tuple, its length the same on every path"
        raise BuildError(f"a value has more than {limits.ALTERNATIVES} types after a branch or loop", help=advice)
    if len(alternatives) == 1 and any(isinstance(form, UnionForm) for form in forms):
        return UnionForm((alternatives[0], Fixed(UNBOUND)))
    return alternatives[0] if len(alternatives) == 1 else UnionForm(tuple(alternatives))


def _list_of(form: Form) -> StaticList | ListType | None:
    if isinstance(form, Fixed) and isinstance(form.value, StaticList) and form.value.frozen is None:
        return form.value
    return form.type if isinstance(form, ListForm) else None


def _unify(ctx: Context, a: Form, b: Form) -> Form | None:
    first, second = _list_of(a), _list_of(b)
    if first is not None and second is not None and first is not second:
        raise lists.share_type(ctx, first, second)
    match a, b:
        case ScalarForm() | MixedForm(), ScalarForm() | MixedForm():
            return _numbers([a, b], ctx[scalars.Passed].splitting, all(map(_is_supposed, (a, b))))
        case ArrayForm(), ArrayForm() if (a.dtype, a.ndim) == (b.dtype, b.ndim):
            return a if a == b else ArrayForm(a.dtype, a.ndim, None, a.reordered or b.reordered)
        case Compound(), Compound() if a.kind is b.kind and len(a.items) == len(b.items):
            return Compound(a.kind, tuple(join(ctx, x, y) for x, y in zip(a.items, b.items, strict=True)))
    return a if a == b else None


def _is_supposed(form: Form) -> bool:
    if isinstance(form, MixedForm):
        return form.supposed or all(kind.type.weak for kind in form.kinds)
    return isinstance(form, ScalarForm) and (form.type.weak or form.supposed)


def supposing(form: Form) -> Form:
    """The form of a value on a path that is taken only if NumPy's scalars are passed for Python's numbers."""
    if isinstance(form, Compound):
        return Compound(form.kind, tuple(map(supposing, form.items)))
    return replace(form, supposed=True) if isinstance(form, ScalarForm | MixedForm) else form


def general(form: Form) -> Form:
    """The same form with no known values at all."""
    if isinstance(form, Compound):
        return Compound(form.kind, tuple(map(general, form.items)))
    if isinstance(form, MixedForm):
        return replace(form, kinds=tuple(ScalarForm(kind.type) for kind in form.kinds))
    return form.settled()


def _numbers(forms: Sequence[Form], origins: frozenset[str], supposed: bool) -> Form:
    """The form that holds numbers of any of these forms. No type stands in for another."""
    kinds: dict[ScalarType, ScalarForm] = {}
    for form in forms:
        for kind in form.kinds if isinstance(form, MixedForm) else (form,):
            assert isinstance(kind, ScalarForm)
            kinds[kind.type] = kind if kinds.get(kind.type, kind) == kind else ScalarForm(kind.type)
    ordered = tuple(kinds[kind] for kind in sorted(kinds, key=mixing.precedence))
    origins = origins.union(*(form.origins for form in forms if isinstance(form, MixedForm)))
    return ordered[0] if len(ordered) == 1 else MixedForm(ordered, origins, supposed and bool(origins))
