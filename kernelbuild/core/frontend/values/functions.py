"""Functions that have source, and methods that are bound to their first argument."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType

import numpy as np

from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import boundary, values
from kernelbuild.core.frontend.context import Closure, Context
from kernelbuild.core.frontend.flow import calls
from kernelbuild.core.frontend.numpy import generalised
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import RunTime, Value
from kernelbuild.core.frontend.values.protocol import Inputs, Keywords, Kind

Function = SourceFunction | Closure


class Functions(Kind[Function], of=(SourceFunction, Closure)):
    receives = (types.FunctionType,)

    def describe(self, value: Function) -> str:
        return "a function"

    def python_type(self, value: Function) -> type:
        return FunctionType

    def reads_variables(self, value: Function) -> bool:
        return isinstance(value, Closure)

    def attribute(self, ctx: Context, value: Function, name: str) -> Value:
        if isinstance(value, SourceFunction) and value.declared and value.declared.layout and hasattr(np.ufunc, name):
            complaint = f"a kernel cannot use .{name} of {value.name}, which is a ufunc of its own"
            raise BuildError(complaint, help="write the loop")
        raise BuildError(f"a kernel cannot use .{name} of a function")

    def call(self, ctx: Context, value: Function, args: Sequence[Value], keywords: Keywords) -> Value:
        if isinstance(value, SourceFunction) and value.declared and value.declared.layout:
            return calls.split(ctx, partial(generalised.call, ctx, value), args, keywords)
        is_library = isinstance(value, SourceFunction) and value.is_library
        if is_library and any(map(values.has_kinds_of_array, args)):
            return calls.split(ctx, partial(self.call, ctx, value), args, keywords, mixed=False)
        return calls.call_source(ctx, value, args, keywords)

    def identical(self, ctx: Context, a: Function, b: Function) -> Value:
        return False

    def summary(self, value: Function) -> Hashable:
        return value.function.node if isinstance(value, Closure) else repr(value)

    def receive(self, ctx: Context, name: str, declared: types.FunctionType, inputs: Inputs) -> Value:
        ctx[boundary.Named].append(function := declared.load())
        ctx.reads.append(function.namespace.reads)
        return function


@dataclass(frozen=True, eq=False)
class Method(RunTime):
    """A registered function, such as `ndarray.sum`, bound to its first argument."""

    name: str
    receiver: Value


class Methods(Kind[Method], of=Method):
    def describe(self, value: Method) -> str:
        return "a method"

    def parts(self, ctx: Context, value: Method) -> Sequence[Value]:
        return (value.receiver,)

    def call(self, ctx: Context, value: Method, args: Sequence[Value], keywords: Keywords) -> Value:
        return calls.call_named(ctx, value.name, value.receiver, *args, **keywords)
