"""Compiler drivers: GCC, Clang and clang-cl, called directly and in parallel, behind a content-addressed cache."""

from kernelbuild.codegen.compiler.batch import Batch
from kernelbuild.codegen.compiler.cache import Cache
from kernelbuild.codegen.compiler.dialects import OpenMP
from kernelbuild.codegen.compiler.driver import CCompiler
from kernelbuild.codegen.compiler.probes import check_arithmetic, find_openmp, supported_sets
from kernelbuild.codegen.compiler.toolchain import Headers, find_toolchain, python_headers

__all__ = [
    "Batch",
    "CCompiler",
    "Cache",
    "Headers",
    "OpenMP",
    "check_arithmetic",
    "find_openmp",
    "find_toolchain",
    "python_headers",
    "supported_sets",
]
