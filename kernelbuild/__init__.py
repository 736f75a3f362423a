"""Write NumPy, ship native wheels."""

from kernelbuild.api import compile, jit
from kernelbuild.core.errors import BuildError

__all__ = ["BuildError", "__version__", "compile", "jit"]

__version__ = "0.1.0"
