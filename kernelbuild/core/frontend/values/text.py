"""Strings: run-time ones, and formatted text for `print` and exceptions."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Mapping, Sequence

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import escape
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numbers import mixing, scalars
from kernelbuild.core.frontend.values import Formatted, Misuse, Mixed, Scalar, Text, Value, operators
from kernelbuild.core.ir.statements import MAX_MESSAGE_VALUES

_PERCENT = re.compile(r"%([-+ 0#]*)(\d*)(\.\d+)?([sdirfFeEgGxX%])")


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
    field = f"{{{'!' * bool(conversion)}{conversion}{':' * bool(spec)}{spec}}}"
    if values.is_static(value):
        made: str = operators.fold(ctx, field.format, value)
        return made
    if isinstance(value, Scalar | Text):
        operators.fold(ctx, field.format, "" if isinstance(value, Text) else value.type.python(0))
        return Formatted(field, (value,))
    if isinstance(value, Mixed):

        def suitable(number: Value) -> Value:
            formatted(ctx, number, spec, conversion)
            return number

        # The types that the format does not suit raise here.
        return Formatted(field, (control.split(ctx, suitable, value),)) if spec else Formatted(field, (value,))
    if isinstance(value, Formatted) and field in ("{}", "{!s}"):
        return value
    if type(value) in (tuple, values.StaticList) and not spec:
        items = value if isinstance(value, tuple) else ctx.contents(value)
        opening, closing = ("(", "," * (len(items) == 1) + ")") if isinstance(value, tuple) else "[]"
        return concatenate([opening, joined(", ", [formatted(ctx, item, "", "r") for item in items]), closing])
    raise BuildError(f"a kernel cannot format {values.describe(value)}", help="format its shape, or single elements")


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
        pieces.append(template[end : match.start()] + "%" * (code == "%"))
        end = match.end()
        if code == "%":
            continue
        if not rest:
            raise Misuse("not enough arguments for format string")
        value = rest.pop(0)
        if code in "di":
            value = calls.call(ctx, int, value)
        align = "<" if "-" in flags else ">" if width and "0" not in flags else ""
        spec = align + "".join(flag for flag in "+ #0" if flag in flags) + width + precision
        pieces.append(formatted(ctx, value, *((spec, code) if code in "sr" else (spec + code.replace("i", "d"), ""))))
    if rest:
        raise Misuse("not all arguments converted during string formatting")
    return concatenate([*pieces, template[end:]])


def binary(ctx: Context, name: str, a: Value, b: Value) -> Value:
    """An operator, of which at least one operand is a string and one is not a constant."""
    both = isinstance(a, str | Text | Formatted) and isinstance(b, str | Text | Formatted)
    if name == "mod" and isinstance(a, str):
        return _percent(ctx, a, b if isinstance(b, tuple) else (b,))
    if name == "add" and both:
        return concatenate([formatted(ctx, a), formatted(ctx, b)])
    if name in ("eq", "ne") and not any(isinstance(x, Formatted | values.Array) for x in (a, b)):
        if not both:
            return name == "ne"
        return values.boolean(ir.op(name, *(ctx.string(x) if isinstance(x, str) else x.code for x in (a, b))))
    raise BuildError("a kernel can compare run-time strings for equality and put them in messages, and no more")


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
    text = Formatted(text.template, tuple(one_type(ctx, value) for value in text.values))
    parts = tuple(x for value in text.values for x in ((value.code,) if isinstance(value, Text) else value.parts))
    if len(parts) > MAX_MESSAGE_VALUES:
        raise BuildError(f"a message can hold at most {MAX_MESSAGE_VALUES} run-time values")
    return ir.Message(text.template, tuple("str" if isinstance(x, Text) else str(x.type) for x in text.values), parts)
