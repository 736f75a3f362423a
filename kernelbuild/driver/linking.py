"""What joins a module's kernels to Python: the compiled binding, and the flags that link it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from kernelbuild.codegen.compiler import Batch, Cache, CCompiler, Headers, OpenMP, check_arithmetic, find_openmp
from kernelbuild.codegen.extension import Entry, extension_sources
from kernelbuild.core.errors import BuildError
from kernelbuild.driver.variants import compiling
from kernelbuild.hooks import DeviceRuntime, InstructionSet, Source, Target, Toolchain


def require(target: Target, toolchain: Toolchain) -> None:
    if obstacle := target.cannot_build(toolchain):
        raise BuildError(f"the target `{target.name}` cannot be built here: {obstacle.reason}", help=obstacle.remedy)


class Binder:
    """Compiles the bindings of one target. Where threads are wanted and OpenMP is missing, it tells `notify`."""

    def __init__(
        self,
        toolchain: Toolchain,
        headers: Headers,
        store: Cache,
        threads: bool,
        notify: Callable[[str], None],
        device: DeviceRuntime | None = None,
    ) -> None:
        self.compiler, self.device = CCompiler(toolchain, headers), device
        check_arithmetic(CCompiler(toolchain), store)
        found = find_openmp(CCompiler(toolchain), store) if threads else None
        if threads and found is None:
            notify(
                f"{toolchain.command[0]} cannot build with OpenMP, so kernels will run on one thread; "
                f"{self.compiler.dialect.openmp_advice}"
            )
        self.threads, self.openmp = found is not None, found or OpenMP((), ())
        self.link_flags = (*self.openmp.link_flags, *self.compiler.dialect.python_flags(headers.directories))

    def submit(
        self, module: str, entries: Sequence[Entry], instruction_sets: Sequence[InstructionSet], batch: Batch
    ) -> list[Future[Path]]:
        with compiling(f"the binding of {', '.join(entry.name for entry in entries)}"):
            sources = extension_sources(module, entries, instruction_sets, threads=self.threads, device=self.device)
        return [batch.submit(self.compiler, self._threaded(source)) for source in sources]

    def _threaded(self, source: Source) -> Source:
        """Units ask for OpenMP in GCC's spelling, which is not every compiler's."""
        if "-fopenmp" not in source.flags:
            return source
        return replace(source, flags=(*(f for f in source.flags if f != "-fopenmp"), *self.openmp.compile_flags))
