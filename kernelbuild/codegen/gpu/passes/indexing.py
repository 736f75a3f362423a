"""The indexing schemes: which group and which thread runs each iteration of a nest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from kernelbuild.codegen.gpu.options import THREADS, Indexing
from kernelbuild.codegen.gpu.passes.bounds import blocks, clamp
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, may_overlap, over, tell, walks_along
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import why_order_hangs
from kernelbuild.core.ir import Body, Const, Expr, For, If, Let, Stmt, Var, fold, op
from kernelbuild.core.ir.statements import LoopKind
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Unit

_ROW = 64
"""The most threads along x, where the nest has other axes to fill a group with."""


def along_axes(kind: str, extents: Sequence[tuple[Var, Expr]], body: Body, at: Stmt) -> Body:
    """Loops of one kind, given for x, y and z in that order."""
    for axis, (var, extent) in zip("xyz", extents, strict=False):
        body = (For(var, ir.ZERO, extent, body, cast(LoopKind, f"{kind}_{axis}"), at=at.at),)
    return body


def _dimensions(nest: Nest, most: int) -> list[Nest]:
    """The innermost loops one by one, and then all that remain as one."""
    single = [nest.only([loop]) for loop in nest.loops[:0:-1][: most - 1]]
    return [*single, nest.only(nest.loops[: len(nest.loops) - len(single)])]


def _define(part: Nest, flat: Expr) -> list[Stmt]:
    return [Let(var, value) for var, value in part.place(flat).items()]


@dataclass(frozen=True)
class CoalesceAccesses(KernelPass):
    """Put the loop with unit stride innermost, so that neighbouring threads touch neighbouring elements.

    for j in independent(0, m):                         for i in independent(0, n):
        for i in independent(0, n): a[i, j] = 0     =>      for j in independent(0, m): a[i, j] = 0
    """

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        found = accesses(nest.body)

        def score(loop: For) -> int:
            return sum(2 if access.writes else 1 for access in found if walks_along(access.indices, {loop.var}))

        best = max(reversed(nest.loops), key=score)
        if best is nest.loops[-1] or why_order_hangs(nest.loops[0]):
            return None
        unit.remark(best.at, "moved innermost, so that neighbouring threads touch neighbouring elements")
        return nest.only([*(loop for loop in nest.loops if loop is not best), best]).rebuilt(nest.body)


@dataclass(frozen=True)
class MapToGrid(KernelPass):
    """Give each iteration of a nest of independent loops to a thread, by one of the indexing schemes.

    for i in independent(0, n):             for group in groups_x(0, (n + 255) // 256):
        a[i] = 0                    =>          for thread in threads_x(0, 256):
                                                    if group * 256 + thread < n: ...
    """

    optional = False
    general = True

    indexing: Indexing = "auto"
    block: tuple[int, ...] = ()
    strided: bool = False
    """Whether the number of groups will be set by hand."""

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        outer, scheme = nest.loops[0], self.indexing.removeprefix("grid_strided_")
        # A strided kernel stops soon after a failure, however many iterations remain.
        raises = effects(outer).raises
        strided = self.strided or raises or scheme != self.indexing
        if nest.outside.general or may_overlap(outer, nest.outside, unit):
            scheme, strided = "linear1d", True
        elif scheme == "auto":
            # Of several failures, a flat range reports the first.
            scheme = "linear1d" if raises or len(nest.loops) == 1 else "linear3d"
        how = f"grid-strided {scheme}" if strided else scheme
        tell(unit, nest.outside, outer, f"a kernel, indexed as {how}")
        kind = "strided" if strided else "groups"
        if scheme == "blockwise4d":
            return self.blockwise(nest, kind, unit)
        return self.linear(nest, _dimensions(nest, 1 if scheme == "linear1d" else 3), kind, unit)

    def sizes(self, extents: list[Expr]) -> list[Expr]:
        """The threads along each axis. A narrow axis leaves its share to the next."""
        if len(extents) == 1:
            return [Const(math.prod(self.block) if self.block else THREADS)]
        if self.block:
            return [Const(size) for size in (*self.block, 1, 1)[: len(extents)]]
        sizes: list[Expr] = []
        for extent, most in zip(extents, (_ROW, THREADS, 64), strict=False):
            sizes.append(clamp(extent, 1, op("min", Const(THREADS) // fold("mul", sizes, ir.ONE), most)))
        return sizes

    def linear(self, nest: Nest, parts: list[Nest], kind: str, unit: Unit) -> Body:
        names, before = unit.names, list[Stmt]()
        groups, threads, inside, places = [], [], list[Expr](), list[Stmt]()
        for part, size in zip(parts, self.sizes([part.total for part in parts]), strict=True):
            if not isinstance(size, Const):
                before.append(Let(named := names.var("block"), size))
                size = named
            group, thread = names.var("group"), names.var("thread")
            groups.append((group, blocks(part.total, size)))
            threads.append((thread, size))
            inside.append(group * size + thread < part.total)
            places += _define(part, group * size + thread)
        body = along_axes("threads", threads, (If(fold("and", inside, ir.TRUE), (*places, *nest.body)),), nest.loops[0])
        return (*before, *along_axes(kind, groups, body, nest.loops[0]))

    def blockwise(self, nest: Nest, kind: str, unit: Unit) -> Body:
        """A group for each row, whose threads stride along it."""
        row, width = nest.only(nest.loops[-1:]), math.prod(self.block) if self.block else THREADS
        parts = _dimensions(nest.only(nest.loops[:-1]), 3)
        groups = [(unit.names.var("group"), part.total) for part in parts]
        places = [stmt for part, (group, _) in zip(parts, groups, strict=True) for stmt in _define(part, group)]

        def strides(thread: Var) -> Body:
            steps = blocks(row.total - thread, width)
            return (over("serial", steps, unit, lambda step: (*_define(row, thread + step * width), *nest.body)),)

        threads = replace(over("threads_x", simplify(op("min", row.total, width)), unit, strides), at=nest.at)
        return along_axes(kind, groups, (*places, threads), nest.loops[0])
