"""Names the construct of the source that each loop variable of a translated function stands for."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernelbuild.core import ir
from kernelbuild.core.analysis.routines import bodies_of
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.source.trees import tree_of
from kernelbuild.core.ir import walk
from kernelbuild.core.ir.origins import MARK, Origins


def origins_of(ctx: Context, function: ir.Function) -> Origins:
    """The library's code has no labels. So its loops belong to the user's call, however the library is written."""
    labels, trees = _labelled(ctx[calls.Called])
    constructs: dict[str, str] = {}
    scopes: dict[str, set[str]] = defaultdict(set)
    for variable, role in (pair for body in bodies_of(function) for pair in _roles(ctx, body, ())):
        steps = [node for node in ctx.counters.get(variable, ()) if node is not None and node in labels]
        if not steps:
            continue
        path = MARK
        for node in steps:
            scopes[path].add(trees[node])
            path += f"{labels[node]}/"
        is_own_loop = role == "loop0" and isinstance(steps[-1], ast.For)
        constructs[variable.name] = path.removesuffix("/") + ("" if is_own_loop else f":{role}")
    in_order = {path: tuple(sorted(found)) for path, found in scopes.items()}
    return Origins(constructs, tuple(dict.fromkeys(trees.values())), in_order)


def _labelled(functions: Iterable[SourceFunction]) -> tuple[dict[ast.AST, str], dict[ast.AST, str]]:
    """The label of each node, and the name and hash of the tree that holds it."""
    labels: dict[ast.AST, str] = {}
    trees: dict[ast.AST, str] = {}
    for function in functions:
        # A nested function is part of the tree around it, and its name is a local's.
        if function.node not in labels:
            tree = tree_of(function.node)
            labels |= tree.labels
            trees |= dict.fromkeys(tree.labels, f"{function.name} {tree.digest}")
    return labels, trees


def _roles(ctx: Context, body: ir.Body, around: tuple[object, ...]) -> Iterator[tuple[ir.Var, str]]:
    """What tells each variable from the others of its construct. `around` has the places of the enclosing loops."""
    for stmt in body:
        inside = around
        if isinstance(stmt, ir.For):
            place = ctx.counters.get(stmt.var)
            yield stmt.var, f"loop{around.count(place)}"
            inside = (*around, place)
        elif isinstance(stmt, ir.Map):
            yield from ((axis, f"axis{at}") for at, axis in enumerate(stmt.axes))
        for reduction in walk.reductions(*walk.operands(stmt)):
            yield from ((axis, f"{reduction.name}{at}") for at, axis in enumerate(reduction.axes))
        for inner in walk.bodies(stmt):
            yield from _roles(ctx, inner, inside)
