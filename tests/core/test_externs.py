"""Calls of C functions, and foreign calls of Python's."""

import gc
import math
import sys

import extern_functions
import numpy as np
import pytest

import kernelbuild
from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.options import Options
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import InstructionSet
from kernelbuild.registry import installed
from kernelbuild.sdk import extern, foreign
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted, require_target

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the C functions are those of libm")

X = np.linspace(-3, 9, 24).reshape(4, 6)


@pytest.fixture(params=["interpreted", "cpu_openmp", "llvm"])
def build(request):
    if request.param == "interpreted":
        return lambda function, signature: interpreted(function, signature, stage="split")
    require_target(request.param)
    return lambda function, signature: kernelbuild.compile(function, signature, request.param)


def in_c(x):
    out, whole = np.empty(len(x)), np.zeros((len(x), 1))
    for i in range(len(x)):
        whole[i, 0] = -1.0
        part = extern("extern_functions:modf", "double (double, double *)", x[i], whole[i])
        out[i] = extern("extern_functions:ldexp", "double (double, int)", part, 3) + whole[i, 0]
    return out, extern("extern_functions:cbrt", "double (double)", 8)


def test_c_functions(build):
    x = X.ravel()
    out, root = build(in_c, "f64[:]")(x)
    assert out.tolist() == (np.modf(x)[0] * 8 + np.modf(x)[1]).tolist() and repr(root) == "np.float64(2.0)"


def cube_roots(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = math.cbrt(x[i])
    return out


def cube_root(x):
    return extern("extern_functions:cbrt", "double (double)", x)


@pytest.mark.parametrize(("target", "threaded"), [("cpu_openmp", True), ("zig", False)])
def test_a_plugin_adds_one_and_a_target_that_takes_it_threads_it(monkeypatch, target, threaded):
    require_target(target)
    monkeypatch.setitem(installed().functions, "math.cbrt", cube_root)
    assert_same(cube_roots, kernelbuild.compile(cube_roots, "f64[:]", target), np.linspace(-8, 8, 100_001))
    pipeline = Pipeline(installed().target(target).capabilities, [InstructionSet("wide", 256)])
    made = pipeline.run(_translated(cube_roots, "f64[:]"), Options())
    kernels = [kernel for some in made.kernels.values() for kernel in some]
    inside = [one.name for one in kernels if any(isinstance(x, ir.ExternCall) for x in statements(one.body))]
    shared = [x for x in statements(made.host.body) if isinstance(x, ir.Launch) and x.shared is not ir.FALSE]
    assert any(launch.kernel in inside for launch in shared) == threaded


def _translated(function, signature):
    return translate(from_callable(function), parse_signatures(signature, None)[0], Options(), installed().functions)


def mistyped(x):
    return extern("extern_functions:ldexp", "double (double, double)", x, x)


def test_a_capsule_of_another_type_stops_the_import():
    with pytest.raises(ImportError, match=r"and it is `double \(double, int exponent\)`"):
        kernelbuild.compile(mistyped, "float")(1.0)


def in_python(x, scale, label):
    own, made = x[1:] + 1, []
    like = np.empty((0, 0), np.float32), (0, np.complex64(0)), False
    for view in (own[:, ::2], x[::-1]):
        own[0, 0] = scale
        made.append(foreign("extern_functions:summary", like, view, scale, label=label, dtype=np.float32))
        own[0, 0] = 7.0
    foreign("numpy:negative", None, own, out=own)
    return made, own


def test_a_foreign_call(build):
    compiled = build(in_python, "f64[:, :], float, str")
    extern_functions.SEEN.clear()
    (first, second), own = compiled(X, 2.0, "a")
    expected = X[1:] + 1
    expected[0, 0] = 2.0
    for (scaled, (size, total), writable), view in ((first, expected[:, ::2]), (second, X[::-1])):
        assert scaled.tolist() == (view * 2).astype(np.float32).tolist() and scaled.flags.f_contiguous
        assert (size, total, writable) == (view.size, np.complex64(view.sum() * 1j), False)
        assert (type(size), type(total)) == (int, np.complex64)
    expected[0, 0] = 7.0
    assert own.tolist() == (-expected).tolist()
    assert np.shares_memory(extern_functions.SEEN[1], X) and extern_functions.SEEN[0].strides == (48, 16)

    with pytest.raises(extern_functions.Refusal) as caught:
        compiled(X, -1.0, "negative")
    assert caught.value.args == ("negative", -1.0)
    # A view that Python has kept still has its memory, which later calls do not reuse.
    kept = extern_functions.SEEN[-1]
    del caught
    gc.collect()
    compiled(X * 100, 1.0, "")
    assert kept[1:].tolist() == (X[2:, ::2] + 1).tolist()


def checked(x, kind):
    return foreign("extern_functions:chosen", x, x, kind)


def test_the_result_of_a_foreign_call_is_checked():
    compiled, x = kernelbuild.compile(checked, "f64[:], int"), np.arange(3.0)
    for kind, words in enumerate([r"float32\[1", r"float64\[2", "a tuple of 1", "float,", "a view of its argument"]):
        with pytest.raises(TypeError, match=f"extern_functions.chosen gave {words}"):
            compiled(x, kind)
    assert compiled(x, 5).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("function", "signature"), [(in_c, "f64[:]"), (in_python, "f64[:, :], float, str")])
def test_the_text_parses_back(function, signature):
    text = ir.format_ir(_translated(function, signature))
    assert ir.format_ir(parse_ir(text)) == text


def decomposed(a):
    square = a @ np.conj(np.swapaxes(a, -1, -2))
    w, v = np.linalg.eigh(square)
    rest = np.linalg.svd(a, full_matrices=False), np.linalg.qr(a), np.linalg.qr(a, "r"), np.linalg.qr(a, "raw")
    return (v * w[..., None, :]) @ np.conj(np.swapaxes(v, -1, -2)), np.linalg.eigvalsh(square), *rest


@pytest.mark.parametrize(
    "a", [X[:3] ** 3, X.T[:2].astype(np.float32), np.stack([X, X * X])[:, :2] + 1j, np.eye(2, dtype=int), X[:0]]
)
def test_decompositions(a):
    signature = f"{a.dtype.kind}{a.itemsize * 8}[{', '.join(':' * a.ndim)}]"
    assert_same(decomposed, interpreted(decomposed, signature), a)


def singular_values(a, vectors):
    made = np.linalg.svd(a, compute_uv=vectors)
    return made.S if isinstance(made, tuple) else made


def test_numpy_raises_through_a_built_module():
    compiled = kernelbuild.compile(singular_values, "f64[:, :], bool")
    for a, vectors in ((X, True), (X.T, False), (X * np.nan, True)):
        assert_same(singular_values, compiled, a, vectors)


def test_a_gpu_refuses_with_the_reason():
    require_target("opencl")
    with pytest.raises(BuildError, match=r"a GPU target cannot call numpy\.linalg\.svd"):
        kernelbuild.compile(singular_values, "f64[:, :], bool", "opencl")
