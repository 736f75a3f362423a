"""The order in which NumPy lays out the axes of a new array.

It follows the operands' strides, which are known only at run time. A new array is stored in the order that it would
have if the arguments were laid out as usual, so that the passes see constant layouts, and notes the strides that NumPy
would have given it. Those are dead code unless something could show them: see `sharing.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from kernelbuild.core import ir
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.values import Array, DType, Parts, Shape
from kernelbuild.core.ir import FALSE, ONE, TRUE, ZERO, Const, Expr, op
from kernelbuild.core.rewrite import simplify

Pair = tuple[int, int]
"""Two axes, the earlier one first."""
Swaps = Mapping[Pair, Expr]
"""For each pair, whether the later axis has the longer stride, as in Fortran's order."""
Votes = Mapping[Pair, tuple[Expr, Expr]]
"""For each pair, whether some operand has it in C's order, and whether some operand has it swapped."""


@dataclass(frozen=True)
class Order:
    rank: int
    actual: Swaps
    usual: Swaps
    """Constants: what `actual` comes to if the arguments are laid out as their signatures suggest."""

    def of(self, axes: Sequence[int]) -> Order:
        """The order among some of the axes."""
        return Order(len(axes), _among(self.actual, axes), _among(self.usual, axes))


@dataclass
class NewArrays:
    swaps: dict[tuple[ir.Buffer, Shape | None], Swaps] = field(default_factory=dict)
    """The order of each new buffer, given the strides that NumPy would give it."""
    sites: dict[ir.Buffer, set[object]] = field(default_factory=dict)
    """Where its order was chosen."""
    kept: dict[object, Order] = field(default_factory=dict)


class ExactSites(set[object]):
    """The sites whose new arrays must be stored in NumPy's order, whatever that turns out to be."""


def _pairs(rank: int) -> list[Pair]:
    return list(combinations(range(rank), 2))


def _inside(swaps: Swaps, a: int, b: int) -> Expr:
    """Whether axis `a` has the shorter stride."""
    return swaps[a, b] if a < b else simplify(~swaps[b, a])


def _among(swaps: Swaps, axes: Sequence[int]) -> Swaps:
    return {(i, j): _inside(swaps, axes[i], axes[j]) for i, j in _pairs(len(axes))}


def _all(*conditions: Expr) -> Expr:
    parts = {part for condition in conditions for part in conjuncts(simplify(condition))}
    return arrays.all_of(*sorted(parts, key=lambda part: part.key))


def _any(conditions: Iterable[Expr]) -> Expr:
    return simplify(ir.fold("or", dict.fromkeys(conditions), FALSE))


def fixed(rank: int, fortran: bool = False) -> Order:
    swaps = dict.fromkeys(_pairs(rank), Const(fortran, ir.BOOL))
    return Order(rank, swaps, swaps)


def fortran_if(ctx: Context, array: Array) -> Order:
    """`order="A"`: Fortran's for an array that is contiguous in that order alone."""
    backwards = arrays.transposed(array, range(array.ndim)[::-1])
    swapped = simplify(is_contiguous(ctx, backwards) & ~is_contiguous(ctx, array))
    usual = Const(all(swap is TRUE for swap in kept(ctx, array).usual.values()), ir.BOOL)
    return Order(array.ndim, dict.fromkeys(_pairs(array.ndim), swapped), dict.fromkeys(_pairs(array.ndim), usual))


def strides_of(ctx: Context, array: Array) -> Shape:
    """The strides that NumPy's array would have, in real elements."""
    if array.numpy_strides is None:
        return arrays.strides_of(ctx, array)
    return tuple(arrays.dot(ZERO, step, array.numpy_strides) for step in array.steps)


def is_contiguous(ctx: Context, array: Array) -> Expr:
    """Whether NumPy's array would be C-contiguous."""
    return arrays.is_contiguous(ctx, array, strides_of(ctx, array))


def _moves(ctx: Context, array: Array) -> list[Expr]:
    """For each axis, whether its stride is other than 0."""
    if _dense_axes(ctx, array) is None:
        return [simplify(op("ne", stride, 0)) for stride in strides_of(ctx, array)]
    return [
        TRUE if ONE in step else _any(simplify(op("ne", x, 0)) for x in step if x is not ZERO) for step in array.steps
    ]


def _dense_axes(ctx: Context, array: Array) -> tuple[Swaps, list[int | None]] | None:
    """If each axis walks along its own one of a new array's, or none: that array's order, and which those are."""
    rank = len(array.origin)
    noted = array.numpy_strides
    # The parts of complex numbers are one more axis, which is always the innermost.
    swaps = ctx[NewArrays].swaps.get(
        (array.buffer, noted), ctx[NewArrays].swaps.get((array.buffer, noted[:-1])) if noted else None
    )
    swaps = {} if noted is None and array.buffer in ctx.allocated else swaps
    used = [[k for k, x in enumerate(step) if x is not ZERO] for step in array.steps]
    flat = [k for axes in used for k in axes]
    if swaps is None or any(len(axes) > 1 for axes in used) or len(set(flat)) < len(flat):
        return None
    swaps = {**dict.fromkeys(_pairs(rank), FALSE), **swaps}
    return swaps, [axes[0] if axes else None for axes in used]


