"""Numbers whose type depends on the path taken, such as a sum that starts as `0` and has floats added to it.

An operation on one is translated for each type in turn. Mostly the results differ in type alone, so one expression
serves them all, and nothing but the flags tells them apart. Flags that nothing reads are dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import control
from kernelbuild.core.frontend.numbers import casts, scalars
from kernelbuild.core.frontend.values import Mixed, Parts, ScalarType, Value
from kernelbuild.core.ir import Const, Expr, Op, walk
from kernelbuild.core.rewrite import simplify

_DEPTH = 5
_LOGIC, _MOST_LOGIC = ("and", "or", "not"), 48
_ON_INTEGERS = ("add", "sub", "mul", "neg", "floordiv", "mod", "min", "max", "abs", "lt", "le", "eq", "ne")


class _Equalities(dict[Expr, dict[frozenset[Expr], dict[Expr, Expr]]]):
    """What mixed numbers' main alternatives equal where some flags hold, filed under one of those flags."""


def _premises(flag: Expr) -> list[Expr]:
    """Conditions that all hold exactly when a flag does. One that a long chain of branches has built stays whole."""
    budget = count()
    walk.nodes(flag, enter=lambda node: isinstance(node, Op) and node.name in _LOGIC and next(budget) < _MOST_LOGIC)
    return [flag] if next(budget) > _MOST_LOGIC else [*conjuncts(flag)]


def mix(ctx: Context, flags: Sequence[Expr], numbers: Sequence[Value], main: int) -> Value:
    """The number whose flag holds. Whichever that is, `numbers[main]` must be its value, cast to that type."""
    flags = [simplify(flag) for flag in flags]
    possible = [k for k, flag in enumerate(flags) if flag is not ir.FALSE]
    if ir.TRUE in flags or len(possible) < 2:
        return numbers[flags.index(ir.TRUE) if ir.TRUE in flags else [*possible, main][0]]
    kind = values.type_of(numbers[main])
    shared = bits(numbers[main], kind)
    for k in possible:
        if k != main and (known := _premises(flags[k])):
            pairs = zip(shared, bits(numbers[k], kind), strict=True)
            # An int does not stay whole within a sum, so where the other was cast from it, that is the one to replace.
            if kind == values.INT and values.parts_of(numbers[k]) == bits(numbers[main], values.type_of(numbers[k])):
                pairs = zip(bits(numbers[k], kind), shared, strict=True)
            equal = {a: b for a, b in pairs if not isinstance(a, Const) and a is not b}
            ctx[_Equalities].setdefault(known[0], {}).setdefault(frozenset(known), {}).update(equal)
    flags, kept = [flags[k] for k in possible], [numbers[k] for k in possible]
    if main in possible:
        return _mixed(flags, kept, possible.index(main))
    main = max(range(len(kept)), key=lambda k: precedence(values.type_of(kept[k])))
    kind = values.type_of(kept[main])
    kept[main] = values.scalar(kind, *converted(ctx, _mixed(flags, kept, main), kind))
    return mix(ctx, flags, kept, main)


def _mixed(flags: Sequence[Expr], numbers: Sequence[Value], main: int) -> Mixed:
    tag: Expr = ir.ZERO
    for k, flag in enumerate(flags[1:], 1):
        tag = ir.select(flag, k, tag)
    return Mixed(tag, tuple(numbers), tuple(flags), main)


def precedence(kind: ScalarType) -> tuple[bool, int, int, str]:
    """Arithmetic tends to leave a number with the greatest of its types by this order."""
    return not kind.weak, "buifc".index(kind.kind), kind.dtype.itemsize, kind.kind


def bits(number: Value, kind: ScalarType) -> Parts:
    """A number of one type, cast to another with no check."""
    if type(number) is int and not ir.INT.limits[0] <= number <= ir.INT.limits[1]:
        number = np.uint64(number % (1 << 64)) if kind.kind in "iu" else float(min(max(number, -1e308), 1e308))
    parts = values.parts_of(number)
    if values.type_of(number) == values.INT and kind.kind in "fc":
        parts = (ir.cast(parts[0], ir.F64),)
    return tuple(map(simplify, casts.cast(parts, kind)))


