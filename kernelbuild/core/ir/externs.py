"""Finds the function that an `ExternCall` names. An extension that makes such calls embeds this text, and runs it at
import, so it needs nothing but NumPy."""

import ast
import ctypes
import pkgutil
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

_C_TYPES = {"void": "", "char": "int8", "int": "int32", "long long": "int64", "float": "float32", "double": "float64"}
_C_TYPES |= {"Py_ssize_t": "int64", "size_t": "uint64"}
_C_TYPES |= {f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}

_GET_ARRAY_FUNCTIONS, _QUICKSORT = 365, 33
"""Places in the table of NumPy's C API and in `PyArray_ArrFuncs`, which the ABI of NumPy 2 fixes."""


class CType(NamedTuple):
    dtype: str | None
    """Empty for `void`, and None for a name that is not known."""
    is_pointer: bool
    is_const: bool


def c_types(signature: str, known: dict[str, str] = _C_TYPES) -> list[CType]:
    """The result and the parameters of a signature such as `double (const double *, int n)`."""
    result, _, parameters = signature.strip().removesuffix(")").partition("(")
    found = []
    for text in [result, *(parameters.split(",") if parameters.strip() not in ("", "void") else ())]:
        words = [word for word in re.findall(r"\w+", text) if word != "const"]
        dtype = known.get(" ".join(words), known.get(" ".join(words[:-1])) if words[-1:] != ["double"] else None)
        found.append(CType(dtype, "*" in text, "const" in text.split()))
    return found


def c_function(location: str, signature: str) -> tuple[int, object]:
    """The address of a capsule, of a ctypes function or of what Cython exports; and the object that keeps it valid.

    A class of `numpy.dtypes` stands for its sort, which takes the elements, their count and a null pointer.
    """
    module, _, name = location.partition(":")
    found: Any = getattr(pkgutil.resolve_name(module + ":"), "__pyx_capi__", {}).get(name)
    found = pkgutil.resolve_name(location) if found is None else found
    if isinstance(found, type) and issubclass(found, np.dtype):
        return _sort_of(cast(Any, found)())
    if hasattr(found, "argtypes"):
        return ctypes.cast(found, ctypes.c_void_p).value or 0, found
    if type(found).__name__ != "PyCapsule":
        raise ImportError(f"a kernel calls {location} as a C function, and it is a {type(found).__name__}")
    address, label = _opened(found)
    if label and b"(" in label and not _agree(signature, label.decode()):
        raise ImportError(f"a kernel calls {location} as `{signature}`, and it is `{label.decode()}`")
    return address, found


def _opened(capsule: object) -> tuple[int, bytes | None]:
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, label), label


def _sort_slot(dtype: np.dtype[Any]) -> int | None:
    """`PyDataType_GetArrFuncs(dtype)->sort[NPY_QUICKSORT]`."""
    table = ctypes.POINTER(ctypes.c_void_p)
    api = ctypes.cast(_opened(pkgutil.resolve_name("numpy._core._multiarray_umath:_ARRAY_API"))[0], table)
    slot: int | None = ctypes.PYFUNCTYPE(table, ctypes.py_object)(api[_GET_ARRAY_FUNCTIONS])(dtype)[_QUICKSORT]
    return slot


def _sort_of(dtype: np.dtype[Any]) -> tuple[int, object]:
    """If NumPy has left the slot empty, a callback takes the GIL and sorts through Python."""
    if address := _sort_slot(dtype):
        return address, dtype

    def sort(start: int, count: int, unused: int) -> int:
        if count > 1:
            memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(start)
            np.frombuffer(memoryview(memory), dtype).sort()
        return 0

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_size_t)(sort)
    return ctypes.cast(callback, ctypes.c_void_p).value or 0, callback


def _agree(declared: str, actual: str) -> bool:
    """As far as can be told without the other's typedefs."""
    ours, theirs = c_types(declared), c_types(actual, _C_TYPES | {"long": np.dtype("l").name})
    alike = (a.is_pointer == b.is_pointer and b.dtype in (None, a.dtype) for a, b in zip(ours, theirs, strict=False))
    return len(ours) == len(theirs) and all(alike)


