"""Gives plain functions the interface of their compiled forms. A pure wheel holds this text, so it needs only NumPy."""

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Loop = tuple[Sequence[Any], Sequence[str]]
"""A dtype for each operand, and how the function takes each: as a `python` number, a `scalar`, or an `array`."""


def exported(function: Any, name: str) -> Any:
    function.__name__ = function.__qualname__ = name
    return function


def guarded(function: Any, look: Callable[[int], Any], index: int) -> Any:
    """The plain functions have copies of their globals, so `look` raises if the source's have changed."""
    if isinstance(function, Ufunc):
        function.look = functools.partial(look, index)
        return function

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        records = look(index)[2]
        result = function(*arguments, **keywords)
        return _with_records(result, records) if records else result

    return call


def _with_records(value: Any, records: Mapping[str, Any]) -> Any:
    """A result whose named tuples are of the source's classes, and not of their copies."""
    if isinstance(value, tuple):
        kind = records.get(" ".join([type(value).__name__, *getattr(value, "_fields", ())]), type(value))
        return tuple.__new__(kind, [_with_records(item, records) for item in value])
    if isinstance(value, dict):
        return {key: _with_records(item, records) for key, item in value.items()}
    return [_with_records(item, records) for item in value] if isinstance(value, list) else value


def naming(function: Callable[..., Any], places: Sequence[int], known: Mapping[str, Any]) -> Callable[..., Any]:
    """A function that also takes, for these parameters, a function's name or its decorated original."""
    names = [*inspect.signature(function).parameters]

    def plain(value: Any) -> Any:
        home = f"{getattr(value, '__module__', '')} {getattr(value, '__name__', '')}"
        return known.get(value if isinstance(value, str) else home, value)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = [plain(value) if at in places else value for at, value in enumerate(arguments)]
        named = {key: plain(value) for key, value in keywords.items() if key in (names[at] for at in places)}
        return function(*given, **{**keywords, **named})

    return call


