"""Random expressions of a wanted shape. NumPy itself says what type each has."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np

from kernelbuild.testing.fuzz.kernels import WEAK, Work, kind_of


class Axis(NamedTuple):
    extent: str
    cut: str = ":"
    """A slice of that extent."""


Shape = tuple[Axis, ...]

SLICES = {
    ":": (":",) * 9 + ("::-1",),
    "1:": ("1:", ":-1", "1:", ":-1", ":0:-1"),
    "1:-1": ("1:-1", "2:", ":-2"),
    "::2": ("::2", "::-2"),
    "1::2": ("1::2", ":-1:2"),
    "::3": ("::3", "::-3"),
}
"""Slices that have the same length as the key, whatever the extent."""

_ARITHMETIC = ("({} + {})", "({} - {})", "({} * {})") * 5 + ("np.maximum({}, {})", "np.minimum({}, {})")
_BINARY = {
    "c": (*("({} + {})", "({} - {})", "({} * {})") * 4, "({} / {})", "({} / (abs({}) + 1))"),
    "f": (*_ARITHMETIC, "({} / {})", "({} / (abs({}) + 1))"),
    "i": (*_ARITHMETIC, "({} // {})", "({} % {})", "({} & {})", "({} | {})", "({} ^ {})"),
    "b": ("({} & {})", "({} | {})", "({} ^ {})"),
}
_LIBRARY = (
    "(abs({}) ** 1.7)",
    "np.sin({})",
    "np.cos({})",
    "np.tanh({})",
    "np.exp(-abs({}))",
    "np.log(abs({}) + 1)",
    "np.exp({})",
)
_UNARY = {
    "c": ("(-{})", "abs({})", "np.conj({})", "({}).real", "({}).imag", "({} ** 2)", "({} * 1j)"),
    "f": (*("(-{})", "abs({})", "np.sqrt(abs({}))", "({} ** 2)") * 2, "np.floor({})", "np.sign({})", "np.rint({})"),
    "i": ("(-{})", "abs({})", "(~{})", "({} >> 2)", "({} << 3)", "({} // 3)", "({} % 5)", "({} // -4)", "({} & 7)"),
    "b": ("(~{})",),
}
_REDUCTIONS = {
    "c": ("sum", "sum", "mean"),
    "f": ("sum", "sum", "sum", "max", "min", "mean", "prod"),
    "i": ("sum", "sum", "max", "min", "prod"),
}
_CONSTANTS = {
    "c": ("2.0", "0.5j", "(1 - 2j)", "1", "0.0"),
    "f": ("0.5", "2.0", "0.25", "1.0", "0.0", "(-1.5)", "0.1", "3.0"),
    "i": ("1", "2", "3", "0", "7", "100"),
}
_LAMBDAS = ("(lambda u, v: u * v + u)({}, {})", "(lambda f, u, v: f(u) - f(v))(lambda u, v=2: u * v, {}, v={})")


@dataclass(frozen=True)
class Value:
    text: str
    type: str
    shape: Shape = ()

    @property
    def kind(self) -> str:
        return kind_of(self.type)


@dataclass(frozen=True)
class Counter:
    name: str
    extent: str
    inner: bool = False
    """Whether it stays clear of both ends."""


@dataclass
class Scope:
    arrays: list[Value] = field(default_factory=list)
    scalars: list[Value] = field(default_factory=list)
    variables: list[Value] = field(default_factory=list)
    """The scalars that may be assigned."""
    counters: list[Counter] = field(default_factory=list)
    loops: tuple[str, ...] = ()
    outer_loops: int = 0
    """How many of those loops are outside the helper that this is in."""

    def nested(self) -> Scope:
        return Scope([*self.arrays], [*self.scalars], [*self.variables], [*self.counters], self.loops, self.outer_loops)


@cache
def _result_type(template: str, operands: tuple[tuple[str, int], ...]) -> str | None:
    samples = [WEAK[name](1) if name in WEAK else np.ones((1,) * rank, name)[()] for name, rank in operands]
    names = [f"x{at}" for at in range(len(samples))]
    try:
        with np.errstate(all="ignore"):
            result = eval(template.format(*names), {"np": np, **dict(zip(names, samples, strict=True))})
    except (TypeError, ArithmeticError):
        return None
    if isinstance(result, np.ndarray | np.generic):
        return None if result.dtype == np.float16 else result.dtype.name
    return None if isinstance(result, bool) else type(result).__name__


def apply(template: str, *operands: Value) -> Value:
    """An elementwise operation, or its first operand where NumPy has no such operation for these types."""
    result = _result_type(template, tuple((one.type, len(one.shape)) for one in operands))
    if result is None:
        return operands[0]
    shape = max((one.shape for one in operands), key=len)
    return Value(template.format(*(one.text for one in operands)), result, shape)


def convert(value: Value, to: str) -> Value:
    if value.type == to:
        return value
    if value.kind == "c" and kind_of(to) != "c":
        return convert(apply("({}).real", value), to)
    if value.kind == "f" and kind_of(to) == "i":
        # NumPy leaves the conversion of a float that is out of range to the processor.
        bounded = "np.where(abs({0}) < 100, abs({0}), 0)" if value.shape else "(abs({0}) if abs({0}) < 100 else 0.0)"
        value = Value(bounded.format(value.text), value.type, value.shape)
    if value.shape:
        return Value(f"{value.text}.astype(np.{to})", to, value.shape)
    return Value(f"{to}({value.text})" if to in WEAK else f"np.{to}({value.text})", to)


class Expressions:
    def __init__(self, random: Random, extents: list[str], types: list[str]) -> None:
        self.random, self.extents, self.types = random, extents, types
        self.scope = Scope()
        self.tables: list[tuple[Value, str]] = []
        """Arrays of indices, each with the extent that it points into."""
        self.work: set[Work] = set()
        self.checks = self.chance(0.85)
        """Without them an index out of range is undefined, so none is written on purpose."""

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def index(self, extent: str) -> str:
        pick = self.random.choice
        own = [counter for counter in self.scope.counters if counter.extent == extent]
        tables = [
            f"{table.text}[{counter.name}]"
            for table, into in self.tables
            for counter in self.scope.counters
            if into == extent and table.shape[0].extent == counter.extent
        ]
        if tables and self.chance(0.3 if own else 0.9):
            return pick(tables)
        if own:
            counter = pick(own)
            forms = ["{i}"] * 16 + ["{i} - 1", "{n} - 1 - {i}", "{i} // 2", "({i} + 1) % {n}", "-{i}"]
            forms += ["{i} % 3", "{i} % max(p, 1)"] if self.chance(0.4) else []
            forms += ["{i} - 1", "{i} + 1"] * 6 if counter.inner else []
            forms += ["{i} + 1", "{i} + p", "2 * {i}"] if self.checks and self.chance(0.1) else []
            return pick(forms).format(i=counter.name, n=extent)
        if extent.isdigit():
            return str(self.random.randrange(int(extent)))
        return pick(("0", "0", "-1", "-1", f"{extent} // 2", f"p % {extent}"))

    def cut(self, extent: str) -> Axis:
        if self.chance(0.65):
            return Axis(extent)
        moving = [form.format(one.name) for one in self.scope.counters for form in (":{}", "{} + 1:")]
        return Axis(extent, self.random.choice(["1:", "1:-1", "1:-1", *SLICES, ":p", "p:", "1:p:2", *moving]))

    def shape(self) -> Shape:
        """The shape of some view of an array in scope."""
        axes = [
            self.cut(axis.extent) if axis.cut == ":" else axis for axis in self.random.choice(self.scope.arrays).shape
        ]
        if self.chance(0.15):
            self.random.shuffle(axes)
        return tuple(axes[1:] if len(axes) > 1 and self.chance(0.3) else axes)

    def view(self, array: Value, shape: Shape, broadcast: bool = False) -> Value | None:
        """A view or an element of an array, with that shape or with one that broadcasts to it."""
        free = list(range(len(shape)))
        if self.chance(0.15):
            free.reverse()
        items, places = [], []
        for axis in array.shape:
            fits = [at for at in free if shape[at] == axis or Axis(shape[at].extent) == axis]
            if fits:
                free.remove(fits[0])
                places.append(fits[0])
                cut = ":" if shape[fits[0]] == axis else shape[fits[0]].cut
                items.append(self.random.choice(SLICES.get(cut, (cut,))))
            elif axis.cut == ":":
                items.append(self.index(axis.extent))
            else:
                return None
        if free and not (broadcast and places):
            return None
        text = array.text if set(items) == {":"} and self.chance(0.9) else f"{array.text}[{', '.join(items)}]"
        if places != sorted(places):
            order = tuple(sorted(range(len(places)), key=places.__getitem__))
            text += ".T" if len(order) == 2 else f".transpose{order}"
        first = min(places, default=0)
        if any(at > first for at in free):
            text += f"[{', '.join('None' if at in free else ':' for at in range(first, len(shape)))}]"
        return Value(text, array.type, shape[first:])

    def leaf(self, shape: Shape, broadcast: bool) -> Value:
        pick = self.random.choice
        if (broadcast or not shape) and self.chance(0.25):
            return pick(self.scope.scalars)
        arrays = self.scope.arrays
        # Recent temporaries come first, so that statements feed each other.
        for array in sorted(arrays, key=lambda one: -self.random.random() * (2 + arrays.index(one))):
            if found := self.view(array, shape, broadcast):
                return found
        if not shape:
            return pick(self.scope.scalars)
        ramps = [self._ramp(axis, len(shape) - at - 1) for at, axis in enumerate(shape)]
        return Value(f"({' + '.join(ramps)})", "int64", shape)

    @staticmethod
    def _ramp(axis: Axis, after: int) -> str:
        whole = axis.cut == ":" and not after
        return f"np.arange({axis.extent})" + ("" if whole else f"[{axis.cut}{', None' * after}]")

    def value(self, shape: Shape, depth: int, broadcast: bool = False) -> Value:
        self.work.add(Work(self.scope.loops, tuple(axis.extent for axis in shape)))
        pick = self.random.choice
        if depth <= 0:
            return self.leaf(shape, broadcast)
        form = self.random.choices(
            ("binary", "constant", "unary", "select", "convert", "reduce", "product", "other"),
            (10, 3, 3, 1.5, 0.7, 2 if shape or not self.scope.counters else 0.3, 1, 0.5),
        )[0]
        if form == "reduce" and len(shape) < 3:
            return self._reduction(shape, depth)
        if form == "product" and len(shape) < 3 and (shape or not self.scope.counters):
            return self._product(shape, depth)
        first = self.value(shape, depth - 1, broadcast)
        if form == "constant" and first.kind != "b":
            template, constant = pick(_BINARY[first.kind]), pick(_CONSTANTS[first.kind])
            return apply(template.format(*self.random.sample(["{}", constant], 2)), first)
        if form == "unary":
            return apply(pick(_LIBRARY if first.kind == "f" and self.chance(0.3) else _UNARY[first.kind]), first)
        if form == "convert":
            return convert(first, pick(self.types))
        if form == "other" and shape and not broadcast:
            return self._whole(first, depth)
        second = self.value(shape, self.random.randrange(depth), True)
        if form == "select" and shape:
            test = self.condition(shape, depth - 1)
            return apply("np.where({2}, {0}, {1})", first, second, test)
        if form == "select":
            extremes = () if first.kind == "c" else ("min({0}, {1})", "max({0}, {1})")
            either = pick(("({0} if {2} else {1})", *extremes))
            return Value(either.format(first.text, convert(second, first.type).text, self.test(depth - 1)), first.type)
        kind = next(kind for kind in "cfib" if kind in (first.kind, second.kind))
        if self.chance(0.04):
            return apply(pick(_LAMBDAS), first, second)
        if self.chance(0.3):
            return apply(pick(_BINARY[kind]).format("{1}", "{0}"), first, second)
        return apply(pick(_BINARY[kind]), first, second)

    def condition(self, shape: Shape, depth: int) -> Value:
        left = self.value(shape, depth)
        if left.kind == "b":
            return left
        if left.kind == "c":
            left = apply(self.random.choice(("abs({})", "({}).real", "({}).imag")), left)
        if left.kind == "f" and self.chance(0.08):
            return Value(f"np.{self.random.choice(('isnan', 'isfinite'))}({left.text})", "bool", shape)
        other = self.leaf(shape, True)
        right = other.text if other.kind != "c" and self.chance(0.5) else self.random.choice(_CONSTANTS[left.kind])
        comparison = self.random.choice(("<", ">", "<", ">", "<=", ">=", "==", "!="))
        return Value(f"({left.text} {comparison} {right})", "bool", shape)

    def test(self, depth: int) -> str:
        text = self.condition((), depth).text
        if self.chance(0.2):
            return f"({text} {self.random.choice(('and', 'or', 'and not'))} {self.condition((), 0).text})"
        return text

    def _reduction(self, shape: Shape, depth: int) -> Value:
        at = self.random.randint(0, len(shape))
        inner = (*shape[:at], self.cut(self.random.choice(self.extents)), *shape[at:]) if shape else self.shape()
        axis = f"axis={at - len(inner) if self.chance(0.3) else at}" if shape else ""
        if self.chance(0.12):
            operand, name = self.condition(inner, depth - 1), self.random.choice(("any", "all", "sum"))
        else:
            operand = self._terms(inner, depth - 1)
            name = self.random.choice(_REDUCTIONS.get(operand.kind, ("any", "all")))
            name = f"arg{name}" if name in ("min", "max") and self.chance(0.2) and (shape or len(inner) < 2) else name
        method = f"{{}}.{name}({axis})"
        function = f"np.{name}({{}}, {axis})" if axis else f"np.{name}({{}})"
        result = apply(self.random.choice((method, function)), operand)
        return Value(result.text, result.type, shape)

    def _terms(self, shape: Shape, depth: int) -> Value:
        """What a reduction combines. Some are masked at all but one position, or do not vary along every axis."""
        terms, at = self.value(shape, depth), self.random.randrange(len(shape))
        if terms.kind == "b" or self.chance(0.8):
            return terms
        if self.chance(0.5):
            return apply("(np.ones_like({}) * {})", terms, self.leaf(shape[at + 1 :], True))
        mask = f"({self._ramp(shape[at], len(shape) - at - 1)} == {self.random.choice(('p', '1'))})"
        return apply(self.random.choice(("np.where({1}, {0}, 0)", "({} * {})")), terms, Value(mask, "bool", shape))

    def _product(self, shape: Shape, depth: int) -> Value:
        inner = self.cut(self.random.choice(self.extents))
        split = self.random.randint(0, 1) if len(shape) == 1 else len(shape) // 2
        self.work.add(Work(self.scope.loops, tuple(axis.extent for axis in (*shape, inner))))
        left = self.value((*shape[:split], inner), self.random.randrange(depth))
        right = self.value((inner, *shape[split:]), self.random.randrange(depth))
        result = apply(self.random.choice(("({} @ {})", "({} @ {})", "np.dot({}, {})")), left, right)
        return Value(result.text, result.type, shape)

    def _whole(self, operand: Value, depth: int) -> Value:
        """An operation that keeps the shape, though an element of the result depends on others."""
        axis = self.random.randrange(len(operand.shape))
        forms = [f"np.cumsum({{}}, axis={axis})", f"np.roll({{}}, 1, axis={axis})", "{}[::-1]", "{}.copy()"]
        if operand.kind in "fi":
            forms.append(f"np.sort({{}} + 0, axis={axis})")
        centres = ("sum", "mean") if operand.kind == "c" else ("max", "sum", "mean")
        forms += [f"({{0}} - {{0}}.{name}(axis={axis}, keepdims=True))" for name in centres]
        for table, into in self.tables:
            if table.shape[0] == operand.shape[0]:
                source = self.value((Axis(into), *operand.shape[1:]), depth - 1)
                return Value(f"{source.text}[{table.text}]", source.type, operand.shape)
        return apply(self.random.choice(forms), operand)
