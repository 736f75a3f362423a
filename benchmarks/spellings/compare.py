"""Check each spelling against plain Python, and time it beside the others of its group.

python benchmarks/spellings/compare.py                 every group
python benchmarks/spellings/compare.py warp relax      only these
python benchmarks/spellings/compare.py --prepare       build and check, but time nothing
"""

import argparse
import math
import time

import kernels
import numpy as np
from cases import GROUPS, LESS_WORK

import kernelbuild

ROUNDS = 5
SECONDS_PER_ROUND = 0.03


def check(compiled, plain, case):
    ours, theirs = case(False), case(False)
    for found, wanted in zip((compiled(*ours), *ours), (plain(*theirs), *theirs), strict=True):
        if found is not None or wanted is not None:
            np.testing.assert_allclose(found, wanted, rtol=1e-12, err_msg=plain.__name__, strict=True)


def best_times(functions, arguments):
    """The functions take turns, so that a noisy moment does not fall on one of them alone."""
    best = dict.fromkeys(functions, math.inf)
    for _ in range(ROUNDS):
        for name, function in functions.items():
            deadline = time.perf_counter() + SECONDS_PER_ROUND
            while (started := time.perf_counter()) < deadline:
                function(*arguments)
                best[name] = min(best[name], time.perf_counter() - started)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", help=f"by default all: {', '.join(GROUPS)}")
    parser.add_argument("--prepare", action="store_true", help="build and check, but time nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    for group in arguments.groups or GROUPS:
        signature, case = GROUPS[group]
        plain = {name: function for name, function in vars(kernels).items() if name.startswith(f"{group}_")}
        compiled = {name: kernelbuild.compile(function, signature) for name, function in plain.items()}
        for name in plain:
            check(compiled[name], plain[name], case)
        if arguments.prepare:
            print(f"{group:10} agrees with plain Python", flush=True)
            continue
        times = best_times(compiled, case(True))
        spread = max(times.values()) / min(seconds for name, seconds in times.items() if name not in LESS_WORK)
        cells = [f"{name.removeprefix(f'{group}_')} {seconds * 1e3:.2f}" for name, seconds in times.items()]
        print(f"{group:10} slowest/quickest {spread:5.2f}   ms: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