class ForeignFunction:
    """A Python function, as a foreign call sees it: from objects to an array or an int for each of its results.

    The signature is the literal `(inputs, template, result)`. `inputs` has the type of each object. The template is an
    expression for the positional and the keyword arguments, in which `v` is those objects. `result` is a type, a list
    for a tuple, or None if it is dropped. A type is spelt as in `Message`, or is `(dtype, rank, writable)`.

    Any further items of the signature are classes of exceptions to catch. There is then one more result: the position
    of the first that caught one, from 1, or else 0.
    """

    def __init__(self, location: str, signature: str) -> None:
        module, _, self.name = location.partition(":")
        self.location, self.module = location.replace(":", "."), pkgutil.resolve_name(module + ":")
        self.inputs, template, self.result, *self.catches = ast.literal_eval(signature)
        self.arguments = eval(f"lambda v: {template}", {"np": np})
        getattr(self.module, self.name)

    def __call__(self, *objects: object) -> tuple[Any, ...]:
        value, caught = self.run(objects)
        return self.results(objects, value, caught)

    def run(self, objects: Sequence[object]) -> tuple[Any, int]:
        args, keywords = self.arguments(objects)
        try:
            return getattr(self.module, self.name)(*args, **keywords), 0
        except Exception as error:
            classes = lineage(type(error))
            if not (caught := next((at for at, name in enumerate(self.catches, 1) if name in classes), 0)):
                raise
            return _placeholder(self.result), caught

    def results(self, objects: Sequence[object], value: Any, caught: int) -> tuple[Any, ...]:
        found: list[Any] = []
        self._take(value, self.result, objects, found)
        return (*found, caught) if self.catches else tuple(found)

    def _take(self, value: Any, wanted: Any, objects: Sequence[object], found: list[Any]) -> None:
        if type(wanted) is tuple:
            dtype, rank, _ = wanted
            if type(value) is not np.ndarray or value.ndim != rank or value.dtype != _dtype_of(dtype):
                self._refuse(_spell(value), f"{dtype}[{rank} axes]")
            # The kernel gets a copy, through which no write would reach the argument.
            for given in objects:
                if value is given or (value.base is not None and np.may_share_memory(value, given)):
                    self._refuse("a view of its argument", "a new array")
            dense = value if value.flags.forc else value.copy("K")
            found.append(dense.ravel("K"))
            found += _layout(dense.shape, dense.strides, dtype)
        elif type(wanted) is list:
            if not isinstance(value, tuple) or len(value) != len(wanted):
                self._refuse(_spell(value), f"a tuple of {len(wanted)}")
            for at, kind in enumerate(wanted):
                self._take(value[at], kind, objects, found)
        elif wanted is not None:
            if _spell(value) != wanted:
                self._refuse(_spell(value), wanted)
            number = np.asarray(value, np.int64 if wanted == "int" else None)
            found += (number.real, number.imag) if number.dtype.kind == "c" else (number,)

    def _refuse(self, found: str, wanted: str) -> NoReturn:
        raise TypeError(f"{self.location} gave {found}, where the kernel expects {wanted}")


_dtype_of = cache(np.dtype)


@lru_cache(maxsize=64)
def _layout(shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> tuple[int, ...]:
    """The shape, and the strides in real numbers. Small calls come in loops, and would spend their time here."""
    unit = np.dtype(dtype).itemsize // (2 if dtype[0] == "c" else 1)
    return *shape, *[step // unit for step in strides]


def lineage(kind: type[BaseException]) -> tuple[str, ...]:
    """A class of exceptions, and then all that it derives from."""
    bases = [base for base in kind.__mro__ if issubclass(base, BaseException)]
    return tuple(f"{base.__module__}:{base.__name__}".removeprefix("builtins:") for base in bases)


def _placeholder(wanted: Any) -> Any:
    if type(wanted) is tuple:
        return np.zeros((0,) * wanted[1], wanted[0])
    if type(wanted) is list:
        return tuple(map(_placeholder, wanted))
    return wanted and pkgutil.resolve_name(wanted if "." in wanted else f"builtins.{wanted}")(0)


def _spell(value: object) -> str:
    if type(value) is np.ndarray:
        return f"{value.dtype}[{value.ndim} axes]"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return f"numpy.{value.dtype.name}" if isinstance(value, np.generic) else type(value).__name__


def entry(location: str, signature: str, is_foreign: bool) -> tuple[int, object]:
    """What the table of an extension holds for a function, and the object that it must keep."""
    if not is_foreign:
        return c_function(location, signature)
    function = ForeignFunction(location, signature)
    return id(function), function
