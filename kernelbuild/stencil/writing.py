"""Writes a stencil as a plain Python function, which then goes the way of any other kernel."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sympy.logic.boolalg import Boolean

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import Names
from kernelbuild.stencil.assignments import Reduction, Step, accesses, reads, symbols_in
from kernelbuild.stencil.config import CreateKernelConfig, setting
from kernelbuild.stencil.expressions import Printer
from kernelbuild.stencil.fields import Access, Field, Lookup
from kernelbuild.stencil.kernel import Parameter
from kernelbuild.stencil.spaces import Space

_RESERVED = ("np", "math", "range", "len", "int", "float", "min", "max", "ValueError", "IndexError")
_STARTS = {"+": "0", "*": "1", "min": "math.inf", "max": "-math.inf"}
_UPDATES = {"+": "{} + {}", "*": "{} * {}", "min": "np.minimum({}, {})", "max": "np.maximum({}, {})"}
_GUARD = """
def {}(index):
    if index < 0:
        raise IndexError({!r})
    return index"""


class Writer:
    def __init__(self, steps: Sequence[Step], space: Space, config: CreateKernelConfig) -> None:
        self.steps, self.space, self.config = steps, space, config
        self.name, self.dtype = setting(config, "function_name"), setting(config, "default_dtype")
        found = [*(access.field for access in accesses(steps)), *filter(None, [space.cells])]
        self.fields = sorted(dict.fromkeys(found), key=lambda field: field.name)
        self.grids = [field for field in self.fields if field != space.cells]
        bounds = [end for part in space.slices for end in (part.start, part.stop) if hasattr(end, "free_symbols")]
        self.whole = {symbol for bound in bounds for symbol in symbols_in(bound)}
        for symbol in sorted(self.whole, key=str):
            if isinstance(symbol, Access) or any(step.lhs == symbol for step in steps):
                raise BuildError(f"`iteration_slice` uses {symbol}, which has a value only inside a cell")
        parts = [part for access in accesses(steps) for part in (*access.offsets, *access.index)]
        parts += [item.args[0] for step in steps for item in step.rhs.atoms(Lookup)]
        self.whole.update(symbol for part in parts for symbol in symbols_in(part))
        used = {*self.whole, *(symbol for step in steps for symbol in reads(step))} - {step.lhs for step in steps}
        self.scalars = sorted((symbol for symbol in used if not isinstance(symbol, Access)), key=str)
        given = [unicodedata.normalize("NFKC", item.name) for item in (*self.fields, *self.scalars)]
        for name in (name for name in given if given.count(name) > 1):
            raise BuildError(f"two different fields or symbols are called {name}")
        for name in set(_RESERVED) & {self.name, *(field.name for field in self.fields)}:
            raise BuildError(f"`{name}` cannot name a field or a kernel", help="choose another name")
        self.names = Names([*_RESERVED, self.name, *given])
        self.spelt: dict[Any, str] = {}
        for symbol, name in zip(self.scalars, given[len(self.fields) :], strict=True):
            usable = name.isidentifier() and name not in _RESERVED and not keyword.iskeyword(name)
            self.spelt[symbol] = name if usable else self.names.fresh(name)
        self.counters = [self.names.fresh(hint) for hint in "ijk"[: self.grids[0].dimensions]]
        self.entry = self.names.fresh("entry")
        self.tables: dict[str, str] = {}
        self.guards: dict[str, str] = {}
        self.exact = {symbol for symbol in self.scalars if symbol.is_integer or symbol in self.whole}
        self.print = Printer(self)

    def dtype_of(self, field: Field) -> np.dtype[Any]:
        default = setting(self.config, "index_dtype") if field == self.space.cells else self.dtype
        return np.dtype(default if field.dtype is None else field.dtype)

    def parameters(self) -> tuple[Parameter, ...]:
        def array(field: Field) -> types.ArrayType:
            axes = (types.Axis(),) * field.dimensions + tuple(map(types.Axis, field.index_shape))
            return types.ArrayType(self.dtype_of(field), axes)

        def scalar(symbol: Any) -> types.ArgumentType:
            return types.PythonScalar("int") if symbol in self.exact else types.NumpyScalar(self.dtype)

        self.arrays = [array(field) for field in self.fields]
        return (
            *(Parameter(field.name, str(kind), field) for field, kind in zip(self.fields, self.arrays, strict=True)),
            *(Parameter(self.spelt[symbol], str(scalar(symbol))) for symbol in self.scalars),
        )

    def signatures(self, unit_stride: bool) -> list[str]:
        """One that names the axis along which each field lies; and, unless that is promised, one for any strides."""
        loose = [parameter.type for parameter in self.parameters()]
        tight = list(loose)
        for at, (field, kind) in enumerate(zip(self.fields, self.arrays, strict=True)):
            inner = field.memory_order[-1]
            if inner < field.dimensions and (unit_stride or inner < len(kind.axes) - 1):
                axes = (*kind.axes[:inner], types.Axis(contiguous=True), *kind.axes[inner + 1 :])
                tight[at] = str(replace(kind, axes=axes))
        return list(dict.fromkeys(map(", ".join, [tight] if unit_stride else [tight, loose])))

    def text(self, vouched: bool) -> str:
        """With `vouched`, the author has said that cells are independent."""
        first, rank = self.grids[0].name, len(self.counters)
        extents = [f"{first}.shape[{axis}]" for axis in range(rank)]
        lines: list[str] = []
        for field in self.grids[1:]:
            differ = " or ".join(f"{field.name}.shape[{axis}] != {extent}" for axis, extent in enumerate(extents))
            lines += [f"if {differ}:", f"    raise ValueError({f'{first} and {field.name} differ in shape'!r})"]
        for extent, least in zip(extents, self.space.least, strict=False):
            if least > 0:
                lines.append(f"if {extent} < {least}: raise IndexError('`iteration_slice` is outside the fields')")
        totals = {step.lhs: step.operation for step in self.steps if isinstance(step, Reduction)}
        lines += [f"{self.symbol(total)} = np.{self.dtype}({_STARTS[how]})" for total, how in totals.items()]
        loops, cell = self.sparse() if self.space.cells else (self.dense(extents), [])
        cell += map(self.statement, self.steps)
        word = "  # kernelbuild: parallel, distinct" if vouched else ""
        lines += ["    " * depth + loop + word for depth, loop in enumerate(loops)]
        lines += ["    " * len(loops) + line for line in cell]
        if totals:
            lines.append(f"return {', '.join(map(self.symbol, totals))}")
        head = f"def {self.name}({', '.join(parameter.name for parameter in self.parameters())}):"
        constants = [f"{name} = {value}" for value, name in self.tables.items()]
        constants += (_GUARD.format(name, f"an access is outside {what}") for what, name in self.guards.items())
        return "\n".join(["import math", "import numpy as np", *constants, "", head, *(f"    {x}" for x in lines), ""])

    def statement(self, step: Step) -> str:
        value, target = self.print(step.rhs), self.symbol(step.lhs)
        if isinstance(step, Reduction):
            return f"{target} = {_UPDATES[step.operation].format(target, value)}"
        is_truth = isinstance(step.rhs, Boolean) and not step.rhs.is_Symbol
        if not isinstance(step.lhs, Access) and (is_truth or self.is_exact(step.rhs)):
            self.exact.add(step.lhs)
        # NumPy's truth values add up to True, not to 2.
        return f"{target} = int({value})" if is_truth else f"{target} = {value}"

    def sparse(self) -> tuple[list[str], list[str]]:
        assert self.space.cells
        name = self.space.cells.name
        coordinates = [f"{counter} = int({name}[{self.entry}, {axis}])" for axis, counter in enumerate(self.counters)]
        return [f"for {self.entry} in range(len({name})):"], coordinates

    def dense(self, extents: Sequence[str]) -> list[str]:
        loops = []
        for axis in (axis for axis in self.grids[0].memory_order if axis < len(extents)):
            part, extent = self.space.slices[axis], extents[axis]
            start, stop = self.bound(part.start or 0, extent), self.bound(part.stop, extent)
            step = f", {part.step}" if part.step > 1 else ""
            loops.append(f"for {self.counters[axis]} in range({start}, {stop}{step}):")
        return loops

    def bound(self, value: Any, extent: str) -> str:
        """What `slice.indices` gives."""
        if value is None:
            return extent
        if self.space.safe:
            return f"{extent} - {-value}" if value < 0 else str(value)
        text = str(value) if isinstance(value, int) else f"int({self.print(value)})"
        return f"(max({extent} + {text}, 0) if {text} < 0 else min({text}, {extent}))"

    def is_exact(self, node: Any) -> bool:
        return all(
            self.dtype_of(symbol.field).kind in "biu" if isinstance(symbol, Access) else symbol in self.exact
            for symbol in node.free_symbols
        )

    def read(self, symbol: Any) -> str:
        """Narrow integers are widened. NumPy's would wrap round, and have square roots of half precision."""
        is_narrow = isinstance(symbol, Access) and self.is_exact(symbol) and self.dtype_of(symbol.field).itemsize < 8
        return f"int({self.symbol(symbol)})" if is_narrow else self.symbol(symbol)

    def symbol(self, symbol: Any) -> str:
        if not isinstance(symbol, Access):
            if symbol not in self.spelt:
                self.spelt[symbol] = self.names.fresh(symbol.name)
            return self.spelt[symbol]
        field = symbol.field
        if len(symbol.index) != len(field.index_shape):
            raise BuildError(f"{symbol} needs an index", help=f"write {symbol}(0), for one")
        if field == self.space.cells:
            return f"{field.name}[{self.entry}, {self.position('', symbol.index[0], field, False)}]"
        pairs = zip(self.counters, symbol.offsets, strict=True)
        spatial = [self.position(counter, offset, field, self.space.safe) for counter, offset in pairs]
        return f"{field.name}[{', '.join([*spatial, *(self.position('', k, field, False) for k in symbol.index)])}]"

    def position(self, counter: str, offset: Any, field: Field, safe: bool) -> str:
        amount = str(abs(offset)) if offset.is_Integer else f"int({self.print(offset)})"
        text = (
            amount if not counter else f"{counter} {'-' if offset.is_negative and offset.is_Integer else '+'} {amount}"
        )
        text = text.removesuffix(" + 0")
        if offset.is_Integer and (safe or not counter or (offset >= 0 and not self.space.cells)):
            return text
        return self.guarded(text, f"the field {field.name}")

    def guarded(self, index: str, what: str) -> str:
        """An index that could be negative, which Python would count from the far end."""
        if what not in self.guards:
            self.guards[what] = self.names.fresh(f"in_{what.split()[-1]}")
        return f"{self.guards[what]}({index})"

    def item(self, values: str, whole: bool, index: str) -> str:
        array = f"np.array([{values}], np.{'int64' if whole else self.dtype})"
        if array not in self.tables:
            self.tables[array] = self.names.fresh("TABLE")
        return f"{self.tables[array]}[{self.guarded(index, 'a table')}]"
