"""Check and time the workloads beside NumPy, Numba, Pythran and JAX.

python benchmarks/run.py                                    everything
python benchmarks/run.py softmax dtw --peers expert --only speed
python benchmarks/run.py --suites one --prepare             fill the caches, so that the next run is short
python benchmarks/run.py --suites one --only speed
python benchmarks/run.py --target llvm --target cpu_openmp --peers --only speed
"""

import argparse
import json
import math
import os
import platform
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import cpuinfo
from disassembly import count_loop_arithmetic
from growth import report_growth
from implementations import PEERS
from narrowing import hold_to_avx2
from peers import Peer, agree
from suites import SUITES

from kernelbuild import BuildError
from kernelbuild.codegen.compiler import find_toolchain, python_headers
from kernelbuild.codegen.compiler.batch import job_count
from kernelbuild.driver.variants import symbol_for
from kernelbuild.registry import installed
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.settings.project import load_project
from kernelbuild.wheels.builder import build_project
from kernelbuild.wheels.outputs import write_importable

OURS = "kernelbuild"
SECTIONS = ("build", "vectors", "calls", "speed", "limits", "small", "growth")
SECONDS_PER_PEER = 1.0
"""A peer sits out a workload's further rounds once it has used this much."""


def parse_arguments(names):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help="by default, all those of the suites")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["numpy", "numba", "expert", "pythran", "jax"])
    parser.add_argument(
        "--target",
        action="append",
        choices=list(installed().targets),
        help="the target to measure, by default cpu_openmp; each further one runs beside it as a peer",
    )
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="`build` starts with no cache")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--avx2", action="store_true", help="hold kernelbuild and every peer to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--python-loops", action="store_true", help="time NumPy on explicit loops too")
    parser.add_argument("--prepare", action="store_true", help="build and check every peer, but time nothing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there as well")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    if "limits" in arguments.only and "speed" not in arguments.only:
        parser.error("`limits` needs `speed`")
    arguments.workloads = arguments.workloads or names
    arguments.target = list(dict.fromkeys(arguments.target or [DEFAULT_TARGET]))
    return arguments


def processor():
    return cpuinfo.get_cpu_info().get("brand_raw", platform.machine())


def build(project, names, directory):
    [module] = project.modules
    module = replace(module, kernels=tuple(kernel for kernel in module.kernels if kernel.name in names))
    toolchain, started = find_toolchain(), time.perf_counter()
    [package] = build_project(replace(project, modules=(module,)), toolchain, python_headers(), lambda _: None).packages
    [library] = write_importable(package, toolchain, directory).glob(f"{project.targets[0]}.*so")
    return library, time.perf_counter() - started


def report_vectors(library, names):
    print("\nArithmetic instructions inside loops: full-width vector / narrower vector / scalar float")
    counts = count_loop_arithmetic(library, {name: symbol_for(name, 0) for name in names})
    for name, by_isa in counts.items():
        cells = [f"{isa} {'/'.join(map(str, found)):14}" for isa, found in by_isa.items()]
        print(f"{name:18} {' '.join(cells)}{'' if all(found[0] for found in by_isa.values()) else 'NOT VECTORISED'}")
    return counts


def report_calls(peers, rounds):
    timed = {name: [] for name in peers if name in (OURS, "numba", "numpy")}
    for _ in range(rounds):
        for name, samples in timed.items():
            samples.append(peers[name].ask("call_overhead"))
    best = {name: min(samples) for name, samples in timed.items()}
    print("\nOne call with three arrays of 4 elements")
    for name, seconds in best.items():
        compared = "" if name == OURS else f"   ours costs {best[OURS] / seconds:.2f} of it"
        print(f"{name:18} {seconds * 1e9:7.0f} ns{compared}")
    return best


def prepare(suite, name, peers, arguments, large):
    """Make each peer ready to be timed, and give the reasons of those that cannot be."""
    outcome = {}
    if large and name in suite.loops and not arguments.python_loops and "numpy" in peers:
        outcome["numpy"] = "skipped"
    taking_part = {label: peer for label, peer in peers.items() if label not in outcome}
    # Nothing is timed yet, so the peers may compile at the same time.
    for peer in taking_part.values():
        peer.send("prepare", name, large)
    summaries = {label: peer.receive() for label, peer in taking_part.items()}
    outcome |= {label: summary for label, summary in summaries.items() if isinstance(summary, str)}
    # Each has matched the plain function on the small case. On the large one, the most trusted is the reference.
    trusted = [label for label in ("numpy", "numba", "expert") if label in summaries and label not in outcome]
    for label in summaries.keys() - outcome.keys():
        if trusted and not agree(summaries[label], summaries[trusted[0]]):
            outcome[label] = "WRONG"
    return outcome


def report_preparation(suite, peers, names, arguments):
    results = {}
    for name in names:
        row = results[name] = dict.fromkeys(peers, "ready") | prepare(suite, name, peers, arguments, large=True)
        print(f"{name:18}" + "".join(f"{f'{label} {state}':20}" for label, state in row.items()).rstrip(), flush=True)
    return results


def measure(suite, name, peers, arguments, large):
    """Each peer's seconds, or the reason why it has none."""
    outcome = prepare(suite, name, peers, arguments, large)
    samples = {label: [] for label in peers if label not in outcome}
    for _ in range(arguments.rounds):
        for label, times in samples.items():
            if sum(times) < SECONDS_PER_PEER:
                times.append(peers[label].ask("time"))
    return outcome | {label: statistics.median(times) for label, times in samples.items()}


