"""The speed-up that the work of each thread allows on many cores. It is counted, not timed. Needs GCC on x86-64 Linux.

python benchmarks/cores.py                          the sixteen, at ten times their size
python benchmarks/cores.py heat3d --threads 8 64
python benchmarks/cores.py --suite three            a round, whose inputs have no rule to grow by, at its own size
"""

import argparse
import ctypes
import importlib
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from growth import grown
from run import build
from suites import BUILD, HERE, SUITES

from kernelbuild.core.machine import Machine
from kernelbuild.registry import installed
from kernelbuild.settings.project import load_project

WRAPPED = ("kb_parallel_for", "memset", "memcpy", "memmove")
PER_THREAD = 500
"""What each thread adds to a launch: about the cycles that a cache line takes to reach it and come back."""


def count_in_builds():
    """Make every build from now on count its instructions, and run its threads in turn."""
    tools = BUILD / "counting"
    tools.mkdir(parents=True, exist_ok=True)
    assembler = shlex.join([sys.executable, "-S", str(HERE / "counting" / "assembler.py")])
    (tools / "as").write_text(f'#!/bin/sh\nexec {assembler} "$@"\n')
    (tools / "as").chmod(0o755)
    subprocess.run(["gcc", "-O2", "-fPIC", "-c", HERE / "counting" / "pool.c", "-o", tools / "pool.o"], check=True)
    os.environ["CC"] = "gcc"
    os.environ["CFLAGS"] = shlex.quote(f"-B{tools}")
    links = [str(tools / "pool.o"), "-Wl,-Bsymbolic", *(f"-Wl,--wrap={name}" for name in WRAPPED)]
    os.environ["LDFLAGS"] = shlex.join(links)


def count(suite, library, directory, name, threads):
    """One call's instructions, those on its critical path, and the share of its new pages that threads touched."""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    sys.path.insert(0, directory)
    function = getattr(importlib.import_module(suite.module["name"]), name)
    arguments = suite.cases[name](True)
    if not suite.is_round:
        arguments = grown(name, arguments)[0]
    pool = ctypes.CDLL(str(library))
    pool.instructions.restype = pool.faults.restype = ctypes.c_int64
    work, faults = pool.instructions(), pool.faults()
    function(*arguments)
    work, faults = pool.instructions() - work, pool.faults() - faults
    hidden, launches, shared = (ctypes.c_int64.in_dll(pool, x).value for x in ("hidden", "launches", "shared_faults"))
    # A few pages are the module's own code and stack.
    touched = shared / faults if faults > 1000 else None
    return work, work - hidden + launches * (Machine.launch_cycles + threads * PER_THREAD), touched


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--suite", choices=SUITES, default="first")
    parser.add_argument("--threads", nargs="+", type=int, default=[8, 64, 192])
    arguments = parser.parse_args()
    suite = SUITES[arguments.suite]
    names = arguments.workloads or list(suite.cases)
    if unknown := set(names) - set(suite.cases):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    count_in_builds()
    processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as directory, processes:
        library, _ = build(load_project(suite.project, installed()), names, Path(directory))
        print("Counted, not timed: one thread's instructions over those on the critical path, and (all threads' work)")
        heads = "".join(f"{f'{threads} threads':>16}" for threads in arguments.threads)
        print(f"{'':18}{'millions':>10}{heads}   new pages that threads touch first")
        for name in names:
            (alone, _, _), *shared = (
                processes.submit(count, suite, library, directory, name, threads).result()
                for threads in (1, *arguments.threads)
            )
            cells = "".join(f"{alone / path:9.1f} ({work / alone:.2f})" for work, path, _ in shared)
            touched = shared[-1][-1]
            print(f"{name:18}{alone / 1e6:10.0f}{cells}   {'-' if touched is None else f'{touched:.0%}'}", flush=True)


if __name__ == "__main__":
    main()
