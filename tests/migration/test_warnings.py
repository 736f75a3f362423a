"""What Numba would do and a kernel does not is reported by every way in."""

import sys
import types

import pytest

import kernelbuild
from kernelbuild.cli import main

SOURCE = """
import kernelbuild, numba
from . import settings

@numba.vectorize(["f8(f8, f8)"], identity=settings.unknown())
def known(a, b):
    return a + b

@numba.njit(error_model="numpy", boundscheck=True, cache=True, nogil=True)
def _ratio(a, b):
    return a / b

@numba.njit("f8(f4[:])")
def first(x):
    return _ratio(float(x[0] * 0.1), 3.0)

@kernelbuild.jit(math="strict")
def careful(x):
    return x * 2
"""
KERNELS = 'known = "f64, f64"\nfirst = { signatures = "f32[:]", checks = false }\ncareful = ["float", "int"]'
TOLD = ["known has `identity=`", "_ratio has `error_model=`", "_ratio has `boundscheck=`", "careful has `math=`"]


def test_a_build_gives_the_warnings_of_check_whether_cached_or_not(project, capsys, monkeypatch):
    root = project(KERNELS, SOURCE, 'fallback = "python"', settings="")
    generate = ["generate", "--output", str(root / "out")]
    for command in (["check"], generate, generate, ["build", "--inplace"]):
        if "build" in command:
            monkeypatch.setenv("CC", "no-such-cc")
        assert main([*command, str(root)]) == 0
        shown = "".join(capsys.readouterr())
        assert shown.count("warning: ") == 5
        assert all(text in shown for text in (*TOLD, "Numba computes this in float64"))


def test_init_lists_them(project, capsys):
    root = project(KERNELS, SOURCE + "@numba.njit(pipeline_class=Own)\ndef untyped(x):\n    return x\n", settings="")
    (root / "pyproject.toml").unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert main(["init", "src/pkg/kernels.py", "--dry-run"]) == 0
    shown = capsys.readouterr().out
    assert [shown.count(text) for text in (*TOLD[:2], "untyped has `pipeline_class=`")] == [1, 1, 1]


def test_jit_module_decorates_the_functions_above_it(project, capsys):
    source = "import numba\ndef scale(x, by):\n    return x / by\nnumba.jit_module(error_model='numpy')\n"
    assert main(["check", str(project(source=source))]) == 0
    assert "scale has `error_model=`" in capsys.readouterr().err


def ratio(a, b):
    return a / b


def test_compile_and_jit_warn():
    attributes = {"py_func": staticmethod(ratio), "_can_compile": True, "locals": {}, "__module__": "numba.core"}
    marked = type("Dispatcher", (), {**attributes, "targetoptions": {"error_model": "numpy"}})()
    with pytest.warns(UserWarning, match="ratio has `error_model=`") as told:
        kernelbuild.compile(marked, "float, float")
    assert told[0].filename == __file__
    with pytest.warns(UserWarning, match="ratio has `error_model=`"):
        assert kernelbuild.jit(lambda a: marked(a, 2.0))(1.0) == 0.5


PLACEHOLDER = "import numba\ndef halve(v):\n    pass\ndef scale(x, by):\n    return halve(x) * by\n"


@pytest.mark.parametrize(
    "files",
    [
        {"source": PLACEHOLDER + "@numba.extending.overload(halve)\ndef _(v): ..."},
        {"source": PLACEHOLDER + "from numba.extending import overload as over\nover(halve, inline='always')(print)"},
        {"source": PLACEHOLDER + "def late():\n    from numba.extending import overload\n    overload(halve)(print)"},
        {"other": "from numba.extending import *\nfrom . import kernels\n@type_callable(kernels.halve)\ndef _(c): ..."},
    ],
)
def test_a_function_with_an_overload_is_refused(project, capsys, files):
    assert main(["check", str(project(**{"source": PLACEHOLDER, **files}))]) == 1
    shown = capsys.readouterr().err
    assert shown.count("error: ") == 1 and "does not run the body of halve" in shown and "declared here" in shown


def test_other_overloads_do_no_harm(project):
    other = """
import numpy as np
from numba.extending import overload
@overload(np.abs)
def _(x): ...
@overload(unknown)
def _(x): ...
"""
    source = "import numba, numpy as np\ndef scale(x, by):\n    return np.abs(x) * by\n"
    assert main(["check", str(project(source=source, other=other, broken="overload(("))]) == 0


def test_a_live_function_with_an_overload_is_refused(monkeypatch):
    def registering(qualified):
        def typer(a, b): ...

        typer.__qualname__ = qualified
        kind = types.SimpleNamespace(templates=[types.SimpleNamespace(_overload_func=typer)])
        templates = types.SimpleNamespace(builtin_registry=types.SimpleNamespace(globals=[(ratio, kind)]))
        monkeypatch.setitem(sys.modules, "numba.core.typing.templates", templates)

    registering("register_jitable.<locals>.wrap.<locals>.ov_wrap")
    assert kernelbuild.compile(ratio, "float, float")(1.0, 2.0) == 0.5
    registering("own")
    with pytest.raises(kernelbuild.BuildError, match="does not run the body of ratio"):
        kernelbuild.compile(lambda a: ratio(a, a), "float")
