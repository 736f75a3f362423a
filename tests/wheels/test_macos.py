"""Wheels for macOS are cross-built with Clang and LLD, and inspected. Nothing here runs them."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from downloads import ROOT, conda, tool

from kernelbuild.testing import missing

pytestmark = [pytest.mark.shipping, pytest.mark.skipif(sys.platform != "linux", reason="crosses from Linux")]

COMPILER_RT = {"___cpu_model", "___cpu_indicator_init"}
"""Apple's Clang links these itself."""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("machine", "platform"), [("arm64", "osx-arm64"), ("x86_64", "osx-64")])
def test_a_wheel_for_macos_compiles_cleanly_and_links(python, tmp_path, monkeypatch, machine, platform):
    # Apple's math.h is too new for Clang 14.
    clang, nm, objdump, _ = (tool("macos", name) for name in ("clang-19", "llvm-nm", "llvm-objdump", "lld-19"))
    zig = find_spec("ziglang") or missing("macos", "ziglang, which has Apple's headers, is not installed")
    libc, version = Path(zig.origin).parent / "lib" / "libc", f"3.{sys.version_info.minor}"
    monkeypatch.setenv("CONDA_OVERRIDE_OSX", "13.0")
    prefix = conda(f"{platform}-{version}", "--platform", platform, f"python={version}", "llvm-openmp")
    (sdk := tmp_path / "The SDK" / "usr" / "lib").mkdir(parents=True)
    sdk.with_name("include").symlink_to(next(libc.glob("include/any-[dm]a[rc]*-any")))
    # The headers are those of the NumPy that builds, which is Linux's.
    (local := sdk.with_name("local") / "include").mkdir(parents=True)
    (local / "endian.h").write_text("#include <machine/endian.h>\n")
    # An older LLD refuses the names of newer architectures.
    exports = (libc / "darwin" / "libSystem.tbd").read_text()
    for name in ("libSystem.tbd", "libm.tbd"):
        (sdk / name).write_text(re.sub(r"arm64e(\.\w+)?-", "arm64-", exports))
    (brewed := tmp_path / "brew" / "opt" / "libomp" / "lib").mkdir(parents=True)
    shutil.copy(prefix / "lib" / "libomp.dylib", brewed)
    defined = {
        "CMAKE_SYSTEM_NAME": "Darwin",
        "CMAKE_SYSTEM_VERSION": "22",
        "CMAKE_C_COMPILER_TARGET": f"{machine}-apple-macos",
        "CMAKE_OSX_ARCHITECTURES": machine,
        "CMAKE_OSX_DEPLOYMENT_TARGET": "12.0",
        "CMAKE_OSX_SYSROOT": sdk.parents[1],
        "CMAKE_INSTALL_NAME_TOOL": "true",
        "Python_INCLUDE_DIR": prefix / "include" / f"python{version}",
    }
    root = shutil.copytree(ROOT / "example_project", tmp_path / "example")
    said = python(
        *("-m", "build", "--wheel", "--no-isolation", "-Cinstall.strip=false", root),
        *(f"-Ccmake.define.{name}={value}" for name, value in defined.items()),
        CC=clang,
        CFLAGS="-Wall -Werror",
        LDFLAGS="-fuse-ld=lld",
        HOMEBREW_PREFIX=tmp_path / "brew",
        CUDACXX="no-nvcc",
    )
    # The linker would warn of an object for another version of macOS.
    assert "warning:" not in said
    shutil.unpack_archive(next(root.glob("dist/*.whl")), tmp_path / "site", "zip")
    for target in ("cpu_openmp", "opencl"):
        module = tmp_path / "site" / "terrain" / "_fast" / f"{target}.abi3.so"
        headers = output(objdump, "--macho", "--private-headers", module)
        assert re.search(rf"(?s){machine.upper()} .* BUNDLE .* minos 12\.0\n", headers)
        assert ("libomp.dylib" in headers) == (target == "cpu_openmp")
        exported = output(nm, "--extern-only", "--defined-only", "-j", module).split()
        assert [name for name in exported if "gomp_critical" not in name] == [f"_PyInit_{target}"]
        unbound = re.findall(r"(\S+) \(dynamically looked up\)", output(nm, "-m", module))
        assert unbound and {name for name in unbound if not name.lstrip("_").startswith("Py")} <= COMPILER_RT
