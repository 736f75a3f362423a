"""OpenCL's cold paths, through ctypes. This text is embedded in extensions, where kernelbuild is absent."""

import contextlib
import ctypes
import hashlib
import os
import re
import sys
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from kernelbuild.sdk.driver import Context, Driver, Foreign, Program, unavailable

_GPU, _ALL_TYPES, _OUT_OF_ORDER, _CORRECT_DIVISION = 4, 0xFFFFFFFF, 1, 128
_IEEE = {1: "subnormals", 2: "infinity and NaN", 4: "rounding to nearest"}
"""What OpenCL lets a device's float32 do without, by the bit that says it has it."""
_TYPE, _ITEM_SIZES, _IMAGE_SUPPORT, _SINGLE_CONFIG, _MEMORY = 0x1000, 0x1005, 0x1016, 0x101B, 0x101F
_NAME, _DRIVER_VERSION, _PLATFORM, _DOUBLE_CONFIG, _PIXELS = 0x102B, 0x102D, 0x1031, 0x1032, 0x1040
_PLATFORM_NAME, _BINARY_SIZES, _BINARIES, _BUILD_LOG, _GROUP_SIZE = 0x0902, 0x1165, 0x1166, 0x1183, 0x11B0
_PARENT, _PARENT_OFFSET = 0x1107, 0x1108
_NO_MEMORY = {-4: "CL_MEM_OBJECT_ALLOCATION_FAILURE", -6: "CL_OUT_OF_HOST_MEMORY", -61: "CL_INVALID_BUFFER_SIZE"}
_ERRORS = {-2: "CL_DEVICE_NOT_AVAILABLE", -3: "CL_COMPILER_NOT_AVAILABLE", -5: "CL_OUT_OF_RESOURCES"}


def build_options(single_config: int) -> list[str]:
    """Division and square roots of f32 are rounded correctly where the device can do that."""
    exact = single_config & _CORRECT_DIVISION
    return ["-cl-std=CL1.2", "-w", "-cl-fp32-correctly-rounded-divide-sqrt" if exact else "-DKB_ROUGH_DIVISION"]


def _cache_directory() -> str:
    if chosen := os.environ.get("KERNELBUILD_CACHE_DIR"):
        return os.path.join(os.path.expanduser(chosen), "opencl")
    own = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}.get(sys.platform)
    usual = os.environ.get("XDG_CACHE_HOME") or own or "~/.cache"
    return os.path.join(os.path.expanduser(usual), "kernelbuild", "opencl")


