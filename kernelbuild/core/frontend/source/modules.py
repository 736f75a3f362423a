"""Global names from files, which are parsed and never imported."""

from __future__ import annotations

import ast
import builtins
import collections
import contextlib
import functools
import importlib
import typing
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.frontend.numba import decorators
from kernelbuild.core.frontend.source import constants
from kernelbuild.core.frontend.source.portraits import FileReads
from kernelbuild.core.frontend.source.sources import TRUSTED, Namespace, SourceFile, SourceFunction, suggestion
from kernelbuild.core.frontend.values import ExceptionClass, Foreign
from kernelbuild.core.ir.exceptions import is_exception_class
from kernelbuild.core.ir.externs import lineage
from kernelbuild.core.watches import MISSING

_DECISIVE = (*decorators.POSITIONAL, "locals", "writable_args", "layout")
"""Keywords of a decorator that bear on what a function means."""
_MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "fill"})
_NUMBA_NAMES = ("prange", "get_num_threads", "get_thread_id", "literal_unroll", "literally", "types")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def load_function(path: Path, name: str, roots: Sequence[Path]) -> SourceFunction:
    """A function that a file defines or imports. Absolute imports resolve against `roots`."""
    module = load_module(path, roots)
    try:
        found = lookup_dotted(module, name)
    except KeyError:
        functions = [key for key, nodes in module.bindings.items() if isinstance(nodes[-1], ast.FunctionDef)]
        advice = suggestion(name, functions) or f"it defines {', '.join(functions) or 'no functions'}"
        raise BuildError(f"{path} has no function named {name}", help=advice) from None
    if not isinstance(found, SourceFunction):
        at = module.file.position(module.bindings[name][-1]) if name in module.bindings else None
        raise BuildError(f"{name} is not a function whose source is in the project", at)
    # A package may give the kernel's name to anything, such as its compiled form.
    module.reads.direct.clear()
    return found


def load_module(path: Path, roots: Sequence[Path]) -> FileModule:
    return _Project(roots).module(path)


def lookup_dotted(owner: Any, dotted: str) -> Any:
    for name in dotted.split("."):
        if not isinstance(owner, Namespace):
            raise KeyError(name)
        owner = owner.lookup(name)
    return owner


class _Project:
    def __init__(self, roots: Sequence[Path]) -> None:
        self.roots = list(roots)
        self.files: dict[str, SourceFile] = {}
        self.modules: dict[Path, FileModule] = {}
        self.reads = FileReads()
        self.overloads: dict[Path, list[tuple[object, Position]]] = {}
        """What each file that has been searched registers with Numba."""

    def module(self, path: Path) -> FileModule:
        key = path.resolve()
        if key not in self.modules:
            self.modules[key] = FileModule(self, path)
        return self.modules[key]

    def find(self, directory: Path, dotted: str) -> FileModule | None:
        base = directory.joinpath(*dotted.split("."))
        for path in (base / "__init__.py", base.parent / f"{base.name}.py"):
            if path.is_file():
                return self.module(path)
        return self.module(base) if base.is_dir() else None

    def absolute(self, dotted: str) -> Any:
        if dotted.partition(".")[0] in TRUSTED:
            try:
                return importlib.import_module(dotted)
            except ImportError:
                return Foreign(dotted)
        return next((found for root in self.roots if (found := self.find(root, dotted))), Foreign(dotted))

    def dotted(self, path: Path) -> str:
        """The name that a file is imported by."""
        path = path.resolve().with_suffix("")
        path = path.parent if path.name == "__init__" else path
        inside = [path.relative_to(root.resolve()).parts for root in self.roots if path.is_relative_to(root.resolve())]
        top = path
        while (top.parent / "__init__.py").is_file():
            top = top.parent
        package = path.relative_to(top.parent).parts
        whole = sorted((parts for parts in inside if len(parts) >= len(package)), key=len)
        return ".".join(whole[0] if whole else package)


