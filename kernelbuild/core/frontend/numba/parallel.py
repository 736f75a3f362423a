"""Numba's `prange`, and the threads that a loop over one can ask about."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context, Live, Restart
from kernelbuild.core.frontend.flow import calls, loops
from kernelbuild.core.frontend.operations import iteration
from kernelbuild.core.frontend.values import Value, ranges
from kernelbuild.core.frontend.values.protocol import Indexed
from kernelbuild.core.ir import ONE, ZERO, Expr, Var, op
from kernelbuild.core.rewrite import simplify

_MOST_THREADS = 4096


@dataclass(frozen=True)
class Team:
    """The parallel loop that is being translated, and the number of the thread if it asks for that."""

    place: object
    member: Expr | None = None


@dataclass
class Threads:
    count: Var | None = None
    """The input for the number of threads, once that has been asked for."""
    team: Team | None = None


class _Teams(set[object]):
    """Parallel loops that ask which thread runs them."""


def prange(ctx: Context, *bounds: Value) -> Value:
    made = calls.call_named(ctx, "builtins.range", *bounds)
    declared = ctx.frame.function.declared
    # Numba runs such a loop in order, so its result may depend on that.
    declined = declared is not None and declared.package == "numba" and not declared.options.get("parallel")
    return replace(made, parallel=True) if isinstance(made, ranges.Range) and not declined else made


def get_num_threads(ctx: Context) -> Value:
    return values.integer(_thread_count(ctx))


def get_thread_id(ctx: Context) -> Value:
    if (team := ctx[Threads].team) is None:
        return 0
    if team.member is None:
        ctx.decisions[_Teams].add(team.place)
        raise Restart
    return values.integer(team.member)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "prange": prange,
    "get_num_threads": get_num_threads,
    "get_thread_id": get_thread_id,
    "literal_unroll": lambda ctx, value: value,
    "literally": lambda ctx, value: value,
}


def _thread_count(ctx: Context) -> Expr:
    if not ctx.options.parallel:
        return ONE
    threads = ctx[Threads]
    if threads.count is None:
        threads.count = ctx.names.var("threads")
    return op("min", op("max", threads.count, 1), _MOST_THREADS)


@contextmanager
def _within(ctx: Context, team: Team) -> Iterator[None]:
    outer, ctx[Threads].team = ctx[Threads].team, team
    try:
        yield
    finally:
        ctx[Threads].team = outer


def for_each(ctx: Context, source: ranges.Range, body: Callable[[Value], None], live: Live) -> None:
    """A loop over a `prange`. As in Numba, the author's word counts for the outermost one alone.

    A loop that asks for its thread becomes one run of iterations for each thread, whose number is the answer.
    """
    if ctx[Threads].team is not None:
        return loops.for_each(ctx, source, body, live)
    place = ctx.path, ctx.node
    if place not in ctx.decisions[_Teams]:
        with _within(ctx, Team(place)):
            return loops.for_each(ctx, source, body, live, "independent")
    items, threads = iteration.indexed(ctx, source), _thread_count(ctx)
    length = ctx.let("run", simplify((items.count + threads - 1) // threads))

    def run(member: Expr) -> None:
        start, stop = op("min", member * length, items.count), op("min", (member + 1) * length, items.count)
        own = Indexed(op("max", stop - start, 0), lambda k: items.get(simplify(start + k)), bounds=(start, stop))
        with _within(ctx, Team(place, member)):
            loops.count(ctx, own, lambda k: body(own.get(k)), live)

    loops.count(ctx, Indexed(threads, values.integer, bounds=(ZERO, threads)), run, live, "independent")
