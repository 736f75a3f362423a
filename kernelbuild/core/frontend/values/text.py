"""Strings: run-time ones, and formatted text for `print` and exceptions."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import escape
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import mixing, scalars
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.values import (
    Array,
    Formatted,
    Misuse,
    Mixed,
    Scalar,
    Text,
    Value,
    forms,
    functions,
    kind_of,
    sequences,
)
from kernelbuild.core.frontend.values.forms import Form, Leaf, Slot
from kernelbuild.core.frontend.values.protocol import Indexed, Inputs, Kind, Pusher
from kernelbuild.core.ir import Const
from kernelbuild.core.ir.statements import MAX_MESSAGE_VALUES

_PERCENT = re.compile(r"%([-+ 0#]*)(\d*)(\.\d+)?([sdirfFeEgGxX%])")
String = str | Text | Formatted


class Strings(Kind[String], of=(str, Text, Formatted)):
    priority = 4
    receives = (types.StringType,)

    def describe(self, value: String) -> str:
        return (
            "a str" if isinstance(value, str) else f"a {'run-time' if isinstance(value, Text) else 'formatted'} string"
        )

    def python_type(self, value: String) -> type:
        return type(value) if isinstance(value, str) else str

    def family(self, value: String) -> str | None:
        return "str" if isinstance(value, str) else None

    def attribute(self, ctx: Context, value: String, name: str) -> Value:
        return (
            functions.Method(f"str.{name}", value)
            if isinstance(value, str) and hasattr(value, name)
            else NotImplemented
        )

    def item(self, ctx: Context, value: String, key: Value) -> Value:
        if isinstance(value, str) and values.is_static(key):
            return operators.fold(ctx, value.__getitem__, key)
        return super().item(ctx, value, key)

    def length(self, ctx: Context, value: String) -> ir.Expr:
        if not isinstance(value, str):
            raise BuildError("a kernel cannot take the length of a run-time string")
        return Const(len(value))

    def indexed(self, ctx: Context, value: String, by_bounds: bool) -> Indexed:
        if not isinstance(value, str):
            raise BuildError("a kernel cannot loop over a run-time string")
        return sequences.separate(ctx, value)

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        both = isinstance(a, String) and isinstance(b, String)
        if name == "mod" and isinstance(a, str):
            return _percent(ctx, a, b if isinstance(b, tuple) else (b,))
        if name == "add" and both:
            return concatenate([formatted(ctx, a), formatted(ctx, b)])
        if name in ("eq", "ne") and not any(isinstance(x, Formatted | Array) for x in (a, b)):
            codes = (x.code if isinstance(x, Text) else ctx.string(str(x)) for x in (a, b))
            return values.boolean(ir.op(name, *codes)) if both else name == "ne"
        raise BuildError("a kernel can compare run-time strings for equality and put them in messages, and no more")

    def truth(self, ctx: Context, value: String) -> ir.Expr:
        if not isinstance(value, Text):
            raise BuildError(f"a kernel cannot test the truth of {self.describe(value)}")
        return ir.op("ne", value.code, ctx.string(""))

    def contains(self, ctx: Context, value: String, item: Value) -> Value:
        raise BuildError("a kernel cannot search a run-time string", help="compare it with == to constants")

    def identical(self, ctx: Context, a: String, b: String) -> Value:
        return a == b if isinstance(a, str) and isinstance(b, str) else NotImplemented

    def format(self, ctx: Context, value: String, spec: str, conversion: str) -> str | Formatted:
        template = field_of(spec, conversion)
        if isinstance(value, Text):
            operators.fold(ctx, template.format, "")
            return Formatted(template, (value,))
        return value if template in ("{}", "{!s}") else super().format(ctx, value, spec, conversion)

    def same(self, a: String, b: String) -> bool:
        return a == b

    def form(self, ctx: Context, value: String, birth: int) -> Form:
        return _TextForm() if isinstance(value, Text) else super().form(ctx, value, birth)

    def receive(self, ctx: Context, name: str, declared: types.StringType, inputs: Inputs) -> Value:
        inputs.append(code := ctx.var(name))
        return Text(code)

    def push(self, ctx: Context, value: String, inner: Pusher) -> str:
        if isinstance(value, Formatted):
            return super().push(ctx, value, inner)
        ctx.emit(
            ir.Push("scalar", "str", (value.code,)) if isinstance(value, Text) else ir.Push("constant", repr(value))
        )
        return "str"


@dataclass(frozen=True)
class _TextForm(Form):
    def slots(self) -> list[Slot]:
        return [forms.INT]

    def flatten(self, ctx: Context, value: Value) -> list[Leaf]:
        return [values.expect(value, Text).code]

    def rebuild(self, ctx: Context, leaves: Iterator[Leaf]) -> Value:
        return Text(*forms.take(leaves, 1))


def as_formatted(text: str | Formatted) -> Formatted:
    return Formatted(escape(text)) if isinstance(text, str) else text


def concatenate(pieces: Sequence[str | Formatted]) -> str | Formatted:
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(map(str, pieces))
    parts = [as_formatted(piece) for piece in pieces]
    return Formatted("".join(part.template for part in parts), tuple(x for part in parts for x in part.values))


def joined(separator: str, pieces: Sequence[str | Formatted]) -> str | Formatted:
    return concatenate([part for piece in pieces for part in (separator, piece)][1:])


def formatted(ctx: Context, value: Value, spec: Value = "", conversion: str = "") -> str | Formatted:
    """What `f"{value!conversion:spec}"` gives."""
    if not isinstance(spec, str):
        raise BuildError("a format must be known at build time")
    if values.is_static(value):
        return str(operators.fold(ctx, field_of(spec, conversion).format, value))
    return kind_of(value).format(ctx, value, spec, conversion)


def field_of(spec: str, conversion: str) -> str:
    converted = f"!{conversion}" if conversion else ""
    formatted = f":{spec}" if spec else ""
    return "{" + converted + formatted + "}"


def listed(ctx: Context, opening: str, items: Iterable[Value], closing: str) -> str | Formatted:
    """Items as a container's `repr` shows them."""
    return concatenate([opening, joined(", ", [formatted(ctx, item, "", "r") for item in items]), closing])


