"""Whether a compiled function does what the plain one does. This file needs NumPy and nothing else."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

_TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-11}
"""Relative error, by the size of a float: room for contraction and for sums in another order."""
_REUSED_BYTES = 256 * 1024


def assert_same(
    function: Callable[..., Any], compiled: Callable[..., Any], *args: Any, rtol: float | None = None, **kwargs: Any
) -> None:
    """Call both on copies of the arguments, and compare types, dtypes, shapes, orders, values, effects and exceptions.

    Floats are compared as by `assert_close`; `rtol=0` asks for equal values.
    """
    __tracebackhide__ = True
    (plain_args, plain_kwargs), (own_args, own_kwargs) = (copy_arguments((args, kwargs)) for _ in range(2))
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            expected = function(*plain_args, **plain_kwargs)
    except Exception as error:
        # NumPy raises private subclasses, such as _ArrayMemoryError, whose public base is what callers catch.
        kind = next(k for k in type(error).__mro__ if not k.__qualname__.startswith(("_", "UFunc")))
        try:
            actual = compiled(*own_args, **own_kwargs)
        except Exception as own:
            if not isinstance(own, kind) or type(own).__name__ == "IllegalAccess":
                raise AssertionError(f"expected {error!r}, but it raised {own!r}") from own
            return
        raise AssertionError(f"expected {error!r}, but it returned {actual!r}") from None
    actual = compiled(*own_args, **own_kwargs)
    assert_close(actual, expected, rtol, "the result")
    assert_close(own_args, plain_args, rtol, "the arguments")
    assert_close(own_kwargs, plain_kwargs, rtol, "the keyword arguments")
    for ours, theirs in zip(_arrays(actual), _arrays(expected), strict=True):
        # NumPy reuses a large temporary for the result, whatever its order, on some systems.
        if theirs.nbytes < _REUSED_BYTES and memory_order(ours) != memory_order(theirs):
            raise AssertionError(f"a result of shape {ours.shape} has strides {ours.strides}, not {theirs.strides}")
    own_links, plain_links = _links(actual, (own_args, own_kwargs)), _links(expected, (plain_args, plain_kwargs))
    if own_links != plain_links:
        raise AssertionError(f"results relate to array arguments as {own_links}, not as {plain_links}")


def assert_close(actual: Any, expected: Any, rtol: float | None = None, what: str = "the value") -> None:
    """Compare nested results. A float may err by `rtol` of itself, and of the median magnitude in its array."""
    __tracebackhide__ = True
    if _type_of(actual) != _type_of(expected):
        raise AssertionError(f"{what} is {_type_of(actual)}, not {_type_of(expected)}: {actual!r} and {expected!r}")
    if isinstance(expected, dict):
        assert_close(list(actual.items()), list(expected.items()), rtol, what)
    elif isinstance(expected, tuple | list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(pair[0], pair[1], rtol, f"{what}[{index}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        ours, theirs = np.asarray(actual), np.asarray(expected)
        if theirs.dtype.kind not in "fc":
            np.testing.assert_array_equal(ours, theirs, err_msg=what)
            return
        tolerance = _TOLERANCES[theirs.real.dtype.itemsize] if rtol is None else rtol
        with np.errstate(all="ignore"):
            finite = np.abs(theirs[np.isfinite(theirs) & (theirs != 0)]).astype(np.float64)
            # The median, as one huge element must not excuse errors in all the others.
            scale = float(np.nan_to_num(np.median(finite))) if finite.size else 0.0
            for part in (np.real, np.imag) if theirs.dtype.kind == "c" else (np.real,):
                np.testing.assert_allclose(part(ours), part(theirs), tolerance, tolerance * scale, err_msg=what)
    elif actual != expected:
        raise AssertionError(f"{what} is {actual!r}, not {expected!r}")


def memory_order(array: NDArray[Any]) -> list[int]:
    """The axes that have more than one element, from the longest stride to the shortest."""
    axes = [axis for axis, extent in enumerate(array.shape) if extent > 1 and array.size]
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def _type_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, np.generic):
        return f"a numpy.{value.dtype}"
    length = f" of {len(value)}" if isinstance(value, tuple | list | dict) else ""
    return f"a {type(value).__name__}{getattr(value, '_fields', '')}{length}"


def _arrays(value: Any) -> Iterator[NDArray[Any]]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays(item)


def _links(result: Any, arguments: Any) -> list[list[str]]:
    def link(array: Any, given: Any) -> str:
        if array is given:
            return "same"
        return "view" if np.may_share_memory(array, given) else "apart"

    return [[link(array, given) for given in _arrays(arguments)] for array in _arrays(result)]


def copy_arguments(arguments: Any) -> Any:
    """A copy of nested arguments, whose arrays keep their strides, alignment, writability, overlaps and identities."""
    arrays = {id(array): array for array in _arrays(arguments)}
    regions: list[list[NDArray[Any]]] = []
    end = 0
    for array in sorted((array for array in arrays.values() if array.size), key=byte_bounds):
        if byte_bounds(array)[0] >= end:
            regions.append([])
        regions[-1].append(array)
        end = max(end, byte_bounds(array)[1])
    copies = {key: array.copy() for key, array in arrays.items() if not array.size}
    for region in regions:
        low, high = byte_bounds(region[0])[0], max(byte_bounds(array)[1] for array in region)
        memory = np.zeros(high - low + 64, np.uint8)
        shift = (low - memory.ctypes.data) % 64 - low
        for array in region:
            copy = copies[id(array)] = np.ndarray(
                array.shape, array.dtype, memory, array.ctypes.data + shift, array.strides
            )
            copy[...] = array
    for key, copy in copies.items():
        copy.flags.writeable = arrays[key].flags.writeable

    def rebuild(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: rebuild(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return getattr(value, "_make", type(value))(map(rebuild, value))
        return copies.get(id(value), value)

    return rebuild(arguments)
