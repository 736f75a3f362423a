"""The binding's cold paths. This text is embedded in every extension, so it imports nothing from kernelbuild."""

import ast
import builtins
import collections
import contextlib
import functools
import importlib
import sys
from typing import Any, NoReturn

import numpy as np


def resolve(spelling: str) -> Any:
    """A built-in, or `module:name`. With `|base` after it, a class stands in until something imports the module."""
    own, _, base = spelling.partition("|")
    module, _, name = own.rpartition(":")
    if base and module not in sys.modules:
        return type(name, (resolve(base),), {"__module__": module})
    kind: Any = importlib.import_module(module) if module else builtins
    for part in name.split("."):
        kind = getattr(kind, part)
    return kind


def fail(literal: str, values: tuple[object, ...]) -> NoReturn:
    exception, template = ast.literal_eval(literal)
    kind = resolve(exception.removesuffix("(...)"))
    if exception.endswith("(...)"):
        arguments, cause = eval(template, {"v": values, "kind": resolve, "np": np})
        if cause is ...:
            raise kind(*arguments)
        raise kind(*arguments) from cause
    raise kind(template.format(*values)) if template else kind(*values)


def write(literal: str, values: tuple[object, ...]) -> None:
    if sys.stdout is not None:
        sys.stdout.write(ast.literal_eval(literal)[1].format(*values))


def shared_module(name: str, source: str) -> Any:
    """A module made from text, once for all the extensions that hold that text."""
    if name not in sys.modules:
        module = type(sys)(name)
        exec(compile(source, f"<{name}>", "exec"), vars(module))
        sys.modules.setdefault(name, module)
    return sys.modules[name]


@functools.cache
def named_tuple(tag: str) -> Any:
    name, *fields = tag.split()
    return collections.namedtuple(name, fields)


def same_constant(a: object, b: object) -> bool:
    """Unlike `==`, this tells 0.0 from -0.0 and (1,) from (1.0,)."""
    return repr(a) == repr(b)


def convert(value: Any, dtype: np.dtype[Any]) -> object:
    """A Python number as a NumPy scalar of its kind or above, or None if it is out of range."""
    kinds = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}
    if dtype.kind not in next(allowed for kind, allowed in kinds.items() if isinstance(value, kind)):
        return None
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        return None
    try:
        with np.errstate(all="ignore", over="raise"):
            return dtype.type(value)
    except (FloatingPointError, OverflowError):
        return None


def convert_arrays(given: tuple[Any, ...], conversions: tuple[tuple[int, str, Any], ...]) -> tuple[object, ...]:
    """The arguments, with lists and arrays cast where that is safe. A subclass could lose its meaning, and is left."""
    values = list(given)
    for position, dtype, order in conversions:
        if type(values[position]) in (list, tuple, np.ndarray, np.memmap):
            with contextlib.suppress(TypeError, ValueError):
                values[position] = np.asarray(values[position]).astype(dtype, order, "safe", copy=False)
    return tuple(values)


def describe(value: object, hints: list[str]) -> str:
    if isinstance(value, tuple):
        items = ", ".join(describe(item, hints) for item in value)
        return f"({items},)" if len(value) == 1 else f"({items})"
    if not isinstance(value, np.ndarray | np.generic):
        if isinstance(value, list):
            hints.append("lists are not converted: pass np.asarray(x), or build with `convert = true`")
        if callable(value) and hasattr(value, "__name__"):
            return f"{getattr(value, '__module__', None) or ''}.{value.__name__}".lstrip(".")
        return repr(value)[:60] if value is None or isinstance(value, str) else type(value).__name__
    dtype = value.dtype
    name = f"{dtype.kind}{dtype.itemsize * 8}" if dtype.kind in "iufc" and dtype.itemsize > 1 else dtype.name
    if isinstance(value, np.generic):
        return "bool_" if name == "bool" else name
    name += f"[{', '.join(':' * value.ndim) or '()'}] of shape {value.shape}"
    if hasattr(value, "foreign"):
        name += " on the device"
    elif type(value) not in (np.ndarray, np.memmap):
        hints.append(f"a {type(value).__name__} would lose its meaning: pass np.asarray(x) if its plain data will do")
        return f"{type(value).__name__} {name}"
    if not dtype.isnative:
        hints.append("arrays must have native byte order: pass x.astype(x.dtype.newbyteorder('='))")
        return f"byte-swapped {name}"
    if not value.flags.aligned:
        hints.append("arrays must be aligned: pass x.copy()")
        return f"unaligned {name}"
    return name if value.flags.c_contiguous else f"{name} and strides {value.strides}"


def refuse(description: tuple[Any, ...], values: tuple[object, ...], keywords: tuple[str, ...] | None) -> NoReturn:
    name, _, signatures = description
    hints: list[str] = []
    labels = [""] * (len(values) - len(keywords or ())) + [f"{keyword}=" for keyword in keywords or ()]
    given = ", ".join(label + describe(value, hints) for label, value in zip(labels, values, strict=True))
    lines = [f"no signature of {name}() matches its arguments", f"given:\n    {name}({given})", "signatures:"]
    lines += [f"    {name}({signature})" for signature in signatures]
    raise TypeError("\n".join(lines + [f"help: {hint}" for hint in dict.fromkeys(hints)]))
