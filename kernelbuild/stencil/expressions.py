"""Prints SymPy expressions as the NumPy code of a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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
_LONGEST_PRODUCT = 8


class Printer:
    """`symbol` spells symbols and accesses, and `table` gives a name to a constant array."""

    def __init__(self, symbol: Callable[[Any], str], table: Callable[[str, bool], str]) -> None:
        self.symbol, self.table = symbol, table

    def __call__(self, node: Any) -> str:
        name = type(node).__name__
        if isinstance(node, sympy.Symbol):
            return self.symbol(node)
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
            return f"{self.table(', '.join(map(_number, values)), node.is_integer)}[{self(index)}]"
        if name in _FOLDS:
            first, *others = map(self, node.args)
            return f"{_FOLDS[name]}(" * len(others) + first + "".join(f", {other})" for other in others)
        if name in _FUNCTIONS:
            return f"{_FUNCTIONS[name]}({', '.join(map(self, node.args))})"
        advice = "evaluate it first, with `.doit()` or `.rewrite()`, or write it with elementary functions"
        raise BuildError(f"a kernel cannot compute {node}", help=advice)

    def product(self, node: Any) -> str:
        factors = sympy.Mul.make_args(node)
        below = [self.power(one.base, -one.exp) for one in factors if one.is_Pow and one.exp.is_negative]
        above = [self(one) for one in factors if not (one.is_Pow and one.exp.is_negative)]
        return f"({' * '.join(above) or '1'}{f' / ({chr(42).join(below)})' * bool(below)})"

    def power(self, base: Any, exponent: Any) -> str:
        text = self(base)
        if exponent.is_Integer and exponent <= _LONGEST_PRODUCT:
            return f"({' * '.join([text] * int(exponent))})" if exponent > 1 else text
        if exponent.is_Rational and exponent.q == 2 and exponent < _LONGEST_PRODUCT:
            return f"({' * '.join([f'np.sqrt({text})', *[text] * (exponent.p // 2)])})"
        return f"({text} ** {self(exponent)})"

    def choice(self, node: Any) -> str:
        *cases, (value, last) = node.args
        if last is not sympy.true:
            raise BuildError(f"{node} has no value where all its conditions fail", help="end it with `(value, True)`")
        return f"({''.join(f'{self(one)} if {self(test)} else ' for one, test in cases)}{self(value)})"


def _number(node: Any) -> str:
    """A Python number, which takes the type of the fields that it meets."""
    if node is sympy.zoo:
        raise BuildError("an expression divides by zero")
    value = int(node) if node.is_Integer else complex(node) if node.is_imaginary or node.has(sympy.I) else float(node)
    text = repr(value).replace("inf", "math.inf").replace("nan", "math.nan")
    return f"({text})" if text.startswith("-") else text
