"""Finds OpenCL devices and builds programs. It takes no arrays of the device, so it has only the required methods."""

from __future__ import annotations

from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

from kernelbuild.sdk.driver import (
    Context,
    Driver,
    unavailable,
)
from kernelbuild.sdk.driver import Program as Code

_ALL_TYPES = 0xFFFFFFFF
# The runtime has its own of both these names.
_QUEUES = "clCreateCommandQueue"


class Call:
    """A function that gives a handle, and leaves a code in its last argument."""

    def __init__(self, name: str) -> None:
        self.name, self.function = name, getattr(driver.library, name)
        self.function.restype = c_void_p

    def __call__(self, *arguments) -> int:
        code = c_int()
        handle = self.function(*arguments, byref(code))
        driver.check(code.value, f"call {self.name}")
        return handle


class MiniDriver(Driver):
    name = "Mini"
    libraries = ("libOpenCL.so.1",)
    symbols = """clCreateBuffer clReleaseMemObject clEnqueueReadBuffer clEnqueueWriteBuffer clSetKernelArg
        clEnqueueNDRangeKernel clFinish"""
    remedy = "install an OpenCL driver"

    def error(self, code: int, doing: str) -> Exception:
        return RuntimeError(f"minicl failed to {doing}: error {code}")

    def devices(self) -> list[tuple[int, str]]:
        platform, device, count = c_void_p(), c_void_p(), c_uint()
        self.library.clGetPlatformIDs(1, byref(platform), byref(count))
        if not count.value or self.library.clGetDeviceIDs(platform, c_uint64(_ALL_TYPES), 1, byref(device), None):
            raise unavailable("no OpenCL device was found", self.remedy)
        return [(device.value, "the first")]

    def new_context(self, device: int) -> Context:
        handle = Call("clCreateContext")(None, 1, byref(c_void_p(device)), None, None)
        return Context(handle, device, 1 << 30, (65535, 65535, 65535, 256, 256, 64, 0))

    def new_queue(self, context: Context) -> int:
        return Call(_QUEUES)(c_void_p(context.handle), c_void_p(context.device), c_uint64(0))

    def load(self, context: Context, program: Code) -> list[tuple[int, int]]:
        source = byref(c_char_p(program.code)), byref(c_size_t(program.size))
        built = c_void_p(Call("clCreateProgramWithSource")(c_void_p(context.handle), 1, *source))
        self.check(self.library.clBuildProgram(built, 0, None, b"-w", None, None), "compile the kernels")
        return [(Call("clCreateKernel")(built, name.encode()), 256) for name in program.kernels.split()]


driver = MiniDriver()
