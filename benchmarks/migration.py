"""Times two libraries of tests/migration before and after their move: one from Pythran, and one from Numba.

Each version runs in its own process, in interleaved rounds. Pythran is given xsimd and `-march=native`.
"""

import argparse
import hashlib
import importlib
import pickle
import shutil
import sys
import tempfile
import time
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "migration"
PEERS = {"ripples": "pythran", "swarm": "numba"}
sys.path.insert(0, str(ROOT / "tests" / "migration"))

import moving  # noqa: E402


def cases(library):
    random = np.random.default_rng(0).random
    if library == "ripples":
        return {
            "advance": (random((600, 600)), random((600, 600)), 0.2, 40),
            "interference": (random(20_000) * 50, random((64, 2)) * 50, 3.0),
            "peaks": (random(2_000_000),),
        }
    return {
        "energy": (random((2000, 3)), random(2000)),
        "centre": (random((40_000, 64)),),
        "density": (random(4_000_000), 100),
        "trail": (random((2000, 1000)), 0.9),
        "soften": (random(2_000_000), 0.5),
    }


def measure(library, directory, report, seconds):
    sys.path.insert(0, directory)
    module, found = importlib.import_module(library), {}
    for name, arguments in cases(library).items():
        function = getattr(module, name)
        result, times, end = function(*arguments), [], time.perf_counter() + seconds
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            function(*arguments)
            times.append(time.perf_counter() - start)
        found[name] = min(times), result
    Path(report).write_bytes(pickle.dumps(found))


def unpacked(source, directory):
    with zipfile.ZipFile(moving.wheel(source)[0]) as archive:
        archive.extractall(directory)
    return directory


def original(library, scratch):
    files = sorted(path for path in (moving.LIBRARIES / library).rglob("*.*") if path.suffix != ".pyc")
    key = [sys.version, np.__version__, version(PEERS[library]), *(path.read_bytes() for path in files)]
    kept = BUILD / f"{library}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
    if not kept.is_dir():
        print(f"building {library} with {PEERS[library]}", flush=True)
        source = shutil.copytree(moving.LIBRARIES / library, scratch / f"{library}-original")
        unpacked(source, scratch / "unpacked").rename(kept)
    return kept


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=PEERS, action="append", help="by default, both")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each function in each round")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure, options.seconds)
    BUILD.mkdir(parents=True, exist_ok=True)
    rows = ["| Function | Was | Before, ms | After, ms | Speed-up |", "|---|---|---|---|---|"]
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        scratch = Path(name)
        for library in options.library or PEERS:
            before = original(library, scratch)
            print(f"moving {library}", flush=True)
            moving.move(library, scratch / library)
            versions = {before: [], unpacked(scratch / library, scratch / f"{library}-moved"): []}
            for _ in range(options.rounds):
                for directory, reports in versions.items():
                    report = scratch / "report"
                    moving.run(
                        __file__, "--seconds", options.seconds, "--measure", library, directory, report, cwd=ROOT
                    )
                    reports.append(pickle.loads(report.read_bytes()))
            for function in cases(library):
                old, new = ([report[function] for report in reports] for reports in versions.values())
                np.testing.assert_allclose(new[0][1], old[0][1], rtol=1e-9, atol=1e-9, err_msg=function)
                old, new = (min(seconds for seconds, _ in runs) * 1e3 for runs in (old, new))
                rows.append(f"| {library}.{function} | {PEERS[library]} | {old:.2f} | {new:.2f} | {old / new:.2f} |")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
