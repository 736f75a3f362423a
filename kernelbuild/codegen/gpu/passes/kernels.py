"""The last steps, once kernels are split from the host: launch sizes, images, unrolling and barriers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from kernelbuild.core import ir
from kernelbuild.core.analysis.cost import size
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Buffer, Const, Expr, For, Intrinsic, Kernel, Stmt, fold, op
from kernelbuild.core.ir.statements import is_grid
from kernelbuild.core.ir.walk import bodies, loads, map_bodies, operands, rewrite_statements, statements
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import BodyPass, Context, Pass, Unit


def is_threads(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind.startswith("threads")


@dataclass(frozen=True)
class SizeLaunches(Pass):
    """Give each launch its groups and threads, as expressions of the shapes."""

    optional = False

    grid: tuple[int, ...] = ()
    """The groups of a strided kernel, where they are set by hand."""
    groups: int = 4096
    """The most groups that a strided kernel has otherwise."""

    def run(self, function: ir.Function, context: Context) -> ir.Function:
        kernels = {kernel.name: kernel for kernel in function.kernels}

        def visit(stmt: Stmt) -> Body:
            return (self.sized(stmt, kernels[stmt.kernel]) if isinstance(stmt, ir.Launch) else stmt,)

        routines = tuple(replace(one, body=rewrite_statements(one.body, visit)) for one in function.routines)
        return replace(function, body=rewrite_statements(function.body, visit), routines=routines)

    def sized(self, launch: ir.Launch, kernel: Kernel) -> ir.Launch:
        loops = [stmt for stmt in statements(kernel.body) if isinstance(stmt, For)]
        grid, block = list[Expr](), list[Expr]()
        for at, axis in enumerate("xyz"):
            groups = next((loop for loop in loops if is_grid(loop) and loop.kind[-1] == axis), None)
            extent: Expr = groups.stop if groups else ir.ONE
            if groups and groups.kind.startswith("strided"):
                room = op("max", Const(self.groups) // op("max", fold("mul", grid, ir.ONE), 1), 1)
                extent = Const((*self.grid, 1, 1)[at]) if self.grid else op("min", extent, room)
            grid.append(simplify(extent))
            widths = dict.fromkeys(loop.stop for loop in loops if loop.kind == f"threads_{axis}")
            block.append(simplify(fold("max", widths, ir.ONE)))
        # Nothing decides by the work any more.
        return replace(launch, work=Const(0.0, ir.F64), grid=tuple(grid), block=tuple(block))


@dataclass(frozen=True)
class ReadImages(BodyPass):
    """Read the f32 arrays that a kernel does not write through images of float4, which have a cache of their own."""

    owners = (Kernel,)

    enabled: bool = False
    most: int = 8

    def rewrite(self, body: Body, unit: Unit) -> Body:
        kernel, done, grid = unit.owner, effects(*body), unit.context.capabilities.grid
        if not (self.enabled and grid and grid.images and isinstance(kernel, Kernel)) or kernel.general:
            return body
        written = {source for buffer in done.writes for source in unit.memory.sources(buffer)}
        chosen = [x for x in kernel.exclusive if x.dtype is ir.F32 and x in done.reads - written][: self.most]
        if chosen:
            names = ", ".join(f"`{ir.names.stem(buffer.name)}`" for buffer in chosen)
            unit.remark(next(stmt.at for stmt in statements(body) if is_grid(stmt)), f"reads {names} as images")
        return (*(Intrinsic("image", (buffer,)) for buffer in chosen), *body)


@dataclass(frozen=True)
class UnrollLoops(BodyPass):
    """Unroll the short innermost loops of kernels, so that a thread has several loads under way at once."""

    owners = (Kernel,)

    tunable = True

    budget: int = 100
    """The most code in one iteration."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For) or is_grid(stmt) or is_threads(stmt):
                return (stmt,)
            done = effects(*stmt.body)
            few = not isinstance(stmt.stop, Const) and unit.facts.interval(simplify(stmt.stop - stmt.start))[1] <= 8
            if few or done.loops or done.raises or done.exits or not done.reads or size(stmt.body) > self.budget:
                return (stmt,)
            if stmt.at:
                unit.remark(stmt.at, "unrolled")
            return (replace(stmt, kind="unrolled"),)

        return body if unit.facts.general else rewrite_statements(body, visit)


@dataclass(frozen=True)
class _Pending:
    """What the threads of a group have read and written since they last met."""

    reads: frozenset[Buffer] = frozenset()
    writes: frozenset[Buffer] = frozenset()

    def __or__(self, other: _Pending) -> _Pending:
        return _Pending(self.reads | other.reads, self.writes | other.writes)


@dataclass(frozen=True)
class InsertBarriers(BodyPass):
    """Make the threads of a group wait for each other wherever one may touch what another has written.

    for t in threads_x(0, 32): tile[t] = a[t]           for t in threads_x(0, 32): tile[t] = a[t]
    for t in threads_x(0, 32): b[t] = tile[31 - t]  =>  barrier()
                                                        for t in threads_x(0, 32): b[t] = tile[31 - t]
    """

    owners = (Kernel,)
    optional = False

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return _Barriers(body, unit).block(body, _Pending())[0]


class _Barriers:
    def __init__(self, body: Body, unit: Unit) -> None:
        self.memory, self.facts = unit.memory, unit.facts
        self.spaces = {stmt.buffer: stmt.space for stmt in statements(body) if isinstance(stmt, ir.Allocate)}
        self.together = any(map(is_threads, statements(body)))

    def touched(self, stmt: Stmt, whole: bool) -> _Pending:
        reads = effects(stmt).reads if whole else {load.buffer for load in loads(*operands(stmt))}
        shared = (
            frozenset(buffer for buffer in buffers if self.spaces.get(buffer, "local") == "local")
            for buffers in (reads, effects(stmt).writes if whole else ())
        )
        return _Pending(*shared)

    def clash(self, earlier: _Pending, later: _Pending) -> bool:
        meet = self.memory.any_alias
        return meet(earlier.writes, later.reads | later.writes, self.facts) or meet(
            earlier.reads, later.writes, self.facts
        )

    def block(self, body: Body, pending: _Pending) -> tuple[Body, _Pending]:
        result: list[Stmt] = []
        for stmt in body:
            whole = is_threads(stmt) or not any(map(is_threads, statements([stmt])))
            own = self.touched(stmt, whole)
            if self.together and self.clash(pending, own):
                result.append(Intrinsic("barrier"))
                pending = _Pending()
            pending |= own
            if not whole:
                stmt, pending = self.compound(stmt, pending)
            result.append(stmt)
        return tuple(result), pending

    def compound(self, stmt: Stmt, pending: _Pending) -> tuple[Stmt, _Pending]:
        repeats = isinstance(stmt, ir.While) or (isinstance(stmt, For) and not stmt.kind.startswith("groups"))
        while True:
            results = [self.block(block, pending) for block in bodies(stmt)]
            after = reduce(or_, (left for _, left in results), pending)
            # An iteration may follow the one before. Those of a grid are independent, but for local memory.
            local = _Pending(after.reads.intersection(self.spaces), after.writes.intersection(self.spaces))
            again = pending | local if is_grid(stmt) else after
            if not repeats or again == pending:
                blocks = iter(results)
                return map_bodies(stmt, lambda _: next(blocks)[0]), after  # noqa: B023
            pending = again
