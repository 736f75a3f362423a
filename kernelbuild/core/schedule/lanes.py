"""Whether the iterations of a loop can be the lanes of a vector, and what then differs from lane to lane."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from kernelbuild.core.analysis.accumulators import why_order_shows
from kernelbuild.core.analysis.dependence import Access, accesses, clashes, may_meet, twin
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import may_hang, waits_to_raise
from kernelbuild.core.analysis.facts import conjuncts
from kernelbuild.core.analysis.nests import LoopNest
from kernelbuild.core.ir import (
    INT,
    ZERO,
    Allocate,
    Assign,
    Block,
    Body,
    Buffer,
    Check,
    Exit,
    Expr,
    For,
    If,
    Let,
    Load,
    Message,
    Op,
    Prefetch,
    Stmt,
    Store,
    Symbol,
    Var,
    While,
    op,
)
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.walk import (
    bodies,
    expressions,
    free_symbols,
    loads,
    nodes,
    operands,
    rewrite_blocks,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substitute,
    substituter,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial, slope
from kernelbuild.core.rewrite.ranges import distance, fits, span

_SUPPORTED = (Let, Assign, Store, If, Block, Exit, While, For, Check, Prefetch, Allocate)
_GUARD = "<guard>"


@dataclass(frozen=True)
class Lanes:
    body: Body
    """The loop's body with its fast paths alone. A guard has become a check, which only a retry can follow."""
    totals: dict[Var, str]
    """What each lane accumulates by itself."""
    varying: frozenset[Symbol]
    scratch: tuple[Allocate, ...]
    """The arrays that each iteration makes for itself. The lanes' copies of an element lie side by side."""
    repeatable: bool
    """Whether running an iteration twice does no harm."""
    retried: int
    """How many statements, from the first, may give up a vector so that its iterations run one by one."""

    def owns(self, buffer: Buffer) -> bool:
        return any(stmt.buffer is buffer for stmt in self.scratch)


def lanes_of(nest: LoopNest) -> Lanes | str:
    """Or the reason that its iterations cannot be lanes."""
    loop, body = nest.loop, rewrite_blocks(rewrite_statements(nest.loop.body, _fast_path), _with_shared_counters)
    body = rewrite_statements(body, partial(_counted_from_zero, nest))
    everything = list(statements(body))
    if not all(isinstance(stmt, _SUPPORTED) for stmt in everything):
        return "it calls a function, or takes a view of an array that it makes"
    if isinstance(found := nest.sharing, str) and _only_reads_ahead(nest):
        found = nest.with_loop(replace(loop, kind="independent")).sharing
    if isinstance(found, str):
        return found
    if found.buffers:
        return "several iterations may add to one element"
    if reason := why_order_shows(loop, found.cells, nest.facts.math):
        return reason
    scratch = tuple(stmt for stmt in everything if isinstance(stmt, Allocate))
    if not all(nest.varying.isdisjoint(extent.free) for stmt in scratch for extent in stmt.shape):
        return "the arrays that it makes differ in size"
    own = frozenset(stmt.buffer for stmt in scratch)
    varying = _varying(body, {loop.var, *found.cells, *own})
    for stmt in everything:
        if isinstance(stmt, For) and not varying.isdisjoint(stmt.start.free | stmt.stop.free):
            return "an inner loop's length differs from one iteration to the next"
        if isinstance(stmt, Store) and varying.isdisjoint(Load(stmt.buffer, stmt.indices).free):
            return "every iteration writes the same element"
    repeatable, done = _is_repeatable(nest), [effects(stmt) for stmt in body]
    lasting = (at for at, x in enumerate(done) if (x.writes - own and not repeatable) or x.assigns & found.cells.keys())
    undoable = next(lasting, len(body))
    if _GUARD in _errors(body[undoable:]).values():
        return "its body has a fast path and a fallback path"
    if waits_to_raise(body) and may_hang(*body[undoable:]):
        return "an iteration that never ends could keep an earlier one from raising"
    # Lanes meet each check together, so with several a later iteration's error could come first.
    errors = _errors(body)
    wanted = len(errors) > 1 or _GUARD in errors.values() or waits_to_raise(body)
    retried = undoable if wanted and (effects(*body[:undoable]).raises or may_hang(*body[:undoable])) else 0
    return Lanes(body, found.cells, varying, scratch, repeatable, retried)


