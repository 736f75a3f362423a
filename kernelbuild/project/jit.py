"""`kernelbuild.jit`: compiles a function for the types that it is called with."""

from __future__ import annotations

import builtins
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.frontend.sources import TRUSTED
from kernelbuild.project.live import compile_function
from kernelbuild.project.options import keyword_options
from kernelbuild.registry import installed

_Binding = tuple[Callable[[], Any], Any]
"""A way to read a name again, and what it meant."""


class Jitted:
    """A function that compiles itself at the first call with each set of argument types."""

    def __init__(self, function: Callable[..., Any], target: str, options: Mapping[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"kernelbuild.jit takes a Python function, not {function!r}; it infers the signatures")
        keyword_options(options, installed().target(target))
        functools.update_wrapper(self, function)
        self.py_func = function
        """The plain function."""
        self.signatures: list[str] = []
        """Those that it has been compiled for."""
        self._target, self._options, self._parameters = target, dict(options), inspect.signature(function)
        self._compiled: dict[object, Callable[..., Any]] = {}
        self._bindings: list[_Binding] = []

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        for read, value in self._bindings:
            if read() is not value:
                self._compiled.clear()
                break
        key = (*map(_key, arguments), *((name, _key(value)) for name, value in keywords.items()))
        compiled = self._compiled.get(key) or self._compile(key, arguments, keywords)
        return compiled(*arguments, **keywords)

    def _compile(self, key: object, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[..., Any]:
        name, parameters = self.py_func.__name__, self._parameters.parameters
        try:
            given = self._parameters.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        needed = list(parameters)[: max((at + 1 for at, one in enumerate(parameters) if one in given), default=0)]
        values = {one: given.get(one, parameters[one].default) for one in needed}
        signature = types.spell(tuple(_type_of(value, f"{name}(): `{one}`") for one, value in values.items()))
        self._bindings = _bindings(self.py_func, set())
        compiled = self._compiled[key] = compile_function(self.py_func, signature, self._target, None, self._options)
        if signature not in self.signatures:
            self.signatures.append(signature)
        return compiled

    def pyproject(self) -> str:
        """The line for a `kernels` table of pyproject.toml that lists the signatures seen so far."""
        name = self.py_func.__name__
        entry = {"signatures": self.signatures, **self._options} if self._options else self.signatures
        return f"{name if name.isascii() else _toml(name)} = {_toml(entry)}"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<kernelbuild.jit {self.py_func.__qualname__}>"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{key} = {_toml(item)}" for key, item in value.items() if item is not None)
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)


def _key(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return tuple, *map(_key, value)
    return value if isinstance(value, str) else type(value)


def _type_of(value: Any, what: str) -> types.ArgumentType:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        dtype = value.dtype
        return (
            types.ArrayType(dtype, (types.Axis(),) * value.ndim)
            if type(value) is not dtype.type
            else types.NumpyScalar(dtype)
        )
    if value is None or isinstance(value, str):
        return types.ConstantType(value and str(value))
    if isinstance(value, tuple):
        return types.TupleType(tuple(_type_of(item, f"{what} holds what") for item in value))
    for kind in ("bool", "int", "float", "complex"):
        if type(value).__name__ == kind and type(value).__module__ == "builtins":
            return types.PythonScalar(kind)
    described = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
    raise TypeError(f"{what} is {described}; a kernel takes numbers, arrays of them, strings, None and tuples")


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _bindings(function: FunctionType, seen: set[object]) -> list[_Binding]:
    """The globals that a function and its helpers mention. A notebook binds them again as cells are run."""
    names, spaces, found = _names(function.__code__), [function.__globals__], list[_Binding]()
    for cell in function.__closure__ or ():
        found.append((read := functools.partial(_contents, cell), read()))
    reached = [value for _, value in found]
    while spaces or reached:
        if spaces:
            space = spaces.pop()
            # A built-in name may yet be hidden by a global.
            known = (name for name in names if name in space or name in vars(builtins))
            own = [(functools.partial(space.get, name), space.get(name)) for name in known]
            found += own
            reached += [value for _, value in own]
            continue
        value = reached.pop()
        value = value.py_func if isinstance(value, Jitted) else value
        if isinstance(value, FunctionType | ModuleType) and value not in seen:
            seen.add(value)
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
            if home.partition(".")[0] in TRUSTED:
                continue
            if isinstance(value, ModuleType):
                spaces.append(vars(value))
            else:
                found += _bindings(value, seen)
    return found


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
