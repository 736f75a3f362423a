"""Tune each workload, and report what was gained over its starting schedule."""

import argparse

from suites import SUITES

from kernelbuild.core.options import Options
from kernelbuild.registry import installed
from kernelbuild.settings.project import load_project
from kernelbuild.tuning.search import Search

POOR = ("try scalar *", "try serial *")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, the first sixteen")
    parser.add_argument("--seconds", type=float, default=60, help="for each workload")
    parser.add_argument("--poor", action="store_true", help="start with no threads and no vectors")
    arguments = parser.parse_args()
    options, target = Options(schedule=POOR if arguments.poor else ()), installed().target("cpu_openmp")
    for suite in SUITES.values():
        for kernel in load_project(suite.project, installed()).modules[0].kernels:
            if kernel.name in (arguments.workloads or SUITES["first"].cases):
                plain = getattr(suite.plain, kernel.name)
                search = Search(plain, kernel.signatures[0], target, options, 2, arguments.seconds)
                result = search.run(suite.cases[kernel.name](True))
                counts = f"{result.tried:3} tried, {len(result.rejected)} rejected"
                print(f"{kernel.name:18} {result.speedup:5.2f}x  {counts}  {list(result.schedule)}", flush=True)


if __name__ == "__main__":
    main()
