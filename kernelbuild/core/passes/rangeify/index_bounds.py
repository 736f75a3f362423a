"""Bounds the elements of an index array by how they are computed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.temporaries import temporaries
from kernelbuild.core.ir import (
    FALSE,
    I64,
    INT,
    ZERO,
    Body,
    Buffer,
    Const,
    Expr,
    Load,
    Map,
    Op,
    Stmt,
    Store,
    cast,
)
from kernelbuild.core.rewrite.ranges import interval

Test = Callable[[Expr], Expr]

_DEPTH = 10
_ROOM = 1 << 62


class IndexBounds:
    """Follows one block, and so can see through the temporaries that it has filled."""

    def __init__(self, body: Body) -> None:
        writers = Counter(buffer for stmt in body for buffer in effects(stmt).writes)
        self.shapes = {buffer: shape for buffer, shape in temporaries(body).items() if writers[buffer] == 1}
        self.formulas: dict[Buffer, Expr] = {}
        self.varying: set[Expr] = set()

    def note(self, stmt: Stmt) -> None:
        match stmt:
            case Map(axes, extents, (Store(buffer, indices, value, None),)):
                if (indices, extents) == (axes, self.shapes.get(buffer)):
                    self.formulas[buffer] = value
                    self.varying.update(axes)

    def ensure(self, term: Expr, above: bool, test: Test, varying: Iterable[Expr], by_type: bool = False) -> Expr:
        """A condition, free of what varies, that an upper or a lower bound of an int passes a test.

        Clamps and remainders give bounds that are meant. Those that come `by_type` may be far from the truth.
        """
        moving = self.varying.union(varying)

        def is_fixed(term: Expr) -> bool:
            return term.stable and moving.isdisjoint(term.free)

        def passes(term: Expr, above: bool, test: Test, depth: int) -> Expr:
            if is_fixed(term):
                return test(cast(term, INT))
            match term if depth < _DEPTH else None:
                case Load(buffer) if buffer in self.formulas:
                    return passes(self.formulas[buffer], above, test, depth + 1)
                case Op("cast", (inner,)) if inner.dtype.is_integer and _holds_all(term, inner):
                    return passes(inner, above, test, depth + 1)
                case Op("min" | "max" as name, pair):
                    a, b = (passes(side, above, test, depth + 1) for side in pair)
                    return a | b if (name == "min") == above else a & b
                case Op("add", (inner, Const(step))) if term.dtype in (INT, I64) and 0 < step < 1 << 32:
                    exact = passes(inner, True, lambda bound: bound <= _ROOM, depth + 2)
                    return exact & passes(inner, above, lambda bound: test(bound + step), depth + 2)
                case Op("mod", (_, divisor)) if is_fixed(divisor):
                    return (cast(divisor, INT) > 0) & test(cast(divisor, INT) - 1 if above else ZERO)
                case Op("and", (_, Const(mask))) if mask >= 0:
                    return test(Const(mask) if above else ZERO)
            low, high = interval(term)
            bound = high if above else low
            return test(Const(bound)) if bound == 0 or (by_type and abs(bound) < 1 << 24) else FALSE

        return passes(term, above, test, 0)


def _holds_all(wide: Expr, narrow: Expr) -> bool:
    return wide.dtype.limits[0] <= narrow.dtype.limits[0] and narrow.dtype.limits[1] <= wide.dtype.limits[1]
