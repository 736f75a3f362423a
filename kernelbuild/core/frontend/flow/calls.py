"""Calls: finding what a callee means, and inlining it if it has source."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits, registry, values
from kernelbuild.core.frontend.builder import Unreachable
from kernelbuild.core.frontend.context import Closure, Context, Frame, Refused
from kernelbuild.core.frontend.flow import control, expressions, outlining, statements, variables
from kernelbuild.core.frontend.numba import divergence
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import nested
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.frontend.source.liveness import liveness_of
from kernelbuild.core.frontend.source.sources import Definition, SourceFunction, defaults_of, signature_of
from kernelbuild.core.frontend.values import (
    Foreign,
    Misuse,
    Value,
    dicts,
    kind_of,
    lists,
)
from kernelbuild.core.library import intrinsics

_ARRAY_PARAMETERS = ("a", "array", "b", "x", "y", "fill_value")
"""Parameters of primitives that take a sequence as an array."""


class UnknownFunction(BuildError):
    pass


class Called(dict[SourceFunction, None]):
    """The user's functions that have been translated."""


class StrayAxes(dict[ir.Expr, int]):
    """Run-time axes that are known to be out of range for any rank up to the one given."""


def closure(ctx: Context, node: Definition) -> Closure:
    outer = ctx.frame.function
    defaults = {name: expressions.evaluate(ctx, source) for name, source in defaults_of(node).items()}
    # A definition in a loop must give the same function on each pass, or the loop's types would never settle.
    made = ctx.frame.closures.get(node)
    if made is None or not values.same(tuple(made.defaults.values()), tuple(defaults.values())):
        function = SourceFunction(node, outer.file, outer.namespace, lambda name, _: defaults[name])
        made = ctx.frame.closures[node] = Closure(function, ctx.frame, defaults)
    return made


def call(ctx: Context, callee: Value, /, *args: Value, **keywords: Value) -> Value:
    origin: Any = callee.origin if isinstance(callee, SourceFunction) else callee
    plugin = ctx.plugins.get(callee.name) if isinstance(callee, Foreign) else registry.plugin_for(origin, ctx.plugins)
    if plugin is not None and not any(frame.function.origin is plugin for frame in ctx.frames):
        callee = from_callable(plugin)
    if getattr(origin, "__module__", None) == intrinsics.__name__:
        return call_named(ctx, f"intrinsic.{origin.__name__}", *args, **keywords)
    return kind_of(callee).call(ctx, callee, args, keywords)


def split(
    ctx: Context,
    action: Callable[[Sequence[Value], Mapping[str, Value]], Value],
    args: Sequence[Value],
    keywords: Mapping[str, Value],
    mixed: bool = True,
) -> Value:
    """`control.split`, for the arguments of a call."""

    def apply(*given: Value) -> Value:
        return action(given[: len(args)], dict(zip(keywords, given[len(args) :], strict=True)))

    return control.split(ctx, apply, *args, *keywords.values(), deep=False, mixed=mixed)


