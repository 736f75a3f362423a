"""What Numba's decorators and `kernelbuild.jit` declare about a function.

A build imports neither package. Their names mean the stand-ins here, which only take note of their arguments.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.layout import Layout
from kernelbuild.core.options import Options

PACKAGES = ("numba", "kernelbuild")

_SCALARS = """int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128 intc uintc
    intp uintp int_ uint short ushort longlong ulonglong double bool_ i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 b1"""
_RENAMED = {"boolean": "bool", "bool": "bool", "byte": "uint8", "uchar": "uint8", "char": "int8", "float_": "float32"}
_RENAMED |= {"long_": "int64", "ulong": "uint64", "ssize_t": "int64", "size_t": "uint64"}


@dataclass(frozen=True)
class NumbaType:
    """A type as Numba spells it. It stands for any of `kinds`, and has none if a kernel has no such type."""

    kinds: tuple[types.ArgumentType, ...]
    name: str = ""

    @property
    def dtype(self) -> np.dtype[Any]:
        match self.kinds:
            case [types.NumpyScalar(dtype)]:
                return dtype
        raise AttributeError(f"{self} is not a type of numbers")

    def __getitem__(self, axes: Any) -> NumbaType:
        steps = [axis.step for axis in (axes if isinstance(axes, tuple) else (axes,))]
        if steps[-1:] == [1]:
            return _array(self, len(steps), "C")
        return _array(self, len(steps), "F" if steps[:1] == [1] else "A")

    def __call__(self, *arguments: Any) -> Any:
        if all(isinstance(argument, NumbaType) for argument in arguments):
            return Prototype(arguments, self)
        return self.dtype.type(*arguments)

    def __str__(self) -> str:
        return " | ".join(map(str, self.kinds)) or self.name


@dataclass(frozen=True)
class Prototype:
    arguments: tuple[NumbaType, ...]
    result: NumbaType | None = None

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.arguments))})" + (f" -> {self.result}" if self.result else "")


@dataclass(frozen=True)
class Declaration:
    package: str
    prototypes: tuple[Prototype, ...] = ()
    locals: Mapping[str, NumbaType] = field(default_factory=dict)
    layout: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Decorator:
    """Called with a function, it gives the same one with a `Declaration`; otherwise, itself with those arguments."""

    package: str
    name: str
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        keywords = {**self.keywords, **keywords}
        function = getattr(arguments[0], "source", arguments[0]) if arguments else None
        if function is None or not hasattr(function, "declared"):
            return replace(self, arguments=(*self.arguments, *arguments), keywords=keywords)
        count = len(function.node.args.posonlyargs + function.node.args.args)
        return replace(function, declared=self._declaration(keywords, count))

    def _declaration(self, options: dict[str, Any], parameters: int) -> Declaration:
        if self.package != "numba":
            return Declaration(self.package, layout=options.get("layout"), options=options)
        given = [*self.arguments, *(options.pop(key) for key in POSITIONAL if key in options)]
        layout = None
        if self.name == "guvectorize":
            if not given or not isinstance(given[-1], str):
                raise BuildError("guvectorize needs a layout, such as `(n)->(n)`")
            layout = str(Layout.parse(given.pop()))
        elif self.name == "vectorize":
            layout = _elementwise(parameters)
        _refuse_writable(options.get("writable_args"))
        if not given or given[0] is None:
            listed = []
        else:
            listed = given[0] if isinstance(given[0], list) else [given[0]]
        if isinstance(listed[0] if listed else None, tuple) and not all(isinstance(x, NumbaType) for x in listed[0]):
            listed = [*listed[0]] if len(listed) == 1 else listed
        variables = {name: _type(kind) for name, kind in (options.pop("locals", None) or {}).items()}
        return Declaration(self.package, tuple(map(_prototype, listed)), variables, layout, options)


POSITIONAL = ("signature_or_function", "ftylist_or_function", "ftylist", "signature")
"""The keywords for what Numba's decorators usually get by position, in that order."""

UNHONOURED = {
    "identity": "pass `initial=` to `reduce`",
    "error_model": "dividing by zero raises for Python's numbers, and gives infinity, NaN or 0 for NumPy's",
    "pipeline_class": "what its passes would do to the function is not done",
}
"""Numba's keywords that change what a function means, and that a kernel goes without."""

_STRICTEST_FIRST = ("strict", "default", "fast")


def unhonoured(declared: Declaration, options: Options) -> Iterator[tuple[str, str]]:
    """Each keyword of a decorator that a kernel with these options does not keep to, and some advice."""
    asked = declared.options
    if declared.package == "numba":
        yield from ((key, advice) for key, advice in UNHONOURED.items() if asked.get(key) is not None)
    if not options.checks:
        yield from ((key, "set `checks = true`") for key in ("boundscheck", "checks") if asked.get(key))
    if asked.get("math") in _STRICTEST_FIRST[: _STRICTEST_FIRST.index(options.math)]:
        yield "math", f'set `math = "{asked["math"]}"` for the kernel'


def _refuse_writable(operands: object) -> None:
    if operands:
        raise BuildError("a generalised ufunc cannot write to its inputs", help="make that operand an output")


def _elementwise(parameters: int) -> str:
    return f"{','.join(['()'] * parameters)}->()"


