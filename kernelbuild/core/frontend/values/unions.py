"""Values that are one of several. Operations split them first, so little is asked of them as a whole."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from kernelbuild.core import ir
from kernelbuild.core.frontend import boundary, values
from kernelbuild.core.frontend.context import Context, Live
from kernelbuild.core.frontend.flow import calls, control, loops
from kernelbuild.core.frontend.numbers import scalars
from kernelbuild.core.frontend.values import (
    Formatted,
    Mixed,
    ScalarType,
    Union,
    Value,
    forms,
    kind_of,
    number_forms,
    text,
)
from kernelbuild.core.frontend.values.forms import Form
from kernelbuild.core.frontend.values.protocol import Keywords, Kind, Pusher


class Unions(Kind[Union], of=Union):
    has_identity = True

    def describe(self, value: Union) -> str:
        return " or ".join(map(values.describe, value.alternatives))

    def parts(self, ctx: Context, value: Union) -> Iterable[Value]:
        return value.alternatives

    def call(self, ctx: Context, value: Union, args: Sequence[Value], keywords: Keywords) -> Value:
        return control.split(ctx, lambda one: calls.call(ctx, one, *args, **keywords), value)

    def is_indexable(self, value: Union) -> bool:
        return False

    def for_each(self, ctx: Context, value: Union, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        control.split(ctx, lambda one: loops.for_each(ctx, one, body, live, unroll=unroll), value, deep=False)

    def format(self, ctx: Context, value: Union, spec: str, conversion: str) -> str | Formatted:
        if not isinstance(value, Mixed):
            return super().format(ctx, value, spec, conversion)

        def suitable(number: Value) -> Value:
            text.formatted(ctx, number, spec, conversion)
            return number

        # The types that the format does not suit raise here.
        return Formatted(text.field_of(spec, conversion), (control.split(ctx, suitable, value) if spec else value,))

    def form(self, ctx: Context, value: Union, birth: int) -> Form:
        each = tuple(forms.form_of(ctx, item, birth) for item in value.alternatives)
        if isinstance(value, Mixed):
            return number_forms.together(each, scalars.origins(ctx, *value.flags), scalars.is_supposed(ctx, value))
        return forms.UnionForm(each)

    def summary(self, value: Union) -> Hashable:
        return "union", kind_of(value.alternatives).summary(value.alternatives)

    def push(self, ctx: Context, value: Union, inner: Pusher) -> str:
        if isinstance(value, Mixed):
            return _push_mixed(ctx, value, inner)
        seen: list[str] = []
        control.split(ctx, lambda item: seen.append(inner(item)), value, deep=False)
        return boundary.either(seen)


def _push_mixed(ctx: Context, value: Mixed, inner: Pusher) -> str:
    spellings: dict[ScalarType, str] = {}
    ctx[scalars.Passed].reporting += 1
    try:
        control.split(ctx, lambda item: spellings.update({values.type_of(item): inner(item)}), value)
    finally:
        ctx[scalars.Passed].reporting -= 1
    # A stub describes the call with the types that the signature names.
    pairs = zip(value.types, value.flags, strict=True)
    named = [kind for kind, flag in pairs if scalars.if_weak(ctx, flag) is not ir.FALSE]
    return boundary.either([spellings[kind] for kind in named if kind in spellings])
