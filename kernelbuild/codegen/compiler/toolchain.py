"""Finding the C compiler, and the headers of Python and NumPy, where CMake has not."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelbuild.codegen.compiler.cache import digest
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Toolchain


def split_flags(text: str, origin: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text, posix=os.name != "nt"))
    except ValueError as error:
        raise BuildError(f"cannot read {origin} as a command line: {error}") from None


def environment_flags(variable: str) -> tuple[str, ...]:
    return split_flags(os.environ.get(variable, ""), f"the variable {variable}")


def find_toolchain() -> Toolchain:
    """The compiler that CC names, or the first usual one, with CFLAGS. Its command is empty if there is none."""
    chosen = os.environ.get("CC", "")
    command = (chosen,) if chosen and shutil.which(chosen) else environment_flags("CC")
    command = command or tuple(filter(shutil.which, ("cc", "gcc", "clang")))[:1]
    return Toolchain(command, environment_flags("CFLAGS"), platform.machine())


@dataclass(frozen=True)
class Headers:
    """Include directories. The cache knows them by `version`, since an isolated build has new paths each time."""

    directories: tuple[Path, ...] = ()
    version: str = ""


def python_headers(directories: Sequence[Path] = ()) -> Headers:
    """The headers that an extension module needs: Python's, from `directories` if given, and NumPy's."""
    import numpy

    own = directories or [Path(sysconfig.get_path(name)) for name in ("include", "platinclude")]
    if not any((directory / "Python.h").is_file() for directory in own):
        advice = "install Python's development files (`apt install python3-dev`, for one)"
        raise BuildError(f"Python.h is not in {own[0]}", help=advice)
    found = tuple(dict.fromkeys([*own, Path(numpy.get_include())]))
    telling = [path / name for path in found for name in ("patchlevel.h", "pyconfig.h", "numpy/_numpyconfig.h")]
    return Headers(found, digest([numpy.__version__, *(path.read_bytes() for path in telling if path.is_file())]))
