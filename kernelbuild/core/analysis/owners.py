"""Which buffers share their memory with other holders, and which loops own all that they rebind."""

from __future__ import annotations

from collections.abc import Iterable

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Buffer, Drop, Expr, Fetch, For, Keep, Point, Pointer, View
from kernelbuild.core.ir.walk import bodies, statements


def counted(body: Body, also: Iterable[Expr] = ()) -> set[Expr]:
    """The buffers that need a counted owner: the containers, those that a cell or a slot may hold, and `also`.

    What these are views of needs one too.
    """
    found = {*also, *containers(body)}
    for stmt in reversed(list(statements(body))):
        if isinstance(stmt, Point | Keep) or (isinstance(stmt, View) and stmt.buffer in found):
            found.add(stmt.source)
    return found


def containers(body: Body) -> set[Buffer]:
    """The buffers through which slots are reached."""
    return {stmt.holder for stmt in statements(body) if isinstance(stmt, Keep | Fetch | Drop)}


def rebinds_only_its_own(loop: For) -> bool:
    """Whether all that ties a loop to the host is buffer cells that each iteration declares for itself."""
    own = local_symbols(loop.body)
    for stmt in statements(loop.body):
        match stmt:
            case Pointer():
                pass
            case Point(buffer, source) | View(buffer, source):
                if buffer not in own or (source.role == "cell" and source not in own):
                    return False
            case _ if not bodies(stmt) and effects(stmt).host_only:
                return False
    return True
