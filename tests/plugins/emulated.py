"""Runs the trials of every operation on an emulated AArch64 processor."""

import shutil
import subprocess

import numpy as np

from kernelbuild.codegen.processors import NEON
from kernelbuild.testing import missing
from kernelbuild.testing.conformance import linear

HARNESS = """
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    static _Alignas(64) char memory[1 << 20];
    void *slots[256];
    size_t size = fread(memory, 1, sizeof memory, stdin);
    for (int k = 2; k < count; k++) slots[k - 2] = memory + atoi(words[k]);
    int status = kernels[atoi(words[1])](slots, 0, 256, 0);
    fwrite(memory, 1, size, stdout);
    return status;
}
"""


def require_aarch64():
    for tool in ("aarch64-linux-gnu-gcc", "qemu-aarch64"):
        if not shutil.which(tool):
            missing("aarch64", f"{tool} is not installed")


def check_on_aarch64(trials, compiled, directory):
    (directory / "kernels.o").write_bytes(compiled)
    (directory / "main.c").write_text(linear.table_source(trials, NEON) + HARNESS)
    subprocess.run(["aarch64-linux-gnu-gcc", "-static", "main.c", "kernels.o", "-lm"], cwd=directory, check=True)
    for index, trial in enumerate(trials):
        starts = np.cumsum([0, *(array.nbytes for array in trial.arrays)])[:-1]
        command = ["qemu-aarch64", directory / "a.out", *map(str, (index, *starts))]
        memory = subprocess.run(command, input=b"".join(trial.arrays), stdout=subprocess.PIPE, check=True).stdout
        for array, start in zip(trial.arrays, starts, strict=True):
            array[:] = np.frombuffer(memory, array.dtype, array.size, start)
        trial.check()
        check_zeros(trial)


def check_zeros(trial):
    """NumPy takes -0 to be less than 0 on AArch64, in whichever order they come."""
    x, y = (array[: linear.SIZE] for array in trial.arrays[:2])
    zeros = (x == 0) & (y == 0)
    for output, result in zip(trial.outputs, trial.arrays[2:], strict=True):
        if x.dtype.kind == "f" and output.label in ("min", "fmin", "max", "fmax"):
            combine = np.logical_or if output.label.endswith("min") else np.logical_and
            assert zeros.sum() == 4
            assert (np.signbit(result) == combine(np.signbit(x), np.signbit(y)))[zeros].all(), output.label
