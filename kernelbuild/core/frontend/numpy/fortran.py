"""A second version of a function, for calls whose arrays are all in Fortran's order.

It sees each argument as the transpose of a C-ordered view. So it stores its new arrays in Fortran's order, walks
along memory, and copies nothing. Where that makes no difference, as for elementwise work, its kernels come out as the
first version's, and `share-kernels` keeps one of each.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.caps import CAPS
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.builder import Region
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numbers import scalars
from kernelbuild.core.frontend.numpy import arrays, orders
from kernelbuild.core.frontend.values import Array, Value
from kernelbuild.core.ir import walk

_MARK = ast.Constant("fortran")
"""What sets the sites of this version apart from those of the first."""


def in_either_order(
    ctx: Context, arguments: Iterable[Value], translate: Callable[[Mapping[int, Array]], ir.Body]
) -> ir.Body:
    """The body for both orders. `translate` gives one, with other arrays in the place of those that have these ids."""
    with ctx.inside(Region()):
        body = translate({})
    given = [leaf for leaf in values.leaves(tuple(arguments)) if isinstance(leaf, Array) and leaf.ndim > 1]
    free = [array for array in given if not any(isinstance(x, ir.Const) for x in arrays.strides_of(ctx, array))]
    if not free or ctx.errors or ctx[scalars.Passed].in_other_versions:
        return body
    if not _is_light(ctx, body, max(array.ndim for array in free)):
        return body
    ctx.path, ctx.steps, ctx.state = (_MARK,), [0, 0], {}
    with ctx.inside(Region()):
        turned = translate({id(array): _turned(ctx, array) for array in free})
    return (ir.If(arrays.all_of(*(_is_fortran(ctx, array) for array in free)), turned, body),)


def _is_fortran(ctx: Context, array: Array) -> ir.Expr:
    """Whether the first axis is contiguous, and each other steps over all of the one before it.

    With no extent of 1 either, nothing is broadcast and the order of each new array is known, which saves much code.
    """
    shape, strides = array.shape, arrays.strides_of(ctx, array)
    nested = (strides[k] * shape[k] <= strides[k + 1] for k in range(array.ndim - 1))
    return arrays.all_of(ir.op("eq", strides[0], arrays.width_of(array.dtype)), *(n > 1 for n in shape), *nested)


def _turned(ctx: Context, array: Array) -> Array:
    """The same argument, given that it is in Fortran's order."""
    strides = (*arrays.strides_of(ctx, array)[:0:-1], ir.Const(arrays.width_of(array.dtype)))
    view = arrays.view(ctx, array.buffer, ir.ZERO, array.dtype, array.shape[::-1], strides)
    ctx.inputs.add(view.buffer)
    ctx[orders.NewArrays].swaps[view.buffer, None] = {}
    return replace(arrays.transposed(view, range(array.ndim)[::-1]), writable=array.writable, argument=array.argument)


def _is_light(ctx: Context, body: ir.Body, rank: int) -> bool:
    """Whether a body makes only a few passes over its arrays. More work repays C-ordered copies, and builds slowly."""
    passes = 0
    for stmt in walk.statements(body):
        depth = len(stmt.axes) if isinstance(stmt, ir.Map) else 0
        deep = (node for node in walk.reductions(*walk.operands(stmt)) if depth + len(node.axes) > rank)
        is_product = not all(_is_extreme_of_blocks(ctx, node) for node in deep)
        if is_product or isinstance(stmt, ir.While) or (isinstance(stmt, ir.For) and _is_authors(ctx, stmt)):
            return False
        passes += effects(stmt).loops and not walk.bodies(stmt) and depth != 1
    return effects(*body).loops and passes <= CAPS.fortran_passes


def _is_extreme_of_blocks(ctx: Context, node: ir.Reduce) -> bool:
    return node.name in ("min", "max") and isinstance(node.body, ir.Load) and node.body.buffer in ctx.inputs


def _is_authors(ctx: Context, loop: ir.For) -> bool:
    """A loop of the library is placed at the call or the subscript that it serves."""
    return not isinstance(ctx.counters.get(loop.var, (None,))[-1], ast.Call | ast.Subscript | ast.Assign)
