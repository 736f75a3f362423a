"""The command lines for Windows and macOS, as far as a Clang on any system can try them."""

import os
import shutil
from pathlib import Path

import pytest

from kernelbuild import BuildError
from kernelbuild.codegen.c.unit import FLAGS
from kernelbuild.codegen.compiler import CCompiler, Headers, find_toolchain
from kernelbuild.codegen.compiler.dialects import dialect_of
from kernelbuild.codegen.compiler.toolchain import join_flags, split_flags, with_archflags
from kernelbuild.codegen.processors import missing_c_compiler
from kernelbuild.hooks import Source, Toolchain
from kernelbuild.testing import missing

MAC = Toolchain(("clang", "--target=arm64-apple-macos11"), machine="arm64")


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return path


@pytest.fixture
def clang_cl():
    command = (shutil.which("clang") or missing("clang", "clang is not installed"), "--driver-mode=cl")
    return lambda *flags, headers=None: CCompiler(Toolchain(command, flags, "AMD64"), headers)


def test_clang_cl_makes_the_same_coff_object_each_time(clang_cl, tmp_path):
    (include := tmp_path / "with space").mkdir()
    (include / "value.h").write_text("#define VALUE 42\n")
    source = Source("answer", "#include <value.h>\nint answer(void) { return VALUE; }", flags=("-O2", *FLAGS))
    compiler = clang_cl("/WX", headers=Headers((include,)))
    made = compiler.compile(source)
    assert made.startswith(b"\x64\x86") and b"msvcrt.lib" in made and made == compiler.compile(source)


@pytest.mark.parametrize("flag", ["/fp:fast", "/clang:-ffast-math", "/fp:precise", "/Od"])
def test_flags_for_msvc_do_not_change_arithmetic(clang_cl, flag):
    text = "double f(double a, double b, double c) { return a * b + c - c; }\nint g(int a) { return a + 1 > a; }"
    assembly = clang_cl(flag).assembly(Source("f", text, flags=("-O2", "-mfma", *FLAGS)))
    assert all(word in assembly for word in ("vmulsd", "vaddsd", "vsubsd", "2147483647"))


def test_clang_cl_stands_in_for_msvc_or_is_asked_for(tmp_path, monkeypatch):
    tools = tmp_path / "Visual Studio" / "VC" / "Tools"
    monkeypatch.setenv("CC", str(program(tools / "MSVC" / "bin" / "cl.exe")))
    monkeypatch.setenv("PATH", str(tmp_path))
    obstacle = missing_c_compiler(find_toolchain())
    assert "MSVC cannot compile kernels" in obstacle.reason and "winget install LLVM.LLVM" in obstacle.remedy
    beside = program(tools / "Llvm" / "x64" / "bin" / "clang-cl")
    assert find_toolchain().command == (str(beside),)
    assert "not arm64" in missing_c_compiler(Toolchain((str(beside),), machine="arm64")).reason


def test_openmp_for_windows_comes_with_its_dll(tmp_path):
    dialect = dialect_of(Toolchain((str(program(tmp_path / "bin" / "clang-cl")),)))
    library = program(tmp_path / "lib" / "libomp.lib")
    assert not list(dialect.openmp_ways())
    dll = program(tmp_path / "bin" / "libomp.dll")
    assert [(way.link_flags, way.bundled) for way in dialect.openmp_ways()] == [((library.as_posix(),), (dll,))]


def test_a_windows_command_line_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr("kernelbuild.codegen.compiler.toolchain._WINDOWS", True)
    assert split_flags(r'/IC:\a\b  /I"C:\Program Files\x" -DA=\"b\"', "CFLAGS") == (
        *(r"/IC:\a\b", r"/IC:\Program Files\x", '-DA="b"'),
    )
    words = ("", "it's", "C:\\ends with\\", '\\"', r"\\server\share", "a\tb", "%A%^(x86)")
    assert split_flags(join_flags(words), "CFLAGS") == words


def test_archflags_choose_one_architecture(monkeypatch):
    monkeypatch.setenv("ARCHFLAGS", "-arch x86_64")
    assert with_archflags(MAC) == Toolchain(MAC.command, ("-arch", "x86_64"), "x86_64")
    monkeypatch.setenv("ARCHFLAGS", "-arch x86_64 -arch arm64")
    with pytest.raises(BuildError, match="one architecture at a time, not for x86_64 and arm64"):
        CCompiler(with_archflags(MAC))


def test_homebrews_openmp_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOMEBREW_PREFIX", os.fspath(tmp_path))
    library = program(Path(tmp_path, "opt/libomp/lib/libomp.dylib"))
    assert (str(library),) in [way.link_flags for way in dialect_of(MAC).openmp_ways()]
