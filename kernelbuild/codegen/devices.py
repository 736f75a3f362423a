"""What a GPU target's plugin gives its extensions, put together with the runtime's own parts."""

from __future__ import annotations

import ast
import re
import subprocess
import sys
from functools import cache
from importlib.resources import files

from kernelbuild.core.errors import BuildError
from kernelbuild.hooks import DeviceRuntime, Obstacle

_DRIVER_MODULES = ("kernelbuild.sdk.driver", "kernelbuild.codegen.extension.runtime.drivers")
"""The names that an extension carries for a plugin's driver: where they are published, and where they are defined."""

_PROBE = """
try:
    driver.open()
    driver.devices()
except RuntimeError as error:
    print(error)
"""


@cache
def runtime_text(*names: str) -> str:
    folder = files(__package__) / "extension" / "runtime"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def device_python(runtime: DeviceRuntime, *more: str) -> str:
    """The Python parts as one module, in which they need not import each other."""
    own = re.sub(r"(?m)^from kernelbuild\S* import .*\n", "", runtime_text("drivers.py", *more))
    return f"{own}\ndriver = plugin_driver({_standing_alone(runtime.python)!r})\n"


def _standing_alone(python: str) -> str:
    """A plugin's driver.py, with the imports that an extension cannot make turned into assignments."""
    try:
        tree = ast.parse(python, "driver.py")
    except SyntaxError as error:
        raise BuildError(f"the plugin's driver.py is not valid Python: {error}", help="correct the plugin") from None
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    # The parser counts columns in bytes.
    lines = python.encode().splitlines(keepends=True)
    for node in sorted(imports, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        if isinstance(node, ast.ImportFrom) and node.module in _DRIVER_MODULES:
            renamed = "; ".join(f"{alias.asname} = {alias.name}" for alias in node.names if alias.asname)
            first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
            line = lines[first][: node.col_offset] + (renamed or "pass").encode() + lines[last][node.end_col_offset :]
            # Empty lines keep the numbers in a traceback true.
            lines[first : last + 1] = [line, *[b"\n"] * (last - first)]
        elif _is_absent_from_wheels(node):
            raise BuildError(
                f"line {node.lineno} of the plugin's driver.py, `{ast.unparse(node)}`, would fail in a wheel",
                help="import from kernelbuild only with `from kernelbuild.sdk.driver import ...`, and nothing relative",
            )
    return b"".join(lines).decode()


def _is_absent_from_wheels(node: ast.Import | ast.ImportFrom) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] == "kernelbuild" for alias in node.names)
    return node.level > 0 or (node.module or "").partition(".")[0] == "kernelbuild"


def missing_device(runtime: DeviceRuntime) -> Obstacle | None:
    """Another process looks for devices, since a driver that has started does not survive a fork."""
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-"]
    try:
        program = device_python(runtime) + _PROBE
        done = subprocess.run(
            command, input=program, capture_output=True, encoding="utf-8", errors="replace", timeout=60, check=False
        )
    except BuildError as error:
        return Obstacle(error.message, error.help or "")
    except subprocess.TimeoutExpired:
        return Obstacle("its driver did not answer within a minute", "check the driver's installation")
    if done.returncode:
        reason = f"its driver ended with status {done.returncode}"
        if said := done.stderr.strip().splitlines():
            reason += f" ({said[-1]})"
        return Obstacle(reason, "check the driver's installation")
    reason, _, remedy = done.stdout.strip().rpartition("\n")[2].partition(": ")
    return Obstacle(reason, remedy) if remedy else None
