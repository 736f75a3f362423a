"""Prints SymPy expressions as the NumPy code of a kernel."""

from __future__ import annotations

from typing import Any, Protocol

import sympy
from sympy.core.relational import Relational

from kernelbuild.core.errors import BuildError
from kernelbuild.stencil.fields import Lookup

_SAME = "sin cos tan sinh cosh tanh exp log floor sign conjugate expm1 log1p log2 log10 exp2 hypot".split()  # noqa: SIM905
_FUNCTIONS = {
    **{name: f"np.{name}" for name in _SAME},
    **{name: f"np.arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{
        "Abs": "np.abs",
        "ceiling": "np.ceil",
        "Mod": "np.mod",
        "re": "np.real",
        "im": "np.imag",
        "Not": "np.logical_not",
    },
    **{name: f"math.{name}" for name in ("erf", "erfc", "gamma")},
}
_FOLDS = {"Max": "np.maximum", "Min": "np.minimum", "And": "np.logical_and", "Or": "np.logical_or"}
_RECIPROCALS = {"cot": "tan", "sec": "cos", "csc": "sin", "coth": "tanh", "sech": "cosh", "csch": "sinh"}
_LONGEST_PRODUCT = 8


class Scope(Protocol):
    def read(self, symbol: Any) -> str:
        """The value of a symbol or an access."""

    def item(self, values: str, whole: bool, index: str) -> str:
        """An item of a constant table."""

    def is_exact(self, node: Any) -> bool:
        """Whether an expression has only numbers and integers in it, so that Python's arithmetic would apply."""


class Printer:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def __call__(self, node: Any) -> str:
        name = type(node).__name__
        if isinstance(node, sympy.Symbol):
            return self.scope.read(node)
        if node in (sympy.true, sympy.false):
            return str(bool(node))
        if isinstance(node, sympy.Expr) and node.is_number:
            return _number(node)
        if node.is_Add:
            signed = [("-", -term) if term.could_extract_minus_sign() else ("+", term) for term in node.args]
            text = " ".join(f"{sign} {self(term)}" for sign, term in sorted(signed, key=lambda pair: pair[0]))
            return f"({text.removeprefix('+ ')})"
        if node.is_Mul or (node.is_Pow and node.exp.is_negative):
            return self.product(node)
        if node.is_Pow:
            return self.power(node.base, node.exp)
        if isinstance(node, Relational):
            return f"({self(node.lhs)} {node.rel_op} {self(node.rhs)})"
        if isinstance(node, sympy.Piecewise):
            return self.choice(node)
        if isinstance(node, Lookup):
            index, *values = node.args
            return self.scope.item(", ".join(map(_number, values)), node.is_integer, f"int({self(index)})")
        if isinstance(node, sympy.Heaviside):
            return self(node.rewrite(sympy.Piecewise))
        if name in _RECIPROCALS:
            return f"(1 / np.{_RECIPROCALS[name]}({self(node.args[0])}))"
        if name in _FOLDS:
            first, *others = map(self, node.args)
            return f"{_FOLDS[name]}(" * len(others) + first + "".join(f", {other})" for other in others)
        if name in _FUNCTIONS:
            return f"{_FUNCTIONS[name]}({', '.join(map(self, node.args))})"
        advice = "evaluate it first, with `.doit()` or `.rewrite()`, or write it with elementary functions"
        raise BuildError(f"a kernel cannot compute {node}", help=advice)

    def product(self, node: Any) -> str:
        factors = sympy.Mul.make_args(node)
        divisors = [one for one in factors if one.is_Pow and one.exp.is_negative]
        above = " * ".join(self(one) for one in factors if one not in divisors) or "1"
        below = " * ".join(self.power(one.base, -one.exp) for one in divisors)
        if divisors and all(map(self.scope.is_exact, divisors)):
            return f"np.divide({above}, {below})"
        return f"({above} / ({below}))" if divisors else f"({above})"

    def power(self, base: Any, exponent: Any) -> str:
        text = self(base)
        if exponent.is_Integer and 0 < exponent <= _LONGEST_PRODUCT:
            return f"({' * '.join([text] * int(exponent))})" if exponent > 1 else text
        if exponent.is_Rational and exponent.q == 2 and exponent < _LONGEST_PRODUCT:
            return f"({' * '.join([f'np.sqrt({text})', *[text] * (exponent.p // 2)])})"
        if self.scope.is_exact(base) and self.scope.is_exact(exponent):
            return f"np.power(float({text}), {self(exponent)})"
        return f"({text} ** {self(exponent)})"

    def choice(self, node: Any) -> str:
        *cases, (value, last) = node.args
        if last is not sympy.true:
            raise BuildError(f"{node} has no value where all its conditions fail", help="end it with `(value, True)`")
        return f"({''.join(f'{self(one)} if {self(test)} else ' for one, test in cases)}{self(value)})"


def _number(node: Any) -> str:
    """A Python number, which takes the type of the fields that it meets."""
    if node.has(sympy.zoo):
        raise BuildError("an expression divides by zero")
    try:
        value: complex = int(node) if node.is_Integer and abs(node) < 2**63 else complex(node)
    except TypeError:
        raise BuildError(f"{node} has no value as a number") from None
    value = value if value.imag and node is not sympy.nan else value.real
    text = repr(value).replace("inf", "math.inf").replace("nan", "math.nan")
    return f"({text})" if text.startswith("-") else text
