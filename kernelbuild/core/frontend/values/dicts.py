"""Dicts whose keys are known at build time. Their contents are in the context's state, as pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import boundary, values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import control, variables
from kernelbuild.core.frontend.operations import iteration, operators
from kernelbuild.core.frontend.registry import primitive
from kernelbuild.core.frontend.values import DictKey, Misuse, StaticDict, Value, exceptions, lists, sequences
from kernelbuild.core.frontend.values.protocol import Indexed, Kind, Pusher
from kernelbuild.core.ir import Const


class Dicts(Kind[StaticDict], of=StaticDict):
    has_identity = True
    adopts = (dict,)

    def describe(self, value: StaticDict) -> str:
        return "a dict"

    def python_type(self, value: StaticDict) -> type:
        return dict

    def family(self, value: StaticDict) -> str:
        return "dict"

    def parts(self, ctx: Context, value: StaticDict) -> Iterable[Value]:
        return [item for _, item in pairs(ctx, value)] if value in ctx.state or value.frozen else ()

    def item(self, ctx: Context, value: StaticDict, key: Value) -> Value:
        return _lookup(ctx, value, key, lambda: exceptions.throw(ctx, exceptions.make(KeyError, [key], {})))

    def set_item(self, ctx: Context, value: StaticDict, key: Value, item: Value) -> None:
        lists.replace_contents(ctx, value, (dict(pairs(ctx, value)) | {key_of(key): item}).items())

    def length(self, ctx: Context, value: StaticDict) -> ir.Expr:
        return Const(len(ctx.contents(value)))

    def indexed(self, ctx: Context, value: StaticDict, by_bounds: bool) -> Indexed:
        return sequences.separate(ctx, _keys(ctx, value))

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        if not (isinstance(a, StaticDict) and isinstance(b, StaticDict)) or name not in ("eq", "ne", "or_"):
            return NotImplemented
        first, second = dict(pairs(ctx, a)), dict(pairs(ctx, b))
        if name == "or_":
            return new(ctx, (first | second).items())
        if first.keys() != second.keys():
            return name == "ne"
        return operators.binary(ctx, name, tuple(first.values()), tuple(second[key] for key in first))

    def in_place(self, ctx: Context, name: str, value: StaticDict, other: Value) -> Value:
        if name != "or_":
            return NotImplemented
        lists.replace_contents(ctx, value, (dict(pairs(ctx, value)) | dict(_given(ctx, other))).items())
        return value

    def identical(self, ctx: Context, a: StaticDict, b: StaticDict) -> Value:
        return NotImplemented if a.frozen is not None and b.frozen is not None else False

    def adopt(self, ctx: Context, constant: dict[Any, Any]) -> Value:
        return StaticDict(frozen=tuple((DictKey(key), variables.adopt(ctx, item)) for key, item in constant.items()))

    def push(self, ctx: Context, value: StaticDict, inner: Pusher) -> str:
        made = [(inner(key.value), inner(item)) for key, item in pairs(ctx, value)]
        ctx.emit(ir.Push("dict", "", (Const(len(made)),)))
        return f"dict[{boundary.either([key for key, _ in made])}, {boundary.either([item for _, item in made])}]"


def new(ctx: Context, given: Iterable[tuple[DictKey, Value]]) -> StaticDict:
    made = StaticDict()
    ctx.state[made] = tuple(dict(given).items())
    return made


def pairs(ctx: Context, table: StaticDict) -> Sequence[tuple[DictKey, Value]]:
    return cast("Sequence[tuple[DictKey, Value]]", ctx.contents(table))


def key_of(key: Value) -> DictKey:
    if not values.is_static(key):
        raise BuildError("the keys of a dict must be known at build time", help="use an array indexed by the key")
    return DictKey(key)


def _lookup(ctx: Context, table: StaticDict, key: Value, missing: Callable[[], Value]) -> Value:
    held = pairs(ctx, table)
    if isinstance(key, slice):
        raise Misuse("unhashable type: 'slice'")
    if values.is_static(key):
        found = dict(held)
        return found[DictKey(key)] if DictKey(key) in found else missing()
    position: ir.Expr = ir.Const(-1)
    for index, (known, _) in enumerate(held):
        position = ir.select(operators.truth(ctx, operators.binary(ctx, "eq", known.value, key)), index, position)
    return control.fork(
        ctx, position >= 0, lambda: sequences.pick(ctx, [value for _, value in held], position), missing
    )


def _given(ctx: Context, source: Value) -> Sequence[tuple[DictKey, Value]]:
    """The pairs of a dict, or of an iterable of pairs."""
    if isinstance(source, StaticDict):
        return pairs(ctx, source)
    each = [iteration.unpack(ctx, item, 2) for item in iteration.unpack(ctx, source)]
    return [(key_of(key), item) for key, item in each]


@primitive("builtins.dict", "dict.copy")
def _dict(ctx: Context, source: Value = (), /, **more: Value) -> Value:
    return new(ctx, [*_given(ctx, source), *((DictKey(key), item) for key, item in more.items())])


@primitive("dict.items")
def _items(ctx: Context, table: StaticDict) -> Value:
    return tuple((key.value, item) for key, item in pairs(ctx, table))


@primitive("dict.keys")
def _keys(ctx: Context, table: StaticDict) -> tuple[Value, ...]:
    return tuple(key.value for key, _ in pairs(ctx, table))


@primitive("dict.values")
def _values(ctx: Context, table: StaticDict) -> Value:
    return tuple(item for _, item in pairs(ctx, table))


@primitive("dict.get", mixed=True)
def _get(ctx: Context, table: StaticDict, key: Value, default: Value = None, /) -> Value:
    return control.split(ctx, lambda one: _lookup(ctx, table, one, lambda: default), key)
