"""Spreads a call over several queues or several devices.

The runtime keeps the copies of an array coherent whatever is declared here. Declaring the rows that a device touches
is what lets devices work at the same time, and exchange no more than the edges of their parts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kernelbuild.codegen.gpu.passes.bounds import blocks, clamp, count, length
from kernelbuild.codegen.gpu.passes.nests import KernelPass, Nest, over
from kernelbuild.codegen.gpu.passes.orders import scatters
from kernelbuild.codegen.gpu.passes.reductions import Partials, piece_of
from kernelbuild.codegen.gpu.passes.teams import needs_order, plain
from kernelbuild.core import ir
from kernelbuild.core.analysis.dependence import Access, accesses, local_symbols
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import dense
from kernelbuild.core.analysis.sharing import Sharing
from kernelbuild.core.analysis.temporaries import redirect
from kernelbuild.core.ir import Body, Buffer, Const, Expr, For, If, Intrinsic, Let, Load, Stmt, Store, Var, fold, op
from kernelbuild.core.ir.loops import nest as loops_over
from kernelbuild.core.ir.ops import EXTREMES
from kernelbuild.core.ir.walk import clone, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import slope
from kernelbuild.core.schedule.threads import share
from kernelbuild.core.schedule.totals import empty_total
from kernelbuild.core.transform import Context, Pass, Unit


@dataclass(frozen=True)
class UseQueues(Pass):
    """Let the runtime put kernels and copies that share no array on different streams or queues."""

    optional = False

    queues: int = 1

    def run(self, function: ir.Function, context: Context) -> ir.Function:
        if self.queues == 1:
            return function
        Unit(function, context, self.name).remark(None, f"independent kernels and copies use {self.queues} queues")
        return replace(function, body=(Intrinsic("use_queues", (Const(self.queues),)), *function.body))


def _reach(uses: Sequence[Access], loop: For, first: Expr, last: Expr, unit: Unit) -> tuple[Expr, Expr]:
    """The offsets between which some accesses stay, from one iteration of a loop to another."""
    layout, hidden = unit.memory.layouts[uses[0].buffer], local_symbols(loop.body)
    low: Expr = ir.ZERO
    high: Expr = ir.ONE
    for axis, (extent, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        indices = dict.fromkeys(use.indices[axis] for use in uses)
        if all(x.stable and hidden.isdisjoint(x.free) and slope(x, loop.var) is not None for x in indices):
            ends = [substitute(index, {loop.var: end}) for index in indices for end in (first, last)]
        else:
            ends = [ir.ZERO, extent - 1]
        least, most = (simplify(fold(name, ends, ir.ZERO)) * stride for name in ("min", "max"))
        low, high = low + op("min", least, most), high + op("max", least, most)
    return low, high


def _row(name: str, buffer: Buffer, shape: Sequence[Expr], device: Expr, first: Expr, end: Expr) -> Stmt:
    """Declare some of one device's row of an array of totals."""
    outer, inner = dense(buffer, (ir.ONE, *shape)).strides[:2]
    return Intrinsic(name, (buffer, simplify(device * outer + first * inner), simplify(device * outer + end * inner)))


