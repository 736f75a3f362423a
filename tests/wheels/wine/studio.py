"""Lays out a stand-in for Visual Studio and the Windows SDK, which cannot be downloaded. Windows Python runs this.

The compiler and linker are the real clang-cl and lld-link, from inside zig.exe. Import libraries list what Microsoft's
own DLLs export. The headers are Wine's, with what they lack added here.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pefile
import ziglang

HERE, PYTHON, ZIG = Path(__file__).parent, Path(sys.prefix), Path(ziglang.__file__).with_name("zig.exe")
VC, WINE = map(Path, sys.argv[1:])
MSVC, LLVM = VC / "Tools/MSVC", VC / "Tools/Llvm/x64"
ADDED = {
    "signal.h": "#include_next <signal.h>\ntypedef int sig_atomic_t;\n",
    "complex.h": "#include_next <complex.h>\n#pragma once\ntypedef struct { long double _Val[2]; } _Lcomplex;\n"
    + "".join(
        f"{real} creal{s}({kind}), cimag{s}({kind});\n{kind} {make}({real}, {real});\n"
        for real, s, kind, make in [
            ("float", "f", "_Fcomplex", "_FCbuild"),
            ("double", "", "_Dcomplex", "_Cbuild"),
            ("long double", "l", "_Lcomplex", "_LCbuild"),
        ]
    ),
}


def zig(*arguments):
    subprocess.run([ZIG, *map(str, arguments)], check=True, cwd=MSVC / "lib")


def compile_c(name, *flags):
    includes = [f"-imsvc{path}" for path in (ZIG.parent / "lib/include", WINE / "msvcrt", WINE / "windows")]
    zig("clang", "--driver-mode=cl", "-c", "-O1", "-GS-", "-Zl", *includes, *flags, "-Fopart.obj", name)


for directory in (MSVC / "bin", MSVC / "lib", MSVC / "include", LLVM / "bin", LLVM / "lib"):
    directory.mkdir(parents=True, exist_ok=True)
for name, text in ADDED.items():
    (MSVC / "include" / name).write_text(text)
# Moved, or conda's Python would find the DLL for a module that lacks it.
for name in ("bin/libomp.dll", "lib/libomp.lib"):
    if (PYTHON / "Library" / name).is_file():
        shutil.move(PYTHON / "Library" / name, LLVM / name)

dlls = {"ucrt": PYTHON / "ucrtbase.dll", "vcruntime": PYTHON / "vcruntime140.dll"}
for name, dll in {**dlls, "kernel32": Path("C:/windows/system32/kernel32.dll")}.items():
    exports = [symbol.name.decode() for symbol in pefile.PE(dll).DIRECTORY_ENTRY_EXPORT.symbols if symbol.name]
    (MSVC / "lib/exports.def").write_text("\n".join([f"LIBRARY {dll.name}", "EXPORTS", *exports]))
    zig("dlltool", "-m", "i386:x86-64", "-d", "exports.def", "-l", f"{name}.lib")
compile_c(HERE / "startup.c")
zig("lib", "/out:msvcrt.lib", "part.obj")
for name in "oldnames user32 gdi32 winspool shell32 ole32 oleaut32 uuid comdlg32 advapi32".split():  # noqa: SIM905
    (MSVC / "lib" / f"{name}.lib").write_bytes(b"!<arch>\n")

# Here cl.exe is only for CMake to find, and to hand to kernelbuild.
clang = "clang --driver-mode=cl"
programs = {LLVM / "bin/clang-cl.exe": clang, MSVC / "bin/cl.exe": clang, MSVC / "bin/rc.exe": "rc"}
for program, words in {**programs, **{MSVC / f"bin/{name}.exe": "lld-link" for name in ("link", "lld-link")}}.items():
    compile_c(HERE / "launcher.c", f'-DCOMMAND="\\"{ZIG.as_posix()}\\" {words}"')
    zig("lld-link", "/entry:mainCRTStartup", "/subsystem:console", f"/out:{program}", "part.obj", "kernel32.lib")
