"""CUDA's cold paths, through ctypes. This text is embedded in extensions, where kernelbuild is absent."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p
from typing import Any

from kernelbuild.sdk.driver import Context, Driver, Foreign, Program, unavailable

_OUT_OF_MEMORY, _STUB, _NO_DEVICE = 2, 34, 100
_UNSUITED = {200, 209, 218, 222}
"""The codes for a fat binary that has nothing for this device, or is too new for this driver."""
_GROUP_LIMITS, _THREAD_LIMITS, _CAPABILITY = (5, 6, 7), (2, 3, 4), (75, 76)
_POINTER_CONTEXT, _POINTER_DEVICE = 1, 9
_NON_BLOCKING, _DEFAULT_STREAM = 1, 1


class DeviceArray:
    """A result in a GPU's memory. CuPy, PyTorch and Numba take it without a copy."""

    def __init__(self, keeper: object, array: Foreign) -> None:
        self._keeper, self.shape, self.dtype, self.strides = keeper, array.shape, array.dtype, array.strides
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "strides": array.strides,
            "data": (0 if 0 in array.shape else array.handle + array.address, not array.writable),
            "stream": None,
        }


def _stream_of(value: Any, interface: dict[str, Any]) -> int | None:
    """The stream on which work on an array may be pending, or None if that may be any."""
    stream: int | None = interface.get("stream")
    if stream == 0:
        raise ValueError("`__cuda_array_interface__` does not allow the stream 0")
    if stream is None and _is_tensor(value):
        stream = sys.modules["torch"].cuda.current_stream(value.device).cuda_stream
    elif hasattr(value, "block_until_ready"):
        # JAX hands out an address before the work that fills it has even reached a stream.
        value.block_until_ready()
    elif "stream" not in interface:
        return None
    return stream or _DEFAULT_STREAM


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class CudaDriver(Driver):
    name = "CUDA"
    libraries = ("libcuda.so.1",)
    symbols = """cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemcpyHtoDAsync_v2
        cuMemcpyDtoHAsync_v2 cuMemcpyPeerAsync cuLaunchKernel cuStreamSynchronize cuEventCreate cuEventRecord
        cuStreamWaitEvent cuEventDestroy_v2 cuCtxSynchronize cuCtxGetId cuPointerGetAttribute
        cuThreadExchangeStreamCaptureMode"""
    remedy = "run this on a machine with an NVIDIA GPU and its driver, or use another target"

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[int, Context] = {}
        """By the number that tells a context from a later one at the same address."""

    def error(self, code: int, doing: str) -> Exception:
        name = c_char_p()
        self.library.cuGetErrorName(code, byref(name))
        spelt = name.value.decode() if name.value else f"error {code}"
        if code == _OUT_OF_MEMORY:
            return MemoryError(f"the CUDA device has too little memory to {doing} ({spelt})")
        return RuntimeError(f"CUDA failed to {doing}: {spelt}")

    def get(self, kind: Any, function: str, doing: str, *arguments: Any) -> int:
        """Call a function that leaves its answer in its first argument."""
        answer = kind()
        self.check(getattr(self.library, function)(byref(answer), *arguments), doing)
        return answer.value or 0

    def attributes(self, device: int, keys: tuple[int, ...]) -> list[int]:
        return [self.get(c_int, "cuDeviceGetAttribute", "describe the device", key, device) for key in keys]

    @contextlib.contextmanager
    def inside(self, handle: int) -> Iterator[None]:
        self.check(self.library.cuCtxPushCurrent_v2(c_void_p(handle)), "enter a context")
        try:
            yield
        finally:
            self.library.cuCtxPopCurrent_v2(byref(c_void_p()))

    def title(self, device: int) -> str:
        name = ctypes.create_string_buffer(256)
        self.check(self.library.cuDeviceGetName(name, 256, device), "name the device")
        return name.value.decode(errors="replace")

    def devices(self) -> list[tuple[int, str]]:
        code = self.library.cuInit(0)
        if code and code not in (_STUB, _NO_DEVICE):
            raise unavailable(
                str(self.error(code, "start")).replace(": ", ", with "), "check the driver's installation"
            )
        count = 0 if code else self.get(c_int, "cuDeviceGetCount", "count the devices")
        if not count:
            raise unavailable("no CUDA device was found", "check `nvidia-smi` and the variable CUDA_VISIBLE_DEVICES")
        found = (self.get(c_int, "cuDeviceGet", "find a device", index) for index in range(count))
        return [(device, self.title(device)) for device in found]

    def described(self, handle: int, device: int) -> Context:
        number = c_uint64()
        self.check(self.library.cuCtxGetId(c_void_p(handle), byref(number)), "identify a context")
        if number.value not in self.known:
            memory = self.get(c_uint64, "cuDeviceTotalMem_v2", "describe the device", device)
            limits = (*self.attributes(device, _GROUP_LIMITS + _THREAD_LIMITS), 0)
            self.known[number.value] = Context(handle, device, memory, limits, number.value)
        return self.known[number.value]

    def new_context(self, device: int) -> Context:
        """The primary context, which CuPy and PyTorch use too."""
        return self.described(self.get(c_void_p, "cuDevicePrimaryCtxRetain", "make a context", device), device)

    def new_queue(self, context: Context) -> int:
        with self.inside(context.handle):
            return self.get(c_void_p, "cuStreamCreate", "make a stream", _NON_BLOCKING)

    def load(self, context: Context, program: Program) -> list[tuple[int, int]]:
        module, doing = c_void_p(), "load the kernels"
        with self.inside(context.handle):
            if (code := self.library.cuModuleLoadData(byref(module), c_void_p(program.address))) in _UNSUITED:
                major, minor = self.attributes(context.device, _CAPABILITY)
                advice = f'add "sm_{major}{minor}" to `architectures` and build again, or update the driver'
                if major < 7:
                    advice = "kernels need a GPU of compute capability 7.0 or later"
                elif (major, minor) < (7, 5):
                    advice = f'build with CUDA 12 and "sm_{major}{minor}" in `architectures`: CUDA 13 dropped this GPU'
                raise unavailable(f"the kernels do not suit the {self.title(context.device)}", advice)
            self.check(code, doing)
            found = [
                self.get(c_void_p, "cuModuleGetFunction", doing, module, x.encode()) for x in program.kernels.split()
            ]
            return [(kernel, self.get(c_int, "cuFuncGetAttribute", doing, 0, c_void_p(kernel))) for kernel in found]

    def describe(self, value: Any, origins: dict[int, int]) -> Foreign | None:
        if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
            return None
        if interface.get("mask") is not None:
            raise TypeError("a masked array of the device would lose its meaning")
        if _is_tensor(value) and (value.is_conj() or value.is_neg()):
            lazy = "a tensor that is lazily conjugated or negated does not hold its values"
            raise TypeError(f"{lazy}: pass x.resolve_conj().resolve_neg()")
        stream = _stream_of(value, interface)
        (address, read_only), strides = interface["data"], interface.get("strides")
        layout = tuple(map(int, interface["shape"])), None if strides is None else tuple(map(int, strides))
        dtype, address = sys.modules["numpy"].dtype(interface["typestr"]), int(address or 0)
        return Foreign(address, address, address, dtype, *layout, not read_only, stream)

    def home(self, address: int) -> Context:
        device, context = c_int(), c_void_p()
        self.library.cuInit(0)
        if self.library.cuPointerGetAttribute(byref(device), _POINTER_DEVICE, c_uint64(address)):
            raise ValueError("an argument's `__cuda_array_interface__` points to memory that CUDA does not know")
        # Memory from a pool or a mapping belongs to no context.
        self.library.cuPointerGetAttribute(byref(context), _POINTER_CONTEXT, c_uint64(address))
        return self.described(context.value, device.value) if context.value else self.context_of(device.value)

    def join(self, arrays: list[tuple[Any, Foreign]]) -> tuple[Context, int | None]:
        filled = [array for _, array in arrays if 0 not in array.shape]
        if not filled:
            return self.current()
        context, *others = (self.home(array.address) for array in filled)
        if any(other is not context for other in others):
            raise ValueError("the arrays are on different CUDA devices, or in different contexts")
        own = filled[0].queue or _DEFAULT_STREAM
        for stream in {array.queue for array in filled} - {own}:
            with self.inside(context.handle):
                code = self.library.cuStreamSynchronize(c_void_p(stream)) if stream else self.library.cuCtxSynchronize()
            self.check(code, "wait for the work on an argument")
        return context, own

    def wrap(self, like: Any, keeper: object, array: Foreign) -> Any:
        result, family = DeviceArray(keeper, array), {kind.__module__.partition(".")[0] for kind in type(like).__mro__}
        if "pycuda" in family:
            address = result.__cuda_array_interface__["data"][0]
            return type(like)(array.shape, array.dtype, gpudata=address, base=result, strides=array.strides)
        if "cupy" in family:
            # CuPy would copy it to whichever device is current.
            with like.device:
                return sys.modules["cupy"].asarray(result)
        if "torch" in family and array.writable and min(array.strides or (), default=0) >= 0:
            return sys.modules["torch"].as_tensor(result, device=like.device)
        return result


driver = CudaDriver()
