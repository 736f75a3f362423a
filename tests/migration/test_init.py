"""`kernelbuild init`: what it carries over, what it lists, and what it leaves alone."""

import json
import textwrap
import tomllib
from importlib import metadata

import pytest

from kernelbuild.cli import main


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg" / "__init__.py").touch()

    def run(source, *arguments, file="pkg/code.py", status=0):
        (tmp_path / file).write_text(textwrap.dedent(source))
        assert main(["init", file, *arguments]) == status
        return "".join(capsys.readouterr())

    return run


def kernels(at=0):
    with open("pyproject.toml", "rb") as file:
        return tomllib.load(file)["tool"]["kernelbuild"]["modules"][at]["kernels"]


def test_pythran_exports(init):
    said = init("""
        #pythran export a(float32[:,3] order(F) or int[][], (int, float)), b(uint8[::],
        #    str?)
        # pythran export b(complex128[], None)
        #pythran export c(int list)
        #pythran export c(str:int dict)
        #pythran export TABLE
        #pythran export absent(int)
        #pythran export d(float128)
        NOTE = "#pythran export quoted(int)"
        def a(x, pair): return x.sum() * pair[1]
        def b(x, mode="x"):
            #omp parallel for
            return x
        def c(x): return x
        def d(x): return x
        def other(x: int): return x
        """)
    assert kernels() == {
        "a": "float32[:, 3] | int[:, :], (int, float)",
        "b": ["uint8[:], str", "uint8[:]", "c128[:], None"],
    }
    for text in ("py:5: c: a kernel cannot take a list", "a dict", "TABLE", "absent", "float128", "#omp"):
        assert text in said
    assert "quoted" not in said and main(["check"]) == 0


def test_numba_signatures(init, capsys):
    said = init("""
        import numba as nb, kernelbuild
        @nb.njit(["f8(f8[:, ::1], i8)", (nb.f4[:, :], nb.f8)], fastmath=True)
        def a(x, n): return _helper(x[0, 0]) * n
        @nb.njit
        def _helper(x): return x
        @nb.njit
        def lazy(x, steps=3): return x
        @nb.njit("f4(f8)")
        def narrowing(x): return x
        @nb.guvectorize([(nb.f8[:], nb.f8, nb.f8[:])], "(n),()->()")
        def g(x, by, out): out[0] = x.sum() * by
        @nb.stencil
        def s(x): return x[0]
        @kernelbuild.jit(checks=False)
        def k(x: "f32[:]"): return x * 0.1
        @nb.njit("(f4[:],)")
        def total(x):
            s = 0.0
            for v in x: s += v
            return s
        """)
    assert kernels() == {
        "a": {"signatures": ["f64[:, ::1], int", "f32[:, :], f64"], "math": "fast"},
        "g": "f64[:], f64, f64[:]",
        "k": {"signatures": "f32[:]", "checks": False},
        "total": "f32[:]",
    }
    for text in ("lazy: finish", "would change its result", "decorator nb.stencil", "differs from NumPy's in 1 place"):
        assert text in said
    assert "_helper" not in said and main(["check"]) == 0
    out, err = capsys.readouterr()
    assert "and 1 warning" in out and "warning: s starts as a Python number" in err and "in total(f32[:])" in err


def test_annotations(init, tmp_path):
    said = init("""
        from typing import Literal, Optional
        import numpy as np, numpy.typing as npt
        def a(n: Optional[int], y: np.float32, how: Literal["up", "down"], pair: "tuple[int, bool]", by=0.5): return y
        def b(x: npt.NDArray[np.float64], names: list[str], n: int): return n
        def c(path: str): return open(path)
        def _private(n: int): return n
        """)
    assert kernels() == {"a": "int | None, np.float32, 'up' | 'down', (int, bool), float"}
    assert "gives no rank" in said and "a kernel cannot call" in said and "_private" not in said
    assert '# b = "?, ?, int"' in (tmp_path / "pyproject.toml").read_text() and main(["check"]) == 0


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "tables",
    [
        "",
        "[tool.kernelbuild]\n",
        "[tool.kernelbuild]\nmath = 'strict'  # careful\n\n# about ruff\n[tool.ruff]\nline-length = 99\n",
        "[tool.ruff]\nline-length = 99\n[other]\nx = 1\n[tool.mypy]\nstrict = true  # last",
        "[tool.kernelbuild]\nmodules = []  # none yet\n",
    ],
)
def test_the_file_keeps_what_it_holds(init, tmp_path, tables, newline):
    path = tmp_path / "pyproject.toml"
    head = "# Top.\n[build-system]\nrequires = [\n    'hatchling',  # why\n]\nbuild-backend = 'hatchling.build'\n\n"
    path.write_bytes((head + tables).replace("\n", newline).encode())
    assert "does not run kernelbuild" in init("def f(n: int): return n\ndef later(x): return x")
    init("def g(n: float): return n", file="pkg/more.py")
    init("def f(n: bool): return n\ndef later(x): return x\ndef h(n: int): return n")
    text = path.read_bytes()
    assert (kernels(0), kernels(1)) == ({"f": "int", "h": "int"}, {"g": "float"})
    assert (
        "added 0 kernels" in init("def f(n: int): return n\ndef later(x): return x\nh = f")
        and path.read_bytes() == text
    )
    lines = iter(text.decode().split(newline))
    assert all(line in lines for line in (head + tables).splitlines() if "modules" not in line)
    assert main(["check"]) == 0


