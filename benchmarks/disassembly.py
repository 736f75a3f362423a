"""How wide the arithmetic in an x86-64 extension's loops is, read from objdump."""

import platform
import re
import shutil
import subprocess

FULL_WIDTH = {"avx2": "%ymm", "avx512": "%zmm"}
ARITHMETIC = re.compile(r"v(?:add|sub|mul|div|sqrt|min|max|fn?m(?:add|sub)\d+)([ps])[sd]$|vp(?:add|sub|mul|min|max)")


def count_loop_arithmetic(library, symbols):
    """For each name and instruction set: full-width, narrower and scalar instructions that a backward jump spans.

    `symbols` gives the C identifier that each name's kernels start with. The result is empty where it cannot be told.
    """
    if platform.machine() != "x86_64" or not shutil.which("objdump"):
        return {}
    listing = subprocess.run(
        ["objdump", "-d", "--no-show-raw-insn", library], capture_output=True, text=True, check=True
    )
    counts = {name: {isa: [0, 0, 0] for isa in FULL_WIDTH} for name in symbols}
    for function, body in re.findall(r"^\w+ <(\w+)[\w.]*>:\n(.*?)\n\n", listing.stdout, re.MULTILINE | re.DOTALL):
        isa = function.rpartition("_")[2]
        name = next((name for name, symbol in symbols.items() if f"{symbol}_" in function), None)
        if name is None or isa not in FULL_WIDTH:
            continue
        code = [(int(at, 16), *rest) for at, *rest in re.findall(r"^ *(\w+):\t(\S+) *(.*)", body, re.MULTILINE)]
        jumps = [(int(to.split()[0], 16), at) for at, op, to in code if op[0] == "j" and not to.startswith("*")]
        for at, op, operands in code:
            if (found := ARITHMETIC.match(op)) and any(code[0][0] <= start <= at <= end for start, end in jumps):
                counts[name][isa][2 if found[1] == "s" else 0 if FULL_WIDTH[isa] in operands else 1] += 1
    return counts
