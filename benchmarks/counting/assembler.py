"""Stands in for the x86-64 assembler, and makes each basic block add its length to the counter in pool.c."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

# It keeps the flags, the registers and the red zone below the stack.
COUNT = (
    "\tlea -128(%rsp), %rsp; push %rax; push %rcx; mov executed@gottpoff(%rip), %rax; mov %fs:(%rax), %rcx; "
    "lea {}(%rcx), %rcx; mov %rcx, %fs:(%rax); pop %rcx; pop %rax; lea 128(%rsp), %rsp"
)


def counted(lines):
    length = 0
    for line in lines:
        is_instruction = bool(re.match(r"\t[a-z]", line))
        length += is_instruction
        ends_block = re.match(r"\t(j|ret|call|notrack|ud2)|\.L\d+:", line)
        if length and ends_block:
            yield COUNT.format(length)
            length = 0
        yield line


if __name__ == "__main__":
    *options, source = sys.argv[1:]
    text = "\n".join(counted(Path(source).read_text().splitlines()))
    sys.exit(subprocess.run([shutil.which("as"), *options], input=text + "\n", text=True, check=False).returncode)