def kept(ctx: Context, array: Array) -> Order:
    """`order="K"` for a copy: the axes sorted by the size of their strides."""
    key = array.buffer, array.numpy_strides, array.steps
    if key not in ctx[NewArrays].kept:
        ctx[NewArrays].kept[key] = _kept(ctx, array)
    return ctx[NewArrays].kept[key]


def _kept(ctx: Context, array: Array) -> Order:
    actual: dict[Pair, Expr] = {}
    if found := _dense_axes(ctx, array):
        (swaps, axes), moves = found, _moves(ctx, array)
        for i, j in _pairs(array.ndim):
            a, b = axes[i], axes[j]
            actual[i, j] = simplify(moves[j] & (TRUE if a is None or b is None else ~moves[i] | _inside(swaps, a, b)))
    else:
        sizes = [simplify(op("abs", stride)) for stride in strides_of(ctx, array)]
        actual = {(i, j): simplify(sizes[i] < sizes[j]) for i, j in _pairs(array.ndim)}
    usual = _usual_sizes(ctx, array)
    return Order(array.ndim, actual, {(i, j): Const(usual[i] < usual[j], ir.BOOL) for i, j in actual})


def _usual_sizes(ctx: Context, array: Array) -> list[int]:
    """Numbers that compare as the strides usually do."""
    stored = ctx.layouts[array.buffer][1][: len(array.origin)]
    unit = Const(arrays.width_of(array.dtype))
    by_size = [*range(len(stored))] if stored[:1] == (unit,) and stored[-1] is not unit else [*range(len(stored))][::-1]
    return [
        sum((abs(x.value) if isinstance(x, Const) else 1) << 20 * by_size.index(k) for k, x in enumerate(step))
        for step in array.steps
    ]


def votes(ctx: Context, array: Array, rank: int, zeros_count: bool = False) -> tuple[Votes, Votes]:
    """What an operand has to say of the last axes of a result: at run time, and usually."""
    own, shift = kept(ctx, array), rank - array.ndim
    moves = [TRUE] * array.ndim if zeros_count else _moves(ctx, array)
    counts = [simplify(move & (extent > 1)) for move, extent in zip(moves, array.shape, strict=True)]
    actual, usual = {}, {}
    for i, j in _pairs(array.ndim):
        if FALSE not in (counts[i], counts[j]) and i + shift >= 0:
            both, swap = (counts[i], counts[j]), own.actual[i, j]
            actual[i + shift, j + shift] = _all(*both, ~swap), _all(*both, swap)
            usual[i + shift, j + shift] = simplify(~own.usual[i, j]), own.usual[i, j]
    return actual, usual


def pooled(ballots: Sequence[Votes], rank: int) -> Votes:
    cast = {pair: [ballot[pair] for ballot in ballots if pair in ballot] for pair in _pairs(rank)}
    return {pair: (_any(keep for keep, _ in all_), _any(swap for _, swap in all_)) for pair, all_ in cast.items()}


def elected(votes: Votes, rank: int, from_last: bool = True) -> Swaps:
    """NumPy's insertion sort. An axis passes those that every voter has it swapped with, and those with no voters.

    Its iterator takes the axes `from_last` to first, and `concatenate` the other way.
    """
    swaps: dict[Pair, Expr] = {}

    def pair(a: int, b: int) -> Pair:
        return min(a, b), max(a, b)

    def sooner(a: int, b: int) -> Expr:
        """Whether the axis that is being placed meets `a` no later than `b`."""
        if a == b:
            return TRUE
        return _inside(swaps, b, a) if from_last else _inside(swaps, a, b)

    for new in range(rank)[:: -1 if from_last else 1]:
        placed = range(new + 1, rank) if from_last else range(new)
        reached = {
            k: _all(votes[pair(new, k)][1], *(~(votes[pair(new, j)][0] & sooner(j, k)) for j in placed)) for k in placed
        }
        swaps |= {pair(new, j): _any(simplify(reached[k] & sooner(j, k)) for k in placed) for j in placed}
    return swaps


def unless_empty(ctx: Context, order: Order, source: Array) -> Order:
    """C's order if `source` views a new array that has no elements, since NumPy gives those strides of 0."""
    if source.buffer not in ctx.allocated:
        return order
    filled = arrays.all_of(*(extent > 0 for extent in ctx.layouts[source.buffer][0]))
    return replace(order, actual={pair: _all(swap, filled) for pair, swap in order.actual.items()})


def iterated(ctx: Context, shape: Shape, operands: Iterable[object]) -> Order:
    """The order in which NumPy's iterator visits some operands that broadcast to a shape, as a ufunc does."""
    rank = len(shape)
    voters = [item for item in operands if isinstance(item, Array) and item.ndim > 1] if rank > 1 else []
    voters = [item for item in voters if sum(extent is not ONE for extent in item.shape) > 1]
    if all(set(kept(ctx, item).actual.values()) == {FALSE} for item in voters):
        return fixed(rank)
    # Operands that agree, of which one has the whole shape, leave nothing to work out.
    first = kept(ctx, voters[0])
    agreed = all(kept(ctx, item) == first for item in voters)
    if agreed and any(item.shape == shape and set(_moves(ctx, item)) == {TRUE} for item in voters):
        return first
    ballots = [votes(ctx, item, rank) for item in voters]
    actual, usual = (elected(pooled([ballot[k] for ballot in ballots], rank), rank) for k in (0, 1))
    return Order(rank, actual, usual)


