"""Which of a function's variables may still be read, at each point where paths meet."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from kernelbuild.core.frontend.source.sources import Definition, defaults_of

Names = frozenset[str]
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NONE: Names = frozenset()


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes that belong to the same scope as the roots."""
    stack = list(roots)
    while stack:
        yield (node := stack.pop())
        if isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            stack += ast.iter_child_nodes(node)


def stored(*roots: ast.AST) -> Names:
    names = set()
    for node in own_nodes(*roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ExceptHandler) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def mentioned(*roots: ast.AST) -> Names:
    """The names that are read, in these nodes or in functions within them."""
    names = set()
    for node in (node for root in roots for node in ast.walk(root)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return frozenset(names)


mentioned_in = lru_cache(maxsize=4096)(mentioned)
stored_in = lru_cache(maxsize=4096)(stored)


def _plain_targets(targets: Iterable[ast.expr]) -> Names:
    return stored(*(target for target in targets if not any(isinstance(n, ast.NamedExpr) for n in ast.walk(target))))


class Liveness:
    """The scope of one function or comprehension."""

    def __init__(self, node: Definition | Comprehension) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.before: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}
        """What is live each time that a loop comes round."""
        self.captured = _NONE
        """What closures and generators may read at any time."""
        self.yields: ast.AST | None = None
        self.is_comprehension = not isinstance(node, Definition)
        self._exposed: dict[ast.stmt, Names] = {}
        self._raised = _NONE
        """What may be read after an exception at this point."""
        if not isinstance(node, Definition):
            self.body: Sequence[ast.stmt] = ()
            self.locals = stored(*(generator.target for generator in node.generators))
            return
        self.body = node.body if isinstance(node, ast.FunctionDef) else [ast.copy_location(ast.Return(node.body), node)]
        nodes = list(own_nodes(*self.body))
        self.yields = next((item for item in nodes if isinstance(item, ast.Yield | ast.YieldFrom)), None)
        shared = {name for item in nodes if isinstance(item, ast.Nonlocal | ast.Global) for name in item.names}
        self.locals = (stored(*self.body) | _parameters(node)) - shared
        # A lambda or generator that is passed straight to a call is read by that statement alone.
        calls = [item for item in nodes if isinstance(item, ast.Call)]
        passed = {arg for call in calls for arg in (*call.args, *(keyword.value for keyword in call.keywords))}
        for item in nodes:
            if isinstance(item, ast.FunctionDef | ast.Lambda | ast.GeneratorExp) and item not in passed:
                self.captured |= _free(item)
        self._block(self.body, _NONE, _NONE, _NONE, True)

    def _block(self, body: Sequence[ast.stmt], live: Names, broken: Names, continued: Names, record: bool) -> Names:
        live |= self._raised
        for statement in reversed(body):
            if record:
                self.after[statement] = live | self.captured
            live = self._statement(statement, live, broken, continued, record) | self._raised
            if record:
                self.before[statement] = live | self.captured
        return live

    def _statement(self, node: ast.stmt, live: Names, broken: Names, continued: Names, record: bool) -> Names:
        match node:
            case ast.Assign(targets):
                return (live - _plain_targets(targets)) | mentioned(node)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return (live - _plain_targets([target])) | mentioned(target, value)
            case ast.FunctionDef(name):
                return (live - {name}) | _free(node)
            case ast.Return() | ast.Raise():
                return mentioned(node)
            case ast.Break():
                return broken
            case ast.Continue():
                return continued
            case ast.If(test, then, otherwise):
                branches = [self._block(body, live, broken, continued, record) for body in (then, otherwise)]
                return mentioned(test).union(*branches)
            case ast.With(items, body):
                return mentioned(*items) | self._block(body, live, broken, continued, record)
            case ast.For() | ast.While():
                return self._loop(node, live, broken, continued, record)
            case ast.Try():
                return self._try(node, live, broken, continued, record)
        return live | mentioned(node)

    def _try(self, node: ast.Try, live: Names, broken: Names, continued: Names, record: bool) -> Names:
        outer = self._raised
        if node.finalbody:
            onward = live, broken, continued, outer
            self._block(node.finalbody, _NONE.union(*onward), broken, continued, record)
            live, broken, continued, self._raised = (
                self._block(node.finalbody, names, broken, continued, False) for names in onward
            )
        handled = [self._block(handler.body, live, broken, continued, record) for handler in node.handlers]
        live = self._block(node.orelse, live, broken, continued, record)
        self._raised = self._raised.union(*handled)
        live = self._block(node.body, live, broken, continued, record)
        self._raised = outer
        return live.union(*(mentioned(handler.type) for handler in node.handlers if handler.type))

    def _loop(self, node: ast.For | ast.While, live: Names, broken: Names, continued: Names, record: bool) -> Names:
        if node not in self._exposed:
            self._exposed[node] = self._block(node.body, _NONE, _NONE, _NONE, False)
        ended = self._block(node.orelse, live, broken, continued, record)
        if isinstance(node, ast.For):
            header = mentioned(node.iter, node.target)
            head = ended | ((self._exposed[node] | live) - _plain_targets([node.target])) | mentioned(node.target)
            if any(isinstance(item, ast.GeneratorExp | ast.Lambda) for item in ast.walk(node.iter)):
                head |= header
        elif isinstance(node.test, ast.Constant) and node.test.value:
            header, head = _NONE, self._block(node.body, _NONE, live, _NONE, False)
        else:
            header, head = _NONE, ended | live | self._exposed[node] | mentioned(node.test)
        if record:
            self.head[node] = head | self.captured
            self._block(node.body, head, live, head, True)
        return head | header


def _parameters(node: Definition) -> Names:
    return frozenset(item.arg for item in ast.iter_child_nodes(node.args) if isinstance(item, ast.arg))


def _free(node: Definition | ast.GeneratorExp) -> Names:
    if isinstance(node, ast.GeneratorExp):
        return mentioned(node)
    return (mentioned(node) - liveness_of(node).locals) | mentioned(*defaults_of(node).values())


@lru_cache(maxsize=4096)
def liveness_of(node: Definition | Comprehension) -> Liveness:
    return Liveness(node)
