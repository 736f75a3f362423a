import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import sympy

from kernelbuild import BuildError
from kernelbuild.cli import main
from kernelbuild.registry import installed
from kernelbuild.settings.options import keyword_options
from kernelbuild.settings.project import load_project
from kernelbuild.stencil import (
    AUTO,
    Assignment,
    CreateKernelConfig,
    Field,
    GpuKernel,
    Reduction,
    create_kernel,
    get_driver,
    lookup,
)
from kernelbuild.testing import assert_same, interpreted

ROOT = Path(__file__).parents[2]
u, v = Field("u", 2), Field("v", 2)
f = Field("f", 2, (2,))
x, y = sympy.symbols("x y")
SHIFT = Assignment(v.center, u[1, 0] - u[0, -2])


def grid(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.5, 1, shape)


def test_the_manuals_example():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "stencils.md").read_text(), re.DOTALL)[1]
    exec(code, variables := {})
    assert variables["new"][5, 4:7].tolist() == [0.25, 0.5, 0.25]
    assert [(one.name, one.type) for one in variables["kernel"].parameters] == [
        ("u", "f64[:, :]"),
        ("v", "f64[:, :]"),
        ("alpha", "f64"),
    ]


@pytest.mark.parametrize(
    ("options", "cells"),
    [
        ({}, np.s_[2:-2, 2:-2]),
        ({"ghost_layers": (1, 3)}, np.s_[1:-1, 3:-3]),
        ({"ghost_layers": [(0, 1), (2, 0)]}, np.s_[:-1, 2:]),
        ({"iteration_slice": np.s_[-3, 2:99:3]}, np.s_[-3, 2::3]),
    ],
)
def test_the_cells_that_are_visited(options, cells):
    old, new, expected = grid(7, 12), np.zeros((7, 12)), np.zeros((7, 12))
    expected[cells] = (np.roll(old, -1, 0) - np.roll(old, 2, 1))[cells]
    create_kernel(SHIFT, **options).py_func(old, new)
    assert np.array_equal(new, expected)


@pytest.mark.parametrize("row", [7, -8])
def test_a_position_outside_the_fields_is_not_skipped(row):
    with pytest.raises(IndexError, match="`iteration_slice` is outside"):
        create_kernel({v.center: 1}, iteration_slice=np.s_[row, :]).py_func(np.zeros((7, 2)))


def test_a_slice_with_a_symbol_never_wraps_round():
    kernel = create_kernel(SHIFT, iteration_slice=np.s_[:-1, x:])
    native = kernel.compile()
    for start in (2, -3, 1):
        assert_same(kernel.py_func, native, grid(7, 40), np.zeros((7, 40)), start + (start == 1) * 99)
    with pytest.raises(IndexError, match="outside the field u"):
        native(grid(7, 9), np.zeros((7, 9)), 1)
    with pytest.raises(ValueError, match="u and v differ in shape"):
        native(grid(7, 9), np.zeros((7, 8)), 2)


@pytest.mark.parametrize("layout", ["c", "f", "soa"])
def test_layouts_and_threads_and_vectors(layout):
    a, b = (Field(name, 3, (2,), dtype="float32", layout=layout) for name in "ab")
    steps = [(b(0), a[1, 0, 0](1) * x - a[0, 0, -1](0)), (b(1), a[0, 1, 0](0) / 3), Reduction(y, "min", a(0))]
    cpu = {"openmp": {"threads": 3, "collapse": 3, "schedule": "dynamic"}, "vectorize": {"lanes": 4}}
    kernel = create_kernel(steps, default_dtype="float32", cpu=cpu)
    assert "kb_f32x4" in kernel.source
    native, old, new = kernel.compile(), a.zeros((30, 41, 52)), b.zeros((30, 41, 52))
    old[...] = grid(30, 41, 52, 2)
    for given in (old, old[::-1].copy()):
        assert native(a=given, b=new, x=2) == given[1:-1, 1:-1, 1:-1, 0].min()
        assert np.array_equal(new[1:-1, 1:-1, 1:-1, 0], given[2:, 1:-1, 1:-1, 1] * 2 - given[1:-1, 1:-1, :-2, 0])


@pytest.mark.parametrize(
    "expression",
    [
        1 / x**2 - x ** sympy.Rational(3, 2) / (y * (1 + x)) - x**y + x ** sympy.Rational(-1, 2) - sympy.pi,
        sympy.Piecewise((x, (x > 0.7) & ~(y > 0.8) | sympy.Eq(x, y)), (-y, x < 0.6), (2, True)),
        sympy.Max(x, y, 0.8) - sympy.Min(x, 0.7) * sympy.atan2(x, -y) + sympy.erf(x) + sympy.floor(9 * y) % 4,
    ],
)
def test_expressions_mean_what_they_do_in_sympy(expression):
    kernel = create_kernel({v.center: expression.subs({x: u.center, y: u[0, 1]})})
    old, new = grid(3, 30), np.zeros((3, 30))
    kernel.compile()(old, new)
    expected = [float(expression.subs({x: a, y: b})) for a, b in zip(old[1, 1:-1], old[1, 2:], strict=True)]
    assert np.allclose(new[1, 1:-1], expected, 1e-13, 1e-14)


