"""What a renderer needs to print the linear form in another language than C. Importing it loads NumPy and the IR."""

from kernelbuild.codegen.c.messages import failure_text
from kernelbuild.codegen.expansions import byte_count, expand
from kernelbuild.codegen.externs import entry_symbol
from kernelbuild.codegen.interrupts import INTERRUPTED, polls
from kernelbuild.codegen.linear import TOO_DEEP, Definitions
from kernelbuild.codegen.storage import Storage
from kernelbuild.core.ir.ops import MATH

__all__ = [
    "INTERRUPTED",
    "MATH",
    "TOO_DEEP",
    "Definitions",
    "Storage",
    "byte_count",
    "entry_symbol",
    "expand",
    "failure_text",
    "polls",
]
