"""Some functions and all that they reach, from any files of a project, as the text of one plain module.

It imports none of those files, which may need Numba, or the very module that is being generated.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from kernelbuild.codegen.extension.entries import Fixed
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import SourceFunction
from kernelbuild.core.frontend.numba.decorators import NumbaType
from kernelbuild.core.frontend.source import constants
from kernelbuild.core.frontend.source.modules import FileModule, own_nodes
from kernelbuild.core.frontend.values import ExceptionClass, Foreign
from kernelbuild.core.layout import Layout

_WITHOUT_NUMBA = {
    "prange": "_builtins.range",
    "get_num_threads": "(lambda: 1)",
    "get_thread_id": "(lambda: 0)",
    **dict.fromkeys(("literal_unroll", "literally"), "(lambda value: value)"),
}
_HEADER = """\
import builtins as _builtins
import pkgutil as _pkgutil

import numpy as _numpy

from . import _adapters, _globals, _support"""
_Import = ast.Import | ast.ImportFrom


def operand_form(kind: types.ArgumentType) -> str:
    if isinstance(kind, types.ArrayType):
        return "array"
    return "python" if isinstance(kind, types.PythonScalar) else "scalar"


def ufunc_call(
    function: str, layout: Layout, loops: Iterable[tuple[types.Signature, Sequence[Any]]], fixed: Fixed | None = None
) -> str:
    """The expression that makes an `adapters.Ufunc`, given each core signature and its operands' dtypes."""
    rows = [
        ([None if dtype is None else dtype.name for dtype in dtypes], [*map(operand_form, signature)])
        for signature, dtypes in loops
    ]
    return f"_adapters.Ufunc({function}, {layout.inputs}, {layout.outputs}, {rows}, {fixed and tuple(fixed)})"


class Extract:
    """Each global of each file gets a name of its own. `reserved` are left for the caller to define."""

    def __init__(self, main: FileModule, reserved: Sequence[str]) -> None:
        self.prefixes: dict[FileModule, str] = {main: ""}
        self.reserved = reserved
        self.parts: list[str] = [_HEADER]
        self.done: set[object] = set()

    def __str__(self) -> str:
        return "\n\n\n".join(self.parts) + "\n"

    def renamed(self, module: FileModule, name: str) -> str:
        prefix = self.prefixes.setdefault(module, f"_{len(self.prefixes)}_")
        return f"{prefix or ('_0_' if name in self.reserved else '')}{name}"

    def _first(self, key: object) -> bool:
        is_new = key not in self.done
        self.done.add(key)
        return is_new

    def function(self, function: SourceFunction) -> str:
        """The name of a function's copy, which has no decorators."""
        module, node = function.namespace, function.node
        assert isinstance(module, FileModule)
        name = self.renamed(
            module, node.name if isinstance(node, ast.FunctionDef) else f"lambda_{node.lineno}_{node.col_offset}"
        )
        if self._first(node):
            made = _Rewriter(self, module).visit(copy.deepcopy(node))
            if isinstance(made, ast.FunctionDef):
                made.name = name
            text = ast.unparse(made)
            self.parts.append(f"{name} = {text}" if isinstance(made, ast.Lambda) else text)
        return name

    def expression(self, value: Any) -> str | None:
        """Text for a global's value, unless it is a constant, which needs the statement that makes it."""
        match value:
            case SourceFunction(declared=declared) if declared and declared.layout and declared.package == "numba":
                layout, loops = Layout.parse(declared.layout), []
                for one in declared.prototypes:
                    kinds = tuple(argument.kinds[0] for argument in one.arguments)
                    dtypes = [getattr(item, "dtype", None) for item in (*kinds, one.result)]
                    loops.append((kinds, dtypes[: len(layout.operands)]))
                return ufunc_call(self.function(value), layout, loops)
            case SourceFunction():
                return self.function(value)
            case ExceptionClass(spelling):
                return f"_support.resolve({spelling!r})"
            case NumbaType() if hasattr(value, "dtype"):
                return f"_numpy.{np.dtype(value.dtype).name}"
            case Foreign(name) if name.startswith("numba.") and name.rpartition(".")[2] in _WITHOUT_NUMBA:
                return _WITHOUT_NUMBA[name.rpartition(".")[2]]
            case Foreign(name):
                return f"_pkgutil.resolve_name({name!r})"
        return None

    def constant(self, module: FileModule, name: str, statement: ast.stmt | None = None) -> str:
        """The name of a global that a statement makes or imports."""
        own = self.renamed(module, name)
        statement = statement or next(iter(module.bindings.get(name, ())), None)
        if statement is None:
            sources = [
                module.imported_module(star) for star in module.bindings["*"] if isinstance(star, ast.ImportFrom)
            ]
            return self._member([source for source in sources if _exports(source, name)][-1], name, own)
        if isinstance(statement, ast.ImportFrom):
            alias = next(alias for alias in statement.names if (alias.asname or alias.name) == name)
            return self._member(module.imported_module(statement), alias.name, own)
        if self._first(statement):
            made = _Rewriter(self, module).visit(copy.deepcopy(statement))
            if isinstance(made, ast.ClassDef):
                self.parts.append(f"{ast.unparse(made)}\n\n\n{own} = {made.name}")
            else:
                self.parts.append(ast.unparse(made))
        return own

    def _member(self, source: Any, name: str, own: str) -> str:
        if isinstance(source, FileModule):
            return self.constant(source, name)
        return self.imported(f"from {source.__name__} import {name}", own)

    def imported(self, statement: str, name: str) -> str:
        if self._first((statement, name)):
            self.parts[0] += f"\n{statement}" + ("" if statement.endswith(f" {name}") else f" as {name}")
        return name


