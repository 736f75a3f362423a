"""The Python files of a generated module: a package with one submodule for each target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from kernelbuild.hooks import Obstacle
from kernelbuild.settings.generated import marked

Kind = Literal["native", "python"]

INPUTS = "_inputs.json"
"""In a module that follows its sources, the files that it was built from. It is written last."""

_INIT = '''\
"""{what}. Each target is a submodule, and the names here are those of {first}."""

from .{first} import {imports}

__all__ = {names!r}
__kind__ = {kind!r}


def __getattr__(name):
    if name in {targets!r}:
        from importlib import import_module

        return import_module(f"{{__name__}}.{{name}}")
    raise AttributeError(f"module {{__name__!r}} has no attribute {{name!r}}")
'''


def package_files(
    module: str, kernels: Sequence[str], stubs: Mapping[str, str], skipped: Mapping[str, Obstacle], kind: Kind
) -> dict[str, str]:
    """File names and their text. `stubs` has each target that was built, the default one first."""
    first = next(iter(stubs))
    files = {
        "__init__.py": _INIT.format(
            what="Native kernels" if kind == "native" else "Plain functions in place of kernels",
            kind=kind,
            first=first,
            imports=", ".join(kernels),
            names=[*kernels],
            targets=(*stubs, *skipped),
        ),
        "__init__.pyi": "".join(f"from . import {target} as {target}\n" for target in (*stubs, *skipped))
        + "".join(f"from .{first} import {name} as {name}\n" for name in kernels)
        + "\n__kind__: str\n",
    }
    for target, obstacle in skipped.items():
        message = (
            f"{module} was built without the target {target}, because {obstacle.reason}: {obstacle.remedy}, and rebuild"
        )
        files[f"{target}.py"] = f"raise ImportError({message!r}, name=__name__)\n"
    for target in (*stubs, *skipped):
        files[f"{target}.pyi"] = stubs.get(target, stubs[first])
    return marked(files) | {"py.typed": ""}
