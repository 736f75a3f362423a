"""Finds the functions of docs/reference.md that the sweep leaves out."""

import ast
import re
from pathlib import Path

from sweeping.cases import CASES, NO_ARRAY_WORK

from kernelbuild.core.frontend import registry
from kernelbuild.core.library.registry import IMPLEMENTATIONS

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"


def listed():
    """NumPy's functions, as the reference spells them. Python's own, which follow them, work on no arrays."""
    text = REFERENCE.read_text().partition("## Python's functions")[0]
    ufuncs = re.search(r"## NumPy's ufuncs\n\n.*?\n\n(.*?)\n\n", text, re.DOTALL)[1]
    calls, subscripts = re.findall(r"^\| `([\w.]+)\(", text, re.MULTILINE), re.findall(r"`([\w.]+)\[\.\.\.\]`", text)
    return [*(f"np.{name}" for name in re.findall(r"`(\w+)`", ufuncs)), *calls, *subscripts]


def functions_in(case):
    """Those that a case calls or subscripts, as the reference spells them."""
    for node in ast.walk(ast.parse(case.text)):
        if isinstance(node, ast.Call | ast.Subscript):
            name = ast.unparse(node.func if isinstance(node, ast.Call) else node.value)
            owner, _, last = name.rpartition(".")
            if owner in ("", "np", "np.linalg"):
                yield name
            else:
                yield f"ufunc.{last}" if owner.startswith("np.") else f"a.{last}"


def _implementation(name):
    """The same for two names of one function, as `np.max`, `np.amax` and `a.max` are."""
    dotted = re.sub(r"^a\.", "ndarray.", re.sub(r"^np\.", "numpy.", name))
    found = registry.find(dotted) or name
    return IMPLEMENTATIONS.get(dotted, found)


def left_out():
    swept = (name for case in CASES for name in functions_in(case))
    known = {_implementation(name) for name in (*swept, *NO_ARRAY_WORK.split())}
    return [name for name in listed() if _implementation(name) not in known]
