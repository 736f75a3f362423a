"""Takes integer divisions out of scalar loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.ir import (
    INT,
    U64,
    Assign,
    Body,
    Const,
    Expr,
    For,
    Kernel,
    Op,
    Var,
    While,
    bitcast,
    op,
    select,
)
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.passes.vectorise.scalar_loops import Change, in_loops
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class ReduceDivisions(BodyPass):
    """Divide by a number that is fixed in a loop without dividing: a product gives a guess, and a comparison proves it.

    q = x // n          =>      q = mul_high(x, 2**64 // n + 1), unless x - q * n is out of range
    i = (i + 1) % n     =>      i = select(i + 1 < n, i + 1, i + 1 - n), unless that is out of range
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        multiplies = "wide_products" in unit.context.capabilities.takes

        def change_for(loop: For | While) -> Change:
            varying = local_symbols([loop])
            carried = {x for s in statements(loop.body) if isinstance(s, Assign) for x in _alternatives(s.value)}

            def change(node: Expr) -> Expr:
                if not (isinstance(node, Op) and _is_division(node)):
                    return node
                dividend, divisor = node.args
                if not varying.isdisjoint(divisor.free) or varying.isdisjoint(dividend.free):
                    return node
                if node.name == "mod" and node in carried and (stepped := _round_a_ring(node, loop)) is not None:
                    return stepped
                return _by_product(node) if multiplies else node

            return change

        return body if unit.facts.general else in_loops(body, _is_division, change_for)


def _is_division(node: Expr) -> bool:
    """Narrower numbers are divided quickly enough, and the C compiler deals with constants."""
    if not (isinstance(node, Op) and node.name in ("floordiv", "mod") and node.stable):
        return False
    return node.dtype.lanes == 1 and node.dtype.bits == 64 and not isinstance(node.args[1], Const)


def _alternatives(value: Expr) -> Iterator[Expr]:
    yield value
    if isinstance(value, Op) and value.name == "select":
        yield from value.args[1:]


def _misses(remainder: Expr, divisor: Expr) -> Expr:
    return bitcast(op("max", divisor, 0), U64) <= bitcast(remainder, U64)


def _round_a_ring(node: Op, loop: For | While) -> Expr | None:
    """A position that is kept for the next trip was in range on this one, so one step takes it at most one turn out."""
    moved, length = node.args
    match moved:
        case Op("add" | "sub" as name, (Var() as old, Const(1))) if not (isinstance(loop, For) and old is loop.var):
            is_out, turned = (length <= moved, moved - length) if name == "add" else (moved < 0, moved + length)
            guess = select(is_out, turned, moved)
            return op("rarely", _misses(guess, length), node, guess)
    return None


def _by_product(node: Op) -> Expr:
    """For numbers from 0 to 2**63, the guess is right if their product fits in 64 bits, and else seldom 1 too large."""
    dividend, divisor = (bitcast(x, U64) for x in node.args)
    quotient = op("mul_high", dividend, Const(U64.limits[1], U64) // divisor + 1)
    remainder = dividend - quotient * divisor
    wrong = _misses(remainder, bitcast(divisor, INT)) | (bitcast(dividend, INT) < 0)
    return op("rarely", wrong, node, bitcast(remainder if node.name == "mod" else quotient, node.dtype))
