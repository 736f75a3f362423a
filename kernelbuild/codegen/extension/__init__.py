"""All of a CPython extension but its kernels: host programs, the runtime, the binding, and the stub."""

from kernelbuild.codegen.extension.entries import Entry, Overload
from kernelbuild.codegen.extension.sources import extension_sources
from kernelbuild.codegen.extension.stubs import stub

__all__ = ["Entry", "Overload", "extension_sources", "stub"]
