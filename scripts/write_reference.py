"""Write docs/reference.md from the registry of functions: run this after adding or changing one."""

from __future__ import annotations

import inspect
import textwrap
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from kernelbuild.core.frontend import registry
from kernelbuild.core.frontend.numpy import ufuncs
from kernelbuild.core.library.registry import IMPLEMENTATIONS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

INTRODUCTION = """\
# Reference: what a kernel can call

<!-- Written by scripts/write_reference.py. Change that, or a function's docstring, and run it. -->

Each function means what it means in NumPy 2 or in Python, except as noted. A function or a parameter that is not listed
is a build error. A plugin can add functions through the `kernelbuild_functions` hook.

- `axis` may be an integer that is known only at run time. The function is then compiled once for each axis, and the
  call picks one. A tuple of axes, `keepdims`, and the axes of `transpose`, `swapaxes`, `moveaxis`, `diagonal`, `trace`
  and `rot90` must be known at build time.
- `dtype` is a constant, or a choice among constants, as in `np.float32 if small else np.float64`.
- Complex numbers can be sorted, but cannot be searched or have a median taken.
- Results may differ [where NumPy does not specify them](semantics.md#what-numpy-leaves-open), as for ties in `argsort`.
"""

UFUNCS = "These take `out`, `where`, `dtype` and `casting`."

TABLES = {
    "NumPy's functions": ("numpy", "np."),
    "Linear algebra": ("numpy.linalg", "np.linalg."),
    "Stride tricks": ("numpy.lib.stride_tricks", ""),
    "Methods of arrays": ("ndarray", "a."),
    "Methods of ufuncs": ("ufunc", "ufunc."),
}
RECEIVERS = {"ndarray": np.ndarray, "ufunc": np.ufunc}
MODULES = ("builtins", "math", "cmath", "operator", "functools", "itertools", "collections", "heapq", "bisect")
CLASSES: dict[str, tuple[type, ...]] = {
    "number": (int, float, complex),
    "list": (list,),
    "deque": (deque,),
    "tuple": (tuple,),
    "range": (range,),
    "slice": (slice,),
    "dict": (dict,),
    "str": (str,),
}


def members(owner: str) -> list[str]:
    parts = (name.rpartition(".") for name in registry.names())
    return [name for prefix, _, name in parts if prefix == owner and not name.startswith("_")]


def row(owner: str, spelling: str, name: str) -> str:
    written = IMPLEMENTATIONS.get(f"{owner}.{name}")
    function = written or registry.find(f"{owner}.{name}")
    assert callable(function)
    # A primitive takes the context first, and a method its receiver.
    hidden = 1 if written is None else 0
    if owner in RECEIVERS:
        hidden += 1
    parameters = list(inspect.signature(function).parameters.values())[hidden:]
    bare = inspect.Signature([item.replace(annotation=item.empty, default=item.empty) for item in parameters])
    note = " ".join((written.__doc__ or "").split()) if written else ""
    return f"| `{spelling}{name}{bare}` | {note} |"


def listing(names: Iterable[str], lead: str = "") -> str:
    return textwrap.fill(lead + ", ".join(f"`{name}`" for name in names), 120)


def page() -> str:
    supported = {
        item.__name__ for item in vars(np).values() if isinstance(item, np.ufunc) and ufuncs.is_supported(item)
    }
    parts = [INTRODUCTION.rstrip(), "## NumPy's ufuncs", UFUNCS, listing(sorted(supported))]
    for title, (owner, spelling) in TABLES.items():
        # Some entries of a class serve only the frontend, or only NumPy's scalars.
        names = [name for name in members(owner) if owner not in RECEIVERS or hasattr(RECEIVERS[owner], name)]
        rows = ["| Call | Notes |", "|---|---|", *(row(owner, spelling, name) for name in names)]
        parts += [f"## {title}", "\n".join(rows)]
    subscripted = [name.partition(".")[0] for name in registry.names() if name.endswith(".__getitem__")]
    parts += [
        "## Subscripts",
        listing(f"np.{name}[...]" if hasattr(np, name) else f"a.{name}[...]" for name in subscripted),
    ]
    parts += ["## Python's functions", *(listing(members(owner), f"**{owner}**: ") for owner in MODULES)]
    parts.append("## Methods of Python's objects")
    for owner, classes in CLASSES.items():
        names = [name for name in members(owner) if any(hasattr(kind, name) for kind in classes)]
        parts.append(listing(names, f"**{owner}**: "))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
