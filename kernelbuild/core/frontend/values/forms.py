"""The types of values that cross a join, and how such a value is taken apart into IR values and put together again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.context import Closure, Context
from kernelbuild.core.frontend.values import POISON, UNBOUND, Mutable, RunTime, Shape, Union, Value, kind_of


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


INT, SIZE, FLAG = Slot(ir.INT), Slot(ir.INT, is_size=True), Slot(ir.BOOL)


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

    def general(self) -> Form:
        """The same form with no known values at all."""
        return self.settled()

    def supposing(self) -> Form:
        """Its form on a path that is taken only if NumPy's scalars are passed for Python's numbers."""
        return self

    def unify(self, ctx: Context, other: Form) -> Form | None:
        """The narrowest form that holds both, if there is one that is no union."""
        return self if self == other else None


def take(leaves: Iterator[Leaf], count: int) -> Shape:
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
class Compound(Form):
    """A value that is no more than its parts, such as a tuple. Any other class is called with them."""

    kind: type
    items: tuple[Form, ...]

    def slots(self) -> list[Slot]:
        return [slot for item in self.items for slot in item.slots()]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        pairs = zip(self.items, kind_of(value).parts(ctx, value), strict=True)
        return [leaf for form, item in pairs for leaf in form.flatten(ctx, item)]

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        items = [form.rebuild(ctx, leaves) for form in self.items]
        return values.retuple(self.kind, items) if issubclass(self.kind, tuple) else self.kind(*items)

    def absent(self, ctx: Context) -> list[Leaf]:
        return [leaf for item in self.items for leaf in item.absent(ctx)]

    def settled(self) -> Form:
        return Compound(self.kind, tuple(item.settled() for item in self.items))

    def general(self) -> Form:
        return Compound(self.kind, tuple(item.general() for item in self.items))

    def supposing(self) -> Form:
        return Compound(self.kind, tuple(item.supposing() for item in self.items))

    def unify(self, ctx: Context, other: Form) -> Form | None:
        if not (isinstance(other, Compound) and self.kind is other.kind and len(self.items) == len(other.items)):
            return None
        return Compound(self.kind, tuple(join(ctx, x, y) for x, y in zip(self.items, other.items, strict=True)))


@dataclass(frozen=True)
class UnionForm(Form):
    alternatives: tuple[Form, ...]

    def slots(self) -> list[Slot]:
        return [INT, *(slot for form in self.alternatives for slot in form.slots())]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        given, own = (value.alternatives, value.tag) if type(value) is Union else ((value,), ir.ZERO)
        found: dict[int, list[Leaf]] = {}
        tag: ir.Expr | None = None
        for old, item in enumerate(given):
            new = self._holder(ctx, item)
            leaves = self.alternatives[new].flatten(ctx, item)
            if tag is None:
                tag = ir.Const(new)
            else:
                chosen = ir.op("eq", own, old)
                tag = ir.select(chosen, new, tag)
                if new in found:
                    leaves = [ir.select(chosen, a, b) for a, b in zip(leaves, found[new], strict=True)]  # type: ignore[arg-type]
            found[new] = leaves
        if len(given) > 1 and list(found) == list(range(len(given))):
            tag = own
        parts = [found[k] if k in found else form.absent(ctx) for k, form in enumerate(self.alternatives)]
        return [tag, *(leaf for leaves in parts for leaf in leaves)]

    def _holder(self, ctx: Context, value: Value) -> int:
        own = form_of(ctx, value, len(ctx.births))
        holders = [k for k, form in enumerate(self.alternatives) if _holds(ctx, form, own)]
        return min(holders, key=lambda k: self.alternatives[k].settled() != own.settled())

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        (tag,) = take(leaves, 1)
        alternatives = tuple(form.rebuild(ctx, leaves) for form in self.alternatives)
        return alternatives[tag.value] if isinstance(tag, ir.Const) else Union(tag, alternatives)

    def absent(self, ctx: Context) -> list[Leaf]:
        return [None, *(leaf for form in self.alternatives for leaf in form.absent(ctx))]

    def settled(self) -> Form:
        return UnionForm(tuple(form.settled() for form in self.alternatives))


def _holds(ctx: Context, form: Form, other: Form) -> bool:
    joined = form.unify(ctx, other)
    return joined is not None and joined.settled() == form.settled()


def form_of(ctx: Context, value: Value, birth: int) -> Form:
    """A value's form, for a place where only symbols older than `birth` are in scope."""
    return kind_of(value).form(ctx, value, birth)


def compound(ctx: Context, value: Value, birth: int) -> Form:
    return Compound(type(value), tuple(form_of(ctx, part, birth) for part in kind_of(value).parts(ctx, value)))


def confined(ctx: Context, value: Value, birth: int, contents: Value) -> Form:
    """The form of a value that cannot be taken apart, so that all that it contains must stay in scope."""
    if not ctx.predates(birth, *_symbols(contents)):
        barred = "leave the branch or loop that made it" if birth else "be kept in a list or passed in recursion"
        raise BuildError(f"{values.describe(value)} cannot {barred}", help="make it where it is used")
    return Fixed(value)


def _symbols(value: Value) -> Iterator[ir.Expr]:
    for leaf in values.leaves(value):
        if isinstance(leaf, ir.Expr):
            yield leaf
        elif isinstance(leaf, RunTime) and not isinstance(leaf, Mutable):
            yield from _symbols(tuple(vars(leaf).values()))
        elif isinstance(leaf, Closure):
            yield from _symbols(tuple(leaf.defaults.values()))


def join(ctx: Context, *forms: Form) -> Form:
    """The narrowest form that holds them all."""
    if Fixed(POISON) in forms:
        return Fixed(POISON)
    alternatives: list[Form] = []
    for form in forms:
        for item in form.alternatives if isinstance(form, UnionForm) else (form,):
            order = sorted(range(len(alternatives)), key=lambda k: alternatives[k].settled() != item.settled())
            for k in order:
                if (joined := alternatives[k].unify(ctx, item)) is not None:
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
