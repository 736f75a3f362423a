"""All other objects, which are known at build time: None, dtypes, classes, modules and NumPy's functions."""

from __future__ import annotations

import cmath
import inspect
import math
from collections.abc import Sequence
from functools import partial
from types import ModuleType

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import registry, values
from kernelbuild.core.frontend.context import Abandoned, Context
from kernelbuild.core.frontend.flow import calls, control, variables
from kernelbuild.core.frontend.numba import parallel
from kernelbuild.core.frontend.numba.decorators import NumbaType
from kernelbuild.core.frontend.numpy import nested, ufuncs
from kernelbuild.core.frontend.operations import operators
from kernelbuild.core.frontend.source import constants
from kernelbuild.core.frontend.source.sources import Namespace, suggestion
from kernelbuild.core.frontend.values import DictKey, ExceptionClass, Foreign, Marker, Misuse, Value, exceptions
from kernelbuild.core.frontend.values.protocol import Inputs, Keywords, Kind, Pusher

NO_EFFECT = Marker("a context that changes nothing in a kernel")

_FOLDED = (
    *(abs, bin, bool, chr, complex, divmod, float, hex, int, issubclass, ord, repr, round, str),
    *(np.can_cast, np.dtype, np.finfo, np.iinfo, np.isdtype, np.issubdtype, np.promote_types),
    *(function for module in (math, cmath) for function in vars(module).values() if inspect.isbuiltin(function)),
)
_FOLDED_IDS = {id(function) for function in _FOLDED}
"""Pure functions, which run at build time when all their arguments are known."""
_INDEX_TRICKS = ("mgrid", "ogrid", "s_", "index_exp", "r_", "c_")


class Objects(Kind[object], of=object):
    adopts = (NumbaType,)
    receives = (types.ConstantType,)

    def describe(self, value: object) -> str:
        name = type(value).__name__
        return "None" if value is None else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"

    def python_type(self, value: object) -> type:
        return type(value)

    def family(self, value: object) -> str | None:
        return "ufunc" if isinstance(value, np.ufunc) else None

    def attribute(self, ctx: Context, value: object, name: str) -> Value:
        return _member(ctx, value, name) if isinstance(value, Namespace | ModuleType) else NotImplemented

    def item(self, ctx: Context, value: object, key: Value) -> Value:
        for name in _INDEX_TRICKS:
            if value is getattr(np, name):
                return calls.call_named(ctx, f"{name}.__getitem__", key)
        if value is None:
            raise Misuse("None is not subscriptable")
        return super().item(ctx, value, key)

    def call(self, ctx: Context, value: object, args: Sequence[Value], keywords: Keywords) -> Value:
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            return operators.fold(ctx, value, *args, **keywords)
        if isinstance(value, np.ufunc) and len(args) >= value.nin and keywords.keys() <= {"out", "where"}:
            args = (*ufuncs.unmixed(ctx, value, args[: value.nin]), *args[value.nin :])
        if callable(value) and _is_numbas(name := _dotted(value)):
            return _call_numba(ctx, name, args, keywords)
        # A registered function decides for itself how to take mixed numbers.
        mixed = (id(value) in _FOLDED_IDS and value not in (str, repr)) or not registry.name_of(value)
        return calls.split(ctx, partial(_call, ctx, value), args, keywords, mixed)

    def is_callable(self, value: object) -> bool:
        return callable(value) or isinstance(value, ExceptionClass)

    def contains(self, ctx: Context, value: object, item: Value) -> Value:
        if isinstance(value, set | frozenset):
            return operators.contains(ctx, tuple(sorted(value, key=repr)), item)
        return NotImplemented

    def identical(self, ctx: Context, a: object, b: object) -> Value:
        return values.same(a, b)

    def same(self, a: object, b: object) -> bool:
        return isinstance(a, np.dtype | ExceptionClass | DictKey) and bool(a == b)

    def adopt(self, ctx: Context, constant: NumbaType) -> Value:
        return constant.dtype.type if hasattr(constant, "dtype") else constant

    def receive(self, ctx: Context, name: str, declared: types.ConstantType, inputs: Inputs) -> Value:
        return declared.value

    def push(self, ctx: Context, value: object, inner: Pusher) -> str:
        if value is not None:
            return super().push(ctx, value, inner)
        ctx.emit(ir.Push("constant", "None"))
        return "None"


