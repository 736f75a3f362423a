"""Extensions built from IR text, called as a user would call them."""

import importlib.util
import inspect
import os
import pickle
import subprocess
import sys
import sysconfig
import tracemalloc

import numpy as np
import pytest

from kernelbuild.codegen.extension import Entry, Overload, extension_sources, stub
from kernelbuild.codegen.processors import PORTABLE
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.program import Program
from kernelbuild.core.signature import ArrayType, Axis, NumpyScalar, PythonScalar, StringType, TupleType
from kernelbuild.plugins.cpu_openmp.renderer import CRenderer

COMPILER = os.environ.get("CC", "cc")
VECTOR = ArrayType(np.dtype("f8"), (Axis(),))
SCALE = """
def scale(x: array(f64, [n], [s], w), a: f64) -> 'object':
    y = allocate(f64, [n])
    launch(loop, [x, y, s, a], 0, n, cast(f64, n) * 10.0)
    push('array', 'float64', [y, 0, -1, True, n, 1])

@kernel(b, e)
def loop(x: buffer(f64), y: buffer(f64), s: int, a: f64):
    for i in range(b, e):
        check(0.0 <= x[i * s], 'ValueError', 'negative at {}', ['int'], [i])
        y[i] = x[i * s] * a
"""
RESULTS = """
def results(x: array(f64, [n], [s], w), m: int) -> 'object':
    y = allocate(f64, [m])
    push('array', 'float64', [x, 0, 0, w, n, s])
    push('array', 'float64', [x, s, -1, w, n - 1, s])
    push('array', 'float64', [y, 1, -1, True, m - 1, 1])
    push('constant', 'None', [])
    push('tuple', 'Results same tail part nothing', [4])
"""
OWNERS = """
def owners(n: int) -> 'object':
    t = table(f64, [2], '000000000000f03f0000000000000040')
    p = pointer(f64)
    point(p, t, 0)
    kept = allocate(i64, [0])
    for i in range(0, n):
        old = view(f64, p, 0, [], [])
        new = allocate(f64, [2])
        launch(step, [old, new, i], 0, 2, 1.0)
        point(p, new, 0)
        keep(kept, i, new, 0)
        release(new)
    last = view(f64, p, 0, [], [])
    push('array', 'float64', [last, 0, -1, True, 2, 1])
    push('array', 'float64', [last, 0, -1, True, 2, 1])
    if 0 < n:
        fetch(p, kept, 0)
    first = view(f64, p, 0, [], [])
    push('array', 'float64', [first, 0, -1, True, 2, 1])
    [depth] = call(count, [int], [n])
    print('{} deep', ['int'], [depth])
    push('list', '', [3])

@routine(r=int)
def count(k: int):
    if 0 < k:
        [below] = call(count, [int], [k - 1])
        r = below + 1

@kernel(b, e)
def step(x: buffer(f64), y: buffer(f64), m: int):
    for j in range(b, e):
        scratch = allocate(f64, [m + j * 100 + 1])
        scratch[m + j * 100] = x[j]
        y[j] = scratch[m + j * 100] + 1.0
"""
COMPLEX = """
def part(z: array(f32, [n, 2], [s, 1], w), re: f32, im: f32) -> 'object':
    push('constant', "'last'", [])
    push('array', 'complex64', [z, (n - 1) * s, -1, w, 1, s])
    push('constant', "'swapped'", [])
    push('scalar', 'numpy.complex64', [im, re])
    push('dict', '', [2])
"""
ECHO = "def {0}(x: {1}) -> 'object':\n    push('scalar', {2!r}, [x])\n"


def overload(text, *signature):
    function = parse_ir(text)
    return Overload(signature, Program(function, {"baseline": function.kernels}))


def entries():
    echoes = (
        overload(ECHO.format("echo_int", "int", "int"), PythonScalar("int")),
        overload(ECHO.format("echo_f32", "f32", "numpy.float32"), NumpyScalar(np.dtype("f4"))),
        overload(ECHO.format("echo_str", "int", "str"), StringType()),
    )
    scale, results = overload(SCALE, VECTOR, PythonScalar("float")), overload(RESULTS, VECTOR, PythonScalar("int"))
    single = np.dtype("c8")
    part = overload(COMPLEX, TupleType((ArrayType(single, (Axis(),)), NumpyScalar(single))))
    return [
        Entry("owners", None, inspect.signature(lambda n: 0), (overload(OWNERS, PythonScalar("int")),)),
        Entry("part", None, inspect.signature(lambda pair: 0), (part,)),
        Entry("scale", 'Scales "é" ??/', inspect.signature(lambda x, a=2.0: 0), (scale,)),
        Entry("results", None, inspect.signature(lambda x, m: 0), (results,)),
        Entry("echo", None, inspect.signature(lambda x, unused=0.5: 0), echoes),
    ]


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder, exported = tmp_path_factory.mktemp("extension"), entries()
    sources = extension_sources("sample", exported, [PORTABLE], threads=True)
    kernels = [kernel for entry in exported for item in entry.overloads for kernel in item.program.host.kernels]
    sources.append(CRenderer().render("kernels", kernels, (), PORTABLE))
    common = ["-fPIC", "-Wall", "-Werror", "-isystem", sysconfig.get_path("include"), "-isystem", np.get_include()]
    for source in sources:
        (folder / f"{source.name}.c").write_text(source.text)
        subprocess.run([COMPILER, "-c", *common, *source.flags, f"{source.name}.c"], cwd=folder, check=True)
    subprocess.run([COMPILER, "-shared", "-fopenmp", *folder.glob("*.o"), "-o", folder / "sample.so"], check=True)
    spec = importlib.util.spec_from_file_location("sample", folder / "sample.so")
    sys.modules["sample"] = loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    yield loaded
    del sys.modules["sample"]