def report_speed(suite, peers, names, arguments, large, with_limits=False):
    others = [label for label in peers if label != OURS]
    print(
        f"\n{'Large cases: milli' if large else 'Small cases: micro'}seconds (the median of the rounds' best),", end=" "
    )
    print("and how many times as fast kernelbuild is")
    print(f"{'':18}{OURS:>12}" + "".join(f"{label:>22}" for label in others))
    results, ratios = {}, {label: [] for label in others}
    unit, limits = 1e3 if large else 1e6, {}
    for name in names:
        row = results[name] = measure(suite, name, peers, arguments, large)
        if with_limits and not isinstance(row[OURS], str):
            limits[name] = peers[OURS].ask("roofline", name)
        cells = {label: value if isinstance(value, str) else f"{value * unit:.3f}" for label, value in row.items()}
        for label in others:
            if not isinstance(row[OURS], str) and not isinstance(row[label], str):
                ratios[label].append(row[label] / row[OURS])
                cells[label] += f" {ratios[label][-1]:8.2f}x"
        print(f"{name:18}{cells[OURS]:>12}" + "".join(f"{cells[label]:>22}" for label in others), flush=True)
    means = {label: statistics.geometric_mean(found) if found else math.nan for label, found in ratios.items()}
    print(f"{'geometric mean':30}" + "".join(f"{f'({len(ratios[k])} cases) {means[k]:8.2f}x':>22}" for k in others))
    print("skipped: loops in CPython (see --python-loops). refused: the peer cannot compile it. WRONG: results differ.")
    return results, limits


def report_standing(results):
    standing = {}
    for name, row in results.items():
        times = {label: time for label, time in row.items() if label in PEERS and not isinstance(time, str)}
        if times and not isinstance(row[OURS], str):
            best = min(times, key=times.get)
            standing[name] = {"best": best, "ratio": times[best] / row[OURS]}
    if standing:
        print("\nAgainst the best peer")
        for name, row in standing.items():
            print(f"{name:18} {row['ratio']:6.2f}x {row['best']}")
        ratios = [row["ratio"] for row in standing.values()]
        print(f"{'geometric mean':18} {statistics.geometric_mean(ratios):6.2f}x, and the lowest is {min(ratios):.2f}x")
    return standing


def report_limits(results, limits):
    bandwidth, peak = (statistics.median(found[1][at] for found in limits.values()) for at in range(2))
    print(f"\nAgainst {bandwidth / 1e9:.1f} GB/s of bandwidth and {peak / 1e9:.0f} GFLOP/s on f64")
    shares = {}
    for name, ((moved, operations), _) in limits.items():
        ours = results[name][OURS]
        limit, share = ("peak", operations / peak / ours) if operations else ("bandwidth", moved / bandwidth / ours)
        shares[name] = {"limit": limit, "share": share}
        print(f"{name:18} {share:5.0%} of the {limit}")
    return {"workloads": shares, "bandwidth": bandwidth, "peak": peak}


def run_suite(suite, project, names, arguments):
    figures, wanted = {"title": suite.title}, {"prepare"} if arguments.prepare else set(arguments.only)
    if suite.is_round:
        wanted -= {"limits", "growth"}
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        if "build" in wanted:
            os.environ["KERNELBUILD_CACHE_DIR"] = str(Path(directory, "cache"))
        library, seconds = build(project, names, Path(directory))
        if "build" in wanted:
            again, each = build(project, names, Path(directory))[1], seconds / len(names)
            print(f"\nCold build: {seconds:.1f} s, or {each:.2f} s a signature. Unchanged rebuild: {again:.1f} s")
            figures["build"] = {"cold": seconds, "per_signature": each, "rebuild": again}
        if "vectors" in wanted:
            figures["vectors"] = report_vectors(library, names)
        if {"prepare", "calls", "speed", "small"} & wanted:
            labels = (OURS, *arguments.target[1:], *arguments.peers)
            peers = {label: stack.enter_context(Peer(label, suite, directory)) for label in labels}
        if "prepare" in wanted:
            figures["prepared"] = report_preparation(suite, peers, names, arguments)
        if "calls" in wanted and suite is SUITES["first"]:
            figures["calls"] = report_calls(peers, arguments.rounds)
        if "speed" in wanted:
            figures["speed"], limits = report_speed(suite, peers, names, arguments, True, "limits" in wanted)
            figures["standing"] = report_standing(figures["speed"])
            if limits:
                figures["limits"] = report_limits(figures["speed"], limits)
        if "small" in wanted:
            pair = {label: peer for label, peer in peers.items() if label in (OURS, "numpy")}
            figures["small"] = report_speed(suite, pair, names, arguments, large=False)[0]
        if "growth" in wanted:
            figures["growth"] = report_growth(suite, directory, names)
    return figures


def main():
    arguments = parse_arguments([name for suite in SUITES.values() for name in suite.cases])
    if arguments.avx2:
        hold_to_avx2()
    figures = {"target": arguments.target[0], "processor": processor(), "cores": job_count(), "suites": {}}
    print(f"{figures['processor']}, {figures['cores']} cores, Python {platform.python_version()}")
    print(f"kernelbuild's target is {figures['target']}", flush=True)
    for key, suite in SUITES.items():
        if names := [name for name in arguments.workloads if name in suite.cases and key in arguments.suites]:
            print(f"\n== {suite.title}", flush=True)
            project = replace(load_project(suite.project, installed()), targets=tuple(arguments.target))
            figures["suites"][key] = run_suite(suite, project, names, arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2))
    tables = [found.get(section, {}) for found in figures["suites"].values() for section in ("prepared", "speed")]
    return any(row[OURS] in ("WRONG", "FAILED") for table in tables for row in table.values())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BuildError as error:
        sys.exit(str(error))
