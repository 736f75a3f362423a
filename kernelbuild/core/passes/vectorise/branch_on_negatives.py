"""Deals with negative indices where a bounds test has failed, so that other indices never wait for them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.ir import (
    INT,
    U64,
    Assign,
    Body,
    Check,
    Expr,
    For,
    If,
    Kernel,
    Let,
    Op,
    Stmt,
    Symbol,
    While,
    bitcast,
    op,
)
from kernelbuild.core.ir.walk import expressions, map_bodies, map_operands, nodes, replacer
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Unit


@dataclass(frozen=True)
class BranchOnNegatives(BodyPass):
    """Give an index that changes in a scalar loop one unsigned test, and wrap it only if that fails.

    check((-n <= i) & (i < n))              k: cell = i
    x = a[wrap(i, n)]               =>      if guard(unsigned(i) < n): pass
                                            else: check((-n <= i) & (i < n)); k = wrap(i, n)
                                            x = a[k]
    """

    owners = (Kernel,)
    tunable = cpu_only = True

    def rewrite(self, body: Body, unit: Unit) -> Body:
        wraps: dict[Expr, list[Op]] = defaultdict(list)
        for node in () if unit.facts.general else nodes(*expressions(body)):
            if isinstance(node, Op) and node.name == "wrap" and node.dtype is INT and node.stable:
                wraps[node.args[0]].append(node)

        def block(stmts: Body, varying: set[Symbol], known: dict[Expr, Expr]) -> Body:
            result, change = list[Stmt](), replacer(known)
            for stmt in stmts:
                wrap = checked_wrap(stmt, wraps) if isinstance(stmt, Check) else None
                stmt = map_operands(stmt, change) if known else stmt
                if wrap is not None and wrap not in known and not varying.isdisjoint(wrap.args[0].free):
                    index, extent = map(change, wrap.args)
                    cell, position = unit.names.var("position", INT, "cell"), unit.names.var("position")
                    is_usual = bitcast(index, U64) < bitcast(simplify(op("max", extent, 0)), U64)
                    unusual = If(is_usual, (), (stmt, Assign(cell, change(wrap))), versioned=True, at=stmt.at)
                    result += Let(cell, index, at=stmt.at), unusual, Let(position, cell, at=stmt.at)
                    change = replacer(known := {**known, wrap: position})
                else:
                    inner = local_symbols([stmt]) if isinstance(stmt, For | While) else varying
                    result.append(map_bodies(stmt, lambda body: block(body, inner, known)))  # noqa: B023
            return tuple(result)

        return block(body, set(), {}) if wraps else body


def checked_wrap(check: Check, wraps: dict[Expr, list[Op]]) -> Op | None:
    """The wrapped index whose range a check tests, if it tests nothing else."""
    parts = set(conjuncts(check.condition))
    for wrap in (wrap for part in conjuncts(check.condition) for side in part.args for wrap in wraps.get(side, ())):
        index, extent = wrap.args
        if parts <= {simplify(-extent <= index), simplify(index < extent)}:
            return wrap
    return None
