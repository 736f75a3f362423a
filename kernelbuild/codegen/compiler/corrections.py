"""Flags that come after the user's own, and undo whatever of those, or of the compiler's defaults, would harm a wheel.

They are chosen by the macros that the compiler defines, so it does not matter how a flag reached it.
"""

from __future__ import annotations

from collections.abc import Mapping

Macros = Mapping[str, str]

_X86_EXTENSIONS = {
    "__SSE3__": "sse3",  # and with it all later vector instructions
    "__POPCNT__": "popcnt",
    "__LZCNT__": "lzcnt",
    "__BMI__": "bmi",
    "__BMI2__": "bmi2",
    "__TBM__": "tbm",
    "__MOVBE__": "movbe",
    "__PRFCHW__": "prfchw",
    "__GFNI__": "gfni",
    "__APX_F__": "apxf",
}
"""Those that a compiler uses unasked. A flag such as -mavx2 outlasts a later -march, so each is turned off by name."""

_BEYOND_M1 = ("BF16", "MATMUL_INT8", "SME", "SVE")
_BEYOND_ARMV8 = ("ATOMICS", "CRC32", "DOTPROD", "FP16_SCALAR_ARITHMETIC", "QRDMX", "SHA3", *_BEYOND_M1)


def arithmetic_flags(macros: Macros) -> tuple[str, ...]:
    """IEEE arithmetic: the option `math` alone decides what may be rearranged. A later -O undoes -Ofast."""
    if "__INTEL_LLVM_COMPILER" in macros:
        return "-O2", "-fno-fast-math", "-fp-model=precise", "-Wno-overriding-option"
    if "__clang__" in macros:
        return "-O2", "-fno-fast-math"
    x87 = "__x86_64__" in macros and macros.get("__FLT_EVAL_METHOD__") in ("2", "-1")
    flags = "-O2", "-fno-fast-math", "-fno-single-precision-constant"
    return (*flags, "-mfpmath=sse") if x87 else flags


def portability_flags(macros: Macros) -> tuple[str, ...]:
    """Back to the family's oldest processor. A kernel's own flags then add what is tested for at import."""
    if "__x86_64__" in macros:
        undone = [f"-mno-{name}" for macro, name in _X86_EXTENSIONS.items() if macro in macros]
        return ("-march=x86-64", *undone) if undone else ()
    apple = "__APPLE__" in macros
    if any(f"__ARM_FEATURE_{name}" in macros for name in (_BEYOND_M1 if apple else _BEYOND_ARMV8)):
        return ("-mcpu=apple-m1", "-march=armv8.4-a") if apple else ("-mcpu=generic", "-march=armv8-a")
    return ()
