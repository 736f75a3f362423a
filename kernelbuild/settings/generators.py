"""Modules whose kernels come from a generator function: the one case where a build runs the author's code."""

from __future__ import annotations

import ast
import re
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelbuild.codegen.compiler import Cache
from kernelbuild.core.errors import BuildError, Position
from kernelbuild.settings.generated import is_generated
from kernelbuild.settings.toml import Node


@dataclass(frozen=True)
class Generation:
    kernels: tuple[Any, ...]
    """Those of `kernelbuild.stencil`, which this package does not import."""
    source: Path
    """A file with all their plain functions."""
    inputs: tuple[Path, ...]


def generate(source: Path, roots: Sequence[Path], node: Node) -> Generation:
    name, inputs = node.expect(str), [source]
    try:
        with _importing_from(roots, inputs):
            function = runpy.run_path(str(source)).get(name)
            if not callable(function):
                raise BuildError(f"{source} has no function named {name}", node.at)
            made = function()
            kernels = tuple(made) if hasattr(made, "__iter__") else (made,)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) in inputs]
        at = Position(frames[-1].filename, frames[-1].lineno or 1, text=frames[-1].line or "") if frames else node.at
        if isinstance(error, BuildError):
            error.at = error.at or at
            raise
        advice = "list what it imports in `build-system.requires`" if isinstance(error, ImportError) else None
        raise BuildError(f"the generator {name} raised {type(error).__name__}: {error}", at, help=advice) from None
    for stray in (one for one in kernels if not all(hasattr(one, key) for key in ("python", "signatures", "options"))):
        raise BuildError(f"the generator {name} gave {stray!r}", node.at, help="yield what `create_kernel` returns")
    names = [kernel.name for kernel in kernels]
    if not names or len(set(names)) < len(names):
        fault = f"two kernels called {max(names, key=names.count)}" if names else "no kernels"
        raise BuildError(f"the generator {name} gave {fault}", node.at, help="give each a `function_name`")
    text = "\n\n".join(_apart(kernel.python, at) for at, kernel in enumerate(kernels))
    return Generation(kernels, Cache().obtain([text], ".py", text.encode), tuple(inputs))


def _apart(text: str, number: int) -> str:
    """A kernel's module, with constants and helpers that no other's shares."""
    tree = ast.parse(text)
    own = {ast.unparse(stmt.targets[0]) for stmt in tree.body if isinstance(stmt, ast.Assign)}
    own |= {stmt.name for stmt in tree.body[:-1] if isinstance(stmt, ast.FunctionDef)}
    # The comments matter, so the text is edited and not printed again.
    return re.sub(r"\w+", lambda word: f"{word[0]}_of_kernel_{number}" if word[0] in own else word[0], text)


@contextmanager
def _importing_from(roots: Sequence[Path], inputs: list[Path]) -> Iterator[None]:
    """The project's own modules are noted as inputs, and forgotten, so that the next build reads them afresh."""
    path, known, bases = list(sys.path), set(sys.modules), [root.absolute() for root in roots]
    sys.path[:0] = map(str, bases)
    try:
        yield
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - known:
            file, top = Path(getattr(sys.modules[name], "__file__", None) or ""), name.partition(".")[0]
            if any(file.is_relative_to(base / top) or file == base / f"{top}.py" for base in bases):
                # A module that was built in place is an output.
                if not is_generated(file.with_name("__init__.py")):
                    inputs.append(file)
                del sys.modules[name]
