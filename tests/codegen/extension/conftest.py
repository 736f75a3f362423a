"""Parts of the C runtime in a library of their own, whose ticks the test gives."""

import ctypes
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kernelbuild.codegen.c.unit import FLAGS, abi_header, system_header
from kernelbuild.codegen.devices import runtime_text

HARNESS = Path(__file__).with_name("harness")


@pytest.fixture(scope="session")
def harness(tmp_path_factory):
    """Compiles files of harness/ and of the runtime as one unit. Gives a function that loads a fresh copy."""

    def build(*names, flags=()):
        folder, copies = tmp_path_factory.mktemp("harness"), itertools.count()
        parts = ((HARNESS / name).read_text() if (HARNESS / name).exists() else runtime_text(name) for name in names)
        headers = system_header(), abi_header(), runtime_text("runtime.h", "tables.h", "process.h")
        text = "\n".join([*headers, (HARNESS / "ticks.c").read_text(), *parts])
        command = [
            os.environ.get("CC", "cc"),
            "-shared",
            "-fPIC",
            "-O1",
            *FLAGS,
            *flags,
            "-xc",
            "-",
            "-o",
            folder / "first.so",
        ]
        subprocess.run(command, input=text, text=True, check=True)
        return lambda: ctypes.CDLL(shutil.copy(folder / "first.so", folder / f"{next(copies)}.so"))

    return build
