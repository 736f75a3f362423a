"""Generated code as bytes, for worker processes and the cache. Loading interns its expressions again."""

from __future__ import annotations

import io
import pickle
from dataclasses import fields
from typing import Any

from kernelbuild.core import ir
from kernelbuild.core.ir.dtypes import SCALARS
from kernelbuild.core.recursion import deep_recursion


def _dtype(name: str, lanes: int) -> ir.DType:
    return SCALARS[name].vector(lanes)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        match value:
            case ir.DType():
                return _dtype, (value.name, value.lanes)
            case ir.Const():
                return ir.Const, (value.value, value.dtype)
            case ir.Symbol():
                return type(value), (value.name, value.dtype, value.role)
            case ir.Op():
                return ir.Op, (value.name, value.args, value.dtype)
            case ir.Load():
                return ir.Load, (value.buffer, value.indices, value.mask)
            case ir.Reduce():
                return ir.Reduce, (value.name, value.axes, value.extents, value.body, value.order)
            case ir.Stmt():
                # What analyses have noted on it is left behind.
                return object.__new__, (type(value),), {one.name: getattr(value, one.name) for one in fields(value)}
        return NotImplemented


def pack(value: object) -> bytes:
    stream = io.BytesIO()
    with deep_recursion():
        _Pickler(stream).dump(value)
    return stream.getvalue()


def unpack(data: bytes) -> Any:
    return pickle.loads(data)
