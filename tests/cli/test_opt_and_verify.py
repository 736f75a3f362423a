"""`opt` and `verify`, on saved IR and on a built project."""

import pytest

from kernelbuild.cli import main

IR = """\
def f(a: array(f64, [n], [1], w)) -> 'None':
    for i in range(0, 3):
        a[i] = a[i] * 1.0 + 0.0
    for j in range(0, n):
        a[j] = a[j // n]
"""


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "f.ir").write_text(IR)
    return tmp_path / "f.ir"


@pytest.fixture
def run(capsys):
    def command(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return command


def test_opt_runs_passes_with_their_options(run, saved):
    assert run("opt", saved) == IR
    assert "a[2] = a[2] + 0.0" in run("opt", saved, "unroll-short-axes", "simplify")
    assert "a[i] = a[i]\n" in run("opt", saved, "unroll-short-axes:loop=2,axis=1", "simplify", "--math", "fast")
    assert f"{saved}:4: split-ranges: split into nested" in run("opt", saved, "split-ranges", "--remarks")


def test_what_show_prints_goes_through_every_stage(run, project, saved):
    saved.write_text(run("show", "scale", "--project", project(), "--stage", "frontend"))
    stages = [f"stage:{line.split()[0]}" for line in run("list-passes").splitlines() if line[0] != " "]
    saved.write_text(run("opt", saved, *stages))
    assert "linear" in run("verify", saved)
    assert "kernels are not allowed" in run("verify", saved, "--level", "loops", status=1)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("simplfy", "did you mean `simplify`"),
        ("stage:lops", "did you mean `loops`"),
        ("simplify:select_kost=1", "did you mean `select_cost`"),
        ("simplify:select-cost=much", "is a number such as 12"),
        ("rangeify:shared=1", "true or false"),
        ("vectorise-loops", "takes IR at level kernels, but this is at level array"),
    ],
)
def test_opt_explains_a_bad_pass(run, saved, step, expected):
    saved.write_text(IR.replace("j in range(0, n)", "[j] in each(n)"))
    assert expected in run("opt", saved, step, status=1)


def test_verify_points_at_what_is_illegal(run, saved):
    assert "is legal IR at level array" in run("verify", saved)
    saved.write_text(IR.replace("j // n", "j, j"))
    for command in ("verify", "opt"):
        report = run(command, saved, status=1)
        assert "a takes 1 indices" in report and f"{saved}:5:9" in report
    saved.write_bytes(b"\xff")
    assert "not UTF-8" in run("verify", saved, status=1)
    assert "No such file" in run("verify", saved.with_name("absent.ir"), status=1)


SOURCE = """
import numpy as np
from .errors import Odd

def scale(x, by, how):
    if by == 3:
        raise Odd("three")
    return x * by if how == "times" else x + 1

def picky(x):
    return x[10_000]
"""


def test_verify_compares_a_built_project_with_its_source(python, project):
    kernels, errors = 'scale = "f32[:, :], int, str"\npicky = "c128[:]"', "class Odd(ValueError): pass"
    root = project(kernels, SOURCE, top='isa = ["baseline"]', errors=errors)
    assert "build --inplace" in python("-m", "kernelbuild", "verify", root, status=1)
    # Unlike a build in place, this one does not follow its source.
    python("-m", "kernelbuild", "build", "--into", root / "src", root)
    without_fork = "import os, runpy; del os.fork; runpy.run_module('kernelbuild', run_name='__main__')"
    report = python("-c", without_fork, "verify", root)
    assert "scale(f32[:, :], int, str) on cpu_openmp: 1" in report and "0 signatures differ" in report
    assert "20 raise alike; no generated input suits it" in report
    project(kernels, SOURCE.replace("x * by", "x * by * 1.01"), errors=errors)
    report = python("-m", "kernelbuild", "verify", root, "--kernel", "scale", status=1)
    assert "DIFFERS on input" in report and "'times'" in report and "picky" not in report
