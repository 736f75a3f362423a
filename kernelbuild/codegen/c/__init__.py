"""Prints the linear form as C with the vector extensions of GCC and Clang."""

from kernelbuild.codegen.c.kernels import render_kernels
from kernelbuild.codegen.c.unit import FLAGS

__all__ = ["FLAGS", "render_kernels"]