def _only_reads_ahead(nest: LoopNest) -> bool:
    """Whether iterations meet only where one reads what a later one overwrites. Lanes all read before any writes."""
    done = nest.effects
    if not nest.is_innermost or done.exits or not done.reads & done.writes:
        return False
    written = set[Buffer]()
    for stmt in statements(nest.loop.body):
        if any(load.buffer in written for load in loads(*operands(stmt))):
            return False
        written.update([stmt.buffer] if isinstance(stmt, Store) else [])

    def holds_back(earlier: Access, later: Access) -> bool:
        return (earlier.writes or earlier.buffer is not later.buffer) and nest.iterations.conflict(earlier, later)

    return not any(clashes(nest.accesses, nest.accesses, holds_back))


def all_needed(checks: Sequence[Check]) -> list[Check]:
    """Where it does not matter which fails, a float that must compare with something needs no test for NaN."""
    parts = [part for check in checks for part in conjuncts(check.condition)]
    compared = {arg for part in parts if isinstance(part, Op) and part.name in ("lt", "le") for arg in part.args}
    return [check for check in checks if not any(check.condition is op("eq", x, x) for x in compared)]


def unread_once_left(body: Body) -> dict[Var, str]:
    """The floats that lanes may go on changing after they have left a block, each with its label.

    A function could take its slow path for what they come to hold, and so could the processor for a dwindling product.
    """
    found = dict[Var, str]()
    for block in (body, *(inner for stmt in statements(body) for inner in bodies(stmt))):
        for at, stmt in enumerate(block):
            if not (isinstance(stmt, Block) and effects(stmt).loops):
                continue
            if any(isinstance(x, Op) and (x.name in MATH or x.name == "rarely") for x in nodes(*expressions([stmt]))):
                continue
            own = {x.var for x in (*block[:at], *stmt.body) if isinstance(x, Let)} - free_symbols(block[at + 1 :])
            steps = [x for x in statements([stmt]) if isinstance(x, Assign) and x.var in own and x.var.dtype.is_float]
            products = {x.var for x in steps if not (isinstance(x.value, Op) and x.value.name in ("add", "sub", "fma"))}
            found |= {step.var: stmt.label for step in steps if step.var not in products}
    return found


def lane_step(index: Expr, var: Var, varying: frozenset[Symbol]) -> Expr | None:
    """How much an int grows from lane to lane, if that is the same for all lanes."""
    return slope(index, var) if index.dtype is INT and index.free & varying <= {var} and not index.loads else None


def _fast_path(stmt: Stmt) -> Body:
    if isinstance(stmt, If) and stmt.versioned:
        return Check(stmt.condition, _GUARD, Message(""), at=stmt.at), *stmt.then
    return (stmt,)


def _counted_from_zero(nest: LoopNest, stmt: Stmt) -> Body:
    """A window that moves with the lanes is as long for each of them."""
    lane = nest.var
    if not isinstance(stmt, For) or lane not in stmt.start.free:
        return (stmt,)
    length = polynomial(stmt.stop) - polynomial(stmt.start)
    if any(lane in atom.free for atom in length.atoms) or not length.representable:
        return (stmt,)
    stop = length.expression()
    if not fits(span(length, nest.inside.interval)):
        # Only a loop that is left early can have more iterations than an int can count.
        done = effects(stmt)
        if done.exits or done.raises or length.degree > 1:
            return (stmt,)
        # The length of a range that is empty by far would wrap round.
        stop = distance(*(substitute(end, {lane: nest.loop.start}) for end in (stmt.start, stmt.stop)))
    body = rewrite_expressions(stmt.body, substituter({stmt.var: stmt.start + stmt.var}))
    return (replace(stmt, start=ZERO, stop=stop, body=body),)


