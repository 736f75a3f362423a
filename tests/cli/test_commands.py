"""Each command, run as a user would."""

import json
from functools import partial

import pytest

from kernelbuild.cli import main

PLUGIN = """
from dataclasses import dataclass
from kernelbuild import hooks

@dataclass(frozen=True)
class Absent:
    name = "absent"
    summary = "a device that is not here"
    capabilities = hooks.Capabilities()
    def instruction_sets(self, machine): return [hooks.InstructionSet("only", 0)]
    def cannot_build(self, toolchain): return hooks.Obstacle("its 'compiler' is missing", "install it")
    def cannot_run(self): return None

KERNELBUILD_INTERFACE = 1

@hooks.hookimpl
def kernelbuild_targets(): return [Absent()]
"""


@pytest.fixture
def command(python):
    return partial(python, "-m", "kernelbuild")


@pytest.fixture
def plugins(tmp_path):
    """A directory for PYTHONPATH, with a plugin whose target cannot build, and one that cannot be imported."""
    info = tmp_path / "site" / "extra-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[kernelbuild]\nextra = extra_plugin\nfaulty = no_such_module\n")
    (info.parent / "extra_plugin.py").write_text(PLUGIN)
    return info.parent


def test_list_targets(command, plugins):
    answer = json.loads(command("list-targets", "--json", PYTHONPATH=plugins))
    rows = {row["name"]: row for row in answer["targets"]}
    assert rows["cpu_openmp"]["can_build"] and rows["cpu_openmp"]["can_run"]
    assert (rows["absent"]["plugin"], rows["absent"]["obstacles"]["build"]["remedy"]) == ("extra", "install it")
    assert "no_such_module" in answer["broken_plugins"]["faulty"]
    assert "can build here: no, the C compiler `no-such-cc`" in command("list-targets", CC="no-such-cc")


def test_listing_targets_loads_no_compiler(python):
    imported = python("-X", "importtime", "-m", "kernelbuild", "list-targets")
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines() if line.startswith("import time:")}
    assert "kernelbuild.plugins.llvm.target" in modules and not modules & {"numpy", "jinja2", "llvmlite", "pytest"}


def test_list_passes(capsys):
    assert main(["list-passes"]) == 0
    assert "  rangeify " in capsys.readouterr().out


def test_check_reports_all_errors_in_one_run(command, project):
    source = "import scipy.special\n\ndef a(x):\n    return scipy.special.gamma(x)\n\ndef b(x):\n    return x\n"
    root = project('a = "f32 | f64"\nb = "i8"\nc = "int"', source, top="chekcs = false")
    output = command("check", cwd=root, status=1)
    assert output.count("error:") == 4
    for expected in ("`chekcs`", "`i8` is ambiguous", "src/pkg/kernels.py:4:12", "no function named c", 'c = "int"'):
        assert expected in output
    assert "no errors in 1 signature" in command("check", project())


EIGENVALUES = """\
import numpy as np
def plain(a):
    return np.linalg.eigvalsh(a)
def tidy(a):
    try:
        return plain(a)
    finally:
        a[0, 0] = 0
"""


@pytest.mark.parametrize(
    ("kernels", "top", "complaint"),
    [
        ('tidy = "f64[:, :]"', "", "cannot raise again what a call into Python has raised"),
        ('plain = "f64[:, :]"', 'targets = ["opencl"]', "a GPU target cannot call numpy.linalg.eigvalsh"),
        ('plain = { signatures = "f64[:, :]", schedule = ["swap absent"] }', "", "names no loop"),
    ],
)
def test_check_reports_what_only_the_passes_find(command, project, kernels, top, complaint):
    assert complaint in command("check", project(kernels, EIGENVALUES, top), status=1)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("frontend", "each("),
        ("loops", "after loops"),
        ("linearise", "@kernel"),
        ("all", "after version-regions"),
        ("source", "kb_context"),
        ("binding", "PyInit_"),
        ("assembly", "ret"),
    ],
)
def test_show(project, capsys, stage, expected):
    assert main(["show", "scale", "--project", str(project()), "--stage", stage]) == 0
    assert expected in capsys.readouterr().out


def test_show_takes_any_function_and_suggests_names(project, capsys, monkeypatch):
    monkeypatch.chdir(project())
    assert main(["show", "src/pkg/kernels.py:scale", "--signature", "f32[:, :], int", "--stage", "frontend"]) == 0
    assert "array(f32" in capsys.readouterr().out
    assert main(["show", "scael"]) == main(["show", "scale", "--stage", "asembly"]) == 1
    errors = capsys.readouterr().err
    assert "did you mean `scale`" in errors and "did you mean `assembly`" in errors


def test_explain_puts_remarks_under_their_lines(project, capsys):
    assert main(["explain", "pkg._fast.scale", "--project", str(project())]) == 0
    _, _, after = capsys.readouterr().out.partition("   2 |     return x * by\n")
    assert (
        after.startswith("     |     loops: i\n     |     constructs: i = @mult:axis0\n     |     + ")
        and "vector" in after
    )


def test_a_rebuild_compiles_what_changed_and_no_more(command, python, project, tmp_path):
    source = "from pkg.factors import FACTOR\n\ndef größe(x):\n    return x * FACTOR\n\ndef int(x):\n    return -x\n"
    script = "import numpy as np; from pkg._fast import größe, int; print(größe(np.ones(1)), int(np.ones(1)))"

    def build(factor):
        root = project('"größe" = "f64[:]"\nint = "f64[:]"', source, top='isa = "avx2"', factors=f"FACTOR = {factor}")
        output = command("build", "--inplace", cwd=root, KERNELBUILD_CACHE_DIR=tmp_path / "cache")
        assert python("-c", script, cwd=root / "src") == f"[{factor}.] [-1.]\n"
        assert "pkg._fast.größe(f64[:]) for cpu_openmp" in output
        return int(output.partition("compiled ")[2].split()[0])

    cold, unchanged, edited = build(3), build(3), build(5)
    assert unchanged == 0 < edited < cold / 2


def test_a_rebuild_notices_one_changed_element_of_a_table(command, python, project):
    script = "from pkg._fast import look_up; print(look_up(1500))"
    for value in (1, 2):
        source = f"import numpy as np\nTABLE = np.arange(3000) == 1500\nVALUES = TABLE * {value}\n"
        root = project('look_up = "int"', source + "def look_up(k):\n    return VALUES[k]\n")
        command("build", "--inplace", cwd=root)
        assert python("-c", script, cwd=root / "src") == f"{value}\n"


def test_a_skipped_target_says_why(command, python, project, plugins):
    root = project(top='optional-targets = ["absent"]')
    assert "skipping the optional target absent" in command("build", "--inplace", cwd=root, PYTHONPATH=plugins)
    output = python("-c", "from pkg import _fast; print(_fast.scale); _fast.absent", cwd=root / "src", status=1)
    assert "built-in function scale" in output
    assert "ImportError: pkg._fast was built without the target absent, because its 'compiler' is missing" in output
    required = command("build", "--inplace", project(top='targets = ["absent"]'), status=1, PYTHONPATH=plugins)
    assert required.endswith("help: install it\n")


def test_a_build_does_not_overwrite_the_users_files(command, project, tmp_path):
    kept = tmp_path / "out" / "pkg" / "_fast" / "__init__.py"
    kept.parent.mkdir(parents=True)
    kept.write_text("mine = 1")
    assert "did not write" in command("build", project(), "--into", tmp_path / "out", status=1)
    assert kept.read_text() == "mine = 1"
