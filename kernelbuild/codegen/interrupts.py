"""Which loops look for Ctrl-C, and for an earlier iteration that has failed on another thread.

A look is one test of a flag; the loops that walk along arrays have none.
"""

from __future__ import annotations

from collections.abc import Callable

from kernelbuild.codegen.linear import Definitions
from kernelbuild.core import ir
from kernelbuild.core.ir import Expr, Load, Op, Var
from kernelbuild.core.ir.walk import bodies, nodes, operands, statements
from kernelbuild.core.program import Program

INTERRUPTED = "KeyboardInterrupt", ir.Message("")
"""How a function fails when `kb_must_stop` says so."""

_FEW_TRIPS = 1 << 16
_FEW_INNER_TRIPS = 256
_WRAPPING = ("mod", "and")

Constants = Callable[[Expr], float | None]


def may_last(program: Program) -> bool:
    """Whether anything in a program may look. Other programs are spared the cost of watching for the signal."""
    code = [program.host.body, *(kernel.body for kernels in program.kernels.values() for kernel in kernels)]
    loops = (stmt for body in code for stmt in statements(body) if isinstance(stmt, ir.For | ir.While))
    return bool(program.host.routines) or any(polls(loop, Definitions().constant) for loop in loops)


def polls(loop: ir.For | ir.While, constant: Constants) -> bool:
    """Whether each trip must look, because the loop may last longer than one pass over an array."""
    if _trips((loop,), constant) <= _FEW_TRIPS:
        return False
    return _trips(loop.body, constant) > _FEW_INNER_TRIPS or not _walks(loop, constant)


def _trips(body: ir.Body, constant: Constants) -> float:
    """A bound on the trips of the longest nest."""
    most = 1.0
    for stmt in body:
        own = float("inf") if isinstance(stmt, ir.While | ir.Launch) else 1.0
        if isinstance(stmt, ir.For):
            start, stop = constant(stmt.start), constant(stmt.stop)
            own = float("inf") if start is None or stop is None else max((stop - start) / stmt.step, 1)
        most = max(most, own, *(own * _trips(inner, constant) for inner in bodies(stmt)))
    return most


def _walks(loop: ir.For | ir.While, constant: Constants) -> bool:
    """Whether every trip moves an index on, so that the end of an array ends the loop."""
    moving: set[Expr] = {loop.var} if isinstance(loop, ir.For) else set()
    everything = list(statements(loop.body))
    assigned = [stmt.var for stmt in everything if isinstance(stmt, ir.Assign)]
    copies = {stmt.var: stmt.value for stmt in loop.body if isinstance(stmt, ir.Let)}

    def steps(cell: Var, value: Expr) -> bool:
        value = copies.get(value, value) if isinstance(value, Var) else value
        if not (isinstance(value, Op) and value.name in ("add", "sub") and assigned.count(cell) == 1):
            return False
        others = [one for one in value.args if cell not in (one, copies.get(one) if isinstance(one, Var) else None)]
        return len(others) == 1 and bool(constant(others[0]))

    def moves(index: Expr) -> bool:
        def enter(node: Expr) -> bool:
            return not isinstance(node, Load) and not (isinstance(node, Op) and node.name in _WRAPPING)

        return not moving.isdisjoint(nodes(index, enter=enter))

    moving.update(stmt.var for stmt in loop.body if isinstance(stmt, ir.Assign) and steps(stmt.var, stmt.value))
    for stmt in everything:
        if isinstance(stmt, ir.Let) and moves(stmt.value):
            moving.add(stmt.var)
        elif isinstance(stmt, ir.View) and moves(stmt.offset):
            return True
    # The trips of a `while` loop could go on for ever while a branch skips the access.
    counted = everything if isinstance(loop, ir.For) else loop.body
    accesses: list[ir.Store | Load] = [stmt for stmt in counted if isinstance(stmt, ir.Store)]
    accesses += [node for stmt in counted for node in nodes(*operands(stmt)) if isinstance(node, Load)]
    return any(moves(index) for access in accesses for index in access.indices)
