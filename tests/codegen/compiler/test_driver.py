"""The driver compiles each distinct unit once, with the user's compiler and flags."""

import ctypes
import shutil
from dataclasses import replace

import pytest

from kernelbuild import BuildError
from kernelbuild.codegen.compiler import Batch, Cache, CCompiler, Headers, find_toolchain
from kernelbuild.codegen.compiler.batch import object_file
from kernelbuild.hooks import Source
from kernelbuild.testing import missing

ANSWER = Source("answer", "int answer(void) { return VALUE; }", flags=("-DVALUE=42",))


def answer(compiler, source, store):
    return ctypes.CDLL(str(compiler.link([object_file(compiler, source, store)], (), store))).answer()


@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_cflags_are_used_but_cannot_turn_on_fast_math(name, tmp_path, monkeypatch):
    if not shutil.which(name):
        missing(name, f"{name} is not installed")
    monkeypatch.setenv("CC", f"{name} -DFIRST=1")
    monkeypatch.setenv("CFLAGS", "-ffast-math '-DSECOND=(1 + 1)'")
    text = "#ifndef __FAST_MATH__\nint answer(void) { return FIRST + SECOND; }\n#endif"
    assert answer(CCompiler(find_toolchain()), Source("sum", text), Cache(tmp_path / "a cäche")) == 3


def test_all_that_shapes_an_object_is_in_its_key(tmp_path):
    toolchain = find_toolchain()
    plain = CCompiler(toolchain)
    units = [
        (plain, ANSWER),
        (plain, replace(ANSWER, text=ANSWER.text + " ")),
        (plain, replace(ANSWER, flags=("-DVALUE=1",))),
        (CCompiler(replace(toolchain, flags=("-O1",))), ANSWER),
        (CCompiler(toolchain, Headers((tmp_path / "here",), "2.0")), ANSWER),
        (CCompiler(toolchain, Headers((tmp_path / "here",), "2.1")), ANSWER),
    ]
    moved = (CCompiler(toolchain, Headers((tmp_path / "there",), "2.1")), ANSWER)
    for given, expected in ((units, len(units)), ([*units, moved], 0)):
        with Batch(Cache(tmp_path)) as batch:
            paths = {future.result() for future in [batch.submit(*unit) for unit in given]}
        assert (len(paths), len(batch.compiled)) == (len(units), expected)


def test_an_emptied_file_is_made_again(tmp_path):
    compiler, store = CCompiler(find_toolchain()), Cache(tmp_path)
    object_file(compiler, ANSWER, store).write_bytes(b"")
    assert answer(compiler, ANSWER, store) == 42


def test_a_cache_that_cannot_be_made_is_replaced(tmp_path):
    (tmp_path / "file").touch()
    assert answer(CCompiler(find_toolchain()), ANSWER, Cache(tmp_path / "file" / "cache")) == 42


def test_a_failure_keeps_the_source_and_no_object(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)failed to compile answer.*VALUE.*the source is in"):
        object_file(CCompiler(find_toolchain()), replace(ANSWER, flags=()), Cache(tmp_path))
    assert sorted(path.suffix for path in tmp_path.glob("*/*")) == [".c", ".seal"]
