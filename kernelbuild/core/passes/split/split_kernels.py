"""Separates the host program from its kernels."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import size, work
from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.analysis.routines import called_routines, calls_in, rewrite_calls, summarised
from kernelbuild.core.analysis.scopes import rewrite_outermost
from kernelbuild.core.ir import (
    F64,
    FALSE,
    INT,
    MAX_SIZE,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Call,
    Const,
    Exit,
    Expr,
    ExternCall,
    For,
    Function,
    If,
    Kernel,
    Launch,
    Layout,
    Let,
    Load,
    Op,
    Routine,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
    cast,
    fold,
    op,
)
from kernelbuild.core.ir.statements import is_grid
from kernelbuild.core.ir.walk import (
    expressions,
    free_symbols,
    in_order,
    nodes,
    replacer,
    rewrite_expressions,
    rewrite_statements,
    statements,
    transformer,
)
from kernelbuild.core.machine import asks_machine, assumed
from kernelbuild.core.rewrite.polynomial import is_ring
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.schedule.actions import part_of
from kernelbuild.core.transform import Context, Pass, Unit

_FIRST_TURN, _LONG_TURN = 256, 1 << 24
_TILE_GAIN = 4.0
"""How many times as fast as other vector code a product's register tiles are."""


@dataclass(frozen=True)
class SplitKernels(Pass):
    """Move each computing loop into a kernel. The host keeps checks, allocation and the loops around launches.

    for i in threaded(0, n):        =>      launch(k, [a, x], 0, n, work)
        a[i] = x                            def k(a, x): for i in independent(begin, end): a[i] = x
    """

    optional = False

    def run(self, function: Function, context: Context) -> Function:
        function, kernels = summarised(function), list[Kernel]()

        def split(owner: Function | Routine) -> Body:
            splitter = _Splitter(function, Unit(owner, context, self.name), kernels)
            return rewrite_outermost(owner.body, splitter.unit.facts, splitter.visit)

        body, routines = split(function), {routine.name: routine for routine in function.routines}
        on_host: dict[str, Routine] = {}
        pending = calls_in(body)
        while pending:
            if (routine := routines[pending.pop().routine]).name not in on_host:
                own = routine if routine.place == "kernel" else replace(routine, body=split(routine), place="host")
                on_host[routine.name] = own
                pending += calls_in(own.body)
        in_kernels = called_routines([kernel.body for kernel in kernels], function.routines)
        names = {one.name: context.names.fresh(one.name) if one.name in on_host else one.name for one in in_kernels}

        def redirect(call: Call) -> Body:
            return (replace(call, routine=names[call.routine]),)

        copies = [
            replace(one, name=names[one.name], body=rewrite_calls(_on_one_thread(one.body), redirect), place="kernel")
            for one in in_kernels
        ]
        kernels = [replace(one, body=rewrite_calls(one.body, redirect)) for one in kernels] if copies else kernels
        return replace(function, body=body, routines=(*on_host.values(), *copies), kernels=tuple(kernels))


def _is_threaded(stmt: Stmt) -> bool:
    return (isinstance(stmt, For) and stmt.is_threaded) or (isinstance(stmt, Call) and stmt.may.launches)


def _on_one_thread(body: Body) -> Body:
    """A routine that is called in a threaded loop keeps its sums' parts, and so their bits."""

    def visit(stmt: Stmt) -> Body:
        return (replace(stmt, kind="independent") if isinstance(stmt, For) and stmt.is_threaded else stmt,)

    return rewrite_statements(rewrite_expressions(body, transformer(assumed)), visit)