def converted(ctx: Context, value: Value, kind: ScalarType) -> Parts:
    """The same for a number that may be mixed."""
    if not isinstance(value, Mixed):
        return bits(value, kind)
    result = bits(value.alternatives[value.main], kind)
    for k, (flag, number) in enumerate(zip(value.flags, value.alternatives, strict=True)):
        if k != value.main:
            pairs = zip(bits(number, kind), result, strict=True)
            result = tuple(b if agree(ctx, flag, a, b) else ir.select(flag, a, b) for a, b in pairs)
    return result


def given(ctx: Context, condition: Expr, expr: Expr) -> Expr:
    """An expression that is equal to this one where a condition on flags holds."""
    known = dict.fromkeys(_premises(simplify(condition))).keys()
    facts = (fact for part in known for fact in ctx[_Equalities].get(part, {}).items())
    tables = [pairs for premise, pairs in facts if premise <= known and pairs]
    if not tables:
        return expr
    # What an operation's operands equal lies near the top. To go deeper would make a long formula take quadratic time.
    near, level, equal = set[Expr](), {simplify(expr)}, dict[Expr, Expr]()
    for _ in range(_DEPTH + 1):
        equal |= {node: pairs[node] for pairs in tables for node in level if node in pairs}
        near |= (last := level)
        level = {arg for node in level if node not in equal for arg in node.args} - near
    return simplify(walk.replacer({node: node for node in last} | equal)(simplify(expr)))


def agree(ctx: Context, condition: Expr, special: Expr, usual: Expr, checked: bool = False) -> bool:
    """Whether `usual` is known to give the value of `special` where a condition on flags holds.

    If `usual` is an int that is `checked` for overflow whichever flag holds, NumPy's int64 gives the same.
    """
    if special is usual:
        return True
    if checked and special.dtype is ir.INT:
        special, usual = (simplify(ir.cast(side, ir.I64)) for side in (special, usual))
    narrowed = _exact(given(ctx, condition, usual))
    return narrowed is _exact(simplify(special)) or narrowed is _exact(given(ctx, condition, special))


def _exact(expr: Expr) -> Expr:
    """The same value, with an operation of NumPy's int64 spelt as one of Python's int."""
    if not isinstance(expr, Op) or expr.name not in _ON_INTEGERS or expr.args[0].dtype is not ir.I64:
        return expr
    return simplify(ir.cast(ir.op(expr.name, *(ir.cast(arg, ir.INT) for arg in expr.args)), expr.dtype))


def unmixed(ctx: Context, value: Value, kind: ScalarType, convert: Callable[[Value], Parts]) -> Value:
    """A mixed number in the one type that its user converts it to anyway, so that the use is not made for each."""
    return control.split(ctx, lambda number: values.scalar(kind, *convert(number)), value)


def index(ctx: Context, value: Value, what: str = "an index") -> Expr:
    """`casts.index` of a value that may be a union."""
    if (exact := scalars.exact_int(ctx, value)) is not None:
        return casts.index(ctx, exact, what)
    return values.parts_of(control.split(ctx, lambda one: values.integer(casts.index(ctx, one, what)), value))[0]


def as_index(ctx: Context, value: Value) -> Value:
    """A subscript or an extent, with a Python int for each mixture of integers in it."""
    if isinstance(value, tuple):
        return values.retuple(value, [as_index(ctx, item) for item in value])
    if isinstance(value, slice):
        return slice(*(as_index(ctx, bound) for bound in (value.start, value.stop, value.step)))
    if isinstance(value, Mixed) and all(kind.kind in "iu" for kind in value.types):
        return values.integer(index(ctx, value))
    return value


def widened(ctx: Context, value: Value, kinds: Sequence[ScalarType] = ()) -> Value:
    """A number in the one NumPy type that all of its types promote to, or these ones."""
    if not isinstance(value, Mixed):
        return value
    kinds = kinds or value.types
    strong = any(not kind.weak for kind in kinds)
    kind = ScalarType(np.result_type(*(kind.python(0) if strong and kind.weak else kind.dtype for kind in kinds)))
    return values.scalar(kind, *converted(ctx, value, kind))


def as_element(ctx: Context, value: Value) -> Value:
    """What is about to become an array. Python's numbers and NumPy's of the same dtype are alike there."""
    alike = isinstance(value, Mixed) and len({kind.dtype for kind in value.types}) == 1
    return widened(ctx, value) if alike else value
