"""Library functions as straight-line IR, which vectorises and fuses like any other, within 4 ulp everywhere.

The code rounds on purpose, as in `x + c - c`, so its sums must not be reassociated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelbuild.core.ir import F32, F64, Expr
from kernelbuild.core.library.vector_math import exponential, logarithm, special, trigonometric
from kernelbuild.core.library.vector_math.arithmetic import Arithmetic

FUNCTIONS: dict[str, Callable[..., Expr | None]] = {
    name: getattr(module, name)
    for module, names in (
        (exponential, "exp exp2 expm1 sinh cosh tanh"),
        (logarithm, "log log2 log10 log1p asinh acosh atanh"),
        (special, "pow cbrt erf erfc fmod"),
        (trigonometric, "sin cos tan atan atan2 asin acos hypot"),
    )
    for name in names.split()
}


def expand(name: str, args: Sequence[Expr], fused: bool) -> Expr | None:
    """A scalar operation of `ops.MATH` in simpler ones, or None if it is left to C's library.

    `fused` allows `fma`. An operation of `ops.MATH` in the result serves rare arguments, and is not to be expanded.
    """
    if name not in FUNCTIONS or args[0].dtype not in (F32, F64):
        return None
    return FUNCTIONS[name](Arithmetic(args[0].dtype, fused), *args)
