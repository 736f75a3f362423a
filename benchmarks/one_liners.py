"""Check the one-liners of everyday/ and time them at three sizes. A figure is how many times as fast as NumPy we are.

python benchmarks/one_liners.py
python benchmarks/one_liners.py sorted_copy ranks --avx2
python benchmarks/one_liners.py --prepare        build and check, but time nothing
"""

import argparse
import statistics

import numpy as np
from everyday import kernels
from everyday.cases import CASES
from narrowing import restart_on_avx2
from timing import times_as_fast

import kernelbuild
from kernelbuild.testing import assert_same

SIZES = (1000, 100_000, 4_000_000)
TRUNCATED = ("grey",)
"""These cut a sum to an integer, which the last bit of the sum can change by one."""


def compiled(name):
    """With the signature that `jit` infers, which states no length and no memory order."""
    inferring = kernelbuild.jit(getattr(kernels, name))
    inferring(*CASES[name](SIZES[0]))
    return kernelbuild.compile(inferring.py_func, inferring.signatures)


def print_row(label, figures):
    print(f"{label:24}" + "".join(f"{figure:10.2f}" for figure in figures), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", help="by default, all")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--prepare", action="store_true", help="build and check, but time nothing")
    options = parser.parse_args()
    if unknown := set(options.kernels) - set(CASES):
        parser.error(f"unknown kernels: {', '.join(sorted(unknown))}")
    if options.avx2:
        restart_on_avx2()
    natives = {name: compiled(name) for name in options.kernels or CASES}
    print(f"{'':24}" + "".join(f"{size:>10}" for size in SIZES))
    rows = []
    for name, native in natives.items():
        plain, cases = getattr(kernels, name), [CASES[name](size) for size in SIZES]
        for arguments in cases:
            if name in TRUNCATED:
                np.testing.assert_allclose(native(*arguments), plain(*arguments), rtol=0, atol=1, strict=True)
            else:
                assert_same(plain, native, *arguments)
        if not options.prepare:
            rows.append([times_as_fast(plain, native, arguments) for arguments in cases])
            print_row(name, rows[-1])
    if rows:
        print_row("geometric mean", map(statistics.geometric_mean, zip(*rows, strict=True)))
        print_row("lowest", map(min, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
