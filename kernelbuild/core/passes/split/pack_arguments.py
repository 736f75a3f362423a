"""Lets transposed and strided arguments use the fast body, through copies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts, conjuncts
from kernelbuild.core.analysis.memory import Memory, dense
from kernelbuild.core.analysis.routines import calls_in
from kernelbuild.core.analysis.scopes import rewrite_innermost
from kernelbuild.core.ir import (
    F64,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    ArrayInput,
    Block,
    Body,
    Buffer,
    Call,
    Const,
    DType,
    Exit,
    Expr,
    For,
    Function,
    If,
    Keep,
    Kernel,
    Launch,
    Layout,
    Let,
    Load,
    Point,
    Pointer,
    Stmt,
    Store,
    Var,
    View,
    While,
    cast,
    differs,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.loops import nest
from kernelbuild.core.ir.walk import clone, free_symbols, operands, statements
from kernelbuild.core.passes.split.tile_fallbacks import is_elementwise
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.transform import Context, Pass

_Way = Literal["once", "twice", "back"]
"""An array that is written is copied twice, so that only the elements that changed go back.

The others may be read-only, or another Python thread's to write.
"""


@dataclass(frozen=True)
class PackArguments(Pass):
    """Where a guard fails only on strides, and there is work enough, run the same kernels on C-ordered copies.

    if guard(stride == 1): fast(a)      if guard(stride == 1): fast(a)
    else: general(a)                =>  elif it pays: t = copy(a); fast(t); copy back what changed
                                        else: general(a)

    The general body also runs where the copies would be too large, or their memory cannot be had.
    """

    cpu_only = True

    least_work: float = 4000
    """The work, in cycles, below which the general body is always used."""
    light_work: float = 3
    """The same for each element, unless the general body would leave the caches as it walks down columns."""
    cached_megabytes: int = 2
    """Up to this size, it would not."""
    columns: int = 64
    """How many elements of the last axis are copied at a time, so that a transposing copy stays in the cache."""
    megabytes: int = 1024
    """The most that the copies of one region may take together."""
    repeated_megabytes: int = 16
    """How much larger than the memory that it views a copy may be. Broadcasts and sliding windows repeat elements."""

    def run(self, function: Function, context: Context) -> Function:
        packer = _Packer(self, function, context)
        body = rewrite_innermost(function.body, context.facts, packer.visit)
        return replace(function, body=body, kernels=(*function.kernels, *packer.copiers.values()))


def _elements(shape: tuple[Expr, ...]) -> Expr:
    return fold("mul", (cast(extent, F64) for extent in shape), Const(1, F64))


def _span(array: ArrayInput) -> Expr:
    """How many elements the memory from an array's first to its last would hold."""
    axes = zip(array.shape, array.strides, strict=True)
    return cast(fold("add", ((extent - 1) * op("abs", stride) for extent, stride in axes), ZERO) + 1, F64)


def _wishes(array: ArrayInput, parts: list[Expr]) -> list[Expr]:
    """The parts of a guard that ask for the constant strides of a C-ordered array."""
    pairs = zip(array.strides, dense(array.buffer, array.shape).strides, strict=True)
    return [test for own, usual in pairs if isinstance(usual, Const) and (test := op("eq", own, usual)) in parts]


