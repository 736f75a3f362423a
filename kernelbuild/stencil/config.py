"""How a kernel is to be made. Each option is checked as it is set, and conflicts once the kernel is made."""

from __future__ import annotations

import enum
import typing
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import is_dataclass
from typing import Any

from kernelbuild.codegen.gpu.options import GridOptions
from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.suggestions import suggest
from kernelbuild.registry import installed
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.settings.options import OPTION_TYPES, OptionReader
from kernelbuild.settings.toml import Node
from kernelbuild.stencil.fields import Field, checked_dtype, checked_name


class _Auto(enum.Enum):
    AUTO = "AUTO"

    def __repr__(self) -> str:
        return "AUTO"


AUTO = _Auto.AUTO
"""The value of an option that has not been set."""


class UnknownOption(BuildError, AttributeError):
    pass


def _of_type(name: str, *kinds: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds):
            raise BuildError(f"`{name}` must be {' or '.join(kind.__name__ for kind in kinds)}, not {value!r}")
        return value

    return check


def _jit(value: Any) -> Any:
    return value if callable(value) else _of_type("jit", bool)(value)


_OWN: dict[str, Callable[[Any], Any]] = {
    "target": lambda value: installed().target(_of_type("target", str)(value)).name,
    "default_dtype": lambda value: checked_dtype(value, "`default_dtype`", "f"),
    "index_dtype": lambda value: checked_dtype(value, "`index_dtype`", "iu"),
    "function_name": lambda value: checked_name(value, "`function_name`"),
    "jit": _jit,
    "ghost_layers": _of_type("ghost_layers", int, tuple, list),
    "iteration_slice": _of_type("iteration_slice", slice, int, tuple),
    "index_field": _of_type("index_field", Field),
    "allow_double_writes": _of_type("allow_double_writes", bool),
    "skip_independence_check": _of_type("skip_independence_check", bool),
}
_DEFAULTS = {
    **{"target": DEFAULT_TARGET, "function_name": "kernel", "jit": True},
    **{"default_dtype": checked_dtype("float64", ""), "index_dtype": checked_dtype("int64", "")},
}
_SPACES = ("ghost_layers", "iteration_slice", "index_field")


class _Category:
    """Settings for the fields of one of the dataclasses that pyproject.toml fills, read by the same code."""

    _values: dict[str, Any]
    _kinds: Mapping[str, Any]
    _path: str

    def __init__(self, kinds: Mapping[str, Any], values: dict[str, Any], path: str) -> None:
        vars(self).update(_kinds=kinds, _values=values, _path=path)

    def _kind(self, name: str) -> Any:
        if name not in self._kinds:
            raise UnknownOption(f"unknown option `{self._path}{name}`", help=suggest(name, self._kinds))
        return self._kinds[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if is_dataclass(kind := self._kind(name)):
            return _Category(typing.get_type_hints(kind), self._values.setdefault(name, {}), f"{self._path}{name}.")
        return self._values.get(name, AUTO)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._kind(name)
        if value is AUTO:
            self._values.pop(name, None)
        elif is_dataclass(kind):
            for key, item in _of_type(self._path + name, dict)(value).items():
                setattr(getattr(self, name), key, item)
        elif kind is None:
            self._values[name] = _OWN[name](value)
        else:
            reader = OptionReader(installed())
            reader.value(kind, Node(value, (self._path + name,)))
            if reader.errors:
                raise BuildErrors(reader.errors)
            self._values[name] = value

    def __dir__(self) -> list[str]:
        return [*self._kinds]

    def __repr__(self) -> str:
        return repr(_pruned(self._values))


def _pruned(values: Mapping[str, Any]) -> dict[str, Any]:
    items = {name: _pruned(value) if isinstance(value, dict) else value for name, value in values.items()}
    return {name: value for name, value in items.items() if not (isinstance(value, dict) and not value)}


class CreateKernelConfig(_Category):
    """Options as keywords or as attributes, in categories: `config.cpu.openmp.enable = False`."""

    def __init__(self, **options: Any) -> None:
        super().__init__({**dict.fromkeys(_OWN), **OPTION_TYPES, "gpu": GridOptions, **installed().tables}, {}, "")
        for name, value in options.items():
            setattr(self, name, value)

    def copy(self, **changes: Any) -> CreateKernelConfig:
        result = CreateKernelConfig()
        result._values.update(deepcopy({name: value for name, value in self._values.items() if name != "jit"}))
        for name, value in {"jit": self.jit, **changes}.items():
            setattr(result, name, value)
        return result

    def __repr__(self) -> str:
        return f"CreateKernelConfig({', '.join(f'{k}={v!r}' for k, v in _pruned(self._values).items())})"


def setting(config: CreateKernelConfig, name: str) -> Any:
    """One of the stencil's own options: its default if it is AUTO, or None if that depends on the assignments."""
    return config._values.get(name, _DEFAULTS.get(name))


def compiler_options(config: CreateKernelConfig) -> dict[str, Any]:
    """What is left of a configuration once the kernel is written, as the keywords of `kernelbuild.compile`."""
    given, registry = _pruned(config._values), installed()
    if len(spaces := [name for name in _SPACES if name in given]) > 1:
        raise BuildError(f"`{spaces[0]}` and `{spaces[1]}` conflict", help=f"set only one of {', '.join(_SPACES)}")
    on_gpu = registry.target(setting(config, "target")).capabilities.grid is not None
    if "target" in given and (foreign := "cpu" if on_gpu else "gpu") in given:
        raise BuildError(f"the options in `{foreign}` conflict with the target {given['target']}")
    options = {name: value for name, value in given.items() if name not in (*_OWN, "gpu")}
    for name, kind in registry.tables.items():
        if issubclass(kind, GridOptions) and "gpu" in given:
            options[name] = given["gpu"] | options.get(name, {})
    return options
