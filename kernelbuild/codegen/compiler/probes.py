"""Questions that only a small compiled program can answer."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from kernelbuild.codegen.compiler.batch import object_file
from kernelbuild.codegen.compiler.cache import Cache
from kernelbuild.codegen.compiler.dialects import OpenMP
from kernelbuild.codegen.compiler.driver import CCompiler, CompilerError
from kernelbuild.hooks import InstructionSet, Source

_THREADED = """\
#ifndef _OPENMP
#error
#endif
int omp_get_thread_num(void);
int probe(void) {
    int count = 0;
#pragma omp parallel reduction(+ : count)
    count += omp_get_thread_num();
    return count;
}
"""


def find_openmp(compiler: CCompiler, store: Cache) -> OpenMP | None:
    """How this compiler builds with OpenMP, if it can. Only success is cached, so installing it later is noticed."""
    for way in compiler.dialect.openmp_ways():
        try:
            unit = object_file(compiler, Source("openmp", _THREADED, flags=way.compile_flags), store)
            compiler.link([unit], way.link_flags, store)
        except CompilerError:
            continue
        return way
    return None


def supported_sets(sets: Sequence[InstructionSet], compiler: CCompiler, store: Cache) -> list[InstructionSet]:
    """The baseline, which comes first, and those of the other instruction sets that this processor has."""
    # It brings NumPy in, which listing the targets must not wait for.
    from kernelbuild.codegen.c.unit import system_header

    if not any(one.features for one in sets[1:]):
        return list(sets)
    tests = [" && ".join(["1", *(f'kb_cpu_supports("{name}")' for name in one.features)]) for one in sets]
    text = f"KB_EXPORT int supports(int which) {{ return (int[]){{{', '.join(tests)}}}[which]; }}\n"
    unit = Source("processor", system_header() + text, flags=("-std=gnu11",))
    library = ctypes.CDLL(str(compiler.link([object_file(compiler, unit, store)], (), store)))
    return [one for index, one in enumerate(sets) if index == 0 or library.supports(index)]