class _Packer:
    def __init__(self, options: PackArguments, function: Function, context: Context) -> None:
        self.options, self.function, self.names = options, function, context.names
        self.arrays = [item for item in function.inputs if isinstance(item, ArrayInput) and item.shape]
        self.memory = Memory.of_function(function)
        self.copiers: dict[tuple[DType, int, _Way], Kernel] = {}

    def visit(self, stmt: Stmt, facts: Facts) -> Body:
        if not (isinstance(stmt, If) and stmt.versioned) or effects(*stmt.then).exits:
            return (stmt,)
        parts = list(conjuncts(stmt.condition))
        viewed = {item.source for item in statements(stmt.then) if isinstance(item, View | Point | Keep)}
        viewed.update(buffer for call in calls_in(self.with_kernels(stmt.then)) for buffer in call.buffers)
        used = free_symbols(stmt.then)
        # A view would still show the original, and code that asks for a stride must get the original's.
        viewed.update(item for b in used if isinstance(b, Buffer) for item in self.memory.sources(b) - {b})
        asked = self.operands_of(stmt.otherwise)
        # So must a view whose own strides follow from it.
        for view in self.memory.views.intersection(free_symbols(stmt.otherwise)):
            asked.update(symbol for stride in self.memory.layouts[view].strides for symbol in stride.free)
        arrays = [a for a in self.arrays if _wishes(a, parts) and a.buffer in used - viewed]
        written, guarded = self.written(stmt.then), facts.assume(stmt.condition)
        buffers = {symbol for symbol in used if isinstance(symbol, Buffer)}
        arrays = [a for a in arrays if asked.isdisjoint(a.strides)]
        arrays = [a for a in arrays if self.is_alone(a.buffer, buffers, written, guarded)]
        if not arrays:
            return (stmt,)
        before: list[Stmt] = []
        afterwards: list[Stmt] = []
        values: dict[Expr, Expr] = {}
        price: Expr = Const(self.options.least_work, F64)
        taken, repeated = list[Expr](), list[Expr]()
        done, refused = self.names.fresh("packed"), self.names.fresh("refused")
        for array in arrays:
            wishes = _wishes(array, parts)
            odd = simplify(~fold("and", wishes, TRUE))
            # The general body is at its worst on a transposed array, so less work makes up for the copy.
            transposed = op("abs", array.strides[0]) < op("abs", array.strides[-1])
            rate = select(transposed, Const(0.125, F64), 2.0 if array.buffer in written else 1.0)
            price += select(odd, _elements(array.shape) * rate, 0)
            size = select(odd, Const(array.buffer.dtype.itemsize, F64), 0)
            taken += [_elements(array.shape) * size] * (2 if array.buffer in written else 1)
            repeated.append(op("max", _elements(array.shape) - _span(array), 0) * size)
            parts = [part for part in parts if part not in wishes]
            before += self.stand_in(array, odd, array.buffer in written, values, Exit(refused))
            if array.buffer in written:
                copy = values[array.buffer]
                assert isinstance(copy, Buffer)
                original = Layout(array.buffer, array.shape, array.strides)
                afterwards.append(If(odd, self.copy(dense(copy, array.shape), original, "back")))
        packed = Block(refused, (*before, *clone(stmt.then, self.names, values), *afterwards, Exit(done)))
        pays = fold("and", parts, TRUE) & (price < work(stmt.then)) & ~self.is_light(stmt.otherwise, arrays)
        fits = fold("add", taken, ZERO) <= self.options.megabytes << 20
        fits &= fold("add", repeated, ZERO) <= self.options.repeated_megabytes << 20
        attempt = If(pays, (If(simplify(fits), (packed,)),), at=stmt.at)
        return (replace(stmt, otherwise=(Block(done, (attempt, *stmt.otherwise)),)),)

    def is_light(self, general: Body, arrays: list[ArrayInput]) -> Expr:
        """Whether a general body does little more than a copy would, in tiles or on arrays that the caches hold."""
        if any(isinstance(stmt, For | While | Call) for stmt in statements(general)):
            return FALSE
        elements = fold("max", (_elements(array.shape) for array in arrays), ZERO)
        little = work(general) <= elements * self.options.light_work
        if all(is_elementwise(kernel.body) for kernel in self.launched(general)):
            return little
        itemsize = max(array.buffer.dtype.itemsize for array in arrays)
        return little & (elements * itemsize <= self.options.cached_megabytes << 20)

    def is_alone(self, buffer: Buffer, used: set[Buffer], written: set[Buffer], facts: Facts) -> bool:
        """Whether no store can reach an array but by its own indices, so that a copy can stand for it."""
        if buffer in written and self.memory.may_overlap_itself(buffer, facts):
            return False
        return not self.memory.any_alias([buffer], (used if buffer in written else written) - {buffer}, facts)

    def launched(self, body: Body) -> list[Kernel]:
        names = {stmt.kernel for stmt in statements(body) if isinstance(stmt, Launch)}
        return [kernel for kernel in self.function.kernels if kernel.name in names]

    def with_kernels(self, body: Body) -> Body:
        return (*body, *(stmt for kernel in self.launched(body) for stmt in kernel.body))

    def operands_of(self, body: Body) -> set[Expr]:
        """The symbols that statements and their kernels compute with, as opposed to those that only locate elements."""
        everything = statements(self.with_kernels(body))
        found = (item for stmt in everything if not isinstance(stmt, Launch) for item in operands(stmt))
        return {symbol for item in found for symbol in item.free}

    def written(self, body: Body) -> set[Buffer]:
        found = set(effects(*body).writes)
        for kernel in self.launched(body):
            memory = Memory.of_kernel(kernel)
            found.update(source for buffer in effects(*kernel.body).writes for source in memory.sources(buffer))
        return found

    def stand_in(self, array: ArrayInput, odd: Expr, written: bool, values: dict[Expr, Expr], give_up: Exit) -> Body:
        """Define a buffer that is the array itself or a copy of it, and note its symbols in `values`."""
        names = self.names
        pointer = names.buffer(array.buffer.name, array.buffer.dtype, "cell")
        copy, chosen = dense(names.like(array.buffer), array.shape), names.like(array.buffer)
        strides = {stride: names.like(stride) for stride in array.strides if isinstance(stride, Var)}
        values[array.buffer] = chosen
        values.update(strides.items())
        fill = self.copy(Layout(array.buffer, array.shape, array.strides), copy, "twice" if written else "once")
        room = (Const(2), *array.shape) if written else array.shape
        missing = If(op("eq", op("address", copy.buffer), 0), (give_up,))
        copied = (Allocate(copy.buffer, room, "optional"), missing, *fill, Point(pointer, copy.buffer, ZERO))
        both = zip(array.strides, copy.strides, strict=True)
        return (
            Pointer(pointer),
            If(odd, copied, (Point(pointer, array.buffer, ZERO),)),
            *(Let(strides[old], select(odd, new, old)) for old, new in both if isinstance(old, Var)),
            View(chosen, pointer, ZERO, array.shape, tuple(values.get(stride, stride) for stride in array.strides)),
        )

    def copy(self, source: Layout, target: Layout, way: _Way) -> Body:
        key = source.buffer.dtype, len(source.shape), way
        if key not in self.copiers:
            self.copiers[key] = self.copier(*key)
        sizes = [Let(self.names.var("size"), value) for value in (*source.shape, *source.strides, *target.strides)]
        arguments = (source.buffer, target.buffer, *(size.var for size in sizes))
        blocks = (source.shape[-1] + self.options.columns - 1) // self.options.columns
        return (*sizes, Launch(self.copiers[key].name, arguments, ZERO, blocks, _elements(source.shape) * 2))

    def copier(self, dtype: DType, rank: int, way: _Way) -> Kernel:
        names, columns = self.names, self.options.columns
        source, target = names.buffer("source", dtype), names.buffer("target", dtype)
        shape, given, taken, axes = (tuple(names.var(hint) for _ in range(rank)) for hint in "nsti")
        begin, end, block = names.var("begin"), names.var("end"), names.var("block")
        # The copy is dense, and a loop that is seen to walk along it need not look for interrupts.
        reading, writing = ((*given[:-1], ONE), taken) if way == "back" else (given, (*taken[:-1], ONE))
        stop = op("min", (block + ONE) * columns, shape[-1])
        layouts = [Layout(source, shape, reading), Layout(target, shape, writing)]
        move: Body = (Store(target, axes, Load(source, axes)),)
        if way == "twice":
            layouts[1] = Layout(target, (Const(2), *shape), (fold("mul", shape, ONE), *writing))
            move = tuple(Store(target, (half, *axes), Load(source, axes)) for half in (ZERO, ONE))
        elif way == "back":
            layouts[0] = Layout(source, (Const(2), *shape), (fold("mul", shape, ONE), *reading))
            new, old = (Load(source, (half, *axes)) for half in (ZERO, ONE))
            move = (If(differs(new, old), (Store(target, axes, new),)),)
        row = For(axes[-1], block * columns, stop, move)
        body = (For(block, begin, end, nest(axes[:-1], shape[:-1], (row,), "serial", None)),)
        name = f"{self.function.name}_copy{len(self.copiers)}"
        parameters = (source, target, *shape, *given, *taken)
        return Kernel(name, parameters, begin, end, body, (source, target), True, tuple(layouts))
