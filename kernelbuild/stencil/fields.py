"""Fields, and accesses to them relative to the current cell."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import sympy
from numpy.typing import DTypeLike

from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest

Layout = Literal["c", "f", "soa"]
_LAYOUTS = ("c", "f", "soa")
MOST_AXES = 3


def checked_dtype(value: Any, what: str, kinds: str = "biufc") -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise BuildError(f"{what} is {value!r}, which is not a dtype", help='write "float32", for one') from None
    if dtype.kind not in kinds or dtype.char in "gG" or not dtype.isnative:
        raise BuildError(f"{what} cannot be {dtype}")
    return dtype


def checked_name(name: Any, what: str) -> str:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise BuildError(f"{what} must be a Python identifier, and {name!r} is not")
    return name


@dataclass(frozen=True)
class Field:
    """An array with `dimensions` spatial axes, followed by index axes of fixed extents.

    `u[1, 0]` is the neighbour along the first axis, and `f[1, 0](3)` is component 3 of it. `u.center` has no offset,
    and `f(3)` is short for `f.center(3)`. The `layout` is the order in memory: `c`; `f`, for Fortran's; or `soa`, with
    a C-ordered block for each component.
    """

    name: str
    dimensions: int
    index_shape: tuple[int, ...] = ()
    _: KW_ONLY
    dtype: DTypeLike | None = None
    layout: Layout = "c"

    def __post_init__(self) -> None:
        checked_name(self.name, "a field's name")
        shape = (self.index_shape,) if isinstance(self.index_shape, int) else tuple(self.index_shape)
        if type(self.dimensions) is not int or not 1 <= self.dimensions <= MOST_AXES:
            raise BuildError(f"the field {self.name} must have from 1 to {MOST_AXES} spatial axes")
        if not all(type(extent) is int and extent > 0 for extent in shape):
            raise BuildError(f"the index shape of the field {self.name} must be positive whole numbers")
        if self.layout not in _LAYOUTS:
            raise BuildError(f"unknown layout {self.layout!r}", help=suggest(str(self.layout), _LAYOUTS))
        object.__setattr__(self, "index_shape", shape)
        if self.dtype is not None:
            object.__setattr__(self, "dtype", checked_dtype(self.dtype, f"the dtype of the field {self.name}"))

    def __getitem__(self, offsets: Any) -> Access:
        offsets = tuple(offsets) if isinstance(offsets, Sequence | np.ndarray) else (offsets,)
        if len(offsets) != self.dimensions:
            raise BuildError(f"the field {self.name} takes {self.dimensions} offsets, not {len(offsets)}")
        return Access(self, _integers(offsets, f"an offset of {self.name}"), ())

    def __call__(self, *index: Any) -> Access:
        return self.center(*index)

    @property
    def center(self) -> Access:
        return self[(0,) * self.dimensions]

    @property
    def memory_order(self) -> tuple[int, ...]:
        """The axes, from the one with the greatest stride to the least."""
        axes = tuple(range(self.dimensions + len(self.index_shape)))
        return {"c": axes, "f": axes[::-1], "soa": axes[self.dimensions :] + axes[: self.dimensions]}[self.layout]

    def zeros(self, shape: Sequence[int], dtype: DTypeLike = np.float64) -> np.ndarray[Any, Any]:
        """An array for the field, in its layout, of this spatial shape. `dtype` serves if the field has none."""
        if len(shape) != self.dimensions:
            raise ValueError(f"the field {self.name} has {self.dimensions} spatial axes")
        whole, order = (*shape, *self.index_shape), self.memory_order
        own = dtype if self.dtype is None else self.dtype
        return np.zeros([whole[axis] for axis in order], own).transpose(np.argsort(order))


def _integers(values: Sequence[Any], what: str) -> tuple[Any, ...]:
    try:
        found = tuple(sympy.sympify(value, strict=True) for value in values)
    except sympy.SympifyError:
        raise BuildError(f"{what} must be a whole number or an expression") from None
    if any(value.is_number and not value.is_Integer for value in found):
        raise BuildError(f"{what} must be a whole number")
    return found


class Access(sympy.Symbol):  # type: ignore[misc]
    """One element of a field. To SymPy it is a symbol."""

    field: Field
    offsets: tuple[Any, ...]
    index: tuple[Any, ...]

    def __new__(cls, field: Field, offsets: tuple[Any, ...], index: tuple[Any, ...]) -> Access:
        name = f"{field.name}[{', '.join(map(str, offsets))}]"
        if index:
            name += f"({', '.join(map(str, index))})"
        # SymPy's cache goes by name, and two fields may share one.
        access: Access = sympy.Symbol.__xnew__(cls, name)
        access.field, access.offsets, access.index = field, offsets, index
        return access

    def __getnewargs_ex__(self) -> Any:
        return (self.field, self.offsets, self.index), {}

    def _hashable_content(self) -> Any:
        return *super()._hashable_content(), repr(self.field), sympy.Tuple(*self.offsets, *self.index)

    def __call__(self, *index: Any) -> Access:
        shape, found = self.field.index_shape, _integers(index, f"an index of {self.field.name}")
        if self.index or len(found) != len(shape):
            raise BuildError(f"the field {self.field.name} takes {len(shape)} indices, all at once")
        if any(value.is_Integer and not 0 <= value < extent for value, extent in zip(found, shape, strict=True)):
            raise BuildError(f"the index {found} is outside the field {self.field.name}, whose index shape is {shape}")
        return Access(self.field, self.offsets, found)


class Lookup(sympy.Function):  # type: ignore[misc]
    """Its first argument picks one of the others."""

    @classmethod
    def eval(cls, index: Any, *values: Any) -> Any:
        if index.is_number and not (index.is_Integer and 0 <= index < len(values)):
            raise BuildError(f"a table of {len(values)} numbers has no item {index}")
        return values[index] if index.is_number else None

    def _eval_is_integer(self) -> bool:
        return all(value.is_Integer for value in self.args[1:])


def lookup(table: Sequence[Any], index: Any) -> Any:
    """The item of a table of numbers at an index that is known only at run time, such as a lattice direction."""
    values = [sympy.sympify(value, strict=True) for value in table]
    if not values or not all(value.is_number and value.is_real for value in values):
        raise BuildError("a table must hold real numbers")
    return Lookup(index, *values)
