"""Which buffers share their memory with other holders, and which loops own all that they rebind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from kernelbuild.core.analysis.dependence import local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.ir import Body, Buffer, Drop, Expr, Fetch, For, Keep, Point, Pointer, Release, Stmt, View
from kernelbuild.core.ir.walk import bodies, free_symbols, statements


def counted(body: Body, also: Iterable[Expr] = ()) -> set[Expr]:
    """The buffers that need a counted owner: the containers, those that a cell or a slot may hold, and `also`.

    What these are views of needs one too.
    """
    found = {*also, *containers(body)}
    for stmt in reversed(list(statements(body))):
        if isinstance(stmt, Point | Keep) or (isinstance(stmt, View) and stmt.buffer in found):
            found.add(stmt.source)
    return found


def borrowers(body: Body) -> set[Buffer]:
    """The views, and the buffer cells that are aimed only once, whose source keeps its hold while they are in use.

    These need no hold of their own, which would cost more than the access that most of them are made for.
    """
    everything = list(statements(body))
    aims = Counter(stmt.buffer for stmt in everything if isinstance(stmt, Point | Fetch))
    if not aims:
        return set()
    made = [x for x in everything if isinstance(x, View) or (isinstance(x, Point) and aims[x.buffer] == 1)]
    sources, found = {stmt.buffer: stmt.source for stmt in made}, set[Buffer]()
    for block in (body, *(inner for stmt in everything for inner in bodies(stmt))):
        declared = {stmt.buffer for stmt in block if isinstance(stmt, View | Pointer)} & sources.keys()
        if not declared:
            continue
        last = {symbol: at for at, stmt in enumerate(block) for symbol in free_symbols([stmt])}
        ended = [effects(stmt).assigns | _released(stmt) for stmt in block]
        for at, stmt in reversed(list(enumerate(block))):
            if isinstance(stmt, View | Point) and stmt.buffer in declared:
                end = last.get(stmt.buffer, at)
                last[stmt.source] = max(last[stmt.source], end)
                lenders = [stmt.source]
                while lenders[-1] in sources and sources[lenders[-1]] not in lenders:
                    lenders.append(sources[lenders[-1]])
                if all(some.isdisjoint(lenders) for some in ended[at + 1 : end + 1]):
                    found.add(stmt.buffer)
    return found


def _released(stmt: Stmt) -> set[Buffer]:
    return {x.buffer for x in statements([stmt]) if isinstance(x, Release)} if effects(stmt).host_only else set()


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
