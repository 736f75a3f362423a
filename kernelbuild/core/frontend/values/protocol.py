"""What a kind of value can do. The rest of the frontend asks through these methods, and knows no kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context, Live
from kernelbuild.core.frontend.values import Formatted, Misuse, Value, forms

V = TypeVar("V")
Inputs = list[ir.Var | ir.ArrayInput]
Keywords = Mapping[str, Value]
Pusher = Callable[[Value], str]
"""Makes the Python object for a value of any kind, as `Kind.push` does."""


@dataclass(frozen=True)
class Indexed:
    """An iterable, seen as a count and a function from an index to an item."""

    count: ir.Expr
    get: Callable[[ir.Expr], Value]
    unroll: bool = False
    """Whether the items are separate values, so that a loop over them is best unrolled."""
    recount: Callable[[ir.Expr], ir.Expr] | None = None
    """The count as it is when the item at an index is due, if it can change while a loop runs."""
    bounds: tuple[ir.Expr, ir.Expr] | None = None
    """The range that a loop's variable should run over, if not from 0."""


class Kind(ABC, Generic[V]):
    """The behaviour of the values of some classes: `class Ranges(Kind[Range], of=Range)`.

    It stands apart from the values because many are Python's own objects, such as tuples. A method gets no union unless
    it says so. Each default does what Python does for an object that lacks the operation, or refuses it.
    """

    is_sequence: ClassVar[bool] = False
    """Whether NumPy would take its items for the rows of an array."""
    counts: ClassVar[bool] = False
    """Whether its subscripts are positions, so that integers of all types are alike there."""
    has_identity: ClassVar[bool] = False
    """Whether a result that holds it twice must hold one object."""
    priority: ClassVar[int] = 0
    """Of two operands, the one whose kind has the higher priority is asked first."""
    adopts: ClassVar[tuple[type, ...]] = ()
    """The classes of the real objects that `adopt` takes."""
    receives: ClassVar[tuple[type, ...]] = ()
    """The classes of the types in a signature that `receive` takes."""

    def __init_subclass__(cls, of: type | tuple[type, ...]) -> None:
        values.KINDS.update(dict.fromkeys(of if isinstance(of, tuple) else (of,), cls()))

    # What it is.

    @abstractmethod
    def describe(self, value: V) -> str:
        """Its type for an error message, such as "a list"."""

    def python_type(self, value: V) -> type | None:
        """The class of the object that it stands for, if that is known."""
        return None

    def family(self, value: V) -> str | None:
        """The prefix under which its methods are registered, as `list` is in `list.append`."""
        return None

    def parts(self, ctx: Context, value: V) -> Iterable[Value]:
        """The values that it holds apart, and gives back when asked."""
        return ()

    def reads_variables(self, value: V) -> bool:
        """Whether it may yet read the variables of the function that made it."""
        return False

    # Attributes, items and calls.

    def attribute(self, ctx: Context, value: V, name: str) -> Value:
        """An attribute that is not a registered method, or `NotImplemented`."""
        return NotImplemented

    def set_attribute(self, ctx: Context, value: V, name: str, item: Value) -> None:
        raise BuildError(f"a kernel cannot assign .{name} of {self.describe(value)}")

    def item(self, ctx: Context, value: V, key: Value) -> Value:
        raise BuildError(f"a kernel cannot subscript {self.describe(value)}")

    def set_item(self, ctx: Context, value: V, key: Value, item: Value) -> None:
        """The item may be a union."""
        raise Misuse(f"{self.describe(value)} does not support item assignment")

    def call(self, ctx: Context, value: V, args: Sequence[Value], keywords: Keywords) -> Value:
        """The arguments may be unions."""
        raise Misuse(f"{self.describe(value)} is not callable")

    def is_callable(self, value: V) -> bool:
        return type(self).call is not Kind.call

    # Iteration.

    def length(self, ctx: Context, value: V) -> ir.Expr:
        raise Misuse(f"{self.describe(value)} has no len()")

    def is_indexable(self, value: V) -> bool:
        """Whether loops over it use `indexed`. The others use `for_each`."""
        return True

    def indexed(self, ctx: Context, value: V, by_bounds: bool) -> Indexed:
        """With `by_bounds`, the caller reads the count only if there are no bounds."""
        raise Misuse(f"{self.describe(value)} is not iterable")

    def for_each(self, ctx: Context, value: V, body: Callable[[Value], None], live: Live, unroll: bool) -> None:
        raise Misuse(f"{self.describe(value)} is not iterable")

    # Operators, by their names in the `operator` module. Those of constants are worked out without asking.

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        """`a op b`, where either is of this kind; or `NotImplemented`, to leave it to the other."""
        return NotImplemented

    def in_place(self, ctx: Context, name: str, value: V, other: Value) -> Value:
        """`value op= other`, or `NotImplemented` if that makes a new value."""
        return NotImplemented

    def unary(self, ctx: Context, name: str, value: V) -> Value:
        raise Misuse(f"bad operand type for {name}: {self.describe(value)}")

    def truth(self, ctx: Context, value: V) -> ir.Expr:
        return ir.TRUE if type(self).length is Kind.length else self.length(ctx, value) > 0

    def contains(self, ctx: Context, value: V, item: Value) -> Value:
        """`item in value`, or `NotImplemented` to have its items searched."""
        return NotImplemented

    def identical(self, ctx: Context, a: V, b: V) -> Value:
        """`a is b` for two values that are not one, or `NotImplemented` if it cannot be told."""
        return NotImplemented

    def format(self, ctx: Context, value: V, spec: str, conversion: str) -> str | Formatted:
        """`f"{value!conversion:spec}"`."""
        raise BuildError(f"a kernel cannot format {self.describe(value)}", help="format its shape, or single elements")

    # Where paths meet.

    def same(self, a: V, b: V) -> bool:
        """Whether two values of one class, which are not one value, are known to be interchangeable."""
        return False

    def form(self, ctx: Context, value: V, birth: int) -> forms.Form:
        """How it crosses a join at which only symbols older than `birth` are in scope. By default it stays itself."""
        return forms.confined(ctx, value, birth, value)

    def summary(self, value: V) -> Hashable:
        """All about it that decides which types a loop that reads it gives to its variables."""
        return repr(value) if values.is_static(value) else type(value).__name__

    # The boundary with Python.

    def adopt(self, ctx: Context, constant: Any) -> Value:
        """The value for a real object that a kernel reads, such as a global."""
        raise NotImplementedError

    def receive(self, ctx: Context, name: str, declared: Any, inputs: Inputs) -> Value:
        """The value of an argument. Its inputs are added to the list."""
        raise NotImplementedError

    def push(self, ctx: Context, value: V, inner: Pusher) -> str:
        """Put its Python object on the stack of results, and tell its type as a stub spells it."""
        advice = "return numbers, arrays, strings or None, or tuples, lists or dicts of those"
        raise BuildError(f"a kernel cannot return {self.describe(value)}", help=advice)
