"""What the abstract interpreter computes with.

A value that is known at build time is the Python object itself: a number, a string, None, a dtype, a NumPy function.
Tuples and slices are Python's own too, and may hold any values. A `RunTime` stands for any other object; those that
many parts of the frontend make are defined here. What a value can do is up to its kind, which has a file in this
folder and implements `protocol.Kind`.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.rewrite import simplify

if TYPE_CHECKING:
    from kernelbuild.core.frontend.values.protocol import Kind

Value = object
"""What may be done with one is asked of its kind, or follows from a test of its class."""
T = TypeVar("T")
DType = np.dtype[Any]
Parts = tuple[ir.Expr, ...]
"""A number in the IR: one expression, or the real and the imaginary part."""
Shape = tuple[ir.Expr, ...]


class Misuse(BuildError):
    """Code that Python itself would reject with `exception`, given these types.

    Where the types are only one of several possibilities, it becomes that exception at run time.
    """

    def __init__(self, message: str, exception: str = "TypeError", *, help: str | None = None) -> None:
        super().__init__(message, help=help)
        self.exception = exception


class NoNumber(Misuse):
    """Python may reject this too, or NumPy may make a NaN or an array of objects of it. So no handler catches it."""


class RunTime:
    """A value that is not the Python object itself, so that nothing may be worked out from it at build time."""


@dataclass(frozen=True)
class ScalarType:
    """A NumPy scalar type or, if it is `weak`, the Python number type that has the same values."""

    dtype: DType
    weak: bool = False

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def ir(self) -> ir.DType:
        return ir.INT if self.weak and self.kind == "i" else ir.from_numpy(self.dtype)

    @property
    def python(self) -> Any:
        return {"b": bool, "i": int, "f": float, "c": complex}[self.kind] if self.weak else self.dtype.type

    @property
    def width(self) -> int:
        return 2 if self.kind == "c" else 1

    def __str__(self) -> str:
        return self.python.__name__ if self.weak else f"numpy.{self.dtype.name}"


BOOL, INT, FLOAT, COMPLEX = (ScalarType(np.dtype(name), True) for name in ("?", "i8", "f8", "c16"))
_WEAK = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


@dataclass(frozen=True)
class Scalar(RunTime):
    """A number that is known only at run time."""

    type: ScalarType
    parts: Parts
    overflows: tuple[ir.Expr, ...] = ()
    """For a Python int, conditions under which it has left 64 bits. They are checked when it is used."""
    wrapped: ir.Expr | None = None
    """Its low 64 bits, which are right even then."""

    @property
    def expr(self) -> ir.Expr:
        return self.parts[0]


NOT_AN_ARGUMENT = ir.Const(-1)


@dataclass(frozen=True, eq=False)
class Array(RunTime):
    """A view: element `i` is `buffer[origin + i[0] * steps[0] + i[1] * steps[1] + ...]`.

    The buffer of a complex array has one more axis, for the two parts, which `origin` and `steps` leave out.
    """

    buffer: ir.Buffer
    dtype: DType
    shape: Shape
    origin: Shape
    steps: tuple[Shape, ...]
    writable: ir.Expr = ir.TRUE
    argument: ir.Expr = NOT_AN_ARGUMENT
    """Which array argument this very object is."""
    numpy_strides: Shape | None = None
    """The strides that NumPy would have given the buffer's axes, if they may not be its own. See `orders.py`."""

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, eq=False)
class Union(RunTime):
    """One of several values that no one type holds. An operation on it branches on `tag`, the index of the one."""

    tag: ir.Expr
    alternatives: tuple[Value, ...]

    def holds(self, index: int) -> ir.Expr:
        return ir.op("eq", self.tag, index)


@dataclass(frozen=True, eq=False)
class Mixed(Union):
    """A union of numbers, one of each type. `mixing.py` makes them."""

    flags: tuple[ir.Expr, ...]
    """For each alternative, whether it is the one."""
    main: int
    """The alternative that has the value whichever flag holds, cast to its own type."""

    def holds(self, index: int) -> ir.Expr:
        return self.flags[index]

    @property
    def types(self) -> tuple[ScalarType, ...]:
        return tuple(map(type_of, self.alternatives))


@dataclass(frozen=True)
class Text(RunTime):
    """A run-time string: see `ir.Function.strings`."""

    code: ir.Expr


@dataclass(frozen=True, eq=False)
class Formatted(RunTime):
    """Text for a message: a `str.format` template and the scalars and run-time strings that fill it."""

    template: str
    values: tuple[Value, ...] = ()


@dataclass(eq=False)
class Mutable(RunTime):
    """A list or dict whose length is known at build time. Its contents are in the context's state, under itself."""

    site: object = None
    """Where it was made."""
    frozen: tuple[Value, ...] | None = None
    """The contents of a module-level constant."""


class StaticList(Mutable):
    pass


class StaticDict(Mutable):
    """Its contents are pairs of a `DictKey` and a value."""


@dataclass(frozen=True)
class DictKey:
    """A constant, kept from being merged with others where paths meet."""

    value: Value


@dataclass(eq=False)
class ListType:
    """What the run-time lists made at some sites hold. Translation starts again whenever this grows."""

    element: Any = None
    """A `forms.Form`, or None while nothing has been stored."""
    growable: bool = False
    sites: list[object] = field(default_factory=list)
    is_deque: bool = False