class Foreigners(Kind[Foreign], of=Foreign):
    def describe(self, value: Foreign) -> str:
        return value.name

    def attribute(self, ctx: Context, value: Foreign, name: str) -> Value:
        return _member(ctx, value, name)

    def call(self, ctx: Context, value: Foreign, args: Sequence[Value], keywords: Keywords) -> Value:
        if not _is_numbas(value.name):
            raise _unknown(value.name)
        return _call_numba(ctx, value.name, args, keywords)

    def truth(self, ctx: Context, value: Foreign) -> ir.Expr:
        raise BuildError(f"a kernel cannot test the truth of {value.name}")

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        raise BuildError(f"a kernel cannot read {values.describe(a if isinstance(a, Foreign) else b)}")

    def identical(self, ctx: Context, a: Foreign, b: Foreign) -> Value:
        return a == b

    def same(self, a: Foreign, b: Foreign) -> bool:
        return a == b


class Markers(Kind[Marker], of=Marker):
    def describe(self, value: Marker) -> str:
        return value.name

    def identical(self, ctx: Context, a: Marker, b: Marker) -> Value:
        return False

    def push(self, ctx: Context, value: Marker, inner: Pusher) -> str:
        if value is values.POISON:
            raise Abandoned
        return super().push(ctx, value, inner)


def _member(ctx: Context, module: Foreign | Namespace | ModuleType, name: str) -> Value:
    try:
        return variables.adopt(ctx, constants.member(module, name))
    except KeyError:
        known = module.names() if isinstance(module, Namespace) else dir(module)
        raise BuildError(f"this module has no attribute {name}", help=suggestion(name, known)) from None


def _is_numbas(name: str) -> bool:
    return name.startswith("numba.") and name.rpartition(".")[2] in parallel.FUNCTIONS


def _call_numba(ctx: Context, name: str, args: Sequence[Value], keywords: Keywords) -> Value:
    function = parallel.FUNCTIONS[name.rpartition(".")[2]]
    return calls.split(ctx, partial(calls.call_primitive, ctx, name, function), args, keywords, mixed=False)


def _call(ctx: Context, callee: object, args: Sequence[Value], keywords: Keywords) -> Value:
    if isinstance(callee, ExceptionClass) or (isinstance(callee, type) and issubclass(callee, BaseException)):
        return exceptions.make(callee, args, keywords)
    if not callable(callee):
        raise Misuse(f"{values.describe(callee)} is not callable")
    is_pure = id(callee) in _FOLDED_IDS or isinstance(getattr(callee, "__self__", None), np.dtype)
    if is_pure and values.is_static((*args, *keywords.values())):
        return variables.adopt(ctx, operators.fold(ctx, callee, *args, **keywords))
    if name := registry.name_of(callee):
        return calls.call_named(ctx, name, *args, **keywords)
    if isinstance(callee, np.ufunc) and ufuncs.is_supported(callee):
        inputs, rest = [nested.array_like(ctx, item) for item in args[: callee.nin]], args[callee.nin :]
        apply = partial(calls.call_primitive, ctx, f"numpy.{callee.__name__}", ufuncs.apply)
        return control.split(ctx, lambda *each: apply((callee, *each, *rest), keywords), *inputs)
    if isinstance(callee, type) and issubclass(callee, np.number | np.bool_):
        return calls.call_named(ctx, "intrinsic.construct", callee, *args, **keywords)
    if id(callee) in _FOLDED_IDS:
        raise calls.UnknownFunction(f"a kernel can call {_dotted(callee)} only on constants")
    raise _unknown(_dotted(callee))


def _dotted(function: Value) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    if getattr(np.random, name, None) is function:
        return f"numpy.random.{name}"
    module = getattr(function, "__module__", None) or ""
    return name if module in ("", "builtins") else f"{module}.{name}"


def _unknown(name: str) -> BuildError:
    return calls.UnknownFunction(f"a kernel cannot call {name}", help=_alternative(name))


def _alternative(name: str) -> str:
    if ".random." in f".{name}":
        return "draw the numbers outside the kernel, and pass them as an array"
    known = [item for item in registry.names() if item.startswith(("math.", "numpy."))]
    known += [
        f"numpy.{key}" for key, item in vars(np).items() if isinstance(item, np.ufunc) and ufuncs.is_supported(item)
    ]
    close = [item for item in known if item.rpartition(".")[2] == name.rpartition(".")[2]]
    return f"{close[0]} is supported" if close else "call it outside the kernel, or write it as a helper function"
