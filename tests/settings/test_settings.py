"""Settings are read however TOML lets them be spelt, and each fault is shown where it was written."""

import codecs
import re
from pathlib import Path

import pytest

from kernelbuild.core.errors import BuildError
from kernelbuild.core.options import Options
from kernelbuild.registry import installed
from kernelbuild.settings.options import OPTION_TYPES
from kernelbuild.settings.project import load_project
from kernelbuild.settings.toml import read_toml


def kernels_of(root):
    return {kernel.name: kernel for kernel in load_project(root, installed()).modules[0].kernels}


def test_the_nearest_option_wins(project):
    root = project(
        top='math = "fast"\nchecks = false\ncpu-openmp = { math = "strict", isa = "avx2" }',
        kernels='a = "int"\nb = { signatures = "int", math = "default", cpu_openmp.checks = true }',
    )
    found = kernels_of(root)
    assert found["a"].options["cpu_openmp"] == Options(math="strict", checks=False, isa=("avx2",))
    assert found["b"].options["cpu_openmp"] == Options(math="default", checks=True, isa=("avx2",))


def test_type_variables_are_inherited(project):
    root = project(
        top='types = { T = ["f32", "f64"] }', kernels='a = "T[:]"\nb = { signatures = ["T"], types.T = ["int"] }'
    )
    assert [len(kernel.signatures) for kernel in kernels_of(root).values()] == [2, 1]


def test_files_as_people_save_them(project):
    root = project()
    expected = kernels_of(root)["scale"].signatures
    text = (
        "tool.kernelbuild.optional_targets = []\r\n"
        "tool.kernelbuild.modules = [{ name = 'pkg._fast', source = 'src\\pkg\\kernels.py', "
        'kernels = { "scale" = " F64[ : ],float" } }]'
    )
    (root / "pyproject.toml").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert kernels_of(root)["scale"].signatures == expected


@pytest.mark.parametrize(
    ("top", "kernels", "culprit", "advice"),
    [
        ('target = ["cpu_openmp"]', 'a = "int"', "target", "did you mean `targets`"),
        ('targets = ["cpu_opnemp"]', 'a = "int"', '"cpu_opnemp"', "did you mean `cpu_openmp`"),
        ('optional-targets = ["cpu_openmp"]', 'a = "int"', '"cpu_openmp"', "listed twice"),
        ("targets = []", 'a = "int"', "[]", "is empty"),
        ('math = "stric"', 'a = "int"', '"stric"', "did you mean `strict`"),
        ('checks = "no"', 'a = "int"', '"no"', "true or false"),
        ('isa = ["avx2", "avx-512"]', 'a = "int"', '"avx-512"', "did you mean `avx512`"),
        ("cpu_openmp.paralel = false", 'a = "int"', "paralel", "did you mean `parallel`"),
        ("", 'a = [\n  "int",  # "one"\n  "int, flaot",\n]', "flaot", "did you mean `float`"),
        ("", 'a = { signature = "int" }', "signature", "did you mean `signatures`"),
        ("", "a = []", "a", "no signatures"),
        ("", "a = [1.5]", "1.5", "must be a string"),
        ("", 'cpu_openmp = "int"', "cpu_openmp", "submodule"),
        ("types.T = ['f33']", 'a = "T[:]"', '"T[:]"', "type variable `T`"),
        ("", "a = f64[:]", "", "invalid TOML"),
    ],
)
def test_faults_are_located(project, top, kernels, culprit, advice):
    with pytest.raises(BuildError) as caught:
        kernels_of(project(top=top, kernels=kernels))
    at = caught.value.at
    assert at.text[at.column : at.end_column] == culprit
    assert advice in str(caught.value)
    assert str(caught.value).count("error:") == 1


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("pkg._fast", "pkg.kernels", "would hide"),
        ("pkg._fast", "pkg/fast", "dotted name"),
        ("kernels.py", "kernel.py", "did you mean `src/pkg/kernels.py`"),
        ("[[tool.kernelbuild.modules]]", "[tool.kernelbuild.modules]", "must be a list"),
        ('name = "pkg._fast"', "", "has no `name`"),
        ("tool.kernelbuild", "tool.other", "no table [tool.kernelbuild]"),
    ],
)
def test_faults_in_a_module(project, old, new, advice):
    path = project() / "pyproject.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BuildError, match=re.escape(advice)):
        kernels_of(path.parent)


def test_every_value_is_found_in_the_text(tmp_path):
    path = tmp_path / "file.toml"
    path.write_text(
        "when = 1979-05-27 07:32:00.5 # [x]\n"
        'long = """\n[not.a] = "table" \\""" """"\n'
        "[[a]]\n[[a.b]]\nx = 1\n[[a]]\n[[a.b]]\n[[a.b]]\n'y.z' . 2 = [[], [1.5e3, { k = '#' }],]"
    )
    places = read_toml(path).places
    at = places["a", 1, "b", 1, "y.z", "2", 1, 1, "k"][1]
    assert (at.line, at.text[at.column : at.end_column]) == (10, "'#'")
    assert ("not",) not in places


def test_the_manual_lists_every_option():
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in OPTION_TYPES if f"| `{name}` |" not in manual] == []


ODD_VALUES = [
    "1",
    "1.5",
    "true",
    '""',
    '"\\u0000"',
    f'"{"x" * 300}"',
    "[]",
    "[[]]",
    "[{}]",
    "{}",
    "{ a = {} }",
    "07:32:00",
]


@pytest.mark.parametrize("value", ODD_VALUES, ids=range(len(ODD_VALUES)))
def test_no_value_anywhere_gives_a_traceback(project, value):
    keys = ["targets", "optional-targets", "types", "types.T", "cpu_openmp", "cpu_openmp.isa", "math", "checks"]
    path = project() / "pyproject.toml"
    sound = path.read_text()
    texts = [f"{key} = {value}" for key in ("tool", "tool.kernelbuild", "tool.kernelbuild.modules")]
    texts += [sound.replace("[tool.kernelbuild]", f"[tool.kernelbuild]\n{key} = {value}") for key in keys]
    texts += [sound.replace(old, value) for old in ('"pkg._fast"', '"src/pkg/kernels.py"', '"f64[:], float"')]
    texts += [f"{sound}other.signatures = {value}"]
    refused = 0
    for text in texts:
        path.write_text(text)
        try:
            kernels_of(path.parent)
        except BuildError as error:
            assert "pyproject.toml" in str(error)
            refused += 1
    assert refused > len(texts) / 2
