"""Kernels from assignments, for those who derive their equations with SymPy. docs/stencils.md is the manual."""

try:
    import sympy as _sympy  # noqa: F401
except ImportError as error:
    raise ImportError("kernelbuild.stencil needs SymPy: run `pip install sympy`") from error

from kernelbuild.stencil.assignments import Assignment, Reduction
from kernelbuild.stencil.config import AUTO, CreateKernelConfig
from kernelbuild.stencil.driver import Driver, create_kernel, get_driver
from kernelbuild.stencil.fields import Field, lookup
from kernelbuild.stencil.kernel import GpuKernel, Kernel, Parameter

__all__ = [
    "AUTO",
    "Assignment",
    "CreateKernelConfig",
    "Driver",
    "Field",
    "GpuKernel",
    "Kernel",
    "Parameter",
    "Reduction",
    "create_kernel",
    "get_driver",
    "lookup",
]