NARROW = {"a": np.uint8([200, 3, 0]), "m": np.ones(3, bool), "n": np.int32([-1, 100_000, 0]), "w": np.int64([-2, 1, 0])}
a, m, n, w = (Field(name, 1, dtype=array.dtype).center for name, array in NARROW.items())


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (m - a, [-199, -2, 1]),
        (-a * a, [-40_000, -9, 0]),
        (sympy.sqrt(a), np.sqrt([200, 3, 0])),
        (m + x + y, [3, 2, 1]),
        (1 / n**2, [1, 1e-10, np.inf]),
        (2**w + a**9, [200.0**9, 2 + 3**9, 1]),
        (10**25 * a, [2e27, 3e25, 0]),
        (sympy.Heaviside(n) + sympy.Pow(a, 0, evaluate=False), [1, 2, 1.5]),
        (sympy.tan(sympy.pi / 2 - m), [1 / np.tan(1)] * 3),
        (sympy.Piecewise((lookup([5, 7], w), w >= 0), (0, True)), [0, 7, 5]),
        (sympy.Piecewise((a.field[w], w >= 0), (-1, True)), [-1, 0, 0]),
    ],
)
def test_integers_and_truth_values_are_numbers(expression, expected):
    kernel = create_kernel([(x, a > 100), (y, a > 1), (Field("v", 1).center, expression)], ghost_layers=0)
    for function in (kernel.py_func, interpreted(kernel.py_func, kernel.signatures[-1])):
        new = np.zeros(3)
        function(*(NARROW.get(one.name, new) for one in kernel.parameters))
        assert np.allclose(new, expected, 1e-15, 0)


def test_the_index_of_a_table_is_an_integer_inside_it():
    kernel = create_kernel({v.center: lookup([5, 7], x)})
    assert kernel.parameters[1].type == "int"
    with pytest.raises(IndexError, match="outside a table"):
        kernel.py_func(np.zeros((1, 1)), -1)
    with pytest.raises(BuildError, match="has no item 2"):
        lookup([5, 7], 2)


def test_awkward_names_stay_names():
    odd = sympy.symbols(["lambda", "np", "i", "\\omega_{1}"]) + [sympy.Symbol("x'); import os #")]  # noqa: RUF005
    kernel = create_kernel([(sympy.Symbol("range"), sum(odd)), (v.center, sympy.Symbol("range"))])
    kernel.py_func(new := np.zeros((2, 2)), 1, 2, 3, 4, 5)
    assert (new == 15).all()


def test_fields_of_one_name_stay_apart_in_sympy():
    assert Field("u", 2, dtype="float32").center != u.center
    assert pickle.loads(pickle.dumps(2 * f[1, 0](1))) == copy.deepcopy(2 * f[1, 0](1)) == 2 * f[1, 0](1)


def test_a_sparse_kernel():
    cells = Field("cells", 1, (3,))
    step = Assignment(v.center, u[lookup([-1, 1], cells(2)), 0])
    native = create_kernel(step, index_field=cells, index_dtype="int16").compile()
    old, new = grid(4, 4), np.zeros((4, 4))
    native(cells=np.array([[1, 2, 0], [2, 0, 1]], np.int16), u=old, v=new)
    assert (new[1, 2], new[2, 0], np.count_nonzero(new)) == (old[0, 2], old[3, 0], 2)
    for outside in ([0, 0, 0], [3, 0, 1], [1, -1, 0]):
        with pytest.raises(IndexError):
            native(cells=np.array([outside], np.int16), u=old, v=new)


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([(v.center, 1), (v[1, 0], 2)], {}, "written at two offsets: v[0, 0] and v[1, 0]"),
        ([(u.center, u[0, 1])], {}, "written at u[0, 0] and read at u[0, 1]"),
        ([(f(0), f[1, 0](x))], {}, "read at f[1, 0](x)"),
        (SHIFT, {"ghost_layers": 1}, "u[0, -2] needs 2 at the lower end of axis 1"),
        (SHIFT, {"ghost_layers": (1, 2, 3)}, "`ghost_layers` cannot be"),
        (SHIFT, {"ghost_layers": 2, "iteration_slice": np.s_[:, :]}, "`ghost_layers` and `iteration_slice` conflict"),
        (SHIFT, {"ghost_layer": 2}, "did you mean `ghost_layers`"),
        (SHIFT, {"cpu": {"openmp": {"thread": 2}}}, "unknown option `cpu.openmp.thread`"),
        (SHIFT, {"cpu": {"openmp": {"threads": 2, "enable": False}}}, "`threads` conflicts with `enable = false`"),
        (SHIFT, {"target": "cpu_openmp", "gpu": {"block": (8, 8)}}, "conflict with the target"),
        (SHIFT, {"default_dtype": "longdouble"}, "`default_dtype` cannot be"),
        (SHIFT, {"default_dtype": "floaty"}, "not a dtype"),
        ([(v.center, x), (x, 1)], {}, "x is read before"),
        ([(x, 1), (x, 2), SHIFT], {}, "x is assigned twice"),
        ([Reduction(x, "+", u.center), (v.center, x)], {}, "known only after the last cell"),
        ([(v.center, sympy.besselj(0, u.center))], {}, "cannot compute besselj"),
        ([(x, 2), SHIFT], {"iteration_slice": np.s_[:x, :]}, "has a value only inside a cell"),
        ([(v.center, f.center)], {}, "needs an index"),
        ([(v.center, Field("w", 3).center)], {}, "different numbers of spatial axes"),
    ],
)
def test_errors(steps, options, message):
    with pytest.raises(BuildError) as caught:
        create_kernel(steps, **options)
    assert message in str(caught.value)