class FileModule(Namespace):
    reads: FileReads

    def __init__(self, project: _Project, path: Path) -> None:
        self.project, self.path, self.files, self.reads = project, path, project.files, project.reads
        self.name = project.dotted(path)
        self.file = SourceFile(str(path), "") if path.is_dir() else SourceFile.read(path)
        if not path.is_dir():
            self.files[self.file.name] = self.file
        self.bindings: dict[str, list[ast.stmt]] = {}
        self.changes: dict[str, ast.AST] = {}
        """Where the contents of a global may be changed."""
        self.writers: set[str] = set()
        """Functions that may change what they are given."""
        self.values: dict[str, Any] = {}
        self.pending: set[str] = set()
        for statement in self.file.tree.body:
            self._scan(statement)
        for scope in ast.walk(self.file.tree):
            if isinstance(scope, ast.FunctionDef):
                self._scan_function(scope)
        self._scan_aliases()

    def _scan(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            return
        if isinstance(statement, ast.AnnAssign) and statement.value is None:
            return
        if isinstance(statement, ast.Try) and any(map(imports_compiler, statement.body)):
            # The handlers only make do without the decorators.
            for inner in (*statement.body, *statement.orelse, *statement.finalbody):
                self._scan(inner)
            return
        for node in own_nodes(statement):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    self.bindings.setdefault(alias.asname or alias.name.partition(".")[0], []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self.bindings.setdefault(node.name, []).append(statement)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.bindings.setdefault(node.id, []).append(statement)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                # A call whose result is dropped is there for its effect on what it is given.
                call = node.value
                if not ast.unparse(call.func).endswith(("print", "setflags")):
                    given = (call.func, *call.args, *(keyword.value for keyword in call.keywords))
                    self.changes |= {name: node for item in given if (name := _root(item))}
            if name := _changed(node):
                self.changes[name] = node

    def _scan_function(self, function: ast.FunctionDef) -> None:
        nodes = list(ast.walk(function))
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        local = stored | {node.arg for node in nodes if isinstance(node, ast.arg)}
        for node in nodes:
            if isinstance(node, ast.Global):
                for shared in stored.intersection(node.names):
                    self.bindings.setdefault(shared, []).append(node)
                local -= set(node.names)
            elif (name := _changed(node)) and name not in local:
                self.changes[name] = node
            elif name in {item.arg for item in function.args.args}:
                self.writers.add(function.name)

    def _scan_aliases(self) -> None:
        for statement in reversed(self.file.tree.body):
            for node in own_nodes(statement):
                if isinstance(node, ast.Call) and ast.unparse(node.func) in self.writers:
                    self.changes |= {name: node for item in node.args if (name := _root(item))}
            if isinstance(statement, ast.Assign) and (source := _root(statement.value)):
                changes = [self.changes[name] for item in statement.targets if (name := _root(item)) in self.changes]
                self.changes |= {source: changes[0]} if changes else {}

    @property
    def imports_compiler(self) -> bool:
        return any(imports_compiler(node) for statement in self.file.tree.body for node in own_nodes(statement))

    def names(self) -> Iterable[str]:
        return self.bindings

    def lookup(self, name: str) -> Any:
        place = self.name, name, ""
        if name not in self.values:
            if name in self.pending:
                return self._submodule(name)
            self.pending.add(name)
            try:
                with self.reads.defining(place, self.bindings.get(name, ())):
                    self.values[name] = self._resolve(name)
            except KeyError:
                if hasattr(builtins, name):
                    self.reads.note(place, MISSING)
                raise
            finally:
                self.pending.discard(name)
        if name in self.bindings or not isinstance(self.values[name], FileModule):
            self.reads.note(place, self.values[name])
        return self.values[name]

    def _submodule(self, name: str) -> FileModule:
        if self.path.is_dir():
            directory = self.path
        elif self.path.stem == "__init__":
            directory = self.path.parent
        else:
            raise KeyError(name)
        if (found := self.project.find(directory, name)) is None:
            raise KeyError(name)
        return found

    def _resolve(self, name: str) -> Any:
        nodes = self.bindings.get(name)
        if nodes is None:
            for star in reversed(self.bindings.get("*", [])):
                assert isinstance(star, ast.ImportFrom)
                source = self.imported_module(star)
                if imports_compiler(star) and (decorators.stand_in(f"{star.module}.{name}") or name in _NUMBA_NAMES):
                    return constants.member(source, name)
                if imports_compiler(star):
                    continue
                if isinstance(source, Foreign) and name in np.__all__ and hasattr(builtins, name):
                    complaint = f"this import may give {name} another meaning, and the build cannot read it"
                    raise BuildError(complaint, self.file.position(star), help="import the names that you need")
                if isinstance(source, Foreign) or name.startswith("_"):
                    continue
                try:
                    if name in constants.exported(source, name):
                        return constants.member(source, name)
                except KeyError:
                    continue
            return self._submodule(name)
        if all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
            first, *others = [self.imported(node, name) for node in nodes]
            if all(other is first or (isinstance(other, Foreign) and other == first) for other in others):
                return first
        if all(isinstance(node, ast.FunctionDef) for node in nodes):
            nodes = nodes[-1:]
        if len(nodes) == 2 and isinstance(nodes[0], ast.FunctionDef) and (wrapper := _wrapper(nodes[1], name)):
            return self._decorated(self._defined(nodes[0], name), wrapper)
        if len(nodes) > 1:
            raise BuildError(
                f"the global {name} is assigned more than once, so it is not a constant",
                help="pass it as an argument, or assign it once",
                notes=[("assigned here", self.file.position(node)) for node in nodes[:3]],
            )
        value = self._defined(nodes[0], name)
        if isinstance(value, type) and issubclass(value, tuple) and value.__module__.startswith("kernelbuild."):
            # The build has made a likeness of a class of named tuples, and a kernel's results must find the real one.
            value.__module__, value.__qualname__ = self.name, name
            value._importable = not self.imports_compiler  # type: ignore[attr-defined]
        if name in self.changes and isinstance(value, np.ndarray | list | dict | set):
            raise BuildError(
                f"the global {name} may be changed after it is made, so it is not a constant",
                help="pass it as an argument, or make it in one expression or in a function that returns it",
                notes=[("changed here", self.file.position(self.changes[name]))],
            )
        return value

    def _defined(self, node: ast.stmt, name: str) -> Any:
        match node:
            case ast.FunctionDef():
                marks = node.decorator_list or self._module_decorators(node)
                return functools.reduce(self._decorated, reversed(marks), self.function(node, name))
            case ast.AsyncFunctionDef():
                raise BuildError("a kernel cannot be or call an async function", self.file.position(node))
            case ast.ClassDef():
                return self._class(node)
            case ast.Assign(value=ast.Lambda() as source):
                return self.function(source, name)
            case ast.Assign(targets, source) | ast.AnnAssign(target=targets, value=ast.expr() as source):
                return constants.assigned(self, self.file, targets, source, name)
        advice = "assign it once, at the top level of the module"
        raise BuildError(
            f"the value of {name} is known only by running the module", self.file.position(node), help=advice
        )

    def _module_decorators(self, node: ast.FunctionDef) -> Sequence[ast.expr]:
        """Numba's `jit_module` decorates the functions above it."""
        calls = (one.value for one in self.file.tree.body if isinstance(one, ast.Expr) and one.lineno > node.lineno)
        return [
            call
            for call in calls
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("jit_module") and self.imports_compiler
        ][:1]

    def _decorated(self, function: SourceFunction, source: ast.expr) -> SourceFunction:
        callee, decorator = source.func if isinstance(source, ast.Call) else source, None
        with contextlib.suppress(BuildError):
            decorator = constants.evaluate(self, self.file, callee)
        if decorator is functools.cache or decorator is functools.lru_cache:
            return function
        if decorator is functools.partial:
            decorator, source = constants.evaluate(self, self.file, source), callee
        if not isinstance(getattr(decorator, "func", decorator), decorators.Decorator):
            raise BuildError(
                f"a kernel cannot use the decorator {ast.unparse(callee)}",
                self.file.position(callee),
                help="move the body to a plain function, and compile that; the build sees through Numba's jit, njit, "
                "vectorize, guvectorize and register_jitable, kernelbuild.jit, and the caches of functools",
            )
        assert decorator is not None
        try:
            if isinstance(source, ast.Call):
                arguments = ast.copy_location(ast.Tuple(source.args, ast.Load()), source)
                decorator = decorator(*constants.evaluate(self, self.file, arguments), **self._keywords(source))
            made: SourceFunction = decorator(function)
        except BuildError as error:
            error.at = error.at or self.file.position(source)
            raise
        return made

    def _keywords(self, call: ast.Call) -> dict[str, Any]:
        """Those whose values are known. Others, such as `cache=settings.CACHE`, do not matter."""
        # Code that is parallel on some machines is right in any order.
        assumed = ("parallel", *decorators.UNHONOURED)
        found: dict[str, Any] = {one.arg: True for one in call.keywords if one.arg and one.arg in assumed}
        for keyword in call.keywords:
            forgiven = [] if keyword.arg in (None, *_DECISIVE) else [BuildError]
            with contextlib.suppress(*forgiven):
                value = constants.evaluate(self, self.file, keyword.value)
                if keyword.arg is None and not isinstance(value, dict):
                    raise BuildError("the build cannot read these options", help="write them out")
                found |= {keyword.arg: value} if keyword.arg else value
        return found

    def function(self, node: ast.FunctionDef | ast.Lambda, name: str) -> SourceFunction:
        @functools.cache
        def default(parameter: str, source: ast.expr) -> Any:
            with self.reads.defining(place := (self.name, name, parameter), [source]):
                value = constants.evaluate(self, self.file, source)
            self.reads.note(place, value)
            return value

        return SourceFunction(node, self.file, self, default)

    def _class(self, node: ast.ClassDef) -> Any:
        bases = [constants.evaluate(self, self.file, base) for base in node.bases]
        if parents := [x for x in bases if isinstance(x, ExceptionClass) or is_exception_class(x)]:
            first, own = parents[0], f"{self.name}:{node.name}"
            inherited = first.spelling if isinstance(first, ExceptionClass) else f"{first.__module__}:{first.__name__}"
            above = [name for x in parents for name in (x.lineage if isinstance(x, ExceptionClass) else lineage(x))]
            spelt = f"{own}|{inherited}" if self.imports_compiler else own
            return ExceptionClass(spelt, tuple(dict.fromkeys([own, *above])))
        if bases == [typing.NamedTuple] and not any(isinstance(item, ast.FunctionDef) for item in node.body):
            fields = [item for item in node.body if isinstance(item, ast.AnnAssign)]
            defaults = [constants.evaluate(self, self.file, item.value) for item in fields if item.value]
            return collections.namedtuple(node.name, [ast.unparse(item.target) for item in fields], defaults=defaults)
        advice = "a kernel can use exception classes, and namedtuples without methods"
        raise BuildError(f"a kernel cannot use the class {node.name}", help=advice)

    def imported_module(self, node: ast.ImportFrom) -> Any:
        if not node.level:
            return self.project.absolute(node.module or "")
        parents = self.path.resolve().parents
        directory = self.path.parent if node.level == 1 else parents[min(node.level, len(parents)) - 1]
        if (found := self.project.find(directory, node.module or "")) is None:
            raise BuildError("cannot find the source of this module", self.file.position(node))
        return found

    def imported(self, node: ast.stmt, name: str) -> Any:
        """What an import statement binds to a name."""
        assert isinstance(node, ast.Import | ast.ImportFrom)
        alias = next(alias for alias in node.names if (alias.asname or alias.name.partition(".")[0]) == name)
        if isinstance(node, ast.Import):
            return self.project.absolute(alias.name if alias.asname else name)
        try:
            return constants.member(self.imported_module(node), alias.name)
        except KeyError:
            raise BuildError(f"cannot import {alias.name} from this module", self.file.position(node)) from None


def imports_compiler(statement: ast.AST) -> bool:
    """Whether a statement imports Numba or kernelbuild."""
    if isinstance(statement, ast.Import):
        return any(alias.name.partition(".")[0] in decorators.PACKAGES for alias in statement.names)
    is_absolute = isinstance(statement, ast.ImportFrom) and not statement.level
    return is_absolute and getattr(statement, "module", "").partition(".")[0] in decorators.PACKAGES


def _wrapper(statement: ast.stmt, name: str) -> ast.expr | None:
    """The decorator in `name = decorator(name)`."""
    match statement:
        case ast.Assign(value=ast.Call(callee, [ast.Name(given)], keywords) as call) if given == name:
            return ast.copy_location(ast.Call(callee, [], keywords), call) if keywords else callee
    return None


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, _SCOPES + _COMPREHENSIONS):
            stack += reversed(list(ast.iter_child_nodes(node)))


def _root(node: ast.AST) -> str | None:
    """The name of what an expression may be a view of."""
    match node:
        case ast.Attribute(inner) | ast.Subscript(inner):
            return _root(inner)
        case ast.Call(func=ast.Attribute(inner, "reshape" | "ravel" | "view" | "transpose")):
            return _root(inner)
    return node.id if isinstance(node, ast.Name) else None


def _changed(node: ast.AST) -> str | None:
    """The name whose contents a node changes."""
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
            return None if ast.unparse(node).endswith(".flags.writeable") else _root(node)
        case ast.Call(func=ast.Attribute(value, method)) if method in _MUTATORS:
            return _root(value)
        case ast.keyword("out", value) | ast.AugAssign(ast.Name() as value):
            return _root(value)
    return None
