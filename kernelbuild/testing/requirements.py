"""Tests skip where their toolchain is missing, unless the variable KERNELBUILD_REQUIRE lists it: then they fail."""

from __future__ import annotations

import os
from typing import NoReturn

from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.errors import BuildError
from kernelbuild.registry import installed


def missing(name: str, reason: str) -> NoReturn:
    """End the running test, because a target or a tool is not there."""
    import pytest

    __tracebackhide__ = True
    if name in os.environ.get("KERNELBUILD_REQUIRE", "").replace(",", " ").split():
        pytest.fail(f"KERNELBUILD_REQUIRE lists {name}, but {reason}", pytrace=False)
    pytest.skip(reason)


def require_target(name: str, *, run: bool = True) -> None:
    """End the running test unless the target can build here, and run too. One that is not installed always fails."""
    import pytest

    __tracebackhide__ = True
    try:
        target = installed().target(name)
    except BuildError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if obstacle := target.cannot_build(find_toolchain()) or (target.cannot_run() if run else None):
        missing(name, f"{obstacle.reason}: {obstacle.remedy}")
