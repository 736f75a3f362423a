"""Holds a built module's globals against its source's, where that is loaded. Extensions embed this text."""

import ast
import builtins
import collections
import contextlib
import importlib
import inspect
import sys
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from kernelbuild.core.watches import MISSING, Watches, laid_out, spelling

_NOTHING: dict[str, Any] = {}


class Globals:
    """One module's. `codegen/extension/globals.py` writes the description."""

    def __init__(self, module: str, description: str, memory: tuple[Any, ...]) -> None:
        self.module, self.stand_ins = module, dict[object, Any]()
        tables, self.entries = ast.literal_eval(description)
        self.tables = [_Table(memory, *row) for row in tables]
        self.found: dict[object, object] = {}
        """The namespace in which each name has been seen. Until then, its module may be half imported."""
        self.floats: dict[object, Any] = {}
        """This machine's own values of floats that were found near enough to the build's."""

    def __call__(self, index: int) -> tuple[Any, ...]:
        """What to watch, the tables, and the classes of results, for calls of one kernel."""
        kernel, read, places, uses, slots, homes = self.entries[index]
        look = _Look(self, kernel, places, uses)
        records = {home[0]: self.record_class(home, look.watches) for home in homes}
        for place in read:
            look.visit(place)
        made = {name: look.table(name) for name in uses}
        return tuple(look.watches.listed()), tuple(made[name] for name in slots), records, None

    def record_class(self, home: tuple[str, str, str, bool], watches: Watches) -> Any:
        """The source's class of named tuples. One stands in while its module is not loaded, if it is not to be."""
        tag, module, name, importable = home
        if importable and module not in sys.modules and home not in self.stand_ins:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
        found, (title, *fields) = watches.item(_namespace(watches, module), name), tag.split()
        if isinstance(found, type) and issubclass(found, tuple) and getattr(found, "_fields", None) == tuple(fields):
            return found
        if home not in self.stand_ins:
            self.stand_ins[home] = made = collections.namedtuple(title, fields, rename=True, module=module)
            made.__reduce__ = lambda one: (sys.modules[self.module].__record__, (home, tuple(one)))  # type: ignore
        return self.stand_ins[home]

    def record(self, home: tuple[str, str, str, bool], items: tuple[Any, ...]) -> Any:
        return tuple.__new__(self.record_class(home, Watches()), items)


def _namespace(watches: Watches, name: str) -> dict[str, Any]:
    """That of a module, if it is loaded. Any other way to ask would load a lazy one."""
    module = watches.item(sys.modules, name)
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else _NOTHING


class _Table:
    def __init__(self, memory: tuple[Any, ...], dtype: str, shape: Any, order: Any, at: int, folded: bool) -> None:
        self.order, back = order, np.argsort(order)
        dense = np.ndarray(shape, dtype, memory[at]) if at >= 0 else np.broadcast_to(np.zeros((), dtype), shape)
        self.own = dense.transpose(back)
        """It serves as the global while its module is not loaded, and a kernel may return it."""
        self.built = self.own.copy() if folded else None