def call_named(ctx: Context, name: str, /, *args: Value, **keywords: Value) -> Value:
    """Call a registered function."""
    found = registry.find(name)
    if found is None and name.startswith("str."):
        if not values.is_static((*args, *keywords.values())):
            raise BuildError(f"a kernel can call {name} only on constants")
        made = operators.fold(ctx, getattr(str, name[4:]), *args, **keywords)
        return lists.new_list(ctx, made) if isinstance(made, list) else variables.adopt(ctx, made)
    if found is None:
        raise UnknownFunction(f"a kernel cannot call {name}")

    def apply(args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        if isinstance(found, SourceFunction):
            return call_source(ctx, found, args, keywords, name)
        return call_primitive(ctx, name, found, args, keywords)

    parameters = _parameter_names(found)
    if not isinstance(found, SourceFunction) and name.startswith(("numpy.", "ndarray.", "ufunc.")):
        args = (
            *(
                nested.array_like(ctx, x) if key in _ARRAY_PARAMETERS else x
                for key, x in zip(parameters, args, strict=False)
            ),
            *args[len(parameters) :],
        )
    if "axis" in parameters and args:
        place = parameters.index("axis")
        if "axis" in keywords:
            keywords["axis"] = _each_axis(ctx, keywords["axis"], args)
        elif place < len(args):
            args = (*args[:place], _each_axis(ctx, args[place], args), *args[place + 1 :])
    return split(ctx, apply, args, keywords, not (isinstance(found, SourceFunction) or found in registry.TAKE_MIXED))


@cache
def _parameter_names(function: Any) -> list[str]:
    if isinstance(function, SourceFunction):
        return list(_binder(function.node).parameters)
    return list(_signature(function).parameters)[1:]


def _each_axis(ctx: Context, axis: Value, args: Sequence[Value]) -> Value:
    """A run-time axis as a choice among constants, or else out of range, even for a function that adds an axis."""
    ranks = [leaf.ndim for leaf in values.leaves(tuple(args)) if isinstance(leaf, values.Array)]
    axis = mixing.as_index(ctx, axis)
    if not (ranks and isinstance(axis, values.Scalar) and axis.type.kind in "iu") or axis.expr in ctx[StrayAxes]:
        return axis
    given, bound = casts.index(ctx, axis), max(ranks) + 1
    ctx.prefer_constant(given)
    stray = ctx.var("axis")
    ctx.emit(ir.Let(stray, given))
    ctx[StrayAxes][stray] = bound
    inside = (given >= -bound) & (given < bound)
    tag = ir.select(inside, ir.op("min", given, bound) + bound, 2 * bound)
    return values.Union(tag, (*range(-bound, bound), values.integer(stray)))


_signature = cache(inspect.signature)


def call_primitive(
    ctx: Context, name: str, function: Any, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    try:
        _signature(function).bind(ctx, *args, **keywords)
    except TypeError as error:
        raise BuildError(f"a kernel cannot call {name} like this: {error}") from None
    return function(ctx, *args, **keywords)


@lru_cache(maxsize=4096)
def _binder(node: Definition) -> inspect.Signature:
    return signature_of(node, lambda *_: values.OMITTED)


def positional_count(callee: Value, keywords: Sequence[str | None]) -> int | None:
    """How many positional arguments a user's function takes beside these keywords, if only one number will do."""
    function = callee.function if isinstance(callee, Closure) else callee
    if not isinstance(function, SourceFunction) or function.is_library or None in keywords:
        return None
    count = 0
    for parameter in _binder(function.node).parameters.values():
        if parameter.name in keywords or parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            break
        if parameter.kind is parameter.VAR_POSITIONAL or parameter.default is not parameter.empty:
            return None
        count += 1
    return count


def bind_arguments(
    ctx: Context, callee: SourceFunction | Closure, args: Sequence[Value], keywords: Mapping[str, Value], name: str = ""
) -> dict[str, Value]:
    function = callee.function if isinstance(callee, Closure) else callee
    binder = _binder(function.node)
    try:
        bound = binder.bind(*args, **keywords)
    except TypeError as error:
        if function.is_library:
            raise BuildError(f"a kernel cannot call {name or function.name} like this: {error}") from None
        raise Misuse(f"{function.name}(): {error}") from None
    given = dict(bound.arguments)
    for key, parameter in binder.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given[key] = dicts.new(ctx, ((values.DictKey(k), v) for k, v in given.get(key, {}).items()))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            given.setdefault(key, ())
        elif key not in given:
            given[key] = variables.adopt(ctx, function.parameters.parameters[key].default)
    return {key: given[key] for key in binder.parameters}


def call_source(
    ctx: Context, callee: SourceFunction | Closure, args: Sequence[Value], keywords: Mapping[str, Value], name: str = ""
) -> Value:
    given = bind_arguments(ctx, callee, args, keywords, name)
    if len(ctx.frames) > limits.INLINING:
        raise Refused(_too_deep(ctx))
    return outlining.call(ctx, callee, given)


def _too_deep(ctx: Context) -> BuildError:
    """The limit may be met in any helper that a recursive function calls, so the stack is searched for the cause."""
    seen = set()
    for frame in ctx.frames:
        if frame.liveness is liveness_of(frame.function.node) and frame.caller is not None:
            if frame.function.node in seen:
                complaint = f"{frame.function.name} calls itself with more than {limits.INLINING} kinds of arguments"
                advice = "keep types, ranks, the lengths of tuples and what dicts hold the same: pass a list instead"
                return BuildError(complaint, frame.caller[0].position(frame.caller[1]), help=advice)
            seen.add(frame.function.node)
    return BuildError(f"helpers call one another more than {limits.INLINING} deep", ctx.at)


def enter(ctx: Context, callee: SourceFunction | Closure, given: Mapping[str, Value]) -> Frame:
    function, parent = (callee.function, callee.frame) if isinstance(callee, Closure) else (callee, None)
    frame = ctx.new_frame(function, liveness_of(function.node), parent)
    if frame.liveness.yields is not None:
        advice = "use a generator expression, or return a list"
        raise BuildError("a kernel cannot use `yield`", function.file.position(frame.liveness.yields), help=advice)
    if not function.is_library:
        ctx[Called][function] = None
        ctx.warnings |= {(one.message, one.at): one for one in divergence.decorator_warnings(function, ctx.options)}
    frame.arguments, frame.prototypes = tuple(given.values()), divergence.prototypes_for(function, given)
    frame.caller = None if function.is_library else frame.caller
    ctx.state |= {(frame, name): value for name, value in given.items()}
    frame.assigned = {
        item.arg: [item] for item in ast.iter_child_nodes(function.node.args) if isinstance(item, ast.arg)
    }
    return frame


def inline(ctx: Context, callee: SourceFunction | Closure, given: Mapping[str, Value]) -> Value:
    frame = enter(ctx, callee, given)
    end = control.Join(ctx, "return")
    frame.returns, before = end.arrive, end.start.state
    site, node, path = ctx.site, ctx.node, ctx.path
    ctx.path = (*path, node)
    try:
        with ctx.entered(frame), suppress(Unreachable):
            statements.run(ctx, frame.liveness.body, end.advance)
            end.arrive()
    finally:
        ctx.path = path
    ctx.site, ctx.node = site, node
    escapes = any(_holds_code(ctx, item.value) for item in end.paths)
    value = end.close({frame: frame.liveness.captured if escapes else frozenset()})
    release(ctx, frame, value)
    if frame.function.is_library and not (ctx.frames and ctx.frame.function.is_library) and not escapes:
        control.drop_unreachable(ctx, before, value)
    return value


def _holds_code(ctx: Context, value: Value) -> bool:
    kind = kind_of(value)
    return kind.reads_variables(value) or any(_holds_code(ctx, x) for x in kind.parts(ctx, value) if x is not value)


def release(ctx: Context, frame: Frame, result: Value) -> None:
    """Forget the variables of a frame that has ended, unless its result may still read them."""
    if not _holds_code(ctx, result):
        for name in frame.liveness.locals:
            ctx.state.pop((frame, name), None)
