"""C sources for any build system, and modules for where there is no compiler."""

import json
import shutil
import subprocess
import sysconfig

from kernelbuild.cli import main
from kernelbuild.codegen.compiler import find_toolchain


def test_generated_sources_build_with_their_flags_alone(project, python, tmp_path, monkeypatch):
    source = "from .helpers import twice\ndef scale(x, by):\n    return twice(x) * by\n"
    root, out = project(source=source, top='isa = ["avx2"]', helpers="def twice(x): return 2 * x"), tmp_path / "out"
    compiler = find_toolchain().command
    assert main(["generate", str(root), "--output", str(out)]) == 0
    manifest = json.loads((out / "manifest.json").read_text())
    (extension,) = manifest["extensions"]
    includes = [f"-I{path}" for path in (sysconfig.get_path("include"), *manifest["include_directories"])]
    objects = []
    for unit in extension["sources"]:
        path = out / unit["path"]
        assert path.with_suffix(".flags").read_text().split() == unit["flags"]
        objects.append(tmp_path / f"{path.stem}.o")
        subprocess.run(
            [*compiler, *includes, f"@{path.with_suffix('.flags')}", "-c", path, "-o", objects[-1]], check=True
        )
    site = shutil.copytree(out / "python", tmp_path / "site")
    library = site / extension["destination"] / "cpu_openmp.abi3.so"
    subprocess.run([*compiler, "-shared", *objects, *extension["link_flags"], "-o", library], check=True)
    assert "[3. 3.]" in python("-c", "import numpy, pkg._fast as m; print(m.scale(numpy.ones(2), 1.5))", cwd=site)
    depfile = (out / "manifest.d").read_text()
    assert all(name in depfile for name in ("manifest.json:", "my\\ pröject/pyproject.toml", "helpers.py"))

    binding = out / "c" / "pkg._fast.cpu_openmp" / "binding.c"
    written = binding.stat().st_mtime_ns
    project('twice = "int"', source)
    assert main(["generate", str(root), "--output", str(out)]) == 0
    assert binding.stat().st_mtime_ns == written and not list(out.rglob("*scale*"))


SOURCE = """
import collections, numba as nb, not_installed
from numpy import *
import pkg.helpers
from . import _fast, helpers as h
from .helpers import largest

Pair = collections.namedtuple("Pair", "low high")
LOW, HIGH = h.SCALE, arange(3)

class Faulty(KeyError): pass

@nb.vectorize
def clipped(x):
    return x if x < LOW else LOW

@nb.njit
def spread(x: not_installed.Array, metric=largest):
    "Says how far."
    from .helpers import SCALE as scale
    import math
    if not len(x):
        raise Faulty
    h = [sqrt(v) * scale for v in x]
    return Pair(h[0] + pkg.helpers.SCALE + math.floor(nb.float32(1.5)), metric(clipped(x)) + HIGH[2] + ramp(2))

def ramp(n):
    return n + ramp(n - 1) if n else 0

def scaled(x, by):
    return x * by, x.sum()

def hollow(x):
    range = 0
    for i in nb.prange(3):
        range += i
    return range, clipped(x)
"""
HELPERS = "import numba\nSCALE = 2.0\nlargest = lambda x: x.max()\n@numba.njit\ndef ramp(x):\n    return x.min()\n"
KERNELS = """
spread = "f64[:], largest | h.ramp"
ramp = "int"
hollow = "f32[:, :]"
scaled = { signatures = ["f32[:], float", "f64[:], float"], layout = "(n),()->(n),()" }
"""
USE = """
import sys, numpy as np, pytest
sys.modules["numba"] = None
from pkg import _fast as m
x = np.array([1.0, 4.0])
assert (m.spread(x), m.spread(x, metric="h.ramp").high, m.spread.__doc__) == ((5, 7), 6, "Says how far.")
assert (m.ramp(3), m.ramp.__name__, m.cpu_openmp.ramp) == (6, "ramp", m.ramp)
with pytest.raises(KeyError) as caught:
    m.spread(x[:0])
assert caught.typename == "Faulty"
rows, sums = m.scaled(np.ones((2, 3), np.float32), [1, 2, 3], axes=[0, (), 0, ()])
assert (rows.tolist(), sums.tolist()) == ([[1, 2, 3]] * 2, [2] * 3)
assert m.scaled(np.ones(2, np.float32), 0.5)[0].dtype == np.float32
with pytest.raises(TypeError):
    m.scaled(x * 1j, 1)
total, nothing = m.hollow(np.ones((0, 3), np.float32))
assert (total, nothing.shape, nothing.dtype) == (3, (0, 3), np.float32)
print(m.__kind__)
"""


def test_the_fallback_agrees_with_the_native_module(project, python, monkeypatch, capsys):
    root = project(KERNELS, SOURCE, 'fallback = "python"\nisa = ["baseline"]', helpers=HELPERS)
    assert main(["build", str(root), "--inplace"]) == 0
    assert python("-c", USE, cwd=root / "src").strip() == "native"
    monkeypatch.setenv("CC", "false")
    assert main(["build", str(root), "--inplace"]) == 0 and "is pure Python" in capsys.readouterr().out
    assert python("-c", USE, cwd=root / "src").strip() == "python"


def test_the_fallback_is_asked_for_and_hides_no_error(project, monkeypatch, capsys):
    monkeypatch.setenv("CC", "no-such-compiler")
    for settings, complaint in (
        ({}, "no-such-compiler"),
        ({"top": 'fallback = "pyhton"'}, "did you mean `python`"),
        ({"top": 'fallback = "python"', "source": "def scale(x, by): open(x)"}, "a kernel cannot call"),
    ):
        assert main(["build", str(project(**settings)), "--inplace"]) == 1
        assert complaint in capsys.readouterr().err


def test_verify_applies_a_layout(project, python):
    source = "import numpy as np\ndef unit(x, by):\n    return x / np.abs(x).max() * by\n"
    root = project('unit = { signatures = "f64[:], float", layout = "(n),()->(n)" }', source, "optimize = false")
    assert main(["build", str(root), "--inplace"]) == 0
    assert " agree" in python("-m", "kernelbuild", "verify", root, "--count", "5")