def nested(outer: Order, inner: Order) -> Order:
    """The axes of one order, all outside those of another."""
    rank = outer.rank + inner.rank

    def both(first: Swaps, second: Swaps) -> Swaps:
        moved = {(i + outer.rank, j + outer.rank): swap for (i, j), swap in second.items()}
        return {**fixed(rank).actual, **first, **moved}

    return Order(rank, both(outer.actual, inner.actual), both(outer.usual, inner.usual))


def outermost_first(array: Array, order: Order) -> Array:
    """A view whose last axes have changed places, so that walking them in C's order follows this one."""
    axes, first = range(order.rank), array.ndim - order.rank
    depths = [
        ir.fold("add", (ir.cast(_inside(order.actual, a, b), ir.INT) for b in axes if b != a), ZERO) for a in axes
    ]

    def at(depth: int, choices: Sequence[Expr]) -> Expr:
        chosen = choices[depth]
        for axis in axes:
            chosen = chosen if axis == depth else ir.select(op("eq", depths[axis], depth), choices[axis], chosen)
        return simplify(chosen)

    shape = [at(depth, array.shape[first:]) for depth in axes]
    steps = [tuple(at(depth, column) for column in zip(*array.steps[first:], strict=True)) for depth in axes]
    return arrays.derive(array, (*array.shape[:first], *shape), (*array.steps[:first], *steps))


def dense_strides(swaps: Swaps, shape: Shape, dtype: DType) -> Shape:
    axes, width = range(len(shape)), Const(arrays.width_of(dtype))
    return tuple(
        arrays.product([width, *(ir.select(_inside(swaps, j, i), shape[j], ONE) for j in axes if j != i)]) for i in axes
    )


def allocate(ctx: Context, dtype: DType, shape: Shape, order: Order) -> Array:
    """A new array, to which NumPy would give this order."""
    site, is_known = (ctx.path, ctx.node), all(isinstance(swap, Const) for swap in order.actual.values())
    if site in ctx.decisions[ExactSites] and not is_known:
        return allocate_exactly(ctx, dtype, shape, order.actual)
    swaps = order.actual if is_known else order.usual
    every = range(len(shape))
    axes = sorted(every, key=lambda a: sum(_inside(swaps, a, b) is TRUE for b in every if b != a))
    made = arrays.allocate(ctx, dtype, tuple(shape[k] for k in axes))
    if not is_known:
        made = _noted(ctx, made, _among(order.actual, axes))
    return arrays.transposed(made, [axes.index(k) for k in range(len(shape))]) if axes != sorted(axes) else made


def allocate_exactly(ctx: Context, dtype: DType, shape: Shape, swaps: Swaps) -> Array:
    """A new array whose strides are worked out at run time."""
    memory = arrays.allocate(ctx, dtype, shape).buffer
    made = arrays.view(ctx, memory, ZERO, dtype, shape, dense_strides(swaps, shape, dtype))
    ctx[NewArrays].swaps[made.buffer, None] = swaps
    return made


def _noted(ctx: Context, whole: Array, swaps: Swaps) -> Array:
    strides = dense_strides(swaps, whole.shape, whole.dtype)
    ctx[NewArrays].swaps[whole.buffer, strides] = swaps
    ctx[NewArrays].sites.setdefault(whole.buffer, set()).add((ctx.path, ctx.node))
    return replace(whole, numpy_strides=strides)


def build(ctx: Context, dtype: DType, shape: Shape, order: Order, element: Callable[[arrays.Index], Parts]) -> Array:
    made = allocate(ctx, dtype, shape, order)
    arrays.fill(ctx, [made], lambda index: [element(index)])
    return made


def relabelled(ctx: Context, array: Array, order: Order) -> Array:
    """An array that nothing else refers to, as if it had been made in another order. It is copied only if need be."""
    if array.ndim < 2 or kept(ctx, array).actual == order.actual:
        return array
    found = _dense_axes(ctx, array)
    stored = ctx.layouts[array.buffer][0][: len(array.origin)]
    axes = [k for k in found[1] if k is not None] if found else []
    is_whole = len(axes) == len(stored) == array.ndim and tuple(stored[k] for k in axes) == array.shape
    fits = is_whole and array.buffer in ctx.allocated and kept(ctx, array).usual == order.usual
    if not fits or (ctx.path, ctx.node) in ctx.decisions[ExactSites]:
        return build(ctx, array.dtype, array.shape, order, lambda index: arrays.load(array, index))
    swaps = _among(order.actual, [axes.index(k) for k in range(array.ndim)])
    return replace(array, numpy_strides=_noted(ctx, replace(array, shape=stored), swaps).numpy_strides)
