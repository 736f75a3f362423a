"""`kernelbuild.jit`: compiles a function for the types that it is called with."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.process import Locks
from kernelbuild.live.following import RetypedError
from kernelbuild.live.modules import compile_function
from kernelbuild.registry import installed
from kernelbuild.settings.options import keyword_options
from kernelbuild.settings.toml import toml_line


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
        self._target, self.options = target, dict(options)
        self._compiled: dict[object, Callable[..., Any]] = {}
        self._by_signature: dict[str, Callable[..., Any]] = {}
        self._defaults, self._locks = function.__defaults__, Locks()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._defaults is not self.py_func.__defaults__:
            # A signature has the types of the defaults that its call skipped.
            self._compiled, self._by_signature, self._defaults = {}, {}, self.py_func.__defaults__
        key = (*map(_key, arguments), *((name, _key(value)) for name, value in keywords.items()))
        compiled = self._compiled.get(key) or self._compile(key, arguments, keywords)
        try:
            return compiled(*arguments, **keywords)
        except RetypedError:
            return self._compile(key, arguments, keywords, stale=compiled)(*arguments, **keywords)

    def _compile(
        self, key: object, arguments: tuple[Any, ...], keywords: dict[str, Any], stale: object = None
    ) -> Callable[..., Any]:
        """Threads that need the same signature wait for the first of them to compile it."""
        declared = inspect.signature(self.py_func)
        name, parameters = self.py_func.__name__, declared.parameters
        try:
            given = declared.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        needed = list(parameters)[: max((at + 1 for at, one in enumerate(parameters) if one in given), default=0)]
        values = {one: given.get(one, parameters[one].default) for one in needed}
        signature = types.spell(tuple(_type_of(value, f"{name}(): `{one}`") for one, value in values.items()))
        with self._locks[signature]:
            compiled = self._by_signature.get(signature)
            if compiled is None or compiled is stale:
                compiled = compile_function(
                    self.py_func, signature, self._target, None, self.options, numpy_scalars=False
                )
            self._compiled[key] = self._by_signature[signature] = compiled
            if signature not in self.signatures:
                self.signatures.append(signature)
        return compiled

    def pyproject(self) -> str:
        """The line for a `kernels` table of pyproject.toml that lists the signatures seen so far."""
        entry = {"signatures": self.signatures, **self.options} if self.options else self.signatures
        return toml_line(self.py_func.__name__, entry)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<kernelbuild.jit {self.py_func.__qualname__}>"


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
