"""The manual's examples run, its settings load, its commands exist and its links lead somewhere.

A block that starts with a comment such as `# src/mypkg/kernels.py` is that file of the page's project.
"""

import argparse
import ast
import importlib
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from kernelbuild.cli import argument_parser, main
from kernelbuild.registry import installed
from kernelbuild.settings.lock import read_lock
from kernelbuild.settings.project import load_project

ROOT = Path(__file__).parents[1]
PAGES = [path for pattern in ("*.md", "docs/*.md", "example_*/README.md") for path in sorted(ROOT.glob(pattern))]
RUN = ["README.md", *(f"docs/{name}.md" for name in ("getting-started", "language", "migrating", "stencils", "tuning"))]
"""The plugin guide, Dask and MPI have tests of their own. The examples of the GPU targets need a device."""

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
MODULE = '[[tool.kernelbuild.modules]]\nname = "mypkg._fast"\nsource = "src/mypkg/kernels.py"\n'

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text(encoding="utf-8")) if language in languages]


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def write_files(page, root):
    """Gives the page's other Python blocks."""
    (root / "src" / "mypkg").mkdir(parents=True)
    for name in ("__init__", "kernels"):
        (root / "src" / "mypkg" / f"{name}.py").touch()
    others = []
    for text in blocks(page, "python"):
        if named := re.match(r"# ([\w/]+\.py)\n", text):
            (root / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (root / named[1]).write_text(text, encoding="utf-8")
        else:
            others.append(text)
    return others


@pytest.mark.parametrize("name", RUN)
def test_the_examples_run(name, python, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = write_files(ROOT / name, tmp_path)
    for text in blocks(ROOT / name, "console"):
        command, *expected = text.splitlines()
        assert main(shlex.split(command.removeprefix("$ kernelbuild"))) == 0
        assert set(expected) <= set(capsys.readouterr().out.splitlines())
    for text in blocks(ROOT / name, "toml"):
        if "[build-system]" in text:
            (tmp_path / "pyproject.toml").write_text(f'{text}\n[tool.kernelbuild]\nisa = "baseline"\n')
            assert main(["build", "--inplace"] if "_fast" in "".join(script) else ["check"]) == 0
    tests = [f"{test}()" for test in re.findall(r"^def (test_\w+)", "".join(script), re.MULTILINE)]
    (tmp_path / "page.py").write_text("\n".join(["import numpy as np", *script, *tests]), encoding="utf-8")
    python("page.py", cwd=tmp_path, PYTHONPATH="src", KERNELBUILD_ISA="baseline")


@each_page
def test_the_python_parses_and_the_settings_load(page, tmp_path):
    for text in blocks(page, "python"):
        ast.parse(text)
    write_files(page, tmp_path)
    for text in blocks(page, "toml"):
        if "tuned" in tomllib.loads(text):
            (tmp_path / "kernelbuild.lock").write_text(text)
            assert read_lock(tmp_path)
        elif "[tool.kernelbuild" in text and page.name != "plugins.md":
            if "[tool.kernelbuild.modules" not in text:
                text += '[tool.kernelbuild.modules.kernels]\nf = "int"\n'
            if "[[tool.kernelbuild.modules]]" not in text:
                text = text.replace("[tool.kernelbuild.modules.", MODULE + "[tool.kernelbuild.modules.", 1)
            (tmp_path / "pyproject.toml").write_text(text)
            assert load_project(tmp_path, installed()).modules


@each_page
def test_the_commands_exist(page):
    (commands,) = (one.choices for one in argument_parser()._actions if isinstance(one, argparse._SubParsersAction))
    lines = "".join(blocks(page, "sh", "console")).splitlines() + re.findall(r"`([^`]+)`", prose(page))
    for line in lines:
        if called := re.match(r"(?:\$ )?kernelbuild ([a-z][\w-]*)([^#]*)", line):
            assert set(re.findall(r"--[\w-]+", called[2])) <= set(commands[called[1]]._option_string_actions), line
        if page.parent.name == "docs" or page.parent == ROOT:
            for path in re.findall(r"(?:^| )((?:benchmarks|scripts|tests)/[\w./-]*)", line):
                assert (ROOT / path).exists(), line
        for job in re.findall(r"scripts/dev\.py (\w+)", line):
            assert f"def {job}(" in (ROOT / "scripts" / "dev.py").read_text(), line
    if page.name == "configuration.md":
        assert [name for name in commands if f"| `{name}" not in prose(page)] == []


@each_page
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], link


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    pages = [page.relative_to(ROOT).as_posix() for page in {*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")} - {readme}]
    assert [page for page in pages if f"({page})" not in prose(readme)] == []


def test_the_api_page_lists_exactly_what_is_public():
    rows = re.findall(r"^\| `(kernelbuild[\w.]*)` \|([^|]*)\|", prose(ROOT / "docs" / "api.md"), re.MULTILINE)
    listed = {module: sorted(re.findall(r"`(\w+)`", names)) for module, names in rows}
    assert listed == {module: sorted(importlib.import_module(module).__all__) for module in listed}

    package = ROOT / "kernelbuild"
    exporting = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] not in ("codegen", "core", "plugins", "wheels")
        and re.search(r"^__all__ =", path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert set(listed) == exporting