def _with_shared_counters(body: Body) -> Body:
    """The lanes that are still in a `while` loop agree on its counter, though each leaves with a count of its own."""
    result = list(body)
    for at, stmt in enumerate(body):
        if not (isinstance(stmt, Block) and len(stmt.body) == 1 and isinstance(loop := stmt.body[0], While)):
            continue
        starts = list[Stmt]()
        for first in takewhile(lambda x: isinstance(x, Let), reversed(body[:at])):
            if isinstance(first, Let) and first.var.role == "cell" and first.value.stable and _counts(loop, first.var):
                own, shared = first.var, Var(f"{first.var.name}_shared", INT, "cell")
                starts.append(Let(shared, first.value))
                steps = list[Stmt]()
                for step in rewrite_expressions(loop.body, substituter({own: shared})):
                    steps += (
                        [step, Assign(own, step.value)] if isinstance(step, Assign) and step.var is shared else [step]
                    )
                loop = replace(loop, body=tuple(steps))
        if starts:
            tests = tuple(part for step in loop.body for part in _one_test_each(step))
            result[at] = replace(stmt, body=(*starts, replace(loop, body=tests)))
    return tuple(result)


def _one_test_each(stmt: Stmt) -> Body:
    """The test of the counter is then one branch for all the lanes."""
    match stmt:
        case If(condition, (Exit(),), ()) if condition.stable:
            return tuple(replace(stmt, condition=simplify(~part)) for part in conjuncts(simplify(~condition)))
    return (stmt,)


def _counts(loop: While, cell: Var) -> bool:
    """Whether every trip moves an int on by a constant, and it then says where to read or when to stop."""
    old = [stmt.var for stmt in loop.body if isinstance(stmt, Let) and stmt.value is cell]
    steps = [stmt for stmt in statements(loop.body) if isinstance(stmt, Assign) and stmt.var is cell]
    if cell.dtype is not INT or len(old) != 1 or len(steps) != 1 or not any(steps[0] is stmt for stmt in loop.body):
        return False
    places = [index for use in accesses(loop.body) for index in use.indices]
    places += [stmt.condition for stmt in loop.body if isinstance(stmt, If) and effects(stmt).exits]
    return polynomial(steps[0].value - old[0]).constant is not None and any(old[0] in index.free for index in places)


def _errors(body: Body) -> dict[tuple[str, str], str]:
    checks = (stmt for stmt in statements(body) if isinstance(stmt, Check))
    return {(check.exception, check.message.template): check.exception for check in checks}


def _varying(body: Body, seeds: Iterable[Symbol]) -> frozenset[Symbol]:
    """A cell is the same in all lanes if its values are, and all lanes that can see it take part in each assignment."""
    found = set(seeds)

    def visit(block: Body, together: set[Symbol]) -> None:
        for stmt in block:
            if isinstance(stmt, Let):
                together.add(stmt.var)
            if isinstance(stmt, Let | Assign) and not (stmt.var in together and found.isdisjoint(stmt.value.free)):
                found.add(stmt.var)
            parted = isinstance(stmt, Block) or (isinstance(stmt, If) and not found.isdisjoint(stmt.condition.free))
            for inner in bodies(stmt):
                visit(inner, set() if parted else together)

    size = 0
    while size < len(found):
        size = len(found)
        visit(body, set())
    return frozenset(found)


def _is_repeatable(nest: LoopNest) -> bool:
    loop, shared = nest.loop, [use for use in nest.accesses if not nest.iterations.private(use.buffer)]

    def meet(write: Access, read: Access) -> bool:
        if write.buffer is not read.buffer:
            return nest.memory.may_alias(write.buffer, read.buffer, nest.facts)
        return may_meet(write, read, nest.inside.within(twin(loop.var), loop.start, loop.stop), nest.varying)

    return not any(clashes((use for use in shared if use.writes), (use for use in shared if not use.writes), meet))
