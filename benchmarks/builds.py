"""Processor time of a cold build of each program in tests/programs, beside Numba's: `python benchmarks/builds.py`."""

import argparse
import importlib
import inspect
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from suites import SUITES

import kernelbuild
from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.options import Options
from kernelbuild.live.modules import LiveModule
from kernelbuild.registry import installed
from kernelbuild.settings.defaults import DEFAULT_TARGET

PROGRAMS = Path(__file__).parents[1] / "tests" / "programs"


def programs():
    sys.path.insert(0, str(PROGRAMS))
    modules = (importlib.import_module(path.stem) for path in sorted(PROGRAMS.glob("programs_*.py")))
    return {program[0].__name__: program for module in modules for program in module.PROGRAMS}


def workloads():
    found = {}
    for suite in SUITES.values():
        for name, given in suite.module["kernels"].items():
            signature = given["signatures"] if isinstance(given, dict) else given
            make = partial(lambda case, _: case(False), suite.cases[name])
            first = signature if isinstance(signature, str) else signature[0]
            found[name] = getattr(suite.plain, name), first, make
    return found


def one_set(function, signature, _):
    kernelbuild.compile(function, signature)


def all_sets(function, signature, _):
    target = installed().target(DEFAULT_TARGET)
    with LiveModule(target, Options(), installed(), target.instruction_sets(find_toolchain().machine)) as module:
        module.add(function, [signature])
        module.load()


def with_numba(function, _, make):
    """The same source, with every function of its module compiled, for the types of the program's own arguments."""
    numba = sys.modules["numba"]
    names = function.__globals__
    names.update({name: numba.njit(value) for name, value in names.items() if inspect.isfunction(value)})
    bound = inspect.signature(function).bind(*make(np.random.default_rng(0)))
    omitted = [numba.types.Omitted(one.default) for one in bound.signature.parameters.values()][len(bound.args) :]
    numba.njit(function).compile((*map(numba.typeof, bound.args), *omitted))


WAYS = {"one": one_set, "all": all_sets, "numba": with_numba}


def _trivial(x):
    return x[0] + 1


def seconds(way, load, name, warm_cache):
    """In this process and in those that it starts, or None if the program is refused."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["KERNELBUILD_CACHE_DIR"] = str(shutil.copytree(warm_cache, Path(directory, "cache")))
        program, before = load()[name], sum(os.times()[:4])
        try:
            WAYS[way](*program)
        except kernelbuild.BuildError:
            return None
        except Exception:
            # Numba refuses with errors of many kinds.
            if way != "numba":
                raise
            return None
        return sum(os.times()[:4]) - before


def measure(way, load, names, cache):
    """Each in a process of its own, which has built one trivial kernel: imports and the runtime are not counted."""
    if way == "numba":
        importlib.import_module("numba").njit(_trivial)(np.zeros(1))
    else:
        WAYS[way](_trivial, "f64[:]", None)
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            yield pool.submit(seconds, way, load, name, cache).result()


def summary(times):
    return f"median {statistics.median(times):.2f} s, most {max(times):.2f} s, of {len(times)} programs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs; by default, all")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS), help="one instruction set, all, Numba")
    parser.add_argument("--workloads", action="store_true", help="those of run.py, of which Numba refuses fewer")
    arguments = parser.parse_args()
    load = workloads if arguments.workloads else programs
    names, found = arguments.names or list(load()), {}
    if unknown := set(names) - set(load()):
        parser.error(f"there is no program {min(unknown)}")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNELBUILD_CACHE_DIR"] = cache
        for way in arguments.only:
            times = zip(names, measure(way, load, names, cache), strict=True)
            found[way] = {name: time for name, time in times if time is not None}
            print(f"{way}: {summary(found[way].values()) if found[way] else 'all refused'}", flush=True)
    print(f"\n{'':26}" + "".join(f"{way:>9}" for way in found))
    for name in names:
        print(f"{name:26}" + "".join(f"{own[name]:9.2f}" if name in own else "  refused" for own in found.values()))
    for way in [way for way in found if way != "one"] if "one" in found else ():
        if ratios := [time / found["one"][name] for name, time in found[way].items() if name in found["one"]]:
            print(f"{way} / one: median {statistics.median(ratios):.2f}, most {max(ratios):.2f}, of {len(ratios)}")


if __name__ == "__main__":
    main()