def _type(value: Any) -> NumbaType:
    value = _read(value) if isinstance(value, str) else value
    if not isinstance(value, NumbaType):
        raise BuildError(f"{value!r} is not one of Numba's types")
    return value


def _prototype(value: Any) -> Prototype:
    value = _read(value) if isinstance(value, str) else value
    if isinstance(value, Prototype):
        return value
    return Prototype(tuple(map(_type, value if isinstance(value, tuple) else (value,))))


def _read(text: str) -> Any:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return _TYPES.get(name) or NumbaType((), name)
            case ast.Subscript(element, axes):
                return value(element)[value(axes)]
            case ast.Slice(None, None, step):
                return slice(None, None, step and value(step))
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(value, items))
            case ast.Call(callee, arguments, keywords):
                return value(callee)(*map(value, arguments), **{str(k.arg): value(k.value) for k in keywords})
        return ast.literal_eval(node)

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, AttributeError):
        raise BuildError(f"cannot read `{text}` as a signature of Numba's") from None


def _array(dtype: NumbaType, ndim: int, layout: str, readonly: bool = False, aligned: bool = True) -> NumbaType:
    dense = {"C": ndim - 1, "F": 0}.get(layout)
    return NumbaType((types.ArrayType(dtype.dtype, tuple(types.Axis(None, at == dense) for at in range(ndim))),))


def _tuple(items: Any) -> NumbaType:
    rows = itertools.product(*(_type(item).kinds for item in items))
    return NumbaType(tuple(map(types.TupleType, rows)), "such a tuple")


def _uniform_tuple(dtype: NumbaType, count: int) -> NumbaType:
    return _tuple([dtype] * count)


def _optional(kind: NumbaType) -> NumbaType:
    return NumbaType(kind.kinds and (*kind.kinds, types.ConstantType(None)), kind.name)


_TYPES: dict[str, Any] = {
    **{name: NumbaType((types.NumpyScalar(np.dtype(name)),)) for name in _SCALARS.split()},
    **{name: NumbaType((types.NumpyScalar(np.dtype(dtype)),)) for name, dtype in _RENAMED.items()},
    **dict.fromkeys(("void", "none"), NumbaType((types.ConstantType(None),))),
    **dict.fromkeys(("string", "unicode_type"), NumbaType((types.StringType(),))),
    **{"Array": _array, "Tuple": _tuple, "UniTuple": _uniform_tuple, "optional": _optional, "Optional": _optional},
}
_STAND_INS: dict[str, dict[str, Any]] = {
    "numba": _TYPES
    | {
        name: Decorator("numba", name)
        for name in ("jit", "njit", "jit_module", "register_jitable", "vectorize", "guvectorize")
    },
    "kernelbuild": {"jit": Decorator("kernelbuild", "jit")},
}


def stand_in(dotted: str) -> Any:
    """What a name in one of the two packages means to a build, or None."""
    package, *middle, name = dotted.split(".")
    return None if "cuda" in middle else _STAND_INS.get(package, {}).get(name)


def is_stand_in(value: Any) -> bool:
    value = value.func if isinstance(value, functools.partial) else value
    return isinstance(value, Decorator | NumbaType) or any(value is known for known in _TYPES.values())


def live_type(kind: Any) -> NumbaType:
    """The stand-in for one of Numba's real types."""
    match type(kind).__name__:
        case "Array" if live_type(kind.dtype).kinds:
            return _array(live_type(kind.dtype), kind.ndim, kind.layout)
        case "Tuple" | "UniTuple":
            return _tuple(map(live_type, kind.types))
        case "Optional":
            return _optional(live_type(kind.type))
    found = _TYPES.get(str(kind))
    return found if isinstance(found, NumbaType) else NumbaType((), str(kind))


def undecorated(value: Any) -> tuple[Any, Declaration | None]:
    """The function under a live decorator that the build knows, and what that declares."""
    package, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if package == "functools" and hasattr(value, "cache_info"):
        return undecorated(value.__wrapped__)
    if package == "kernelbuild" and hasattr(value, "py_func"):
        options = getattr(value, "options", {})
        return value.py_func, Declaration(package, layout=options.get("layout"), options=options)
    if package != "numba":
        return value, None
    more = {}
    if kind == "GUFunc":
        builder, more["identity"] = value.gufunc_builder, value._identity
        _refuse_writable(builder.writable_args)
        dispatcher, layout, fixed = builder.nb_func, builder.signature, builder._sigs if value._frozen else ()
    elif kind == "DUFunc":
        dispatcher, layout = value._dispatcher, _elementwise(value.nin)
        more["identity"] = value.reorderable or None
        fixed = [made.signature for made in dispatcher.overloads.values()] if value._frozen else ()
    elif hasattr(value, "py_func"):
        dispatcher, layout, fixed = value, None, () if value._can_compile else value.nopython_signatures
        pipeline = getattr(getattr(value, "_compiler", None), "pipeline_class", type(value))
        more["pipeline_class"] = None if pipeline.__module__.startswith("numba.") else pipeline
    else:
        return value, None
    prototypes = tuple(Prototype(tuple(map(live_type, one.args)), live_type(one.return_type)) for one in fixed)
    variables = {name: live_type(kind) for name, kind in dispatcher.locals.items()}
    return dispatcher.py_func, Declaration(package, prototypes, variables, layout, dispatcher.targetoptions | more)
