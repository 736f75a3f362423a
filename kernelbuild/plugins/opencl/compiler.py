"""Puts the source in an object file, after a trial compilation where that is possible."""

from __future__ import annotations

import threading
from functools import cache
from importlib.util import find_spec
from typing import Any

from kernelbuild import sdk
from kernelbuild.plugins.opencl.driver import build_options

_SHOWN_LINES = 20
_LOCK = threading.Lock()


@cache
def _context() -> Any:
    """A context on the first device that has doubles, or None."""
    import pyopencl as cl

    from kernelbuild.plugins.opencl.workbench import all_devices

    capable = [device for device in all_devices() if device.double_fp_config]
    return cl.Context(capable[:1]) if capable else None


class OpenCLCompiler:
    def __init__(self, toolchain: sdk.Toolchain, validate: bool) -> None:
        self.toolchain = toolchain
        self.validates = validate and find_spec("pyopencl") is not None

    def identity(self) -> str:
        return f"{self.toolchain} {self.validates}"

    def compile(self, source: sdk.Source) -> bytes:
        if self.validates:
            self.validate(source)
        return sdk.embed(source.name, source.text.encode(), self.toolchain)

    def validate(self, source: sdk.Source) -> None:
        import pyopencl as cl

        with _LOCK, sdk.ignoring_warnings(cl.CompilerWarning):
            if (context := _context()) is None:
                return
            (device,) = context.devices
            if "#define KB_USES_IMAGES" in source.text and not device.image_support:
                return
            try:
                cl.Program(context, source.text).build(build_options(device.single_fp_config), cache_dir=False)
            except cl.Error as error:
                said = "\n".join(f"    {line}" for line in str(error).splitlines()[:_SHOWN_LINES] if line)
                raise sdk.BuildError(
                    f"the OpenCL driver of {device.name} rejects {source.name}",
                    notes=[(f"it said:\n{said}", None)],
                    help="this is a bug in kernelbuild or the driver; `validate = false` builds without this check",
                ) from None
