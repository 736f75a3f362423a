"""Questions that only a small compiled program can answer."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from kernelbuild.codegen.compiler.batch import object_file
from kernelbuild.codegen.compiler.cache import Cache
from kernelbuild.codegen.compiler.driver import CCompiler, CompilerError
from kernelbuild.hooks import InstructionSet, Source

_THREADED = """\
#include <omp.h>
int probe(void) {
    int count = 0;
#pragma omp parallel reduction(+ : count)
    count += omp_get_thread_num();
    return count;
}
"""


@dataclass(frozen=True)
class OpenMP:
    compile_flags: tuple[str, ...] = ("-fopenmp",)
    link_flags: tuple[str, ...] = ("-fopenmp",)


def find_openmp(compiler: CCompiler, store: Cache) -> OpenMP | None:
    """How this compiler builds with OpenMP, if it can. Only success is cached, so installing it later is noticed."""
    apple = [OpenMP(("-Xpreprocessor", "-fopenmp"), ("-lomp",))] if sys.platform == "darwin" else []
    for way in (OpenMP(), *apple):
        try:
            unit = object_file(compiler, Source("openmp", _THREADED, flags=way.compile_flags), store)
            compiler.link([unit], way.link_flags, store)
        except CompilerError:
            continue
        return way
    return None


def supported_sets(sets: Sequence[InstructionSet], compiler: CCompiler, store: Cache) -> list[InstructionSet]:
    """The baseline, which comes first, and those of the other instruction sets that this processor has."""
    if not any(one.features for one in sets[1:]):
        return list(sets)
    tests = [" && ".join(["1", *(f'__builtin_cpu_supports("{name}")' for name in one.features)]) for one in sets]
    text = (
        '__attribute__((visibility("default"))) int supports(int which) {\n'
        f"    __builtin_cpu_init();\n    int answers[] = {{{', '.join(tests)}}};\n    return answers[which];\n}}\n"
    )
    library = ctypes.CDLL(str(compiler.link([object_file(compiler, Source("processor", text), store)], (), store)))
    return [one for index, one in enumerate(sets) if index == 0 or library.supports(index)]
