"""A function as the compiler understands it, run by the reference interpreter with no C compiler."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import Function, Names
from kernelbuild.core.ir.interpret import interpret
from kernelbuild.core.ir.verify import Level, verify
from kernelbuild.core.options import Options
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.suggestions import suggest
from kernelbuild.registry import installed
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.settings.options import keyword_options
from kernelbuild.settings.signatures import live_function, parse_signatures


def interpreted(
    function: Callable[..., Any], signature: str, *, stage: str | None = None, **options: Any
) -> Callable[..., Any]:
    """A callable that interprets the function's IR: the frontend's, or what the named stage of the pipeline leaves.

    Stages that run for each instruction set use the one that the option `isa` names, or else the baseline. A call takes
    the first signature that its arguments match exactly, or else with NumPy's scalars for Python's of the same kind.
    """
    from kernelbuild.core.frontend import from_callable, translate

    source, variables = from_callable(function), options.pop("types", None)
    settings = keyword_options(options, installed().target(DEFAULT_TARGET))
    overloads = []
    with deep_recursion():
        for one in parse_signatures(signature, variables, None, partial(live_function, function)):
            translated = translate(source, one, settings, installed().functions)
            verify(translated, "array")
            overloads.append((one, *_after(stage, translated, settings)))

    def call(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        for exactly, (one, code, level) in itertools.product((True, False), overloads):
            given = tuple(bound.arguments.values())[: len(one)]
            if _matches(types.TupleType(one), given, exactly):
                return interpret(code, _run_time(one, given), level)
        raise TypeError(f"the arguments do not match the signature `{signature}`: {args!r}")

    return call


def _after(stage: str | None, function: Function, options: Options) -> tuple[Function, Level]:
    if stage is None:
        return function, "array"
    from kernelbuild.core.runner import Pipeline

    target = installed().target(DEFAULT_TARGET)
    sets = target.instruction_sets("x86_64")
    chosen = next((one for one in sets if one.name in options.isa), sets[0])
    pipeline = Pipeline(target.capabilities, [chosen], installed().placements(target))
    levels = {one.name: one.level for one in pipeline.stages}
    if stage not in levels:
        raise BuildError(f"unknown stage `{stage}`", help=suggest(stage, levels))
    left: dict[str, Function] = {}
    named = replace(function, name=Names().fresh(function.name))
    pipeline.run(named, options, lambda name, step, result, isa: left.update({name: result}), verify=True)
    return left[stage], levels[stage]


def _matches(kind: types.ArgumentType, value: Any, exactly: bool) -> bool:
    match kind:
        case types.PythonScalar(name) if isinstance(value, np.generic) and not exactly:
            return type(value.item()).__name__ == name
        case types.PythonScalar(name):
            return type(value).__name__ == name and not isinstance(value, np.generic)
        case types.NumpyScalar(dtype):
            return isinstance(value, np.generic) and value.dtype == dtype
        case types.ArrayType(dtype, axes):
            if not isinstance(value, np.ndarray) or value.dtype != dtype or value.ndim != len(axes):
                return False
            return all(
                axis.extent in (None, extent)
                and (not axis.contiguous or extent < 2 or not value.size or stride == dtype.itemsize)
                for axis, extent, stride in zip(axes, value.shape, value.strides, strict=True)
            )
        case types.FunctionType(spelling, name):
            return value == spelling if isinstance(value, str) else getattr(value, "__name__", None) == name
        case types.ConstantType(constant):
            return isinstance(value, type(constant)) and value == constant
        case types.StringType():
            return isinstance(value, str)
        case types.TupleType(items):
            return (
                isinstance(value, tuple)
                and len(value) == len(items)
                and all(map(partial(_matches, exactly=exactly), items, value))
            )


def _run_time(kinds: Sequence[types.ArgumentType], values: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments without those that are constants."""
    return tuple(
        _run_time(kind.items, value) if isinstance(kind, types.TupleType) else value
        for kind, value in zip(kinds, values, strict=True)
        if not isinstance(kind, types.ConstantType)
    )
