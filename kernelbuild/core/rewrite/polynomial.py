"""`int` expressions as polynomials, whose atoms are whatever is not a sum or a product."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from operator import attrgetter

from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import INT, ZERO, Const, Expr, Op
from kernelbuild.core.ir.walk import nodes

Monomial = tuple[Expr, ...]

_RING = ("add", "sub", "mul", "neg")
_LEAST, _GREATEST = INT.limits
_KEY = attrgetter("key")


class Polynomial:
    """Integer coefficients by monomial, none of them 0. Its arithmetic is exact."""

    __slots__ = ("_slopes", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms

    @staticmethod
    def of(number: int) -> Polynomial:
        return Polynomial({(): number} if number else {})

    def plus(self, other: Polynomial, times: int) -> Polynomial:
        """This, and a multiple of another."""
        terms = self.terms.copy()
        for monomial, factor in other.terms.items():
            if total := terms.get(monomial, 0) + factor * times:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Polynomial(terms)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return self.plus(_ONE, other) if other else self
        return self.plus(other, 1)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other if isinstance(other, int) else self.plus(other, -1)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return self if other == 1 else Polynomial({m: n * other for m, n in self.terms.items() if other})
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right, key=_KEY)) if left and right else left + right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Polynomial(terms if all(terms.values()) else {monomial: n for monomial, n in terms.items() if n})

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def atoms(self) -> list[Expr]:
        return list(dict.fromkeys(chain.from_iterable(self.terms)))

    @property
    def representable(self) -> bool:
        """Whether every coefficient fits in an `int`."""
        return not self.terms or (min(self.terms.values()) >= _LEAST and max(self.terms.values()) <= _GREATEST)

    def split(self, atom: Expr) -> tuple[Polynomial, Polynomial]:
        """`slope` and `rest` such that this is `slope * atom + rest`, with the atom not in `rest`."""
        slope, rest = {}, {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                slope[monomial[:at] + monomial[at + 1 :]] = factor
            else:
                rest[monomial] = factor
        return Polynomial(slope), Polynomial(rest)

    def slope(self, atom: Expr) -> Polynomial:
        """The first part of `split`, which is remembered: the prover asks each fact for it again and again."""
        if not hasattr(self, "_slopes"):
            self._slopes: dict[Expr, Polynomial] = {}
        return self._slopes.get(atom) or self._slopes.setdefault(atom, self.split(atom)[0])

    def divide(self, divisor: int) -> tuple[Polynomial, Polynomial]:
        """`whole` and `rest` such that this is `whole * divisor + rest`, with no term of `rest` a multiple."""
        whole = Polynomial({monomial: n // divisor for monomial, n in self.terms.items() if n % divisor == 0})
        return whole, self - whole * divisor

    def expression(self) -> Expr:
        """The canonical expression: equal polynomials give the same object."""
        order = sorted(self.terms.items(), key=lambda term: (not term[0], term[1] < 0, [a.key for a in term[0]]))
        return sum_of(order)


_ONE = Polynomial.of(1)


def sum_of(terms: Iterable[tuple[Monomial, int]]) -> Expr:
    """The terms added from left to right."""
    total: Expr | None = None
    for monomial, factor in terms:
        subtract = total is not None and _LEAST < factor < 0
        factor = -factor if subtract else factor
        term, *others = monomial if monomial and factor == 1 else (*monomial, Const(factor))
        for other in others:
            term = Op("mul", (term, other), INT)
        total = term if total is None else Op("sub" if subtract else "add", (total, term), INT)
    return ZERO if total is None else total


def is_ring(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in _RING and expr.dtype is INT


def polynomial(expr: Expr) -> Polynomial:
    """The polynomial of a scalar `int`. A sum or product that would grow too large stays whole, as an atom."""
    known: Polynomial | None = expr.memo.get("polynomial")
    if known is not None:
        return known
    if not is_ring(expr):
        return Polynomial.of(expr.value) if isinstance(expr, Const) else Polynomial({(expr,): 1})
    for node in nodes(expr, enter=lambda node: is_ring(node) and "polynomial" not in node.memo):
        assert isinstance(node, Op)
        first, second = polynomial(node.args[0]), polynomial(node.args[-1])
        if node.name == "mul":
            result = first * second
        elif node.name == "neg":
            result = -first
        else:
            result = first + second if node.name == "add" else first - second
        small = len(result.terms) <= CAPS.polynomial_terms and result.degree <= CAPS.polynomial_degree
        node.memo["polynomial"] = result if small and result.representable else Polynomial({(node,): 1})
    found: Polynomial = expr.memo["polynomial"]
    return found


def slope(expr: Expr, var: Expr) -> Expr | None:
    """How much an `int` grows with each step of a variable, or None if it is not affine in it."""
    factor, rest = polynomial(expr).split(var)
    affine = not any(var in atom.free for atom in (*factor.atoms, *rest.atoms))
    return factor.expression() if affine else None
