"""Compiling many units at once, each only if the cache lacks it."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from kernelbuild.codegen.compiler.cache import Cache, StorageError
from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import Compiler, Source


def job_count() -> int:
    """How many compilers to run at once: CMAKE_BUILD_PARALLEL_LEVEL, or one for each processor that we may use."""
    chosen = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def object_file(compiler: Compiler, source: Source, store: Cache, compiled: list[str] | None = None) -> Path:
    """Where a unit's object is in the cache. Its name is added to `compiled` if it was not there before."""

    def make() -> bytes:
        try:
            data = compiler.compile(source)
        except StorageError:
            raise
        except BuildError as error:
            kept = store.obtain([source.text], f".{source.language}", source.text.encode)
            error.notes.append((f"the source is in {kept}", None))
            raise
        if compiled is not None:
            compiled.append(source.name)
        return data

    return store.obtain([compiler.identity(), source.language, source.text, *source.flags], ".o", make)


class Batch:
    def __init__(self, store: Cache) -> None:
        self.store = store
        self.submitted = 0
        self.compiled: list[str] = []
        self._threads = ThreadPoolExecutor(job_count())

    def submit(self, compiler: Compiler, source: Source) -> Future[Path]:
        self.submitted += 1
        return self._threads.submit(object_file, compiler, source, self.store, self.compiled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.shutdown(cancel_futures=True)
