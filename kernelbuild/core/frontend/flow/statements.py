"""Statements, and the recovery from a refused one that lets a single run report many."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError, InternalError
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import Unreachable
from kernelbuild.core.frontend.context import Abandoned, Context, Frame, Live, Refused, Restart, Unroll
from kernelbuild.core.frontend.flow import calls, control, expressions, handlers, loops, variables
from kernelbuild.core.frontend.numba import divergence, parallel
from kernelbuild.core.frontend.numbers import scalars
from kernelbuild.core.frontend.operations import attributes, iteration, operators, subscripts
from kernelbuild.core.frontend.source.liveness import mentioned_in, stored, stored_in
from kernelbuild.core.frontend.values import POISON, Misuse, Value, exceptions, lists, objects, ranges

_MOST_SPLITS = 2
_HOLDERS = (ast.List, ast.ListComp, ast.Dict, ast.DictComp, ast.GeneratorExp, ast.Lambda)
_ADVICE: dict[type, tuple[str, str]] = {
    ast.TryStar: ("`except*`", "use `except`"),
    ast.ClassDef: ("a class definition", "use a tuple or a module-level namedtuple"),
    ast.Match: ("`match`", "use if and elif"),
}


def run(ctx: Context, body: Sequence[ast.stmt], before_each: Callable[[], None] = lambda: None) -> None:
    for at, node in enumerate(body):
        before_each()
        ctx.visit(node)
        is_library = ctx.frame.function.is_library
        if is_library and at and isinstance(body[-1], ast.Return):
            _finish_for_each_kind(ctx, body[at - 1], body[at:])
        author, limit = (1, limits.LIBRARY_STEPS) if is_library else (0, limits.STEPS)
        ctx.steps[author] += 1
        if ctx.steps[author] > limit:
            raise Refused(limits.too_long(limit, ctx.at))
        if ctx.stale_since is not None and sum(ctx.steps) > 2 * ctx.stale_since + limits.STALE_STEPS:
            raise Restart
        if is_library or ctx.pure:
            _execute(ctx, node)
        else:
            _execute_or_report(ctx, node)


def _finish_for_each_kind(ctx: Context, last: ast.stmt, rest: Sequence[ast.stmt]) -> None:
    """Once a library function holds an array of one of several kinds, it runs to its `return` for each of them.

    Its formulas for elements have no branches, so they would read from the arrays that are not there.
    """
    keys = [(ctx.frame, name) for name in sorted(stored_in(last))]
    keys = [key for key in keys if any(map(values.has_kinds_of_array, values.leaves(ctx.state.get(key))))]

    def finish(*chosen: Value) -> None:
        ctx.state |= zip(keys, chosen, strict=True)
        run(ctx, rest)

    if keys:
        control.split(ctx, finish, *(ctx.state[key] for key in keys), mixed=False)


def _execute_or_report(ctx: Context, node: ast.stmt) -> None:
    arrivals = len(ctx.arrivals)
    try:
        return _execute(ctx, node)
    except (Unreachable, Restart, Unroll, Refused):
        raise
    except Abandoned:
        error = None
    except BuildError as refusal:
        error = refusal
    except RecursionError:
        raise Refused(BuildError("this code is nested too deeply", ctx.at, help="split it up")) from None
    except Exception as fault:
        error = InternalError.of(fault, "this line")
    if isinstance(error, Misuse) and ctx[scalars.Passed].in_other_versions:
        # The line is right for Python's own numbers, so it is wrong only for the calls that pass these types.
        raise ctx.fail(error.exception, error.message)
    if error is not None:
        error.at = error.at or ctx.at
        callers = [
            frame.caller for frame in reversed(ctx.frames) if frame.caller and not frame.liveness.is_comprehension
        ]
        error.notes += [("called from here", file.position(site)) for file, site in callers[:3]]
        ctx.errors.append(error)
        if len(ctx.errors) >= limits.ERRORS and not ctx.loop_depth:
            raise Refused(error)
    if isinstance(error, Misuse) and ctx.loop_depth:
        # A later pass over the loop may find other types here, and then this error is taken back.
        raise ctx.fail(error.exception, error.message)
    while len(ctx.arrivals) > arrivals:
        ctx.arrivals.pop().paths.pop()
    for name in sorted(stored(node)):
        variables.write(ctx, name, POISON)
    if isinstance(node, ast.Return):
        _return(ctx, POISON)
    if isinstance(node, ast.Raise):
        raise Unreachable


def _return(ctx: Context, value: Value) -> None:
    assert ctx.frame.returns is not None
    ctx.frame.returns(value)


def _execute(ctx: Context, node: ast.stmt) -> None:
    """A simple statement is translated whole for each kind of array that a variable may hold, so that it fuses."""
    simple = isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Return)
    # Containers and code that are made in a branch are dear to carry out of it.
    simple = simple and not isinstance(getattr(node, "value", None), _HOLDERS)
    keys = [(ctx.frame, name) for name in sorted(mentioned_in(node))] if simple else []
    keys = [key for key in keys if values.has_kinds_of_array(ctx.state.get(key))][:_MOST_SPLITS]
    if not keys:
        return _dispatch(ctx, node)
    unions = [ctx.state[key] for key in keys]

    def with_kinds(*chosen: Value) -> None:
        ctx.state |= zip(keys, chosen, strict=True)
        ctx.visit(node)
        _dispatch(ctx, node)
        ctx.state |= {key: old for key, old, one in zip(keys, unions, chosen, strict=True) if ctx.state[key] is one}

    control.split(ctx, with_kinds, *unions, deep=False)


class _Arms(dict[tuple[Frame, ast.If], "control.Join"]):
    """Where each arm goes on, in the long chains of `elif` that are being translated."""


def _branch(ctx: Context, node: ast.If) -> None:
    live = {ctx.frame: ctx.frame.liveness.after[node]}
    if join := ctx[_Arms].get((ctx.frame, node)):

        def arm() -> None:
            run(ctx, node.body)
            join.arrive()

        control.fork(ctx, _test(ctx, node.test), arm, lambda: None, live)
        return
    arms = [node]
    while len(rest := arms[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        arms.append(rest[0])
    if len(arms) <= limits.NESTED_ARMS:
        control.fork(ctx, _test(ctx, node.test), partial(run, ctx, node.body), partial(run, ctx, node.orelse), live)
        return
    end, keys = control.Join(ctx, "chosen"), [(ctx.frame, one) for one in arms]
    ctx[_Arms].update(dict.fromkeys(keys, end))
    try:
        with suppress(Unreachable):
            run(ctx, [*arms, *rest])
            end.arrive()
    finally:
        for key in keys:
            del ctx[_Arms][key]
    end.close(live)


def _dispatch(ctx: Context, node: ast.stmt) -> None:
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            variables.write(ctx, name, expressions.unsettled(ctx, value), node)
        case ast.Assign(targets, value):
            result = expressions.evaluate(ctx, value)
            for target in targets:
                bind(ctx, target, result)
        case ast.AnnAssign(target, _, ast.expr() as value):
            bind(ctx, target, expressions.evaluate(ctx, value))
        case ast.AugAssign():
            _augment(ctx, node)
        case ast.Expr(value):
            expressions.evaluate(ctx, value)
        case ast.If():
            _branch(ctx, node)
        case ast.For() | ast.While():
            _loop(ctx, node)
        case ast.Break():
            leave, _ = ctx.frame.loops[-1]
            leave()
        case ast.Continue():
            _, go_round = ctx.frame.loops[-1]
            go_round()
        case ast.Return(value):
            result = None if value is None else expressions.evaluate(ctx, value)
            divergence.check_result(ctx.frame.function, ctx.frame.prototypes, result)
            _return(ctx, result)
        case ast.Try():
            handlers.run(ctx, node)
        case ast.Raise() if handlers.is_reraise(ctx, node):
            handlers.reraise(ctx, node)
        case ast.Raise(ast.expr() as exception, cause):
            exceptions.throw(ctx, *(expressions.evaluate(ctx, part) for part in (exception, cause) if part))
        case ast.Assert(test, message):

            def fail() -> None:
                exceptions.throw(
                    ctx, exceptions.make(AssertionError, [expressions.evaluate(ctx, message)] if message else [], {})
                )

            control.fork(ctx, ~expressions.condition(ctx, test), fail, lambda: None)
        case ast.FunctionDef(name=name, decorator_list=[]):
            variables.write(ctx, name, calls.closure(ctx, node), node)
        case ast.Delete(targets):
            for target in targets:
                _delete(ctx, target)
        case ast.With(items, body):
            for item in items:
                if item.optional_vars or expressions.evaluate(ctx, item.context_expr) is not objects.NO_EFFECT:
                    raise BuildError("a kernel cannot use `with`, except for numpy.errstate")
            run(ctx, body)
        case ast.Import() | ast.ImportFrom():
            variables.import_names(ctx, node)
        case ast.Pass() | ast.AnnAssign() | ast.Nonlocal() | ast.Global():
            pass
        case _:
            what, advice = _ADVICE.get(type(node), ("this statement", None))
            raise BuildError(f"a kernel cannot use {what}", help=advice)


def _test(ctx: Context, test: ast.expr) -> ir.Expr:
    """A condition; if it depends on a refused statement, an unknown one, so that both branches are still checked."""
    try:
        return expressions.condition(ctx, test)
    except Abandoned:
        return ctx.var("unknown", ir.BOOL)


def bind(ctx: Context, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            variables.write(ctx, name, value, target)
        case ast.Subscript(container, key):
            operands = expressions.evaluate(ctx, container), expressions.evaluate(ctx, key)
            ctx.visit(target)
            subscripts.put(ctx, *operands, value)
        case ast.Attribute(owner, name):
            attributes.put(ctx, expressions.evaluate(ctx, owner), name, value)
        case ast.Tuple(targets) | ast.List(targets):
            ctx.visit(target)
            items = control.split(ctx, partial(_unpack, ctx, targets), value, deep=False)
            for inner, item in zip(targets, values.expect(items, tuple), strict=True):
                bind(ctx, inner.value if isinstance(inner, ast.Starred) else inner, item)


def _unpack(ctx: Context, targets: Sequence[ast.expr], value: Value) -> tuple[Value, ...]:
    star = next((index for index, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        return tuple(iteration.unpack(ctx, value, len(targets)))
    items = iteration.unpack(ctx, value)
    end = len(items) - (len(targets) - star - 1)
    if end < star:
        raise ctx.fail("ValueError", f"not enough values to unpack (expected at least {len(targets) - 1})")
    return (*items[:star], lists.new_list(ctx, items[star:end]), *items[end:])


def _augment(ctx: Context, node: ast.AugAssign) -> None:
    name = expressions.OPERATORS[type(node.op)]

    def operand() -> Value:
        value = expressions.evaluate(ctx, node.value)
        ctx.visit(node)
        return value

    match node.target:
        case ast.Name(variable):
            old, new = variables.read(ctx, variable), expressions.unsettled(ctx, node.value)
            variables.write(ctx, variable, operators.in_place(ctx, name, old, new), node)
        case ast.Subscript(container, key):
            subscripts.update(ctx, expressions.evaluate(ctx, container), expressions.evaluate(ctx, key), name, operand)
        case ast.Attribute(source, attribute):
            owner = expressions.evaluate(ctx, source)
            old = attributes.get(ctx, owner, attribute)
            attributes.put(ctx, owner, attribute, operators.in_place(ctx, name, old, operand()))


def _delete(ctx: Context, target: ast.expr) -> None:
    match target:
        case ast.Name(name):
            variables.read(ctx, name)
            variables.write(ctx, name, values.UNBOUND)
        case ast.Subscript(container, key):
            calls.call(
                ctx,
                attributes.get(ctx, expressions.evaluate(ctx, container), "__delitem__"),
                expressions.evaluate(ctx, key),
            )
        case _:
            raise BuildError("a kernel can delete only names and the items of lists")


def _loop(ctx: Context, node: ast.For | ast.While) -> None:
    frame = ctx.frame
    source = expressions.evaluate(ctx, node.iter) if isinstance(node, ast.For) else None
    head: Live = {frame: frame.liveness.head[node]}
    end = control.Join(ctx, "break")

    def body() -> None:
        again = control.Join(ctx, "continue")
        frame.loops.append((end.arrive, again.arrive))
        try:
            with suppress(Unreachable):
                run(ctx, node.body, again.advance)
                again.arrive()
        finally:
            frame.loops.pop()
        again.close(head)

    def for_trip(item: Value) -> None:
        assert isinstance(node, ast.For)
        bind(ctx, node.target, item)
        body()

    def while_trip(leave: Callable[[], None]) -> None:
        assert isinstance(node, ast.While)
        control.fork(ctx, ~_test(ctx, node.test), leave, lambda: None)
        body()

    with suppress(Unreachable):
        if isinstance(source, ranges.Range) and source.parallel:
            parallel.for_each(ctx, source, for_trip, head)
        elif isinstance(node, ast.For):
            marked = frame.function.file.is_marked_parallel(node)
            loops.for_each(ctx, source, for_trip, head, "independent" if marked else "serial")
        else:
            loops.repeat(ctx, while_trip, head)
        run(ctx, node.orelse)
        end.arrive()
    ctx.visit(node)
    end.close({frame: frame.liveness.after[node]})