class _Splitter:
    def __init__(self, function: Function, unit: Unit, kernels: list[Kernel]) -> None:
        self.function, self.unit, self.names, self.kernels = function, unit, unit.names, kernels

    def visit(self, stmt: Stmt, facts: Facts) -> Body | None:
        if self.unit.context.capabilities.grid:
            return self.whole(stmt, facts) if is_grid(stmt) else None
        if isinstance(stmt, For) and stmt.is_threaded:
            return self.launch(stmt, facts)
        if not isinstance(stmt, For | While | Call) or effects(stmt).host_only:
            return None
        if any(map(_is_threaded, statements([stmt]))):
            return None
        if isinstance(stmt, Call):
            return self.call(stmt, facts)
        # A few cheap iterations, such as those that combine partial sums, cost less than a launch.
        cheap = isinstance(stmt, For) and not effects(*stmt.body).loops and size([stmt]) < 32
        if isinstance(stmt, For) and cheap and facts.interval(facts.simplify(stmt.stop - stmt.start))[1] <= 64:
            return (stmt,)
        return self.in_turns(stmt, facts) if isinstance(stmt, While) else self.whole(stmt, facts)

    def call(self, stmt: Call, facts: Facts) -> Body | None:
        """A routine that works on arrays gets a kernel to run in, as that is compiled with more care than the host."""
        called = called_routines([(stmt,)], self.function.routines)
        refused = "recursion" in self.unit.context.capabilities.unsupported.features
        if not (called and stmt.buffers) or (refused and any(routine.may_recurse for routine in called)):
            return None
        results = [result for result in stmt.results if isinstance(result, Var)]
        cells = [self.names.var(result.name, result.dtype, "cell") for result in results]
        own = tuple(map(self.names.like, results))
        inner = Block(self.names.fresh("call"), (replace(stmt, results=own), *map(Assign, cells, own)), at=stmt.at)
        # A routine has guards of its own. A scalar sort gains nothing from any instruction set, so the baseline serves.
        inside = {type(one) for one in statements(called[0].body)}
        is_sort = called[0].shared and While in inside and ExternCall not in inside
        launch = self.launch(inner, facts.generalised() if is_sort else self.unit.facts)
        return (*(Let(cell, Const(0, cell.dtype)) for cell in cells), *launch, *map(Let, results, cells))

    def in_turns(self, loop: While, facts: Facts) -> Body:
        """Launch a loop of unknown length for more trips each time, so that the host learns when to release the GIL."""
        allowed, left = (self.names.var(name, INT, "cell") for name in ("allowed", "remaining"))
        trips, pause = self.names.var("trips"), self.names.fresh("pause")
        counted = replace(loop, body=(*loop.body, Assign(left, left - 1), If(op("eq", left, 0), (Exit(pause),))))
        turn = self.whole(Block(pause, (Let(left, trips), counted), at=loop.at), facts)
        spent = work(loop.body) * cast(trips, F64)
        turn = tuple(replace(stmt, work=spent) if isinstance(stmt, Launch) else stmt for stmt in turn)
        longer = Assign(allowed, op("min", trips, _LONG_TURN) * 8)
        return Let(allowed, Const(_FIRST_TURN, INT)), While((Let(trips, allowed), *turn, longer), at=loop.at)

    def whole(self, stmt: Stmt, facts: Facts) -> Body:
        """One launch that is not cut in ranges. The host takes any exit from it afterwards."""
        flags = {label: self.names.var("left", TRUE.dtype, "cell") for label in sorted(effects(stmt).exits)}
        end = self.names.fresh("end")

        def leave(item: Stmt) -> Body:
            return (
                (Assign(flags[item.label], TRUE), Exit(end))
                if isinstance(item, Exit) and item.label in flags
                else (item,)
            )

        return (
            *(Let(flag, FALSE) for flag in flags.values()),
            *self.launch(Block(end, rewrite_statements([stmt], leave), at=stmt.at) if flags else stmt, facts),
            *(If(flag, (Exit(label),)) for label, flag in flags.items()),
        )

    def launch(self, stmt: Stmt, facts: Facts) -> Body:
        begin, end = self.names.var("begin"), self.names.var("end")
        launch = Launch(f"{self.function.name}_k{len(self.kernels)}", (), ZERO, ONE, work((stmt,)), FALSE, at=stmt.at)
        if isinstance(stmt, For) and stmt.is_threaded:
            if self.is_product(stmt, facts):
                launch = replace(launch, work=launch.work / _TILE_GAIN)
            launch = replace(launch, shared=self.apart(stmt, facts), uneven=stmt.kind == "uneven")
            first_of_all, end_of_all, stmt = self.share_of(self.unit.nest(stmt, facts), begin, end)
            launch = replace(launch, begin=first_of_all, end=end_of_all)
        general = facts.general and not self.is_product(stmt, facts)
        before, body = self.invariants(stmt, {begin, end})
        afterwards: list[Stmt] = []
        layouts = []
        for cell in in_order(free_symbols(body)):
            if isinstance(cell, Var) and cell.role == "cell":
                first = self.names.var(cell.name, cell.dtype)
                before.append(Let(first, cell, at=stmt.at))
                body = (Let(cell, first), *body)
                if cell in effects(stmt).assigns:
                    slot = self.names.buffer(cell.name, cell.dtype)
                    before.append(Allocate(slot, (ONE,), at=stmt.at))
                    layouts.append(Layout(slot, (ONE,), (ONE,)))
                    body = (*body, Store(slot, (ZERO,), cell))
                    afterwards.append(Assign(cell, Load(slot, (ZERO,)), at=stmt.at))
        memory, done = self.unit.memory, effects(stmt)
        used = free_symbols(body) - {begin, end}
        buffers = [symbol for symbol in in_order(used) if isinstance(symbol, Buffer)]
        for layout in (memory.layouts[buffer] for buffer in buffers if buffer in memory.layouts):
            shape, strides = (tuple(map(facts.simplify, part)) for part in (layout.shape, layout.strides))
            if facts.general and not general and layout.buffer not in done.writes:
                # Such a product packs what it reads, so one kernel can serve for every order in memory.
                hidden = [Let(self.names.var("stride"), stride, at=stmt.at) for stride in strides]
                before += hidden
                strides = tuple(one.var for one in hidden)
            layouts.append(Layout(layout.buffer, shape, strides))
            used.update(symbol for item in (*shape, *strides) for symbol in item.free)
        written = {b for b in buffers if any(b in memory.sources(w) for w in done.writes)}
        exclusive = tuple(
            buffer
            for buffer in buffers
            if not memory.any_alias([buffer], (set(buffers) if buffer in written else written) - {buffer}, facts)
        )
        parameters = tuple(in_order(used))
        self.kernels.append(Kernel(launch.kernel, parameters, begin, end, body, exclusive, general, tuple(layouts)))
        return (*before, replace(launch, arguments=parameters), *afterwards)

    def apart(self, loop: For, facts: Facts) -> Expr:
        """That a loop's arguments do not overlap. Its author's word that it is parallel cannot cover the caller."""
        memory, done = self.unit.memory, effects(loop)
        used = done.reads | done.writes
        pairs = [(a, b) for a in done.writes for b in used if a is not b and memory.may_alias(a, b, facts)]
        arguments = memory.shared & memory.layouts.keys()
        written, others = (
            in_order({root for pair in pairs for root in memory.roots(pair[side]) & arguments}) for side in (0, 1)
        )
        every = dict.fromkeys([*written, *others])
        return ~op("tangled", len(written), *every) if written and len(every) > 1 else TRUE

    def share_of(self, nest: LoopNest, begin: Expr, end: Expr) -> tuple[Expr, Expr, For]:
        """The range that threads share out, and the loop over one share of it.

        Where it can, the range counts the iterations of two loops, so that a short outer one still fills every thread.
        Those of a stack of products are three: the stack, the blocks of columns, and the rows.
        """
        loop, inner, facts = nest.loop, nest.rectangle, nest.facts
        wanted = self.unit.context.options.cpu.openmp.collapse != 1 and not facts.general
        if (
            inner
            and (inner.product or (wanted and not inner.is_innermost))
            and not nest.product
            and inner.is_independent
        ):
            third = inner.rectangle if inner.rectangle and inner.rectangle.product else None
            third = third if third and nest.keeps_range(third.loop) else None
            lengths = [facts.simplify(one.trips) for one in (nest, inner, third) if one]
            if all(facts.interval(length)[1] <= MAX_SIZE for length in lengths):
                width = fold("mul", lengths[1:], ONE)
                passed = (loop.var - loop.start) * width
                start, stop = op("max", begin - passed, 0), op("min", end - passed, width)
                if third:
                    part = self.share_of(inner, start, stop)[2]
                else:
                    first = inner.loop.start
                    part = replace(inner.loop, start=first + start, stop=first + stop, kind="independent")
                rows = loop.start + begin // width, loop.start + (end + width - 1) // width
                return ZERO, lengths[0] * width, For(loop.var, *rows, (part,), "independent", at=loop.at)
        return loop.start, loop.stop, replace(part_of(loop, begin, end), kind="independent")

    def is_product(self, stmt: Stmt, facts: Facts) -> bool:
        """Whether a nest is a matrix product into a temporary. Packing makes that fast with no help from a guard."""
        if any(self.unit.memory.may_overlap_itself(buffer, facts) for buffer in effects(stmt).writes):
            return False
        return isinstance(stmt, For) and self.unit.nest(stmt, facts).is_stack_of_products

    def invariants(self, stmt: Stmt, bounds: set[Symbol]) -> tuple[list[Stmt], Body]:
        """Compute on the host the floats that do not vary in a kernel, so that every user sees the same bits; and what
        follows from the machine's figures, which only the host knows."""
        inner = local_symbols([stmt]) | bounds
        values: dict[Expr, Var] = {}

        def enter(node: Expr) -> bool:
            if isinstance(node, Op) and node.stable and inner.isdisjoint(node.free):
                if node.dtype.is_float:
                    values[node] = self.names.var("constant", node.dtype)
                elif not is_ring(node) and asks_machine(node):
                    low, high = interval(node)
                    is_size = node.dtype is INT and low >= 0 and high <= MAX_SIZE
                    values[node] = self.names.var("planned", node.dtype, "size" if is_size else "value")
            return node not in values and not isinstance(node, Const)

        nodes(*expressions([stmt]), enter=enter)
        before: list[Stmt] = [Let(var, value, at=stmt.at) for value, var in values.items()]
        return before, rewrite_expressions([stmt], replacer(values))
