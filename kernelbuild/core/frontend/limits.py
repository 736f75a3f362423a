"""How much source the frontend takes on. Past any of these it refuses at once."""

from kernelbuild.core.errors import BuildError, Position

STEPS = 20_000
"""Statements interpreted for one signature, counting each unrolled or inlined copy, and each pass over a loop."""

OPERATIONS = 10_000
"""Operators in one statement of the kernel."""

LIBRARY_STEPS = 200_000
"""The same, for the statements of library functions."""

INLINING = 48
"""Depth of helper calls."""

UNROLL = 1024
"""Trips of one loop that has to be unrolled."""

SHORT_LOOP = 32
"""A constant range of at most this many trips is unrolled where that gives better code."""

NESTED_ARMS = 24
"""A longer chain of `elif` becomes a row of branches that each jump to its end, so the IR stays shallow."""

FOLDED_TABLE = 512
"""Bytes of a global array whose elements may become constants. Each call then compares it."""

FOLDED_SHORT_TABLE = 8192
"""The same, if a loop over its rows is short."""

ALTERNATIVES = 8
"""Types that one variable may have where paths meet."""

SCALAR_TYPES = (100, 600, 4000)
"""Operations translated for NumPy scalars, past which a body drops the rare types, the narrow ones, and all."""

SCALAR_VERSIONS = 3
"""General bodies for the combinations of such types that the main body does not take."""

MESSAGE_TYPES = 64
"""Combinations of mixed numbers' types that one `print` tells apart."""

RESTARTS = 200
"""How often the types of lists may be revised."""

RESULTS = 12
"""The same, for the result of one recursive function."""

STALE_STEPS = 30
"""The least that a translation goes on for, once it is bound to start again."""

CONSTANT_STEPS = 2_000_000
"""Calls and loop trips spent on evaluating one module-level constant."""

ERRORS = 20
"""Errors reported for one signature."""


def too_long(limit: int, at: Position | None) -> BuildError:
    complaint = f"this kernel has more than {limit} statements once it is inlined and unrolled"
    return BuildError(complaint, at, help="split it, or loop over arrays instead of tuples")
