"""Finds the functions whose real code is registered with Numba, so that their own bodies may be mere placeholders."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.frontend.source import constants
from kernelbuild.core.frontend.source.modules import FileModule, load_module
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Foreign

_REGISTRARS = ("overload", "type_callable", "lower_builtin", "infer_global")
_MENTIONED = re.compile(rf"({'|'.join(_REGISTRARS)})\s*(\(|as\b)".encode())


def refuse_overloaded(functions: Iterable[SourceFunction]) -> None:
    """`functions` are all that a kernel calls, and itself."""
    functions = list(functions)
    registered = dict(_in_files({one.namespace for one in functions if isinstance(one.namespace, FileModule)}))
    registered |= dict(_in_numba())
    for function in functions:
        if (key := function.origin or _place(function)) in registered:
            raise BuildError(
                f"Numba does not run the body of {function.name}, but what is registered for it, and a kernel cannot",
                function.position,
                notes=[("its overload is declared here", registered[key])] if registered[key] else (),
                help="write the overload's code in a plain function, where `isinstance` can tell types apart",
            )


def _place(function: SourceFunction) -> object:
    return Path(function.file.name).resolve(), function.node.lineno, function.node.col_offset


def _in_numba() -> Iterator[tuple[object, Position | None]]:
    if (templates := sys.modules.get("numba.core.typing.templates")) is None:
        return
    for value, kind in list(templates.builtin_registry.globals):
        for template in getattr(kind, "templates", ()):
            typer = getattr(template, "_overload_func", None)
            # `register_jitable` overloads a function with itself.
            if not getattr(typer, "__qualname__", "").startswith("register_jitable.") and hasattr(value, "__code__"):
                code = getattr(typer, "__code__", None)
                yield value, code and Position(code.co_filename, code.co_firstlineno)


def _in_files(modules: set[FileModule]) -> Iterator[tuple[object, Position | None]]:
    """Importing any file of a package can register an overload, so where Numba is in use they are all searched."""
    for project in {module.project for module in modules}:
        read = list(project.modules.values())
        paths = {module.path.resolve() for module in read if module.path.is_file()}
        if any(module.imports_compiler for module in read):
            paths |= {other for path in paths for other in _package_files(path)}
        for path in sorted(paths - project.overloads.keys()):
            project.overloads[path] = []
            # These are read apart from the kernel's, since their faults and their globals are not its own.
            with suppress(BuildError, OSError):
                if _MENTIONED.search(path.read_bytes()):
                    project.overloads[path] += _declared(load_module(path, project.roots))
        yield from (pair for pairs in project.overloads.values() for pair in pairs)


def _package_files(path: Path) -> Iterable[Path]:
    top = path
    while (top.parent / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    return path.parent.glob("*.py") if top == path else top.rglob("*.py")


def _declared(module: FileModule) -> Iterator[tuple[object, Position]]:
    for node in ast.walk(module.file.tree):
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
            continue
        name = ast.unparse(node.func)
        if isinstance(node.func, ast.Name) and isinstance(module.bindings.get(name, [None])[0], ast.ImportFrom):
            with suppress(BuildError):
                name = found.name if isinstance(found := module.lookup(name), Foreign) else ""
        if name.rpartition(".")[2] in _REGISTRARS:
            for target in [*node.args, *(keyword.value for keyword in node.keywords)][:1]:
                with suppress(BuildError):
                    if isinstance(function := constants.evaluate(module, module.file, target), SourceFunction):
                        yield _place(function), module.file.position(node)
