"""What a call must find unchanged among the objects that its code was made from. `runtime/globals.c` does the looking.

Extensions embed this text, so it imports nothing from kernelbuild.
"""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np

NAMES, DICT, LIST, ATTRIBUTE, FIELD, ARRAY, TEST = range(7)
MISSING: Any = object()


class Watches:
    """Each method reads something once, and gives what it read. Code that is made from that is right while it holds."""

    def __init__(self) -> None:
        self.names: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self.others: dict[object, tuple[int, Any, Any, Any]] = {}

    def listed(self) -> list[tuple[int, Any, Any, Any]]:
        named = [(NAMES, space, MISSING, tuple(seen.items())) for space, seen in self.names.values()]
        return [*named, *self.others.values()]

    def item(self, space: dict[str, Any], name: str) -> Any:
        _, seen = self.names.setdefault(id(space), (space, {}))
        return seen.setdefault(name, dict.get(space, name, MISSING))

    def attribute(self, owner: Any, name: str) -> Any:
        if (key := (id(owner), name)) not in self.others:
            value = getattr(owner, name)
            if type(owner) in (CellType, FunctionType) and name in vars(type(owner)):
                self.others[key] = FIELD, owner, name, value
            elif getattr(owner, name) is value:
                self.others[key] = ATTRIBUTE, owner, name, value
            else:
                return self.result(lambda: getattr(owner, name), key)
        return self.others[key][3]

    def contents(self, container: Any) -> tuple[Any, ...]:
        """The items of a list or set, or the pairs of a dict."""
        if type(container) not in (list, dict):
            return tuple(self.result(lambda: _items(container), id(container)))
        kind = LIST if type(container) is list else DICT
        return tuple(self.others.setdefault(id(container), (kind, container, None, _items(container)))[3])

    def result(self, compute: Callable[[], Any], key: object) -> Any:
        if key not in self.others:
            value = compute()
            self.others[key] = TEST, lambda: alike(compute(), value), None, value
        return self.others[key][3]

    def table(self, array: Any, like: Any, contents: Any) -> None:
        """An array must keep the place and layout of its view `like`; and, if they are given, these contents."""
        if contents is not None or id(array) not in self.others:
            self.others[id(array)] = ARRAY, array, like, contents


def _items(container: Any) -> tuple[Any, ...]:
    return tuple(container.items() if isinstance(container, dict) else container)


def alike(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple | list | dict | set | frozenset):
        return len(a) == len(b) and all(map(alike, _items(a), _items(b)))
    if isinstance(a, np.ndarray):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    return repr(a) == repr(b) if isinstance(a, float | complex | np.inexact) else bool(a == b)


def spelling(value: Any) -> str:
    """Text that tells a plain value from others, and is the same in every process."""
    if isinstance(value, type) and issubclass(value, np.number | np.bool_):
        return str(np.dtype(value).name)
    if isinstance(value, type) and hasattr(value, "_field_defaults"):
        return f"{tag_of(value)} {spelling(tuple(value._field_defaults.items()))}"
    if isinstance(value, np.generic):
        return f"{value.dtype.name} {spelling(value.item())}"
    if isinstance(value, tuple | set | frozenset):
        items = [*map(spelling, value)]
        return f"({', '.join(items)})" if isinstance(value, tuple) else f"{{{', '.join(sorted(items))}}}"
    if isinstance(value, bool | float | complex | str | bytes | range | slice | np.dtype | None):
        return repr(value)
    return hex(value) if isinstance(value, int) else str(getattr(value, "__name__", type(value).__name__))


def tag_of(record: Any) -> str:
    """A class of named tuples, as the IR spells it."""
    return " ".join([record.__name__, *record._fields])


def laid_out(array: Any, order: tuple[int, ...]) -> Any:
    """The array, or else a copy, with no gaps in its memory and with its axes there in this order."""
    turned = array.transpose(order)
    if turned.flags.c_contiguous and turned.flags.aligned:
        return array
    return np.array(turned, order="C").transpose(np.argsort(order))
