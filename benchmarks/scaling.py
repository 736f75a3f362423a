"""Show how the time of a cold build grows with the length of a kernel: `python benchmarks/scaling.py`."""

from __future__ import annotations

import argparse
import os
import runpy
import tempfile
import time
from pathlib import Path

import kernelbuild

# Each style has a first line, statements that take turns, and a last line. {k} is a statement's number.
STYLES = {
    "scalar": (
        "s, t, n = a[0], b[0], len(a)",
        ("s = s * 0.5 + a[{k} % n]", "t = max(t, s - {k})", "if s > t: s -= b[{k} % n]", "b[{k} % n] = s + t"),
        "return s, t",
    ),
    "loop body": (
        "for i in range(1, len(a)):\n        s, t = a[i], a[i - 1]",
        ("    s = s * 0.5 + t", "    t = max(t, s - {k})", "    if s > t: s -= a[i] * {k}", "    t = abs(t) - s"),
        "    b[i] = s + t",
    ),
    "whole arrays": (
        "s, t = a + b, a - b",
        ("s = s * 0.5 + t", "t = np.maximum(t, s - {k})", "s = s - t.sum() / {k}", "b[1:] += s[:-1]"),
        "return s, t",
    ),
    "loops": (
        "s, n = 0.0, len(a)",
        ("for i in range(n): s += a[i] * {k}", "for i in range(1, n): b[i] = a[i - 1] + s", "s = s * 0.5", "a[0] = s"),
        "return s",
    ),
}


def source(style: str, length: int) -> str:
    first, statements, last = STYLES[style]
    lines = [first, *(statements[k % len(statements)].format(k=k + 1) for k in range(length)), last]
    return "import numpy as np\ndef kernel(a, b):\n" + "".join(f"    {line}\n" for line in lines)


def build(style: str, length: int, directory: Path) -> tuple[float, float]:
    """The processor time that kernelbuild takes, and that the C compiler takes."""
    path = directory / f"{style}{length}.py"
    path.write_text(source(style, length))
    kernel = runpy.run_path(str(path))["kernel"]
    own, before = time.process_time(), os.times()
    kernelbuild.compile(kernel, "f64[:], f64[:]")
    after = os.times()
    return time.process_time() - own, sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs=2, default=(50, 500), metavar=("SHORT", "LONG"))
    parser.add_argument("--style", choices=STYLES, action="append", help="by default, all")
    arguments = parser.parse_args()
    short, long = arguments.lengths
    with tempfile.TemporaryDirectory() as directory:
        os.environ["KERNELBUILD_CACHE_DIR"] = directory
        # Imports and the binding cost the same for any kernel.
        build("scalar", 1, Path(directory))
        print(f"Seconds in kernelbuild + in the C compiler. Linear growth would be {long / short:.1f} times.")
        print(f"{'':14}{f'{short} statements':>16}{f'{long} statements':>18}{'growth':>9}")
        for style in arguments.style or STYLES:
            small, large = (build(style, length, Path(directory)) for length in (short, long))
            cells = (f"{own:.2f} + {compiler:.2f}" for own, compiler in (small, large))
            print(f"{style:14}{next(cells):>16}{next(cells):>18}{sum(large) / sum(small):>9.1f}", flush=True)


if __name__ == "__main__":
    main()
