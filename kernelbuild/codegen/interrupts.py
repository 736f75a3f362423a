"""Which loops look for alerts: to release the GIL, to run signal handlers, or to stop after another thread's failure.

A look is one test of a flag. The loops that walk along an array have none, since the array's end is near.
"""

from __future__ import annotations

from kernelbuild.codegen.linear import Definitions
from kernelbuild.core import ir
from kernelbuild.core.ir import Const, Expr, Load, Op, Var
from kernelbuild.core.ir.walk import bodies, exported, nodes, operands, statements
from kernelbuild.core.program import Program

INTERRUPTED = "KeyboardInterrupt", ir.Message("")
"""How a function fails when `kb_must_stop` says so."""

_FEW_TRIPS = 1 << 16
_FEW_INNER_TRIPS = 256
_UNBOUNDED = float("inf")


def may_last(program: Program) -> bool:
    """Whether anything in a program may look. Other programs are spared the cost of asking for alerts."""
    library = [unit.kernels for units in program.library.values() for unit in units.values()]
    code = [program.host.body, *(one.body for kernels in (*program.kernels.values(), *library) for one in kernels)]
    loops = (stmt for body in code for stmt in statements(body) if isinstance(stmt, ir.For | ir.While))
    return (
        bool(program.host.routines)
        or any(program.routines.values())
        or any(polls(loop, Definitions()) for loop in loops)
    )


def polls(loop: ir.For | ir.While, known: Definitions) -> bool:
    """Whether each trip must look, because the loop may last longer than one pass over an array."""
    if _trips((loop,), known) <= _FEW_TRIPS:
        return False
    return _trips(loop.body, known) > _FEW_INNER_TRIPS or not (_counts_elements(loop, known) or _walks(loop, known))


def _own_trips(stmt: ir.Stmt, known: Definitions) -> float:
    if not isinstance(stmt, ir.For):
        return _UNBOUNDED if isinstance(stmt, ir.While | ir.Launch | ir.Call) else 1
    start, stop = known.constant(stmt.start), known.constant(stmt.stop)
    return _UNBOUNDED if start is None or stop is None else (stop - start) / stmt.step


def _trips(body: ir.Body, known: Definitions) -> float:
    """A bound on the trips of the longest nest."""
    most = 1.0
    for stmt in body:
        own = max(_own_trips(stmt, known), 1)
        most = max(most, own, *(own * _trips(inner, known) for inner in bodies(stmt)))
    return most


def _is_size(value: Expr, known: Definitions) -> bool:
    return any(isinstance(one, Var) and one.role == "size" for one in (value, known.behind(value)))


def _is_wide(value: Expr) -> bool:
    """A narrower integer could wrap round before it has left an array."""
    return value.dtype.is_integer and value.dtype.bits == 64


def _counts_elements(loop: ir.For | ir.While, known: Definitions) -> bool:
    """Whether both bounds are made of the extents of arrays and of small constants."""

    def is_near(bound: Expr) -> bool:
        if _is_size(bound, known):
            return True
        match known.behind(bound):
            case Const(value):
                return bool(abs(value) <= _FEW_TRIPS)
            case Op("add" | "sub" | "min" | "max", args) | Op("select", (_, *args)):
                return all(map(is_near, args))
            case Op("floordiv" | "shr", (value, _)):
                return is_near(value)
        return False

    return isinstance(loop, ir.For) and is_near(loop.start) and is_near(loop.stop)


def _walks(loop: ir.For | ir.While, known: Definitions) -> bool:
    """Whether every trip touches an element further on than the last one did, so that an array's end ends the loop."""
    everything = list(statements(loop.body))
    assigned = [stmt.var for stmt in everything if isinstance(stmt, ir.Assign)]
    declared = {symbol for stmt in everything for symbol in exported(stmt)}
    varying = {*assigned, *declared}
    copies: dict[Expr, Expr] = {stmt.var: stmt.value for stmt in loop.body if isinstance(stmt, ir.Let)}

    def steps(cell: Var, value: Expr) -> bool:
        match copies.get(value, value):
            case Op("add" | "sub" as name, (a, b)) if assigned.count(cell) == 1 and _is_wide(cell):
                pairs = [(a, b), (b, a)] if name == "add" else [(a, b)]
                return any(cell in (old, copies.get(old)) and known.constant(step) for old, step in pairs)
        return False

    moving: set[Expr] = {stmt.var for stmt in loop.body if isinstance(stmt, ir.Assign) and steps(stmt.var, stmt.value)}
    moving.update([loop.var] if isinstance(loop, ir.For) else [])

    def is_fixed(value: Expr) -> bool:
        return not value.loads and varying.isdisjoint(value.free) and moving.isdisjoint(value.free)

    def moves(value: Expr) -> bool:
        """A factor that is known only at run time may be 0, but an extent is not if an element is touched."""
        match value:
            case Op("add" | "sub", (a, b)):
                return (moves(a) and is_fixed(b)) or (is_fixed(a) and moves(b))
            case Op("mul", (a, b)):
                return any(moves(x) and (known.constant(y) or _is_size(y, known)) for x, y in ((a, b), (b, a)))
            case Op("select", (_, a, b)):
                return moves(a) and moves(b)
            case Op("neg" | "ramp" | "splat" | "cast" | "bitcast", (a, *_)):
                return _is_wide(value) and moves(a)
        return value in moving

    for stmt in everything:
        if isinstance(stmt, ir.Let) and moves(stmt.value):
            moving.add(stmt.var)
        elif isinstance(stmt, ir.Assign) and stmt.var in declared and not moves(stmt.value):
            moving.discard(stmt.var)
        elif isinstance(stmt, ir.View) and moves(stmt.offset):
            moving.add(stmt.buffer)

    def touches(body: ir.Body, is_whole_trip: bool = False) -> bool:
        """On every path. Where the statements are the whole trip, an exit from them ends the loop."""
        for stmt in body:
            accesses: list[ir.Store | Load] = [node for node in nodes(*operands(stmt)) if isinstance(node, Load)]
            accesses += [stmt] if isinstance(stmt, ir.Store) else []
            if any(one.mask is None and any(map(moves, (one.buffer, *one.indices))) for one in accesses):
                return True
            is_entered = isinstance(stmt, ir.If | ir.Block) or 0 < _own_trips(stmt, known) < _UNBOUNDED
            if is_entered and bodies(stmt) and all(map(touches, bodies(stmt))):
                return True
            if not is_whole_trip and any(isinstance(inner, ir.Exit) for inner in statements([stmt])):
                return False
        return False

    return touches(loop.body, is_whole_trip=True)
