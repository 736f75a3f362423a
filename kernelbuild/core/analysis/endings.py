"""Which loops may never end. Python reaches none that comes after an error, so no pass may put one before it."""

from __future__ import annotations

from kernelbuild.core.analysis.dependence import accesses, local_symbols
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import conjuncts, slack
from kernelbuild.core.ir import INT, Assign, Body, Call, Check, Exit, Expr, For, If, Let, Stmt, While
from kernelbuild.core.ir.walk import bodies, statements, substitute
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import polynomial


def is_endless(stmt: Stmt) -> bool:
    """Whether it is a `while` loop that no counter is seen to end, or a call that may run one."""
    if not isinstance(stmt, While):
        return isinstance(stmt, Call) and stmt.may.endless
    reads: dict[Expr, Expr] = {}
    for item in stmt.body:
        if isinstance(item, Let) and item.var.stable:
            reads[item.var] = substitute(item.value, reads)
    assigned = [x.var for x in statements(stmt.body) if isinstance(x, Assign)]
    changing = local_symbols(stmt.body).union(assigned)
    exits = [x for x in stmt.body if isinstance(x, If) and x.then and isinstance(x.then[-1], Exit)]
    rooms = [slack(part) for x in exits for part in conjuncts(simplify(substitute(~x.condition, reads)))]
    for step in stmt.body:
        if isinstance(step, Assign) and step.var.dtype is INT and assigned.count(step.var) == 1:
            stride = polynomial(substitute(step.value, reads) - step.var).constant or 0
            for slope, rest in (room.split(step.var) for room in rooms if room):
                fixed = all(not atom.loads and changing.isdisjoint(atom.free) for atom in rest.atoms)
                if fixed and (slope.constant or 0) * stride < 0:
                    return False
    return True


def may_hang(*body: Stmt) -> bool:
    return effects(*body).loops and any(map(is_endless, statements(body)))


def may_rely_on(later: Stmt, earlier: Stmt) -> bool:
    """Whether a statement takes indices that it does not check from an array that an earlier one may have tested."""
    body, tested = list(statements([later])), effects(earlier).reads
    if not effects(earlier).raises or any(isinstance(x, Check) and x.exception == "IndexError" for x in body):
        return False
    found: set[Expr] = set(tested)
    for stmt in body:
        if isinstance(stmt, Let | Assign) and not found.isdisjoint(stmt.value.free):
            found.add(stmt.var)
    return any(not found.isdisjoint(index.free) for use in accesses([later]) for index in use.indices)


def hides_error(earlier: Stmt, later: Stmt) -> bool:
    """Whether running some of a later statement first could turn an earlier one's exception into something else."""
    if not effects(earlier).raises:
        return False
    if may_rely_on(later, earlier):
        return True
    kinds = {stmt.exception for stmt in statements([earlier, later]) if isinstance(stmt, Check)}
    unknown = any(isinstance(stmt, Call) and stmt.may.raises for stmt in statements([earlier, later]))
    return may_hang(later) or (effects(later).raises and (unknown or len(kinds) > 1))


def why_order_hangs(loop: For) -> str | None:
    """Why the iterations of a loop must begin in their order, on any one thread."""
    return (
        "an iteration that never ends could come before one that raises"
        if effects(loop).raises and may_hang(loop)
        else None
    )


def waits_to_raise(body: Body, afterwards: bool = False) -> bool:
    """Whether a lane of a vector could have to wait for ever for the others, before it comes to its error."""
    for at, stmt in enumerate(body):
        later = afterwards or effects(*body[at + 1 :]).raises
        if later and is_endless(stmt):
            return True
        blocks, repeats = bodies(stmt), isinstance(stmt, For | While)
        for side, block in enumerate(blocks):
            following = blocks if repeats else blocks[side + 1 :]
            if waits_to_raise(block, later or any(effects(*other).raises for other in following)):
                return True
    return False
