"""How numbers cross a join: of one type, or of several."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from kernelbuild.core import ir
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Unreachable
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import casts, mixing, scalars
from kernelbuild.core.frontend.values import Mixed, ScalarType, Value, forms
from kernelbuild.core.frontend.values.forms import Fixed, Form, Leaf, Slot
from kernelbuild.core.rewrite import simplify


class _Numeric(Form):
    def unify(self, ctx: Context, other: Form) -> Form | None:
        if not isinstance(other, _Numeric):
            return None
        return together([self, other], ctx[scalars.Passed].splitting, all(map(_is_supposed, (self, other))))


@dataclass(frozen=True)
class ScalarForm(_Numeric):
    type: ScalarType
    known: Fixed | None = None
    """The value, if it is always the same one and is in scope wherever the form is used."""
    supposed: bool = field(default=False, compare=False)
    """See `Form.supposing`."""

    def slots(self) -> list[Slot]:
        return [Slot(self.type.ir)] * self.type.width

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        try:
            return list(casts.convert(ctx, casts.settle(ctx, value), self.type))
        except Unreachable:
            # This path raises OverflowError, and the others go on.
            return [ir.Const(0, self.type.ir)] * self.type.width

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        return values.scalar(self.type, *forms.take(leaves, self.type.width))

    def settled(self) -> Form:
        return ScalarForm(self.type)

    def supposing(self) -> Form:
        return replace(self, supposed=True)


@dataclass(frozen=True)
class MixedForm(_Numeric):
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
        reached = (ir.TRUE, *forms.take(leaves, len(self.kinds) - 1), ir.FALSE)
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

    def general(self) -> Form:
        return replace(self, kinds=tuple(ScalarForm(kind.type) for kind in self.kinds))

    def supposing(self) -> Form:
        return replace(self, supposed=True)


def _any_from(flags: Sequence[ir.Expr], start: int) -> ir.Expr:
    """Whether one of these holds from `start` on, given that exactly one of them all does."""
    before, after = ([flag for flag in part if flag is not ir.FALSE] for part in (flags[:start], flags[start:]))
    if len(before) < len(after):
        return simplify(~ir.fold("or", before, ir.FALSE))
    return simplify(ir.fold("or", after, ir.FALSE))


def _is_supposed(form: Form) -> bool:
    if isinstance(form, MixedForm):
        return form.supposed or all(kind.type.weak for kind in form.kinds)
    return isinstance(form, ScalarForm) and (form.type.weak or form.supposed)


def together(each: Sequence[Form], origins: frozenset[str], supposed: bool) -> Form:
    """The form that holds numbers of any of these forms. No type stands in for another."""
    kinds: dict[ScalarType, ScalarForm] = {}
    for form in each:
        for kind in form.kinds if isinstance(form, MixedForm) else (form,):
            assert isinstance(kind, ScalarForm)
            kinds[kind.type] = kind if kinds.get(kind.type, kind) == kind else ScalarForm(kind.type)
    ordered = tuple(kinds[kind] for kind in sorted(kinds, key=mixing.precedence))
    origins = origins.union(*(form.origins for form in each if isinstance(form, MixedForm)))
    return ordered[0] if len(ordered) == 1 else MixedForm(ordered, origins, supposed and bool(origins))
