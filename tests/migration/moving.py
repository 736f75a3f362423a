"""Moves each library of `libraries/` to kernelbuild: `kernelbuild init`, and then these edits by hand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

LIBRARIES = Path(__file__).parent / "libraries"
MANUAL = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
MESON_RECIPE = re.search(r"```meson\n(.*?)```", MANUAL, re.S)[1].replace("mypkg", "ripples")

SOURCES = {"ripples": "ripples/_waves.py", "swarm": "src/swarm/core.py", "tonal": "tonal/curves.py"}
EDITS = {
    "ripples": [
        ("pyproject.toml", ', "pythran"', ""),
        ("meson.build", r"headers = .*", MESON_RECIPE),
        ("ripples/__init__.py", "_waves", "_fast"),
    ],
    "swarm": [
        ("pyproject.toml", ', "numba"', ""),
        (
            "setup.py",
            r"\nsetup\(\)",
            "\nfrom kernelbuild.setuptools import Distribution\n\nsetup(distclass=Distribution)",
        ),
        ("src/swarm/__init__.py", r"\.core", "._fast"),
    ],
    "tonal": [
        ("pyproject.toml", r"(?=\[\[tool)", '[tool.kernelbuild]\nfallback = "python"\n\n'),
        ("pyproject.toml", r'# equalise = "\?"', 'equalise = "uint8[:, :]"'),
        ("tonal/__init__.py", r"\.curves", "._fast"),
    ],
}


def run(*arguments, cwd, **variables):
    """Python, with the tools of its environment on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PATH": path, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def move(name, root):
    """Gives what `init` printed, and the number of lines that were then written or changed."""
    shutil.copytree(LIBRARIES / name, root)
    said, count = run("-m", "kernelbuild", "init", SOURCES[name], cwd=root), 0
    for file, pattern, replacement in EDITS[name]:
        before = (root / file).read_text()
        after, found = re.subn(pattern, replacement, before, count=1, flags=re.S)
        assert found, (file, pattern, before)
        (root / file).write_text(after)
        count += len(set(after.splitlines()) - set(before.splitlines()) - {""})
    return said, count


def wheel(root, **variables):
    """Gives the wheel, and what its build printed."""
    shutil.rmtree(root / "dist", ignore_errors=True)
    said = run("-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", cwd=root, **variables)
    (made,) = (root / "dist").glob("*.whl")
    return made, said
