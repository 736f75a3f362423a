"""Builds the mock driver, and gives the environment in which the target `cuda` runs on the CPU.

As a script it runs a command in that environment:

    python tests/plugins/cuda/cuda_emulation.py python -m kernelbuild.testing.fuzz --target cuda --count 500
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from kernelbuild.plugins.cuda.compiler import FLAGS
from kernelbuild.plugins.cuda.target import find_nvcc

EMULATION = Path(__file__).parent / "emulation"
BUILD = Path(__file__).parents[3] / "build" / "mock-cuda"
NVCC = find_nvcc()
"""The real one."""
PROFILER = {"cuProfilerInitialize", "cuProfilerStart", "cuProfilerStop"}
"""pycuda needs these too, which are in another header."""
LINKAGE = 'extern "C" '
HOST_COMPILER = shutil.which("g++")


@cache
def toolkit():
    """The directory whose include/ has the cuda.h that nvcc would use."""
    said = subprocess.run([NVCC, "--dryrun", "--ptx", "x.cu"], capture_output=True, text=True, check=True).stderr
    includes = re.findall(r'"-I([^"]+)"', said)
    return next(Path(found).resolve().parent for found in [*includes, "/usr/include"] if Path(found, "cuda.h").exists())


def mock_driver():
    """The directory of libcuda.so.1. What the mock lacks of cuda.h answers CUDA_ERROR_NOT_SUPPORTED."""
    include = toolkit() / "include"
    texts = [path.read_bytes() for path in (Path(__file__), *sorted(EMULATION.iterdir()), include / "cuda.h")]
    directory = BUILD / hashlib.sha256(b"".join(texts)).hexdigest()[:16]
    if not (directory / "libcuda.so.1").exists():
        directory.mkdir(parents=True, exist_ok=True)
        header = subprocess.run(["gcc", "-E", include / "cuda.h"], capture_output=True, text=True, check=True).stdout
        names = sorted(set(re.findall(r"CUresult\s+(cu\w+)\s*\(", header)) | PROFILER)
        with tempfile.TemporaryDirectory(dir=directory) as work:
            rest, library = Path(work, "rest.cpp"), Path(work, "library")
            rest.write_text("".join(f'extern "C" __attribute__((weak)) int {x}() {{ return 801; }}\n' for x in names))
            # Fibres jump between stacks, which a fortified longjmp takes for a fault.
            flags = ["-std=c++17", "-O1", "-w", "-U_FORTIFY_SOURCE", "-fPIC", "-shared", "-Wl,-soname,libcuda.so.1"]
            sources = [EMULATION / "driver.cpp", rest]
            subprocess.run(["g++", *flags, f"-I{include}", *sources, "-ldl", "-pthread", "-o", library], check=True)
            library.replace(directory / "libcuda.so.1")
    return directory


def real_nvcc(texts, *arguments):
    """Compile several units as one, which saves most of nvcc's time. Gives what it printed, and its output."""
    units = (f"namespace unit{k} {{\n{text.replace(LINKAGE, '')}\n}}\n" for k, text in enumerate(texts))
    headers = "#include <stdint.h>\n" + "#include <mma.h>\n" * any("#define KB_USES_TILES" in text for text in texts)
    with tempfile.TemporaryDirectory() as work:
        Path(work, "all.cu").write_text(headers + "".join(units))
        command = [NVCC, *FLAGS, *arguments, "all.cu", "-o", "output"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        assert not done.returncode, done.stderr[:3000]
        return done.stderr, Path(work, "output").read_bytes()


def environment():
    path = os.pathsep.join(filter(None, [str(mock_driver()), os.environ.get("LD_LIBRARY_PATH")]))
    return {"CUDACXX": str(EMULATION / "nvcc"), "LD_LIBRARY_PATH": path}


if __name__ == "__main__":
    if len(sys.argv) < 2 or NVCC is None:
        sys.exit(__doc__ if NVCC else "error: nvcc was not found, and the mock driver needs its cuda.h")
    os.execvpe(sys.argv[1], sys.argv[1:], {**os.environ, **environment()})
