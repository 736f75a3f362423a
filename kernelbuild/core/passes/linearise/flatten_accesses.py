"""Replaces indices by flat offsets, and abbreviations by what they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.memory import overlaps_itself
from kernelbuild.core.ir import (
    BOOL,
    FALSE,
    INT,
    ONE,
    U64,
    ZERO,
    Allocate,
    Assign,
    Body,
    Buffer,
    Call,
    Const,
    Expr,
    For,
    Function,
    Layout,
    Let,
    Load,
    Op,
    Prefetch,
    Stmt,
    Store,
    Var,
    View,
    bitcast,
    cast,
    fold,
    op,
    ramp,
    select,
    splat,
)
from kernelbuild.core.ir.walk import map_operands, nodes, operands, replacer, rewrite_statements, transformer
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.transform import BodyPass, Context, Unit


@dataclass(frozen=True)
class FlattenAccesses(BodyPass):
    """Address each element by one offset, and spell out the operations that only passes know.

    a[i, ramp(j, 1)]    =>    a[ramp(i * stride + j, 1)]
    """

    optional = False
    knows_launches = True

    def run(self, function: Function, context: Context) -> Function:
        function = super().run(function, context)
        return replace(function, kernels=tuple(replace(kernel, layouts=()) for kernel in function.kernels))

    def rewrite(self, body: Body, unit: Unit) -> Body:
        memory = unit.memory
        spell = transformer(lambda node: _spell(node, memory.layouts))

        def offset(buffer: Buffer, indices: Sequence[Expr]) -> Expr:
            lanes = max((index.dtype.lanes for index in indices), default=1)
            bases = [index if index.dtype.lanes == 1 else _ramp_part(index, 0) for index in indices]
            steps = [_ramp_part(index, 1) for index in indices]
            base = memory.offset(buffer, bases)
            if lanes == 1:
                return base
            step = memory.offset(buffer, steps)
            scattered = [
                index if stride is ONE else index * splat(stride, lanes)
                for index, stride in zip(indices, memory.layouts[buffer].strides, strict=True)
                if index.dtype.lanes > 1 and not _is_ramp(index)
            ]
            regular = splat(base, lanes) if step is ZERO and scattered else ramp(base, step, lanes)
            return fold("add", [*scattered, *([] if scattered and base is step is ZERO else [regular])], ZERO)

        flat = transformer(
            lambda node: (
                Load(node.buffer, [offset(node.buffer, node.indices)], node.mask) if isinstance(node, Load) else node
            ),
            enter=lambda node: node.loads,
        )

        def visit(stmt: Stmt) -> Body:
            on_buffers = nodes(*operands(stmt), enter=lambda node: not memory.layouts.keys().isdisjoint(node.free))
            tests = [node for node in on_buffers if isinstance(node, Op) and node.name == "tangled"]
            cells = {test: unit.names.var("tangled", BOOL, "cell") for test in tests}
            before = [new for test, cell in cells.items() for new in _test_pairs(test, cell, unit)]
            stmt = map_operands(map_operands(stmt, replacer(cells)) if cells else stmt, flat)
            if isinstance(stmt, Store | Prefetch):
                stmt = replace(stmt, indices=(offset(stmt.buffer, stmt.indices),))
            elif isinstance(stmt, Call):
                stmt = replace(stmt, windows=())
            elif isinstance(stmt, View):
                stmt = replace(stmt, shape=(), strides=())
            return tuple(map_operands(new, spell) for new in (*before, stmt))

        return rewrite_statements(body, visit)


def _is_ramp(index: Expr) -> bool:
    return isinstance(index, Op) and index.name == "ramp"


def _ramp_part(index: Expr, part: int) -> Expr:
    return index.args[part] if _is_ramp(index) else ZERO


def stretched(index: Expr, extent: Expr) -> Expr:
    """`stretch` as a product, which is affine in the index."""
    return index * cast(op("ne", extent, 1), INT)


def _spell(node: Expr, layouts: dict[Buffer, Layout]) -> Expr:
    match node:
        case Op("wrap", (index, extent)):
            return select(index < 0, index + extent, index)
        case Op("and", (Op("le", (low, index)), Op("lt", (same, extent)))) if index is same and _mirror(low, extent):
            # A Python index is in range if it is once wrapped, and the access needs it wrapped anyway.
            return bitcast(_spell(op("wrap", index, extent), layouts), U64) < bitcast(extent, U64)
        case Op("stretch", (index, extent)):
            return stretched(index, extent)
        case Op("broadcast", (a, b)):
            return select(op("eq", a, 1), b, select(op("eq", b, 1), a, op("max", a, b)))
        case Op("greater", (a, b)):
            return select(a < b, b, a)
        case Op("lesser", (a, b)):
            return select(b < a, b, a)
        case Op("later_greater", (a, b)):
            return select(a <= b, b, a)
        case Op("later_lesser", (a, b)):
            return select(b <= a, b, a)
        case Op("rounded", (value,)):
            return value
        case Op("accumulate", (total, term)):
            return total + term
        case Op("overlaps", (Buffer() as a, Buffer() as b)):
            test = (
                overlaps_itself(layouts[a].shape, layouts[a].strides) if a is b else _spans_meet(layouts[a], layouts[b])
            )
            return transformer(lambda part: _spell(part, layouts))(simplify(test))
    return node


def _mirror(low: Expr, extent: Expr) -> bool:
    return extent.dtype is INT and interval(extent)[0] >= 0 and low is simplify(-extent)


def _span(layout: Layout) -> tuple[Expr, Expr]:
    """The first byte of a buffer, and the one after its last."""
    reaches = [(extent - 1) * stride for extent, stride in zip(layout.shape, layout.strides, strict=True)]
    below, above = (fold("add", (op(name, reach, 0) for reach in reaches), ZERO) for name in ("min", "max"))
    start, itemsize = op("address", layout.buffer), layout.buffer.dtype.itemsize
    return start + below * itemsize, start + (above + 1) * itemsize


def _spans_meet(a: Layout, b: Layout) -> Expr:
    (a_start, a_end), (b_start, b_end) = _span(a), _span(b)
    return (a_start < b_end) & (b_start < a_end)


def _test_pairs(test: Op, cell: Var, unit: Unit) -> Body:
    """`tangled` as a loop over a table of spans, whose code does not grow with the number of pairs."""
    count, *buffers = test.args
    spans = [_span(unit.memory.layouts[buffer]) for buffer in buffers if isinstance(buffer, Buffer)]
    starts, ends = tables = unit.names.buffer("starts", INT), unit.names.buffer("ends", INT)
    one, other, length = unit.names.var("one"), unit.names.var("other"), Const(len(spans))
    meet = (Load(starts, (one,)) < Load(ends, (other,))) & (Load(starts, (other,)) < Load(ends, (one,)))
    return (
        *(Allocate(table, (length,)) for table in tables),
        *(Store(tables[k], (Const(at),), simplify(span[k])) for at, span in enumerate(spans) for k in (0, 1)),
        Let(cell, FALSE),
        For(one, ZERO, count, (For(other, one + 1, length, (Assign(cell, cell | meet),)),)),
    )
