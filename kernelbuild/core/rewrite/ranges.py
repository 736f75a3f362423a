"""Constant bounds on integer expressions."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import INT, MAX_SIZE, Const, Expr, Op, Symbol, Var, op
from kernelbuild.core.ir.walk import nodes, substitute
from kernelbuild.core.rewrite.polynomial import Polynomial, is_ring, polynomial

Interval = tuple[int, int]
Bounds = Callable[[Expr], Interval]


def interval(expr: Expr) -> Interval:
    """The least and greatest value that an integer or a boolean can have, wherever it stands."""
    if "interval" not in expr.memo:
        for node in nodes(expr, enter=lambda node: not node.dtype.is_float and "interval" not in node.memo):
            node.memo["interval"] = step(node, lambda operand: operand.memo["interval"])
    found: Interval = expr.memo["interval"]
    return found


class Limited:
    """Bounds on integer expressions, given tighter ones for some atoms."""

    def __init__(self) -> None:
        self._limits: dict[Expr, Interval] = {}
        self._symbols: frozenset[Symbol] = frozenset()
        """Those that the limits mention. What has none of them is bounded as it is anywhere."""
        self._found: dict[Expr, Interval] = {}

    def narrowed(self, atom: Expr, bounds: Interval) -> Limited:
        other = Limited()
        other._limits, other._symbols = {**self._limits, atom: bounds}, self._symbols | atom.free
        return other

    def interval(self, expr: Expr) -> Interval:
        if found := self._found.get(expr):
            return found
        anywhere = interval(expr)
        if not self._is_new(expr):
            self._found[expr] = anywhere
            return anywhere
        for node in nodes(expr, enter=self._is_new) if expr.args else (expr,):
            low, high = step(node, self.interval) if node.args else interval(node)
            least, greatest = self._limits.get(node, (low, high))
            self._found[node] = max(low, least), min(high, greatest)
        return self._found[expr]

    def _is_new(self, node: Expr) -> bool:
        wanted = node not in self._found and node.dtype.is_integer and node.height <= CAPS.formula_height
        return wanted and not self._symbols.isdisjoint(node.free)


def _product(a: Interval, b: Interval) -> Interval:
    corners = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    return min(corners), max(corners)


def span(value: Polynomial, bounds: Bounds = interval) -> Interval:
    """Bounds on a polynomial. They are exact integers, and may lie beyond 64 bits."""
    low = high = 0
    for monomial, factor in value.terms.items():
        least, most = bounds(monomial[0]) if monomial else (1, 1)
        if len(monomial) > 1:
            least, most = reduce(_product, map(bounds, monomial))
        if factor < 0:
            least, most = most, least
        low += factor * least
        high += factor * most
    return low, high


def fits(bounds: Interval) -> bool:
    return INT.limits[0] <= bounds[0] and bounds[1] <= INT.limits[1]


def distance(start: Expr, stop: Expr) -> Expr:
    """`stop - start`, or 0 for an empty range whose bounds may be so far apart that their difference would wrap."""
    safe = span(polynomial(stop) - polynomial(start))[0] >= INT.limits[0]
    return (stop if safe else op("max", stop, start)) - start


def extremes(value: Expr, var: Var, first: Expr, last: Expr) -> tuple[Expr, Expr] | None:
    """The least and the greatest that an int is while a variable goes from `first` to `last`, if it moves one way."""
    ways = _ways(value, var)
    if len(ways) > 1:
        return None
    ends = substitute(value, {var: first}), substitute(value, {var: last})
    return (ends[1], ends[0]) if -1 in ways else ends


def _ways(value: Expr, var: Var) -> set[int]:
    """1 if it may rise with the variable, and -1 if it may fall."""
    found = set[int]()
    for monomial, factor in polynomial(value).terms.items():
        match monomial:
            case _ if not any(var in atom.free for atom in monomial):
                continue
            case (Var(),):
                ways = {1}
            case (Op("min" | "max", (a, b)),):
                ways = _ways(a, var) | _ways(b, var)
            case (Op("floordiv", (a, Const(divisor))),) if divisor > 0:
                ways = _ways(a, var)
            case _:
                return {-1, 1}
        found |= {way if factor > 0 else -way for way in ways}
    return found


def step(node: Expr, bounds: Bounds) -> Interval:
    """Bounds on one node, given a way to find those of its operands."""
    least, greatest = node.dtype.limits
    if isinstance(node, Const):
        return int(node.value), int(node.value)
    if isinstance(node, Symbol) and node.role == "size":
        return 0, MAX_SIZE
    if not isinstance(node, Op) or any(arg.dtype.is_float for arg in node.args) or node.dtype.kind == "b":
        return least, greatest
    if is_ring(node) and polynomial(node).atoms != [node]:
        low, high = span(polynomial(node), lambda atom: bounds(atom) if "interval" in atom.memo else interval(atom))
        return max(low, least), min(high, greatest)
    found = _operation(node, [bounds(arg) for arg in node.args])
    return found if found and least <= found[0] and found[1] <= greatest else (least, greatest)


def _operation(node: Op, operands: list[Interval]) -> Interval | None:
    (a, b), (c, d) = operands[0], operands[-1]
    match node.name:
        case "add":
            return a + c, b + d
        case "sub":
            return a - d, b - c
        case "mul":
            return _product((a, b), (c, d))
        case "min":
            return min(a, c), min(b, d)
        case "max":
            return max(a, c), max(b, d)
        case "abs":
            return max(a, -b, 0), max(-a, b)
        case "cast" | "splat":
            return a, b
        case "select":
            return min(operands[1][0], c), max(operands[1][1], d)
        case "broadcast":
            return min(a, c), max(b, d)
        case "stretch":
            return min(a, 0), max(b, 0)
        case "wrap":
            return (a, b) if a >= 0 else (min(a + c, 0), max(b, d - 1))
        case "floordiv" if c > 0:
            return min(a // c, a // d), max(b // c, b // d)
        case "floordiv":
            return (0, b) if a >= 0 and c >= 0 else (-max(-a, b), max(-a, b))
        case "mod":
            return min(c + 1, 0), max(d - 1, 0)
        case "and" if a >= 0 or c >= 0:
            return 0, min(high for low, high in operands if low >= 0)
        case "or" | "xor" if a >= 0 and c >= 0:
            return 0, (1 << max(b, d).bit_length()) - 1
        case "shr" if c >= 0 and d < node.dtype.bits:
            return min(a >> c, a >> d), max(b >> c, b >> d)
        case "shl" if c >= 0 and d < node.dtype.bits:
            return _product((a, b), (1 << c, 1 << d))
        case "popcount" | "clz":
            return 0, node.dtype.bits
    return None
