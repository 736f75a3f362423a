"""`int` expressions as polynomials, whose atoms are whatever is not a sum or a product."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import INT, ZERO, Const, Expr, Op, fold
from kernelbuild.core.ir.walk import nodes

Monomial = tuple[Expr, ...]

_RING = ("add", "sub", "mul", "neg")


class Polynomial:
    """Integer coefficients by monomial. Its arithmetic is exact."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms if all(terms.values()) else {monomial: n for monomial, n in terms.items() if n}

    def __add__(self, other: Polynomial | int) -> Polynomial:
        terms = dict(self.terms)
        for monomial, factor in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Polynomial(terms)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        terms = dict(self.terms)
        for monomial, factor in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) - factor
        return Polynomial(terms)

    def __neg__(self) -> Polynomial:
        return Polynomial({monomial: -factor for monomial, factor in self.terms.items()})

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return self if other == 1 else Polynomial({monomial: n * other for monomial, n in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right, key=lambda atom: atom.key)) if left and right else left + right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Polynomial(terms)

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.offset

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def atoms(self) -> list[Expr]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    @property
    def representable(self) -> bool:
        """Whether every coefficient fits in an `int`."""
        return all(INT.limits[0] <= factor <= INT.limits[1] for factor in self.terms.values())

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

    def divide(self, divisor: int) -> tuple[Polynomial, Polynomial]:
        """`whole` and `rest` such that this is `whole * divisor + rest`, with no term of `rest` a multiple."""
        whole = Polynomial({monomial: n // divisor for monomial, n in self.terms.items() if n % divisor == 0})
        return whole, self - whole * divisor

    def expression(self) -> Expr:
        """The canonical expression: equal polynomials give the same object."""
        order = sorted(self.terms.items(), key=lambda term: (not term[0], term[1] < 0, [a.key for a in term[0]]))
        return sum_of(order)


def sum_of(terms: Iterable[tuple[Monomial, int]]) -> Expr:
    """The terms added from left to right."""
    total: Expr | None = None
    for monomial, factor in terms:
        subtract = total is not None and INT.limits[0] < factor < 0
        factor = -factor if subtract else factor
        term = fold("mul", monomial if monomial and factor == 1 else (*monomial, Const(factor)), ZERO)
        total = term if total is None else total - term if subtract else total + term
    return ZERO if total is None else total


def _terms(value: Polynomial | int) -> Mapping[Monomial, int]:
    return {(): value} if isinstance(value, int) else value.terms


def is_ring(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in _RING and expr.dtype is INT


def polynomial(expr: Expr) -> Polynomial:
    """The polynomial of a scalar `int`. A sum or product that would grow too large stays whole, as an atom."""
    known: Polynomial | None = expr.memo.get("polynomial")
    if known is not None:
        return known
    if not is_ring(expr):
        return Polynomial({(): expr.value} if isinstance(expr, Const) else {(expr,): 1})
    for node in nodes(expr, enter=lambda node: is_ring(node) and "polynomial" not in node.memo):
        assert isinstance(node, Op)
        first, second = polynomial(node.args[0]), polynomial(node.args[-1])
        if node.name == "mul":
            result = first * second
        else:
            result = -first if node.name == "neg" else first + second if node.name == "add" else first - second
        small = len(result.terms) <= CAPS.polynomial_terms and result.degree <= CAPS.polynomial_degree
        node.memo["polynomial"] = result if small and result.representable else Polynomial({(node,): 1})
    found: Polynomial = expr.memo["polynomial"]
    return found


def slope(expr: Expr, var: Expr) -> Expr | None:
    """How much an `int` grows with each step of a variable, or None if it is not affine in it."""
    factor, rest = polynomial(expr).split(var)
    affine = not any(var in atom.free for atom in (*factor.atoms, *rest.atoms))
    return factor.expression() if affine else None
