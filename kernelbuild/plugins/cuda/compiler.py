"""The driver for nvcc. It makes a fat binary and no host code, so nothing of CUDA is linked."""

from __future__ import annotations

import os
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

_VARIABLES = ("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_SHOWN_LINES = 20


def _run(command: Sequence[str], what: str, directory: str | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise sdk.BuildError(f"cannot run `{command[0]}`: {error.strerror}", help="name nvcc in CUDACXX") from None
    if done.returncode:
        said = "\n".join(f"    {line}" for line in (done.stderr + done.stdout).splitlines()[:_SHOWN_LINES])
        raise sdk.BuildError(
            f"nvcc failed to {what}",
            notes=[(f"the command was {shlex.join(command)}", None), (f"it gave {done.returncode}:\n{said}", None)],
            help="check that nvcc knows `architectures` and accepts your g++; if so, this is a bug in kernelbuild",
        )
    return done.stdout


@cache
def _version(nvcc: str) -> str:
    return _run([nvcc, "--version"], "tell its version")


class Nvcc:
    def __init__(self, toolchain: sdk.Toolchain, architectures: Sequence[str]) -> None:
        self.toolchain, self.nvcc = toolchain, os.path.abspath(find_nvcc() or "nvcc")
        self.numbers = sorted({int(name.removeprefix("sm_")) for name in architectures})

    def identity(self) -> str:
        return repr((_version(self.nvcc), self.toolchain, FLAGS, [os.environ.get(name) for name in _VARIABLES]))

    def compile(self, source: sdk.Source) -> bytes:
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
