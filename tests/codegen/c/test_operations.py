"""Every operation, as scalars and as vectors, gives NumPy's values under each compiler and instruction set."""

import ctypes
import itertools
import platform
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

from kernelbuild.codegen.processors import AVX2, AVX512, BASELINE, NEON
from kernelbuild.core import ir
from kernelbuild.core.ir import BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U32, U64, Const, op
from kernelbuild.plugins.cpu_openmp.renderer import CRenderer
from kernelbuild.testing import missing

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86's instruction sets")
SIZE = 256
COMMON = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum, "lt": np.less, "abs": np.abs}
FLOATS = {name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fmin")}
INTEGERS = {"floordiv": np.floor_divide, "mod": np.mod}


def samples(dtype):
    if dtype.is_float:
        values = [0, -0.0, 0.5, -0.5, 1.5, 2.5, -7.3, 100.1, 3e-6, 65519, 2**23 + 1, -1e18, np.inf, np.nan, 1, -1]
        return np.array(values).astype(dtype.numpy)
    low, high = dtype.limits
    values = [0, 1, -1, 2, -2, 3, 7, -7, 100, -100, low, high, low + 1, high - 1, high // 3, 64]
    return np.array([Const(value, dtype).value for value in values], dtype.numpy)


def cases(dtype, lanes):
    """A label, an expression, its expected values, and where they are specified."""
    i, p, q = ir.Var("i"), ir.Buffer("p", dtype), ir.Buffer("q", dtype)
    x, y = np.repeat(samples(dtype), 16), np.tile(samples(dtype), 16)

    def load(buffer, start=i, step=1, mask=None):
        return ir.Load(buffer, [ir.ramp(start, Const(step), lanes) if lanes > 1 else start], mask)

    a, b, k = load(p), load(q), np.arange(SIZE)
    found = [("reversed", load(q, SIZE - 1 - i, -1), y[::-1], True)]
    found += [(f"step {n}", load(q, i * n, n), np.tile(y, 3)[k * n], True) for n in (2, 3)]
    found += [("masked", load(q, mask=op("ne", a, b)), y, x != y)]
    found += [("select", ir.select(op("eq", a, b), a, b), np.where(x == y, x, y), True)]
    order = ir.ramp(i, Const(1), lanes) if lanes > 1 else i
    found += [("gather", ir.Load(q, [order * 7 % SIZE]), y[k * 7 % SIZE], True)]
    found += [(label, b, np.where(x != y, y, np.zeros_like(y)), True) for label in ("store if", "scatter if")]
    found += [("store reversed", b, y[::-1], True)]
    if lanes > 1:
        some = (x == y).reshape(-1, lanes).any(axis=1).repeat(lanes)
        found += [("any", ir.splat(op("any", op("eq", a, b)), lanes), some, True)]
    for target in (BOOL, I8, I16, I32, U32, I64, U64, F16, F32, F64):
        fits = True
        if dtype.is_float and target.is_integer:
            fits = (x.astype("f8") >= target.limits[0]) & (x.astype("f8") < target.limits[1])
        found.append((f"to {target}", ir.cast(a, target), x.astype(target.numpy), fits))
    if dtype not in (BOOL, F16):
        for name, ufunc in (COMMON | (FLOATS if dtype.is_float else INTEGERS)).items():
            found.append((name, op(name, *(a, b)[: ufunc.nin]), ufunc(*(x, y)[: ufunc.nin]), True))
        found.append(("max 0", op("max", a, 0), np.maximum(x, 0), True))
    if dtype.is_integer:
        found += [(f"{name} {n}", op(name, a, n), f(x, n), True) for name, f in INTEGERS.items() for n in (4, 7)]
        found += [("shl", op("shl", a, b), x << (y & dtype.bits - 1), True), ("neg", -a, -x, True)]
        found.append(("popcount", op("popcount", a), np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype), True))
        found.append(("shr", op("shr", a, b), x >> (y & dtype.bits - 1), True))
    if dtype in (F32, F64):
        found.append(("fma", op("fma", a, 2, b), x * 2 + y, True))
    return (p, q), (np.tile(x, 3), np.tile(y, 3)), found


@pytest.mark.parametrize(
    ("compiler", "isa", "lanes"),
    [
        ("gcc", BASELINE, 1),
        ("gcc", BASELINE, 4),
        ("gcc", AVX2, 4),
        ("clang", AVX2, 8),
        ("gcc", AVX512, 8),
        ("clang", AVX512, 16),
        ("gcc", replace(AVX2, vector_bits=512), 8),
        ("clang", replace(NEON, name="generic"), 2),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_operations(compiler, isa, lanes, tmp_path):
    if not shutil.which(compiler):
        missing(compiler, f"{compiler} is not installed")
    kernels, runs, i = [], [], ir.Var("i")
    index = ir.ramp(i, Const(1), lanes) if lanes > 1 else i
    for dtype in (BOOL, U8, I16, I32, U32, I64, U64, F16, F32, F64):
        with np.errstate(all="ignore"):
            buffers, inputs, found = cases(dtype, lanes)
        outputs = [ir.Buffer(f"r{k}", case[1].dtype.scalar) for k, case in enumerate(found)]
        differ = op("ne", *(ir.Load(buffer, [index]) for buffer in buffers))
        backwards = ir.ramp(SIZE - 1 - i, Const(-1), lanes) if lanes > 1 else SIZE - 1 - i
        places = {"store if": (index, differ), "scatter if": (index + 0, differ), "store reversed": (backwards, None)}
        stores = ()
        for output, (label, value, *_) in zip(outputs, found, strict=True):
            place, mask = places.get(label, (index, None))
            stores += (ir.Store(output, (place,), value, mask),)
        loop = ir.For(i, ir.Var("begin"), ir.Var("end"), stores, step=lanes)
        kernels.append(ir.Kernel(f"on_{dtype}", (*buffers, *outputs), loop.start, loop.stop, (loop,)))
        runs.append((inputs, found))
    source = CRenderer().render("operations", kernels, (), isa)
    command = [
        compiler,
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        *source.flags,
        "-fvisibility=default",
        "-xc",
        "-",
        "-o",
        tmp_path / "k.so",
        "-lm",
    ]
    subprocess.run(command, input=source.text, text=True, check=True)
    if not __cpu_features__.get({"avx2": "AVX2", "avx512": "AVX512_SKX"}.get(isa.name, "SSE2")):
        pytest.skip(f"compiled, but this processor cannot run {isa.name}")
    library = ctypes.CDLL(tmp_path / "k.so")
    for kernel, (inputs, found) in zip(kernels, runs, strict=True):
        results = [np.zeros(SIZE, case[2].dtype) for case in found]
        slots = np.array([array.ctypes.data for array in itertools.chain(inputs, results)], np.uint64)
        function = library[f"{kernel.name}_{isa.name}"]
        function.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p
        assert function(slots.ctypes.data, 0, SIZE, None) == 0
        for result, (label, _, expected, specified) in zip(results, found, strict=True):
            where = np.broadcast_to(specified, SIZE)
            np.testing.assert_array_equal(result[where], expected[where], f"{label} {kernel.name}")
            if label in ("floor", "ceil", "trunc", "rint", "abs"):
                assert (np.signbit(result) == np.signbit(expected))[expected == 0].all(), label
