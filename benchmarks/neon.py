"""Judge NEON inner loops by llvm-mca's models of Arm cores. Nothing is run. Needs a cross compiler and LLVM 19.

python benchmarks/neon.py --mca llvm-mca-19
python benchmarks/neon.py product --compiler "clang --target=aarch64-linux-gnu" --listing
"""

import argparse
import json
import re
import shlex
import subprocess

from inner_loops.kernels import SIGNATURES

from kernelbuild.codegen.compiler import CCompiler
from kernelbuild.codegen.processors import NEON
from kernelbuild.core.frontend import from_callable
from kernelbuild.core.options import Options
from kernelbuild.driver.variants import Variant
from kernelbuild.hooks import Toolchain
from kernelbuild.registry import installed
from kernelbuild.settings.defaults import DEFAULT_TARGET
from kernelbuild.settings.signatures import parse_signatures

CORES = ("neoverse-n1", "neoverse-v1", "neoverse-v2", "apple-m1")
TRIPS = 500
VECTOR = re.compile(r"\bv\d+\.\d+[bhsd]|\bq\d+")


def assembly(function, signature, command):
    [parsed] = parse_signatures(signature)
    variant = Variant(from_callable(function), parsed, Options(), installed().target(DEFAULT_TARGET), [NEON], "k")
    sources = variant.generate(variant.translate(installed()), installed()).sources.values()
    compiler = CCompiler(Toolchain(tuple(shlex.split(command)), machine="aarch64"))
    return "\n".join(map(compiler.assembly, sources))


def inner_loops(text):
    """The runs of instructions from a label to a jump back to it that hold no such run, no call and no return."""
    code, labels, last = [], {}, -1
    for line in text.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(code)
        elif re.match(r"\t[a-z]", line):
            code.append(line.partition("//")[0].strip())
            start = labels.get(code[-1].split()[-1], -1) if re.match(r"b|[ct]bn?z", code[-1]) else -1
            if start > last and not any(re.match(r"(bl|ret|b)\b(?!\.)", one) for one in code[start:]):
                yield code[start:]
                last = len(code) - 1


def arithmetic(loop):
    """The instructions that compute on vectors, and do not just move them."""
    return [line for line in loop if VECTOR.search(line) and not line.startswith(("ld", "st", "mov", "dup"))]


def model(loop, core, mca):
    """The cycles of one trip, and the fewest that the core's units would allow if nothing waited."""
    text = "\n".join(re.sub(r"(:lo12:|:got(_lo12)?:)?\.L\w+(\+\d+)?", "0", line) for line in loop)
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={TRIPS}", "-json"]
    report = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    summary = json.loads(report)["CodeRegions"][0]["SummaryView"]
    return summary["TotalCycles"] / TRIPS, summary["BlockRThroughput"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", help="by default, all in inner_loops/kernels.py")
    parser.add_argument("--compiler", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--mca", default="llvm-mca")
    parser.add_argument("--listing", action="store_true", help="print each loop")
    arguments = parser.parse_args()
    print("Cycles for one trip, and the share of them that its vector arithmetic alone needs at the core's peak")
    print(f"{'':28}{'instructions':>13}" + "".join(f"{core:>15}" for core in CORES))
    for function, signature in SIGNATURES:
        if arguments.kernels and function.__name__ not in arguments.kernels:
            continue
        loop = max(inner_loops(assembly(function, signature, arguments.compiler)), key=lambda x: len(arithmetic(x)))
        cells = ""
        for core in CORES:
            cycles, least = model(loop, core, arguments.mca)[0], model(arithmetic(loop), core, arguments.mca)[1]
            cells += f"{cycles:9.1f} {least / cycles:5.0%}"
        print(f"{function.__name__:16}{signature.partition('[')[0]:12}{len(loop):13}{cells}", flush=True)
        if arguments.listing:
            print(*(f"    {line}" for line in loop), sep="\n")


if __name__ == "__main__":
    main()
