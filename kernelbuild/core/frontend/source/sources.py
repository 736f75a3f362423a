"""Source files, the functions in them, and the one interface through which their global names resolve."""

from __future__ import annotations

import ast
import inspect
import re
import tokenize
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.frontend.numba.decorators import Declaration
from kernelbuild.core.frontend.source.reads import Reads
from kernelbuild.core.process import ignoring_warnings

Definition = ast.FunctionDef | ast.Lambda
Parameter = inspect.Parameter

TRUSTED = frozenset(
    "bisect builtins cmath collections functools heapq itertools math numpy operator sys typing".split()  # noqa: SIM905
)
"""Packages that the build imports for itself, so that a kernel's names for their contents are the real objects."""

_LIBRARY = Path(__file__).parents[2] / "library"


class SourceFile:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.lines = re.split(r"\r\n|\r|\n", text)
        self._positions: dict[ast.AST, Position] = {}
        try:
            with ignoring_warnings():
                self.tree = ast.parse(text, name)
                # The parser lets some faults through, such as a `break` outside any loop.
                compile(text, name, "exec", dont_inherit=True)
        except SyntaxError as error:
            line, column = error.lineno or 1, max((error.offset or 1) - 1, 0)
            shown = self.lines[line - 1] if line <= len(self.lines) else ""
            raise BuildError(error.msg, Position(name, line, column, column + 1, shown)) from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise BuildError(f"Python cannot parse this file: {error}", Position(name, 1)) from None

    @classmethod
    def read(cls, path: Path) -> SourceFile:
        try:
            with tokenize.open(path) as file:
                return cls(str(path), file.read())
        except OSError as error:
            raise BuildError(f"cannot read {path}: {error.strerror}") from None
        except (SyntaxError, UnicodeError) as error:
            advice = "save it as UTF-8, or name its encoding in a `# coding:` line"
            raise BuildError(f"cannot decode {path}: {error}", help=advice) from None

    def position(self, node: Any) -> Position:
        if node not in self._positions:
            text = self.lines[node.lineno - 1]
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            # The parser counts bytes of UTF-8.
            start, end = (len(text.encode()[:offset].decode(errors="ignore")) for offset in (node.col_offset, end))
            self._positions[node] = Position(self.name, node.lineno, start, end, text)
        return self._positions[node]

    def is_marked_parallel(self, loop: ast.For) -> bool:
        header = self.lines[loop.lineno - 1 : loop.iter.end_lineno]
        return any(re.search(r"#\s*kernelbuild:\s*parallel\b", line) for line in header)


class Namespace(ABC):
    """A module's globals.

    A name gives a constant, an object of a trusted package, a `SourceFunction`, another `Namespace`, an
    `ExceptionClass` or a `Foreign` name.
    """

    name: str
    files: dict[str, SourceFile]
    """The files read so far, shared by all the namespaces of one kernel."""
    reads: Reads

    @abstractmethod
    def lookup(self, name: str) -> Any:
        """Raises KeyError if the module has no such name."""

    @abstractmethod
    def names(self) -> Iterable[str]: ...


@dataclass(eq=False)
class SourceFunction:
    """A function's source, and the module that it reads its globals from."""

    node: Definition
    file: SourceFile
    namespace: Namespace
    default: Callable[[str, ast.expr], Any]
    """The value of a parameter's default, given its name and its source."""
    origin: object = None
    """The live function, if there is one."""
    declared: Declaration | None = None
    """What its decorator says."""

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else "<lambda>"

    @property
    def docstring(self) -> str | None:
        return ast.get_docstring(self.node) if isinstance(self.node, ast.FunctionDef) else None

    @property
    def position(self) -> Position:
        return self.file.position(self.node)

    @cached_property
    def is_library(self) -> bool:
        return Path(self.file.name).is_relative_to(_LIBRARY)

    @cached_property
    def parameters(self) -> inspect.Signature:
        return signature_of(self.node, self.default)

    def files(self) -> list[Path]:
        """The source files read so far."""
        return [Path(name) for name in self.namespace.files]


def defaults_of(node: Definition) -> dict[str, ast.expr]:
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    pairs = [*zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True)]
    return {arg.arg: value for arg, value in [*pairs, *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)] if value}


def signature_of(node: Definition, default: Callable[[str, ast.expr], Any]) -> inspect.Signature:
    spec = node.args
    values = {name: default(name, source) for name, source in defaults_of(node).items()}
    groups = (
        (spec.posonlyargs, Parameter.POSITIONAL_ONLY),
        (spec.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([spec.vararg] if spec.vararg else [], Parameter.VAR_POSITIONAL),
        (spec.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([spec.kwarg] if spec.kwarg else [], Parameter.VAR_KEYWORD),
    )
    return inspect.Signature(
        [Parameter(a.arg, kind, default=values.get(a.arg, Parameter.empty)) for args, kind in groups for a in args]
    )


def suggestion(name: str, choices: Iterable[str]) -> str | None:
    close = get_close_matches(name, sorted(choices), n=1)
    return f"did you mean {close[0]}?" if close else None