@pytest.mark.parametrize("size", [0, 1, 7, 100_001])
def test_results_are_ordinary_arrays(module, size):
    x = np.arange(2.0 * size)[::-2]
    y = module.scale(a=3, x=x)
    assert y.flags.owndata and y.flags.writeable
    y.resize(size + 5, refcheck=False)
    np.testing.assert_array_equal(y[:size], 3 * x)


@pytest.mark.parametrize("size", [3, 100_001])
def test_numpy_allocates_the_results(module, size):
    from numpy._core.multiarray import get_handler_name

    x, usual = np.ones(size), get_handler_name()
    tracemalloc.start()
    try:
        y = module.scale(x)
        traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    assert [trace.size for trace in traces.traces] == [y.nbytes] and get_handler_name() == usual
    part = module.results(x, size).part
    assert part.ctypes.data == part.base.ctypes.data + 8 and part.base.flags.owndata


def test_the_earliest_failure_is_raised(module):
    x = np.ones(100_000)
    x[[49_999, 50_000]] = -1
    with pytest.raises(ValueError, match="negative at 49999"):
        module.scale(x)


def test_arguments_and_views_keep_their_identity(module):
    x = np.arange(4.0)
    before = sys.getrefcount(x)
    result = module.results(x, 5)
    assert result.same is x and result.tail.base is x and result.nothing is None
    assert result.tail.tolist() == [1, 2, 3] and result.part.base.shape == (5,)
    del result
    assert sys.getrefcount(x) == before


@pytest.mark.parametrize(("size", "error"), [(2**55, MemoryError), (2**62, ValueError), (2**64, OverflowError)])
def test_impossible_sizes(module, size, error):
    with pytest.raises(error):
        module.results(np.ones(2), size)


@pytest.mark.parametrize(("given", "kind"), [(3, int), (np.int8(3), int), (1.5, np.float32), ("é", str)])
def test_scalars_choose_their_signature(module, given, kind):
    result = module.echo(given, float("0.5"))
    assert type(result) is kind and result == given


@pytest.mark.parametrize(
    "x", [[1.0], np.ones(2, "f4"), np.ones(2, ">f8"), np.ma.ones(2), np.ones((2, 2)), np.ones(17, "u1")[1:].view("f8")]
)
def test_other_arguments_are_refused(module, x):
    with pytest.raises(TypeError, match=r"(?s)given:.*scale\(x: f64\[:\], a: float = 2.0\)"):
        module.scale(x)


@pytest.mark.parametrize(("args", "keywords"), [((), {}), ((1, 0.25), {}), ((1,), {"x": 1}), ((1,), {"y": 1})])
def test_wrong_calls_are_refused(module, args, keywords):
    with pytest.raises(TypeError, match="no signature of echo"):
        module.echo(*args, **keywords)


@pytest.mark.parametrize("n", [0, 1, 40])
def test_buffers_live_while_something_refers_to_them(module, n, capsys):
    last, again, first = module.owners(n)
    assert last.tolist() == [1 + n, 2 + n] and first.tolist() == [1 + bool(n), 2 + bool(n)]
    assert (last is again) == (n > 0), "a table is copied each time"
    assert capsys.readouterr().out == f"{n} deep"


def test_recursion_is_bounded(module):
    with pytest.raises(RecursionError):
        module.owners(sys.getrecursionlimit() + 1)


@pytest.mark.parametrize("scalar", [np.complex64(1 + 2j), 1 + 2j])
def test_complex_numbers_are_pairs(module, scalar):
    result = module.part(((np.arange(5) * 1j).astype("c8")[::2], scalar))
    assert result["last"].tolist() == [4j] and result["swapped"] == 2 + 1j


def test_functions_look_like_their_source(module):
    assert str(inspect.signature(module.scale)) == "(x, a=2.0)"
    assert module.scale.__doc__ == 'Scales "é" ??/'
    assert pickle.loads(pickle.dumps(module.scale)) is module.scale
    assert module.__isa__ == "baseline"


def run(module, script, **environment):
    folder, environment = os.path.dirname(module.__file__), {**os.environ, **environment}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60)


def test_a_forked_child_does_not_hang(module):
    script = (
        "import os, signal, numpy, sample; x = numpy.ones(10**5); sample.scale(x)\n"
        "if os.fork(): os.wait()\n"
        "else: signal.alarm(30); print(sample.scale(x).sum())"
    )
    assert run(module, script, OMP_NUM_THREADS="2").stdout == "200000.0\n"


def test_an_unknown_instruction_set_is_named(module):
    assert "KERNELBUILD_ISA is 'mmx'" in run(module, "import sample", KERNELBUILD_ISA="mmx").stderr


def test_the_stub_has_an_overload_for_each_signature():
    text = stub(entries())
    compile(text, "sample.pyi", "exec")
    assert text.count("@typing.overload") == 3
