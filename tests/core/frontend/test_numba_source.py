"""Source that was written for Numba, read from files with no Numba at hand."""

import textwrap

import numpy as np
import pytest

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import load_function, translate
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.ir import For
from kernelbuild.core.ir.interpret import THREADS, interpret
from kernelbuild.core.ir.verify import verify
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.options import Options
from kernelbuild.settings.signatures import parse_signatures

HEAD = "import functools\nimport numpy as np\nimport numba\nfrom numba import njit, prange\n"


@pytest.fixture
def build(tmp_path):
    def make(source, signature, head=HEAD, warnings=None, **options):
        (tmp_path / "compat.py").write_text("import numba as nb\nfast = nb.njit(fastmath=True)\n")
        (tmp_path / "kernels.py").write_text(head + textwrap.dedent(source))
        function = load_function(tmp_path / "kernels.py", "f", [tmp_path])
        made = translate(
            function,
            parse_signatures(signature)[0],
            Options(**options),
            {},
            Findings([] if warnings is None else warnings),
        )
        verify(made, "array")
        return made

    return make


@pytest.mark.parametrize(
    ("head", "decorator"),
    [
        ("import numba", "numba.jit(nopython=True, cache=settings.unknown())"),
        ("import numba as nb", "nb.njit"),
        ("from numba import njit as quick", "quick()"),
        ("from numba import *", "jit(int64(int64))"),
        ("from numba.core.decorators import njit", "njit('i8(i8)')"),
        ("from numba import njit, types\nSIGNATURES = [t(t) for t in (types.f8, types.i8)]", "njit(SIGNATURES)"),
        ("from numba import njit\nOPTIONS = dict(nogil=True)", "njit(**OPTIONS)"),
        ("import functools, numba\nquick = functools.partial(numba.jit, nopython=True)", "quick"),
        ("from numba.extending import register_jitable", "register_jitable"),
        ("from compat import fast", "fast"),
        ("try:\n    from numba import njit\nexcept ImportError:\n    def njit(f): return f", "njit"),
        ("import kernelbuild as kb", "kb.jit(math='fast')"),
        ("from functools import lru_cache", "lru_cache(maxsize=None)"),
    ],
)
def test_a_decorator_in_any_spelling(build, head, decorator):
    assert interpret(build(f"@{decorator}\ndef f(n):\n    return n + 1", "int", head + "\n"), (2,)) == 3


@pytest.mark.parametrize(
    "ending", ["def g(n): return n + 1\nf = njit(g)", "def f(n): return n + 1\nf = njit('i8(i8)')(f)"]
)
def test_a_decorator_that_is_called(build, ending):
    assert interpret(build(ending, "int"), (2,)) == 3


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def jit(f): return lambda x: 0\n@jit\ndef f(x): return x", "cannot use the decorator jit"),
        ("import jax\n@jax.jit\ndef f(x): return x", "cannot use the decorator jax.jit"),
        ("@numba.cuda.jit\ndef f(x): return x", "cannot use the decorator numba.cuda.jit"),
        ("@njit('f4(f8[:])')\ndef f(x): return x[0]", r"change its result.*f32[\s\S]*np.float32\("),
        ("@njit('f8(f4[:])')\ndef f(x): return x[0]", "change its arguments"),
        ("@njit('i8(i8)')\ndef g(n): return n\ndef f(x): return g(x[0])", "signature of g would change its arg"),
        ("@njit('f4(f4)')\ndef g(y): return y\ndef f(x): return g(0.1)", "signature of g would change its arg"),
        ("@njit(locals={'s': numba.float32})\ndef f(x):\n    s = 0.0\n    s += x[0]", "`locals=` would change s"),
        ("@njit(locals={'i': numba.uint16})\ndef f(x):\n    for i in range(len(x)): pass", "would change i"),
        ("@njit('f8(f8[:)')\ndef f(x): return x[0]", "cannot read"),
        ("@njit(unknown.signature())\ndef f(x): return x[0]", "unknown"),
        ("@numba.guvectorize(['f4[:], f4[:]'], '(n)->()')\ndef f(x, out): pass", "would change"),
    ],
)
def test_nothing_is_dropped_in_silence(build, source, complaint):
    with pytest.raises(BuildError, match=complaint) as caught:
        build(source, "f64[:]")
    assert caught.value.at.file.endswith("kernels.py") and caught.value.__cause__ is None


def test_declared_types_that_change_nothing(build):
    source = """
        @njit("f4(f4[::1], i8)", locals={"total": numba.types.float32, "i": numba.intp})
        def part(x, n):
            total = 0.0
            for i in range(n):
                total += x[i]
            return total

        @njit(numba.types.Tuple((numba.f4, numba.i4[:]))(numba.types.Array(numba.f4, 1, "C", readonly=True)))
        def f(x):
            return part(x, 2) + numba.float32(0.5), np.ones(1, numba.int32)
        """
    warnings = []
    total, ones = interpret(build(source, "f32[::1]", warnings=warnings), (np.arange(3, dtype=np.float32),))
    assert (total, total.dtype, ones.dtype, warnings) == (1.5, np.float32, np.int32, [])


