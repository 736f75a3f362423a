"""The driver for GCC and Clang."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kernelbuild.codegen.compiler.cache import Cache, digest
from kernelbuild.codegen.compiler.toolchain import Headers, environment_flags
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Source, Toolchain

_UNSAFE = frozenset(
    {
        *("-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-ffinite-math-only", "-fassociative-math"),
        *("-freciprocal-math", "-fno-signed-zeros", "-fno-honor-nans", "-fno-honor-infinities", "-ffp-model=fast"),
    }
)
"""Flags that would change results. The option `math` alone decides what may be rearranged."""

_GCC_FLAGS = ("-fno-tree-pre",)
"""GCC 12's partial redundancy elimination moves vector constructors above their operands. Our own passes do its job."""

_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET")
_SHOWN_LINES = 20


class CompilerError(BuildError):
    """The C compiler or the linker ran, and failed."""


class CCompiler:
    """A `hooks.Compiler`. A source's flags come after the toolchain's, so they win."""

    def __init__(self, toolchain: Toolchain, headers: Headers | None = None) -> None:
        if not toolchain.command:
            raise BuildError("no C compiler was found", help="install GCC or Clang, or name one in the variable CC")
        self.toolchain, self.headers = toolchain, headers or Headers()
        self._command = (*toolchain.command, *(flag for flag in toolchain.flags if flag not in _UNSAFE))
        macros = _macros(self._command)
        if "__clang__" not in macros:
            self._command += _GCC_FLAGS
        self._identity = digest([_describe(self._command, macros), *(os.environ.get(name, "") for name in _VARIABLES)])

    def identity(self) -> str:
        return self._identity + self.headers.version

    def compile(self, source: Source) -> bytes:
        return self._translate(source, "-c")

    def assembly(self, source: Source) -> str:
        return self._translate(source, "-S", "-fno-asynchronous-unwind-tables").decode(errors="replace")

    def link(self, objects: Sequence[Path], flags: Sequence[str], store: Cache) -> Path:
        """A shared library in the cache. The objects are in the cache too, so their names stand for their contents."""
        kind = ("-shared", "-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-shared",)
        rest = [*(flag for flag in environment_flags("LDFLAGS") if flag not in _UNSAFE), *flags, "-lm"]
        key = [self._identity, *(path.name for path in objects), *rest]
        return store.obtain(key, ".so", lambda: self._produce("link", [*kind, *map(str, objects), *rest], ""))

    def _translate(self, source: Source, *mode: str) -> bytes:
        includes = [part for directory in self.headers.directories for part in ("-isystem", str(directory))]
        # Reading from standard input keeps temporary paths out of the object.
        arguments = [*includes, "-fPIC", *source.flags, *mode, "-x", source.language, "-"]
        return self._produce(f"compile {source.name}", arguments, source.text)

    def _produce(self, what: str, arguments: Sequence[str], text: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="kernelbuild-") as directory:
            output = Path(directory, "output")
            _run([*self._command, *arguments, "-o", str(output)], what, text)
            return output.read_bytes()


def compiler_flags(toolchain: Toolchain) -> tuple[str, ...]:
    """What every unit needs with this compiler, or with GCC if there is none."""
    return () if toolchain.command and "__clang__" in _macros(toolchain.command) else _GCC_FLAGS


@cache
def _macros(command: tuple[str, ...]) -> str:
    """The predefined macros give the version, the machine, and what `-march=native` comes to here."""
    return _run([*command, "-dM", "-E", "-x", "c", "-"], "start", "")


def _describe(command: tuple[str, ...], macros: str) -> str:
    programs = [Path(found).resolve() for word in command if not word.startswith("-") and (found := shutil.which(word))]
    return digest([*command, *sorted(macros.splitlines()), *(f"{path} {path.stat().st_size}" for path in programs)])


def _run(command: Sequence[str], what: str, text: str) -> str:
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        advice = "install GCC or Clang, or name one in the variable CC"
        raise BuildError(f"cannot run the C compiler `{command[0]}`: {error.strerror}", help=advice) from None
    if done.returncode:
        said = "\n".join(f"    {line}" for line in done.stderr.splitlines()[:_SHOWN_LINES])
        raise CompilerError(
            f"the C compiler failed to {what}",
            notes=[(f"the command was {shlex.join(command)}", None), (f"it gave {done.returncode}:\n{said}", None)],
            help="check CC, CFLAGS and LDFLAGS; if they are sound, this is a bug in kernelbuild",
        )
    return done.stdout
