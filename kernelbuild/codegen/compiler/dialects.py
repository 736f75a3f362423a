"""How compilers and systems differ in their command lines. Everywhere else, flags are written as GCC takes them."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Toolchain


@dataclass(frozen=True)
class OpenMP:
    compile_flags: tuple[str, ...] = ("-fopenmp",)
    link_flags: tuple[str, ...] = ("-fopenmp",)
    bundled: tuple[Path, ...] = ()
    """Libraries that must lie beside the module."""


class Gnu:
    """GCC and Clang, on Linux and its like."""

    module_suffix, library_suffix = ".abi3.so", ".so"
    unit_flags: tuple[str, ...] = ("-fPIC",)
    last_link_flags: tuple[str, ...] = ("-O2", "-fno-fast-math", "-fno-unsafe-math-optimizations", "-lm")
    """Linking with -Ofast or -ffast-math would turn on flush-to-zero in every process that imports the module."""
    openmp_library = "-fopenmp"
    """For other build systems, which do their own searching."""
    openmp_advice = "Clang needs the package libomp-dev"
    macro_arguments: tuple[str, ...] = ("-dM", "-E", "-x", "c", "-")
    _library_kind = "-shared"

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain

    def command(self) -> tuple[str, ...]:
        return (*self.toolchain.command, *self.toolchain.flags)

    def spell(self, flags: Sequence[str]) -> list[str]:
        return list(flags)

    def includes(self, directories: Sequence[Path]) -> list[str]:
        return [part for directory in directories for part in ("-isystem", str(directory))]

    def translation(self, language: str, output: Path, assembly: bool) -> list[str]:
        """From standard input, which keeps temporary paths out of the object."""
        mode = ("-S", "-fno-asynchronous-unwind-tables") if assembly else ("-c",)
        return [*mode, "-x", language, "-", "-o", str(output)]

    def linking(self, objects: Sequence[Path], flags: Sequence[str], output: Path) -> list[str]:
        """Scratch files may be written beside the output."""
        return [self._library_kind, *map(str, objects), *flags, "-o", str(output)]

    def python_flags(self, includes: Sequence[Path]) -> tuple[str, ...]:
        """What links a module to the interpreter that has these headers."""
        return ()

    def openmp_ways(self) -> Iterator[OpenMP]:
        yield OpenMP()


class Apple(Gnu):
    """The same compilers, making Mach-O."""

    openmp_advice = "Apple's Clang needs `brew install libomp`"
    _library_kind = "-bundle"

    def command(self) -> tuple[str, ...]:
        words = super().command()
        chosen = architectures(words)
        if len(chosen) > 1:
            message = f"kernelbuild builds for one architecture at a time, not for {' and '.join(chosen)}"
            raise BuildError(message, help="make a wheel for each, with one -arch in ARCHFLAGS")
        if chosen or any(word.startswith(("-target", "--target")) for word in words):
            return words
        # Under Rosetta, the compiler's default need not be the architecture of Python.
        return (*words, "-arch", self.toolchain.machine.replace("aarch64", "arm64"))

    def python_flags(self, includes: Sequence[Path]) -> tuple[str, ...]:
        return ("-Wl,-undefined,dynamic_lookup",)

    def openmp_ways(self) -> Iterator[OpenMP]:
        yield OpenMP()
        by_hand = ("-Xpreprocessor", "-fopenmp")
        yield OpenMP(by_hand, ("-lomp",))
        # Homebrew and MacPorts keep it off the linker's path.
        brews = filter(None, (os.environ.get("HOMEBREW_PREFIX"), "/opt/homebrew", "/usr/local"))
        for directory in (*(f"{brew}/opt/libomp/lib" for brew in brews), "/opt/local/lib/libomp"):
            if (library := Path(directory, "libomp.dylib")).is_file():
                yield OpenMP(by_hand, (str(library),))


class ClangCl(Gnu):
    """Clang with the command line, headers and libraries of MSVC, which itself lacks the vector extensions."""

    module_suffix, library_suffix = ".pyd", ".dll"
    unit_flags = ("-D_CRT_SECURE_NO_WARNINGS",)
    last_link_flags = ()
    openmp_library = "libomp.lib"
    openmp_advice = "clang-cl needs libomp.lib and libomp.dll, which LLVM's installer and conda's llvm-openmp have"
    macro_arguments = ("-E", "-clang:-dM", "-Tc-")

    def command(self) -> tuple[str, ...]:
        # Visual Studio has a clang-cl for 32 bits too. -MD shares Python's C library, and with it the signal handlers.
        defaults = ("--target=x86_64-pc-windows-msvc", "-nologo", "-MD", "-Brepro", "-volatile:iso")
        return (*self.toolchain.command, *defaults, *self.toolchain.flags)

    def spell(self, flags: Sequence[str]) -> list[str]:
        return [f"-clang:{flag}" for flag in flags]

    def includes(self, directories: Sequence[Path]) -> list[str]:
        return [f"-imsvc{directory}" for directory in directories]

    def translation(self, language: str, output: Path, assembly: bool) -> list[str]:
        return ["-c", f"-Fo{output}.obj", f"-Fa{output}", "-Tc-"] if assembly else ["-c", f"-Fo{output}", "-Tc-"]

    def linking(self, objects: Sequence[Path], flags: Sequence[str], output: Path) -> list[str]:
        # A few hundred objects would overflow a command line.
        listing = output.with_name("objects.rsp")
        listing.write_text("".join(f'"{path.as_posix()}"\n' for path in objects), encoding="utf-8")
        return ["-LD", f"-Fe{output}", f"@{listing}", "-link", *flags]

    def python_flags(self, includes: Sequence[Path]) -> tuple[str, ...]:
        places = [directory.parent / "libs" / "python3.lib" for directory in includes]
        return tuple(place.as_posix() for place in places if place.is_file())[:1]

    def openmp_ways(self) -> Iterator[OpenMP]:
        """Python does not search PATH for DLLs, so only a libomp.lib whose DLL we can bundle is of use."""
        compiler = shutil.which(self.toolchain.command[0])
        listed = [Path(directory).parent for directory in os.environ.get("LIB", "").split(";") if directory]
        own = Path(compiler).resolve().parents[1:2] if compiler else ()
        for root in (*own, *listed, Path(sys.prefix, "Library")):
            library, dll = root / "lib" / "libomp.lib", root / "bin" / "libomp.dll"
            if library.is_file() and dll.is_file():
                yield OpenMP(link_flags=(library.as_posix(),), bundled=(dll,))


def architectures(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for flag, name in pairwise(words) if flag == "-arch"))


def is_clang_cl(toolchain: Toolchain) -> bool:
    named = any(PureWindowsPath(word).name.lower().startswith("clang-cl") for word in toolchain.command)
    return named or "--driver-mode=cl" in (*toolchain.command, *toolchain.flags)


def dialect_of(toolchain: Toolchain) -> Gnu:
    if is_clang_cl(toolchain):
        return ClangCl(toolchain)
    crossing = any(re.search(r"-apple-(macos|darwin)", word) for word in (*toolchain.command, *toolchain.flags))
    return Apple(toolchain) if crossing or sys.platform == "darwin" else Gnu(toolchain)
