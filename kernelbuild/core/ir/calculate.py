"""The value of an expression, for the reference interpreter. A vector is a tuple of Python numbers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from ctypes import c_float
from functools import cache, partial, reduce
from typing import Any

from kernelbuild.core.ir.dtypes import F32, F64, DType
from kernelbuild.core.ir.evaluate import convert, evaluate
from kernelbuild.core.ir.expressions import Const, Expr, Load, Op, Reduce, Symbol, identity
from kernelbuild.core.ir.ops import OPS
from kernelbuild.core.ir.storage import IllegalAccess, Place, junk

Scope = dict[Expr, Any]
"""The values of the symbols in scope."""

_Known = dict[Expr, Any]
_Code = Callable[[Scope, _Known], Any]


class Calculator:
    """Turns each expression into a closure, once. With `flat`, an index is an offset in elements."""

    def __init__(self, flat: bool) -> None:
        self._flat = flat
        self._code: dict[Expr, _Code] = {}

    def value(self, expr: Expr, scope: Scope) -> Any:
        return self._compiled(expr)(scope, {})

    def values(self, exprs: Sequence[Expr], scope: Scope) -> list[Any]:
        known: _Known = {}
        return [self._compiled(expr)(scope, known) for expr in exprs]

    def positions(self, place: Place, indices: Sequence[Any], mask: Any, lanes: int) -> list[int | None]:
        """Where each lane of an access is, or None where it is masked."""
        rows = zip(*[x if isinstance(x, tuple) else (x,) * lanes for x in (mask, *indices)], strict=True)
        return [place.locate(row, self._flat) if wanted else None for wanted, *row in rows]

    def _compiled(self, expr: Expr) -> _Code:
        if (code := self._code.get(expr)) is None:
            code = self._code[expr] = self._compile(expr)
        return code

    def _compile(self, expr: Expr) -> _Code:
        if isinstance(expr, Const):
            return lambda scope, known: expr.value
        if isinstance(expr, Symbol):
            return lambda scope, known: scope[expr]
        if isinstance(expr, Reduce):
            return self._reduction(expr)
        operands = [self._compiled(arg) for arg in expr.args]
        function = self._load(expr) if isinstance(expr, Load) else _operation(expr)
        lazy = isinstance(expr, Op) and expr.name == "rarely"

        # Expressions are graphs, so without `known` a shared operand would cost exponential time.
        def code(scope: Scope, known: _Known) -> Any:
            value = known.get(expr)
            if value is None:
                if lazy and not _any(operands[0](scope, known)):
                    return operands[2](scope, known)
                value = known[expr] = function(*[operand(scope, known) for operand in operands])
            return value

        return code

    def _load(self, node: Load) -> Callable[..., Any]:
        lanes, flat = node.dtype.lanes, self._flat
        if lanes == 1 and node.mask is None:
            return lambda place, *indices: place.read(place.locate(indices, flat))

        def load(place: Place, *rest: Any) -> Any:
            indices, mask = (rest, True) if node.mask is None else (rest[:-1], rest[-1])
            found = self.positions(place, indices, mask, lanes)
            values = tuple(junk(node.dtype) if position is None else place.read(position) for position in found)
            return values if lanes > 1 else values[0]

        return load

    def _reduction(self, node: Reduce) -> _Code:
        body, extents = self._compiled(node.body), [self._compiled(extent) for extent in node.extents]
        combine = _lanewise(_scalar(node.name, node.dtype.scalar, node.dtype.scalar), node.dtype.lanes)
        empty = self.value(identity(node.name, node.dtype), {})

        def code(scope: Scope, known: _Known) -> Any:
            if node not in known:
                inner, terms = dict(scope), []
                for point in itertools.product(*[range(extent(scope, known)) for extent in extents]):
                    inner.update(zip(node.axes, point, strict=True))
                    terms.append(body(inner, {}))
                while node.order == "accurate" and len(terms) > 8:
                    terms = [reduce(combine, terms[k : k + 2]) for k in range(0, len(terms), 2)]
                known[node] = reduce(combine, terms, empty)
            return known[node]

        return code


def _any(condition: Any) -> bool:
    return any(condition) if isinstance(condition, tuple) else bool(condition)


def _operation(node: Expr) -> Callable[..., Any]:
    if not isinstance(node, Op):
        raise IllegalAccess(f"{type(node).__name__} has no value")
    lanes, result = node.dtype.lanes, node.dtype.scalar
    match node.name:
        case "splat":
            return lambda value: (value,) * lanes
        case "ramp":
            return lambda base, step: tuple(convert(base + k * step, result) for k in range(lanes))
        case "lane":
            return operator.getitem
        case "shuffle":
            return lambda a, b, *picks: tuple((a + b)[k] for k in picks)
        case "join":
            return operator.add
        case "any":
            return _any
        case "address":
            return lambda place: place.address
        case "machine":
            return lambda _, assumed: assumed
        case "overlaps":
            return (lambda a, _: a.overlaps_itself()) if node.args[0] is node.args[1] else Place.overlaps
        case "tangled":
            return lambda k, *places: any(a.overlaps(b) for at, a in enumerate(places[:k]) for b in places[at + 1 :])
    shared = node.args[max(OPS[node.name].operands.find("T"), 0)].dtype.scalar
    return _lanewise(_scalar(node.name, shared, result), lanes)


def _lanewise(function: Callable[..., Any], lanes: int) -> Callable[..., Any]:
    return function if lanes == 1 else lambda *vectors: tuple(map(function, *vectors))


@cache
def _scalar(name: str, operand: DType, result: DType) -> Callable[..., Any]:
    """What `evaluate` does, with short cuts for the commonest operations."""
    general = partial(evaluate, name, operand=operand, result=result)
    if name in ("lt", "le", "eq", "ne", "add", "sub", "mul"):
        exact: Callable[[Any, Any], Any] = getattr(operator, name)
        if result.kind == "b" or result is F64:
            return exact
        if result is F32:
            return lambda a, b: c_float(exact(a, b)).value
        if result.is_integer:
            low, high = result.limits
            return lambda a, b: value if low <= (value := exact(a, b)) <= high else convert(value, result)
    if name == "select":
        return lambda condition, a, b: a if condition else b
    return lambda *args: general(args)