def test_the_checks_can_be_waived_and_know_components_apart():
    create_kernel([(f(0), f[1, 0](1))])
    assert "kernelbuild: parallel" in create_kernel([(u.center, u[0, 1])], skip_independence_check=True).python
    kernel = create_kernel([(v.center, 1), (v[1, 0], u.center)], allow_double_writes=True)
    assert_same(kernel.py_func, kernel.compile(), grid(300, 200), np.zeros((300, 200)))


def test_a_config_fills_the_objects_that_pyproject_does(project):
    config = CreateKernelConfig()
    assert config.cpu.vectorize.lanes is config.ghost_layers is AUTO
    config.cpu.openmp.threads = 2
    config.cpu.vectorize.non_temporal_stores = True
    kernels = 'scale = { signatures = "f64[:], float", cpu.vectorize.non-temporal-stores = true }'
    [module] = load_project(project(kernels, top="cpu.openmp.threads = 2"), installed()).modules
    own = keyword_options(create_kernel(SHIFT, config).options, installed().target("cpu_openmp"))
    assert own == module.kernels[0].options["cpu_openmp"]


def test_the_driver_shows_each_stage_and_jit_is_honoured():
    driver = get_driver(CreateKernelConfig(jit=lambda kernel: kernel.name, cpu={"vectorize": {"enable": False}}))
    assert driver(SHIFT).compile() == "kernel"
    stages = driver.stages
    assert list(stages)[:3] == ["assignments", "python", "frontend"]
    assert "threaded" in stages["schedule"] and "ramp" not in stages["vectorise"]
    with pytest.raises(BuildError, match="jit=False"):
        create_kernel(SHIFT, jit=False).compile()


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_a_gpu_kernel_has_launch_sizes(target):
    kernel = create_kernel(SHIFT, target=target, gpu={"indexing": "linear3d", "block": (32, 4)})
    assert isinstance(kernel, GpuKernel)
    [launch] = kernel.launches
    assert [size.value for size in launch.block[:2]] == [32, 4]
    assert "_n1" in str(launch.grid[0])


def test_a_generator_is_built_and_conserves_mass(python, tmp_path):
    python("-m", "kernelbuild", "build", ROOT / "benchmarks" / "lattice", "--into", tmp_path)
    program = f"""
import sys, numpy as np
from lattice._fast import step, walls
assert "sympy" not in sys.modules
sys.path.append({str(ROOT / "benchmarks" / "lattice")!r})
from equations import DIRECTIONS
src = np.asfortranarray(np.random.default_rng(0).uniform(0.04, 0.06, (21, 6, 5, 19)))
dst, cells = np.zeros_like(src), np.argwhere(np.ones((19, 4, 3))) + 1
links = [(*x, q) for x in cells for q, c in enumerate(DIRECTIONS) if min(x + c) < 1 or (x + c > (19, 4, 3)).any()]
walls(links=np.array(links, np.int32), src=src)
step(src=src, dst=dst, omega=1.3)
print(abs(dst.sum() / src[1:-1, 1:-1, 1:-1].sum() - 1) < 1e-13)
"""
    assert python("-c", program, cwd=tmp_path) == "True\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def make():\n    yield 1 / 0\n", "raised ZeroDivisionError"),
        ("def make():\n    yield 1\n", "gave 1"),
        ("def other(): pass\n", "has no function named make"),
    ],
)
def test_a_generator_that_fails_is_named(project, capsys, source, message):
    root = project("", source)
    text = (root / "pyproject.toml").read_text()
    (root / "pyproject.toml").write_text(text.replace("[tool.kernelbuild.modules.kernels]", 'generator = "make"'))
    assert main(["check", str(root)]) == 1
    assert message in capsys.readouterr().err
