"""Operations spelt in simpler ones, for scalars and vectors alike, where no one instruction does the job."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from kernelbuild.codegen.linear import Definitions
from kernelbuild.core.ir import (
    F16,
    F32,
    F64,
    FALSE,
    I32,
    MAX_SIZE,
    U16,
    U32,
    U64,
    ZERO,
    Const,
    DType,
    Expr,
    Op,
    bitcast,
    cast,
    constant,
    op,
    select,
)
from kernelbuild.core.ir.dtypes import integer

ROUNDINGS = ("floor", "ceil", "trunc", "rint")


def expand(node: Op, known: Definitions) -> Expr | None:
    """A cast, a minimum or maximum, or a rounding in simpler operations. None if there is no simpler form."""
    match node.name, node.args:
        case "cast", (x,) if x.dtype.is_integer and x.dtype.bits == 64 and node.dtype.scalar is F64:
            return long_to_double(x) if x.dtype.lanes > 1 else None
        case "cast", (x,):
            return conversion(x, node.dtype)
        case "min" | "max" | "fmin" | "fmax", (a, b):
            _, choose = extremum(node.name, node.dtype, known.constant(a), known.constant(b))
            return choose(a, b)
        case name, (x,) if name in ROUNDINGS:
            return rounding(name, x)
    return None


def _bits(x: Expr) -> Expr:
    return bitcast(x, integer("u", x.dtype.bits))


def _sign_bit(x: Expr) -> int:
    return 1 << (x.dtype.bits - 1)


def magnitude(x: Expr) -> Expr:
    return bitcast(_bits(x) & _sign_bit(x) - 1, x.dtype)


def copysign(x: Expr, sign: Expr) -> Expr:
    return bitcast(_bits(magnitude(x)) | _bits(sign) & _sign_bit(x), x.dtype)


def extremum(
    name: str, dtype: DType, first: float | None, second: float | None
) -> tuple[str, Callable[[Expr, Expr], Expr]]:
    """The cheapest form of `min`, `max`, `fmin` or `fmax`, and its name, given the operands that are constants."""

    def plain(a: Expr, b: Expr) -> Expr:
        """As x86 has it: the second operand, unless the first is strictly better."""
        return select(a < b if name.endswith("min") else b < a, a, b)

    if name.startswith("f"):
        return "any", lambda a, b: select(op("ne", b, b), a, plain(a, b))
    if not dtype.is_float or (first is not None and first == first):
        return "plain", plain
    if second == 0:
        # Of two zeros NumPy gives the second, so the operands cannot be swapped.
        return "zero", lambda a, b: select(a <= b if name == "max" else b <= a, b, a)
    if second is not None and second == second:
        return "swapped", lambda a, b: plain(b, a)
    return "any", lambda a, b: select(op("ne", a, a), a, plain(a, b))


def byte_count(itemsize: int, shape: Sequence[Expr]) -> Expr:
    """The bytes of an array, or -1 if it is too big to describe. As in NumPy, an empty array can be too big."""
    count: Expr = Const(itemsize)
    overflowed: Expr = FALSE
    empty = huge = overflowed
    for extent in shape:
        overflowed |= op("mul_overflows", count, factor := op("max", extent, 1))
        count, empty, huge = count * factor, empty | op("eq", extent, 0), huge | (extent > MAX_SIZE)
    return select(overflowed | (empty & huge), -1, select(empty, ZERO, count))


def rounding(name: str, x: Expr) -> Expr:
    """Adding the power of two at which floats stop having fractions rounds to the nearest integer."""
    limit = 2.0 ** np.finfo(x.dtype.numpy).nmant
    size = op("abs", x)
    nearest = select(size < limit, size + limit - limit, size)
    if name == "rint":
        return op("copysign", nearest, x)
    if name == "trunc":
        return op("copysign", select(nearest > size, nearest - 1, nearest), x)
    nearest = op("copysign", nearest, x)
    result = select(nearest > x, nearest - 1, nearest) if name == "floor" else select(nearest < x, nearest + 1, nearest)
    return op("copysign", result, x)


def popcount(x: Expr) -> Expr:
    """Adds neighbouring bits, then pairs of them, and so on."""
    count, ones = _bits(x), (1 << x.dtype.bits) - 1
    for width in (1 << step for step in range(x.dtype.bits.bit_length() - 1)):
        fields = ones // ((1 << width) + 1)
        count = (count & fields) + (op("shr", count, width) & fields)
    return bitcast(count, x.dtype)


def shift(name: str, x: Expr, count: Expr) -> Expr:
    """A constant shift for each bit of the count."""
    for places in (1 << bit for bit in range(x.dtype.bits.bit_length() - 1)):
        x = select(op("eq", count & places, 0), x, op(name, x, places))
    return x


def overflows(name: str, a: Expr, b: Expr) -> Expr:
    if name == "add_overflows":
        return (a + b ^ a) & (a + b ^ b) < 0
    return (a ^ b) & (a - b ^ a) < 0


def conversion(x: Expr, target: DType) -> Expr | None:
    """A cast as a chain of simpler ones, or None if it is one of the simple ones."""
    source, target = x.dtype.scalar, target.scalar
    if target.kind == "b":
        return op("ne", _bits(x) & 0x7FFF if source is F16 else x, 0)
    if source is F16:
        return cast(_from_half(x), target)
    if target is F16:
        return _to_half(x if source.is_float else cast(x, F32))
    if source.is_float and target.is_integer and (target.bits < 32 or target is U32):
        return cast(cast(x, integer("i", 64) if target is U32 else I32), target)
    if source.is_float and target is U64:
        signed = integer("i", 64)
        return select(x >= 2.0**63, _bits(cast(x - 2.0**63, signed)) ^ 1 << 63, _bits(cast(x, signed)))
    if x.dtype.lanes == 1 or not target.is_float:
        return None
    if source.kind == "b":
        return bitcast(select(x, _bits(constant(1, target.vector(x.dtype.lanes))), 0), target)
    if source.is_integer and source.bits < 32:
        return cast(cast(x, I32), target)
    if source is U32:
        return cast(cast(op("shr", x, 16), I32), target) * 65536 + cast(cast(x & 0xFFFF, I32), target)
    return None


def long_to_double(x: Expr) -> Expr:
    """Each half becomes the fraction of a float, so that only the last addition rounds."""
    # Flipping the sign bit adds this to a signed number, which makes it unsigned.
    bias = 1 << 63 if x.dtype.kind == "i" else 0
    low = bitcast(_bits(x) & 0xFFFFFFFF | 0x433 << 52, F64)
    high = bitcast(op("shr", _bits(x), 32) ^ (0x453 << 52 | bias >> 32), F64)
    return high - (2.0**84 + 2.0**52 + bias) + low


def _from_half(x: Expr) -> Expr:
    bits = cast(_bits(x), I32)
    size = bits & 0x7FFF
    normal = op("shl", size, 13) + select(size >= 0x7C00, constant(224 << 23, size.dtype), 112 << 23)
    subnormal = bitcast(cast(size, F32) * 2.0**-24, I32)
    return bitcast(select(size < 0x400, subnormal, normal) | op("shl", bits & 0x8000, 16), F32)


def _to_half(x: Expr) -> Expr:
    info = np.finfo(x.dtype.numpy)
    dropped, rebias = info.nmant - 10, (info.maxexp - 16) << info.nmant
    size = op("abs", x)
    to_even = (op("shr", _bits(size), dropped) & 1) + ((1 << (dropped - 1)) - 1)
    normal = op("shr", _bits(size) - rebias + to_even, dropped)
    # The last place of this number is that of a subnormal f16.
    shifter = constant(2.0 ** (info.nmant - 24), x.dtype)
    finite = select(size < 2.0**-14, _bits(size + shifter) - _bits(shifter), normal)
    result = select(size < 65536, finite, select(op("ne", x, x), constant(0x7E00, finite.dtype), 0x7C00))
    return bitcast(cast(result | op("shr", _bits(x), x.dtype.bits - 16) & 0x8000, U16), F16)
