"""Finding the C compiler, and the headers of Python and NumPy, where CMake has not."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from kernelbuild.codegen.compiler.cache import digest
from kernelbuild.codegen.compiler.dialects import Apple, architectures, dialect_of, is_clang_cl
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Obstacle, Toolchain

_WINDOWS = sys.platform == "win32"
_CLANG_CL = (
    "add the component `C++ Clang Compiler for Windows` to Visual Studio, or run `winget install LLVM.LLVM` beside it; "
    "or name clang-cl in the variable CC"
)
ADVICE = _CLANG_CL if _WINDOWS else "install GCC or Clang (`apt install gcc`, for one), or name it in the variable CC"
NOT_64_BITS = Obstacle(
    "kernels cannot be built for a 32-bit system",
    'use a 64-bit Python and compiler, or set `fallback = "python"` to run the plain functions there',
)


def split_flags(text: str, origin: str) -> tuple[str, ...]:
    if _WINDOWS:
        import mslex

        return tuple(mslex.split(text, like_cmd=False, ucrt=True))
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise BuildError(f"cannot read {origin} as a command line: {error}") from None


def join_flags(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if _WINDOWS else shlex.join(words)


def environment_flags(variable: str) -> tuple[str, ...]:
    return split_flags(os.environ.get(variable, ""), f"the variable {variable}")


def compiler_command(text: str, origin: str) -> tuple[str, ...]:
    """A path, or a command line. clang-cl stands in for MSVC, whose flags it takes and whose linker it uses."""
    command = (text,) if text and shutil.which(text) else split_flags(text, origin)
    if command and _is_msvc(command[0]) and (found := _find_clang_cl(command[0])):
        return (found, *command[1:])
    return command


def find_toolchain() -> Toolchain:
    """The compiler that CC names, or the first usual one, with CFLAGS. Its command is empty if there is none."""
    command = compiler_command(os.environ.get("CC", ""), "the variable CC")
    if not command:
        usual = [_find_clang_cl("cl") or ""] if _WINDOWS else ["cc", "gcc", "clang"]
        command = tuple(filter(shutil.which, usual))[:1]
    # Windows names the processor, and not what this Python was built for.
    machine = sysconfig.get_platform().removeprefix("win-") if _WINDOWS else platform.machine()
    return Toolchain(command, environment_flags("CFLAGS"), machine)


def with_archflags(toolchain: Toolchain) -> Toolchain:
    """On macOS, ARCHFLAGS says what a wheel is for. CMake is told by scikit-build-core; other backends call this."""
    flags = environment_flags("ARCHFLAGS") if isinstance(dialect_of(toolchain), Apple) else ()
    chosen = architectures(flags)
    return replace(toolchain, flags=(*toolchain.flags, *flags), machine=chosen[0]) if chosen else toolchain


def unfit_compiler(toolchain: Toolchain) -> Obstacle | None:
    """What can be told without running it."""
    if sys.maxsize < 2**32:
        return NOT_64_BITS
    if not toolchain.command:
        return Obstacle("clang-cl was not found" if _WINDOWS else "no C compiler was found", ADVICE)
    if is_clang_cl(toolchain):
        if toolchain.machine.lower() in ("amd64", "x64", "x86_64"):
            return None
        return Obstacle(f"on Windows, kernels are built for x86-64, not {toolchain.machine}", "use an x86-64 Python")
    if _is_msvc(toolchain.command[0]):
        return Obstacle("MSVC cannot compile kernels, and clang-cl was not found", _CLANG_CL)
    return Obstacle(f"on Windows, kernels need clang-cl, not `{toolchain.command[0]}`", _CLANG_CL) if _WINDOWS else None


def _is_msvc(program: str) -> bool:
    return PureWindowsPath(program).name.lower() in ("cl", "cl.exe")


def _find_clang_cl(msvc: str) -> str | None:
    """On PATH, where LLVM's installer puts it, in the Visual Studio that has this MSVC, or in the newest other one."""
    installed = [Path(root) for name in ("ProgramFiles", "ProgramFiles(x86)") if (root := os.environ.get(name))]
    own = [path for path in Path(shutil.which(msvc) or "").parents if path.name == "VC"]
    others = [path for root in installed for path in sorted(root.glob("Microsoft Visual Studio/*/*/VC"), reverse=True)]
    places = [
        *(root / "LLVM" / "bin" for root in installed[:1]),
        *(path / "Tools" / "Llvm" / "x64" / "bin" for path in (*own, *others)),
    ]
    return shutil.which("clang-cl", path=os.pathsep.join([os.environ.get("PATH", ""), *map(str, places)]))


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
