"""Check and time every function of docs/reference.md beside NumPy's. A figure is how many times as fast we are.

python benchmarks/sweep.py --prepare             build, but check and time nothing
python benchmarks/sweep.py --json sweep.json
python benchmarks/sweep.py 'argm(ax|in)' nonzero --dtypes float32 bool --avx2
python benchmarks/sweep.py --memory              NumPy's peak memory over ours, at ten times the largest size (Linux)
"""

import argparse
import json
import os
import re
import statistics
import sys
from pathlib import Path

import numpy as np
from narrowing import restart_on_avx2
from sweeping import building, coverage, inputs, measuring
from sweeping.cases import CASES

from kernelbuild import BuildError

SIZES = (1000, 100_000, 4_000_000)
DTYPES = ("float32", "float64", "int64", "bool")
ORDERS = ("C", "F", "mixed")
ENOUGH = 0.9


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", help="regular expressions, one of which a case's text must hold")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES, type=lambda name: np.dtype(name).name)
    parser.add_argument("--orders", nargs="+", default=ORDERS[:2], choices=ORDERS)
    parser.add_argument("--sizes", nargs="+", type=int)
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--prepare", action="store_true", help="build, but check and time nothing")
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead of time")
    parser.add_argument("--json", type=Path, help="write every cell to this file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes build")
    options = parser.parse_args()
    options.sizes = options.sizes or ([10 * SIZES[-1]] if options.memory else SIZES)
    return options


def functions_of(dtype, patterns):
    """Unsigned integers count as integers. A case that has no kinds is tried once, with the `float64` ones."""
    kind = np.dtype(dtype).kind.replace("u", "i")
    cases = [case for case in CASES if not patterns or any(re.search(pattern, case.text) for pattern in patterns)]
    suited = (case for case in cases if (kind in case.kinds if case.kinds else dtype == "float64"))
    return [building.Function(case, dtype) for case in suited]


def row_of(function, order, options):
    plain, native, figures = building.plain(function), function.native(), []
    for size in options.sizes:
        arguments = inputs.arguments(function.case.parameters, function.dtype, size, order)
        if options.memory:
            figures.append(measuring.thrift(plain, native, arguments))
        else:
            measuring.check(function, plain, native, arguments, thoroughly=size <= SIZES[0])
            figures.append(measuring.speed(plain, native, arguments))
    return figures


def sweep(functions, options, cells, failures):
    for function in functions:
        matrices = len(inputs.matrices_among(function.case.parameters, function.dtype))
        for order in (order for order in options.orders if ORDERS.index(order) <= matrices):
            row = {"case": function.case.text, "dtype": function.dtype, "order": order}
            try:
                figures = row_of(function, order, options)
            except (AssertionError, BuildError) as error:
                failures.append(row | {"error": str(error)})
                print(f"{label(row)} failed", flush=True)
                continue
            cells += (row | {"size": size, "figure": x} for size, x in zip(options.sizes, figures, strict=True))
            print(label(row) + "".join(f"{figure:10.2f}" for figure in figures), flush=True)
            if options.memory:
                inputs.forget()


def label(cell):
    return f"{cell['case'][:56]:57}{cell['dtype']:8}{cell['order']:6}"


def summarise(cells, sizes):
    short = sorted((cell for cell in cells if cell["figure"] < ENOUGH), key=lambda cell: cell["figure"])
    means = (statistics.geometric_mean(cell["figure"] for cell in cells if cell["size"] == size) for size in sizes)
    print(f"{'geometric mean':71}" + "".join(f"{mean:10.2f}" for mean in means))
    print(f"\n{1 - len(short) / len(cells):.1%} of {len(cells)} cells are at {ENOUGH} or more.", end=" ")
    print(f"The lowest is {min(cell['figure'] for cell in cells):.2f}.")
    for cell in short:
        print(f"{label(cell)}{cell['size']:10}{cell['figure']:10.2f}")


def main():
    options = parse()
    if options.avx2:
        restart_on_avx2()
    if missing := coverage.left_out():
        sys.exit(f"sweeping/cases.py neither times these nor lists them as doing no array work: {', '.join(missing)}")
    groups = [functions_of(dtype, options.patterns) for dtype in options.dtypes]
    if not any(groups):
        sys.exit("no case matches")
    building.build([function for group in groups for function in group], options.jobs)
    if options.prepare:
        return
    cells, failures = [], []
    print(f"{'':71}" + "".join(f"{size:>10}" for size in options.sizes))
    with np.errstate(all="ignore"):
        for group in groups:
            sweep(group, options, cells, failures)
            inputs.forget()
    if cells:
        summarise(cells, options.sizes)
    if options.json:
        options.json.write_text(json.dumps({"cells": cells, "failures": failures}, indent=1))
    if failures:
        sys.exit("\n".join(f"\n{label(failure)}\n{failure['error']}" for failure in failures))


if __name__ == "__main__":
    main()
