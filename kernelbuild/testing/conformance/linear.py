"""Kernels written straight in linear form, so that a renderer meets every operation and access at any vector length."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbuild.codegen.c.unit import system_header
from kernelbuild.codegen.compiler import Cache, CCompiler, find_toolchain
from kernelbuild.codegen.compiler.batch import object_file
from kernelbuild.core import ir
from kernelbuild.core.ir import BOOL, F16, F32, F64, I8, I16, I32, I64, INT, U8, U16, U32, U64, Const, Expr, op
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.limits import UnsupportedError, refuse_unsupported
from kernelbuild.hooks import Compiler, InstructionSet, Source, Unsupported
from kernelbuild.testing.conformance.operations import samples

SIZE = 256
_DTYPES = (BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64)
_ORDERED = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "abs": np.abs}
_ORDERED |= {"min": np.minimum, "max": np.maximum, "lt": np.less, "le": np.less_equal}
_BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert}
_DIVISIONS = {"floordiv": np.floor_divide, "mod": np.mod}
_FLOATS = {name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fmin", "fmax")}
_I = ir.Var("i")


@dataclass(frozen=True)
class Output:
    """One store, and what it must leave in a buffer of zeros, where that is `specified`."""

    label: str
    value: Expr
    expected: Any
    specified: Any = True
    index: Expr | None = None
    mask: Expr | None = None
    streaming: Expr | None = None


@dataclass(frozen=True)
class Trial:
    kernel: ir.Kernel
    outputs: Sequence[Output]
    arrays: Sequence[Any]
    """One for each of the kernel's parameters: two inputs, then the outputs."""

    def check(self) -> None:
        for output, result in zip(self.outputs, self.arrays[2:], strict=True):
            where, expected = np.broadcast_to(output.specified, SIZE), output.expected
            what = f"{output.label} in {self.kernel.name}"
            if output.label in MATH:
                np.testing.assert_allclose(result, expected, 8 * np.finfo(result.dtype).eps, err_msg=what)
                continue
            np.testing.assert_array_equal(result[where], expected[where], what)
            if output.label in ("floor", "ceil", "trunc", "rint", "abs", "neg"):
                np.testing.assert_array_equal(
                    np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]), what
                )


def _run_of(start: Expr, step: int, lanes: int) -> Expr:
    return ir.ramp(start, Const(step), lanes) if lanes > 1 else start


