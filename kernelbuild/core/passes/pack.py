"""Lets transposed and strided arguments use the fast body, through copies."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.cost import work
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.analysis.memory import Memory, dense
from kernelbuild.core.ir import (
    F64,
    ONE,
    TRUE,
    ZERO,
    Allocate,
    ArrayInput,
    Body,
    Buffer,
    Const,
    DType,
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
    cast,
    fold,
    op,
    select,
)
from kernelbuild.core.ir.walk import clone, free_symbols, rewrite_statements, statements
from kernelbuild.core.passes.base import Context, Pass
from kernelbuild.core.passes.lower_arrays import nest


@dataclass(frozen=True)
class PackArguments(Pass):
    """Where a guard fails only on strides, and there is work enough, run the same kernels on C-ordered copies.

    if guard(stride == 1): fast(a)      if guard(stride == 1): fast(a)
    else: general(a)                =>  elif it pays: t = copy(a); fast(t); copy back if it was written
                                        else: general(a)
    """

    least_work: float = 4000
    """The work, in cycles, below which the general body is always used."""
    columns: int = 32
    """How many elements of the last axis are copied at a time, so that a transposing copy stays in the cache."""

    def run(self, function: Function, context: Context) -> Function:
        packer = _Packer(self, function, context)
        body = rewrite_statements(function.body, packer.visit)
        return replace(function, body=body, kernels=(*function.kernels, *packer.copiers.values()))


def _elements(shape: tuple[Expr, ...]) -> Expr:
    return fold("mul", (cast(extent, F64) for extent in shape), Const(1, F64))


class _Packer:
    def __init__(self, options: PackArguments, function: Function, context: Context) -> None:
        self.options, self.function, self.names = options, function, context.names
        self.arrays = [item for item in function.inputs if isinstance(item, ArrayInput) and item.shape]
        self.copiers: dict[tuple[DType, int], Kernel] = {}

    def visit(self, stmt: Stmt) -> Body:
        if not (isinstance(stmt, If) and stmt.versioned) or effects(*stmt.then).exits:
            return (stmt,)
        parts = list(conjuncts(stmt.condition))
        viewed = {item.source for item in statements(stmt.then) if isinstance(item, View | Point | Keep)}
        used = free_symbols(stmt.then) - viewed
        arrays = [a for a in self.arrays if op("eq", a.strides[-1], 1) in parts and a.buffer in used]
        if not arrays:
            return (stmt,)
        written = self.written(stmt.then)
        before: list[Stmt] = []
        afterwards: list[Stmt] = []
        values: dict[Expr, Expr] = {}
        price: Expr = Const(self.options.least_work, F64)
        for array in arrays:
            odd = op("ne", array.strides[-1], 1)
            # The general body is at its worst on a transposed array, so less work makes up for the copy.
            transposed = op("abs", array.strides[0]) < op("abs", array.strides[-1])
            rate = select(transposed, Const(0.125, F64), 1.5 if array.buffer in written else 1.0)
            price += select(odd, _elements(array.shape) * rate, 0)
            parts.remove(op("eq", array.strides[-1], 1))
            before += self.stand_in(array, odd, values)
            if array.buffer in written:
                copy = values[array.buffer]
                assert isinstance(copy, Buffer)
                original = Layout(array.buffer, array.shape, array.strides)
                afterwards.append(If(odd, self.copy(dense(copy, array.shape), original)))
        packed = (*before, *clone(stmt.then, self.names, values), *afterwards)
        pays = fold("and", parts, TRUE) & (price < work(stmt.then))
        return (replace(stmt, otherwise=(If(pays, packed, stmt.otherwise, at=stmt.at),)),)

    def written(self, body: Body) -> set[Buffer]:
        launched = {stmt.kernel for stmt in statements(body) if isinstance(stmt, Launch)}
        found = set(effects(*body).writes)
        for kernel in self.function.kernels:
            if kernel.name in launched:
                memory = Memory.of_kernel(kernel)
                found.update(source for buffer in effects(*kernel.body).writes for source in memory.sources(buffer))
        return found

    def stand_in(self, array: ArrayInput, odd: Expr, values: dict[Expr, Expr]) -> Body:
        """Define a buffer that is the array itself or a copy of it, and note its symbols in `values`."""
        names = self.names
        pointer = names.buffer(array.buffer.name, array.buffer.dtype, "cell")
        copy, chosen = dense(names.like(array.buffer), array.shape), names.like(array.buffer)
        strides = {stride: names.like(stride) for stride in array.strides if isinstance(stride, Var)}
        values[array.buffer] = chosen
        values.update(strides.items())
        fill = self.copy(Layout(array.buffer, array.shape, array.strides), copy)
        copied = (Allocate(copy.buffer, array.shape), *fill, Point(pointer, copy.buffer, ZERO))
        both = zip(array.strides, copy.strides, strict=True)
        return (
            Pointer(pointer),
            If(odd, copied, (Point(pointer, array.buffer, ZERO),)),
            *(Let(strides[old], select(odd, new, old)) for old, new in both if isinstance(old, Var)),
            View(chosen, pointer, ZERO, array.shape, tuple(values.get(stride, stride) for stride in array.strides)),
        )

    def copy(self, source: Layout, target: Layout) -> Body:
        key = source.buffer.dtype, len(source.shape)
        if key not in self.copiers:
            self.copiers[key] = self.copier(*key)
        sizes = [Let(self.names.var("size"), value) for value in (*source.shape, *source.strides, *target.strides)]
        arguments = (source.buffer, target.buffer, *(size.var for size in sizes))
        blocks = (source.shape[-1] + self.options.columns - 1) // self.options.columns
        return (*sizes, Launch(self.copiers[key].name, arguments, ZERO, blocks, _elements(source.shape) * 2))

    def copier(self, dtype: DType, rank: int) -> Kernel:
        names, columns = self.names, self.options.columns
        source, target = names.buffer("source", dtype), names.buffer("target", dtype)
        shape, reading, writing, axes = (tuple(names.var(hint) for _ in range(rank)) for hint in "nsti")
        begin, end, block = names.var("begin"), names.var("end"), names.var("block")
        stop = op("min", (block + ONE) * columns, shape[-1])
        row = For(axes[-1], block * columns, stop, (Store(target, axes, Load(source, axes)),))
        body = (For(block, begin, end, nest(axes[:-1], shape[:-1], (row,), "serial", None)),)
        layouts = (Layout(source, shape, reading), Layout(target, shape, writing))
        name = f"{self.function.name}_copy{len(self.copiers)}"
        return Kernel(
            name, (source, target, *shape, *reading, *writing), begin, end, body, (source, target), True, layouts
        )
