"""Proves that a polynomial is not negative, by eliminating its atoms one at a time, innermost first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain

from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import INT, ZERO, Expr, Op
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.rewrite.polynomial import Polynomial, polynomial
from kernelbuild.core.rewrite.ranges import Bounds, span

_DEFINED = ("min", "max", "floordiv", "mod", "wrap", "shr")
"""The operations whose results the prover can bound by their operands."""


def rank(atom: Expr, depths: Mapping[Expr, int]) -> tuple[int, int, int]:
    """A total order in which an atom comes after the loops outside it and after its own operands."""
    if "size" not in atom.memo:
        atom.memo["size"] = len(nodes(atom))
    return max(map(depths.__getitem__, depths.keys() & atom.free), default=0), atom.memo["size"], atom.key


def alternatives(atom: Expr) -> list[Expr]:
    """Expressions of which the atom always equals one, if there are such."""
    match atom:
        case Op("min" | "max" | "broadcast", (a, b)) | Op("select", (_, a, b)):
            return [a, b]
        case Op("stretch", (index, _)):
            return [index, ZERO]
    return []


class Prover:
    """Searches under fixed facts, each with a budget of steps. It never says yes wrongly, and may fail to say yes."""

    def __init__(
        self, inequalities: Mapping[Expr, tuple[Polynomial, ...]], depths: Mapping[Expr, int], bounds: Bounds
    ) -> None:
        self.inequalities, self.depths, self.bounds = inequalities, depths, bounds
        self.steps = 0
        self._answers: dict[frozenset[object], bool] = {}
        self._ranks: dict[Expr, tuple[int, int, int]] = {}

    def proves(self, value: Polynomial) -> bool:
        question = frozenset(value.terms.items())
        if question not in self._answers:
            self.steps = CAPS.prover_steps
            self._answers[question] = self.nonnegative(value)
        return self._answers[question]

    def nonnegative(self, value: Polynomial, used: tuple[Polynomial | None, ...] = ()) -> bool:
        low, high = span(value, self.bounds)
        if low >= 0:
            return True
        self.steps -= 1
        if high < 0 or self.steps < 0 or len(used) > CAPS.prover_depth:
            return False
        atom = max(chain.from_iterable(value.terms), key=self._rank)
        slope, rest = value.split(atom)
        deeper = (*used, None)
        if step := slope.constant:
            sign = 1 if step > 0 else -1
        elif self.nonnegative(slope, deeper):
            sign = 1
        else:
            sign = -1 if self.nonnegative(-slope, deeper) else 0
        for fact in self.known(atom, deeper) if sign else ():
            if fact in used:
                continue
            factor = fact.slope(atom)
            # Taking away a multiple of a fact cancels the atom. Over the integers, k * v > -k is enough for v >= 0.
            if (k := (factor.constant or 0) * sign) > 0:
                left = (value * k).plus(fact, -abs(step)) if step else (value * k).plus(fact * slope, -sign)
                if self.nonnegative(left + (k - 1), (*used, fact)):
                    return True
            elif factor.terms == slope.terms and self.nonnegative(value - fact, (*used, fact)):
                return True
        cases = alternatives(atom)
        if cases and all(self.nonnegative(slope * polynomial(case) + rest, deeper) for case in cases):
            return True
        if sign == 0:
            return False
        least, greatest = self.bounds(atom)
        return self.nonnegative(slope * (greatest if sign < 0 else least) + rest, deeper)

    def _rank(self, atom: Expr) -> tuple[int, int, int]:
        return self._ranks.get(atom) or self._ranks.setdefault(atom, rank(atom, self.depths))

    def known(self, atom: Expr, used: tuple[Polynomial | None, ...]) -> Iterator[Polynomial]:
        """Polynomials that mention the atom and are not negative."""
        yield from self.inequalities.get(atom, ())[: CAPS.facts_per_atom]
        if not isinstance(atom, Op) or atom.args[0].dtype is not INT or atom.name not in _DEFINED:
            return
        this, a, b = polynomial(atom), polynomial(atom.args[0]), polynomial(atom.args[-1])
        match atom.name:
            case "min":
                yield from (a - this, b - this)
            case "max":
                yield from (this - a, this - b)
            case "floordiv" if self.nonnegative(b - 1, used):
                yield from (a - this * b, this * b + b - 1 - a)
            case "shr" if (places := b.constant) is not None and 0 <= places < 32:
                yield from (a - this * (1 << places), (this + 1) * (1 << places) - 1 - a)
            case "mod" if self.nonnegative(b - 1, used):
                yield b - 1 - this
            case "wrap":
                if self.nonnegative(a + b, used):
                    yield this
                if self.nonnegative(b - 1 - a, used):
                    yield b - 1 - this
