"""Numbers of one type: Python's and NumPy's, constant or not."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Context
from kernelbuild.core.frontend.flow import calls
from kernelbuild.core.frontend.numbers import casts, pynumbers, scalars
from kernelbuild.core.frontend.numpy import nested
from kernelbuild.core.frontend.operations import attributes, operators, subscripts
from kernelbuild.core.frontend.values import Formatted, Misuse, Scalar, ScalarType, Value, array, number_forms, text
from kernelbuild.core.frontend.values.forms import Fixed, Form
from kernelbuild.core.frontend.values.protocol import Inputs, Kind, Pusher

Number = Scalar | int | float | complex | np.number[Any] | np.bool_

_PYTHON = {"bool": values.BOOL, "int": values.INT, "float": values.FLOAT, "complex": values.COMPLEX}


class Numbers(Kind[Number], of=(Scalar, int, float, complex, np.number, np.bool_)):
    priority = 1
    receives = (types.PythonScalar, types.NumpyScalar)

    def describe(self, value: Number) -> str:
        kind = values.type_of(value)
        return f"{'an' if kind == values.INT else 'a'} {kind}"

    def python_type(self, value: Number) -> type:
        found: type = value.type.python if isinstance(value, Scalar) else type(value)
        return found

    def family(self, value: Number) -> str:
        return "number" if values.type_of(value).weak else "ndarray"

    def attribute(self, ctx: Context, value: Number, name: str) -> Value:
        kind = values.type_of(value)
        if name not in (("real", "imag") if kind.weak else array.PROPERTIES):
            return NotImplemented
        if name == "flat":
            return attributes.get(ctx, nested.as_array(ctx, value), name)
        if not isinstance(value, Scalar):
            return getattr(value, name)
        if name in ("real", "imag") and kind.kind == "c":
            half = ScalarType(np.dtype(f"f{kind.dtype.itemsize // 2}"), kind.weak)
            real, imag = value.parts
            return values.scalar(values.FLOAT if kind.weak else half, imag if name == "imag" else real)
        return value if name in ("real", "T") else operators.fold(ctx, getattr, kind.python(0), name)

    def item(self, ctx: Context, value: Number, key: Value) -> Value:
        weak = values.type_of(value).weak
        if weak or key not in ((), ..., None):
            raise Misuse(f"{self.describe(value)} is not subscriptable", "TypeError" if weak else "IndexError")
        return value if key == () else subscripts.get(ctx, calls.call(ctx, np.asarray, value), key)

    def binary(self, ctx: Context, name: str, a: Value, b: Value) -> Value:
        if isinstance(a, complex | Scalar) and values.type_of(a) == values.COMPLEX and isinstance(b, float | Scalar):
            # A numpy.float64 is a float, so Python's complex takes it before NumPy is asked.
            is_double = values.type_of(b).dtype == np.float64 and name not in operators.COMPARISONS
            b = values.scalar(values.FLOAT, *values.parts_of(b)) if is_double else b
        if values.is_python_number(a) and values.is_python_number(b):
            return pynumbers.binary(ctx, name, a, b)
        is_numpy = any(values.is_number(x) and not values.type_of(x).weak for x in (a, b))
        if not is_numpy or (name in ("eq", "ne") and (a is None or b is None)):
            return NotImplemented
        return calls.call(ctx, operators.BINARY[name], a, b)

    def unary(self, ctx: Context, name: str, value: Number) -> Value:
        if isinstance(value, Scalar) and value.type.weak:
            return pynumbers.unary(ctx, name, value)
        return array.unary(ctx, name, value)

    def truth(self, ctx: Context, value: Number) -> ir.Expr:
        return casts.nonzero(values.parts_of(value))

    def identical(self, ctx: Context, a: Number, b: Number) -> Value:
        if not (isinstance(a, Scalar) or isinstance(b, Scalar)):
            return values.same(a, b)
        if values.type_of(a) != values.type_of(b):
            return False
        if values.type_of(a).kind != "b":
            return NotImplemented
        return values.boolean(ir.op("eq", *values.parts_of(a), *values.parts_of(b)))

    def format(self, ctx: Context, value: Number, spec: str, conversion: str) -> Formatted:
        template = text.field_of(spec, conversion)
        operators.fold(ctx, template.format, values.type_of(value).python(0))
        return Formatted(template, (value,))

    def same(self, a: Number, b: Number) -> bool:
        return bool(a == b) if isinstance(a, int | Scalar) else repr(a) == repr(b)

    def form(self, ctx: Context, value: Number, birth: int) -> Form:
        visible = not isinstance(value, Scalar) or (
            birth > 0 and value.wrapped is None and ctx.predates(birth, *value.parts)
        )
        return number_forms.ScalarForm(values.type_of(value), Fixed(value) if visible else None)

    def summary(self, value: Number) -> Hashable:
        return value.type if isinstance(value, Scalar) else repr(value)

    def receive(
        self, ctx: Context, name: str, declared: types.PythonScalar | types.NumpyScalar, inputs: Inputs
    ) -> Value:
        kind = (
            _PYTHON[declared.kind]
            if isinstance(declared, types.PythonScalar)
            else ScalarType(values.native(declared.dtype))
        )
        parts = tuple(ctx.var(name, kind.ir) for _ in range(kind.width))
        inputs += parts
        made = Scalar(kind, parts)
        if kind.weak and ctx.decisions[scalars.Choices].takes_numpy_scalars:
            inputs.append(code := ctx.var(f"{name}_type", role="type"))
            ctx[scalars.Passed].parameters.append(scalars.Parameter(name, made, code))
        return made

    def push(self, ctx: Context, value: Number, inner: Pusher) -> str:
        if isinstance(value, int) and not ir.INT.limits[0] <= value <= ir.INT.limits[1]:
            ctx.emit(ir.Push("constant", repr(value)))
        else:
            ctx.emit(ir.Push("scalar", str(values.type_of(value)), values.parts_of(value)))
        return str(values.type_of(value))