def _accesses(q: ir.Buffer, a: Expr, b: Expr, x: Any, y: Any) -> Iterator[Output]:
    lanes, k, differ = a.dtype.lanes, np.arange(SIZE), op("ne", a, b)
    dense, backwards = _run_of(_I, 1, lanes), _run_of(SIZE - 1 - _I, -1, lanes)
    yield Output("reversed", ir.Load(q, [backwards]), y[::-1])
    for step in (2, 3):
        yield Output(f"step {step}", ir.Load(q, [_run_of(_I * step, step, lanes)]), np.tile(y, 3)[k * step])
    yield Output("masked", ir.Load(q, [dense], differ), y, x != y)
    yield Output("gather", ir.Load(q, [dense * 7 % SIZE]), y[k * 7 % SIZE])
    # A lane that is masked off must not be read, or this would fault.
    yield Output("gather if", ir.Load(q, [ir.select(differ, dense, 1 << 40)], differ), y, x != y)
    yield Output("store if", b, np.where(x != y, y, np.zeros_like(y)), mask=differ)
    yield Output("scatter if", b, np.where(x != y, y, np.zeros_like(y)), index=dense + 0, mask=differ)
    yield Output("scatter", b, y[k ^ 5], index=dense ^ 5)
    yield Output("store reversed", b, y[::-1], index=backwards)
    yield Output("reversed if", ir.Load(q, [backwards], differ), y[::-1], x != y)
    yield Output("store reversed if", b, np.where(x != y, y, np.zeros_like(y))[::-1], index=backwards, mask=differ)
    yield Output("streaming", b, y, streaming=_I < SIZE // 2)
    yield Output("select", ir.select(op("eq", a, b), a, b), np.where(x == y, x, y))
    if lanes > 1:
        yield Output(
            "any", ir.splat(op("any", op("eq", a, b)), lanes), (x == y).reshape(-1, lanes).any(1).repeat(lanes)
        )
        yield Output("lane", ir.splat(op("lane", b, 1), lanes), y[1::lanes].repeat(lanes))
        picks = [(3 * lane + 1) % (2 * lanes) for lane in range(lanes)]
        both = np.hstack([x.reshape(-1, lanes), y.reshape(-1, lanes)])
        yield Output("shuffle", op("shuffle", a, b, *picks), both[:, picks].ravel())


def _arithmetic(a: Expr, b: Expr, x: Any, y: Any) -> Iterator[Output]:
    dtype = a.dtype.scalar
    for target in _DTYPES:
        inside = dtype.is_float and target.is_integer
        fits = (x.astype("f8") >= target.limits[0]) & (x.astype("f8") < target.limits[1]) if inside else True
        yield Output(f"to {target}", ir.cast(a, target), x.astype(target.numpy), fits)
    ufuncs: dict[str, Any] = {"b": _BITWISE, "f": _ORDERED | _FLOATS | {"div": np.divide}}.get(
        dtype.kind, _ORDERED | _BITWISE | _DIVISIONS
    )
    for name, ufunc in ufuncs.items() if dtype is not F16 else ():
        yield Output(name, op(name, *(a, b)[: ufunc.nin]), ufunc(*(x, y)[: ufunc.nin]))
    if dtype is not BOOL:
        bits = x.view(f"u{x.itemsize}")
        yield Output("bitcast", ir.bitcast(a, integer("u", dtype.bits)), bits, x == x)
    if dtype in (F32, F64):
        yield Output("max 0", op("max", a, 0), np.maximum(x, 0))
        yield Output("min 2", op("min", a, 2), np.minimum(x, 2))
        yield Output("fma", op("fma", a, 2, b), x * 2 + y)
    if dtype.is_integer:
        for name, ufunc in _DIVISIONS.items():
            yield from (Output(f"{name} {n}", op(name, a, n), ufunc(x, n)) for n in (4, 7))
        yield Output("shl", op("shl", a, b), x << (y & dtype.bits - 1))
        yield Output("shr", op("shr", a, b), x >> (y & dtype.bits - 1))
        yield Output("popcount", op("popcount", a), np.bitwise_count(bits).astype(x.dtype))
        yield Output("clz", op("clz", a), np.array([dtype.bits - int(n).bit_length() for n in bits], x.dtype))
    if dtype is I64:
        for name in ("add", "sub", "mul"):
            exact = _ORDERED[name](x.astype(object), y.astype(object))
            test = op(f"{name}_overflows", ir.cast(a, INT), ir.cast(b, INT))
            yield Output(f"{name}_overflows", test, np.array([not -(2**63) <= n < 2**63 for n in exact]))


def _library(a: Expr, x: Any) -> Iterator[Output]:
    """C's functions, at two points of their domains."""
    oracles: dict[str, Any] = {"tgamma": math.gamma, "acosh": lambda v: math.acosh(v + 1)}
    point, points = ir.select(a < 1, ir.constant(0.25, a.dtype), 0.625), np.where(x < 1, 0.25, 0.625)
    for name, kind in MATH.items():
        more = [3 if letter == "W" else 0.375 for letter in kind.operands[1:]]
        operands = [ir.constant(n, I32.vector(a.dtype.lanes) if name == "ldexp" else a.dtype) for n in more]
        if name != "nextafter":
            values = np.array([(oracles.get(name) or getattr(math, name))(v, *more) for v in points], x.dtype)
        else:
            values = np.nextafter(points.astype(x.dtype), x.dtype.type(*more))
        yield Output(name, op(name, point + 1 if name == "acosh" else point, *operands), values)


def trials(lanes: int, limits: Unsupported, takes: Sequence[str] = ()) -> list[Trial]:
    """A kernel for each dtype, on every pair of 16 samples, without what is unsupported."""
    found, dense, begin, end = [], _run_of(_I, 1, lanes), ir.Var("begin"), ir.Var("end")
    for dtype in _DTYPES:
        values, p, q = samples(dtype.numpy.name)[-16:], ir.Buffer("p", dtype), ir.Buffer("q", dtype)
        x, y, a, b = np.repeat(values, 16), np.tile(values, 16), ir.Load(p, [dense]), ir.Load(q, [dense])
        with np.errstate(all="ignore"):
            offered = [
                *_accesses(q, a, b, x, y),
                *_arithmetic(a, b, x, y),
                *(_library(a, x) if dtype in (F32, F64) else ()),
            ]
        if "wide_products" in takes and (dtype in (ir.U16, ir.U32) or (dtype is ir.U64 and lanes == 1)):
            upper = (x.astype(object) * y.astype(object) >> dtype.bits).astype(x.dtype)
            offered.append(Output("mul_high", op("mul_high", a, b), upper))
        if "joined_masks" in takes and dtype is BOOL and 1 < lanes <= 16:
            both = np.hstack([x.reshape(-1, lanes), y.reshape(-1, lanes)])
            for k in {1, lanes // 2, lanes, 2 * lanes - 1}:
                picked = ir.splat(op("lane", op("join", a, b), k), lanes)
                offered.append(Output(f"join {k}", picked, both[:, k].repeat(lanes)))
        inputs = np.tile(x, 3), np.tile(y, 3)
        offered.append(Output("address", ir.splat(op("address", q) % dtype.itemsize, lanes), np.zeros(SIZE, np.int64)))
        outputs, stores = [], list[ir.Store]()
        for output in offered:
            buffer = ir.Buffer(f"r{len(stores)}", output.value.dtype.scalar)
            index = dense if output.index is None else output.index
            store = ir.Store(buffer, (index,), output.value, output.mask, output.streaming)
            try:
                refuse_unsupported([ir.Kernel("", (), begin, end, (store,))], (), limits, "")
            except UnsupportedError:
                continue
            outputs.append(output)
            stores.append(store)
        if stores:
            loop = ir.For(_I, begin, end, (ir.Prefetch(p, (_I + (1 << 40),)), *stores), step=lanes)
            kernel = ir.Kernel(f"on_{dtype}", (p, q, *(store.buffer for store in stores)), begin, end, (loop,))
            found.append(Trial(kernel, outputs, [*inputs, *(np.zeros(SIZE, one.expected.dtype) for one in outputs)]))
    return found


def table_source(tried: Sequence[Trial], instruction_set: InstructionSet) -> str:
    """C that lists the kernels, which a shared library would not export."""
    symbols = ", ".join(f"{trial.kernel.name}_{instruction_set.name}" for trial in tried)
    return (
        f"{system_header(runtime=True)}\ntypedef int kernel(void *, long long, long long, void *);\nkernel {symbols};\n"
        f"KB_EXPORT kernel *kernels[] = {{{symbols}}};\n"
    )


def run(tried: Sequence[Trial], source: Source, compiler: Compiler, instruction_set: InstructionSet) -> None:
    """Compile, call and check the kernels that were rendered as `source`."""
    store, linker = Cache(), CCompiler(find_toolchain())
    table = Source("table", table_source(tried, instruction_set))
    library = ctypes.CDLL(
        str(linker.link([object_file(compiler, source, store), object_file(linker, table, store)], (), store))
    )
    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    for trial, function in zip(tried, (kind * len(tried)).in_dll(library, "kernels"), strict=True):
        slots = np.array([array.ctypes.data for array in trial.arrays], np.uint64)
        assert function(slots.ctypes.data, 0, SIZE, None) == 0, f"{trial.kernel.name} did not return 0"
        trial.check()
