"""The driver for GCC, Clang and clang-cl."""

from __future__ import annotations

import errno
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from kernelbuild.codegen.compiler.cache import Cache, StorageError, digest
from kernelbuild.codegen.compiler.corrections import Macros, arithmetic_flags, portability_flags
from kernelbuild.codegen.compiler.dialects import dialect_of
from kernelbuild.codegen.compiler.toolchain import (
    ADVICE,
    NOT_64_BITS,
    Headers,
    environment_flags,
    join_flags,
    unfit_compiler,
)
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Source, Toolchain

_GCC_FLAGS = ("-fno-tree-pre", "-fno-peephole2")
"""Two passes that give wrong code in GCC 12. Partial redundancy elimination moves vector constructors above their
operands; our own passes do its job. A peephole for x86's conditional move overwrites a register that it still needs,
so that `abs(x)` becomes `-x`."""

_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("SDKROOT", "MACOSX_DEPLOYMENT_TARGET", "INCLUDE", "LIB", "CL", "_CL_"),
)
_SHOWN_LINES = 20
_TEMPORARY = "make room for temporary files, or set TMPDIR to a directory that has some"


class CompilerError(BuildError):
    """The C compiler or the linker ran, and failed."""


class CCompiler:
    """A `hooks.Compiler`. The toolchain's flags come first, then the corrections and a source's own: the last win."""

    def __init__(self, toolchain: Toolchain, headers: Headers | None = None) -> None:
        if obstacle := unfit_compiler(toolchain):
            raise BuildError(obstacle.reason, help=obstacle.remedy)
        self.toolchain, self.headers, self.dialect = toolchain, headers or Headers(), dialect_of(toolchain)
        self._command, self._flags, self.macros = self.dialect.command(), compiler_flags(toolchain), _macros(toolchain)
        if self.macros.get("__SIZEOF_POINTER__", "8") != "8":
            raise BuildError(NOT_64_BITS.reason, help=NOT_64_BITS.remedy)
        variables = (os.environ.get(name, "") for name in _VARIABLES)
        self._identity = digest([_describe(self._command, self.macros), *self._flags, *variables])

    def identity(self) -> str:
        return self._identity + self.headers.version

    def compile(self, source: Source) -> bytes:
        return self._translate(source, assembly=False)

    def assembly(self, source: Source) -> str:
        return self._translate(source, assembly=True).decode(errors="replace")

    def link(self, objects: Sequence[Path], flags: Sequence[str], store: Cache) -> Path:
        """A shared library in the cache. The objects are in the cache too, so their names stand for their contents."""
        objects = list(dict.fromkeys(objects))
        rest = [*environment_flags("LDFLAGS"), *flags, *self.dialect.last_link_flags]
        key, suffix = [self._identity, *(path.name for path in objects), *rest], self.dialect.library_suffix
        arguments = partial(self.dialect.linking, objects, rest)
        return store.obtain(key, suffix, lambda: self._produce("link", arguments, suffix))

    def _translate(self, source: Source, assembly: bool) -> bytes:
        dialect = self.dialect
        flags = [*dialect.includes(self.headers.directories), *dialect.spell([*self._flags, *source.flags])]

        def arguments(output: Path) -> list[str]:
            return [*flags, *dialect.translation(source.language, output, assembly)]

        return self._produce(f"compile {source.name}", arguments, ".s" if assembly else ".o", source.text)

    def _produce(self, what: str, arguments: Callable[[Path], list[str]], suffix: str, text: str = "") -> bytes:
        try:
            # A virus scanner may still have the output open.
            with tempfile.TemporaryDirectory(prefix="kernelbuild-", ignore_cleanup_errors=True) as directory:
                output = Path(directory, f"output{suffix}")
                _run([*self._command, *arguments(output)], what, text)
                return output.read_bytes()
        except OSError as error:
            raise StorageError(f"cannot {what}: {error}", help=_TEMPORARY) from None


def compiler_flags(toolchain: Toolchain) -> tuple[str, ...]:
    """What every unit needs with this compiler, or with GCC if there is none."""
    macros = _macros(toolchain) if toolchain.command else {}
    return (
        *dialect_of(toolchain).unit_flags,
        *(() if "__clang__" in macros else _GCC_FLAGS),
        *arithmetic_flags(macros),
        *(portability_flags(macros) if toolchain.portable else ()),
    )


def _macros(toolchain: Toolchain) -> Macros:
    """The predefined macros give the version, the machine, and what `-march=native` comes to here."""
    dialect = dialect_of(toolchain)
    return _defined((*dialect.command(), *dialect.macro_arguments))


@cache
def _defined(command: tuple[str, ...]) -> Macros:
    return dict(re.findall(r"(?m)^#define (\S+) ?(.*)", _run(command, "start", "")))


def _describe(command: tuple[str, ...], macros: Macros) -> str:
    programs = [Path(found).resolve() for word in command if not word.startswith("-") and (found := shutil.which(word))]
    return digest([*command, repr(sorted(macros.items())), *(f"{path} {path.stat().st_size}" for path in programs)])


def _run(command: Sequence[str], what: str, text: str) -> str:
    # Its messages are read below, so they must not be translated.
    environment = {**os.environ, "LANGUAGE": "C"}
    try:
        done = subprocess.run(
            command, input=text, env=environment, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
    except OSError as error:
        raise BuildError(f"cannot run the C compiler `{command[0]}`: {error.strerror}", help=ADVICE) from None
    if done.returncode:
        for full in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)):
            if full.lower() in done.stderr.lower():
                raise StorageError(f"cannot write in {tempfile.gettempdir()}, to {what}: {full}", help=_TEMPORARY)
        said = "\n".join(f"    {line}" for line in (done.stderr + done.stdout).splitlines()[:_SHOWN_LINES])
        raise CompilerError(
            f"the C compiler failed to {what}",
            notes=[(f"the command was {join_flags(command)}", None), (f"it gave {done.returncode}:\n{said}", None)],
            help="check CC, CFLAGS and LDFLAGS; if they are correct, this is a bug in kernelbuild",
        )
    return done.stdout
