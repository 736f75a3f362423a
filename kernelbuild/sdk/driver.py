"""All that a GPU target's driver.py may import from kernelbuild. An extension carries these names beside that file."""

from kernelbuild.codegen.extension.runtime.drivers import Context, Driver, Foreign, Program, unavailable

__all__ = ["Context", "Driver", "Foreign", "Program", "unavailable"]