class _Look:
    def __init__(self, owner: Globals, kernel: str, places: dict[Any, Any], uses: dict[str, Any]) -> None:
        self.owner, self.kernel, self.places, self.uses = owner, kernel, places, uses
        self.watches, self.seen = Watches(), set[object]()
        self.arrays: dict[str, tuple[Any, Any, Any]] = {}

    def refuse(self, name: str) -> NoReturn:
        raise RuntimeError(
            f"{name} has changed since {self.kernel}() was built, and its old value is compiled in\n"
            "help: pass it as an argument, or put the new value in the source and rebuild"
        )

    def visit(self, place: tuple[str, str, str]) -> None:
        portrait, rounded, origins = self.places[place]
        if place in self.seen or portrait == ("anything",):
            return
        self.seen.add(place)
        home, name, parameter = place
        label = f"the default of {parameter} in {home}.{name}" if parameter else f"the global {home}.{name}"
        space, value = _namespace(self.watches, home), MISSING
        if space is not _NOTHING:
            value = self.watches.item(space, name)
            if portrait == ("builtin",):
                value = MISSING if value is getattr(builtins, name, MISSING) else value
            elif parameter:
                value = self.default(_undecorated(value), home, parameter, label)
            elif value is not MISSING:
                self.owner.found[place] = space
            elif self.owner.found.get(place) is space:
                raise NameError(f"{label}, which {self.kernel}() reads, has been deleted")
        if value is MISSING:
            for origin in origins:
                self.visit(origin)
        elif not self.fits(value, portrait, rounded, (label,)):
            self.refuse(label)

    def default(self, function: Any, home: str, parameter: str, label: str) -> Any:
        if not isinstance(function, FunctionType) or function.__globals__.get("__name__") != home:
            return MISSING
        code = function.__code__
        names, count = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], code.co_argcount
        if parameter not in names:
            return MISSING
        if (at := names.index(parameter)) >= count:
            value = self.watches.item(self.watches.attribute(function, "__kwdefaults__") or {}, parameter)
        else:
            value = (*[MISSING] * count, *(self.watches.attribute(function, "__defaults__") or ()))[at - count]
        return self.refuse(label) if value is MISSING else value

    def fits(self, value: Any, portrait: tuple[Any, ...], rounded: bool, path: tuple[Any, ...]) -> bool:
        parts: Any = ()
        match portrait:
            case "plain", text:
                return bool(spelling(value) == text)
            case "type", name:
                return name in (spelling(value), str(value))
            case "number", kind, text:
                return type(value).__name__ == kind and self.near(value, type(value), complex(text), rounded, path)
            case "table", name:
                return self.bind(value, name, rounded, path)
            case "function", *details:
                return _is_function(value, *details)
            case "foreign", dotted:
                home, _, name = dotted.rpartition(".")
                return value is sys.modules.get(dotted, getattr(sys.modules.get(home), "__dict__", {}).get(name, value))
            case "object", text, attributes if spelling(value) == text:
                parts = [(self.watches.attribute(value, name), one) for name, one in attributes.items()]
            case "sequence", is_list, fields, *items if isinstance(value, list if is_list else tuple):
                found = self.watches.contents(value) if is_list else value
                if len(found) != len(items) or getattr(value, "_fields", None) != fields:
                    return False
                parts = zip(found, items, strict=True)
            case "dict", *pairs if isinstance(value, dict):
                found = self.watches.contents(value)
                if [spelling(key) for key, _ in found] != [key for key, _ in pairs]:
                    return False
                parts = [(item, one) for (_, item), (_, one) in zip(found, pairs, strict=True)]
            case _:
                return portrait == ("anything",)
        return all(self.fits(item, one, rounded, (*path, at)) for at, (item, one) in enumerate(parts))

    def near(self, value: Any, dtype: Any, built: Any, rounded: bool, path: object) -> bool:
        """What was computed at import may differ in its last bits from the build's, but must then stay as it is."""
        now, built = np.array(value, dtype, order="C"), np.asarray(built)
        built = (built if now.dtype.kind == "c" else built.real).astype(dtype, order="C")
        if now.dtype.kind not in "fc":
            return bool(np.array_equal(now, built))
        with np.errstate(all="ignore"):
            for known in (built, self.owner.floats.get(path, built)):
                if now.tobytes() == known.tobytes() or (now.ndim == 0 and repr(now.item()) == repr(known.item())):
                    break
            else:
                scale = np.abs(built[np.isfinite(built)]).max(initial=0) * np.finfo(dtype).eps ** 0.75
                if path in self.owner.floats or not (rounded and np.allclose(now, built, 0, scale, equal_nan=True)):
                    return False
        self.owner.floats.setdefault(path, now)
        return True

    def bind(self, array: Any, name: str, rounded: bool, path: tuple[Any, ...]) -> bool:
        if name in self.arrays:
            return array is self.arrays[name][0]
        index, folded, _ = self.uses[name]
        table = self.owner.tables[index]
        if type(array) not in (np.ndarray, np.memmap):
            return False
        like = array.view(np.ndarray)
        contents = like.copy() if folded else None
        self.arrays[name] = array, like, contents
        if (like.dtype, like.shape) != (table.own.dtype, table.own.shape):
            return False
        return not folded or self.near(contents, like.dtype, table.built, rounded, path)

    def table(self, name: str) -> tuple[Any, ...]:
        index, _, loaded = self.uses[name]
        table = self.owner.tables[index]
        if name not in self.arrays and not self.bind(table.own, name, False, (name,)):
            self.refuse(f"the global {name}")
        array, like, contents = self.arrays[name]
        dense = laid_out(like, table.order) if loaded else like
        self.watches.table(array, like, contents if contents is not None or dense is like else dense.copy())
        return name, array, like, dense


def _undecorated(value: Any) -> Any:
    package = type(value).__module__.partition(".")[0]
    if package == "functools" and hasattr(value, "cache_info"):
        return _undecorated(value.__wrapped__)
    if package in ("numba", "kernelbuild"):
        return getattr(getattr(value, "_dispatcher", getattr(value, "gufunc_builder", value)), "py_func", value)
    return value


def _is_function(value: Any, home: str, name: str, line: int, decorated: bool) -> bool:
    """A package may put a kernel in the place of its source, and make do without a decorator's package."""
    plain = _undecorated(inspect.unwrap(value) if decorated and isinstance(value, FunctionType) else value)
    if not isinstance(plain, FunctionType) or str(plain.__module__).endswith("._plain"):
        return callable(plain) and str(getattr(plain, "__name__", "")).rpartition(":")[2] == name
    code = plain.__code__
    return (plain.__globals__.get("__name__"), code.co_name) == (home, name) and line in (0, code.co_firstlineno)


def refuse_overlap(argument: Any, table: Any, name: str) -> None:
    if np.shares_memory(argument, table):
        raise ValueError(f"the kernel writes to an argument that shares memory with the global {name}, which it reads")
