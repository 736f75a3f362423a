"""Questions that only a small compiled program can answer."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from collections.abc import Sequence

from kernelbuild.codegen.compiler.batch import object_file
from kernelbuild.codegen.compiler.cache import Cache, loading
from kernelbuild.codegen.compiler.dialects import OpenMP
from kernelbuild.codegen.compiler.driver import CCompiler, CompilerError
from kernelbuild.codegen.compiler.toolchain import join_flags
from kernelbuild.core.errors import BuildError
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

_ARITHMETIC = """\
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "fast-math stays on after -fno-fast-math: take it out of the compiler's wrapper, and use the option `math`"
#endif
static volatile double given[] = {1, 0x1p60, 0, 5, 1 + 0x1p-30, 0x1p-1022, 0x1p-1023};
KB_EXPORT const char *fault(void) {
    double one = given[0], big = given[1], zero = given[2], five = given[3], near = given[4], nan = zero / given[2];
    volatile double half = given[5] / 2, twice = given[6] * 2, third = five / 3, sum = -zero + 0.0;
    volatile double tenth = 0.1, single = 0.1f;
    if (tenth == single) return "rounds constants to single precision";
    if (one + big - big != 0) return "reorders sums, or keeps extra precision";
    if (nan == nan) return "assumes that there is no NaN";
    if (one / sum < 0) return "ignores the sign of zero";
    if (third != 5.0 / 3) return "multiplies by reciprocals";
    if (near * near - one != 0x1p-29) return "fuses products with sums";
    if (half == 0 || twice == 0) return "flushes subnormal numbers to zero, in any process that loads it";
#if __LDBL_MANT_DIG__ == 64
    if ((long double)one + big == big) return "shortens long doubles, in any process that loads it";
#endif
    return "";
}
"""
_ASK = """\
import ctypes, sys
fault = ctypes.CDLL(sys.argv[1]).fault
fault.restype = ctypes.c_char_p
print(fault().decode(), flush=True)
"""


def check_arithmetic(compiler: CCompiler, store: Cache) -> None:
    """Run some built code in a new process, since loading it may change the floating-point mode.

    Code that cannot run here, as in a cross build, is held to the compiler's macros alone.
    """
    # It brings NumPy in, which listing the targets must not wait for.
    from kernelbuild.codegen.c.unit import FLAGS, system_header

    unit = Source("a test of arithmetic", system_header() + _ARITHMETIC, flags=FLAGS)
    library = compiler.link([object_file(compiler, unit, store)], (), store)
    if store.holds(store.path([library.name], ".passed")):
        return
    said = subprocess.run([sys.executable, "-I", "-S", "-c", _ASK, library], capture_output=True, check=False).stdout
    if fault := said.decode(errors="replace").strip():
        advice = "take what causes this out of CC, CFLAGS or LDFLAGS; for faster arithmetic, use the option `math`"
        raise BuildError(f"code that is built with `{join_flags(compiler.dialect.command())}` {fault}", help=advice)
    if said:
        store.obtain([library.name], ".passed", bytes)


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
    with loading(path := compiler.link([object_file(compiler, unit, store)], (), store)):
        library = ctypes.CDLL(str(path))
    return [one for index, one in enumerate(sets) if index == 0 or library.supports(index)]
