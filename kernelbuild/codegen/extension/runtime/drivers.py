"""The cold paths of driving a GPU: finding devices, making contexts and loading programs.

This text is embedded in extensions with a plugin's driver and foreign.py, so it imports nothing from kernelbuild.
"""

import ctypes
import os
import struct
import sys
import threading
from typing import Any, ClassVar, NamedTuple

_QUEUES = 8
_POOL_BYTES = 2 << 30


def unavailable(reason: str, remedy: str) -> RuntimeError:
    return RuntimeError(f"{reason}: {remedy}")


class Program(NamedTuple):
    address: int
    size: int
    kernels: str
    doubles: int

    @property
    def code(self) -> bytes:
        return ctypes.string_at(self.address, self.size)


class Foreign(NamedTuple):
    """An array of the device. Its first element is `address - origin` bytes into the memory that `handle` names."""

    handle: int
    origin: int
    address: int
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    writable: bool
    queue: Any = None


class Context:
    """A device that is ready for use, with all that later calls will need again. It lasts as long as the process."""

    def __init__(self, handle: int, device: int, memory: int, limits: tuple[int, ...], identity: int = 0) -> None:
        """`limits` are the groups along each axis, the threads along each, and the pixels of an image."""
        self.handle, self.device, self.memory, self.limits = handle, device, memory, limits
        self.pool = (ctypes.c_uint64 * 4)(0, 0, identity)
        self.queues: list[int] = []
        self.programs: dict[Program, Any] = {}


class Driver:
    """A plugin's subclass has the calls into its library. Failures are exceptions."""

    name: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]]
    """Where to look, in order. An empty name stands for what the process has loaded already."""
    symbols: ClassVar[str]
    """The functions that the plugin's C calls, in the order of its table of them."""
    remedy: ClassVar[str]

    def __init__(self) -> None:
        self.lock, self.process = threading.RLock(), 0
        self.library: Any = None
        self.own: dict[int, Context] = {}
        self.chosen: tuple[object, Context, int | None] | None = None

    def devices(self) -> list[tuple[int, str]]:
        """Each device's handle and name, the likeliest choice first."""
        raise NotImplementedError

    def new_context(self, device: int) -> Context:
        raise NotImplementedError

    def new_queue(self, context: Context) -> int:
        raise NotImplementedError

    def load(self, context: Context, program: Program) -> list[tuple[int, int]]:
        """Each kernel's handle, and the most threads that it can have in a group."""
        raise NotImplementedError

    def describe(self, value: Any, origins: dict[int, int]) -> Foreign | None:
        """An array of the device, if that is what the value is. `origins` lasts for one call, for the driver's use."""
        return None

    def join(self, arrays: list[tuple[Any, Foreign]]) -> tuple[Context, int | None]:
        """The context of such arrays, and a queue on which work comes after all that is pending on them."""
        raise NotImplementedError

    def wrap(self, like: Any, keeper: object, array: Foreign) -> Any:
        """A result of the same family as an argument, over memory that lasts as long as `keeper` does.

        The values are in place by now. For a view of an argument, `keeper` is that argument.
        """
        raise NotImplementedError

    def adopt(self, choice: Any) -> tuple[Context, int | None]:
        """What another library's object stands for, as a choice of device."""
        raise TypeError(f"a {type(choice).__name__} does not name a {self.name} device")

    def error(self, code: int, doing: str) -> Exception:
        raise NotImplementedError

    def open(self) -> None:
        if self.library is not None:
            if self.process != os.getpid():
                raise unavailable(f"{self.name} does not work after a fork", "start processes with the method `spawn`")
            return
        for name in self.libraries:
            try:
                library = ctypes.CDLL(name)
                found = [ctypes.cast(getattr(library, symbol), ctypes.c_void_p) for symbol in self.symbols.split()]
            except OSError:
                continue
            except AttributeError as error:
                if not name:
                    continue
                raise unavailable(f"the {self.name} driver is too old ({error})", self.remedy) from None
            self.api = (ctypes.c_void_p * len(found))(*found)
            self.library, self.process = library, os.getpid()
            # A result can outlive this module when Python exits, and then gives its memory back through these tables.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            return
        usual = next(filter(None, self.libraries))
        raise unavailable(f"no {self.name} driver was found, as {usual} cannot be loaded", self.remedy)

    def check(self, code: int, doing: str) -> None:
        if code:
            raise self.error(code, doing)

    def context_of(self, device: int) -> Context:
        if device not in self.own:
            self.own[device] = self.new_context(device)
        return self.own[device]

    def resolve(self, choice: Any) -> tuple[Context, int | None]:
        if not isinstance(choice, int | str):
            return self.adopt(choice)
        devices, text = self.devices(), str(choice).strip().lower()
        for index, (device, name) in enumerate(devices):
            if text == str(index) if text.lstrip("-").isdecimal() else text in name.lower():
                return self.context_of(device), None
        listed = ", ".join(f"{index} ({name})" for index, (_, name) in enumerate(devices))
        raise unavailable(f"no {self.name} device matches {choice!r}", f"the devices are {listed}")

    def choices(self) -> dict[str, Any]:
        """Kept where the extensions of every version of kernelbuild find it."""
        shared: dict[str, Any] = vars(sys).setdefault("_kernelbuild_devices", {})
        return shared

    def select(self, choice: Any) -> None:
        with self.lock:
            if choice is not None:
                self.open()
                self.resolve(choice)
            self.choices()[self.name] = choice

    def current(self) -> tuple[Context, int | None]:
        choice = self.choices().get(self.name)
        if choice is None:
            choice = os.environ.get(f"KERNELBUILD_{self.name.upper()}_DEVICE", "")
        if self.chosen is None or not (self.chosen[0] is choice or (type(choice) is str and self.chosen[0] == choice)):
            self.chosen = choice, *self.resolve(choice)
        return self.chosen[1:]

    def pack(self, program: Program, devices: int, queues: int, arrays: list[tuple[Any, Foreign]]) -> bytes:
        """A `kb_device` for each device of a call."""
        with self.lock:
            self.open()
            first, queue = self.join(arrays) if arrays else self.current()
            others = [device for device, _ in self.devices() if device != first.device] if devices > 1 else []
            rest = (self.packed(self.context_of(device), program, queues, None) for device in others[: devices - 1])
            return b"".join([self.packed(first, program, queues, queue), *rest])

    def packed(self, context: Context, program: Program, count: int, first: int | None) -> bytes:
        while len(context.queues) < count:
            context.queues.append(self.new_queue(context))
        if program not in context.programs:
            numbers = [number for kernel in (self.load(context, program) if program.size else ()) for number in kernel]
            context.programs[program] = (ctypes.c_uint64 * len(numbers))(*numbers)
        queues = [context.queues[0] if first is None else first, *context.queues[1:], *[0] * _QUEUES][:_QUEUES]
        pool = ctypes.addressof(context.pool), min(context.memory // 8, _POOL_BYTES)
        kernels = ctypes.addressof(context.programs[program])
        return struct.pack("20Q", ctypes.addressof(self.api), context.handle, *pool, *context.limits, kernels, *queues)


def plugin_driver(text: str) -> Driver:
    """Runs a plugin's driver.py among a copy of these names, so that none of its own can replace one of ours."""
    names = dict(globals())
    exec(compile(text, "<driver.py>", "exec"), names)
    found: Driver = names["driver"]
    return found
