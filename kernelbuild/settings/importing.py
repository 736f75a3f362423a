"""Runs a module's source, for the commands that need its plain functions."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from kernelbuild.core.errors import BuildError
from kernelbuild.settings.project import ModuleSettings


def source_name(module: ModuleSettings) -> tuple[Path, str]:
    """The directory from which the source is imported, and its dotted name there."""
    path = module.source.absolute()
    root = max((one.absolute() for one in module.roots if one.absolute() in path.parents), key=lambda r: len(r.parts))
    return root, ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def import_source(module: ModuleSettings) -> ModuleType:
    """The source as it is now, even if an older copy is installed."""
    path = module.source.absolute()
    sys.path += [str(root.absolute()) for root in module.roots if str(root.absolute()) not in sys.path]
    _, name = source_name(module)
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise BuildError(f"cannot import {module.source}", help="its name must end in .py")
    # The exceptions that the build raises are those of the module that it finds by name.
    loaded = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(loaded)
    except Exception as error:
        raise BuildError(f"cannot import {module.source}: {type(error).__name__}: {error}") from None
    return loaded