@pytest.mark.parametrize(
    ("body", "signature", "said"),
    [
        ("s = 0.0\n    for v in x:\n        s += v\n    return s", "f32[:]", "start it as np.float64("),
        ("s = 0\n    for v in x:\n        s += v\n    return s", "uint8[:]", "start it as np.int64("),
        ("return x[0] * 0.1", "f32[:]", "in float64, but NumPy in float32"),
        ("return x * 0.1", "f32[:]", ".astype(np.float64)"),
        ("return x[0] - x[1]", "uint8[:]", "in uint64, but NumPy in uint8"),
        ("return x[0] * x[1]", "i32[:]", "np.int64(...)"),
        ("return x[0] - 1", "u64[:]", "in int64, but NumPy in uint64"),
        ("return x[0] + len(x.shape) + np.int64(1)", "u64[:]", "Numba computes this in int64"),
        ("s = np.float64(0)\n    for v in x:\n        s += v\n    return s", "f32[:]", None),
        ("return x * 2 + x[0] ** 2", "f32[:]", None),
        ("return x[0] * 0.1 + 1", "f64[:]", None),
        ("return (x[0] & 3) // x[1], x + x", "uint8[:]", None),
    ],
)
def test_where_numbas_arithmetic_differs(build, body, signature, said):
    warnings, plain = [], []
    build(f"@njit\ndef f(x):\n    {body}", signature, warnings=warnings)
    build(f"def f(x):\n    {body}", signature, warnings=plain)
    assert [said in str(one) for one in warnings] == [True] * bool(said) and not plain


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("out[at[i]] = x[i, 0]", "independent"),
        ("for k in range(at[i], at[i + 1]):\n            out[k] *= 2", "independent"),
        ("row = np.zeros(2)\n        row[0] = x[i, 0]\n        out[at[i]] = row.sum()", "independent"),
        ("out += x[i]", "serial"),
        ("out.reshape(1, -1)[0] += x[i]", "serial"),
        ("for k in range(at[i]):\n            out[k] += 1", "serial"),
    ],
)
def test_prange_vouches_for_all_but_array_reductions(build, body, kind):
    made = build(f"def f(x, at, out):\n    for i in prange(len(x)):\n        {body}", "f64[:, :], int[:], f64[::1]")
    assert next(stmt.kind for stmt in statements(made.body) if isinstance(stmt, For)) == kind


@pytest.mark.parametrize(
    ("options", "kind"), [("", "serial"), ("parallel=False", "serial"), ("parallel=unknown()", "independent")]
)
def test_prange_is_range_where_numba_would_not_thread_it(build, options, kind):
    made = build(f"@njit({options})\ndef f(x):\n    for i in prange(1, len(x)): x[i] += x[int(x[i])]", "f64[:]")
    assert next(stmt.kind for stmt in statements(made.body) if isinstance(stmt, For)) == kind


def test_prange_takes_bounds_of_any_integer_type(build):
    made = build("def f(x, n):\n    for i in prange(n - 1): x[i] = i", "f64[:], int")
    assert [stmt.kind for stmt in statements(made.body) if isinstance(stmt, For)] == ["independent"]


@pytest.mark.parametrize("count", [0, 2, 10])
def test_each_thread_has_a_run_of_iterations(build, count):
    source = """
        def me():
            return numba.get_thread_id()

        def f(n):
            sums, total = np.zeros(numba.get_num_threads()), 0
            for i in prange(1, 2 * n, 2):
                sums[me()] += i
                total += i
            return sums, total, me()
        """
    sums, total, outside = interpret(build(source, "int"), (count,))
    assert (len(sums), sums.sum(), total, outside) == (THREADS, count**2, count**2, 0)
    assert np.count_nonzero(sums) == min(count, THREADS)
    assert interpret(build(source, "int", parallel=False), (count,))[0].tolist() == [count**2]


def test_a_kernel_calls_vectorised_helpers(build):
    source = """
        @numba.vectorize(["f4(f4, f4)", "f8(f8, f8)"])
        def larger(a, b):
            return a if a > b else b

        @numba.guvectorize(["void(f8[:], f8[:], f8[:])"], "(n),()->()")
        def dot(row, scale, out):
            out[0] = row.sum() * scale[0]

        def f(x, y):
            into = np.empty(len(x))
            dot(x, y[:2], into)
            return larger(x, y), larger(x[0, 0], 7), dot(x, 2), into
        """
    x, y = np.arange(6).reshape(2, 3), np.array([4.0, 1, 3])
    both, one, sums, into = interpret(build(source, "int[:, :], f64[:]"), (x, y))
    np.testing.assert_array_equal(both, np.maximum(x, y), strict=True)
    assert (repr(one), sums.tolist(), into.tolist()) == ("np.float64(7.0)", [6, 24], [12, 12])
    both = interpret(build(source, "int[:, :], f64[:]"), (np.asfortranarray(x), y))[0]
    assert both.flags.f_contiguous and both.tolist() == np.maximum(x, y).tolist()


@pytest.mark.parametrize(
    ("layout", "signature", "complaint"),
    [
        ("(n)->", "f64[:]", "cannot read the layout"),
        ("(n)->(n)", "f64[:, :]", "does not fit"),
        ("(n),(n)->(n)", "f64[:]", "does not fit a signature of 1"),
        ("(n)->()", "f64[:]", "returns an array"),
        ("(n)->(n),(n)", "f64[:]", "does not fit"),
        ("()->()", "None", "takes numbers and arrays"),
    ],
)
def test_a_layout_that_does_not_fit(build, layout, signature, complaint):
    with pytest.raises(BuildError, match=complaint) as caught:
        build("def f(x): return x", signature, layout=layout)
    assert caught.value.__cause__ is None
