"""Settings and sources as editors really save them give the same code. The schema agrees with the reader."""

import json
import tomllib
from pathlib import Path

import pytest
from validate_pyproject.api import Validator
from validate_pyproject.errors import ValidationError

from kernelbuild import BuildError
from kernelbuild.cli import main
from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.registry import installed
from kernelbuild.settings.project import load_project
from kernelbuild.wheels.sources import write_sources

ROOT = Path(__file__).parents[2]
SETTINGS = """\
[tool.kernelbuild]
isa = "baseline"
optional-targets = []

[tool.kernelbuild.cpu.vectorize]
non_temporal_stores = false

[[tool.kernelbuild.modules]]
name = "pkg._fast"
source = "src/kernels.py"

[tool.kernelbuild.modules.kernels]
switch = "f64[:], int"
"""
INLINE = """\
tool.kernelbuild.isa = ["baseline"]
tool.kernelbuild.cpu = { vectorize.non-temporal-stores = false }
tool.kernelbuild.modules = [
    { name = "pkg._fast", source = 'src\\kernels.py', kernels.switch = { signatures = ["f64[:], int"] } },
]
"""
SOURCE = '''\
def switch(double, größe):
    """Für alle.

    Zweite Zeile.
    """
    if größe:
        return double[größe]
    return 0.0
'''


def generated(root, settings=SETTINGS, source=None):
    (root / "src").mkdir()
    (root / "pyproject.toml").write_bytes(settings.encode())
    (root / "src/kernels.py").write_bytes(source or SOURCE.encode())
    write_sources(load_project(root, installed()), find_toolchain(), root / "out", lambda text: None)
    return {path.relative_to(root): path.read_bytes() for path in root.glob("out/*/**/*") if path.is_file()}


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return generated(tmp_path_factory.mktemp("usual"))


VARIANTS = {
    "settings-mark": {"settings": "\ufeff" + SETTINGS},
    "settings-crlf": {"settings": SETTINGS.replace("\n", "\r\n")},
    "inline-dotted-backslash": {"settings": INLINE},
    "underscores": {"settings": SETTINGS.replace("optional-", "optional_")},
    "signature": {"settings": SETTINGS.replace("f64[:], int", " F64 [ : ] ,Int ")},
    "source-mark": {"source": SOURCE.encode("utf-8-sig")},
    "source-crlf": {"source": SOURCE.replace("\n", "\r\n").encode()},
    "tabs": {"source": SOURCE.replace("    ", "\t").encode()},
    "latin-1": {"source": ("# -*- coding: latin-1 -*-\n" + SOURCE).encode("latin-1")},
    "decomposed": {"source": SOURCE.replace("ö", "o\u0308").encode()},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_code_is_the_same(tmp_path, usual, variant):
    assert generated(tmp_path, **VARIANTS[variant]) == usual


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_source_in_an_undeclared_encoding_is_named(tmp_path, encoding):
    with pytest.raises(BuildError, match=r"(?is)kernels\.py.*utf-8"):
        generated(tmp_path, source=SOURCE.encode(encoding))


@pytest.mark.parametrize(("old", "new", "cause"), [("\n", "\r", "CR alone"), ("= ", "=\xa0", "NO-BREAK SPACE")])
def test_an_unseen_character_in_the_settings_is_named(tmp_path, old, new, cause):
    with pytest.raises(BuildError, match=cause):
        generated(tmp_path, SETTINGS.replace(old, new))


@pytest.mark.parametrize("command", ["check", "build"])
def test_a_mark_that_would_stop_a_wheel_is_named(project, python, command):
    path = project() / "pyproject.toml"
    path.write_bytes(path.read_text(encoding="utf-8").encode("utf-8-sig"))
    assert "starts with a byte-order mark" in python("-m", "kernelbuild", command, path.parent, status=1)


def test_a_class_in_a_signature_is_pointed_at(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)the class Grid.*pyproject\.toml:13:19"):
        generated(tmp_path, SETTINGS.replace(", int", ", Grid"), f"{SOURCE}class Grid: pass".encode())


def test_commands_print_in_any_encoding(python, project):
    root = project(source="def scale(x, by):\n    return x * by  # größer\n")
    assert "gr\\xf6\\xdfer" in python("-m", "kernelbuild", "explain", "scale", cwd=root, PYTHONIOENCODING="ascii")


@pytest.fixture(scope="module")
def validate():
    validator = Validator()
    return lambda text: validator({"tool": {"kernelbuild": tomllib.loads(text)["tool"]["kernelbuild"]}})


def test_the_schema_accepts_sound_settings(validate, capsys):
    projects = [ROOT / "example_project/pyproject.toml", ROOT / "benchmarks/workloads/pyproject.toml"]
    for text in (SETTINGS, INLINE, *(path.read_text(encoding="utf-8") for path in projects)):
        validate(text)
    assert main(["schema"]) == 0
    math = json.loads(capsys.readouterr().out)["definitions"]["option-math"]
    assert math["enum"] == ["strict", "default", "fast"] and "floating-point" in math["description"]


@pytest.mark.parametrize(
    ("old", "new"), [("isa", "ias"), ("isa", "math"), ("false", "0"), ('"f64[:], int"', "{}"), ("name =", "#")]
)
def test_the_schema_refuses_what_a_build_refuses(validate, tmp_path, old, new):
    with pytest.raises(ValidationError):
        validate(SETTINGS.replace(old, new))
    with pytest.raises(BuildError):
        generated(tmp_path, SETTINGS.replace(old, new))


@pytest.mark.parametrize("end", [',\n  math = "strict" }', ", }", "  # why\n}"], ids=["lines", "comma", "comment"])
def test_an_inline_table_that_pip_would_refuse_is_refused(tmp_path, end):
    with pytest.raises(BuildError, match=r"(?s)invalid TOML.*pyproject\.toml:13:.*is on one line"):
        generated(tmp_path, SETTINGS.replace('"f64[:], int"', '{ signatures = "f64[:], int"' + end))


def test_settings_that_are_cut_short_are_shown_at_their_end(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)Unterminated string.*pyproject\.toml:13:22"):
        generated(tmp_path, SETTINGS[:-2])
