"""The buffers whose every use is a load or a store in sight, and a way to send those uses elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from kernelbuild.core.ir import Allocate, Assign, Body, Buffer, Expr, Load, Map, Op, Stmt, Store, Var
from kernelbuild.core.ir.walk import (
    expressions,
    map_operands,
    nodes,
    operands,
    rewrite_statements,
    statements,
    transformer,
)


def temporaries(body: Body) -> dict[Buffer, tuple[Expr, ...]]:
    """The shape of each buffer that the statements allocate, and neither view, return nor keep."""
    found = {stmt.buffer: stmt.shape for stmt in statements(body) if isinstance(stmt, Allocate)}
    return {buffer: found[buffer] for buffer in only_accessed(body, found)} if found else {}


def only_accessed(body: Body, buffers: Collection[Buffer]) -> list[Buffer]:
    """Those of the buffers that the statements do nothing with but load and store."""
    escaping = {item for stmt in statements(body) if not isinstance(stmt, Store | Map) for item in operands(stmt)}
    wanted = frozenset(buffers)
    mentioning = nodes(*expressions(body), enter=lambda node: not wanted.isdisjoint(node.free))
    escaping.update(arg for node in mentioning if isinstance(node, Op) for arg in node.args)
    return [buffer for buffer in buffers if buffer not in escaping]


def redirect(body: Body, buffers: Collection[Buffer], place: Callable[[Buffer, tuple[Expr, ...]], Load | Var]) -> Body:
    """Make each access to one of the buffers go to another element, or to a cell."""
    targets = frozenset(buffers)
    change = transformer(
        lambda node: place(node.buffer, node.indices) if isinstance(node, Load) and node.buffer in targets else node,
        enter=lambda node: node.loads and not targets.isdisjoint(node.free),
    )

    def write(stmt: Store) -> Stmt:
        if stmt.buffer not in targets:
            return stmt
        new = place(stmt.buffer, stmt.indices)
        if isinstance(new, Var):
            return Assign(new, stmt.value, at=stmt.at)
        return replace(stmt, buffer=new.buffer, indices=new.indices)

    def visit(stmt: Stmt) -> Body:
        stmt = map_operands(stmt, change)
        if isinstance(stmt, Map):
            stores = tuple(store for store in map(write, stmt.stores) if isinstance(store, Store))
            assert len(stores) == len(stmt.stores), "a whole-array statement cannot assign a cell"
            return (stmt if stores == stmt.stores else replace(stmt, stores=stores),)
        return (write(stmt) if isinstance(stmt, Store) else stmt,)

    return rewrite_statements(body, visit) if targets else body
