"""Run the tests that need pycuda, against the mock driver. It needs nvcc and g++, but no GPU.

pycuda has no wheel, so the first run builds it from source into build/pycuda, which takes some minutes.
Run this with the Python of .venv. Further arguments go to pytest.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS, PACKAGES = ROOT / "tests" / "plugins" / "cuda", ROOT / "build" / "pycuda"
sys.path.insert(0, str(TESTS))

import cuda_emulation  # noqa: E402


def python(*arguments, cwd=ROOT, **environment):
    if status := subprocess.call([sys.executable, *map(str, arguments)], cwd=cwd, env={**os.environ, **environment}):
        sys.exit(status)


def build_pycuda():
    """It is linked with the mock, and without cuRAND."""
    with tempfile.TemporaryDirectory() as work:
        python("-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=pycuda", "--dest", work, "pycuda")
        with tarfile.open(next(Path(work).glob("*.tar.gz"))) as archive:
            archive.extractall(work)
        source = next(path for path in Path(work).iterdir() if path.is_dir())
        Path(work, "libcuda.so").symlink_to(cuda_emulation.mock_driver() / "libcuda.so.1")
        settings = {
            "CUDA_ROOT": str(cuda_emulation.toolkit()),
            "CUDADRV_LIB_DIR": [work],
            "CUDA_ENABLE_CURAND": False,
            "CXXFLAGS": ["-O0", "-g0", "-w"],
        }
        (source / "siteconf.py").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        python("-m", "pip", "install", "--quiet", "--no-deps", "--target", PACKAGES, source)
    python("-m", "pip", "install", "--quiet", "--target", PACKAGES, "pytools", "platformdirs", "mako")


if __name__ == "__main__":
    if cuda_emulation.NVCC is None:
        sys.exit("error: nvcc was not found\nhelp: install the CUDA toolkit, or name nvcc in CUDACXX")
    if not (PACKAGES / "mako").is_dir():
        build_pycuda()
    needs = {"PYTHONPATH": str(PACKAGES), "KERNELBUILD_REQUIRE": "cuda pycuda"}
    python("-m", "pytest", TESTS / "test_cuda_pycuda.py", *sys.argv[1:], **needs)