class OpenCLDriver(Driver):
    name = "OpenCL"
    # Tools such as Oclgrind put their library in the process beforehand.
    libraries = {"win32": ("OpenCL.dll",), "darwin": ("/System/Library/Frameworks/OpenCL.framework/OpenCL",)}.get(
        sys.platform, ("", "libOpenCL.so.1", "libOpenCL.so")
    )
    symbols = """clCreateBuffer clReleaseMemObject clEnqueueReadBuffer clEnqueueWriteBuffer clSetKernelArg
        clEnqueueNDRangeKernel clFinish clFlush clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList clReleaseEvent
        clCreateImage clGetMemObjectInfo"""
    remedy = (
        "install the device's OpenCL driver and a loader (`apt install ocl-icd-libopencl1 pocl-opencl-icd`, for one)"
    )

    def __init__(self) -> None:
        super().__init__()
        self.adopted: dict[tuple[int, int], tuple[Context, Any]] = {}

    def error(self, code: int, doing: str) -> Exception:
        if code in _NO_MEMORY:
            return MemoryError(f"the OpenCL device has too little memory to {doing} ({_NO_MEMORY[code]})")
        return RuntimeError(f"OpenCL failed to {doing}: {_ERRORS.get(code, f'error {code}')}")

    def make(self, function: str, doing: str, *arguments: Any) -> int:
        """Call a function that gives a handle, and leaves a code in its last argument."""
        code, call = c_int(), getattr(self.library, function)
        call.restype = c_void_p
        handle: int = call(*arguments, byref(code))
        self.check(code.value, doing)
        return handle

    def info(self, kind: str, key: int, *handles: int) -> bytes:
        """Empty where the driver does not know the question."""
        call, size, subject = getattr(self.library, f"clGet{kind}Info"), c_size_t(), [*map(c_void_p, handles), key]
        if call(*subject, c_size_t(0), None, byref(size)):
            return b""
        answer = ctypes.create_string_buffer(size.value)
        return b"" if call(*subject, size, answer, None) else answer.raw

    def number(self, kind: str, key: int, *handles: int) -> int:
        return int.from_bytes(self.info(kind, key, *handles), sys.byteorder)

    def text(self, kind: str, key: int, *handles: int) -> str:
        return self.info(kind, key, *handles).rstrip(b"\0").decode(errors="replace").strip()

    def title(self, device: int) -> str:
        platform = self.text("Platform", _PLATFORM_NAME, self.number("Device", _PLATFORM, device))
        return f"{self.text('Device', _NAME, device)} ({platform})"

    def listed(self, function: Any, *arguments: Any) -> list[int]:
        count, handles = c_uint(), (c_void_p * 64)()
        return [] if function(*arguments, 64, handles, byref(count)) else [x or 0 for x in handles[: count.value]]

    def devices(self) -> list[tuple[int, str]]:
        found = []
        for platform in self.listed(self.library.clGetPlatformIDs):
            found += self.listed(self.library.clGetDeviceIDs, c_void_p(platform), c_uint64(_ALL_TYPES))
        if not found:
            raise unavailable("no OpenCL device was found", self.remedy)
        found.sort(key=lambda device: not self.number("Device", _TYPE, device) & _GPU)
        return [(device, self.title(device)) for device in found]

    def described(self, handle: int, device: int) -> Context:
        threads = memoryview(self.info("Device", _ITEM_SIZES, device)).cast("P")[:3]
        pixels = min(self.number("Device", _PIXELS, device), 2**31 - 1)
        # OpenCL states no limit on groups. These keep the count of threads within 32 bits.
        return Context(handle, device, self.number("Device", _MEMORY, device), (2**21, 65535, 65535, *threads, pixels))

    def new_context(self, device: int) -> Context:
        handle = self.make("clCreateContext", "make a context", None, 1, byref(c_void_p(device)), None, None)
        return self.described(handle, device)

    def new_queue(self, context: Context) -> int:
        place = c_void_p(context.handle), c_void_p(context.device)
        return self.make("clCreateCommandQueue", "make a queue", *place, c_uint64(0))

    def require_features(self, device: int, program: Program) -> None:
        """Refuse a device on which the kernels would not run, or would not mean what their source does."""
        defined = set(re.findall(rb"^#define KB_(USES_\w+|MATH_\w+)$", program.code, re.MULTILINE))
        name = f"the OpenCL device {self.title(device)}"
        doubles, singles = (self.number("Device", key, device) for key in (_DOUBLE_CONFIG, _SINGLE_CONFIG))
        if program.doubles and not doubles:
            reason = f"this kernel computes in float64, which {name} lacks"
            raise unavailable(reason, "choose another device, or a signature that needs only float32")
        lacking = " and ".join(feature for bit, feature in _IEEE.items() if not singles & bit)
        if lacking and b"USES_SINGLE" in defined and b"MATH_FAST" not in defined:
            reason = f"this kernel computes in float32, for which {name} lacks {lacking}"
            raise unavailable(reason, 'choose another device, or accept that with `math = "fast"`')
        if {b"USES_SINGLE_DIVISION", b"MATH_STRICT"} <= defined and not (singles & _CORRECT_DIVISION or doubles):
            reason = f"{name} cannot round float32 quotients and square roots correctly"
            raise unavailable(reason, 'choose another device, or accept that with `math = "default"`')
        if b"USES_IMAGES" in defined and not self.number("Device", _IMAGE_SUPPORT, device):
            raise unavailable(f"{name} has no images", "build with `images = false`")

    def load(self, context: Context, program: Program) -> list[tuple[int, int]]:
        device, code = context.device, program.code
        self.require_features(device, program)
        built = c_void_p(self.built(context, code))
        kernels = [
            self.make("clCreateKernel", "find a kernel", built, name.encode()) for name in program.kernels.split()
        ]
        return [(kernel, self.number("KernelWorkGroup", _GROUP_SIZE, kernel, device) or 1) for kernel in kernels]

    def built(self, context: Context, code: bytes) -> int:
        """The program for one device: from the cache if it is there and sound, and else from source."""
        device, handle, title = byref(c_void_p(context.device)), c_void_p(context.handle), self.title(context.device)
        options = " ".join(build_options(self.number("Device", _SINGLE_CONFIG, context.device))).encode()
        key = [b"1", title.encode(), self.info("Device", _DRIVER_VERSION, context.device), options, code]
        path = os.path.join(_cache_directory(), hashlib.sha256(b"\0".join(key)).hexdigest()[:32] + ".bin")
        # PoCL has a cache of its own, and to give a binary it would compile even the kernels that never run.
        cached = "Portable Computing Language" not in title or os.environ.get("POCL_KERNEL_CACHE") == "0"
        with contextlib.suppress(OSError, RuntimeError):
            if cached and (binary := _read_checked(path)):
                given = byref(c_size_t(len(binary))), byref(ctypes.c_char_p(binary))
                program = self.make("clCreateProgramWithBinary", "load", handle, 1, device, *given, None)
                if not self.library.clBuildProgram(c_void_p(program), 1, device, options, None, None):
                    return program
        program = self.make(
            "clCreateProgramWithSource", "read a program", handle, 1, byref(ctypes.c_char_p(code)), None
        )
        if status := self.library.clBuildProgram(c_void_p(program), 1, device, options, None, None):
            log = self.text("ProgramBuild", _BUILD_LOG, program, context.device)
            raise self.error(status, f"compile the kernels for {title}\n{log[:2000]}\n")
        sizes = memoryview(self.info("Program", _BINARY_SIZES, program) if cached else b"").cast("P")
        if len(sizes) == 1 and sizes[0]:
            made = ctypes.create_string_buffer(sizes[0])
            places = (c_void_p * 1)(ctypes.addressof(made))
            if not self.library.clGetProgramInfo(c_void_p(program), _BINARIES, c_size_t(8), places, None):
                _write_checked(path, made.raw)
        return program

    def adopt(self, choice: Any) -> tuple[Context, int | None]:
        cl: Any = sys.modules.get("pyopencl")
        if cl and isinstance(choice, cl.Device):
            return self.context_of(choice.int_ptr), None
        if cl and isinstance(choice, cl.Context):
            return self.within(choice, choice.devices[0]), None
        if not (cl and isinstance(choice, cl.CommandQueue)):
            return super().adopt(choice)
        context = self.within(choice.context, choice.device)
        return context, None if choice.properties & _OUT_OF_ORDER else choice.int_ptr

    def within(self, context: Any, device: Any) -> Context:
        key = context.int_ptr, device.int_ptr
        if key not in self.adopted:
            self.adopted[key] = self.described(*key), context
        return self.adopted[key][0]

    def describe(self, value: Any, origins: dict[int, int]) -> Foreign | None:
        arrays: Any = sys.modules.get("pyopencl.array")
        if not (arrays and isinstance(value, arrays.Array)):
            return None
        handle, offset = 0, value.offset
        if value.base_data is not None:
            if not hasattr(value.base_data, "int_ptr"):
                raise TypeError("an array in shared virtual memory is not accepted: allocate it in a buffer")
            self.open()
            handle = value.base_data.int_ptr
            if parent := self.number("MemObject", _PARENT, handle):
                handle, offset = parent, offset + self.number("MemObject", _PARENT_OFFSET, handle)
        # A buffer has no address, so each gets one that no memory of the host can have.
        origin = origins.setdefault(handle, (1 << 62) + (len(origins) << 48))
        return Foreign(handle, origin, origin + offset, value.dtype, value.shape, value.strides, True, value.queue)

    def join(self, arrays: list[tuple[Any, Foreign]]) -> tuple[Context, int | None]:
        home = arrays[0][0].context
        if any(array.context != home for array, _ in arrays):
            raise ValueError("the arrays belong to different OpenCL contexts")
        queues = [found.queue for _, found in arrays if found.queue is not None]
        context, own = self.adopt(queues[0] if queues else home)
        for array, found in arrays:
            array.finish()
            if found.queue is not None and found.queue.int_ptr != own:
                found.queue.finish()
        return context, own

    def wrap(self, like: Any, keeper: object, array: Foreign) -> Any:
        arrays, events = sys.modules["pyopencl.array"], None
        if isinstance(keeper, arrays.Array) and getattr(keeper.base_data, "int_ptr", None) == array.handle:
            # A pool hands a buffer out again once its own object has gone, however often the buffer is retained.
            data, events = keeper.base_data, keeper.events
        else:
            data = sys.modules["pyopencl"].Buffer.from_int_ptr(array.handle, retain=True) if array.handle else None
        home = like.context if like.queue is None else like.queue
        layout = {"strides": array.strides, "offset": array.address}
        return arrays.Array(home, array.shape, array.dtype, data=data, events=events, **layout)


def _read_checked(path: str) -> bytes:
    """A driver may crash on a damaged binary, so each is stored after its hash."""
    with open(path, "rb") as file:
        digest, binary = file.read(32), file.read()
    return binary if hashlib.sha256(binary).digest() == digest else b""


def _write_checked(path: str, binary: bytes) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(partial := f"{path}.{os.getpid()}.partial", "wb") as file:
            file.write(hashlib.sha256(binary).digest() + binary)
        os.replace(partial, path)


driver = OpenCLDriver()
