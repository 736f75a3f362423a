"""Three libraries move over, and pass their own tests where there is NumPy and their wheel alone."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from moving import LIBRARIES, MESON_RECIPE, move, run, wheel

NO_COMPILER = {"CC": "no-such-compiler"}


def check(name, made, kind, directory):
    with zipfile.ZipFile(made) as archive:
        archive.extractall(directory)
        metadata = archive.read(f"{made.name.rsplit('-', 3)[0]}.dist-info/METADATA").decode().lower()
    assert not any(f"requires-dist: {tool}" in metadata for tool in ("numba", "pythran", "kernelbuild"))
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (directory / path.name).symlink_to(path)
    # With -S, nothing that is installed can be imported.
    assert "OK" in run(
        "-S", "-m", "unittest", "discover", "-s", LIBRARIES / name / "tests", cwd=directory, PYTHONDONTWRITEBYTECODE="1"
    )
    assert run("-S", "-c", f"from {name} import _fast; print(_fast.__kind__)", cwd=directory).strip() == kind


def test_from_pythran_on_meson(tmp_path):
    said, lines = move("ripples", tmp_path / "a library")
    assert lines <= 5 and all(line in said for line in MESON_RECIPE.splitlines()) and "take pythran out" in said
    check("ripples", wheel(tmp_path / "a library")[0], "native", tmp_path / "native")


def test_from_numba_on_setuptools(tmp_path):
    root = tmp_path / "a library"
    said, lines = move("swarm", root)
    assert lines <= 5 and "added 5 kernels" in said and "distclass=Distribution" in said
    made, _ = wheel(root)
    assert "-cp311-abi3-" in made.name
    check("swarm", made, "native", tmp_path / "native")

    settings = root / "pyproject.toml"
    settings.write_text(settings.read_text() + '\n[tool.kernelbuild]\nfallback = "python"\n')
    made, said = wheel(root, **NO_COMPILER)
    assert made.name.endswith("-py3-none-any.whl") and "this build is pure Python" in said
    check("swarm", made, "python", tmp_path / "pure")
    hooks = "from setuptools import build_meta as hooks; hooks.build_sdist('dist'); hooks.build_editable('editable')"
    run("-c", hooks, cwd=root, **NO_COMPILER)
    assert (root / "dist" / "swarm-1.0.tar.gz").is_file() and (root / "src/swarm/_fast/_plain.py").is_file()


@pytest.mark.parametrize("kind", ["native", "python"])
def test_from_plain_numpy_with_the_fallback(tmp_path, kind):
    said, lines = move("tonal", tmp_path / "a library")
    assert lines <= 5 and "equalise: finish its signature" in said
    made, said = wheel(tmp_path / "a library", **(NO_COMPILER if kind == "python" else {}))
    assert made.name.endswith("-py3-none-any.whl") == ("this build is pure Python" in said) == (kind == "python")
    check("tonal", made, kind, tmp_path / kind)