class Ufunc:
    """A function along the leading axes of its operands. With no loops, it takes whatever dtypes it is given."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Sequence[str]],
        outputs: Sequence[Sequence[str]],
        loops: Sequence[Loop],
        fixed: tuple[str | None, Sequence[str]] | None = None,
    ) -> None:
        self._shadowed, self._keywords = fixed or (None, ())
        self.__name__, self.__doc__, self.__module__ = function.__name__, function.__doc__, function.__module__
        self.nin, self.nout = len(inputs), len(outputs)
        self._function, self._cores, self._loops = function, [*inputs, *outputs], loops
        self.look: Callable[[], object] = lambda: None

    def __reduce__(self) -> str:
        return self.__name__

    def _loop(self, inputs: Sequence[Any], outs: Sequence[Any]) -> Loop:
        numbers = [type(value) in (int, float, complex) for value in inputs]
        own = [np.asarray(value).dtype for value in inputs]
        if not self._loops:
            fills = len(inspect.signature(self._function).parameters) == len(self._cores)
            forms = ["array" if core else "scalar" for core in self._cores[: self.nin]]
            if fills:
                forms += ["array"] * self.nout
            return [*(dtype.name for dtype in own), *(None if out is None else out.dtype.name for out in outs)], forms
        for exactly, (dtypes, how) in itertools.product((True, False), self._loops):
            if all(
                np.result_type(value, wanted) == wanted
                if is_number and not all(numbers)
                else dtype == wanted or (not exactly and np.can_cast(dtype, wanted))
                for value, is_number, dtype, wanted in zip(inputs, numbers, own, dtypes, strict=False)
            ):
                return dtypes, how
        raise TypeError(f"ufunc {self.__name__!r} not supported for the input types {', '.join(map(str, own))}")

    def __call__(self, *given: Any, out: Any = None, axis: int | None = None, axes: Any = None, **more: Any) -> Any:
        self.look()
        meant = [self._shadowed] if self._shadowed and len(given) > self.nin else []
        last = ["axes"] if axes is not None and "axes" in self._keywords else []
        for name in (*meant, *more, *last):
            if name not in (self._shadowed, *self._keywords):
                raise TypeError(f"{self.__name__}() got an unexpected keyword argument {name!r}")
            raise TypeError(f"{self.__name__}() is a ufunc, in which `{name}` keeps its default")
        inputs, cores = given[: self.nin], self._cores
        outs = given[self.nin :] or (out if isinstance(out, tuple) else (out,) * self.nout)
        if len(inputs) + len(outs) != len(cores):
            raise TypeError(f"{self.__name__}() takes {self.nin} inputs and {self.nout} outputs")
        if axis is not None and (len({name for core in cores for name in core}) != 1 or max(map(len, cores)) != 1):
            raise TypeError(f"{self.__name__}: axis can only be used with a single shared core dimension")
        places = [(axis,) * len(core) if axis is not None else range(-len(core), 0) for core in cores]
        places[: len(axes or ())] = [place if isinstance(place, tuple) else (place,) for place in axes or ()]
        dtypes, forms = self._loop(inputs, outs)
        arrays = [*map(np.asarray, inputs, dtypes), *outs]
        extents = {name: int(name) for core in cores for name in core if name.isdigit()}
        leading = []
        for at, (array, core) in enumerate(zip(arrays, cores, strict=True)):
            if array is not None:
                if array.ndim < len(core):
                    raise ValueError(f"{self.__name__}: operand {at} does not have enough dimensions")
                moved = arrays[at] = np.moveaxis(array, places[at], range(-len(core), 0))
                leading.append(moved.shape[: moved.ndim - len(core)])
                for name, extent in zip(core, moved.shape[len(leading[-1]) :], strict=True):
                    if extents.setdefault(name, extent) != extent:
                        raise ValueError(f"{self.__name__}: operand {at} has a mismatch in its core dimension {name}")
        if missing := [name for core in cores for name in core if name not in extents]:
            raise ValueError(f"{self.__name__}: core dimension {missing[0]} is unspecified: pass the output")
        shape = np.broadcast_shapes(*leading)
        shapes = [(*shape, *map(extents.__getitem__, core)) for core in cores]
        made = self._run(shape, shapes, arrays, dtypes, forms)
        results = []
        for result, target, whole, place in zip(made, arrays[self.nin :], outs, places[self.nin :], strict=True):
            if target is not None:
                np.copyto(target, result)
            results.append(np.moveaxis(result, range(-len(place), 0), place)[()] if target is None else whole)
        return results[0] if self.nout == 1 else tuple(results)

    def _run(self, shape: Any, shapes: list[Any], arrays: list[Any], dtypes: Any, forms: Sequence[str]) -> list[Any]:
        operands = [*map(np.broadcast_to, arrays[: self.nin], shapes)]
        for old, own, dtype in zip(arrays[self.nin :], shapes[self.nin :], dtypes[self.nin :], strict=True):
            operands.append(np.empty(own, dtype or object) if old is None else np.broadcast_to(old, own).astype(dtype))
        for index in np.ndindex(shape):
            items = [
                np.atleast_1d(array[(*index, ...)]) if form == "array" else array[index]
                for array, form in zip(operands, forms, strict=False)
            ]
            result = self._function(
                *(x.item() if form == "python" else x for x, form in zip(items, forms, strict=True))
            )
            if len(forms) == self.nin:
                for array, value in zip(operands[self.nin :], result if self.nout > 1 else (result,), strict=True):
                    if np.shape(value) != array.shape[len(shape) :]:
                        raise ValueError(f"{self.__name__}: the result has shape {np.shape(value)}")
                    array[index] = value if array.dtype == object else np.asarray(value).astype(array.dtype)
        # With no elements, only the inputs can tell the dtype.
        guess = None if all(shape) else np.result_type(*dtypes[: self.nin])
        outputs = operands[self.nin :]
        return [np.array(one.tolist(), guess).reshape(one.shape) if one.dtype == object else one for one in outputs]
