"""What stays the same in a function when only its spelling changes: a hash of its tree, and a label for each node.

Lock files store both. So neither may depend on the version of Python, and a change to either needs a new format.
"""

from __future__ import annotations

import ast
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SPELLING = ("annotation", "ctx", "decorator_list", "kind", "returns", "simple", "type_comment", "type_params")
"""Fields that make no construct."""
_BOUND_FIRST = ("generators", "iter", "value", "target")
"""Fields that Python evaluates before their siblings, in order."""
_BINDERS: dict[type, str] = {
    ast.arg: "arg",
    ast.FunctionDef: "name",
    ast.ExceptHandler: "name",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.MatchMapping: "rest",
}
"""The nodes that hold the name of a local as text, and the field that does."""


@dataclass(frozen=True)
class Tree:
    digest: str
    labels: Mapping[ast.AST, str]
    """For each statement and expression, what it is and which of that kind: `for`, `for.2`, `exp`, `add.3`."""


@lru_cache(maxsize=256)
def tree_of(function: ast.FunctionDef | ast.Lambda) -> Tree:
    reader = _Reader()
    reader.read(function)
    return Tree(hashlib.sha256(" ".join(reader.words).encode()).hexdigest()[:16], reader.labels)


def _locals(node: ast.AST) -> Iterator[str]:
    """The names that the code below a node binds in its own scope."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
            yield child.id
        elif type(child) in _BINDERS and (name := getattr(child, _BINDERS[type(child)])):
            yield name
        if not isinstance(child, ast.FunctionDef | ast.Lambda | ast.comprehension):
            yield from _locals(child)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class _Reader:
    """Spells a tree out in words. A local is the number of the last assignment to it in the text.

    One number for each name would not do: two loops that share `i` must match two that have `i` and `j`.
    """

    def __init__(self) -> None:
        self.words: list[str] = []
        self.labels: dict[ast.AST, str] = {}
        self.seen: Counter[str] = Counter()
        self.locals: dict[str, int] = {}
        """Each local in scope, with 0 until it is assigned."""
        self.assignments = count(1)

    def read(self, node: ast.AST) -> None:
        # Statements count from the top, and operations in the order that they are evaluated.
        if isinstance(node, ast.stmt):
            self.label(node)
        self.words.append(f"{type(node).__name__}(")
        self.contents(node)
        self.words.append(")")
        if isinstance(node, ast.expr):
            self.label(node)

    def contents(self, node: ast.AST) -> None:
        if type(node) in _BINDERS and (name := getattr(node, _BINDERS[type(node)])):
            self.assign(name)
        match node:
            case ast.Name(name, ast.Store()):
                self.assign(name)
            case ast.Name(name):
                self.use(name)
            case ast.Nonlocal(names):
                for name in names:
                    self.use(name)
            case ast.Constant(value):
                self.words.append(hex(value) if type(value) is int else ascii(value))
            case ast.JoinedStr(parts):
                # Versions of Python divide the text differently, and `{x=}` puts the name of a local in it.
                self.field([part.value for part in parts if isinstance(part, ast.FormattedValue)])
            case ast.AugAssign(ast.Name(name)):
                self.use(name)
                self.fields(node)
            case ast.Call(ast.Name() as callee, arguments, keywords):
                # A helper's keywords are the names of its locals.
                self.field([callee, *arguments, *(keyword.value for keyword in keywords)])
            case ast.FunctionDef() | ast.Lambda():
                with self.scope(*_locals(node)):
                    self.fields(node)
            case _ if isinstance(node, _COMPREHENSIONS):
                with self.scope():
                    self.fields(node)
            case _:
                self.fields(node)

    def fields(self, node: ast.AST) -> None:
        first = [name for name in _BOUND_FIRST if name in node._fields]
        for name in dict.fromkeys([*first, *node._fields]):
            value = getattr(node, name, None)
            if isinstance(value, list):
                value = [item for item in value if not _is_docstring(item)]
            # A field that a later Python adds is empty in code that an earlier one can parse.
            if value not in (None, []) and name not in (*_SPELLING, _BINDERS.get(type(node))):
                self.words.append(f"{name}=")
                self.field(value)

    def field(self, value: object) -> None:
        if isinstance(value, list):
            for item in value:
                self.field(item)
        elif isinstance(value, ast.AST):
            self.read(value)
        else:
            self.words.append(ascii(value))

    @contextmanager
    def scope(self, *names: str) -> Iterator[None]:
        outer, self.locals = self.locals, self.locals | dict.fromkeys(names, 0)
        yield
        self.locals = outer

    def assign(self, name: str) -> None:
        self.locals[name] = next(self.assignments)

    def use(self, name: str) -> None:
        self.words.append(str(self.locals[name]) if name in self.locals else ascii(name))

    def label(self, node: ast.AST) -> None:
        kind = self.kind(node)
        self.seen[kind] += 1
        self.labels[node] = kind if self.seen[kind] == 1 else f"{kind}.{self.seen[kind]}"

    def kind(self, node: ast.AST) -> str:
        match node:
            case ast.Call(ast.Attribute(_, name)):
                return name
            case ast.Call(ast.Name(name)) if name not in self.locals:
                return name
            case ast.BinOp(_, operator) | ast.UnaryOp(operator):
                return type(operator).__name__.lower()
            case ast.Subscript(_, _, use):
                return "store" if isinstance(use, ast.Store) else "index"
            case ast.AugAssign():
                return "update"
            case ast.FunctionDef():
                return "def"
        return "comprehension" if isinstance(node, _COMPREHENSIONS) else type(node).__name__.lower()