@dataclass(frozen=True)
class SplitDevices(KernelPass):
    """Give each device a run of an outer loop. What the loop accumulates is combined by a ring all-reduce.

    for i in independent(0, n):             for device in range(0, 2):
        b[i] = a[i] + a[i + 1]      =>          use_device(device, 2); will_read(a, ...); will_write(b, ...)
                                                for i in independent(its share): b[i] = a[i] + a[i + 1]
    """

    devices: int = 1
    parts: int = 512
    """The most partial results of a scalar that each device holds."""

    def rewrite(self, body: Body, unit: Unit) -> Body:
        return super().rewrite(body, unit) if self.devices > 1 else body

    def on_each(self, unit: Unit, body: Callable[[Var], Sequence[Stmt]]) -> For:
        total = Const(self.devices)
        return over("serial", total, unit, lambda device: (Intrinsic("use_device", (device, total)), *body(device)))

    def spread(
        self, loop: For, run: Expr, skip: Sequence[Buffer], facts: Facts, unit: Unit, work: Callable[[Var], Body]
    ) -> Body | None:
        """Each device fetches its part before any starts, since a fetch waits for the device that it comes from."""
        hidden, uses = local_symbols(loop.body), dict[tuple[Buffer, bool], list[Access]]()
        for access in accesses(loop.body):
            if access.buffer in hidden and not unit.memory.roots(access.buffer) <= hidden:
                return self.decline(loop, unit)
            if access.buffer not in hidden and access.buffer not in skip:
                uses.setdefault((access.buffer, access.writes), []).append(access)
        for (_, writes), found in uses.items():
            if writes and not all(use.indices and slope(use.indices[0], loop.var) is ir.ONE for use in found):
                return self.decline(loop, unit)

        def declare(device: Var, writing: bool) -> Body:
            first, end = loop.start + device * run, op("min", loop.start + (device + 1) * run, loop.stop)
            spans = {key: map(facts.simplify, _reach(found, loop, first, end - 1, unit)) for key, found in uses.items()}
            calls = (
                Intrinsic("will_write" if writes and writing else "will_read", (buffer, *span))
                for (buffer, writes), span in spans.items()
            )
            return (If(simplify(first < end), tuple(calls)),)

        unit.remark(loop.at, f"split between {self.devices} devices")
        return self.on_each(unit, lambda d: declare(d, False)), self.on_each(unit, lambda d: declare(d, True) + work(d))

    def decline(self, loop: For, unit: Unit) -> Body | None:
        unit.remark(loop.at, "on one device: what it writes cannot be split by rows", applied=False)
        return None

    def rejoin(self) -> Stmt:
        return Intrinsic("use_device", (Const(-1), Const(self.devices)))

    def independent(self, nest: Nest, unit: Unit) -> Body | None:
        (loop,), facts = nest.rebuilt(nest.body), nest.outside
        assert isinstance(loop, For)
        if count(nest.lengths[0]) < self.devices:
            return None
        run = blocks(nest.lengths[0], self.devices)
        split = self.spread(loop, run, (), facts, unit, lambda d: (piece_of(loop, d * run, run, facts, unit),))
        return split and (*split, self.rejoin())

    def accumulating(self, loop: For, found: Sharing, facts: Facts, unit: Unit) -> Body | None:
        if found.buffers:
            wanted = not found.cells and scatters(loop, found) and local_symbols(loop.body).isdisjoint(found.buffers)
            return self.arrays(loop, found, facts, unit) if wanted else None
        if needs_order(loop, found.cells, unit):
            return None
        run = blocks(length(loop, facts), self.devices)
        parts = clamp(blocks(run, 1024), 1, self.parts)
        size, partials = blocks(run, parts), Partials(found.cells, unit)

        def work(device: Var) -> Body:
            def part(k: Var) -> Body:
                piece = piece_of(loop, device * run + k * size, op("min", size, run - k * size), facts, unit)
                return partials.fill((piece,), device, k)

            rows = (
                _row("will_write", buffer, (parts,), device, ir.ZERO, parts) for buffer in partials.buffers.values()
            )
            return (*rows, replace(over("threaded", parts, unit, part), at=loop.at))

        if (split := self.spread(loop, run, (), facts, unit, work)) is None:
            return None
        rings = [self.all_reduce(partials.buffers[c], (parts,), name, loop, unit) for c, name in found.cells.items()]
        merging = over("serial", parts, unit, lambda k: partials.merge(ir.ZERO, k))
        return (*partials.allocate(Const(self.devices), parts), *split, *sum(rings, ()), self.rejoin(), merging)

    def arrays(self, loop: For, found: Sharing, facts: Facts, unit: Unit) -> Body | None:
        """Each device accumulates into a copy of its own."""
        shapes = {buffer: tuple(map(facts.simplify, unit.memory.layouts[buffer].shape)) for buffer in found.buffers}
        if not all(shapes.values()) or EXTREMES.keys() & set(found.buffers.values()):
            return None
        copies, run = {buffer: unit.names.like(buffer) for buffer in shapes}, blocks(length(loop, facts), self.devices)

        def each_element(buffer: Buffer, body: Callable[[list[Var]], Body]) -> Body:
            axes = [unit.names.var("i") for _ in shapes[buffer]]
            return loops_over(axes, shapes[buffer], body(axes), "independent", loop.at)

        def clear(buffer: Buffer, device: Var) -> Body:
            empty, copy = empty_total(found.buffers[buffer], buffer.dtype), copies[buffer]
            declared = _row("will_write", copy, shapes[buffer], device, ir.ZERO, shapes[buffer][0])
            return (declared, *each_element(buffer, lambda at: (Store(copy, (device, *at), empty),)))

        def work(device: Var) -> Body:
            piece = piece_of(loop, device * run, run, facts, unit)
            cleared = (stmt for buffer in shapes for stmt in clear(buffer, device))
            return (*cleared, *redirect((piece,), shapes, lambda buffer, at: Load(copies[buffer], (device, *at))))

        def merge(buffer: Buffer) -> Body:
            name, copy = plain(found.buffers[buffer]), copies[buffer]
            return each_element(buffer, lambda at: _update(buffer, at, name, Load(copy, (ir.ZERO, *at)), unit))

        if (split := self.spread(loop, run, list(shapes), facts, unit, work)) is None:
            return None
        rings = [self.all_reduce(copies[b], shapes[b], name, loop, unit) for b, name in found.buffers.items()]
        allocations = (ir.Allocate(copies[buffer], (Const(self.devices), *shape)) for buffer, shape in shapes.items())
        return (*allocations, *split, *sum(rings, ()), self.rejoin(), *sum(map(merge, shapes), ()))

    def all_reduce(self, totals: Buffer, shape: Sequence[Expr], name: str, loop: For, unit: Unit) -> Body:
        """Each chunk of the rows goes round the ring gathering terms, and then once more to hand out the result."""
        devices = Const(self.devices)

        def hop(device: Var, chunk: Expr, combine: str | None) -> Body:
            before, axes = (device - 1) % devices, [unit.names.var("i") for _ in shape]
            first, end = (simplify(share(shape[0], devices, chunk % devices + k)) for k in (0, 1))
            step = _update(totals, (device, *axes), combine, Load(totals, (before, *axes)), unit)
            inner = loops_over(axes[1:], shape[1:], step, "independent", loop.at)
            return (
                _row("will_read", totals, shape, before, first, end),
                _row("will_write", totals, shape, device, first, end),
                For(axes[0], first, end, inner, "threaded", at=loop.at),
            )

        def lap(lag: int, combine: str | None) -> For:
            def step(k: Var) -> Body:
                return (self.on_each(unit, lambda device: hop(device, device - lag - k, combine)),)

            return over("serial", self.devices - 1, unit, step)

        unit.remark(loop.at, "its partial results are combined by a ring all-reduce")
        return clone((lap(1, plain(name)), lap(0, None)), unit.names)


def _update(buffer: Buffer, indices: Sequence[Expr], name: str | None, term: Load, unit: Unit) -> Body:
    new, old = (unit.names.var("part", buffer.dtype) for _ in range(2))
    if name is None:
        return Let(new, term), Store(buffer, tuple(indices), new)
    return Let(new, term), Let(old, Load(buffer, indices)), Store(buffer, tuple(indices), op(name, old, new))
