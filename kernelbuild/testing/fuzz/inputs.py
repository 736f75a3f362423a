"""Random arguments for a kernel. They are made by running source text, so a report shows exactly what was passed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from random import Random
from typing import Any

import numpy as np
import numpy.random  # Loaded once here, and not in each child process.

from kernelbuild.testing.fuzz.kernels import WEAK, Kernel, Parameter, kind_of

_SMALL = (2, 3, 4, 5, 7, 8, 9)
_ODD = (15, 16, 17, 31, 33, 37, 64, 67, 131, 259)
_LARGE = (70, 129, 301, 1031, 70_001, 300_007)
_SPELT_OUT = 24
"""The most elements that are written as a literal."""

_LAYOUTS = {
    "fortran": "np.asfortranarray({})",
    "strided": "np.repeat({}, 2, axis=-1)[..., ::2]",
    "reversed": "np.flip(np.flip({}).copy())",
    "padded": "np.repeat({}, 2, axis=0)[1::2]",
    "permuted": "np.moveaxis(np.moveaxis({}, 0, -1).copy(), -1, 0)",
    "swapped": "(lambda a: a.swapaxes(0, a.ndim // 2).copy().swapaxes(0, a.ndim // 2))({})",
}
_STRIDED = "(lambda a: np.lib.stride_tricks.as_strided(a, strides={}, writeable={}))({{}})"
_OVERLAPS = {
    "broadcast": _STRIDED.format("(0, *a.strides[1:])", False),
    "repeated": _STRIDED.format("(*a.strides[:-1], 0)", True),
    # Which of two stores to one element of a window lasts would be up to NumPy's iterator.
    "windows": _STRIDED.format("(a.itemsize,) * a.ndim", False),
}
"""Layouts in which several indices name one element."""
_SCALARS = {"int": ("int64", "int32", "uint8"), "float": ("float64", "float32"), "complex": ("complex128", "complex64")}
_ALIASES = ("same", "flipped", "ahead", "behind")


@dataclass(frozen=True)
class Budget:
    statements: int
    """How many Python may run in one call."""
    elements: int
    """How many one statement may compute in one call."""


@dataclass(frozen=True)
class Input:
    seed: int
    extents: Mapping[str, int]
    values: str
    """`exact` ones add and multiply without rounding, `rounded` ones do not, and `extreme` ones are corner cases."""
    oddities: Mapping[str, str]
    """By parameter: a layout, a way to alias an earlier one, a wrong shape, or NumPy's type for a Python scalar."""
    _sources: dict[tuple[Parameter, ...], str] = field(default_factory=dict, init=False, compare=False, repr=False)

    def source(self, kernel: Kernel) -> str:
        lines, finite = [], kernel.math == "fast"
        for at, one in enumerate(kernel.parameters):
            oddity = self.oddities.get(one.name, "")
            shape = [self.extents.get(axis, 0) if not axis.isdigit() else int(axis) for axis in one.axes]
            twins = [other.name for other in kernel.parameters[:at] if replace(other, name=one.name) == one]
            twins = twins[self.seed % len(twins) :] if twins else []
            if oddity in ("one", "longer") and not one.axes[-1].isdigit():
                shape[-1] = 1 if oddity == "one" else shape[-1] + 1
            if oddity in ("same", "flipped") and twins:
                view = "[::-1]" if oddity == "flipped" else ""
                lines.append(f"{one.name} = {twins[0]}{view}")
            elif oddity in ("ahead", "behind") and twins:
                first, second = (one.name, twins[0]) if oddity == "behind" else (twins[0], one.name)
                lines.append(f"both = {self._data(one, (shape[0] + 1, *shape[1:]), finite)}")
                lines.append(f"{first}, {second} = both[:-1], both[1:]")
            elif oddity in _SCALARS.get(one.type, ()):
                lines.append(f"{one.name} = np.array({self._data(one, (), finite)}).astype(np.{oddity})[()]")
            else:
                layout = (_LAYOUTS | _OVERLAPS).get(oddity, "{}")
                lines.append(f"{one.name} = {layout.format(self._data(one, tuple(shape), finite))}")
        return "\n".join(lines)

    def arguments(self, kernel: Kernel) -> tuple[Any, ...]:
        if kernel.parameters not in self._sources:
            self._sources[kernel.parameters] = self.source(kernel)
        variables: dict[str, Any] = {"np": np}
        exec(self._sources[kernel.parameters], variables)
        return tuple(variables[one.name] for one in kernel.parameters)

    def simpler(self) -> Iterator[Input]:
        for name in self.oddities:
            yield replace(self, oddities={key: value for key, value in self.oddities.items() if key != name})
        if self.values != "exact":
            yield replace(self, values="exact")
        for name, extent in self.extents.items():
            nearly = extent - 1 if extent < 20 else extent
            for smaller in sorted({2, extent // 8, extent // 2, extent * 3 // 4, nearly}):
                if 0 < smaller < extent:
                    yield replace(self, extents={**self.extents, name: smaller})

    def _data(self, one: Parameter, shape: tuple[int, ...], finite: bool) -> str:
        random = Random(f"{self.seed} {one.name}")
        if one.name == "p":
            far = self.values == "extreme" and random.random() < 0.3
            return str(random.choice((2**63 - 1, -(2**63), 2**31, -100) if far else (0, 1, 2, 3, 5, 6, 19, -1, -2)))
        dtype = np.dtype(one.type)
        drawn = (*shape, 2) if dtype.kind == "c" else shape or (1,)
        text = f"np.random.default_rng({random.randrange(1000)}).{self._draw(one, drawn, finite)}"
        if dtype.kind == "c":
            text += ".view(complex)[..., 0]"
        text += f".astype(np.{dtype})"
        if prod(shape) > _SPELT_OUT:
            return text
        if not prod(shape):
            return f"np.zeros({shape}, np.{one.type})"
        literal = _spell(eval(text, {"np": np}).reshape(shape).tolist())
        if shape:
            return f"np.array({literal}, np.{one.type})"
        return literal if one.type in WEAK else f"np.{one.type}({literal})"

    def _draw(self, one: Parameter, shape: tuple[int, ...], finite: bool) -> str:
        kind = kind_of(one.type)
        if one.indexes:
            extent = int(one.indexes) if one.indexes.isdigit() else self.extents[one.indexes]
            low = 0 if self.values == "exact" else -extent
            high = max(extent, 1)
            if self.values == "extreme" and self.seed % 3 == 0:
                high += 1
            return f"integers({low}, {high}, {shape})"
        if kind == "b":
            return f"integers(0, 2, {shape})"
        if kind in "fc":
            if self.values == "rounded":
                return f"normal(0, 2, {shape})"
            extreme = ""
            if self.values == "extreme" and not finite:
                extreme = "np.nan, np.inf, -np.inf, -0.0, 0.0, 1e30, -1e-30, 1e-40, "
            return f"choice([{extreme}*np.arange(-8, 9) / 2], {shape})"
        limits = np.iinfo(one.type)
        if self.values == "extreme":
            pool = [limits.min, limits.min + 1, limits.max, limits.max // 2 + 1, 0, 1, 2, -1 if limits.min else 3]
            return f"choice(np.array({pool}, np.{limits.dtype}), {shape})"
        reach = 9 if self.values == "exact" else 120
        return f"integers({max(-reach, limits.min)}, {reach}, {shape})"


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, complex):
        return f"complex({_spell(value.real)}, {_spell(value.imag)})"
    return repr(value).replace("nan", "np.nan").replace("inf", "np.inf")


def inputs(kernel: Kernel, number: int, budget: Budget) -> list[Input]:
    """Every other one is contiguous and well shaped, since those are the ones that reach the fast bodies."""
    random = Random(f"inputs {kernel.seed}")
    names = sorted({axis for one in kernel.parameters for axis in one.axes if not axis.isdigit()})
    made = []
    for at in range(number):
        large = at == number - 1
        # Most errors come from the least extents, and with no checks they would leave nothing to compare.
        least = (0, 1, 1, 2, 3, 17) if kernel.checks else (3, 17)
        sizes = _LARGE if large else random.choice((_SMALL, _SMALL + _ODD, _ODD, _ODD, least))
        extents = {name: random.choice(sizes[-3:] if large and len(names) == 1 else sizes) for name in names}
        allowed = budget if large else Budget(budget.statements // 20, budget.elements // 10)
        while not _affordable(kernel, extents, allowed) and max(extents.values(), default=0) > 2:
            name = random.choices(names, [extents[name] for name in names])[0]
            extents[name] = extents[name] * 2 // 3 if extents[name] > 2 else extents[name]
        values = "exact" if large else random.choice(("exact", "exact", "rounded", "rounded", "extreme"))
        oddities = _oddities(kernel, random) if at % 2 and not large else {}
        if at % 3 == 1:
            oddities |= {one.name: random.choice(_SCALARS[one.type]) for one in kernel.parameters if one.type in WEAK}
        made.append(Input(random.randrange(10**6), extents, values, oddities))
    return made


def _affordable(kernel: Kernel, extents: Mapping[str, int], budget: Budget) -> bool:
    def size(axes: tuple[str, ...]) -> int:
        return prod(int(axis) if axis.isdigit() else max(extents[axis], 1) for axis in axes)

    return (
        sum(size(work.loops) for work in kernel.work) <= budget.statements
        and all(size(work.loops + work.axes) <= budget.elements for work in kernel.work)
        and all(size(one.axes) <= budget.elements for one in kernel.parameters)
    )


def _oddities(kernel: Kernel, random: Random) -> dict[str, str]:
    free = [one for one in kernel.parameters if one.axes and not one.contiguous]
    # Among many arrays, one pair that overlaps is what a guard is most likely to miss.
    if len(free) > 4 and random.random() < 0.5:
        layout = random.choice(("strided", ""))
        return {one.name: layout for one in free if layout} | {random.choice(free).name: random.choice(_ALIASES)}
    choices = random.choice(
        ([*_LAYOUTS, ""], ["fortran"], [*_ALIASES], [*_ALIASES, *_LAYOUTS], [*_OVERLAPS, "", "fortran", "same"], [])
    )
    if not choices:
        return {random.choice(free).name: random.choice(("one", "one", "longer"))} if free and kernel.checks else {}
    return {one.name: oddity for one in free if (oddity := random.choice(choices))}
