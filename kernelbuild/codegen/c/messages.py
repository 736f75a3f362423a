"""How typed values and messages cross from compiled code to the binding, which makes Python objects of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kernelbuild.core.ir import BOOL, F64, INT, U64, Expr, Message, cast, from_numpy

NUMPY_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
"""Their letters are a, b, c and so on."""

_PYTHON_TYPES = {"bool": ("B", BOOL), "int": ("I", INT), "float": ("F", F64), "complex": ("C", F64), "str": ("S", INT)}


def type_letter(name: str) -> str:
    """The letter of a type that is spelt as in `Message`."""
    if name in _PYTHON_TYPES:
        return _PYTHON_TYPES[name][0]
    return chr(ord("a") + NUMPY_TYPES.index(np.dtype(name.removeprefix("numpy.")).name))


def typed_values(types: Sequence[str], values: Sequence[Expr]) -> tuple[str, list[Expr]]:
    """The letters of the objects, and their values in the types that the binding reads."""
    letters, slots = "", list[Expr]()
    for name in types:
        if name == "int" and values[len(slots)].dtype is U64:
            letter, dtype = "U", U64
        elif name in _PYTHON_TYPES:
            letter, dtype = _PYTHON_TYPES[name]
        else:
            letter, dtype = type_letter(name), from_numpy(np.dtype(name.removeprefix("numpy.")))
        letters += letter
        slots += [cast(value, dtype) for value in values[len(slots) : len(slots) + 1 + ("complex" in name)]]
    return letters, slots


def failure_text(exception: str, message: Message) -> tuple[str, list[Expr]]:
    """What `kb_context.failure` points at, and what `kb_context.values` holds."""
    letters, values = typed_values(message.types, message.values)
    return f"{letters}:{(exception, message.template)!a}", values
