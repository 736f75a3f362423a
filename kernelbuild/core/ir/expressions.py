"""Expressions: typed, immutable and interned, so equal expressions are the same object.

An expression is evaluated when its statement runs. One that reads neither memory nor a cell is *stable*: it has the
same value wherever its variables are in scope.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, Self
from zlib import crc32

import numpy as np

from kernelbuild.core.ir.dtypes import BOOL, F64, INT, SCALARS, DType
from kernelbuild.core.ir.interning import INTERNED
from kernelbuild.core.ir.ops import OPS

Number = bool | int | float
Role = Literal["value", "size", "cell", "type"]
Order = Literal["sequential", "any", "accurate"]

MAX_SIZE = 1 << 56
"""No extent is greater. The binding and the allocator see to that."""

MAX_BOUND = 16 * MAX_SIZE
"""Room for a sum of some extents, and yet so far from the limits of an int that multiples of them may be added."""

_NOTHING: frozenset[Symbol] = frozenset()
_MANY_SYMBOLS = 64
"""A node with more takes much memory, and is seldom built again."""


def _absent() -> None:
    """What a dead entry of the table gives, for one that it lacks."""


@lru_cache(maxsize=4096)
def _checksum(label: str, dtype: DType) -> int:
    return crc32(f"{label} {dtype}".encode())


class Expr:
    """The base of all expressions. Operators build nodes as written; `==` is identity."""

    __slots__ = ("__weakref__", "args", "dtype", "free", "height", "key", "loads", "memo", "stable")

    args: tuple[Expr, ...]
    dtype: DType
    free: frozenset[Symbol]
    """The variables and buffers that it mentions and does not bind."""
    height: int
    loads: bool
    stable: bool
    key: int
    """A structural hash that is the same in every process, for putting expressions in a reproducible order."""
    memo: dict[str, Any]
    """Where context-free analyses keep their results."""

    @classmethod
    def _new(cls, dtype: DType, args: tuple[Expr, ...], label: str) -> Self:
        """A node with the summaries of its operands, which is not in the table yet."""
        node = object.__new__(cls)
        free, height, loads, stable, keys = _NOTHING, 0, False, True, [_checksum(label, dtype)]
        for arg in args:
            if not arg.free <= free:
                free = arg.free if free <= arg.free else free | arg.free
            if arg.height >= height:
                height = arg.height + 1
            loads |= arg.loads
            stable &= arg.stable
            keys.append(arg.key)
        node.dtype, node.args, node.memo, node.key = dtype, args, {}, hash(tuple(keys))
        node.free, node.height, node.loads, node.stable = free, height, loads, stable
        return node

    def with_args(self, args: Sequence[Expr]) -> Expr:
        return self

    def __repr__(self) -> str:
        from kernelbuild.core.ir.printer import format_expression

        return format_expression(self)

    def __bool__(self) -> bool:
        raise TypeError("an IR expression has no truth value at build time")

    def __add__(self, other: Expr | Number) -> Expr:
        return op("add", self, other)

    def __radd__(self, other: Number) -> Expr:
        return op("add", other, self)

    def __sub__(self, other: Expr | Number) -> Expr:
        return op("sub", self, other)

    def __rsub__(self, other: Number) -> Expr:
        return op("sub", other, self)

    def __mul__(self, other: Expr | Number) -> Expr:
        return op("mul", self, other)

    def __rmul__(self, other: Number) -> Expr:
        return op("mul", other, self)

    def __truediv__(self, other: Expr | Number) -> Expr:
        return op("div", self, other)

    def __floordiv__(self, other: Expr | Number) -> Expr:
        return op("floordiv", self, other)

    def __mod__(self, other: Expr | Number) -> Expr:
        return op("mod", self, other)

    def __and__(self, other: Expr | Number) -> Expr:
        return op("and", self, other)

    def __or__(self, other: Expr | Number) -> Expr:
        return op("or", self, other)

    def __xor__(self, other: Expr | Number) -> Expr:
        return op("xor", self, other)

    def __neg__(self) -> Expr:
        return op("neg", self)

    def __invert__(self) -> Expr:
        return op("not", self)

    def __lt__(self, other: Expr | Number) -> Expr:
        return op("lt", self, other)

    def __le__(self, other: Expr | Number) -> Expr:
        return op("le", self, other)

    def __gt__(self, other: Expr | Number) -> Expr:
        return op("lt", other, self)

    def __ge__(self, other: Expr | Number) -> Expr:
        return op("le", other, self)


class Const(Expr):
    """A scalar constant, wrapped or rounded to its type."""

    __slots__ = ("value",)
    __match_args__ = ("value",)
    value: Any

    def __new__(cls, value: Number, dtype: DType = INT) -> Const:
        if dtype.kind == "b":
            value = bool(value)
        elif dtype.is_integer:
            low, high = dtype.limits
            value = int(value)
            if not low <= value <= high:
                value = (value - low) % (high - low + 1) + low
        elif dtype is F64:
            value = float(value)
        else:
            with np.errstate(all="ignore"):
                value = float(dtype.numpy.type(value))
        label = repr(value)
        key = label, dtype
        node: Const | None = INTERNED.entries.get(key, _absent)()
        if node is None:
            node = cls._new(dtype, (), label)
            node.value = value
            return INTERNED.add(key, node)
        return node


class Symbol(Expr):
    """A name that one statement defines, for the rest of its block. No two definitions in a function share a name."""

    __slots__ = ("name", "role")
    name: str
    role: Role
    """A `size` is an int from 0 to MAX_SIZE. A `cell` can be assigned again; nothing else can.

    A `type` is an input that follows a Python number's, and tells which of `TYPE_CODES` the argument has.
    """

    def __new__(cls, name: str, dtype: DType = INT, role: Role = "value") -> Self:
        key = cls, name, role, dtype
        node: Self | None = INTERNED.entries.get(key, _absent)()
        if node is None:
            node = cls._new(dtype, (), f"{name} {role}")
            node.name, node.role, node.free, node.stable = name, role, frozenset({node}), role != "cell"
            return INTERNED.add(key, node)
        return node


class Var(Symbol):
    __slots__ = ()


class Buffer(Symbol):
    """Memory whose elements have type `dtype`. Its definition gives its shape and strides.

    As a cell it is a bare pointer that branches and loops carry: it is only ever the source of a `View`.
    """

    __slots__ = ()


class Op(Expr):
    """An operation of `ops.OPS`. Build one with `op`, which works out the type."""

    __slots__ = ("name",)
    __match_args__ = ("name", "args")
    name: str

    def __new__(cls, name: str, args: Sequence[Expr], dtype: DType) -> Op:
        key = (name, dtype, id(args[0]), id(args[1])) if len(args) == 2 else (name, dtype, *map(id, args))
        node: Op | None = INTERNED.entries.get(key, _absent)()
        if node is None:
            node = cls._new(dtype, tuple(args), name)
            node.name = name
            return INTERNED.add(key, node, worth_holding=len(node.free) < _MANY_SYMBOLS)
        return node

    def with_args(self, args: Sequence[Expr]) -> Expr:
        return Op(self.name, args, self.dtype)


class Load(Expr):
    """An element of a buffer, at `int` indices that are in range. Vector indices load a vector.

    Lanes whose `mask` is false are not read, and their values are unspecified.
    """

    __slots__ = ("buffer", "indices", "mask")
    __match_args__ = ("buffer", "indices")
    buffer: Buffer
    indices: tuple[Expr, ...]
    mask: Expr | None

    def __new__(cls, buffer: Buffer, indices: Sequence[Expr], mask: Expr | None = None) -> Load:
        indices = tuple(indices)
        args = (buffer, *indices) if mask is None else (buffer, *indices, mask)
        key = (cls, mask is None, *map(id, args))
        node: Load | None = INTERNED.entries.get(key, _absent)()
        if node is None:
            node = cls._new(buffer.dtype.vector(max(arg.dtype.lanes for arg in args)), args, "load")
            node.buffer, node.indices, node.mask, node.loads, node.stable = buffer, indices, mask, True, False
            return INTERNED.add(key, node)
        return node

    def with_args(self, args: Sequence[Expr]) -> Expr:
        assert isinstance(args[0], Buffer)
        return Load(args[0], args[1:]) if self.mask is None else Load(args[0], args[1:-1], args[-1])


class Reduce(Expr):
    """`body` combined by one of `ops.REDUCTIONS` over all `0 <= axis < extent`; the identity if there are none.

    `order` changes the values of floats alone. A `sequential` reduction runs in index order. `any` order is allowed for
    a plain sum or dot product. An `accurate` sum may take any order that errs no more than pairwise summation does.
    A `sequential` minimum of the positions that pass a test is best found by a search, which stops at the first.
    """

    __slots__ = ("axes", "body", "extents", "name", "order")
    name: str
    axes: tuple[Var, ...]
    extents: tuple[Expr, ...]
    body: Expr
    order: Order

    def __new__(
        cls, name: str, axes: Sequence[Var], extents: Sequence[Expr], body: Expr, order: Order = "any"
    ) -> Reduce:
        label = " ".join([name, order, *(f"{axis.name}:{axis.role}" for axis in axes)])
        key = (cls, label, id(body), *map(id, extents))
        node: Reduce | None = INTERNED.entries.get(key, _absent)()
        if node is None:
            node = cls._new(body.dtype, (body, *extents), label)
            node.name, node.axes, node.extents, node.body, node.order = name, tuple(axes), tuple(extents), body, order
            # It stands for a loop, which must stay where it was written.
            node.free, node.stable = node.free.difference(axes), False
            return INTERNED.add(key, node)
        return node

    def with_args(self, args: Sequence[Expr]) -> Expr:
        return Reduce(self.name, self.axes, args[1:], args[0], self.order)


TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)
ZERO, ONE = Const(0), Const(1)


def forget_analyses() -> None:
    """Drop what analyses have kept on expressions."""
    for node in INTERNED.nodes():
        node.memo.clear()


def op(name: str, *operands: Expr | Number) -> Expr:
    """An operation whose type follows from its operands. Plain numbers take the type of the others."""
    signature = OPS[name]
    if signature.result == "D" and isinstance(first := operands[0], Expr) and isinstance(second := operands[1], Expr):
        return Op(name, (first, second), first.dtype.vector(2 * first.dtype.lanes))
    if signature.operands == "TT" and len(operands) == 2 and isinstance(first := operands[0], Expr):
        second = operands[1] if isinstance(operands[1], Expr) else constant(operands[1], first.dtype)
        return Op(name, (first, second), first.dtype if signature.result == "T" else BOOL.vector(first.dtype.lanes))
    if signature.operands == signature.result == "T" and isinstance(first := operands[0], Expr):
        return Op(name, (first,), first.dtype)
    letters = signature.operands.ljust(len(operands), "I")
    typed = [x for x, letter in zip(operands, letters, strict=True) if letter == "T" and isinstance(x, Expr)]
    lanes = max((x.dtype.lanes for x in operands if isinstance(x, Expr)), default=1)
    shared = typed[0].dtype if typed else INT
    types = {
        "T": shared,
        "t": shared.scalar,
        "B": BOOL.vector(lanes),
        "I": INT if name in _PICKS else INT.vector(lanes),
    }
    args = [
        x if isinstance(x, Expr) else constant(x, types[letter]) for x, letter in zip(operands, letters, strict=True)
    ]
    return Op(name, args, types[signature.result])


_PICKS = ("lane", "shuffle")


def constant(value: Number, dtype: DType) -> Expr:
    """A constant of a scalar or a vector type."""
    return splat(Const(value, dtype.scalar), dtype.lanes)


def splat(value: Expr, lanes: int) -> Expr:
    return value if value.dtype.lanes == lanes else Op("splat", (value,), value.dtype.vector(lanes))


def ramp(base: Expr, step: Expr, lanes: int) -> Expr:
    return Op("ramp", (base, step), base.dtype.vector(lanes))


def cast(value: Expr, dtype: DType) -> Expr:
    dtype = dtype.vector(value.dtype.lanes)
    return value if value.dtype is dtype else Op("cast", (value,), dtype)


def bitcast(value: Expr, dtype: DType) -> Expr:
    dtype = dtype.vector(value.dtype.lanes)
    return value if value.dtype is dtype else Op("bitcast", (value,), dtype)


def differs(a: Expr, b: Expr) -> Expr:
    """Whether two scalars have different bits, which tells 0.0 from -0.0 and takes a NaN to be itself."""
    bits = SCALARS[f"u{a.dtype.bits}"] if a.dtype.is_float else a.dtype
    return op("ne", bitcast(a, bits), bitcast(b, bits))


def select(condition: Expr, then: Expr | Number, otherwise: Expr | Number) -> Expr:
    return op("select", condition, then, otherwise)


def fold(name: str, operands: Iterable[Expr], empty: Expr) -> Expr:
    """The operands joined from left to right by one operation, or `empty` if there are none."""
    result: Expr | None = None
    for operand in operands:
        result = operand if result is None else op(name, result, operand)
    return empty if result is None else result


def identity(name: str, dtype: DType) -> Expr:
    """The value of a reduction over nothing."""
    if name in ("fmin", "fmax"):
        return constant(float("nan"), dtype)
    if name in ("min", "max"):
        low, high = (-float("inf"), float("inf")) if dtype.is_float else dtype.limits
        return constant(high if name == "min" else low, dtype)
    return constant({"mul": 1, "and": -1}.get(name, 0), dtype)
