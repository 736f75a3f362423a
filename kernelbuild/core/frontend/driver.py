"""Translates one function for one signature."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from types import MappingProxyType
from typing import Any

from kernelbuild.core import ir
from kernelbuild.core.analysis.routines import summarised, with_inputs_passed
from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.frontend import boundary, limits, origins, values
from kernelbuild.core.frontend.builder import Unreachable, block
from kernelbuild.core.frontend.context import Abandoned, Context, Frame, Notes, Refused, Restart
from kernelbuild.core.frontend.flow import calls, control, handlers, loops, outlining, routines, statements, variables
from kernelbuild.core.frontend.flow.library_routines import Reach
from kernelbuild.core.frontend.numba import overloads, parallel
from kernelbuild.core.frontend.numbers import casts, mixing, scalars
from kernelbuild.core.frontend.numpy import fortran, generalised, sharing, tables
from kernelbuild.core.frontend.source.live import from_callable
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import ScalarType, Value
from kernelbuild.core.options import Options
from kernelbuild.core.promises import review
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.signature import Signature, spell
from kernelbuild.core.wording import counted


def translate(
    function: SourceFunction,
    signature: Signature,
    options: Options,
    functions: Mapping[str, Callable[..., Any]] = MappingProxyType({}),
    findings: Findings | None = None,
    *,
    may_fold: bool = True,
    numpy_scalars: bool = True,
    calls_out: bool = False,
    either_order: bool = False,
) -> ir.Function:
    """The array-level IR of a function. `functions` are those that plugins add, by dotted name.

    With a layout, it is the inner loop of a ufunc. If it asks for the number of threads, that is one more input.
    With `numpy_scalars`, it takes those for Python's numbers too. With `calls_out`, the library may hand work to
    NumPy's own code. With `either_order`, it may have a second version, for arrays in Fortran's order.
    """
    _refuse_oversized(function)

    def undecided(*choices: object) -> Notes:
        return Notes(tables.Folding(may_fold), scalars.Choices(numpy_scalars), Reach(calls_out), *choices)

    decisions, findings = undecided(), findings or Findings()
    telling: list[BuildError] = []
    """The errors of recursion as routines. Inlining is tried afterwards, and may only find that it never ends."""
    for _ in range(limits.RESTARTS):
        ctx = Context(options, functions, decisions)
        handlers.prepare(ctx)
        ctx.reads.append(function.namespace.reads)
        try:
            with deep_recursion():
                made = _translate_plain(ctx, function, signature, either_order)
            if not ctx.errors and ctx.stale_since is None:
                made = sharing.settle(ctx, outlining.settle(ctx, summarised(made)))
                made, racing = review(with_inputs_passed(tables.attach(ctx, made, findings.tables)), options)
                ctx.warnings.update({(warning.message, warning.at): warning for warning in racing})
                for named in ctx[boundary.Named]:
                    function.namespace.files.update(named.namespace.files)
                for warning in ctx.warnings.values():
                    warning.at, warning.within = warning.at or function.position, f"{function.name}({spell(signature)})"
                findings.warnings += ctx.warnings.values()
                findings.reads += ctx.reads
                findings.records |= ctx[boundary.Records]
                with deep_recursion():
                    return replace(made, origins=origins.origins_of(ctx, made))
        except Restart:
            continue
        except Refused as refusal:
            ctx.errors.append(refusal.error)
        except BuildError as error:
            ctx.errors.append(error)
        except RecursionError:
            ctx.errors.append(BuildError("this code is nested too deeply", help="split it up"))
        except Abandoned:
            pass
        if ctx.stale_since is not None:
            continue
        fewer = outlining.give_up(ctx)
        if not decisions[outlining.Choices].sites and scalars.give_up(ctx):
            continue
        if decisions[loops.Rolling].places and not decisions[outlining.Choices].sites:
            # Later code may need a length or a type that only unrolling would have told.
            decisions = undecided(loops.Rolling(allowed=False), decisions[outlining.Choices])
        elif fewer:
            telling = [] if fewer.recursion else ctx.errors
            decisions = undecided(fewer)
        else:
            ctx.errors = telling or ctx.errors
            break
    else:
        ctx.errors = [BuildError("the types of this kernel's lists never settle", help="keep each list's items alike")]
    errors = list({(error.message, error.at): error for error in ctx.errors}.values())[: limits.ERRORS]
    for found in errors:
        found.at, found.within = found.at or ctx.at or function.position, f"{function.name}({spell(signature)})"
    raise errors[0] if len(errors) == 1 else BuildErrors(errors)


def _refuse_oversized(function: SourceFunction) -> None:
    """What the source alone shows to be too much is refused before any time goes into it."""
    found = [node for node in ast.walk(function.node) if isinstance(node, ast.stmt)]
    if len(found) > limits.STEPS:
        raise limits.too_long(limits.STEPS, function.position)
    for statement in found:
        own = (child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr))
        if sum(isinstance(node, ast.operator) for child in own for node in ast.walk(child)) > limits.OPERATIONS:
            complaint = f"this statement has more than {limits.OPERATIONS} operators"
            raise BuildError(complaint, function.file.position(statement), help="split it, or write it as a loop")


def _translate_plain(ctx: Context, function: SourceFunction, signature: Signature, either_order: bool) -> ir.Function:
    """Any other fault may only follow from having taken a placeholder at its word."""
    try:
        return _translate(ctx, function, signature, either_order)
    finally:
        errors, ctx.errors = ctx.errors, []
        overloads.refuse_overloaded(ctx[calls.Called])
        ctx.errors = errors


def _translate(ctx: Context, function: SourceFunction, signature: Signature, either_order: bool) -> ir.Function:
    name = ctx.names.fresh(function.name)
    inputs: list[ir.Var | ir.ArrayInput] = []
    if layout := generalised.layout_of(function, ctx.options):
        generalised.inner_loop(ctx, function, layout, signature, inputs)
        body, returns = ctx.region.freeze(), "None"
    else:
        arguments, results = _arguments(ctx, function, signature, inputs), list[list[str]]()

        def version(numbers: Mapping[values.Scalar, Value], turned: Mapping[int, Value]) -> ir.Body:
            given = {name: _with(numbers, turned, value) for name, value in arguments.items()}
            frame = calls.enter(ctx, function, given)
            exits = _Exits(ctx, frame)
            results.append(exits.types)
            with ctx.entered(frame):
                with suppress(Unreachable):
                    statements.run(ctx, frame.liveness.body, exits.advance)
                    exits.leave(None)
                return exits.finish()

        def orders(numbers: Mapping[values.Scalar, Value]) -> ir.Body:
            if not either_order:
                return version(numbers, {})
            return fortran.in_either_order(ctx, arguments.values(), partial(version, numbers))

        body = scalars.versions(ctx, orders)
        returns = boundary.either(results[0]) if results[0] else "typing.NoReturn"
    inputs += [] if (threads := ctx[parallel.Threads].count) is None else [threads]
    made = tuple(ctx[routines.Routines].made)
    return ir.Function(name, tuple(inputs), body, (), made, strings=tuple(ctx.strings), returns=returns)


def _with(numbers: Mapping[values.Scalar, Value], turned: Mapping[int, Value], value: Value) -> Value:
    if isinstance(value, tuple):
        return values.retuple(value, [_with(numbers, turned, item) for item in value])
    return numbers.get(value, value) if isinstance(value, values.Scalar) else turned.get(id(value), value)


def _arguments(
    ctx: Context, function: SourceFunction, signature: Signature, inputs: list[ir.Var | ir.ArrayInput]
) -> dict[str, Value]:
    parameters = list(function.parameters.parameters.values())
    if any(item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD) for item in parameters):
        raise BuildError("a kernel cannot take *args or **kwargs", help="name its parameters, or take a tuple")
    missing = [item.name for item in parameters[len(signature) :] if item.default is item.empty]
    if missing or len(signature) > len(parameters):
        complaint = (
            f"{function.name} has {counted(len(parameters), 'parameter')}, "
            f"but the signature has {counted(len(signature), 'type')}"
        )
        raise BuildError(complaint, help=f"give a type for each of {', '.join(item.name for item in parameters)}")
    given = {
        p.name: boundary.receive(ctx, p.name, kind, inputs) for p, kind in zip(parameters, signature, strict=False)
    }
    return given | {item.name: variables.adopt(ctx, item.default) for item in parameters[len(signature) :]}


class _Exits:
    """The kernel's `return` statements. Each makes its own objects, so their types need not agree."""

    def __init__(self, ctx: Context, frame: Frame) -> None:
        self.ctx, self.frame, self.label = ctx, frame, ctx.names.fresh("done")
        self.types: list[str] = []
        self.deferred: list[control.Join] = []
        """A return within a loop jumps out of it first, so that the loop can become a kernel."""
        self.advance()
        frame.returns = self.leave

    def advance(self) -> None:
        self.anchor = control.Join(self.ctx, "return")

    def leave(self, value: Value) -> None:
        ctx = self.ctx
        if ctx.loop_depth and value is not None:
            self.deferred.append(self.anchor.sibling())
            self.deferred[-1].arrive(value)
        if value is not None:
            with suppress(Abandoned):
                self.types.append(boundary.push_result(ctx, value))
        else:
            self.types.append("None")
        ctx.emit(ir.Exit(self.label))
        raise Unreachable

    def finish(self) -> ir.Body:
        for join in reversed(self.deferred):
            with suppress(Unreachable):
                self.leave(join.close({self.frame: frozenset()}))
        return block(self.label, self.ctx.region.freeze(), None)


_source = cache(from_callable)


def trace_scalar(function: Callable[..., Any], *args: Any) -> ir.Expr:
    """One expression for what straight-line code computes from IR scalars, which it sees as NumPy scalars."""
    ctx = Context(Options(math="strict", checks=False), {}, Notes())
    ctx.pure = True
    given = [
        values.scalar(ScalarType(arg.dtype.numpy), ir.cast(arg, ir.from_numpy(arg.dtype.numpy)))
        if isinstance(arg, ir.Expr)
        else arg
        for arg in args
    ]
    with deep_recursion():
        (result,) = values.parts_of(mixing.widened(ctx, casts.settle(ctx, calls.call(ctx, _source(function), *given))))
    return result
