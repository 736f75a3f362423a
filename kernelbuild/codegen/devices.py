"""What a GPU target's plugin gives its extensions, put together with the runtime's own parts."""

from __future__ import annotations

import re
import subprocess
import sys
from functools import cache
from importlib.resources import files

from kernelbuild.hooks import DeviceRuntime, Obstacle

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
    text = "\n".join([runtime_text("drivers.py", *more), runtime.python])
    return re.sub(r"(?m)^from kernelbuild\S* import .*\n", "", text)


def missing_device(runtime: DeviceRuntime) -> Obstacle | None:
    """Another process looks for devices, since a driver that has started does not survive a fork."""
    command = [sys.executable, "-I", "-S", "-"]
    try:
        done = subprocess.run(
            command, input=device_python(runtime) + _PROBE, capture_output=True, text=True, timeout=60, check=False
        )
    except subprocess.TimeoutExpired:
        return Obstacle("its driver did not answer within a minute", "check the driver's installation")
    if done.returncode:
        return Obstacle(f"its driver ended with status {done.returncode}", "check the driver's installation")
    reason, _, remedy = done.stdout.strip().rpartition("\n")[2].partition(": ")
    return Obstacle(reason, remedy) if remedy else None
