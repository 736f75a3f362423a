"""The fuzzer's command line, and the environment that it runs in."""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.errors import BuildError
from kernelbuild.core.pipeline import STAGES
from kernelbuild.core.suggestions import suggest
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.testing.fuzz.backends import Backend, Interpreter, Native
from kernelbuild.testing.fuzz.campaign import Campaign, make_kernel

_SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
_DEFAULTS = {"KERNELBUILD_VERIFY": "1", "OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m kernelbuild.testing.fuzz",
        description="Compare random kernels with plain Python. The exit status is 1 if any shows a fault.",
    )
    add = parser.add_argument
    add("--target", default=DEFAULT_TARGET, metavar="NAME")
    add("--isa", metavar="NAME", help="one instruction set; otherwise seeds take turns among all that run here")
    add("--seed", type=int, default=0, help="of the first kernel; the others count up from it")
    add("--count", type=int, default=100, help="how many kernels")
    add("--seconds", type=float, default=math.inf, help="start no more kernels after this long")
    add("--nests", action="store_true", help="make stencils, tables and reductions, which the loop passes look for")
    add("--schedules", action="store_true", help="give each kernel a random schedule")
    add(
        "--low-caps", action="store_true", help="lower the caps of the analyses and passes, differently for each kernel"
    )
    add("--threads", type=int, nargs="+", default=[], metavar="N", help="share out even tiny loops among this many")
    add("--interpret", action="store_true", help="interpret the IR, with no C compiler")
    add("--stage", choices=[stage.name for stage in STAGES], help="interpret what this stage leaves")
    add("--sanitize", action="store_true", help="build with AddressSanitizer and UBSan")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--shrink-seconds", type=float, default=30, help="for each fault; 0 reports it as it was found")
    add("--show", action="store_true", help="print the kernels and run nothing")
    return parser


def _sanitize() -> None:
    """For the child processes, which build and call. AddressSanitizer's runtime must be their first library."""
    toolchain = find_toolchain()
    # Clang also finds GCC's runtime, which is not the one that it links.
    for name in (f"libclang_rt.asan-{toolchain.machine}.so", "libasan.so"):
        command = [*toolchain.command, f"-print-file-name={name}"]
        runtime = Path(subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip())
        if runtime.is_absolute():
            flags = f"{os.environ.get('CFLAGS', '')} {_SANITIZERS}"
            os.environ.update(LD_PRELOAD=str(runtime), ASAN_OPTIONS="detect_leaks=0", CFLAGS=flags)
            return
    raise BuildError("the C compiler has no shared AddressSanitizer runtime", help="install libasan, or use GCC")


def _native(target: str, isa: str | None, threads: Sequence[int]) -> list[Native]:
    every = Native.each(target)
    if chosen := [replace(one, threads=tuple(threads)) for one in every if isa in (None, one.isa)]:
        print(f"{target}: {', '.join(one.isa for one in chosen)}", flush=True)
        return chosen
    raise BuildError(
        f"`{isa}` is not an instruction set that runs here", help=suggest(isa or "", [o.isa for o in every])
    )


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    interpret = options.interpret or options.stage is not None
    if options.seed < 0 or min(options.count, options.jobs, *options.threads) < 1:
        parser.error("--seed must be at least 0, and --count, --jobs and --threads at least 1")
    if interpret and (options.sanitize or options.threads):
        parser.error("--sanitize and --threads need native code")
    seeds = range(options.seed, options.seed + options.count)
    make = partial(make_kernel, nests=options.nests, schedules=options.schedules, caps=options.low_caps)
    if options.show:
        for kernel in map(make, seeds):
            print(f"# {kernel.signature}; {kernel.options}\n{kernel.source}")
        return 0
    try:
        if options.threads:
            os.environ["CFLAGS"] = f"{os.environ.get('CFLAGS', '')} -DKB_THREAD_WORK=1"
        backends: Sequence[Backend] = (
            [Interpreter(options.stage)] if interpret else _native(options.target, options.isa, options.threads)
        )
        if options.sanitize:
            _sanitize()
    except BuildError as error:
        print(error, file=sys.stderr)
        return 2
    campaign = Campaign(backends, seeds, time.monotonic() + options.seconds, options.shrink_seconds, make)
    with tempfile.TemporaryDirectory(prefix="kernelbuild-fuzz-", ignore_cleanup_errors=True) as cache:
        for name, value in {**_DEFAULTS, "KERNELBUILD_CACHE_DIR": cache}.items():
            os.environ.setdefault(name, value)
        tally = campaign.run(options.jobs, partial(print, flush=True))
    print(tally.summary())
    return int(bool(tally.faults))


if __name__ == "__main__":
    sys.exit(main())
