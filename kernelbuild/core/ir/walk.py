"""Generic ways to visit and rebuild expressions and statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain
from operator import attrgetter, is_
from typing import Any, TypeVar

from kernelbuild.core.ir.expressions import Expr, Load, Reduce, Symbol, Var
from kernelbuild.core.ir.functions import ArrayInput, Function
from kernelbuild.core.ir.names import Names
from kernelbuild.core.ir.statements import (
    Allocate,
    Block,
    Body,
    Call,
    Exit,
    ExternCall,
    For,
    If,
    Let,
    Map,
    Message,
    Pointer,
    Stmt,
    Store,
    Try,
    View,
    While,
)

T = TypeVar("T", bound=Stmt)

_LOADS = attrgetter("loads")
_BODIES = ("body", "then", "otherwise")
_SINGLE_BODY = (For, While, Block, Try)
COMPOUND = (*_SINGLE_BODY, If)
"""The statements that have bodies."""
_OPERANDS: dict[type, tuple[str, ...]] = {}
_DEFINES: dict[type, str] = {
    Let: "var",
    For: "var",
    Try: "clause",
    Allocate: "buffer",
    View: "buffer",
    Pointer: "buffer",
    Call: "results",
    ExternCall: "results",
    Map: "axes",
}


def nodes(*roots: Expr, enter: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Each distinct node once, operands first. Nodes that fail `enter` are left out, with all below them."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr, Iterator[Expr]]] = []
    pending = iter(roots)
    while True:
        for node in pending:
            if node not in seen:
                seen.add(node)
                if enter is not None and not enter(node):
                    continue
                if node.args:
                    stack.append((node, pending))
                    pending = iter(node.args)
                    break
                order.append(node)
        else:
            if not stack:
                return order
            node, pending = stack.pop()
            order.append(node)


def loads(*roots: Expr) -> list[Load]:
    return [node for node in nodes(*roots, enter=_LOADS) if isinstance(node, Load)]


def reductions(*roots: Expr) -> list[Reduce]:
    return [node for node in nodes(*roots, enter=lambda node: not node.stable) if isinstance(node, Reduce)]


def outside_reductions(*roots: Expr, enter: Callable[[Expr], bool] | None = None) -> tuple[list[Expr], list[Reduce]]:
    """The `nodes` that lie in no reduction, and the outermost reductions, whose own axes give their bodies meaning."""
    outermost: list[Reduce] = []

    def outside(node: Expr) -> bool:
        if isinstance(node, Reduce):
            outermost.append(node)
            return False
        return enter is None or enter(node)

    return nodes(*roots, enter=outside), outermost


def transformer(change: Callable[[Expr], Expr], enter: Callable[[Expr], bool] | None = None) -> Callable[[Expr], Expr]:
    """A function that applies `change` to each node, operands first, and remembers what it has done."""
    done: dict[Expr, Expr] = {}

    def transform(root: Expr) -> Expr:
        if root in done:
            return done[root]
        if enter is not None and not enter(root):
            return root
        for node in nodes(root, enter=lambda node: node not in done and (enter is None or enter(node))):
            args = tuple([done.get(arg, arg) for arg in node.args])
            done[node] = change(node if args == node.args else node.with_args(args))
        return done.get(root, root)

    return transform


def substituter(values: Mapping[Any, Expr]) -> Callable[[Expr], Expr]:
    """A function that replaces symbols by expressions, all at once."""
    keys = values.keys()
    return transformer(
        lambda node: values.get(node, node) if isinstance(node, Symbol) else node,
        enter=lambda node: not keys.isdisjoint(node.free),
    )


def substitute(expr: Expr, values: Mapping[Any, Expr]) -> Expr:
    return substituter(values)(expr)


def replacer(values: Mapping[Any, Expr]) -> Callable[[Expr], Expr]:
    """A function that replaces whole subexpressions, outermost first."""
    done: dict[Expr, Expr] = dict(values)

    def visit(root: Expr) -> Expr:
        for node in nodes(root, enter=lambda node: node not in done):
            args = tuple([done[arg] for arg in node.args])
            done[node] = node if args == node.args else node.with_args(args)
        return done[root]

    return visit


def _operand_fields(kind: type) -> tuple[str, ...]:
    if kind not in _OPERANDS:
        skipped = ("at", _DEFINES.get(kind), *_BODIES)
        _OPERANDS[kind] = tuple(f.name for f in fields(kind) if f.name not in skipped and f.type not in ("str", "bool"))
    return _OPERANDS[kind]


def _gather(value: object, found: list[Expr]) -> None:
    if isinstance(value, Expr):
        found.append(value)
    elif isinstance(value, tuple):
        for item in value:
            _gather(item, found)
    elif isinstance(value, Store | Message):
        for name in _operand_fields(type(value)):
            _gather(getattr(value, name), found)


def operands(stmt: Stmt) -> list[Expr]:
    """The expressions that a statement itself uses, with the cell or buffer that it writes."""
    found: list[Expr] | None = stmt.__dict__.get("_operands")
    if found is None:
        found = stmt.__dict__["_operands"] = []
        for name in _operand_fields(type(stmt)):
            _gather(getattr(stmt, name), found)
    return found


def _rebuild(value: Any, change: Callable[[Expr], Expr]) -> Any:
    if isinstance(value, Expr):
        return change(value)
    if isinstance(value, tuple):
        return tuple([_rebuild(item, change) for item in value])
    if isinstance(value, Stmt | Message):
        changed = {}
        for name in _operand_fields(type(value)):
            old = getattr(value, name)
            if (new := _rebuild(old, change)) != old:
                changed[name] = new
        return replace(value, **changed) if changed else value
    return value


def map_operands(stmt: T, change: Callable[[Expr], Expr]) -> T:
    """The statement with `change` applied to its own operands, and its bodies untouched."""
    old = operands(stmt)
    new = [change(operand) for operand in old]
    if new == old:
        return stmt
    result: T = _rebuild(stmt, dict(zip(old, new, strict=True)).__getitem__)
    return result


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, _SINGLE_BODY):
        return (stmt.body,)
    return (stmt.then, stmt.otherwise) if isinstance(stmt, If) else ()


def same(these: Sequence[object], those: Sequence[object]) -> bool:
    """Whether two sequences hold the very same objects. Comparing statements with `==` would look inside them."""
    return len(these) == len(those) and all(map(is_, these, those))


def map_bodies(stmt: T, change: Callable[[Body], Iterable[Stmt]]) -> T:
    if not (inner := bodies(stmt)):
        return stmt
    changed: dict[str, Any] = {}
    for name, old in zip(("then", "otherwise") if isinstance(stmt, If) else ("body",), inner, strict=True):
        new = tuple(change(old))
        if not same(new, old):
            changed[name] = new
    return replace(stmt, **changed) if changed else stmt


def statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement at any depth, in source order."""
    pending: list[Iterator[Stmt]] = []
    current = iter(body)
    while True:
        for stmt in current:
            yield stmt
            if isinstance(stmt, COMPOUND):
                pending.append(current)
                current = chain(*bodies(stmt))
                break
        else:
            if not pending:
                return
            current = pending.pop()


