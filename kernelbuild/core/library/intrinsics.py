"""What library code can ask of the frontend beyond the kernel language. These mean something only when compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


def build(shape: Any, dtype: Any, element: Callable[..., Any]) -> Any:
    """A new array whose elements are `element(*index)`, cast to `dtype`.

    `element` must come down to one expression. Nothing in it is checked, run-time indices do not count from the end,
    and both sides of a condition are computed: so every index must be in range, on both sides. It may call `reduce`.
    """
    raise NotImplementedError


def reduce(name: str, shape: Any, element: Callable[..., Any], order: str = "any") -> Any:
    """A NumPy scalar: `element(*index)` over a shape, combined by one of `ir.ops.REDUCTIONS`.

    `element` is as for `build`, and `order` as for `ir.Reduce`.
    """
    raise NotImplementedError


def reindex(array: Any, shape: Any, origin: Any, steps: Any, writable: bool = True) -> Any:
    """The view whose element `i` is `array[origin + i[0] * steps[0] + ...]`, where each term has an int for each axis.

    A diagonal is `reindex(a, (n,), (0, 0), ((1, 1),))`. Nothing is checked. If elements repeat, it must be read-only.
    """
    raise NotImplementedError


def ordered(result: Any, *operands: Any, core: int = 0, summed: int = 0) -> Any:
    """A new array that nothing else refers to, with the memory order that a ufunc of these operands would give it.

    The last `core` axes of the result stay innermost, in C's order. The operands broadcast to the others, followed
    by `summed` more that the result lacks. With no operands, the order is C's.
    """
    raise NotImplementedError


def ordered_like(result: Any, prototype: Any, order: str = "K") -> Any:
    """The same, with the memory order that `empty_like` would give it."""
    raise NotImplementedError


def empty_joined(shape: Any, dtype: Any, pieces: Any) -> Any:
    """A new array in the memory order that `concatenate` gives to a list of arrays."""
    raise NotImplementedError


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """An `axis` argument (an int, a tuple, or None for all) as constants that count from 0. Raises as NumPy does."""
    raise NotImplementedError


def accumulator_dtype(ufunc: Any, dtype: Any, requested: Any = None) -> Any:
    """The dtype in which a ufunc reduces elements of `dtype`, given the call's own `dtype` argument."""
    raise NotImplementedError


def raw(name: str, *operands: Any) -> Any:
    """An operation of `ir.ops.OPS` on real scalars. Python constants take the type of the other operands."""
    raise NotImplementedError


def append(items: Any, value: Any) -> None:
    """Add an item to a list."""
    raise NotImplementedError


def truncate(items: Any, count: Any) -> None:
    """Keep the first items of a list that has at least so many."""
    raise NotImplementedError


def item_at(items: Any, index: Any) -> Any:
    """An item of a list. The index is not checked, and does not count from the end."""
    raise NotImplementedError


def put_at(items: Any, index: Any, value: Any) -> None:
    """Replace an item of a list, by an index as for `item_at`."""
    raise NotImplementedError


def move_start(items: Any, by: int) -> None:
    """Drop a list's first item (1), or make room for one before it (-1), which must be set before it is read."""
    raise NotImplementedError


def new_deque(limit: Any) -> Any:
    """An empty deque that remembers its `maxlen`, or -1 for none."""
    raise NotImplementedError


def limit_of(items: Any) -> Any:
    """What `new_deque` was given."""
    raise NotImplementedError


def outlined(function: Callable[..., Any], *args: Any, threads: bool = True) -> Any:
    """`function(*args)`, compiled once for each dtype and shared by all kernels, so it knows none of their constants.

    It takes ints, and arrays that share no memory. It returns an int or None, and neither raises nor uses `outlined`
    itself. Its indices and ints are not checked. Without `threads` it is a single kernel, which builds faster.
    """
    raise NotImplementedError


def extern(location: str, signature: str, /, *args: Any) -> Any:
    """Call the C function that `module:name` holds: a capsule, a ctypes function, or a name that Cython exports.

    The signature is C's, as in `double (const double *, int)`. A pointer takes a C-contiguous array, and the result is
    a NumPy scalar or None. The function runs without the GIL, perhaps on several threads, and may be called more than
    once or out of turn. So it must touch nothing but those arrays, and only read the `const` ones.
    """
    raise NotImplementedError


def foreign(location: str, like: Any, /, *args: Any, **keywords: Any) -> Any:
    """Call the Python function `module:name`, with the GIL. What it raises passes through.

    Arrays are given as views, which are read-only except under the keyword `out`. The result must have the type of
    `like`: a number, a new array of that dtype and rank, or a tuple of those. If `like` is None, it is dropped.
    """
    raise NotImplementedError


def calls_out() -> bool:
    """Whether the target is a CPU whose kernels can hold any `outlined` function, and `extern`. It is a constant.

    Ask outside `outlined` functions, which are translated once for all targets.
    """
    raise NotImplementedError


def is_streamed(array: Any) -> bool:
    """Whether an array views an argument, most likely in C's order, and this code lies in no loop. It is a constant.

    Its rows must then be fetched from memory, and what is done with them is neither fused nor often repeated.
    """
    raise NotImplementedError


def is_constant(value: Any) -> bool:
    """Whether a value is known at build time."""
    raise NotImplementedError


def refuse(message: str, help: str | None = None) -> NoReturn:
    """Stop the build, with an error at the user's call."""
    raise NotImplementedError


def require_distinct(array: Any) -> None:
    """Raise at run time if two indices of an array may name one element."""
    raise NotImplementedError


def may_overlap(a: Any, b: Any) -> bool:
    """False only if two arrays share no memory. For two arguments, it is found at run time."""
    raise NotImplementedError


def give_up(kind: type[Exception], message: str) -> NoReturn:
    """Raise at run time, where NumPy would have gone on. No handler in the kernel catches it."""
    raise NotImplementedError