def _exports(source: Any, name: str) -> bool:
    try:
        is_listed = not isinstance(source, Foreign) and name in constants.exported(source, name)
        return is_listed and (constants.member(source, name), True)[1]
    except KeyError:
        return False


class _Rewriter(ast.NodeTransformer):
    """Points each use of a global at its copy, and drops decorators, annotations and imports."""

    def __init__(self, extract: Extract, module: FileModule) -> None:
        self.extract, self.module = extract, module
        self.scopes: list[dict[str, _Import | None]] = []
        """The local names, each with the statement that imports it, if one does."""

    @contextmanager
    def scope(self, nodes: Iterable[ast.AST]) -> Iterator[None]:
        names: dict[str, _Import | None] = {}
        for node in nodes:
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name=name):
                    names[name] = None
                case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                    names |= {alias.asname or alias.name.partition(".")[0]: node for alias in aliases}
        self.scopes.append(names)
        yield
        self.scopes.pop()

    def visit_FunctionDef(self, node: Any) -> Any:
        node.decorator_list, node.returns = [], None
        node.args = self.visit(node.args)
        body = node.body if isinstance(node.body, list) else [node.body]
        parameters = [item for item in ast.iter_child_nodes(node.args) if isinstance(item, ast.arg)]
        with self.scope([*parameters, *(inner for item in body for inner in own_nodes(item))]):
            made = [*map(self.visit, body)]
        node.body = made if isinstance(node.body, list) else made[0]
        return node

    visit_Lambda = visit_FunctionDef

    def visit_ListComp(self, node: Any) -> Any:
        first = node.generators[0]
        source, first.iter = self.visit(first.iter), ast.Constant(None)
        with self.scope(inner for clause in node.generators for inner in ast.walk(clause.target)):
            self.generic_visit(node)
        first.iter = source
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        with self.scope(inner for item in node.body for inner in own_nodes(item)):
            return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Constant("object")
        return self.generic_visit(node)

    def visit_Import(self, node: ast.AST) -> ast.AST:
        return ast.Pass()

    visit_ImportFrom = visit_Import

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if isinstance(node.ctx, ast.Load):
            return self._chain(node.id, []) or node
        return node if self.scopes else ast.Name(self.extract.renamed(self.module, node.id), node.ctx)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        root: ast.expr = node
        attributes: list[str] = []
        while isinstance(root, ast.Attribute):
            attributes.insert(0, root.attr)
            root = root.value
        found = self._chain(root.id, attributes) if isinstance(root, ast.Name) else None
        return found or self.generic_visit(node)

    def _chain(self, name: str, attributes: list[str]) -> ast.expr | None:
        """The copy of `name.a.b`, or None if it starts with a local, a built-in, or what no kernel can have reached."""
        scope = next((scope for scope in reversed(self.scopes) if name in scope), None)
        module, statement = self.module, scope and scope[name]
        if scope and not statement:
            return None
        try:
            value = module.imported(statement, name) if statement else module.lookup(name)
            while attributes and isinstance(value, FileModule | Foreign):
                (name, *attributes), statement = attributes, None
                module = value if isinstance(value, FileModule) else module
                value = constants.member(value, name)
        except (KeyError, BuildError):
            return None
        if isinstance(value, FileModule):
            raise BuildError(f"the fallback cannot use the module {name} as a value", help="name what is in it")
        if isinstance(value, ModuleType):
            text = self.extract.imported(f"import {value.__name__}", self.extract.renamed(module, name))
        else:
            text = self.extract.expression(value) or self.extract.constant(module, name, statement or None)
        return ast.parse(".".join([text, *attributes]), mode="eval").body