def expressions(body: Iterable[Stmt]) -> list[Expr]:
    """The operands of every statement at any depth."""
    return [operand for stmt in statements(body) for operand in operands(stmt)]


def rewrite_statements(body: Iterable[Stmt], change: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replace each statement by any number, innermost first."""
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, COMPOUND):
            stmt = map_bodies(stmt, lambda inner: rewrite_statements(inner, change))
        result += change(stmt)
    return tuple(result)


def rewrite_blocks(body: Body, change: Callable[[Body], Iterable[Stmt]]) -> Body:
    """Replace each block, innermost first."""
    return tuple(change(tuple(map_bodies(stmt, lambda inner: rewrite_blocks(inner, change)) for stmt in body)))


def rewrite_expressions(body: Iterable[Stmt], change: Callable[[Expr], Expr]) -> Body:
    return rewrite_statements(body, lambda stmt: (map_operands(stmt, change),))


def defined(stmt: Stmt) -> tuple[Symbol, ...]:
    """The symbols that a statement itself defines, whether for what follows it or for its own body."""
    name = _DEFINES.get(type(stmt))
    found = () if name is None else getattr(stmt, name)
    return found if isinstance(found, tuple) else (found,)


def exported(stmt: Stmt) -> tuple[Symbol, ...]:
    """The symbols that a statement defines for the rest of its block."""
    return () if isinstance(stmt, For | Map) else defined(stmt)


def free_symbols(body: Iterable[Stmt]) -> set[Symbol]:
    """What the statements mention and do not define."""
    used: set[Symbol] = set()
    bound: set[Symbol] = set()
    for stmt in body:
        used |= _free(stmt)
        bound.update(exported(stmt))
    return used - bound


def _free(stmt: Stmt) -> frozenset[Symbol]:
    found: frozenset[Symbol] | None = stmt.__dict__.get("_free")
    if found is None:
        parts = [*(operand.free for operand in operands(stmt)), *map(free_symbols, bodies(stmt))]
        found = stmt.__dict__["_free"] = frozenset().union(*parts).difference(defined(stmt))
    return found


def input_symbols(function: Function) -> list[Symbol]:
    found: list[Expr] = [table.buffer for table in function.tables]
    for item in function.inputs:
        found += [item.buffer, *item.shape, *item.strides, item.writable] if isinstance(item, ArrayInput) else [item]
    return [item for item in found if isinstance(item, Symbol)]


def names_in(function: Function) -> Names:
    """A source of names that the function does not use."""
    symbols = input_symbols(function)
    body = list(function.body)
    for routine in function.routines:
        symbols += [*routine.parameters, *routine.results]
        body += routine.body
    for kernel in function.kernels:
        symbols += [*kernel.parameters, kernel.begin, kernel.end]
        body += kernel.body
    symbols += [symbol for stmt in statements(body) for symbol in defined(stmt)]
    symbols += [axis for node in reductions(*expressions(body)) for axis in node.axes]
    labels = [stmt.label for stmt in statements(body) if isinstance(stmt, Block)]
    taken = [*(symbol.name for symbol in symbols), *labels, *(routine.name for routine in function.routines)]
    return Names(taken, function.origins.constructs)


def clone(
    body: Iterable[Stmt],
    names: Names,
    values: Mapping[Any, Expr] | None = None,
    chosen: Mapping[Any, Expr] | None = None,
) -> Body:
    """A copy in which all that the statements define has a new name, or the one `chosen`, and `values` replace free
    symbols."""
    body = tuple(body)
    renamed: dict[Expr, Expr] = {symbol: names.like(symbol) for stmt in statements(body) for symbol in defined(stmt)}
    labels = {stmt.label: names.fresh(stmt.label) for stmt in statements(body) if isinstance(stmt, Block)}
    change = substituter({**(values or {}), **renamed, **(chosen or {})})

    def copy(stmt: Stmt) -> Body:
        stmt = map_operands(stmt, change)
        if name := _DEFINES.get(type(stmt)):
            stmt = replace(stmt, **{name: _rebuild(getattr(stmt, name), change)})
        if isinstance(stmt, Block | Exit):
            stmt = replace(stmt, label=labels.get(stmt.label, stmt.label))
        return (stmt,)

    return rewrite_statements(body, copy)


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    """Symbols in an order that is the same in every process: buffers, then variables."""
    return sorted(symbols, key=lambda symbol: (isinstance(symbol, Var), symbol.name))