def format_method(ctx: Context, template: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> str | Formatted:
    pieces: list[str | Formatted] = []
    automatic = iter(range(len(args) + 1))
    for literal, name, spec, conversion in string.Formatter().parse(template):
        pieces.append(literal)
        if name is not None:
            known = {**{str(index): arg for index, arg in enumerate(args)}, **keywords}
            if (key := name or str(next(automatic))) not in known:
                raise BuildError(f"a kernel cannot fill the field {{{name}}}", help="use an f-string")
            pieces.append(formatted(ctx, known[key], spec, conversion or ""))
    return concatenate(pieces)


def _percent(ctx: Context, template: str, args: Sequence[Value]) -> str | Formatted:
    pieces: list[str | Formatted] = []
    rest, end = list(args), 0
    for match in _PERCENT.finditer(template):
        flags, width, precision, code = match.groups("")
        pieces.append(template[end : match.start()] + ("%" if code == "%" else ""))
        end = match.end()
        if code == "%":
            continue
        if not rest:
            raise Misuse("not enough arguments for format string")
        value = rest.pop(0)
        if code in "di":
            value = calls.call(ctx, int, value)
        if "-" in flags:
            align = "<"
        else:
            align = ">" if width and "0" not in flags else ""
        spec = align + "".join(flag for flag in "+ #0" if flag in flags) + width + precision
        pieces.append(formatted(ctx, value, *((spec, code) if code in "sr" else (spec + code.replace("i", "d"), ""))))
    if rest:
        raise Misuse("not all arguments converted during string formatting")
    return concatenate([*pieces, template[end:]])


def write(ctx: Context, text: str | Formatted) -> None:
    """Print text, in which each number looks as its type on this path has it."""
    text = as_formatted(text)
    few = math.prod(len(x.alternatives) for x in text.values if isinstance(x, Mixed)) <= limits.MESSAGE_TYPES

    def emit(*given: Value) -> None:
        ctx.emit(ir.Print(message(ctx, Formatted(text.template, given))))

    control.split(ctx, emit, *text.values, mixed=few)


def one_type(ctx: Context, value: Value) -> Scalar | Text:
    """A run-time value for a message. A mixed number is shown in one type, so that a check stays one statement.

    That is the type which holds it when Python's own numbers are passed.
    """
    if isinstance(value, Mixed):
        pairs = zip(value.types, value.flags, strict=True)
        usual = [kind for kind, flag in pairs if scalars.if_weak(ctx, flag) is not ir.FALSE]
        # `uint64` and a signed type would promote to a float.
        usual = [values.INT] if {kind.kind for kind in usual} == {"i", "u"} else usual
        is_main = usual == [value.types[value.main]]
        value = value.alternatives[value.main] if is_main else mixing.widened(ctx, value, usual)
    return value if isinstance(value, Scalar | Text) else Scalar(values.type_of(value), values.parts_of(value))


def message(ctx: Context, text: str | Formatted) -> ir.Message:
    text = as_formatted(text)
    shown = [one_type(ctx, value) for value in text.values]
    parts = tuple(x for value in shown for x in ((value.code,) if isinstance(value, Text) else value.parts))
    if len(parts) > MAX_MESSAGE_VALUES:
        raise BuildError(f"a message can hold at most {MAX_MESSAGE_VALUES} run-time values")
    return ir.Message(text.template, tuple("str" if isinstance(x, Text) else str(x.type) for x in shown), parts)
