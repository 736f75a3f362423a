"""Compiled, each function of the vector math library stays within 4 ulp over its whole domain."""

import ctypes
import platform
import subprocess

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

import kernelbuild
from kernelbuild.codegen.processors import AVX2, BASELINE
from kernelbuild.core import ir
from kernelbuild.core.ir.ops import MATH
from kernelbuild.core.ir.walk import nodes
from kernelbuild.core.library.vector_math import FUNCTIONS, expand
from kernelbuild.plugins.cpu_openmp.renderer import CRenderer

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the reference is x86's long double")
COUNT = 20_000


def kernel(name, dtype, isa):
    """A loop over the function, with each scalar operation widened to a vector."""
    i, begin, end, lanes = ir.Var("i"), ir.Var("begin"), ir.Var("end"), isa.vector_bits // dtype.bits
    buffers, index = [ir.Buffer(letter, dtype) for letter in "xyz"], ir.ramp(i, ir.ONE, lanes)
    wide = {ir.Var(buffer.name * 2, dtype): ir.Load(buffer, [index]) for buffer in buffers[: len(MATH[name].operands)]}
    root, body = expand(name, list(wide), isa.fma), []
    root = ir.op(name, *wide) if root is None else root
    for node in nodes(root):
        if isinstance(node, ir.Const):
            wide[node] = ir.splat(node, lanes)
        elif isinstance(node, ir.Op) and node.name == "rounded":
            wide[node] = wide[node.args[0]]
        elif isinstance(node, ir.Op):
            wide[node] = ir.Var(f"t{len(body)}", node.dtype.vector(lanes))
            operation = "select" if node.name == "rarely" else node.name
            body.append(ir.Let(wide[node], ir.Op(operation, [wide[arg] for arg in node.args], wide[node].dtype)))
    loop = ir.For(i, begin, end, (*body, ir.Store(buffers[2], (index,), wide[root])), step=lanes)
    return ir.Kernel(name, tuple(buffers), begin, end, (loop,))


@pytest.fixture(
    scope="module",
    params=[(d, isa) for d in (ir.F32, ir.F64) for isa in (BASELINE, AVX2)],
    ids=lambda p: f"{p[0]}-{p[1].name}",
)
def compiled(request, tmp_path_factory):
    dtype, isa = request.param
    if isa is AVX2 and not __cpu_features__["AVX2"]:
        pytest.skip("needs AVX2")
    source = CRenderer().render("math", [kernel(name, dtype, isa) for name in FUNCTIONS], (), isa)
    path = tmp_path_factory.mktemp("math") / "math.so"
    command = ["cc", "-shared", "-fPIC", *source.flags, "-fvisibility=default", "-xc", "-", "-o", path, "-lm"]
    subprocess.run(command, input=source.text, text=True, check=True)

    def call(name, x, y):
        x, y = (np.pad(array, (0, 8)) for array in (x, y))
        result, function = np.empty_like(x), ctypes.CDLL(path)[f"{name}_{isa.name}"]
        function.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p
        slots = np.array([array.ctypes.data for array in (x, y, result)], np.uint64)
        function(slots.ctypes.data, 0, len(x) - 8, None)
        return result[:-8]

    return dtype.numpy, call


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """C's functions of long doubles."""
    path = tmp_path_factory.mktemp("reference") / "reference.so"
    text = "#include <math.h>\n" + "".join(
        f"void each_{name}(long double *x, long double *y, int n) {{"
        f" while (n--) x[n] = {name}l({', '.join(['x[n]', 'y[n]'][: len(MATH[name].operands)])}); }}\n"
        for name in FUNCTIONS
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, "-lm"], input=text, text=True, check=True)

    def call(name, x, y):
        ctypes.CDLL(path)[f"each_{name}"](x.ctypes, y.ctypes, len(x))
        return x

    return call


def arguments(dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, 1, np.inf, np.nan, info.max, info.smallest_normal, info.smallest_subnormal], dtype)
    special = np.concatenate([special, -special])
    parts = [np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype) * 1, np.arange(COUNT) * (np.pi / 2)]
    parts += [random.uniform(-limit, limit, COUNT) for limit in (0.5, 1, 4, 110, 760, 1e4, 2e6)]
    parts.append(1 + random.normal(size=COUNT) * 2.0 ** -random.integers(0, 50, COUNT))
    x = np.concatenate([special.repeat(len(special)), *parts], dtype=dtype)
    return x, np.concatenate([np.tile(special, len(special)), *map(random.permutation, parts)], dtype=dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(compiled, reference, name):
    dtype, call = compiled
    with np.errstate(all="ignore"):
        x, y = arguments(dtype)
        result = call(name, x, y)
        exact = reference(name, *(array.astype(np.longdouble) for array in (x, y)))
        rounded = exact.astype(dtype)
        ulps = np.abs(result - exact) / np.spacing(np.minimum(np.abs(rounded), np.finfo(dtype).max * 0.75))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(result[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(result[finite]), np.signbit(rounded[finite]))
    assert float(ulps[finite].max()) <= 4


def test_exact_powers(compiled):
    dtype, call = compiled
    for base, name, n in ((10, "log10", np.arange(11, dtype=dtype)), (2, "log2", np.arange(-120, 120, dtype=dtype))):
        powers = np.array([base ** int(k) for k in n], np.float64).astype(dtype)
        np.testing.assert_array_equal(call(name, powers, powers), n)
    np.testing.assert_array_equal(call("exp2", n, n), powers)


def test_a_power_is_accurate_up_to_overflow_and_exact_where_it_can_be():
    def power(x, y):
        return x**y

    compiled, random = kernelbuild.compile(power, "f64[:], f64[:]"), np.random.default_rng(1)
    near_one = 1 + random.uniform(-0.3, 0.42, 5 * COUNT) * 0.5 ** random.choice([0, 0, 1, 30], 5 * COUNT)
    x = np.concatenate([near_one, np.exp(random.uniform(-700, 700, COUNT))])
    y = random.uniform(-707, 707, len(x)) / np.log(x)
    exact = x.astype(np.longdouble) ** y
    assert float((abs(compiled(x, y) - exact) / np.spacing(exact.astype(float))).max()) <= 2
    x, y, exact = np.array([(a, b, a**b) for a in range(1, 400) for b in range(54) if a**b <= 2**53], float).T.copy()
    np.testing.assert_array_equal(compiled(x, y), exact)
    np.testing.assert_array_equal(compiled(x * x, np.full_like(x, 0.5)), x)