@pytest.mark.parametrize(
    "listed",
    [
        "",
        "kernels.f = 'int'\n",
        "kernels.f = 'int'\nkernels.g = 'int'\n",
        "[tool.kernelbuild.modules.kernels]\nf = 'int'\n",
    ],
)
def test_a_module_grows_above_the_next_tables_comment(init, tmp_path, listed):
    path, after = tmp_path / "pyproject.toml", "\n# about ruff\n[tool.ruff]\n"
    path.write_text(f"[[tool.kernelbuild.modules]]\nname = 'pkg._fast'\nsource = 'pkg/code.py'\n{listed}{after}")
    init("".join(f"def {name}(n: int): return n\n" for name in "fgh") + "def later(x): return x")
    assert kernels() == dict.fromkeys("fgh", "int") and after in path.read_text()


def test_nothing_is_written_after_an_error_or_in_a_dry_run(init, tmp_path):
    path = tmp_path / "pyproject.toml"
    assert "no function to compile" in init("X = 1", status=1)
    assert "code.py:1" in init("def f(:", status=1)
    assert "not a Python file" in init("", file="notes.txt", status=1)
    assert "outside the project" in init("def f(): pass", "--project", "elsewhere", status=1)
    assert 'name = "pkg.quick"' in init("def f(n: int): pass", "--dry-run", "--name", "pkg.quick")
    assert not path.exists()
    for text, complaint in (
        ("[project", "invalid TOML"),
        ("tool = 3", "cannot add to the tables"),
        ("project = 3", "wrong type"),
        ("[build-system]\nbuild-backend = 3", "wrong type"),
        ("tool = { ruff = {} }", "ordinary [headers]"),
    ):
        path.write_text(text)
        assert complaint in init("def f(n: int): pass", status=1) and path.read_text() == text


@pytest.mark.parametrize("backend", [None, "scikit_build_core.build", "kernelbuild.build"])
def test_a_cmake_project_is_told_of_find_package(init, tmp_path, backend):
    (tmp_path / "CMakeLists.txt").write_text("project(pkg C)\n")
    if backend:
        (tmp_path / "pyproject.toml").write_text(f"[build-system]\nbuild-backend = '{backend}'\n")
    assert "find_package(kernelbuild REQUIRED)" in init("def f(n: int): return n")
    assert (backend or "scikit_build_core.build") in (tmp_path / "pyproject.toml").read_text()
    (tmp_path / "CMakeLists.txt").write_text("project(pkg C)\nkernelbuild_add_modules()\n")
    assert "find_package" not in init("def f(n: int): return n")


GIT = {"url": "https://example.com/kb.git", "vcs_info": {"vcs": "git", "commit_id": "1f", "requested_revision": "main"}}


@pytest.mark.parametrize(
    ("origin", "url", "note"),
    [
        (GIT, "git+https://example.com/kb.git@1f", None),
        (GIT | {"subdirectory": "kb"}, "git+https://example.com/kb.git@1f#subdirectory=kb", None),
        ({"url": "https://example.com/kb.whl", "archive_info": {}}, "https://example.com/kb.whl", None),
        ({"url": "file:///my%20kb", "dir_info": {"editable": True}}, "file:///my%20kb", "give its git URL"),
        (None, None, 'write "kernelbuild @ git+URL"'),
    ],
)
def test_requires_says_where_kernelbuild_came_from(init, tmp_path, monkeypatch, origin, url, note):
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.Distribution.at(tmp_path))
    said = init("def f(n: int): return n")
    requires = tomllib.loads((tmp_path / "pyproject.toml").read_text())["build-system"]["requires"]
    assert requires == [f"kernelbuild @ {url}"] * bool(url)
    assert note in said if note else "`requires`" not in said


@pytest.mark.parametrize(
    ("requirement", "status", "said"),
    [("KernelBuild>=0.1", 0, "is not on PyPI"), ("two words", 1, "invalid requirement")],
)
def test_a_doubtful_requirement_is_kept_and_named(init, tmp_path, requirement, status, said):
    (path := tmp_path / "pyproject.toml").write_text(f"[build-system]\nrequires = ['{requirement}']\n")
    assert said in init("def f(n: int): return n", status=status)
    assert tomllib.loads(path.read_text())["build-system"]["requires"] == [requirement]
