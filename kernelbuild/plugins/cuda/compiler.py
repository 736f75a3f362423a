"""The driver for nvcc. It makes a fat binary and no host code, so nothing of CUDA is linked."""

from __future__ import annotations

import errno
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kernelbuild import sdk
from kernelbuild.plugins.cuda.target import find_nvcc

FLAGS = ("-std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w")
"""Contraction is the pipeline's own pass, and the option `math` alone decides what may be rearranged."""

_USER_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_VARIABLES = ("NVCC_CCBIN", *_USER_FLAGS)
_ARITHMETIC = "__global__ void f(float *x) { x[0] = x[1] / x[2] + sqrtf(x[3]) * x[4]; x[5] = sinf(x[6]); }"
_SHOWN_LINES = 20


def _run(command: Sequence[str], what: str, directory: str | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise sdk.BuildError(f"cannot run `{command[0]}`: {error.strerror}", help="name nvcc in CUDACXX") from None
    if done.returncode:
        said = "\n".join(f"    {line}" for line in (done.stderr + done.stdout).splitlines()[:_SHOWN_LINES])
        advice = "check that nvcc accepts your g++; if so, this is a bug in kernelbuild"
        if os.strerror(errno.ENOSPC) in done.stderr:
            advice = f"make room in {tempfile.gettempdir()}, or set TMPDIR to a directory that has some"
        elif "Unsupported gpu architecture" in done.stderr:
            known = ", ".join(_run([command[0], "--list-gpu-code"], "list its architectures").split())
            advice = f"choose `architectures` from {known}; a GPU older than those needs an older CUDA toolkit"
        raise sdk.BuildError(
            f"nvcc failed to {what}",
            notes=[(f"the command was {shlex.join(command)}", None), (f"it gave {done.returncode}:\n{said}", None)],
            help=advice,
        )
    return done.stdout


@cache
def _version(nvcc: str) -> str:
    return _run([nvcc, "--version"], "tell its version")


class Nvcc:
    def __init__(self, toolchain: sdk.Toolchain, architectures: Sequence[str]) -> None:
        self.toolchain, self.nvcc = toolchain, os.path.abspath(find_nvcc() or "nvcc")
        self.numbers = sorted({int(name.removeprefix("sm_")) for name in architectures})

    def _check_arithmetic(self) -> None:
        """No flag undoes --use_fast_math, and those of NVCC_APPEND_FLAGS come after ours."""
        given = {name: os.environ[name] for name in _USER_FLAGS if os.environ.get(name)}
        if not given:
            return
        text = self.assembly(sdk.Source("a test of arithmetic", _ARITHMETIC))
        # An addition with no rounding mode may be fused later.
        if re.search(r"\.ftz|(div|sqrt|sin)\.(approx|full)", text) or "add.rn.f32" not in text:
            flags = " and ".join(f"{name}={value!r}" for name, value in given.items())
            advice = "take out --use_fast_math and its like, and use the option `math`"
            raise sdk.BuildError(f"with {flags}, nvcc changes the results of arithmetic", help=advice)

    def identity(self) -> str:
        return repr((_version(self.nvcc), self.toolchain, FLAGS, [os.environ.get(name) for name in _VARIABLES]))

    def compile(self, source: sdk.Source) -> bytes:
        self._check_arithmetic()
        codes = [f"--generate-code=arch=compute_{n},code=sm_{n}" for n in self.numbers]
        codes.append(f"--generate-code=arch=compute_{self.numbers[-1]},code=compute_{self.numbers[-1]}")
        return sdk.embed(source.name, self.translate(source, "--fatbin", *codes), self.toolchain)

    def assembly(self, source: sdk.Source) -> str:
        return self.translate(source, "--ptx", f"--gpu-architecture=compute_{self.numbers[-1]}").decode()

    def translate(self, source: sdk.Source, *mode: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="kernelbuild-") as directory:
            # Relative names keep temporary paths out of the result.
            Path(directory, "kernels.cu").write_text(source.text, encoding="utf-8")
            command = [self.nvcc, *FLAGS, *source.flags, *mode, "kernels.cu", "-o", "output"]
            _run(command, f"compile {source.name}", directory)
            return Path(directory, "output").read_bytes()