@dataclass(frozen=True, eq=False)
class DynamicList(RunTime):
    """A list in memory. `store` holds its rows or, if it can grow, a header with its length and a handle on them."""

    type: ListType
    store: Array


@dataclass(eq=False, kw_only=True)
class Lazy(RunTime):
    """An iterator. A kernel runs through it once, as the loop that it stands for."""

    loops: int
    """How many run-time loops it was made in."""
    used: bool = False

    def consume(self, loops: int) -> None:
        if self.used or self.loops != loops:
            advice = "make a list of it"
            raise BuildError("a kernel can run through an iterator only once, where it is made", help=advice)
        self.used = True


@dataclass(frozen=True)
class Foreign(RunTime):
    """A name from a package that the build does not read."""

    name: str


@dataclass(frozen=True)
class ExceptionClass:
    """One of the project's own exception classes, as `module:name`; with `|base` if its module needs a compiler."""

    spelling: str
    lineage: tuple[str, ...]
    """The names that catch it: its own, and then those of all that it derives from."""


@dataclass(frozen=True)
class Marker(RunTime):
    name: str


UNBOUND = Marker("an unbound name")
POISON = Marker("the result of a statement that was refused")
OMITTED = Marker("an omitted argument")

KINDS: dict[type, Kind[Any]] = {}
"""By the class of their values. A kind enters itself when its module is imported."""


@cache
def kinds() -> Mapping[type, Kind[Any]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return KINDS


def kind_of(value: Value) -> Kind[Any]:
    known = kinds()
    return known.get(type(value)) or next(known[base] for base in type(value).__mro__ if base in known)


def expect(value: Value, kind: type[T]) -> T:
    """A value that can be of this class alone."""
    if not isinstance(value, kind):
        raise BuildError(f"a kernel cannot use {describe(value)} here")
    return value


def is_number(value: Value) -> bool:
    return isinstance(value, Scalar | int | float | complex | np.number | np.bool_)


def is_python_number(value: Value) -> bool:
    return is_number(value) and type_of(value).weak


def is_deque(value: Value) -> bool:
    return isinstance(value, DynamicList) and value.type.is_deque


def is_static(value: Value) -> bool:
    """Whether it is a real Python object through and through."""
    return not any(isinstance(leaf, RunTime) for leaf in leaves(value))


def has_kinds_of_array(value: Value) -> bool:
    return isinstance(value, Union) and all(isinstance(item, Array) for item in value.alternatives)


def leaves(value: Value) -> Iterator[Value]:
    """The value itself, or all that its tuples and slices hold."""
    if isinstance(value, tuple | slice):
        for item in value if isinstance(value, tuple) else (value.start, value.stop, value.step):
            yield from leaves(item)
    else:
        yield value


def retuple(like: tuple[Value, ...] | type, items: Any) -> tuple[Value, ...]:
    """A tuple or namedtuple of the same class."""
    made: tuple[Value, ...] = tuple.__new__(like if isinstance(like, type) else type(like), items)
    return made


def native(dtype: DType) -> DType:
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8) or not dtype.isnative:
        raise BuildError(f"a kernel cannot use values of dtype {dtype}", help="use bool, integers, floats or complex")
    found: DType = np.dtype(dtype.name)
    return found


def type_of(value: Value) -> ScalarType:
    """The type of a number, or of an array's elements."""
    if isinstance(value, Scalar):
        return value.type
    if isinstance(value, Array | np.generic):
        return ScalarType(native(value.dtype))
    for python, found in _WEAK.items():
        if isinstance(value, python):
            return found
    raise NoNumber(f"expected a number or an array, not {describe(value)}")


def parts_of(value: Value) -> Parts:
    """The expressions of a number, in its own type."""
    if isinstance(value, Scalar):
        return value.parts
    kind = type_of(value)
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise BuildError(f"{value} does not fit in a Python int, which has 64 bits in a kernel", help="use np.uint64")
    return constant_parts(value, kind.ir, kind.width)


def constant_parts(value: Any, dtype: ir.DType, width: int) -> Parts:
    return (ir.Const(value.real, dtype), ir.Const(value.imag, dtype)) if width == 2 else (ir.Const(value, dtype),)


def scalar(kind: ScalarType, *parts: ir.Expr) -> Value:
    """The number with these parts: a real Python object, if they are constants."""
    if kind.ir in (ir.INT, ir.BOOL):
        parts = (simplify(parts[0]),)
    known = [part.value for part in parts if isinstance(part, ir.Const)]
    if len(known) == len(parts):
        return kind.python(complex(*known) if kind.kind == "c" else known[0])
    return Scalar(kind, parts)


def integer(expr: ir.Expr) -> Value:
    return scalar(INT, expr)


def boolean(expr: ir.Expr) -> Value:
    return scalar(BOOL, expr)


def same(a: Value, b: Value) -> bool:
    """Whether two values are known to be interchangeable."""
    return a is b or (type(a) is type(b) and kind_of(a).same(a, b))


def describe(value: Value) -> str:
    """A value's type, for an error message."""
    return kind_of(value).describe(value)
